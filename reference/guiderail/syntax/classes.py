"""What Python's `re` means by a character class, learnt by asking it."""

from __future__ import annotations

import re
import sys
import unicodedata
from functools import cache, lru_cache
from itertools import groupby

import numpy as np

from ..limits import ConstraintError, spend
from . import charset
from .charset import CharSet


@cache
def _every_character() -> str:
    return np.arange(sys.maxunicode + 1, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


@cache
def shorthand(letter: str, ascii_only: bool, /) -> CharSet:  # a keyword would be cached apart
    r"""Return the set of `\d`, `\s` or `\w`."""
    text = "".join(map(chr, range(128))) if ascii_only else _every_character()
    return charset.from_spans(match.span() for match in re.finditer(rf"\{letter}+", text, re.A if ascii_only else 0))


@cache
def _cased() -> tuple[str, CharSet]:
    text = _every_character()
    blocks = (text[start : start + 256] for start in range(0, len(text), 256))
    changing = "".join(block for block in blocks if block.lower() != block or block.upper() != block)
    found = "".join(char + char.lower() + char.upper() for char in changing if not char == char.lower() == char.upper())
    return "".join(sorted(set(found))), charset.of(found)


@lru_cache(maxsize=1024)
def ignoring_case(chars: CharSet, source: str, ascii_only: bool) -> CharSet:
    """Return what the one-character pattern `source` matches under IGNORECASE, given `chars`, its set without."""
    spend(600 + len(source) * 4)
    text, cased = _cased()
    if not charset.intersect(chars, cased):
        return chars
    matched = re.findall(source, text, re.I | (re.A if ascii_only else 0))
    return charset.union(charset.subtract(chars, cased), charset.of("".join(matched)))


@cache
def _general_categories() -> dict[str, CharSet]:
    runs: dict[str, list[tuple[int, int]]] = {}
    start = 0
    for name, members in groupby(map(unicodedata.category, _every_character())):
        end = start + len(list(members))
        runs.setdefault(name, []).append((start, end))
        start = end
    return {name: charset.intersect(charset.from_spans(spans), charset.ANY) for name, spans in runs.items()}


_CATEGORY_NAMES = {
    "Letter": "L",
    "Lowercase_Letter": "Ll",
    "Uppercase_Letter": "Lu",
    "Mark": "M",
    "Number": "N",
    "Decimal_Number": "Nd",
    "digit": "Nd",
    "Punctuation": "P",
    "Symbol": "S",
    "Separator": "Z",
}


def general_category(name: str) -> CharSet:
    r"""Return the set of `\p{name}`."""
    short = _CATEGORY_NAMES.get(name, name)
    sets = [chars for each, chars in _general_categories().items() if short in (each, each[0])]
    if not sets:
        raise ConstraintError(rf"\p{{{name}}} is not supported: only Unicode general categories are")
    return charset.union(*sets)
