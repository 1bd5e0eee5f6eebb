"""Applying V1's grammar bitmask: with the release's own function wherever that runs on a CPU."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from .. import release

Apply = Callable[[Any, Any, "list[str]", Any], None]
"""Takes the scheduler's output, whatever holds the bitmask, the request of each row of logits, and the logits."""


def _batch(ids: list[str]) -> Any:
    return SimpleNamespace(
        req_ids=ids,
        req_id_to_index={name: row for row, name in enumerate(ids)},
        cu_num_logits=torch.arange(len(ids) + 1),
    )


def _cpu_runner(step: Any, grammar: Any, ids: list[str], logits: Any) -> None:
    module = importlib.import_module("vllm.v1.worker.cpu.structured_outputs")
    worker = module.CPUStructuredOutputsWorker(len(ids), logits.shape[1], logits.device, 1)
    worker.apply_grammar_bitmask(logits, _batch(ids), grammar.structured_output_request_ids, grammar.grammar_bitmask)


def _shared_function(step: Any, grammar: Any, ids: list[str], logits: Any) -> None:
    function = importlib.import_module("vllm.v1.structured_output.utils").apply_grammar_bitmask
    if grammar is step:
        function(step, _batch(ids), logits, logits.device)
    else:
        function(step, grammar, _batch(ids), logits)


def _runner_method(step: Any, grammar: Any, ids: list[str], logits: Any) -> None:
    runner = importlib.import_module("vllm.v1.worker.gpu_model_runner").GPUModelRunner
    runner.apply_grammar_bitmask(SimpleNamespace(input_batch=_batch(ids), device=logits.device), step, logits)


def unpack(step: Any, grammar: Any, ids: list[str], logits: Any) -> None:
    """Our own reading of the bitmask."""
    masked = grammar.structured_output_request_ids
    rows = {name: row for row, name in enumerate(masked)}
    if isinstance(masked, dict) and not _rows_are_packed():
        rows = masked
    for index, name in enumerate(ids):
        if name in rows:
            words = np.ascontiguousarray(grammar.grammar_bitmask[rows[name]])
            bits = np.unpackbits(words.view(np.uint8), count=logits.shape[1], bitorder="little")
            logits[index].numpy()[bits == 0] = -np.inf


def _rows_are_packed() -> bool:
    """Whether the bitmask has rows for guided requests only. At first it had one for every running request."""
    return "cumulative_index" in release.source("v1/structured_output/__init__.py")


class Masker:
    """Uses the release's function while that works on a CPU, and says who applied each mask."""

    def __init__(self) -> None:
        self._own: tuple[str, Apply] | None = None
        if release.has("v1/worker/cpu/structured_outputs.py"):
            self._own = "vllm.CPUStructuredOutputsWorker", _cpu_runner
        elif "def apply_grammar_bitmask" in release.source("v1/structured_output/utils.py"):
            self._own = "vllm.apply_grammar_bitmask", _shared_function
        elif "def apply_grammar_bitmask" in release.source("v1/worker/gpu_model_runner.py"):
            self._own = "vllm.GPUModelRunner.apply_grammar_bitmask", _runner_method

    def apply(self, step: Any, grammar: Any, ids: list[str], logits: Any) -> str:
        """Mask the logits in place, and name the code that did."""
        if self._own is not None:
            try:
                self._own[1](step, grammar, ids, logits)
                return self._own[0]
            except Exception as error:  # it wants a GPU, which is no fault of the release's
                print(f"stand-in: {self._own[0]} does not run here ({error!r})", flush=True)
                self._own = None
        unpack(step, grammar, ids, logits)
        return "stand-in"
