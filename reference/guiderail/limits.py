"""The errors that guiderail raises and the limits behind them."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf

MAX_SCHEMA_CHARS = 2_000_000
MAX_SOURCE_CHARS = 100_000
MAX_NESTING = 100
MAX_DIGITS = 2_000
MAX_DFA_STATES = 20_000
MAX_CASES = 512
MAX_PROGRAM_WORDS = 2_000_000
MAX_COMPILE_STEPS = 3_000_000
"""The work of compiling. Each loop counts its own, in steps that are sized to take about a microsecond."""
MAX_STEPS = 10_000_000
"""The work of one mask or one token. A step is a parser item handled or a trie node visited."""

UNBOUNDED = 1 << 30
"""No output is this long, so a larger upper bound on a count is no bound."""


class ConstraintError(ValueError):
    """A constraint is malformed, unsupported or over a limit."""


class _Allowance(threading.local):
    steps: float = inf


_allowance = _Allowance()


def spend(steps: int) -> None:
    """Count work against the constraint that this thread is compiling, and refuse it if that is too much."""
    _allowance.steps -= steps
    if _allowance.steps < 0:
        raise ConstraintError(f"the constraint is too complex: compiling it takes over {MAX_COMPILE_STEPS:,} steps")


@contextmanager
def compiling(limited: bool = True) -> Iterator[None]:
    """Bound the work and the recursion of one compilation."""
    outer, _allowance.steps = _allowance.steps, MAX_COMPILE_STEPS if limited else inf
    try:
        yield
    except RecursionError:
        raise ConstraintError("the constraint is nested too deeply") from None
    finally:
        _allowance.steps = outer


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
