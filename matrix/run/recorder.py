"""Turning verdicts into stored records, and knowing which stored ones are still current."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from rich.console import Console
from rich.text import Text

from ..agent.client import Verdict
from ..errors import HarnessError
from ..records import Key, Record, now, worst
from ..report.terminal import printable
from ..store import Store
from ..util.digests import digest


class Progress:
    """A line for each finished record and, on a terminal, a live line with the current cell and step."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False, soft_wrap=True)

    def say(self, text: str, style: str = "") -> None:
        """Print a line."""
        self._console.print(Text(printable(text, self._console.encoding), style))
        sys.stderr.flush()

    @contextmanager
    def step(self, text: str, *, long: bool = False) -> Iterator[None]:
        """Show what is happening. A log gets a line only for a ``long`` step."""
        if self._console.is_terminal:
            with self._console.status(Text(printable(text, self._console.encoding))):
                yield
        else:
            if long:
                self.say(f"{text} ...")
            yield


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
        return " ".join(filter(None, (*parts, t.probe, t.variant)))

    def stored(self) -> Record | None:
        """The stored record, if it was made from the same install and probe code, even when asked to run again."""
        record = self.seen.get(self.template.key) or self.store.get(self.template.key)
        same = record is not None and record.fingerprint == self.template.fingerprint
        return record if same and record is not None and record.outcome != "harness-error" else None

    def current(self) -> Record | None:
        """The stored record, if there is no need to run its probe."""
        record = self.stored()
        if record is None or (self.again and record.key not in self.seen):
            return None
        self.seen[record.key] = record
        return record

    def write(self, verdict: Verdict, *, quiet: bool = False) -> Record:
        """Store a verdict."""
        data = {**self.template.data, **verdict.data}
        record = replace(self.template, outcome=verdict.outcome, detail=verdict.detail, data=data, date=now())
        record = self.seen[record.key] = self.store.add(record, None if verdict.outcome == "pass" else verdict.log)
        if not quiet:
            took = f" [{data['seconds']:g} s]" if "seconds" in data else ""
            why = f": {record.detail[:160]}" if record.detail and record.outcome != "pass" else ""
            self.progress.say(f"{self.place}{took} {record.outcome}{why}", "dim" if record.outcome == "pass" else "")
        return record

    def settle(self, probe: Callable[[], Verdict]) -> Verdict:
        """Run a probe ``repeat`` times."""
        verdicts = []
        for _ in range(self.repeat):
            try:
                verdicts.append(probe())
            except HarnessError as error:
                verdicts.append(Verdict("harness-error", error.cause))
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

    def measure(self, probe: Callable[[], Verdict]) -> Record:
        """The current record, or else a new one from running the probe."""
        if record := self.current():
            return record
        started = time.monotonic()
        with self.progress.step(self.place):
            verdict = self.settle(probe)
        return self.write(timed(verdict, started))


def timed(verdict: Verdict, started: float) -> Verdict:
    """A verdict with the seconds since ``started``."""
    return replace(verdict, data={**verdict.data, "seconds": round(time.monotonic() - started, 1)})
