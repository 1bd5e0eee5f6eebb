"""What a check came to."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from ..outcomes import Outcome


def quote(text: str, limit: int = 80) -> str:
    """A text as a detail shows it."""
    return repr(text if len(text) <= limit else text[:limit] + "...")


@dataclass(frozen=True)
class Fault:
    """One text on the wrong side: an invalid one that got through, or a valid one that did not (``too-strict``)."""

    outcome: Outcome
    text: str
    keyword: str | None = None
    pointer: str | None = None
    reason: str = ""
    format_only: bool = False
    wandered: bool = False

    @property
    def place(self) -> tuple[Outcome, str | None, str | None]:
        """What makes two faults the same fault."""
        return self.outcome, self.keyword, self.pointer

    @property
    def where(self) -> str:
        """The pointer as it follows a keyword in a sentence."""
        return f" at {self.pointer}" if self.pointer else ""

    def rank(self) -> tuple[bool, bool, bool, int]:
        """A sort key: leaks, then valid text that was stopped, then misses of a format; the shortest first."""
        return self.format_only, self.outcome != Outcome.LEAKS, self.keyword == "syntax", len(self.text)

    def describe(self) -> str:
        """What is wrong, without the text."""
        if self.outcome == Outcome.TOO_STRICT:
            return "a valid text cannot be written" + (f" ({self.keyword}{self.where})" if self.keyword else "")
        if self.outcome == Outcome.IGNORED:
            return "the constraint is not applied"
        if self.keyword in ("regex", "lark", "gbnf", "choice", "syntax"):
            return f"a text gets through that {self.reason}"
        return f"{self.keyword} is not enforced{self.where}: {self.reason}"


@dataclass(frozen=True)
class Verdict:
    """An outcome, and what it rests on."""

    outcome: Outcome
    detail: str = ""
    data: dict[str, Any] = field(default_factory=dict)
    """What was tried, and what was seen."""
    log: str | None = None
    """The output of the process that failed."""
    faults: tuple[Fault, ...] = ()
    """Worst first."""

    @classmethod
    def shown_by(cls, text: str, outcome: Outcome, detail: str) -> Self:
        """A verdict with one counterexample."""
        return cls(outcome, detail, faults=(Fault(outcome, text),))

    @property
    def passed(self) -> bool:
        """Whether the outcome is a pass."""
        return self.outcome == Outcome.PASS

    @property
    def counterexample(self) -> str | None:
        """The text of the worst fault."""
        return self.faults[0].text if self.faults else None

    def noting(self, **data: Any) -> Self:
        """The verdict with more data."""
        return replace(self, data={**self.data, **data})

    def record_data(self) -> dict[str, Any]:
        """The data as a record keeps it."""
        return self.data if self.counterexample is None else {**self.data, "counterexample": self.counterexample}
