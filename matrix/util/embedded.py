"""The JSON objects and arrays that stand in other text: commands, logs, printed Python values and HAR files.

The text is read once, a line at a time. What starts like a value and cannot be read is reported, never passed over,
and the objects inside it are not taken for values of their own.
"""

import base64
import json
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from .documents import MAX_DEPTH
from .json_data import dig, first_text, items, loads
from .literals import SHELL_WORD, json_at, python_value, unquoted
from .log_lines import TEXT_FIELDS, prefix_of

MAX_VALUE = 16 << 20
"""Characters of one value that spreads over several lines."""
_MAX_STRING_LINES = 200
_MAX_SHELL_LINES = 20_000
_MAX_OTHER_LINES = 1000
_FREE_LOOKS, _LOOKS_PER_LINE = 20_000, 12
_MAX_QUOTING = 4
_MAX_LEAD = 300

_OPENING = r"""(?:\{\s*(?:\\*["']|$)|\[\s*(?:\{\s*(?:\\*["']|$)|$))"""
_SHELL_LEAD = r"(?:(?<![\w-])(?:-[A-Za-z]*d ?|--(?:data[\w-]*|json|(?:post|body)-data)[ =]|echo |[A-Z_]+=)\s*)"
_IN_SHELL = re.compile(rf"{_SHELL_LEAD}\$?$")
_STRING = {quote: re.compile(rf"(?:[^{quote}\\]++|\\.)*+{quote}") for quote in "\"'"}
_MARK = re.compile(r"""["'{}\[\]()]""")
_KEY = re.compile(r"""\w\\*["']\s*:|\(\w+=""")
_RUNTIME_PART = re.compile(r"\S+ std(?:out|err) ([FP]) ")
_URL = re.compile(r"""(?:https?://|\b(?:localhost|[\d.]{7,15})(?=[:/])|\$\{?\w+\}?(?=/)|(?<=POST )(?=/))[^\s"'`]*""")


@dataclass(frozen=True)
class Embedded:
    """An object or array, and where it stood. If it is unreadable, ``problem`` says why and ``value`` is its text."""

    line: int
    value: Any
    problem: str = ""
    lead: str = ""
    """What stands before it on its line, such as ``data: `` or a log prefix, with a JSON log record's other fields."""
    writer: str = ""
    """The container or process that logged it, or its entry in a HAR file."""
    url: str = ""
    """Where the command or the HAR entry that holds it was sent, if that is written before it."""
    is_printed: bool = False
    """Whether it is a Python ``repr``, and not JSON."""


class _Line(NamedTuple):
    number: int
    text: str


def embedded_values(text: str | Iterable[str], classes: Sequence[str] = ()) -> Iterator[Embedded]:
    """Each value in a text, or in its lines (without their ends), in the order in which they start.

    ``classes`` names those whose ``repr``, such as ``Reply(text='a')``, is read as an object too.
    """
    lines = text.split("\n") if isinstance(text, str) else text
    start = re.compile("|".join([_OPENING, *(rf"\b{name}\((?=\w+=)" for name in classes)]))
    return _Reader(_unwrapped(lines), start, 0).values()


def _unwrapped(lines: Iterable[str]) -> Iterator[_Line]:
    """Lines as a container wrote them. Its runtime cuts long ones into parts, and Docker wraps each part in JSON."""
    parts: list[str] = []
    first = 0
    for number, line in enumerate(lines, 1):
        if line.startswith('{"log":') and isinstance(inner := dig(loads(line), "log"), str):
            line, is_whole = inner.removesuffix("\n").removesuffix("\r"), inner.endswith("\n")
        elif " std" in line[:45] and (part := _RUNTIME_PART.match(line)):
            line, is_whole = line[part.end() :], part[1] == "F"
        elif parts:
            yield from (_Line(first, text) for text in "".join(parts).split("\n"))
            yield _Line(number, line)
            parts = []
            continue
        else:
            yield _Line(number, line)
            continue
        first = first if parts else number
        parts.append(line)
        if is_whole or len(parts) > _MAX_OTHER_LINES:
            yield from (_Line(first, text) for text in "".join(parts).split("\n"))
            parts = []
    yield from (_Line(first, text) for text in "".join(parts).split("\n") if parts)


