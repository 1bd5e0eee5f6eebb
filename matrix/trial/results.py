"""What trying one constraint on one server came to."""

from dataclasses import asdict, dataclass, field
from typing import Any

from ..records import NO_VERDICT

_PROBES = {"json_object": "json", "lark": "cfg", "gbnf": "cfg"}
SERVED = ("pass", "too-strict", "leaks", "ignored")
"""The outcomes in which the server answered with HTTP 200."""


@dataclass(frozen=True)
class Fault:
    """One invalid text that got through (``leaks``), or one valid text that did not (``too-strict``)."""

    outcome: str
    text: str
    keyword: str | None = None
    pointer: str | None = None
    reason: str = ""
    format_only: bool = False
    wandered: bool = False

    @property
    def place(self) -> tuple[str, str | None, str | None]:
        """What makes two faults the same fault."""
        return self.outcome, self.keyword, self.pointer

    def rank(self) -> tuple[bool, bool, bool, int]:
        """A sort key: leaks, then valid text that was stopped, then misses of a format; the shortest first."""
        return self.format_only, self.outcome != "leaks", self.keyword == "syntax", len(self.text)

    def describe(self) -> str:
        """What is wrong, without the text."""
        where = f" at {self.pointer}" if self.pointer else ""
        if self.outcome == "too-strict":
            return (
                f"a valid text cannot be written ({self.keyword}{where})"
                if self.keyword
                else "a valid text cannot be written"
            )
        if self.outcome == "ignored":
            return "the constraint is not applied"
        if self.keyword in ("regex", "lark", "gbnf", "choice", "syntax"):
            return f"a text gets through that {self.reason}"
        return f"{self.keyword} is not enforced{where}: {self.reason}"


@dataclass
class Finding:
    """The part of a result that depends only on the constraint and the server, and so can be cached."""

    outcome: str
    detail: str = ""
    faults: list[Fault] = field(default_factory=list)
    """Worst first, and one for each keyword and place."""
    tried: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    answered_by: str | None = None
    log: str | None = None

    @classmethod
    def from_dict(cls, raw: dict[str, Any]) -> "Finding":
        """The inverse of ``asdict``."""
        return cls(**{**raw, "faults": [Fault(**fault) for fault in raw["faults"]]})


@dataclass
class Result:
    """A finding, with what was tried where."""

    file: str
    name: str
    kind: str | None
    finding: Finding
    vllm: str | None = None
    engine: str | None = None
    backend: str | None = None
    evidence: str | None = "served"
    """None for a live server, whose worker we cannot know."""
    request_field: str | None = None
    started: bool = True
    cached: bool = False
    replacement: str | None = None
    enforced_by: list[str] = field(default_factory=list)
    """Backends on which nothing was found."""
    mended_by: list[str] = field(default_factory=list)
    """Backends that lack this result's worst fault, but have a lesser one."""
    also_tried: dict[str, str] = field(default_factory=dict)

    @property
    def outcome(self) -> str:
        """The finding's outcome."""
        return self.finding.outcome

    @property
    def judged(self) -> bool:
        """Whether it says anything about the constraint."""
        return self.started and self.outcome not in NO_VERDICT

    def to_dict(self) -> dict[str, Any]:
        """The result as ``--json`` prints it, with the worst fault's fields at the top level."""
        own = asdict(self)
        finding = own.pop("finding")
        worst = finding["faults"][0] if finding["faults"] else {}
        return {
            "probe": _PROBES.get(self.kind or "", self.kind),
            **own,
            **finding,
            "counterexample": worst.get("text"),
            "keyword": worst.get("keyword"),
            "pointer": worst.get("pointer"),
            "format_only": worst.get("format_only", False),
        }
