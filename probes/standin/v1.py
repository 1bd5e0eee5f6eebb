"""The stand-in for the V1 engine, whose scheduler computes the masks."""

from __future__ import annotations

import dataclasses
import importlib
from typing import Any

import numpy as np
import torch
from vllm.v1 import kv_cache_interface
from vllm.v1.outputs import ModelRunnerOutput

from .. import release
from . import processors
from .backends import BackendWatch
from .bitmask import Masker
from .processors import Request
from .worker import BLOCK_SIZE, StandIn, backend_of


def _build(kind: Any, **values: object) -> Any:
    """An instance of one of vLLM's dataclasses, from those of the values that it has in this release."""
    names = {item.name for item in dataclasses.fields(kind)}
    return kind(**{name: value for name, value in values.items() if name in names})


def _progress(step: Any) -> dict[str, int]:
    """How many tokens of each scheduled request were computed before this step."""
    cached = step.scheduled_cached_reqs
    if isinstance(cached, list):
        return {item.req_id: item.num_computed_tokens for item in (*step.scheduled_new_reqs, *cached)}
    new = {item.req_id: item.num_computed_tokens for item in step.scheduled_new_reqs}
    return {**new, **dict(zip(cached.req_ids, cached.num_computed_tokens))}


def arrange(batch: list[Request], scheduled: list[Request]) -> list[Request]:
    """The persistent batch as vLLM keeps it: newcomers take the gaps, and the last rows move into any that are left."""
    newcomers = [item for item in scheduled if item not in batch]
    rows = [item if item in scheduled else newcomers.pop(0) if newcomers else None for item in batch]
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
        with self.own_code():
            self._samples_later = "def sample_tokens" in release.source("v1/executor/abstract.py")
            self._wants_arrays = "sampled_token_ids: list[np.ndarray]" in release.source("v1/outputs.py")
            self._masker = Masker()
            self._watch = BackendWatch(self.vocabulary, self.exchange)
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
            for name in step.finished_req_ids:
                self._requests.pop(name, None)
            for new in step.scheduled_new_reqs:
                if new.req_id not in self._requests:  # Model Runner V2 sends a preempted request as a new one
                    picker = self.new_picker(new.prompt_token_ids, "V1")
                    self._requests[new.req_id] = Request(new.req_id, new.sampling_params, picker)
            for name, before in _progress(step).items():
                self._requests[name].computed = before + step.num_scheduled_tokens[name]
            self._batch = arrange(self._batch, [self._requests[name] for name in step.num_scheduled_tokens])
        return None if self._samples_later and self._batch else self.sample_tokens(step)

    def sample_tokens(self, grammar_output: Any) -> Any:
        """Choose one token for each request that has finished its prefill."""
        with self.own_code():
            batch = self._batch
            ready = [item.computed >= len(item.picker.prompt) + len(item.output) for item in batch]
            logits = self.blank_logits([(item.picker, item.output) if due else None for item, due in zip(batch, ready)])
            logits = self._constrain(grammar_output, logits) if batch else logits
            sampled = []
            for item, due, row in zip(batch, ready, logits.numpy()):
                sampled.append([item.picker.choose(item.output, row)] if due else [])
                item.output += sampled[-1]
            return _build(
                ModelRunnerOutput,
                req_ids=[item.id for item in batch],
                req_id_to_index={item.id: row for row, item in enumerate(batch)},
                sampled_token_ids=[np.array(row, int) for row in sampled] if self._wants_arrays else sampled,
                spec_token_ids=None,
                logprobs=None,
                prompt_logprobs_dict={},
                pooler_output=[],
            )

    def _constrain(self, grammar: Any, logits: Any) -> Any:
        if getattr(grammar, "grammar_bitmask", None) is not None:
            mask_by = self._masker.apply(self._step, grammar, [item.id for item in self._batch], logits)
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
        return logits
