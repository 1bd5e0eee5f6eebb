"""The parts of an input that may hold requests and replies, set aside whole while the rest is only skimmed."""

import io
import re
from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile

from ...util.embedded import MAX_VALUE
from .reader import CHUNK, clean

OF_A_REQUEST = "messages|prompt|input|guided_\\w+|structured_outputs|response_format|tools|tool_choice"
OF_A_REPLY = "choices|output|(?:finish|stop)_reason|content_block|delta"
TELLING = re.compile(
    rf"""["'](?:{OF_A_REQUEST}|{OF_A_REPLY}|version|startedDateTime)\\*["'] ?:|(?:finish|stop)_reason"""
)
_CHEAP_SIGNS = ('":', "':", '" :', "_reason")


class Excerpt:
    """A stretch of one input. A long one waits in a temporary file that has no name."""

    def __init__(self, name: str, lines_before: int) -> None:
        self.name, self.lines_before = name, lines_before
        self._file = SpooledTemporaryFile(CHUNK)  # noqa: SIM115 (``lines`` closes it)

    def add(self, text: str) -> None:
        """Extend it."""
        self._file.write(text.encode("utf-8", "surrogatepass"))

    def lines(self) -> Iterator[str]:
        """Its lines, once. Curly quotes inside a reply are part of it, so only colours are taken out."""
        with io.TextIOWrapper(self._file, "utf-8-sig", "surrogatepass") as text:
            text.seek(0)
            while line := text.readline(MAX_VALUE):
                yield clean(line.removesuffix("\n"), lookalikes=False)


def setting_aside(pieces: Iterable[str], name: str, into: list[Excerpt]) -> Iterator[str]:
    """The same pieces. Each with a telling key is also kept, with the one before it and a whole value's worth after."""
    before, lines_before, owed = "", 0, 0
    for piece in pieces:
        text = before[-40:] + piece
        if any(map(text.__contains__, _CHEAP_SIGNS)) and TELLING.search(text):
            if owed <= 0:
                into.append(Excerpt(name, lines_before))
                into[-1].add(before)
            owed = MAX_VALUE + len(piece)
        if owed > 0:
            into[-1].add(piece)
        lines_before += before.count("\n")
        before, owed = piece, owed - len(piece)
        if -len(piece) < owed <= 0:  # it ends an excerpt, and must not start the next too
            before, lines_before = "", lines_before + piece.count("\n")
        yield piece