class _Extent:
    """Follows a value's brackets and strings from line to line, to find where it ends."""

    def __init__(self) -> None:
        self.depth = self.string_lines = 0
        self.quote = self.last = ""

    def end_in(self, text: str, at: int) -> int | None:
        """Where the value ends in this line, if it does."""
        while True:
            if self.quote:
                if not (string := _STRING[self.quote].match(text, at)):
                    self.string_lines += 1
                    return None
                self.quote, self.string_lines, at = "", 0, string.end()
            if not (mark := _MARK.search(text, at)):
                self.last = text.rstrip()[-1:] or self.last
                return None
            at = mark.end()
            if mark[0] in _STRING:
                self.quote = mark[0]
            else:
                self.depth += 1 if mark[0] in "{[(" else -1
                if not self.depth:
                    return at

    def may_go_on_with(self, text: str) -> bool:
        """Whether a line can be the value's next."""
        if self.quote:
            return self.string_lines < _MAX_STRING_LINES and '{"' not in text
        first = text.lstrip()[:1]
        joined = first in "}]),:" or self.last in "{[(,:=." or (first in _STRING and self.last in _STRING)
        return joined and self.depth <= MAX_DEPTH


class _Reader:
    """One pass over lines. Those that were looked at and belong to no value are put back."""

    def __init__(self, lines: Iterable[_Line], start: re.Pattern[str], quoting: int) -> None:
        self._lines, self._start, self._quoting = iter(lines), start, quoting
        self._again: deque[_Line] = deque()
        self._looks = _FREE_LOOKS

    def _next(self) -> _Line | None:
        if self._again:
            return self._again.popleft()
        self._looks += _LOOKS_PER_LINE
        return next(self._lines, None)

    def _ahead(self) -> _Line | None:
        """The next line, unless values that never end have had too many looks: the work must not outgrow the text."""
        if self._again and self._looks <= 0:
            return None
        self._looks -= 1
        return self._next()

    def values(self) -> Iterator[Embedded]:
        url = ""
        while line := self._next():
            text, at, writer = line.text, 0, None
            while start := self._start.search(text, at):
                lead = text[max(at, start.start() - _MAX_LEAD) : start.start()]
                writer = prefix_of(text).writer if writer is None else writer
                place = Embedded(line.number, None, "", lead, writer, _url_in(lead) or url)
                found, at = self._read(line, start.start(), place)
                yield from found
            # A command goes on after a backslash.
            url = (_url_in(text[:_MAX_LEAD]) or url) if text.endswith("\\") else ""

    def _read(self, line: _Line, start: int, place: Embedded) -> tuple[list[Embedded], int]:
        """The values that start there, and where to go on in this line."""
        text = line.text
        if place.lead.endswith(tuple(_STRING)) and self._quoting < _MAX_QUOTING:
            in_shell = _IN_SHELL.search(place.lead[-40:-1])
            with suppress(ValueError):
                return self._word(line, start - 1, place) if in_shell else self._string(text, start - 1, place)
        if start < _MAX_LEAD and (parsed := json_at(text, start)):  # a failure costs as much as the text before it
            return list(self._opened(replace(place, value=parsed[0]))), parsed[1]
        spelt, end, is_closed = self._gathered(line, start)
        try:
            if not is_closed:
                raise ValueError("it is cut off" if len(spelt) <= MAX_VALUE else f"it is over {MAX_VALUE:,} characters")
            parsed = json_at(spelt, 0)
            value = parsed[0] if parsed else python_value(spelt)
            return list(self._opened(replace(place, value=value, is_printed=not parsed))), end
        except ValueError as error:
            return [replace(place, value=spelt, problem=str(error))] if _KEY.search(spelt) else [], end

    def _within(self, text: str, place: Embedded) -> list[Embedded]:
        """The values in a string that stands at ``place``."""
        reader = _Reader((_Line(place.line, line) for line in text.split("\n")), self._start, self._quoting + 1)
        return [
            replace(it, lead=place.lead + it.lead, writer=place.writer + it.writer, url=it.url or place.url)
            for it in reader.values()
        ]

    def _wholly_within(self, text: str, place: Embedded) -> list[Embedded]:
        """The same, or a ValueError if the text seems to have been no string after all."""
        found = self._within(text, replace(place, lead=place.lead[:-1]))
        if not found or any(it.problem for it in found):
            raise ValueError
        return found

    def _string(self, text: str, quote: int, place: Embedded) -> tuple[list[Embedded], int]:
        """The values in a string of JSON's or Python's, or in printed bytes."""
        if not (string := _STRING[text[quote]].match(text, quote + 1)):
            raise ValueError
        spelt = text[quote - place.lead[:-1].endswith("b") : string.end()]
        inner = loads(spelt)
        return self._wholly_within(python_value(spelt) if inner is None else inner, place), string.end()

    def _word(self, line: _Line, quote: int, place: Embedded) -> tuple[list[Embedded], int]:
        """The values in a command's argument, which may run over several lines."""
        start = quote - (line.text[quote - 1] == "$")
        taken: list[_Line] = []
        text, length = line.text[start:], 0
        while True:
            word = SHELL_WORD.match(text)
            is_closed = word is not None and text[word.end() : word.end() + 1] not in _STRING
            while not is_closed and len(taken) <= 2 * length < _MAX_SHELL_LINES and (more := self._ahead()):
                taken.append(more)
            if len(taken) == length:
                break
            length = len(taken)
            text = "\n".join([line.text[start:], *(_continuation(line, it) for it in taken)])
        self._again.extendleft(reversed(taken))
        if word is None or not is_closed:
            raise ValueError
        url = place.url or _url_in(text[word.end() : word.end() + _MAX_LEAD].partition("\n")[0])
        found = self._wholly_within(unquoted(word[0]), replace(place, url=url))
        if spanned := [self._again.popleft() for _ in range(word[0].count("\n"))]:
            self._again.appendleft(spanned[-1]._replace(text=text[word.end() :].partition("\n")[0]))
        return found, start + word.end()

    def _gathered(self, first: _Line, start: int) -> tuple[str, int, bool]:
        """A value's text, where to go on in its first line, and whether its last bracket was found."""
        extent = _Extent()
        if (end := extent.end_in(first.text, start)) is not None:
            return first.text[start:end], end, True
        prefix = prefix_of(first.text)
        texts, size = [first.text[start:]], 0
        own: list[_Line] = []
        back: list[_Line] = []
        while end is None and size <= MAX_VALUE and len(back) < _MAX_OTHER_LINES and (line := self._ahead()):
            if prefix.writer and prefix_of(line.text).writer not in (prefix.writer, ""):
                back.append(line)
                continue
            if not extent.may_go_on_with(text := _continuation(first, line)):
                back.append(line)
                break
            end, size = extent.end_in(text, 0), size + len(text)
            own.append(line)
            texts.append(text[:end])
            if end is not None:
                back.append(line._replace(text=text[end:]))
        if end is None:  # the lines after a torn one may be values of their own
            inner = next((count for count, line in enumerate(own) if _stands_alone(line, prefix.length)), len(own))
            back, texts = sorted(back + own[inner:], key=lambda line: line.number), texts[: inner + 1]
        self._again.extendleft(reversed(back))
        return "\n".join(texts), len(first.text), end is not None

    def _opened(self, found: Embedded) -> Iterator[Embedded]:
        """A value; in place of a HAR file, its bodies; and after a log record, the values in its text."""
        value = found.value
        if entries := items(dig(value, "log", "entries")):
            for number, entry in enumerate(entries, 1):
                url = first_text(dig(entry, "request", "url"))
                place = replace(found, lead=f"entry_id={number} ", writer=f"entry {number}", url=url)
                for body in (dig(entry, "request", "postData"), dig(entry, "response", "content")):
                    yield from self._within(_har_text(body), place)
            return
        yield found
        if isinstance(value, dict) and self._quoting < _MAX_QUOTING and not value.keys() & {"code", "object"}:
            for name in filter(lambda name: isinstance(value.get(name), str), TEXT_FIELDS):
                beside = {key: it for key, it in value.items() if key != name and isinstance(it, str | int)}
                lead = f"{found.lead}{json.dumps(beside)[:_MAX_LEAD]} "
                yield from self._within(value[name], replace(found, lead=lead))


def _continuation(first: _Line, line: _Line) -> str:
    """A later line of a value, less its prefix if the first has one."""
    has_prefix = first.text[: prefix_of(first.text).length].strip()
    return line.text[prefix_of(line.text).length :] if has_prefix else line.text


def _stands_alone(line: _Line, column: int) -> bool:
    """Whether a line is no inner line of an indented value whose first line starts in that column."""
    length = prefix_of(line.text).length
    return length <= column and line.text[length : length + 1] not in "\"'}]" and line.text[length:].strip() != "{"


def _url_in(text: str) -> str:
    return found[0] if "/" in text and (found := _URL.search(text)) else ""


def _har_text(body: Any) -> str:
    text = first_text(dig(body, "text"))
    with suppress(ValueError):
        return base64.b64decode(text).decode() if dig(body, "encoding") == "base64" else text
    return ""
