"""Is an upgrade safe? Only what gets worse counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from ..records import NO_VERDICT
from .results import SERVED, Fault, Result


@dataclass(frozen=True)
class Change:
    """One constraint on two releases. ``kind`` is ``regression``, ``fix``, ``same`` or ``unknown``."""

    kind: str
    old: Result
    new: Result
    fault: Fault | None = None
    """For a regression in what is enforced, the worst fault that is new."""

    @property
    def cause(self) -> str:
        """What regressions are grouped by."""
        new = self.new
        if not new.started:
            return f"the server does not start: {new.finding.detail}"
        if new.replacement:
            return f"{new.request_field} is {new.outcome}: send {new.replacement} instead"
        if self.fault:
            verb = "leaks" if self.fault.outcome == "leaks" else "rejects valid output"
            return f"{self.fault.keyword or 'the constraint'} now {verb}"
        return f"now {new.outcome}: {new.finding.detail}"

    def to_dict(self) -> dict[str, Any]:
        """The change as ``--json`` prints it."""
        sides = {
            label: {"vllm": side.vllm, "backend": side.backend, "outcome": side.outcome}
            for label, side in (("old", self.old), ("new", self.new))
        }
        return {
            "change": self.kind,
            "file": self.new.file,
            "name": self.new.name,
            **sides,
            "cause": self.cause if self.kind == "regression" else None,
            "counterexample": self.fault and self.fault.text,
            "replacement": self.new.replacement,
        }


def _added(old: Result, new: Result) -> Fault | None:
    """The worst of ``new``'s faults that ``old`` does not have."""
    before = {fault.place for fault in old.finding.faults}
    nothing_passed = ("too-strict", None, None) in before
    for fault in new.finding.faults:
        if fault.place not in before and not (nothing_passed and fault.outcome == "too-strict"):
            return fault
    return None


def _worse(old: Result, new: Result) -> bool:
    if old.outcome == "refused":  # safe, if useless: only a wrong answer or a sick server is worse
        return new.outcome not in ("pass", "too-strict", "refused")
    if old.outcome not in SERVED:
        return new.outcome == "crash" != old.outcome
    if new.outcome not in SERVED or new.outcome == "ignored":
        return new.outcome != old.outcome
    return old.outcome != "ignored" and _added(old, new) is not None


def between(old: Result, new: Result) -> Change:
    """How one constraint's result changed."""
    if not old.judged or new.outcome in NO_VERDICT:
        return Change("unknown", old, new)
    if _worse(old, new):
        return Change("regression", old, new, _added(old, new))
    return Change("fix" if new.outcome in SERVED and _worse(new, old) else "same", old, new)


def compare(releases: Sequence[Sequence[Result]]) -> list[Change]:
    """Each release against the one before it. All list the same constraints and backends in the same order."""
    return [between(old, new) for olds, news in pairwise(releases) for old, new in zip(olds, news, strict=True)]
