"""Many cases in one record: the conformance corpus and the JSON Schema Test Suite."""

import math
import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from ..agent import Server
from ..constraints import Case, Kind, Verdict
from ..outcomes import Outcome
from ..records.merging import summed
from ..steering import steer
from ..util.scrub import brief
from .budget import Budget
from .recorder import Recorder

CASE_SECONDS = 20
_SAVE_EVERY = 20


def kept(verdict: Verdict, backend: str | None) -> dict[str, Any]:
    """What a record of many cases keeps of one."""
    names = ("counterexample", "answered_by", "written", "received")
    shown = {name: value for name, value in verdict.record_data().items() if name in names and value != [backend]}
    if verdict.outcome.is_fault and "syntax" in verdict.data:
        shown["syntax"] = verdict.data["syntax"]
    return {"outcome": verdict.outcome, "detail": brief(verdict.detail, 140), **shown, **verdict.grading()}


class Batch:
    """A record that grows case by case, so that a run which is cut short goes on where it stopped.

    It writes only the cases that it ran. The store merges them with those of every earlier run.
    """

    def __init__(self, recorder: Recorder, cases: Sequence[Case], budget: Budget) -> None:
        self.recorder, self.cases, self.budget = recorder.within(repr(cases)), cases, budget
        template = self.recorder.template
        stored = self.recorder.store.get(template.key)
        origins = stored.case_origins if stored else {}
        self.current = {
            case: result
            for case, result in (stored.cases if stored else {}).items()
            if origins[case].get("fingerprint") == template.fingerprint and result["outcome"].ran
        }
        """The results that the same install and probes gave in earlier runs."""
        runs = [run for run in (stored.origins if stored else ()) if run.get("fingerprint") == template.fingerprint]
        self._earlier_seconds: float = 0 if recorder.again else sum(run.get("seconds", 0) for run in runs)
        self._results = {
            case.id: kept(budget.left_out(), template.backend)
            for case in cases
            if budget.was_cut(self.recorder, case.id)
        }
        self._own_seconds = self._slowest = 0.0
        self._log: str | None = None
        self._proof: dict[str, str] = {}
        self._show()

    @property
    def seconds(self) -> float:
        """How long the current results took."""
        return self._earlier_seconds + self._own_seconds

    def missing(self, wanted: Sequence[Case]) -> list[Case]:
        """The wanted cases that have no current result."""
        done = self._results.keys() | (() if self.recorder.again else self.current)
        return [case for case in wanted if case.id not in done]

    def projected_minutes(self, paces: Mapping[Kind, float]) -> float:
        """How long every case would take: the seconds in ``paces`` for those kinds, and the pace so far for others."""
        left = self.missing(self.cases)
        if len(left) == len(self.cases):
            return math.inf
        # One case may have paid for a JIT.
        usual = (self.seconds - self._slowest) / max(1, len(self.cases) - len(left) - 1)
        return (self.seconds + sum(paces.get(case.constraint.kind, usual) for case in left)) / 60

    def run(self, server: Server, wanted: Sequence[Case], minutes: float = math.inf) -> None:
        """Judge cases, those that may kill the server last, until the record has taken ``minutes`` in all."""
        todo, ran = sorted(wanted, key=lambda case: case.heavy), False
        saved = time.monotonic()
        try:
            for number, case in enumerate(todo, 1):
                if self.seconds > 60 * minutes:
                    break
                started, probe = time.monotonic(), partial(steer, server, case, CASE_SECONDS)
                with self.recorder.progress.step(f"{self.recorder.place} {number}/{len(todo)} {case.id}"):
                    within = partial(self.budget.run, probe, server, self.recorder, case.constraint.kind, case.id)
                    verdict = self.recorder.settle(within)
                self._results[case.id], ran = kept(verdict, self.recorder.template.backend), True
                self._proof = server.proof()
                self._log = self._log or (verdict.log if verdict.outcome == Outcome.CRASH else None)
                took = time.monotonic() - started
                self._own_seconds, self._slowest = self._own_seconds + took, max(self._slowest, took)
                if time.monotonic() - saved > _SAVE_EVERY:
                    self.recorder.write(self._verdict(self._results), quiet=True)
                    saved = time.monotonic()
        finally:
            if ran:
                self.recorder.write(self._verdict(self._results))
                self._show()

    def _show(self) -> None:
        """Give the run's table and its exit status what holds for this install, and nothing older."""
        if results := self.current | self._results:
            self.recorder.note(self._verdict(results))

    def _verdict(self, results: Mapping[str, dict[str, Any]]) -> Verdict:
        scope = "core" if results.keys() == {case.id for case in self.cases if case.core} else "partial"
        outcome, detail, data = summed(results, "full" if len(results) == len(self.cases) else scope, len(self.cases))
        return Verdict(outcome, detail, {**data, **self._proof, "seconds": round(self._own_seconds, 1)}, self._log)
