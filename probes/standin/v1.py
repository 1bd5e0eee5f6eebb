"""The stand-in for the V1 engine, whose scheduler computes the masks."""

from __future__ import annotations

import dataclasses
import importlib
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from vllm.v1 import kv_cache_interface
from vllm.v1.outputs import ModelRunnerOutput

from .. import release
from . import drafts, processors
from .bitmask import OURS, Masker
from .processors import Request
from .steps import Steps
from .worker import BLOCK_SIZE, StandIn, backend_of


def _build(kind: Any, **values: object) -> Any:
    """An instance of one of vLLM's dataclasses, from those of the values that it has in this release."""
    names = {item.name for item in dataclasses.fields(kind)}
    return kind(**{name: value for name, value in values.items() if name in names})


def _in_flight(get_output: Callable[[], Any]) -> Any:
    """An output in the form that an asynchronous worker returns."""
    output = _asynchronous_output()()
    output.get_output = get_output
    return output


@cache
def _asynchronous_output() -> type:
    base = importlib.import_module("vllm.v1.outputs").AsyncModelRunnerOutput
    return type("InFlight", (base,), dict.fromkeys(base.__abstractmethods__, lambda _: None))


def _has_mask(grammar: Any) -> bool:
    return getattr(grammar, "grammar_bitmask", None) is not None


def arrange(batch: list[Request], scheduled: list[Request]) -> list[Request]:
    """The persistent batch as vLLM keeps it: newcomers take the gaps, and the last rows move into any that are left."""
    old, new = set(batch), set(scheduled)
    newcomers = [item for item in scheduled if item not in old]
    rows = [item if item in new else newcomers.pop(0) if newcomers else None for item in batch]
    while None in rows:
        last = rows.pop()
        if last is not None:
            rows[rows.index(None)] = last
    return [item for item in (*rows, *newcomers) if item is not None]


