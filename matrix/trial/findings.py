"""A verdict as a list of findings, each of which may fail a run or be waived."""

from dataclasses import dataclass, replace

from ..constraints import Cause, Fault, Verdict
from ..outcomes import Grade, Outcome


@dataclass(frozen=True)
class Finding:
    """A fault, or an outcome that no text shows. One that is no fault has no ``cause``."""

    outcome: Outcome
    cause: Cause | None = None
    fault: Fault | None = None

    @property
    def grade(self) -> Grade | None:
        """How much it matters."""
        return self.cause.grade if self.cause else None


def apart_from_rare(verdict: Verdict) -> Verdict:
    """What a verdict comes to without its rare faults, if those are all that it has. They must hide no doubt."""
    if verdict.grade != Grade.RARE:
        return verdict
    outcome, detail = verdict.data.get("otherwise", Outcome.PASS), verdict.data.get("otherwise_detail", "")
    return replace(verdict, outcome=Outcome(outcome), detail=detail, faults=(), shows=None)


def with_otherwise(verdict: Verdict, other: Verdict) -> Verdict:
    """A verdict that remembers what it would be without its rare faults."""
    return verdict.noting(otherwise=other.outcome, otherwise_detail=other.detail) if verdict.faults else verdict


def findings_in(verdict: Verdict) -> list[Finding]:
    """All that a verdict says, worst first."""
    found = [Finding(fault.outcome, fault.cause, fault) for fault in verdict.faults]
    if all(it.outcome != verdict.outcome for it in found):
        shown = [it.cause for it in found]
        own = (cause for cause in verdict.causes if cause not in shown)
        found.insert(0, Finding(verdict.outcome, next(own, next(iter(verdict.causes), None))))
    if verdict.grade == Grade.RARE:
        found.append(Finding(apart_from_rare(verdict).outcome))
    return sorted(found, key=lambda it: it.grade.rank if it.grade else len(Grade))
