"""Every probe that one worker is steered through, on the servers of one install."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..agent import Agent
from ..constraints import Verdict
from ..constraints.fields import Family
from ..deployment import REFERENCE, Frontend, Setup, Worker, profile_of
from ..outcomes import Outcome
from ..probe_table import Probe
from .backend_run import BackendRun
from .feature_run import FeatureRun
from .plan import Plan
from .recorder import Recorder


@dataclass(frozen=True)
class WorkerRun:
    """``facts`` is the data of the install's record, and ``model`` is how records name the model."""

    facts: Mapping[str, Any]
    model: str
    plan: Plan

    def on(self, worker: Worker) -> "WorkerRun":
        """The same for another worker."""
        return replace(self, plan=replace(self.plan, worker=worker))

    @property
    def offered(self) -> list[Setup]:
        """The release's engines and backends, its default first."""
        shared = Setup(model=self.model, profile=profile_of(self.model), worker=self.plan.worker)
        return [replace(shared, engine=engine, backend=backend) for engine, backend in self.facts["setups"]]

    def backend(self, recorder: Recorder, setup: Setup) -> BackendRun:
        """The probes of one of them."""
        family = Family.STRUCTURED_OUTPUTS if self.facts["structured_outputs"] else Family.GUIDED
        offered = [replace(it, frontend=setup.frontend) for it in self.offered]
        return BackendRun(recorder, replace(setup, worker=self.plan.worker), offered, family, self.plan)

    def _obstacle(self, recorder: Recorder, setup: Setup) -> str | None:
        if self.plan.worker == Worker.STANDIN:
            return None
        if self.plan.worker == Worker.EMULATED and recorder.template.vendor != "cuda":
            return "only the CUDA wheel's worker is emulated"
        if setup.engine not in self.facts["uses"].get(Probe.WORKER, ()):
            return f"this release's own {setup.engine} worker cannot be steered: it has no step between model and mask"
        return None

    def run(
        self, recorder: Recorder, agent: Callable[[], Agent], setups: Sequence[Setup], on_rows: Callable[[], None]
    ) -> None:
        """Run what is not current. ``on_rows`` is called before guiderail's first server, if that has work to do."""
        for frontend in self.plan.frontends:
            self._run(recorder, agent, [replace(setup, frontend=frontend) for setup in setups], on_rows)

    def _run(
        self, recorder: Recorder, agent: Callable[[], Agent], setups: Sequence[Setup], on_rows: Callable[[], None]
    ) -> None:
        servers = []
        for setup in setups:
            one = self.backend(recorder, setup)
            if obstacle := self._obstacle(recorder, setup):
                one.start.write(Verdict(Outcome.NOT_RUN, obstacle))
            else:
                servers.append(one)
        for number, one in enumerate(servers, 1):
            busy = one.needs_server()
            if busy and one.setup.backend == REFERENCE and servers[number - 2].setup.backend != REFERENCE:
                on_rows()
            if one.run(agent).outcome == Outcome.PASS and one.setup.frontend == Frontend.PYTHON:
                one.run_offline(agent)
            if busy:
                recorder.progress.end_server(number, len(servers))
        if working := [one.setup for one in servers if one.has_started()]:
            FeatureRun(recorder, working, self.facts["uses"], self.plan).run(agent)
