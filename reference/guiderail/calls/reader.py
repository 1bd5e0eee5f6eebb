"""Reading an answer's text and calls, whole or in a stream."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from . import frames
from .arguments import ArgumentReader
from .frames import ANY_ID, ANY_NAME, READ_GAP
from .source import Malformed, Reading, Source, Unfinished, Wanted, wanted
from .syntax import JSON, Members, Syntax
from .types import EVERY_KIND, Kinds


@dataclass
class Call:
    """One call. Until it is whole, its arguments are not JSON."""

    name: str
    written_id: str | None = None
    parts: list[str] = field(default_factory=list)
    is_whole: bool = False

    @property
    def arguments(self) -> str:
        """The JSON of its arguments, as far as it has been read."""
        return "".join(self.parts)


class _Form(NamedTuple):
    syntax: Syntax
    first: str
    """The regex from the start of a run up to the arguments of a call in this form."""
    later: str
    """The same from the end of an earlier call."""
    tail: str


def _forms(syntax: Syntax, names: tuple[str, ...]) -> list[_Form]:
    listed = [frames.literal(name) for name in names if syntax.needs_names or not re.fullmatch(ANY_NAME, name)]
    options = "|".join([*sorted(listed, key=len, reverse=True), *([] if syntax.needs_names else [ANY_NAME])]) or "(?!)"
    slots = {"name": f"(?P<name>{options})", "id": f"(?P<id>{ANY_ID})"}
    opening, separator = (frames.pattern(frame, READ_GAP) for frame in (syntax.opening, syntax.separator))
    start = '[{"]' if syntax.arguments == JSON and not syntax.needs_names else syntax.start_of_arguments(READ_GAP)
    found = []
    for head, tail in syntax.forms:
        own = f"{frames.pattern(head, READ_GAP, **slots)}(?={READ_GAP}{start})"
        first = opening + READ_GAP + own if opening else own
        later = f"{READ_GAP}(?:{separator}{READ_GAP})?{own}"
        found.append(_Form(syntax, first, later, frames.pattern(tail, READ_GAP, **slots)))
    return found


@lru_cache(maxsize=256)
def _starts(syntaxes: tuple[Syntax, ...], names: tuple[str, ...] | None) -> tuple[list[_Form], Wanted]:
    """Return the forms, and a regex with a numbered group for each. It also matches what is to be left out."""
    forms = [form for syntax in syntaxes for form in _forms(syntax, names)] if names is not None else []
    asides = [aside for syntax in syntaxes for aside in syntax.asides]
    asides += (it.opening + it.closing for it in syntaxes if forms and it.marker and it.opening and it.closing)
    options = [f"(?P<form{number}>{form.first})" for number, form in enumerate(forms)]
    options += (frames.pattern(aside, READ_GAP, name=ANY_NAME) for aside in asides)
    return forms, Wanted("|".join(options) or "(?!)")


class CallReader:
    """Reads one answer. `text` and `calls` grow as it is fed, in the same way however it is cut."""

    def __init__(
        self,
        syntaxes: Sequence[Syntax],
        names: Collection[str] | None,
        kinds_of: Callable[[str, str], Kinds] = lambda name, key: EVERY_KIND,
        *,
        calls_come_first: bool = False,
    ) -> None:
        """`names` are those of the tools, or None if no call is to be read. `kinds_of` gives an argument's types.

        With `calls_come_first`, an answer that begins with text is all text.
        """
        self.text: list[str] = []
        self.calls: list[Call] = []
        self._syntaxes, self._kinds_of, self._calls_come_first = tuple(syntaxes), kinds_of, calls_come_first
        needs_names = any(it.needs_names for it in syntaxes)
        listed = (name for name in names or () if needs_names or not re.fullmatch(ANY_NAME, name))
        self._forms, self._start = _starts(self._syntaxes, None if names is None else tuple(sorted(listed)))
        self._blanks: list[str] | None = []
        """The white space since the start, or since the last call or aside, while nothing else has come."""
        self._cut_markers = tuple(it.marker for it in syntaxes if it.marker and names is not None)
        self._source = Source()
        self._steps = self._answer()

    def feed(self, text: str, is_last: bool = False) -> None:
        """Read the next piece."""
        self._source.add(text, is_last)
        next(self._steps, None)

    def _say(self, text: str) -> None:
        if self._blanks is None:
            self.text.append(text)
        elif text.isspace():
            self._blanks.append(text)
        else:
            self.text += (*self._blanks, text)
            self._blanks = None

    def _answer(self) -> Reading[None]:
        source = self._source
        while found := (yield from source.scan(self._start, self._say, self._cut_markers)):
            form = next((it for number, it in enumerate(self._forms) if found[f"form{number}"] is not None), None)
            if form and self._calls_come_first and self.text:
                self._forms, self._start = _starts(self._syntaxes, None)
                continue
            self._blanks = []
            source.keep()
            source.at = found.end()
            try:
                yield from self._run(form, found) if form else ()
            except Unfinished:
                return
            except Malformed:
                self._say(source.kept())
            source.kept()
        if not self.calls:
            self.text += self._blanks or ()

    def _run(self, form: _Form, head: Any) -> Reading[None]:
        """Read a run of calls, from the arguments of the first."""
        source, syntax = self._source, form.syntax
        forms = [it for it in self._forms if it.syntax == syntax]
        while head:
            yield from self._call(form, head)
            source.keep()
            for form in forms:
                if head := (yield from source.take(wanted(form.later))):
                    break
        if syntax.closing and (yield from source.take(wanted(READ_GAP + frames.pattern(syntax.closing, READ_GAP)))):
            return
        ends = (*(it.later for it in forms), READ_GAP + frames.pattern(syntax.closing, READ_GAP))
        if source.has_ended and any(source.may_be_cut(wanted(pattern)) for pattern in ends):
            raise Unfinished

    def _call(self, form: _Form, head: Any) -> Reading[None]:
        source, syntax, named = self._source, form.syntax, head.groupdict()
        call = Call(named.get("name") or "", named.get("id"))
        if call.name:
            self.calls.append(call)
        reader = ArgumentReader(source, syntax, lambda key: self._kinds_of(call.name, key), call.parts.append)
        yield from reader.read()
        try:
            tail = yield from source.expect(wanted(READ_GAP + form.tail if form.tail else ""))
        except Unfinished:
            if not call.name or not self._has_ended_its_arguments(syntax):
                raise
            source.at = len(source.text)
        if not call.name:
            call.name = tail["name"]
            self.calls.append(call)
        call.parts.append("}")
        call.is_whole = True

    def _has_ended_its_arguments(self, syntax: Syntax) -> bool:
        """Tell whether no argument could follow, though the text ends before the call's tail does."""
        rest = self._source.text[self._source.at :]
        return isinstance(syntax.arguments, Members) or frames.pieces(syntax.tail)[0] in rest


def read(syntaxes: Sequence[Syntax], names: Collection[str], text: str) -> list[tuple[str, str]]:
    """Return the name and the arguments of each whole call in a text."""
    reader = CallReader(syntaxes, names)
    reader.feed(text, True)
    return [(call.name, call.arguments) for call in reader.calls if call.is_whole]
