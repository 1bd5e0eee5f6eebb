"""Is an upgrade safe? Only what gets worse counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from ..constraints import Fault
from ..outcomes import Outcome
from ..results import changes
from .findings import Finding
from .results import Row


@dataclass(frozen=True)
class Change:
    """One constraint on two releases. ``kind`` is ``regression``, ``fix``, ``same`` or ``unknown``."""

    kind: str
    old: Row
    new: Row
    fault: Fault | None = None
    """For a regression in what is enforced, the worst fault that is new."""

    def brings(self, finding: Finding) -> bool:
        """Whether a finding of the new row is part of the change."""
        return not (self.fault and finding.fault) or all(
            it.entry != finding.fault.entry for it in self.old.verdict.faults
        )

    @property
    def cause(self) -> str:
        """What regressions are grouped by."""
        new = self.new
        if not new.started:
            return f"the server does not start: {new.verdict.detail}"
        if new.replacement:
            return f"{new.request_field} is {new.outcome}: send {new.replacement} instead"
        if self.fault and self.fault.shows and self.fault.outcome != Outcome.LEAKS:
            return self.fault.cause.words
        if self.fault:
            verb = {Outcome.LEAKS: "leaks", Outcome.GARBLED: "is garbled"}.get(
                self.fault.outcome, "rejects valid output"
            )
            return f"{self.fault.keyword or 'the constraint'} now {verb}"
        return f"now {new.outcome}: {new.verdict.detail}"

    def to_dict(self) -> dict[str, Any]:
        """The change as ``--json`` prints it."""
        sides = {
            label: {"vllm": side.vllm, "backend": side.backend, "outcome": side.outcome}
            for label, side in (("old", self.old), ("new", self.new))
        }
        return {
            "change": self.kind,
            "file": self.new.subject.file,
            "name": self.new.name,
            **sides,
            "cause": self.cause if self.kind == "regression" else None,
            "counterexample": self.fault and self.fault.text,
            "replacement": self.new.replacement,
        }


def between(old: Row, new: Row) -> Change:
    """How one constraint's row changed. One that fails on both, and is no worse, counts as the same."""
    kind, fault = changes.between(old.verdict, new.verdict) if old.judged else (None, None)
    return Change("same" if kind == changes.ChangeKind.OTHER else kind or "unknown", old, new, fault)


def compare(releases: Sequence[Sequence[Row]]) -> list[Change]:
    """Each release against the one before it. All list the same constraints and backends in the same order."""
    return [between(old, new) for olds, news in pairwise(releases) for old, new in zip(olds, news, strict=True)]
