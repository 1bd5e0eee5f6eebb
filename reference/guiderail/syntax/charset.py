"""Sets of Unicode characters, as the sorted code points at which membership changes."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

from ..limits import spend

CharSet = tuple[int, ...]

_FEW = 16
"""Work on sets with no more edges than this is counted by the caller."""
NONE: CharSet = ()
ANY: CharSet = (0, 0xD800, 0xE000, 0x110000)
"""Every character that UTF-8 can write: surrogates are left out."""
SPECIAL = 0x140000
"""Plus its id, the character that stands for a special token. As UTF-8, it starts with a byte that no text has."""
ESCAPED = 0x200000
"""Plus its code point, a character that must be written as a JSON escape."""


def special(token: int) -> CharSet:
    """Return the set of one special token."""
    return SPECIAL + token, SPECIAL + token + 1


def escaped(char: str) -> CharSet:
    """Return the set of one character, as an escape only."""
    return ESCAPED + ord(char), ESCAPED + ord(char) + 1


def spans(chars: CharSet) -> Iterator[tuple[int, int]]:
    """Yield each run as (first, one past the last)."""
    return zip(chars[::2], chars[1::2])


def from_spans(runs: Iterable[tuple[int, int]]) -> CharSet:
    """Return the union of half-open runs, which may overlap and come in any order."""
    edges: list[int] = []
    for low, end in sorted(runs):
        if edges and low <= edges[-1]:
            edges[-1] = max(edges[-1], end)
        elif low < end:
            edges += (low, end)
    return tuple(edges)


def of(text: str) -> CharSet:
    """Return the set of the characters in `text`."""
    if len(text) == 1:
        return between(ord(text), ord(text))
    return intersect(from_spans((ord(char), ord(char) + 1) for char in text), ANY)


def between(first: int, last: int) -> CharSet:
    """Return the characters from one code point to another, inclusive."""
    if first > last:
        return NONE
    return (first, last + 1) if last < ANY[1] else _clip(ANY, first, last + 1)


def contains(chars: CharSet, code_point: int) -> bool:
    """Tell whether a code point is in the set."""
    return bisect_right(chars, code_point) % 2 == 1


def size(chars: CharSet) -> int:
    """Count the set's characters."""
    return sum(chars[1::2]) - sum(chars[::2])


def union(*sets: CharSet) -> CharSet:
    """Return the characters in any of the sets."""
    if len(sets) < 2:
        return sets[0] if sets else NONE
    largest = max(sets, key=len)
    edges = list(largest)
    if (total := sum(map(len, sets))) > _FEW:
        spend((total - len(largest)) // 4 + len(largest) // 50)
    for chars in sets:
        for index in range(0, 0 if chars is largest else len(chars), 2):
            first, last = bisect_left(edges, chars[index]), bisect_right(edges, chars[index + 1])
            edges[first:last] = chars[index + first % 2 : index + 2 - last % 2]
    return tuple(edges)


def _clip(chars: CharSet, low: int, end: int) -> CharSet:
    first, last = bisect_right(chars, low), bisect_left(chars, end)
    inner = (low, *chars[first:last]) if first % 2 else chars[first:last]
    return (*inner, end) if last % 2 else inner


def split(chars: CharSet, edge: int) -> tuple[CharSet, CharSet]:
    """Return the members below a code point, and the others."""
    if not chars or chars[-1] <= edge:
        return chars, NONE
    return _clip(chars, 0, edge), _clip(chars, edge, chars[-1])


def intersect(left: CharSet, right: CharSet) -> CharSet:
    """Return the characters in both sets."""
    if len(left) < len(right):
        left, right = right, left
    if left == right:
        return left
    if len(left) > _FEW:
        spend(len(right) // 4 + len(left) // 50)
    edges: list[int] = []
    for index in range(0, len(right), 2):
        edges += _clip(left, right[index], right[index + 1])
    return tuple(edges)


def complement(chars: CharSet) -> CharSet:
    """Return the characters of ANY that are not in the set."""
    spend(len(chars) // 50)
    outside = chars[1:] if chars and chars[0] == 0 else (0, *chars)
    return _clip(outside, *ANY[:2]) + _clip(outside, *ANY[2:])


def subtract(left: CharSet, right: CharSet) -> CharSet:
    """Return the characters of `left` that are not in `right`."""
    return intersect(left, complement(right))


def window(chars: CharSet, low: int, width: int) -> CharSet:
    """Return the members in a block of `width` numbers, counted from the block's start."""
    return tuple([edge - low for edge in _clip(chars, low, low + width)])


def partition(sets: Iterable[CharSet]) -> list[CharSet]:
    """Split ANY into the fewest blocks such that each of `sets` is a union of blocks."""
    flips: dict[int, int] = {}
    for index, chars in enumerate((ANY, *sets)):
        spend(len(chars) * (1 + index // 2000) // 2)
        for edge in chars:
            flips[edge] = flips.get(edge, 0) ^ (1 << index)
    blocks: dict[int, list[tuple[int, int]]] = {}
    edges, inside = sorted(flips), 0
    for low, end in zip(edges, edges[1:]):
        inside ^= flips[low]
        if inside & 1:
            blocks.setdefault(inside, []).append((low, end))
    return [from_spans(runs) for runs in blocks.values()]
