"""Ranges of digits, and of the whole numbers that they spell."""

from __future__ import annotations

from functools import lru_cache

from ..limits import UNBOUNDED, spend
from ..syntax.charset import CharSet
from ..syntax.expr import EMPTY, Chars, Expr, Text, alt, repeat, seq

_ZERO = ord("0")
_DIGIT, _FIRST_DIGIT = Chars((_ZERO, _ZERO + 10)), Chars((_ZERO + 1, _ZERO + 10))


@lru_cache(maxsize=256)
def _digits(least: int, most: int) -> Expr:
    return repeat(_DIGIT, least, most)


@lru_cache(maxsize=256)
def alike_digits(marks: str | None) -> list[tuple[str, CharSet]]:
    """Return the runs of digits that compare alike with 0 and each mark, with their first. None: each digit alone."""
    edges = range(11) if marks is None else sorted({10, *(int(mark) + side for mark in f"0{marks}" for side in (0, 1))})
    return [(str(first), (_ZERO + first, _ZERO + end)) for first, end in zip(edges, edges[1:])]


def whole_numbers(low: int, high: int | None) -> Expr:
    """Return the numbers from `low`, which is 0 or more, up to `high` if there is one. None has a leading zero."""
    options = []
    while high is None or low <= high:
        spend(10)
        text = str(low)
        free = len(text) - len(text.rstrip("0")) if low else 0
        longest = UNBOUNDED if high is None else len(str(high + 1)) - 2
        if low == 10**free and free <= longest:  # every number of these lengths
            options.append(seq(_FIRST_DIGIT, _digits(free, longest)))
            if high is None:
                break
            low = 10 ** (longest + 1)
            continue
        free = free if high is None else min(free, len(str(high + 1 - low)) - 1)
        head, digit = divmod(low // 10**free, 10)
        count = 10 - digit if high is None else min(10 - digit, (high + 1 - low) // 10**free)
        start = Text(str(head)) if head else EMPTY
        options.append(seq(start, Chars((_ZERO + digit, _ZERO + digit + count)), _digits(free, free)))
        low += count * 10**free
    return alt(*options)
