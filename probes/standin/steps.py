"""Following V1's scheduler from the worker's side: which sequences there are, and what is done to them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

from .backends import BackendWatch, guided_part
from .pacing import Pacer
from .picker import TokenPicker
from .worker import Steerer

_LAST_STEP_SECONDS = 0.1


def _progress(step: Any) -> dict[str, int]:
    cached = step.scheduled_cached_reqs
    if isinstance(cached, list):
        return {item.req_id: item.num_computed_tokens for item in (*step.scheduled_new_reqs, *cached)}
    new = {item.req_id: item.num_computed_tokens for item in step.scheduled_new_reqs}
    return {**new, **dict(zip(cached.req_ids, cached.num_computed_tokens))}


class Steps:
    """Keeps a picker for each unfinished request, and notes what a probe must know to have really happened."""

    def __init__(self, steerer: Steerer, vllm_config: Any) -> None:
        self.pickers: dict[str, TokenPicker] = {}
        self.asynchronous = bool(getattr(vllm_config.scheduler_config, "async_scheduling", False))
        self.overlap = self.asynchronous and bool(vllm_config.speculative_config)
        """Whether the scheduler counts on a step still running while it makes the next."""
        self._steerer, self._watch = steerer, BackendWatch(steerer.vocabulary, steerer.exchange)
        self._pacer = Pacer(vllm_config)
        self._computed: dict[str, int] = {}
        self._batch: set[str] = set()
        self._next = threading.Event()

    def begin(self, step: Any) -> dict[str, int]:
        """Take in a step. Returns how many tokens of each scheduled request were computed before it."""
        self._next.set()
        for name in step.finished_req_ids:
            self.pickers.pop(name, None)
            self._computed.pop(name, None)
            self._pacer.forget(name)
        for new in step.scheduled_new_reqs:
            if new.req_id not in self.pickers:  # Model Runner V2 sends a preempted request as a new one
                self.pickers[new.req_id] = self._new_picker(new)
        progress = _progress(step)
        newly_mixed = progress.keys() != self._batch and len({name in self._watch.guided for name in progress}) == 2
        for name, before in progress.items():
            picker = self.pickers[name]
            if before + step.num_scheduled_tokens[name] < len(picker.prompt):
                picker.note("chunked")
            if before <= self._computed.get(name, -1):
                picker.note("preempted")
            if newly_mixed:
                picker.count("mixed_batches")
        self._computed.update(progress)
        self._batch = set(progress)
        return progress

    def _new_picker(self, new: Any) -> TokenPicker:
        picker, guided = self._steerer.new_picker(new.prompt_token_ids, "V1"), guided_part(new.sampling_params)
        self._pacer.add(new.req_id, picker, new.sampling_params)
        if picker.order.get("call"):
            picker.note("tag", getattr(guided, "structural_tag", None))
            picker.note("grammar", bool(getattr(guided, "grammar", None)))
        return picker

    def end_if_stuck(self, name: str, output: Sequence[int]) -> None:
        """Lower the token limit of a guided request whose output would never finish."""
        request, picker = self._watch.guided.get(name), self.pickers.get(name)
        if request and picker and picker.is_stuck(output):
            request.max_tokens = min(request.max_tokens, len(output))

    def delayed(self, get_output: Callable[[], Any]) -> Callable[[], Any]:
        """Hold this step's output back until the next step has been scheduled, as a GPU would.

        Some asynchronous schedulers ask for the drafts only then, and would otherwise leave them unmasked.
        """
        scheduled = self._next = threading.Event()

        def wait() -> Any:
            scheduled.wait(_LAST_STEP_SECONDS)
            return get_output()

        return wait
