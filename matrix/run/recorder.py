"""Turning verdicts into stored records, and knowing which stored ones are still current."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from ..constraints import Verdict
from ..deployment import Frontend
from ..errors import HarnessError
from ..outcomes import Outcome, worst
from ..probe_table import Probe
from ..records import Key, Record, now
from ..store import Store
from ..util.digests import digest
from .progress import Progress


@dataclass(frozen=True)
class Recorder:
    """Writes records that share the fields of ``template``. ``seen`` collects the run's records, new or current."""

    store: Store
    progress: Progress
    template: Record
    again: bool = False
    repeat: int = 1
    seen: dict[Key, Record] = field(default_factory=dict)

    def within(self, *stamp: object, data: dict[str, Any] | None = None, **fields: Any) -> "Recorder":
        """A recorder with more fields set. Its records are out of date once anything in ``stamp`` changes."""
        fingerprint = digest(self.template.fingerprint, stamp) if stamp else self.template.fingerprint
        shared = {**self.template.data, **(data or {})}
        return replace(self, template=replace(self.template, fingerprint=fingerprint, data=shared, **fields))

    @property
    def place(self) -> str:
        """The cell and step, for a person."""
        t = self.template
        parts = (t.vllm, t.vendor, t.gpu_arch, t.python and f"py{t.python}", t.install, t.engine, t.backend)
        which = (t.profile,) if t.probe == Probe.EVERYDAY else (t.tool_parser, t.reasoning_parser)
        frontend = "" if t.frontend == Frontend.PYTHON else t.frontend
        return " ".join(filter(None, (*parts, frontend, t.probe, *which, t.variant)))

    def stored(self) -> Record | None:
        """The stored record, if it was made from the same install and probe code, even when asked to run again."""
        record = self.seen.get(self.template.key) or self.store.get(self.template.key)
        same = record is not None and record.fingerprint == self.template.fingerprint
        if record is None or not same or record.outcome == Outcome.HARNESS_ERROR or "budget" in record.data:
            return None
        return record

    def current(self) -> Record | None:
        """The stored record, if there is no need to run its probe."""
        record = self.stored()
        if record is None or (self.again and record.key not in self.seen):
            return None
        self.seen[record.key] = record
        return record

    def _record(self, verdict: Verdict) -> Record:
        data = {**self.template.data, **verdict.record_data()}
        return replace(self.template, outcome=verdict.outcome, detail=verdict.detail, data=data, date=now())

    def note(self, verdict: Verdict) -> None:
        """Count a verdict among the run's own, without storing it."""
        self.seen[self.template.key] = self._record(verdict)

    def write(self, verdict: Verdict, *, quiet: bool = False) -> Record:
        """Store a verdict."""
        record = self.store.add(self._record(verdict), None if verdict.passed else verdict.log)
        self.seen[record.key], data = record, record.data
        if not quiet:
            took = f" [{data['seconds']:g} s]" if "seconds" in data else ""
            why = f": {record.detail[:160]}" if record.detail and record.outcome != Outcome.PASS else ""
            self.progress.say(
                f"{self.place}{took} {record.outcome}{why}", "dim" if record.outcome == Outcome.PASS else ""
            )
        return record

    def settle(self, probe: Callable[[], Verdict]) -> Verdict:
        """Run a probe ``repeat`` times."""
        verdicts = []
        for _ in range(self.repeat):
            try:
                verdicts.append(probe())
            except HarnessError as error:
                verdicts.append(Verdict(Outcome.HARNESS_ERROR, error.cause))
        return self.agree(verdicts)

    @staticmethod
    def agree(verdicts: list[Verdict]) -> Verdict:
        """One verdict for repeats of a probe. If their outcomes differ, the worst stands and ``flaky`` counts them."""
        counts = Counter(verdict.outcome for verdict in verdicts)
        verdict = next(verdict for verdict in verdicts if verdict.outcome == worst(counts))
        if len(counts) == 1:
            return verdict
        tally = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
        return replace(verdict, detail=f"flaky ({tally}): {verdict.detail}", data={**verdict.data, "flaky": counts})

    def timed(self, probe: Callable[[], Verdict]) -> Verdict:
        """Run a probe, and note how long it took."""
        started = time.monotonic()
        with self.progress.step(self.place):
            return self.settle(probe).noting(seconds=round(time.monotonic() - started, 1))

    def measure(self, probe: Callable[[], Verdict]) -> Record:
        """The current record, or else a new one from running the probe."""
        return self.current() or self.write(self.timed(probe))
