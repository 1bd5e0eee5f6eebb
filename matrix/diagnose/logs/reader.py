"""A stream of bytes of any size as clean lines, in bounded memory."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from ...errors import UsageError
from ...util.log_lines import TEXT_FIELDS
from ...util.text import log_codec, strip_colour
from .lines import is_conversation, telling_parts
from .skim import skimmed

CHUNK = 1 << 20
MAX_LINE = 1 << 16
"""Of a longer line, the start, the end and any errors in between are read."""

_CONTROL = re.compile(r"[\x00-\x06\x0e-\x1a\x1c-\x1f]")
_PASTED_COLOUR = re.compile(r"(?:\\x1b|\\u001b|\\033|\^\[|#033|[␛\ufffd])?\[\d{1,2}(?:;\d{1,3}){0,4}m")
_LOOKALIKES = {"\u00a0": " ", "\u202f": " ", "\u3000": " ", "“": '"', "”": '"', "‘": "'", "’": "'"}
_INVISIBLE = "\ufeff\u200b\x00\x1a"
_ENTITIES = {"&quot;": '"', "&#39;": "'", "&#x27;": "'", "&lt;": "<", "&gt;": ">", "&nbsp;": " "}
_LINE_ENDS = {"\r\n": "\n", "\r": "\n"}
_REPLACEMENTS = {**_LOOKALIKES, **dict.fromkeys(_INVISIBLE, ""), **_ENTITIES, **_LINE_ENDS}
_RUN_TOGETHER = re.compile(
    r' (?=File "[^"]{1,300}", line \d|[\w.]{0,80}(?:Error|Exception): |During handling |The above )'
)


def _refuse_binary(text: str, name: str) -> None:
    sample = text.lstrip("\x00")[:8192]  # a log that was rotated in place starts with zero bytes
    if len(_CONTROL.findall(sample)) > max(1, len(sample) // 50):
        raise UsageError(
            f"{name} is binary, not text", "If it is compressed, unpack it: zcat FILE | guidecheck diagnose"
        )


def decoded(stream: BinaryIO, name: str) -> Iterator[str]:
    """The stream's text in pieces. Stray bytes are replaced, since a log with one is still a log."""
    data = stream.read(CHUNK)
    if not data:
        raise UsageError(f"{name} is empty")
    decoder = codecs.getincrementaldecoder(log_codec(data))(errors="replace")
    started = False
    while data:
        text = decoder.decode(data)
        if not started and text.strip("\ufeff\x00 \t\r\n"):
            _refuse_binary(text, name)
            started = True
        yield text
        last, data = data, stream.read(CHUNK)
    if not started:
        raise UsageError(f"{name} is {'binary, not text' if not last.strip(bytes(1)) else 'empty'}")


def clean(text: str, *, lookalikes: bool = True) -> str:
    """``text`` without colour codes or the characters that editors and browsers put in."""
    text = strip_colour(text)
    if "[0m" in text:
        text = _PASTED_COLOUR.sub("", text)
    for odd, plain in (_REPLACEMENTS if lookalikes else _LINE_ENDS).items():
        if odd[0] in text:
            text = text.replace(odd, plain)
    return text


def _shorten(line: str) -> str:
    if len(line) <= MAX_LINE:
        return line
    kept = MAX_LINE // 4
    return " ... ".join([line[:kept], *telling_parts(line[:-kept], kept - 100, 1000), line[-kept:]])


def _json_log(line: str) -> str | None:
    """The text inside one record of a JSON log, as Docker and cloud log viewers write them."""
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    if "code" in record or "object" in record:  # an API's error reply, which is read as it stands
        return None
    text = "\n".join(record[name] for name in TEXT_FIELDS if isinstance(record.get(name), str))
    level = record.get("level") or record.get("levelname") or record.get("severity")
    return clean(f"{level.upper()} {text}" if isinstance(level, str) else text).rstrip("\n") if text else None


def _unfolded(line: str) -> list[str]:
    """The lines of a traceback that was pasted as one, or quoted inside a string."""
    line = line.replace("\\\\", "\\").replace("\\n", "\n").replace('\\"', '"').replace("\\'", "'")
    return _RUN_TOGETHER.sub("\n", line).split("\n")


def _split(text: str) -> Iterator[str]:
    for line in clean(text).removesuffix("\n").split("\n"):
        if len(line) > MAX_LINE:
            line = _shorten(line)
        if line.startswith('{"') and (inner := _json_log(line)) is not None:
            yield from inner.split("\n")
        elif '", line ' in line and (line.count('", line ') > 1 or "Error: " in line or "Traceback (" in line):
            yield from [line] if is_conversation(line) else _unfolded(line)
        else:
            yield line


def _blocks(pieces: Iterable[str]) -> Iterator[str]:
    """Blocks of whole lines and of at least ``CHUNK`` characters, but for the last, which takes up what is left."""
    held, rest = "", ""
    for piece in pieces:
        for start in range(0, len(piece), CHUNK):
            rest += piece[start : start + CHUNK]
            if len(rest) < CHUNK:
                continue
            end = max(rest.rfind("\n"), rest.rfind("\r", 0, -1)) + 1  # a last \r may be half of \r\n
            if end:
                yield from [held] if held else ()
                held = rest[:end].replace("\r\n", "\n").replace("\r", "\n")
            rest = _shorten(rest[end:])
    yield held + rest


def lines(pieces: Iterable[str]) -> Iterator[str]:
    """Clean lines, wherever the pieces were cut. The middle of a long input is skimmed."""
    for block in skimmed(_blocks(pieces)):
        yield from _split(block)