class Worker(StandIn):
    """Stands in for ``vllm.v1.worker.gpu_worker.Worker``."""

    def __init__(self, vllm_config: Any, **_: object) -> None:
        super().__init__(vllm_config.model_config)
        self.vllm_config = vllm_config
        self._requests: dict[str, Request] = {}
        self._batch: list[Request] = []
        self._step: Any = None
        self._everything = np.ones(self.width, bool)
        with self.own_code():
            self._samples_later = "def sample_tokens" in release.source("v1/executor/abstract.py")
            self._wants_arrays = "sampled_token_ids: list[np.ndarray]" in release.source("v1/outputs.py")
            self._drafts = getattr(vllm_config.speculative_config, "num_speculative_tokens", 0)
            self._masker = Masker(self._drafts)
            self._steps = Steps(self, vllm_config)
            self._processors = processors.load(vllm_config)
            kind = getattr(kv_cache_interface, "FullAttentionSpec", None) or kv_cache_interface.AttentionSpec
            size = vllm_config.cache_config.block_size or BLOCK_SIZE
            self._spec = _build(kind, block_size=size, num_kv_heads=1, head_size=1, dtype=torch.float16, use_mla=False)

    def get_kv_cache_spec(self) -> dict[str, Any]:
        """One tiny layer, so that prefix caching and chunked prefill stay as the release has them."""
        return {"layers.0": self._spec}

    def get_kv_cache_layer_configs(self) -> dict[str, Any]:
        """The same layer, as later releases ask for it."""
        with self.own_code():
            manager = importlib.import_module("vllm.v1.core.single_type_kv_cache_manager").FullAttentionManager
            policy = kv_cache_interface.ManagerConfig(manager, manager.Params())
            return {"layers.0": kv_cache_interface.KVCacheLayerConfig(policy, self._spec)}

    def get_supported_kv_cache_layouts(self) -> list[str]:
        """Any layout would do."""
        return ["LBHNC"]

    def extensible_kv_cache_unsupported_reason(self, *_: object) -> str:
        """Why the cache cannot grow."""
        return "the stand-in has no cache"

    def determine_available_memory(self) -> int:
        """The bytes that the cache may take."""
        return int(self.blocks * self._spec.page_size_bytes)

    def compile_or_warm_up_model(self) -> Any:
        """The time that compiling took."""
        times = getattr(importlib.import_module("vllm.v1.worker.worker_base"), "CompilationTimes", None)
        return times(0.0, 0.0) if times else 0.0

    def get_supported_tasks(self) -> tuple[str, ...]:
        """Only generation."""
        return ("generate",)

    def execute_model(self, scheduler_output: Any) -> Any:
        """Take in a step, and sample too unless the release asks for that separately."""
        step = self._step = scheduler_output
        with self.own_code():
            progress = self._steps.begin(step)
            for name in step.finished_req_ids:
                self._requests.pop(name, None)
            for new in step.scheduled_new_reqs:
                request = Request(new.req_id, new.sampling_params, self._steps.pickers[new.req_id])
                self._requests.setdefault(new.req_id, request)
            for name, before in progress.items():
                self._requests[name].computed = before + step.num_scheduled_tokens[name]
            self._batch = arrange(self._batch, [self._requests[name] for name in step.num_scheduled_tokens])
        return None if self._samples_later and self._batch else self.sample_tokens(step)

    def sample_tokens(self, grammar_output: Any) -> Any:
        """For each request that has finished its prefill, choose a token, and one more for each draft that is right."""
        with self.own_code():
            batch = self._batch
            ready = [item.computed >= len(item.picker.prompt) + len(item.output) for item in batch]
            sample = self._from_logits if self._needs_logits(grammar_output) else self._from_masks
            sampled = sample(grammar_output, ready) if batch else []
            for item, due, tokens in zip(batch, ready, sampled):
                item.output += tokens
                self._steps.end_if_stuck(item.id, item.output)
                item.proposed = drafts.propose(item.picker, item.output, self._drafts) if due and self._drafts else []
            output = _build(
                ModelRunnerOutput,
                req_ids=[item.id for item in batch],
                req_id_to_index={item.id: row for row, item in enumerate(batch)},
                sampled_token_ids=[np.array(row, int) for row in sampled] if self._wants_arrays else sampled,
                spec_token_ids=[item.proposed for item in batch] if self._drafts else None,
                logprobs=None,
                prompt_logprobs_dict={},
                pooler_output=[],
            )
            return _in_flight(self._steps.delayed(lambda: output)) if self._steps.overlap and batch else output

    def _needs_logits(self, grammar: Any) -> bool:
        """Whether any code of the release's, or a real model, would touch them. They are most of a step's time."""
        batch = self._batch
        if self._drafts or self._processors is not None:
            return True
        if any(item.params.min_tokens or item.picker.order["mode"] == "model" for item in batch):
            return True
        return _has_mask(grammar) and not self._masker.is_ours(for_parser=all(it.picker.for_parser for it in batch))

    def _from_masks(self, grammar: Any, ready: list[bool]) -> list[list[int]]:
        masks = self._masker.read(self._step, grammar, self.width) if _has_mask(grammar) else {}
        for item in (item for item in self._batch if item.id in masks):
            item.picker.note("mask_by", OURS)
        return [
            [item.picker.choose_among(item.output, masks.get(item.id, self._everything))] if due else []
            for item, due in zip(self._batch, ready)
        ]

    def _from_logits(self, grammar: Any, ready: list[bool]) -> list[list[int]]:
        batch, slots = self._batch, self._step.scheduled_spec_decode_tokens
        guesses = [drafts.scheduled(slots.get(it.id, ()), it.proposed, self._steps.asynchronous) for it in batch]
        logits = self.blank_logits(
            [
                (item.picker, item.output) if due and not place else None
                for item, due, guessed in zip(batch, ready, guesses)
                for place in range(1 + len(guessed))
            ]
        )
        rows = self._constrain(grammar, logits).split([1 + len(it) for it in guesses])
        return [
            drafts.verify(item.picker, item.output, guessed, own.numpy()) if due else []
            for item, due, guessed, own in zip(batch, ready, guesses, rows)
        ]

    def take_draft_token_ids(self) -> Any:
        """The drafts for the next step."""
        kind = importlib.import_module("vllm.v1.outputs").DraftTokenIds
        return kind([item.id for item in self._batch], [list(item.proposed) for item in self._batch])

    @cached_property
    def _min_tokens(self) -> processors.BatchProcessors | None:
        return processors.min_tokens(self.vllm_config)

    def _constrain(self, grammar: Any, logits: Any) -> Any:
        if _has_mask(grammar):
            for_parser = not self._drafts and all(item.picker.for_parser for item in self._batch)
            ids = [item.id for item in self._batch]
            mask_by = self._masker.apply(self._step, grammar, ids, logits, for_parser=for_parser)
            for item in self._batch:
                if item.id in grammar.structured_output_request_ids:
                    item.picker.note("mask_by", mask_by)
        if self._processors is not None:
            before = logits.isinf().sum(1)
            logits = self._processors.apply(self._batch, logits)
            backend = next(filter(None, map(backend_of, self._processors.loaded)), None)
            for item, changed in zip(self._batch, logits.isinf().sum(1) > before):
                if changed and backend:
                    item.picker.note("answered_by", backend)
                    item.picker.note("mask_by", backend)
        if (held := [item for item in self._batch if item.params.min_tokens]) and self._min_tokens:
            logits = self._min_tokens.apply(self._batch, logits)
            for item in held:
                item.picker.note("min_tokens")
        return logits
