"""Read GBNF, the grammar notation of llama.cpp and xgrammar."""

from __future__ import annotations

import re
from typing import NoReturn

from ..limits import UNBOUNDED, ConstraintError, check_nesting, check_source, spend
from . import charset
from .expr import ANY_CHAR, NOTHING, Chars, Expr, Rule, Text, merged_alt, repeat, seq

_SPACE = re.compile(r"(?:\s|#[^\n]*)*")
_NAME = re.compile(r"[A-Za-z0-9_-]+")
_HEAD = re.compile(r"([A-Za-z0-9_-]+)\s*::=")
_COUNT = re.compile(r"\{\s*([0-9]{0,18})\s*(,?)\s*([0-9]{0,18})\s*\}")
_NUMBERED = re.compile(r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8}))")
_ESCAPES = {**dict(zip("abfnrtv0e", "\a\b\f\n\r\t\v\0\x1b")), **{char: char for char in "\\\"'[]-^/?"}}
_SUFFIXES = {"*": (0, UNBOUNDED), "+": (1, UNBOUNDED), "?": (0, 1)}


def looks_like_gbnf(source: str) -> bool:
    """Tell GBNF from Lark by its first rule's `::=`."""
    return _HEAD.match(source, _skip(source, 0)) is not None


def _skip(source: str, position: int) -> int:
    match = _SPACE.match(source, position)
    assert match is not None
    return match.end()


class _Reader:
    def __init__(self, source: str) -> None:
        self._source = source
        self._position = 0
        self._rules: dict[str, Rule] = {}

    def _fail(self, problem: str) -> NoReturn:
        line = self._source.count("\n", 0, self._position) + 1
        raise ConstraintError(f"malformed GBNF grammar, line {line}: {problem}")

    def _peek(self) -> str:
        return self._source[self._position : self._position + 1]

    def _next_symbol(self) -> str:
        self._position = _skip(self._source, self._position)
        return self._peek()

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self._source, self._position)
        if match:
            self._position = match.end()
        return match

    def _rule(self, name: str) -> Rule:
        return self._rules.setdefault(name, Rule(NOTHING))

    def grammar(self) -> Expr:
        defined = set()
        while self._next_symbol():
            head = self._take(_HEAD)
            if head is None:
                self._fail(f"expected `name ::=`, found {self._peek()!r}")
            if head[1] in defined:
                self._fail(f"rule {head[1]!r} is defined twice")
            defined.add(head[1])
            self._rule(head[1]).body = self._options(1)
        root = self._rule("root")
        for name in self._rules:
            if name not in defined:
                raise ConstraintError(f"malformed GBNF grammar: rule {name!r} is not defined")
        return root

    def _options(self, depth: int) -> Expr:
        check_nesting(depth, "the grammar")
        options = [self._sequence(depth)]
        while self._peek() == "|":
            self._position += 1
            options.append(self._sequence(depth))
        return merged_alt(*options)

    def _sequence(self, depth: int) -> Expr:
        parts = []
        while self._next_symbol() not in ("", "|", ")") and not _HEAD.match(self._source, self._position):
            spend(5)
            parts.append(self._suffixed(self._atom(depth), depth))
        return seq(*parts)

    def _suffixed(self, expr: Expr, depth: int) -> Expr:
        while (symbol := self._next_symbol()) in (*_SUFFIXES, "{"):
            depth += 1
            check_nesting(depth, "the grammar")
            if symbol in _SUFFIXES:
                self._position += 1
                least, most = _SUFFIXES[symbol]
            else:
                count = self._take(_COUNT)
                if count is None or not (count[1] or count[3]) or (count[3] and not count[2]):
                    self._fail("expected a count such as {2}, {2,} or {2,5}")
                least = int(count[1] or 0)
                most = int(count[3] or UNBOUNDED) if count[2] else least
                if count[3] and least > most:
                    self._fail(f"the count {count[0]} runs backwards")
            expr = repeat(expr, least, most)
        return expr

    def _atom(self, depth: int) -> Expr:
        if name := self._take(_NAME):
            return self._rule(name[0])
        symbol = self._peek()
        self._position += 1
        if symbol == ".":
            return ANY_CHAR
        if symbol == '"':
            chars = []
            while self._peek() != '"':
                chars.append(self._character())
            expr: Expr = Text("".join(chars))
        elif symbol == "[":
            expr = self._class()
        elif symbol == "(":
            if self._peek() == "=":
                raise ConstraintError("a lookahead, (= ...), is not supported in a GBNF grammar")
            expr = self._options(depth + 1)
            if self._peek() != ")":
                self._fail("expected `)`")
        elif symbol in "<!":
            raise ConstraintError("a token reference, <...>, is not supported in a GBNF grammar")
        else:
            self._fail(f"unexpected {symbol!r}")
        self._position += 1
        return expr

    def _class(self) -> Expr:
        negated = self._peek() == "^"
        self._position += negated
        sets = []
        while self._peek() != "]":
            first = last = self._character()
            if self._peek() == "-" and not self._source.startswith("-]", self._position):
                self._position += 1
                last = self._character()
                if last < first:
                    self._fail(f"the range {first!r}-{last!r} runs backwards")
            sets.append(charset.between(ord(first), ord(last)))
        chars = charset.union(*sets)
        return Chars(charset.complement(chars) if negated else chars)

    def _character(self) -> str:
        if numbered := self._take(_NUMBERED):
            code_point = int(numbered[1] or numbered[2] or numbered[3], 16)
            if code_point >= charset.ANY[-1]:
                self._fail(f"{numbered[0]} is not a character")
            return chr(code_point)
        char = self._peek()
        if not char:
            self._fail("a string or a class is not closed")
        self._position += 1
        if char != "\\":
            return char
        char = self._peek()
        if char not in _ESCAPES:
            self._fail(f"unknown escape \\{char}")
        self._position += 1
        return _ESCAPES[char]


def read_gbnf(source: str) -> Expr:
    """Return the language of the rule `root`."""
    return _Reader(check_source(source, "grammar")).grammar()
