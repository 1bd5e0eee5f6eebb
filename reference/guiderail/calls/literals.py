"""Reading a literal of JSON, of Python or of Gemma, and writing it as JSON while it arrives."""

from __future__ import annotations

import json
import re
from json.encoder import encode_basestring

from . import frames
from .source import Emit, Malformed, Reading, Source, Unfinished, Wanted, wanted

CLOSERS = {"{": "}", "[": "]", "(": ")"}
WORD = r"[\w.+-]{1,4000}"

_CONSTANTS = {"true": "true", "True": "true", "false": "false", "False": "false", "null": "null", "None": "null"}
_NUMBER = re.compile(r"\+?(-?)(?=\.?\d)(0|[1-9]\d*)?(?:\.(\d*))?([eE][-+]?\d+)?", re.ASCII)
_QUOTES = "\"\"\"|'''|[\"']"
_AS_IN_JSON = re.compile(r"""(?:[^"'\\\x00-\x1f]+|\\["\\/bfnrt]|\\u[0-9A-Fa-f]{4})*""")
_ESCAPE = Wanted(r"\\(?:u[0-9A-Fa-f]{4}|x[0-9A-Fa-f]{2}|U000[0-9A-Fa-f]{5}|U0010[0-9A-Fa-f]{4}|.)")
_ESCAPED = {"'": "'", "\n": "", "a": "\a", "v": "\v", "0": "\0"}
_BARE_KEY = Wanted(r"[^:={}()\[\],\n]{1,2000}")


def escaped(text: str) -> str:
    """Return a text as it stands between JSON's quotes."""
    return encode_basestring(text)[1:-1]


def scalar(word: str) -> str | None:
    """Return the JSON of a number, a boolean or null, or None if the word is none of those."""
    if not (found := _NUMBER.fullmatch(word)):
        return _CONSTANTS.get(word)
    sign, whole, fraction, exponent = found.groups()
    return f"{sign}{whole or 0}{'' if fraction is None else '.' + (fraction or '0')}{exponent or ''}"


def _unescaped(escape: str) -> str:
    if escape[1] in '"\\/bfnrt' or (escape[1] == "u" and len(escape) > 2):
        return escape
    if len(escape) > 2:
        return json.dumps(chr(int(escape[2:], 16)))[1:-1]
    return escaped(_ESCAPED.get(escape[1], escape))  # Python keeps the backslash of an escape that it does not know


class Literals:
    """Reads the literals of one source. `quote` is a marker that may stand on both sides of a string."""

    def __init__(self, source: Source, quote: str = "") -> None:
        self._source, self._quote = source, quote
        quotes = f"{frames.literal(quote)}|{_QUOTES}" if quote else _QUOTES
        self._quotes, self._start = wanted(quotes), wanted(rf"([\[{{(])|({quotes})|{WORD}")

    def string(self, quote: str, emit: Emit) -> Reading[None]:
        """Read a string, from after its first quote."""
        source, end = self._source, wanted(frames.literal(quote))
        emit('"')
        if quote == self._quote:
            yield from source.until(end, lambda text: emit(escaped(text)))
        while quote != self._quote:
            run = _AS_IN_JSON.match(source.text, source.at)
            assert run
            emit(run[0])
            source.at = run.end()
            if not (char := source.text[source.at : source.at + 1]):
                yield from source.more()
            elif char == "\\":
                emit(_unescaped((yield from source.expect(_ESCAPE))[0]))
            elif char == quote[0] and (yield from source.take(end)):
                break
            else:
                emit(escaped(char))
                source.at += 1
        emit('"')

    def key(self, sign: str) -> Reading[str]:
        """Read a key and the sign after it, and return the key."""
        source, parts = self._source, list[str]()
        if found := (yield from source.take(self._quotes)):
            yield from self.string(found[0], parts.append)
        key = json.loads("".join(parts)) if found else (yield from source.expect(_BARE_KEY))[0].rstrip()
        yield from source.skip_blanks()
        if source.text[source.at] != sign:
            raise Malformed
        source.at += 1
        return str(key)

    def goes_on(self, closer: str, is_first: bool) -> Reading[bool]:
        """Read up to a container's next member, or else past its end. Return whether there is such a member."""
        source = self._source
        yield from source.skip_blanks()
        if has_comma := not is_first and source.text[source.at] == ",":
            source.at += 1
            yield from source.skip_blanks()
        if source.text[source.at] == closer:
            source.at += 1
            return False
        if not (is_first or has_comma):
            raise Malformed
        return True

    def value(self, emit: Emit) -> Reading[None]:
        """Read one literal, however deep."""
        source, closers = self._source, list[str]()
        while True:
            yield from source.skip_blanks()
            found = yield from source.expect(self._start)
            if is_first := bool(found[1]):
                closers.append(CLOSERS[found[1]])
                emit("{" if found[1] == "{" else "[")
            elif found[2]:
                yield from self.string(found[2], emit)
            elif spelt := scalar(found[0]):
                emit(spelt)
            else:
                raise Unfinished if source.at == len(source.text) else Malformed
            while closers and not (yield from self.goes_on(closers[-1], is_first)):
                emit("}" if closers.pop() == "}" else "]")
                is_first = False
            if not closers:
                return
            emit("" if is_first else ", ")
            if closers[-1] == "}":
                emit(key_text((yield from self.key(":"))))


def key_text(key: str) -> str:
    """Return the JSON of a key, up to its value."""
    return f"{json.dumps(key, ensure_ascii=not key.isprintable())}: "


def as_json(text: str) -> str | None:
    """Return the JSON of a text that is one literal, or else None."""
    source, parts = Source(), list[str]()
    source.add(text.strip(), True)
    try:
        next(Literals(source).value(parts.append), None)
    except (Malformed, Unfinished):
        return None
    return "".join(parts) if source.at == len(source.text) else None
