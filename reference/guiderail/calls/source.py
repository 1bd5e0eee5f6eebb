"""Text that arrives in pieces, for a reader that is written as if it had all of it."""

from __future__ import annotations

import re
from collections.abc import Callable, Generator
from functools import lru_cache
from typing import Any, TypeVar

import regex

T = TypeVar("T")
Reading = Generator[None, None, T]
"""A step of a reader. It yields whenever it needs more text."""
Emit = Callable[[str], object]

_LONGEST_MATCH = 8_192
_BLANKS = re.compile(r"[ \t\r\n]*")


class Unfinished(Exception):
    """The text ended where more was due."""


class Malformed(Exception):
    """The text is not what was due."""


class Wanted:
    """A regex whose matches are of bounded length."""

    def __init__(self, pattern: str) -> None:
        self.whole = regex.compile(pattern, regex.DOTALL)
        self.undecided = regex.compile(f"(?:{pattern})(?!)", regex.DOTALL)
        """It never matches. But it matches partially wherever more text could change what the other finds."""


wanted = lru_cache(maxsize=256)(Wanted)


class Source:
    """The text that has not been read yet. What a step finds never depends on how the text was cut."""

    def __init__(self) -> None:
        self.text, self.at, self.has_ended = "", 0, False
        self._kept: list[str] | None = None
        self._kept_from = 0

    def add(self, text: str, is_last: bool) -> None:
        """Take the next piece."""
        if self._kept is not None:
            self._kept.append(self.text[self._kept_from : self.at])
        self.text, self.at, self._kept_from, self.has_ended = self.text[self.at :] + text, 0, 0, is_last

    def keep(self) -> None:
        """Remember what is read from here on."""
        self._kept, self._kept_from = [], self.at

    def kept(self) -> str:
        """Return what was read since `keep`, and remember no more."""
        pieces, self._kept = self._kept or [], None
        return "".join(pieces) + self.text[self._kept_from : self.at]

    def more(self) -> Reading[None]:
        """Wait for the next piece."""
        if self.has_ended:
            raise Unfinished
        yield

    def skip_blanks(self) -> Reading[None]:
        """Read up to the next character that is not white space."""
        while True:
            self.at = _BLANKS.match(self.text, self.at).end()  # type: ignore[union-attr]
            if self.at < len(self.text):
                return
            yield from self.more()

    def may_be_cut(self, what: Wanted) -> bool:
        """Tell whether all of the text that is left could be the start of a match."""
        return what.undecided.match(self.text, self.at, partial=True) is not None

    def peek(self, what: Wanted) -> Reading[Any]:
        """Return the match that starts here, or None."""
        while not self.has_ended and self.may_be_cut(what):
            yield
        return what.whole.match(self.text, self.at)

    def take(self, what: Wanted) -> Reading[Any]:
        """Read and return the match that starts here, or return None."""
        if found := (yield from self.peek(what)):
            self.at = found.end()
        return found

    def expect(self, what: Wanted) -> Reading[Any]:
        """Read and return the match that must start here."""
        if found := (yield from self.take(what)):
            return found
        raise Unfinished if self.may_be_cut(what) else Malformed

    def scan(self, what: Wanted, emit: Emit, markers: tuple[str, ...] = ()) -> Reading[Any]:
        """Emit the text before the next match as it comes, and return that match unread, or None at the end.

        If the text ends inside a match that has begun with one of `markers`, that much is not emitted.
        """
        while True:
            text, at = self.text, self.at
            found, settled = what.whole.search(text, at), len(text)
            if found is None or (not self.has_ended and found.start() > settled - _LONGEST_MATCH):
                undecided = what.undecided.search(text, max(at, settled - _LONGEST_MATCH), partial=True)
                if undecided and (not self.has_ended or text.startswith(markers, undecided.start())):
                    settled = undecided.start()
            self.at = min(found.start(), settled) if found else settled
            if self.at > at:
                emit(text[at : self.at])
            if self.at < settled or self.has_ended:
                return found
            yield

    def until(self, what: Wanted, emit: Emit) -> Reading[None]:
        """Emit the text before the next match, which must come, and read that match."""
        if not (found := (yield from self.scan(what, emit))):
            raise Unfinished
        self.at = found.end()
