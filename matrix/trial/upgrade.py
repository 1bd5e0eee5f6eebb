"""Is an upgrade safe? Only what gets worse counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from ..constraints import Fault
from ..outcomes import Outcome
from .results import Row


@dataclass(frozen=True)
class Change:
    """One constraint on two releases. ``kind`` is ``regression``, ``fix``, ``same`` or ``unknown``."""

    kind: str
    old: Row
    new: Row
    fault: Fault | None = None
    """For a regression in what is enforced, the worst fault that is new."""

    @property
    def cause(self) -> str:
        """What regressions are grouped by."""
        new = self.new
        if not new.started:
            return f"the server does not start: {new.verdict.detail}"
        if new.replacement:
            return f"{new.request_field} is {new.outcome}: send {new.replacement} instead"
        if self.fault:
            verb = Outcome.LEAKS if self.fault.outcome == Outcome.LEAKS else "rejects valid output"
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


def _added(old: Row, new: Row) -> Fault | None:
    """The worst of ``new``'s faults that ``old`` does not have."""
    before = {fault.place for fault in old.verdict.faults}
    nothing_passed = (Outcome.TOO_STRICT, None, None) in before
    for fault in new.verdict.faults:
        if fault.place not in before and not (nothing_passed and fault.outcome == Outcome.TOO_STRICT):
            return fault
    return None


def _worse(old: Row, new: Row) -> bool:
    if old.outcome == Outcome.REFUSED:  # safe, if useless: only a wrong answer or a sick server is worse
        return new.outcome not in (Outcome.PASS, Outcome.TOO_STRICT, Outcome.REFUSED)
    if not old.outcome.is_served:
        return new.outcome == Outcome.CRASH != old.outcome
    if not new.outcome.is_served or new.outcome == Outcome.IGNORED:
        return new.outcome != old.outcome
    return old.outcome != Outcome.IGNORED and _added(old, new) is not None


def between(old: Row, new: Row) -> Change:
    """How one constraint's row changed."""
    if not old.judged or not new.outcome.is_verdict:
        return Change("unknown", old, new)
    if _worse(old, new):
        return Change("regression", old, new, _added(old, new))
    return Change("fix" if new.outcome.is_served and _worse(new, old) else "same", old, new)


def compare(releases: Sequence[Sequence[Row]]) -> list[Change]:
    """Each release against the one before it. All list the same constraints and backends in the same order."""
    return [between(old, new) for olds, news in pairwise(releases) for old, new in zip(olds, news, strict=True)]
