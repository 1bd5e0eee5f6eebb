"""Reading the text files that people really have."""

import json
import re
from pathlib import Path

from ..errors import UsageError

DEFAULT_LIMIT = 16 << 20
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\(B)")


def strip_colour(text: str) -> str:
    """``text`` without terminal escape sequences."""
    return _ESCAPES.sub("", text) if "\x1b" in text else text


def decode(data: bytes, name: str, *, keep_escapes: bool = False) -> str:
    """``data`` as text with ``\\n`` line ends and no colour codes. ``name`` is for the error message."""
    try:
        text = data.decode(json.detect_encoding(data))  # a guess at a legacy encoding could change a constraint
    except UnicodeDecodeError:
        raise UsageError(f"{name} is not UTF-8, UTF-16 or UTF-32 text", "Save the file as UTF-8.") from None
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text if keep_escapes else strip_colour(text)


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


def read_text(path: Path, limit: int = DEFAULT_LIMIT, *, keep_escapes: bool = False) -> str:
    """A file's text, whatever its encoding and line ends."""
    return decode(read_bytes(path, limit), str(path), keep_escapes=keep_escapes)


def log_codec(head: bytes) -> str:
    """The codec for a log that starts with ``head``. One that was rotated in place starts with zero bytes."""
    return "utf-8" if head.startswith(bytes(4)) else json.detect_encoding(head)
