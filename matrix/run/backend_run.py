"""The probes of one engine and backend, on a worker that is steered."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial

from ..agent import Agent, Server, serve, versions
from ..checks import basic, plain
from ..checks.plain import Check
from ..constraints import Case, Kind, Verdict, corpus
from ..constraints.fields import Family
from ..deployment import REFERENCE, Setup
from ..outcomes import Outcome
from ..probe_table import Probe
from ..records import Record
from .batches import Batch
from .budget import Budget
from .plan import Plan
from .recorder import Recorder

STEERED = "steered"


class BackendRun:
    """One setup's probes. A server starts only if some record is not current."""

    def __init__(self, recorder: Recorder, setup: Setup, offered: list[Setup], family: Family, plan: Plan) -> None:
        stamp = versions.reference_version() if setup.backend == REFERENCE else None
        self.recorder = recorder.within(stamp, **setup.record_fields())
        self.setup, self.plan, self._family = setup, plan, family
        self._budget = Budget(plan.case_seconds)
        self._default = setup == offered[0]
        self._engine_default = setup == next(item for item in offered if item.engine == setup.engine)

    def _checks(self) -> Iterator[Check]:
        if not self.setup.worker.has_gpu:  # these records are the canaries' there
            samples = self._engine_default or self.setup.backend == REFERENCE
            yield from plain.on(self.setup, self._family, samples=samples, full=self.plan.full)

    def _recorder_for(self, check: Check) -> Recorder:
        return self.recorder.within(probe=check.probe, variant=check.variant)

    def _is_settled(self, check: Check) -> bool:
        """Whether the probe has a current record, or is known to be over the budget."""
        recorder = self._recorder_for(check)
        if recorder.current():
            return True
        if cut := self._budget.was_cut(recorder):
            recorder.note(self._budget.left_out())
        return cut

    def _measure(self, check: Check, server: Server) -> None:
        recorder, run = self._recorder_for(check), partial(check.run, server)
        # However slow the machine, the release's default gets its regex, JSON and CFG verdicts.
        exempt = self._default and check.plain
        verdict = recorder.timed(run if exempt else partial(self._budget.run, run, server, recorder, check.kind))
        recorder.write(verdict)

    def _grammar_paces(self) -> dict[Kind, float]:
        """The seconds that a grammar took among the basic probes. The core has none, and one can take a minute."""
        paces: dict[Kind, float] = {}
        for check in plain.of_kinds(self._family):
            record = self.recorder.store.get(self._recorder_for(check).template.key)
            if check.kind and check.kind.is_grammar and record and "seconds" in record.data:
                paces[check.kind] = min(record.data["seconds"], paces.get(check.kind, math.inf))
        return paces

    def _required(self, batch: Batch) -> list[Case]:
        """The cases that are run whatever the server's pace."""
        if self.plan.cases:
            return [case for case in batch.cases if case.id in self.plan.cases]
        whole = self.plan.full or self.setup.worker.has_gpu or batch.recorder.template.probe == Probe.SUITE
        return batch.missing([case for case in batch.cases if whole or case.core])

    def _affordable(self, batch: Batch) -> list[Case]:
        """The other cases, if all of them should fit in the plan's minutes."""
        if self.plan.cases or batch.projected_minutes(self._grammar_paces()) >= self.plan.corpus_minutes:
            return []
        return batch.missing(batch.cases)

    def _batches(self) -> list[Batch]:
        sources = {Probe.CONFORMANCE: corpus.load(), Probe.SUITE: self.plan.suite}
        wanted = filter(self.plan.wants, sources)
        return [Batch(self.recorder.within(probe=probe), sources[probe], self._budget) for probe in wanted]

    def _work(self) -> tuple[list[Check], list[Batch]]:
        checks = [check for check in self._checks() if self.plan.wants(check.probe) and not self._is_settled(check)]
        return checks, [batch for batch in self._batches() if self._required(batch) or self._affordable(batch)]

    @property
    def start(self) -> Recorder:
        """The recorder of the server's start. On a GPU, the plain variant is the real model's."""
        variant = STEERED if self.setup.worker.has_gpu else None
        return self.recorder.within(
            probe=Probe.SERVE, variant=variant, data={"default": True} if self._default else None
        )

    def has_started(self) -> bool:
        """Whether the server is known to start."""
        record = self.start.current()
        return record is not None and record.outcome == Outcome.PASS

    def needs_server(self) -> bool:
        """Whether ``run`` would start one."""
        record = self.start.current()
        return record is None or (record.outcome == Outcome.PASS and any(self._work()))

    def run(self, agent: Callable[[], Agent], *, only_start: bool = False) -> Record:
        """Run what is not current, and return the ``serve`` record."""
        checks, batches = ([], []) if only_start else self._work()
        record = self.start.current()
        if record is not None and not (record.outcome == Outcome.PASS and (checks or batches)):
            return record
        with ExitStack() as stack:
            with self.start.progress.step(self.start.place, long=True):
                server = stack.enter_context(serve(agent(), self.setup))
            record = self.start.write(server.started)
            for check in checks if server.started.passed else ():
                self._measure(check, server)
            for batch in batches if server.started.passed else ():
                batch.run(server, self._required(batch))
                batch.run(server, self._affordable(batch), self.plan.corpus_minutes)
        return record

    def run_offline(self, agent: Callable[[], Agent]) -> None:
        """The probes that use no server. They depend on the engine, so only its default backend runs them."""
        for probe in filter(self.plan.wants, basic.OFFLINE if self._engine_default else ()):
            self.recorder.within(probe=probe).measure(partial(self._offline, probe, agent))

    def _offline(self, probe: str, agent: Callable[[], Agent]) -> Verdict:
        return basic.offline(probe, self.setup, agent())
