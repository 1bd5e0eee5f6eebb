"""Telling a person how far a run is."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

from ..util.terminal import encodable, inert


class Progress:
    """A line for each finished record and, on a terminal, a live line with the current step and the time left."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False, soft_wrap=True)
        self._started = time.monotonic()
        self._cell, self._cells = 0, 1
        self._marks: list[tuple[float, float]] = []
        """The seconds taken and the share of the run done, at the end of each server that had work."""

    def begin_cell(self, number: int, count: int) -> None:
        """Note that the run has reached that cell, counted from 0."""
        self._cell, self._cells = number, count

    def end_server(self, number: int, count: int) -> None:
        """Note that so many of the cell's servers are done. Each front end, and the profiles, count from 1 again."""
        share = (self._cell + number / count) / self._cells
        if self._marks and share <= self._marks[-1][1]:
            self._marks.clear()
        self._marks.append((time.monotonic() - self._started, share))

    @property
    def standing(self) -> str:
        """Which cell it is, and the time left at the pace so far."""
        where = f"cell {self._cell + 1} of {self._cells}"
        if len(self._marks) < 2:  # until then the time has gone on installing and importing
            return where
        (began, before), (now, share) = self._marks[0], self._marks[-1]
        left = (now - began) / (share - before) * (1 - share)
        return f"{where}, {f'about {left / 60:.0f} min' if left >= 60 else 'under a minute'} left at this pace"

    def _text(self, line: str, style: str = "") -> Text:
        return Text(encodable(inert(line), self._console.encoding), style)

    def say(self, line: str, style: str = "") -> None:
        """Print a line."""
        self._console.print(self._text(line, style))

    @contextmanager
    def step(self, line: str, *, long: bool = False) -> Iterator[None]:
        """Show what is happening. A log gets a line only for a ``long`` step."""
        if self._console.is_terminal:
            with self._console.status(self._text(f"{line} ({self.standing})")):
                yield
        else:
            if long:
                self.say(f"{line} ... ({self.standing})")
            yield
