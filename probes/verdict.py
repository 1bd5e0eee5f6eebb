"""What a probe reports, and the exception for faults that are ours."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


class HarnessFault(Exception):
    """The stand-in or the machine failed. Nothing may be concluded about vLLM."""


@dataclass
class Verdict:
    """An outcome, with the server's log when it is a failure."""

    outcome: str
    detail: str = ""
    data: dict[str, Any] = field(default_factory=dict)
    log: str | None = None


def quote(text: str, limit: int = 80) -> str:
    """A text as a detail shows it."""
    return repr(text if len(text) <= limit else text[:limit] + "...")
