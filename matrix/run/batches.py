"""Many cases in one record: the conformance corpus and the JSON Schema Test Suite."""

import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from ..agent.client import Lab, Verdict
from ..records import worst
from ..util.scrub import brief
from .recorder import Recorder

CASE_SECONDS = 20
_SAVE_EVERY = 20


class Batch:
    """A record that grows case by case, so that a run which is cut short goes on where it stopped."""

    def __init__(self, recorder: Recorder, cases: Sequence[dict[str, Any]]) -> None:
        self.recorder, self.cases = recorder.within(cases), cases
        stored = self.recorder.stored()
        self.results = dict(stored.cases) if stored else {}
        self.seconds: float = stored.data.get("seconds", 0) if stored and not recorder.again else 0
        self._slowest = 0.0
        self._log: str | None = None
        if stored:
            self.recorder.seen[stored.key] = stored

    def missing(self, wanted: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        """The wanted cases that have no current result."""
        return [
            case
            for case in wanted
            if self.recorder.again or self.results.get(case["id"], {}).get("outcome") in (None, "harness-error")
        ]

    def projected_minutes(self, paces: Mapping[str, float]) -> float:
        """How long every case would take: the seconds in ``paces`` for those kinds, and the pace so far for others."""
        if not self.results:
            return math.inf
        usual = (self.seconds - self._slowest) / max(1, len(self.results) - 1)  # one case may have paid for a JIT
        left = sum(paces.get(case["kind"], usual) for case in self.cases if case["id"] not in self.results)
        return (self.seconds + left) / 60

    def run(self, lab: Lab, wanted: Sequence[dict[str, Any]], minutes: float = math.inf) -> None:
        """Judge cases, those that may kill the server last, until the record has taken ``minutes`` in all."""
        todo = sorted(wanted, key=lambda case: bool(case.get("heavy")))
        saved = time.monotonic()
        try:
            for number, case in enumerate(todo, 1):
                if self.seconds > 60 * minutes:
                    break
                started = time.monotonic()
                with self.recorder.progress.step(f"{self.recorder.place} {number}/{len(todo)} {case['id']}"):
                    self._keep(case, self.recorder.settle(partial(lab.judge, case, timeout=CASE_SECONDS)))
                took = time.monotonic() - started
                self.seconds, self._slowest = self.seconds + took, max(self._slowest, took)
                if time.monotonic() - saved > _SAVE_EVERY:
                    self.recorder.write(self._verdict(), quiet=True)
                    saved = time.monotonic()
        finally:
            if todo and self.results:
                self.recorder.write(self._verdict())

    def _keep(self, case: dict[str, Any], verdict: Verdict) -> None:
        kept = {name: value for name, value in verdict.data.items() if name in ("counterexample", "answered_by")}
        if kept.get("answered_by") == [self.recorder.template.backend]:
            del kept["answered_by"]
        self.results[case["id"]] = {"outcome": verdict.outcome, "detail": brief(verdict.detail, 140), **kept}
        if verdict.outcome == "crash":
            self._log = self._log or verdict.log

    def _scope(self) -> str:
        if len(self.results) == len(self.cases):
            return "full"
        return "core" if self.results.keys() == {case["id"] for case in self.cases if case.get("core")} else "partial"

    def _verdict(self) -> Verdict:
        counts = Counter(result["outcome"] for result in self.results.values())
        passed = sorted(name for name, result in self.results.items() if result["outcome"] == "pass")
        data = {
            "scope": self._scope(),
            "total": len(self.cases),
            "seconds": round(self.seconds, 1),
            "passed": passed,
            "others": {name: self.results[name] for name in sorted(self.results.keys() - set(passed))},
        }
        # A case that hit a fault of ours is counted in the detail and retried. It must not cost the others' results.
        outcome = worst(name if name != "harness-error" or len(counts) == 1 else "inconclusive" for name in counts)
        tally = ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())
        return Verdict(outcome, f"{len(self.results)} of {len(self.cases)} cases run: {tally}", data, self._log)
