r"""The `pattern` keyword, under the two dialects in which validators run it.

JSON Schema asks for ECMA-262, and Python's validators use `re`. They differ on `\d`, `\w`, `\s`, `.` and `$`. So a
pattern has a narrow reading, what both match, and a wide one, what either does. A string counts as matching only
within the narrow reading and as not matching only outside the wide one.
"""

from __future__ import annotations

import re
from functools import cached_property
from typing import Any

from ..limits import UNBOUNDED, ConstraintError, check_source, spend
from ..syntax import charset, classes
from ..syntax.charset import CharSet
from ..syntax.determinize import Nfa
from ..syntax.dfa import Dfa
from ..syntax.expr import Anchor, Chars, Expr, Look, alt, lengths, seq
from ..syntax.regex import RegexReader, anywhere, has_assertions

_ECMA_SPACE = charset.union(
    charset.of("\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff"), charset.between(0x2000, 0x200A)
)
_ECMA_DOT = charset.complement(charset.of("\n\r\u2028\u2029"))
_PYTHON_ONLY_SPACE = charset.of("\x1c\x1d\x1e\x1f\x85")
_ONE_WORD = re.compile(r"\^[\w -]+\$")
_FOREIGN = re.compile(r"\\[pPuc]|\(\?<|\[\^?\]")
_PIECE = re.compile(
    r"\\(?P<sign>[pP])\{(?P<category>[^}]{0,50})\}|\\u\{(?P<code>[0-9a-fA-F]{1,6})\}|\\c(?P<control>[A-Za-z])"
    r"|(?P<pair>\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})|\(\?<(?=[A-Za-z_])|\[\^?\]|\\.|.",
    re.S,
)


def _in_python_syntax(pattern: str) -> str:
    """Rewrite the ECMA-262 notations that `re` lacks."""
    if not _FOREIGN.search(pattern):
        return pattern
    pieces, in_class = [], False
    for match in _PIECE.finditer(pattern):
        spend(1)
        piece = match[0]
        if match["sign"]:
            chars = classes.general_category(match["category"])
            runs = charset.spans(charset.complement(chars) if match["sign"] == "P" else chars)
            members = "".join(f"{re.escape(chr(low))}-{re.escape(chr(end - 1))}" for low, end in runs)
            piece = members if in_class else f"[{members}]"
        elif match["code"]:
            piece = f"\\U{int(match['code'], 16):08x}"
        elif match["control"]:
            piece = f"\\x{ord(match['control']) % 32:02x}"
        elif match["pair"]:
            piece = f"\\U{0x10000 + (int(piece[2:6], 16) % 1024 << 10) + int(piece[8:], 16) % 1024:08x}"
        elif in_class:
            in_class = piece not in ("]", "[]", "[^]")
        elif piece in ("[]", "[^]"):
            if "]" in pattern[match.end() :].partition("[")[0]:
                raise ConstraintError(f"ECMA-262 and Python disagree on where the class at `{piece}` ends")
            piece = "[\\x00-\\U0010ffff]" if piece == "[^]" else "[^\\x00-\\U0010ffff]"
        elif piece == "(?<":
            piece = "(?P<"
        else:
            in_class = piece == "["
        pieces.append(piece)
    return "".join(pieces)


class _Reader(RegexReader):
    def __init__(self, wide: bool) -> None:
        super().__init__()
        self._wide = wide

    def look(self, body: Any, flags: int, ahead: bool, positive: bool) -> Expr:
        self._wide ^= not positive
        result = super().look(body, flags, ahead, positive)
        self._wide ^= not positive
        return result

    def dot(self) -> CharSet:
        return super().dot() if self._wide else _ECMA_DOT

    def dollar(self) -> Expr:
        return Anchor(at_start=False, before_newline=self._wide)

    def shorthand(self, letter: str, flags: int, inverted: bool) -> CharSet:
        larger = self._wide != inverted
        if letter != "s" or flags & re.A:
            return classes.shorthand(letter, bool(flags & re.A) or not larger)
        if larger:
            return charset.union(_ECMA_SPACE, _PYTHON_ONLY_SPACE)
        return charset.subtract(_ECMA_SPACE, charset.of("\ufeff"))

    def boundary(self, wanted: bool, flags: int) -> Expr:
        word = classes.shorthand("w", True)
        disputed = Chars(charset.subtract(classes.shorthand("w", False), word))
        beside = [Look(disputed, ahead, positive=self._wide) for ahead in (False, True)]
        return (alt if self._wide else seq)(self.boundary_of(word, wanted), *beside)


class Reading:
    """One reading of a pattern, with its automata made when first needed."""

    def __init__(self, source: str, wide: bool) -> None:
        self.expr = anywhere(_Reader(wide).read(source))

    @cached_property
    def has_assertions(self) -> bool:
        """Whether only its automaton can be assembled."""
        return has_assertions(self.expr)

    @cached_property
    def _lengths(self) -> tuple[int, int]:
        return lengths(self.expr)

    def lies_within(self, least: int, most: int) -> bool:
        """Tell whether each of its strings is sure to have from `least` to `most` characters."""
        return (least, most) == (0, UNBOUNDED) or (least <= self._lengths[0] and self._lengths[1] <= most)

    @cached_property
    def nfa(self) -> Nfa:
        """The unrolled expression, which can test a string."""
        return Nfa(self.expr)

    @cached_property
    def dfa(self) -> Dfa:
        """The automaton."""
        return self.nfa.dfa()


class Pattern:
    """A set of strings that is known from within and from without."""

    def __init__(self, label: str, narrow: str, wide: str, is_format: bool = False) -> None:
        self.label, self.is_format, self.size = label, is_format, len(narrow)
        self.narrow = Reading(narrow, wide=False)
        self._wide_source = wide
        self._verdicts: dict[str, bool | None] = {}
        self.word = wide[1:-1] if _ONE_WORD.fullmatch(wide) else ""
        """For a pattern such as `^name$`, that word. No string matches two with different words."""

    @cached_property
    def wide(self) -> Reading:
        """The reading that holds every string that some validator accepts."""
        return Reading(self._wide_source, wide=True)

    def verdict(self, text: str) -> bool | None:
        """Tell whether `text` matches, or return None if validators may disagree."""
        verdicts = {} if self.is_format else self._verdicts  # a format outlives the schema, and must not keep its texts
        if text not in verdicts:
            try:
                verdicts[text] = self.narrow.nfa.matches(text) or (None if self.wide.nfa.matches(text) else False)
            except ConstraintError as error:
                raise ConstraintError(f"{self.label}: {error}") from None
        return verdicts[text]


def read_pattern(source: str) -> Pattern:
    """Return the pattern of a schema's regex."""
    translated = _in_python_syntax(check_source(source, "regex"))
    return Pattern(f"pattern {source[:80]!r}", translated, translated)
