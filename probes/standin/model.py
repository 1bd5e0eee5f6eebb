"""Logits from a small real model, on the CPU."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any


@functools.cache
def _load(folder: str) -> Any:
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(folder).float().eval()


class Reader:
    """Feeds one sequence to the model, a step at a time."""

    def __init__(self, folder: str) -> None:
        self._model = _load(folder)
        self._past: Any = None
        self._fed: list[int] = []

    def logits(self, tokens: Sequence[int]) -> Any:
        """The model's scores for the token after these."""
        import torch

        if len(tokens) <= len(self._fed) or list(tokens[: len(self._fed)]) != self._fed:
            self._past, self._fed = None, []
        with torch.no_grad():
            result = self._model(torch.tensor([tokens[len(self._fed) :]]), past_key_values=self._past, use_cache=True)
        self._past, self._fed = result.past_key_values, list(tokens)
        return result.logits[0, -1].numpy()
