"""A logits processor for transformers, which it does not import."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any

from .guide import Guide
from .sequences import Branches, Follower, apply_masks, new_masks


class TransformersProcessor:
    """For transformers: `model.generate(..., logits_processor=[TransformersProcessor(guide, prompt_length)])`."""

    def __init__(self, guide: Guide, prompt_length: int, stop_tokens: Iterable[int] = ()) -> None:
        """`prompt_length` is the width of the padded `input_ids`, or 1 for an encoder-decoder model."""
        self._vocabulary, self._prompt_length = guide.vocabulary, prompt_length
        self._branches = Branches(partial(Follower, guide, guide.vocabulary, tuple(stop_tokens)))

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        """Return the scores of a batch, masked."""
        if input_ids.shape[1] < self._prompt_length:
            raise ValueError(f"prompt_length is {self._prompt_length}, but the input has {input_ids.shape[1]} tokens")
        masks = new_masks(scores, self._vocabulary)
        for mask, output in zip(masks, input_ids[:, self._prompt_length :].tolist()):
            self._branches.follower(output).fill(mask)
        return apply_masks(scores + 0, masks)  # on a copy: generate may hand the raw scores to the caller
