"""Exit codes, and the errors that reach the user as a message rather than a traceback."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher

EXIT_OK = 0
EXIT_FOUND = 1
EXIT_USAGE = 2
EXIT_INTERRUPTED = 130


class GuidecheckError(Exception):
    """A failure with a cause and, where we know one, a next step."""

    def __init__(self, cause: str, hint: str | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.hint = hint


class UsageError(GuidecheckError):
    """The arguments or an input file are wrong."""


class HarnessError(GuidecheckError):
    """Our fault, the network's or the machine's. Never counted against vLLM."""


def _release(text: str) -> tuple[int, ...]:
    match = re.match(r"v?(\d{1,6}(?:\.\d{1,6}){1,2})(?!\.?\d)", text)
    return tuple(map(int, match[1].split("."))) if match else ()


def nearest(value: str, valid: Iterable[str]) -> str:
    """A hint naming the valid value closest to a mistyped one. Releases are close by their numbers."""
    valid, wanted = list(valid), _release(value)
    if wanted and (releases := [other for other in valid if _release(other)]):
        gaps = {it: [abs(a - b) for a, b in zip(wanted, _release(it), strict=False)] for it in releases}
        least = min(gaps.values())
        valid = [it for it in releases if gaps[it] == least]

    def closeness(other: str) -> float:  # a shared start counts for more
        shared = max(length for length in range(len(other) + 1) if value.startswith(other[:length]))
        return SequenceMatcher(None, value, other).ratio() + shared / 20

    close = max(valid, key=closeness, default=None)
    return "There are no valid values." if close is None else f"The nearest valid value is {close!r}."
