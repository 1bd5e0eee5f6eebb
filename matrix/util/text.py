"""Reading the text files that people really have, and writing files that are never left half done."""

import codecs
import re
from pathlib import Path

from ..errors import UsageError

DEFAULT_LIMIT = 16 << 20
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\(B)")


def sniff_encoding(head: bytes) -> str:
    """The codec for a file that starts with ``head``: by its byte-order mark, else by where its zero bytes sit."""
    for bom, encoding in _BOMS:
        if head.startswith(bom):
            return encoding
    even, odd = head[0:4096:2], head[1:4096:2]
    for high, low, encoding in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if high.count(0) * 2 > len(high) and low.count(0) * 20 < len(low):
            return encoding
    return "utf-8"


def strip_colour(text: str) -> str:
    """``text`` without terminal escape sequences."""
    return _ESCAPES.sub("", text) if "\x1b" in text else text


def decode(data: bytes, name: str) -> str:
    """``data`` as text with ``\\n`` line ends and no colour codes. ``name`` is for the error message."""
    encoding = sniff_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{name}:{line}: not {encoding.upper()} text", "Save the file as UTF-8.") from None
    return strip_colour(text.replace("\r\n", "\n").replace("\r", "\n"))


def read_bytes(path: Path, limit: int = DEFAULT_LIMIT) -> bytes:
    """A file's bytes, refused when there are more than ``limit``."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > limit:
        raise UsageError(f"{path} is larger than the limit of {limit:,} bytes")
    return data


def read_text(path: Path, limit: int = DEFAULT_LIMIT) -> str:
    """A file's text, whatever its encoding and line ends."""
    return decode(read_bytes(path, limit), str(path))
