"""What the middleware and the hooks inside vLLM tell each other about one HTTP request."""

from __future__ import annotations

import asyncio
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..constraint import Constraint


class Settled(NamedTuple):
    """What takes the place of the structured outputs that a request was given at first."""

    outputs: Any


@dataclass
class Parcel:
    """One request's constraint and tools, and what has become of them."""

    constraint: Constraint | None = None
    delivered: bool = False
    """The constraint has been handed to vLLM."""
    allowed: list[dict[str, Any]] | None = None
    """The list in its `allowed_tools`. vLLM sees only the mode."""
    as_sent: dict[str, Any] = field(default_factory=dict)
    """The fields that we have changed and that a reply repeats."""
    is_adjusting: bool = False
    """A parser is making the grammar of its calls."""
    needs_tag: bool = False
    """Its free calls must be in the grammar, even if no tool is strict."""
    calls_seen: bool = False
    """Its tools have been looked at, and were enforced, refused or warned of."""
    plain_calls: bool = False
    """Its forced call is written as plain JSON, and so must be read as that, whatever its parser would expect."""
    has_answer_format: bool = False
    """Its answer is either calls or a constrained text, in which nothing is a call."""
    checking: Future[Settled | None] | None = None
    """The slow part of the work on its tools, on another thread."""

    async def checked(self) -> Settled | None:
        """Wait for that work, which raises ConstraintError to refuse the request."""
        return None if self.checking is None else await asyncio.shield(asyncio.wrap_future(self.checking))


current_parcel: ContextVar[Parcel | None] = ContextVar("guiderail_parcel", default=None)
