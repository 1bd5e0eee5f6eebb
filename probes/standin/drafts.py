"""Speculative decoding: drafts chosen so that some are accepted, some rejected and some invalid."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .picker import TokenPicker

_PLACEHOLDER = -1


def propose(picker: TokenPicker, output: Sequence[int], count: int) -> list[int]:
    """What the picker would write with no mask, so drafts cross the end of reasoning and of the grammar.

    In two proposals of three, one draft is spoilt: by a shorter token that the grammar takes too and must then roll
    back, or by one from nowhere.
    """
    drafts: list[int] = []
    turn = picker.count("proposals")
    while len(drafts) < count and (options := picker.wishes([*output, *drafts])):
        spoilt = turn % 3 != 0 and len(drafts) == turn // 3 % count
        drafts.append(options[0] if not spoilt else options[-1] if turn % 3 == 1 else picker.vocabulary.stray)
    return drafts


def scheduled(slots: Sequence[int], proposed: Sequence[int], placeholders: bool) -> list[int]:
    """The draft in each slot. An asynchronous scheduler sends placeholders, which the worker fills with its own."""
    own = [*proposed, *[_PLACEHOLDER] * len(slots)]
    return own[: len(slots)] if placeholders else list(slots)


def verify(picker: TokenPicker, output: Sequence[int], drafts: Sequence[int], rows: Any) -> list[int]:
    """A greedy rejection sampler: one choice for each masked row, up to the first that differs from its draft."""
    chosen: list[int] = []
    for draft, row in zip([*drafts, _PLACEHOLDER], rows):
        chosen.append(picker.choose([*output, *chosen], row))
        if draft != _PLACEHOLDER:
            picker.count("accepted" if chosen[-1] == draft else "rejected")
        if chosen[-1] != draft or picker.is_done(chosen):
            break
    return chosen
