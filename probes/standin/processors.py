"""Running users' logits processors on V1, through the release's own loaders and context classes."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from .. import release
from .picker import TokenPicker
from .worker import under_test

_CPU = torch.device("cpu")


@dataclass(eq=False)
class Request:
    """A running request. ``output`` is the live list that batch processors hold on to."""

    id: str
    params: Any
    picker: TokenPicker
    output: list[int] = field(default_factory=list)
    computed: int = 0


class BatchProcessors:
    """The older model runner's processors, which are told how a persistent batch changes."""

    def __init__(self, config: Any) -> None:
        self._module = importlib.import_module("vllm.v1.sample.logits_processor")
        with under_test():
            built = self._module.build_logitsprocs(config, _CPU, False, False, config.model_config.logits_processors)
        self.loaded = [item for item in built.all if not type(item).__module__.startswith("vllm.")]
        self._rows: list[Request] = []

    def apply(self, batch: Sequence[Request], logits: Any) -> Any:
        """Process logits whose rows are in the order of ``batch``."""
        before, self._rows = self._rows, list(batch)
        added = [
            (row, item.params, item.picker.prompt, item.output) for row, item in enumerate(batch) if item not in before
        ]
        one_way = self._module.MoveDirectionality.UNIDIRECTIONAL
        moved = [(before.index(item), row, one_way) for row, item in enumerate(batch) if item in before]
        moved = [move for move in moved if move[0] != move[1]]
        reused = {row for row, *_ in added}
        removed = [row for row, item in enumerate(before) if item not in batch and row not in reused]
        update = None
        if added or moved or removed:
            update = self._module.BatchUpdate(batch_size=len(batch), removed=removed[::-1], added=added, moved=moved)
        with under_test():
            for processor in self.loaded:
                processor.update_state(update)
                logits = processor.apply(logits)
        return logits


def _buffer(*shape: int) -> Any:
    """Stands in for a tensor that the real runner mirrors between host and device."""
    tensor = torch.zeros(shape, dtype=torch.int32)
    return SimpleNamespace(gpu=tensor, cpu=tensor, np=tensor.numpy())


class SlotProcessors:
    """Model Runner V2's processors, for which each request keeps a slot until it leaves."""

    def __init__(self, config: Any) -> None:
        package = "vllm.v1.worker.gpu.sample.logits_processor"
        self._context = importlib.import_module(f"{package}.interface").LogitsContext
        model, slots = config.model_config, config.scheduler_config.max_num_seqs
        self._state = SimpleNamespace(
            device=_CPU,
            max_num_reqs=slots,
            vocab_size=model.get_vocab_size(),
            all_token_ids=_buffer(slots, model.max_model_len + 1),
            **{name: _buffer(slots) for name in ("prompt_len", "prefill_len", "total_len")},
        )
        build = importlib.import_module(f"{package}.loader").build_custom_logits_processors
        with under_test():
            self.loaded = build(config, self._state, False, model.logits_processors)
        self._slots: dict[Request, int] = {}
        self._wanted: dict[Request, bool] = {}

    def apply(self, batch: Sequence[Request], logits: Any) -> Any:
        """Process logits whose rows are in the order of ``batch``."""
        self._slots = {item: slot for item, slot in self._slots.items() if item in batch}
        self._wanted = {item: self._wanted[item] for item in self._slots}
        for item in batch:
            self._store(item)
        with under_test():
            for processor in self.loaded:
                processor.apply_staged_writes()
        if not any(self._wanted.values()):
            return logits
        slots = np.array([self._slots[item] for item in batch], dtype=np.int32)
        lengths = self._state.total_len.np[slots]
        context = self._context(
            expanded_idx_mapping=torch.from_numpy(slots),
            idx_mapping=torch.from_numpy(slots),
            idx_mapping_np=slots,
            expanded_local_pos=torch.zeros(len(batch), dtype=torch.int32),
            input_ids=torch.from_numpy(self._state.all_token_ids.np[slots, lengths - 1]),
            pos=torch.from_numpy(lengths - 1).long(),
            seq_lens_upper_bound_np=lengths,
        )
        with under_test():
            for processor in self.loaded:
                logits = processor.apply(logits, context)
        return logits

    def _store(self, item: Request) -> None:
        state, tokens, new = self._state, [*item.picker.prompt, *item.output], item not in self._slots
        if new:
            self._slots[item] = min(set(range(len(self._slots) + 1)) - set(self._slots.values()))
        slot = self._slots[item]
        state.all_token_ids.np[slot, : len(tokens)] = tokens
        state.total_len.np[slot] = len(tokens)
        if new:
            state.prompt_len.np[slot], state.prefill_len.np[slot] = len(item.picker.prompt), len(tokens)
            with under_test():
                answers = [processor.add_request(slot, item.params) for processor in self.loaded]
            self._wanted[item] = any(answers)


def load(config: Any) -> BatchProcessors | SlotProcessors | None:
    """The processors that the engine was started with, in the style of the runner that it would use."""
    if not getattr(config.model_config, "logits_processors", None):
        return None
    slots = release.has_slot_processors() and getattr(config, "use_v2_model_runner", True)
    return SlotProcessors(config) if slots else BatchProcessors(config)
