"""Reading a call's arguments in any notation, and writing them as JSON while they arrive."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from ..schema.parameters import CDATA, Notation
from . import frames
from .frames import READ_GAP
from .literals import WORD, Literals, as_json, escaped, key_text, scalar
from .source import Emit, Malformed, Reading, Source, Wanted, wanted
from .syntax import Members, Syntax
from .types import EVERY_KIND, Kinds

KindsOf = Callable[[str], Kinds]

_STRING = frozenset({"string"})
_BRACKET = Wanted(READ_GAP + r"([\[{])")
_LINE_FEED = Wanted(r"\n")
_CDATA = Wanted(frames.literal(CDATA[0]))
_KINDS_BY_INITIAL = {"{": "object", "[": "array", "t": "boolean", "f": "boolean", "n": "null"}


class _Ends(NamedTuple):
    """The end of a value that has no quotes: alone, after a gap, and after a word."""

    alone: Wanted
    after_gap: Wanted
    after_word: Wanted


@lru_cache(maxsize=64)
def _ends(end: str) -> _Ends:
    before = ("", READ_GAP, f"{READ_GAP}({WORD}){READ_GAP}")
    return _Ends(*(Wanted(f"{pattern}(?:{end})") for pattern in before))


@lru_cache(maxsize=64)
def _parameter(syntax: Syntax) -> tuple[Wanted, str]:
    """Return what stands before a parameter's value, and the regex of what ends it."""
    notation = syntax.arguments
    assert isinstance(notation, Notation)
    key_end = frames.literal(notation.between[0])
    stated = {"string": "(?P<stated>true|false)", "kind": r"(?P<stated>\w{1,16})[\w\[\]|, ]{0,200}"}
    between = frames.pattern(notation.between[1:], READ_GAP, **stated)
    start = rf"{frames.pattern(notation.opening, READ_GAP)}(?P<key>[^\n{key_end}]{{1,2000}}){key_end}{between}"
    return Wanted(start), "|".join(f"{end}(?={after})" for end, after in syntax.ends_of_value(READ_GAP))


def _fits(spelt: str, kinds: Kinds) -> bool:
    """Tell whether a value's JSON is a better reading of its text than the string would be."""
    if "string" not in kinds:
        return True
    if spelt[0] in _KINDS_BY_INITIAL:
        return _KINDS_BY_INITIAL[spelt[0]] in kinds
    return "number" in kinds or ("integer" in kinds and spelt.lstrip("-").isdigit())


class ArgumentReader:
    """Reads the arguments of one call. It leaves out their last brace, which is due only once the call is whole."""

    def __init__(self, source: Source, syntax: Syntax, kinds_of: KindsOf, emit: Emit) -> None:
        self._source, self._syntax, self._kinds_of, self._emit = source, syntax, kinds_of, emit

    def read(self) -> Reading[None]:
        """Read them all."""
        arguments = self._syntax.arguments
        yield from self._source.skip_blanks()
        yield from self._members(arguments) if isinstance(arguments, Members) else self._parameters(arguments)

    def _members(self, members: Members) -> Reading[None]:
        source, literals, is_first = self._source, Literals(self._source, members.quote), True
        source.at += 1
        if source.text[source.at - 1] == '"':  # some models write their JSON inside a string
            yield from literals.string('"', (parts := list[str]()).append)
            if not (inner := as_json(json.loads("".join(parts))) or "").startswith("{"):
                raise Malformed
            self._emit(inner[:-1])
            return
        self._emit("{")
        while (yield from literals.goes_on(members.brackets[1], is_first)):
            key = yield from literals.key(members.sign)
            self._emit(("" if is_first else ", ") + key_text(key))
            is_first = False
            if members.quotes_all and (yield from source.take(wanted(READ_GAP + frames.literal(members.quote)))):
                yield from self._unquoted(self._kinds_of(key), _ends(frames.literal(members.quote)))
            else:
                yield from literals.value(self._emit)

    def _parameters(self, notation: Notation) -> Reading[None]:
        source, (start, end), is_first = self._source, _parameter(self._syntax), True
        self._emit("{")
        while found := (yield from source.take(start)):
            self._emit(("" if is_first else ", ") + key_text(key := notation.key_of(found["key"].strip())))
            is_first, kinds = False, self._kinds_of(key)
            if stated := found.groupdict().get("stated"):
                kinds = kinds & (_STRING if stated in ("true", "string", "str") else EVERY_KIND - _STRING) or kinds
            if notation.cdata and (yield from source.take(_CDATA)):
                yield from self._unquoted(kinds, _ends(f"{frames.literal(CDATA[1])}(?:{end})"))
            else:
                yield from self._unquoted(kinds, _ends(end), notation.line_feeds)
            yield from source.skip_blanks()
        if source.has_ended and source.may_be_cut(start):
            yield from source.more()

    def _unquoted(self, kinds: Kinds, ends: _Ends, line_feeds: bool = False) -> Reading[None]:
        """Read a value whose text does not show its type. Only one that may be a string or a container is held back."""
        source, emit = self._source, self._emit
        bracket = None if kinds == _STRING else (yield from source.peek(_BRACKET))
        if bracket and "string" not in kinds:
            yield from Literals(source).value(emit)
            yield from source.expect(ends.after_gap)
            return
        word = None if bracket or kinds == _STRING else (yield from source.peek(ends.after_word))
        if word and (spelt := scalar(word[1])) and _fits(spelt, kinds):
            source.at = word.end()
            emit(spelt)
            return
        if line_feeds and not (yield from source.peek(ends.alone)):
            yield from source.take(_LINE_FEED)
        if bracket and _fits(bracket[1], kinds):
            yield from source.until(ends.alone, (parts := list[str]()).append)
            emit(as_json(text := "".join(parts)) or f'"{escaped(text)}"')
        else:
            emit('"')
            yield from source.until(ends.alone, lambda text: emit(escaped(text)))
            emit('"')
