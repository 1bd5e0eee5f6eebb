"""The errors that guiderail raises and the limits behind them."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

MAX_SCHEMA_CHARS = 2_000_000
MAX_SOURCE_CHARS = 100_000
MAX_NESTING = 100
MAX_DIGITS = 2_000
MAX_DFA_STATES = 20_000
MAX_CASES = 512
MAX_PROGRAM_WORDS = 2_000_000
COMPILE_SECONDS = 2.5
MAX_STEPS = 10_000_000
"""The work of one mask or one token. A step is a parser item handled or a trie node visited."""

UNBOUNDED = 1 << 30
"""No output is this long, so a larger upper bound on a count is no bound."""


class ConstraintError(ValueError):
    """A constraint is malformed, unsupported or over a limit."""


class _Clock(threading.local):
    wall_deadline = float("inf")
    cpu_deadline = float("inf")


_clock = _Clock()


def check_time() -> None:
    """Refuse the constraint that this thread is compiling if its CPU time is spent."""
    # The wall clock is far cheaper to read, and never behind the thread's.
    if time.monotonic() > _clock.wall_deadline and time.thread_time() > _clock.cpu_deadline:
        raise ConstraintError(f"the constraint is too complex: compiling it takes over {COMPILE_SECONDS} s of CPU time")


@contextmanager
def compiling(timed: bool = True) -> Iterator[None]:
    """Bound the CPU time and the recursion of one compilation."""
    if timed:
        _clock.wall_deadline = time.monotonic() + COMPILE_SECONDS
        _clock.cpu_deadline = time.thread_time() + COMPILE_SECONDS
    try:
        yield
    except RecursionError:
        raise ConstraintError("the constraint is nested too deeply") from None
    finally:
        _clock.wall_deadline = _clock.cpu_deadline = float("inf")


def check_source(source: object, what: str) -> str:
    """Return the source text of a regex or grammar, if it is text of a permitted size."""
    if not isinstance(source, str):
        raise ConstraintError(f"a {what} must be a string, not {type(source).__name__}")
    if len(source) > MAX_SOURCE_CHARS:
        raise ConstraintError(f"the {what} has {len(source):,} characters; the limit is {MAX_SOURCE_CHARS:,}")
    return source


def check_nesting(depth: int, what: str) -> None:
    """Refuse a construct that lies too deep."""
    if depth > MAX_NESTING:
        raise ConstraintError(f"{what} is nested too deeply: the limit is {MAX_NESTING} levels")
