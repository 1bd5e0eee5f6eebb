"""Reading the text files that people really have."""

import math
import re
from pathlib import Path

from charset_normalizer import CharsetMatch, from_bytes

from ..errors import UsageError

DEFAULT_LIMIT = 16 << 20
_UNICODE = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\(B)")


def _merit(reading: CharsetMatch) -> tuple[bool, bool, bool]:
    start = str(reading)[:4096]
    return reading.bom, 2 * sum("\t" <= char <= "~" for char in start) > len(start), reading.encoding == "utf_8"


def reading_of(data: bytes) -> CharsetMatch | None:
    """``data`` as Unicode text, if it is that. No legacy encoding is guessed: a wrong one would change a constraint."""
    readings = from_bytes(data, cp_isolation=_UNICODE, threshold=math.inf, preemptive_behaviour=False)
    # The library's own ranking is made for prose: it takes the regex `[^a-c]` for three Chinese characters.
    return max((reading for reading in readings if any(_merit(reading))), key=_merit, default=None)


def strip_colour(text: str) -> str:
    """``text`` without terminal escape sequences."""
    return _ESCAPES.sub("", text) if "\x1b" in text else text


def decode(data: bytes, name: str, *, keep_escapes: bool = False) -> str:
    """``data`` as text with ``\\n`` line ends and no colour codes. ``name`` is for the error message."""
    reading = reading_of(data)
    if reading is None:
        raise UsageError(f"{name} is not UTF-8, UTF-16 or UTF-32 text", "Save the file as UTF-8.")
    text = str(reading).replace("\r\n", "\n").replace("\r", "\n")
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
    """The codec for a log that starts with ``head``. One with stray bytes in it is still a log, in UTF-8."""
    return getattr(reading_of(head), "encoding", "utf_8")
