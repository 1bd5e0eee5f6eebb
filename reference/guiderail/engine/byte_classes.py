"""Classes of characters, each one bit, by which a whole token or subtree is judged against a set in one test."""

from __future__ import annotations

from functools import lru_cache
from string import ascii_lowercase, ascii_uppercase, digits

from ..syntax import charset
from ..syntax.charset import CharSet
from . import layout as at

_NAMED = [ascii_lowercase, ascii_uppercase, digits, *" \n\t\r\"\\_-.,/'", "()", "<>", ":;=", "[]{}", "!#$%&*+?@^`|~"]
_ASCII = [[*text.encode()] for text in _NAMED]
_ASCII.append(sorted(set(range(128)).difference(*_ASCII)))
# Other characters go by their first byte: blocks that hold only letters, those of most blanks and marks, and the rest.
_LEADS = [[*range(0xC4, 0xCB), 0xD0, 0xD1, *range(0xE5, 0xEA), 0xEB, 0xEC], [0xC2, 0xE2]]
_LEADS.append(sorted(set(range(0xC2, 0xF5)).difference(*_LEADS)))

CLASS_OF = [0 if 0x80 <= byte < 0xC0 else at.ODD for byte in range(256)]
"""Each byte's class. One that only goes on with a character has none."""
for _index, _members in enumerate(_ASCII + _LEADS):
    for _byte in _members:
        CLASS_OF[_byte] = 1 << _index


def _led_by(byte: int) -> CharSet:
    """Return the characters whose UTF-8 starts with a byte."""
    marker, shift, least = (0xC0, 6, 0x80) if byte < 0xE0 else (0xE0, 12, 0x800) if byte < 0xF0 else (0xF0, 18, 0x10000)
    return charset.between(max((byte - marker) << shift, least), ((byte - marker + 1) << shift) - 1)


_ASCII_BITS = [sum(1 << byte for byte in members) for members in _ASCII]
_WIDE_SETS = [charset.union(*map(_led_by, leads)) for leads in _LEADS]


@lru_cache(maxsize=64)
def _judge_wide(chars: CharSet) -> tuple[int, int]:
    foreign, excluded = at.ODD, 0
    for index, members in enumerate(_WIDE_SETS, len(_ASCII)):
        shared = charset.intersect(chars, members)
        foreign |= (shared != members) << index
        excluded |= (not shared) << index
    return foreign, excluded if chars else excluded | at.ODD


def judge(chars: CharSet) -> tuple[int, int]:
    """Return the classes that have some character outside a set, and those that have none in it."""
    narrow, wide = charset.split(chars, 128)
    foreign, excluded = _judge_wide(wide)
    held = sum((1 << end) - (1 << low) for low, end in charset.spans(narrow))
    for index, members in enumerate(_ASCII_BITS):
        if members & ~held:
            foreign |= 1 << index
            if not members & held:
                excluded |= 1 << index
    return foreign, excluded
