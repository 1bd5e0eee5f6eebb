"""What every judge shares: its answer, and its limit on time."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

SECONDS = 3.0
"""Processor time for one reading or one judgement, so that a busy machine changes no answer."""


@dataclass(frozen=True)
class Judgement:
    """``valid`` is None where dialects honestly differ, or the judge could not tell. ``reason`` says why."""

    valid: bool | None
    keyword: str | None = None
    """What an invalid text breaks: a JSON Schema keyword, ``syntax``, ``duplicate-key``, or the constraint's kind."""
    pointer: str | None = None
    """The JSON Pointer of the offending value. The root is the empty string."""
    format_only: bool = False
    """The text would be valid if ``format`` were only an annotation."""
    reason: str = ""
    disputed: bool = False
    """It is undecided because dialects differ, and not because the schema could not be followed."""

    @property
    def preventable(self) -> bool:
        """Whether the text is invalid in a way that a mask could stop. No grammar can stop a repeated key."""
        return self.valid is False and self.keyword != "duplicate-key"


class Undecided(Exception):
    """The judge cannot read the constraint, or cannot answer within its limits."""


class Deadline:
    """A budget of processor time."""

    def __init__(self, seconds: float | None = None) -> None:
        self.seconds = SECONDS if seconds is None else seconds
        self.end = time.thread_time() + self.seconds

    def left(self) -> float:
        """The seconds that remain. Raises when there are none."""
        remaining = self.end - time.thread_time()
        if remaining <= 0:
            raise self.passed()
        return remaining

    def passed(self) -> Undecided:
        """The error for work that ran over."""
        return Undecided(f"judging takes more than the limit of {self.seconds:g} s")

    @contextmanager
    def enforced(self) -> Iterator[None]:
        """Interrupt a library's Python code, which has no time-out of its own, when the budget is spent."""
        calls = 0

        def on_call(*_: object) -> None:
            nonlocal calls
            calls += 1
            if calls % 2048 == 0:
                self.left()

        previous = sys.gettrace()
        sys.settrace(on_call)
        try:
            yield
        finally:
            sys.settrace(previous)
