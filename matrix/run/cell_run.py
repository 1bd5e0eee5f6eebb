"""One install of one cell, from resolving it to its last probe."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing
from typing import Any

from .. import hardware
from ..agent import Agent, versions
from ..constraints import Verdict
from ..deployment import REFERENCE, Setup, Worker, profile_of
from ..deployment.profiles import select_profiles
from ..errors import HarnessError
from ..install import catalogue, models
from ..install.opening import Options
from ..install.runners.base import Access, Built, InstallError, Runner
from ..install.target import Candidate
from ..outcomes import Evidence, Outcome
from . import on_hardware
from .lanes import Lane
from .plan import Plan
from .profile_run import ProfileRun
from .recorder import Recorder
from .worker_run import WorkerRun


class CellRun:
    """Installs and opens the cell only when a record is not current, so an unchanged run does neither."""

    def __init__(self, candidate: Candidate, runner: Runner, options: Options, plan: Plan, recorder: Recorder) -> None:
        self.candidate, self.runner, self.options, self.plan = candidate, runner, options, plan
        cell = candidate.cell
        self._plain = recorder.within(
            vllm=cell.vllm,
            vendor=cell.vendor,
            cpu_arch=cell.cpu_arch,
            python=cell.python,
            build=candidate.build,
            install=candidate.install,
        )
        self._recorder = self._plain.within(
            candidate.fingerprint(runner),
            runner=runner.name,
            evidence=Evidence.IMPORTED,
            probes_version=versions.probes_version(),
        )
        self.built = candidate.built
        self.made = False
        """Whether this run installed it, rather than finding it installed."""
        self._lane = Lane(self._open)

    def _installed(self) -> Built:
        if self.built is None:
            assert self.candidate.recipe is not None
            self.made = not self.runner.has(self.candidate.recipe)
            with self._recorder.progress.step(self._recorder.within(probe="install").place, long=self.made):
                self.built = self.runner.install(self.candidate.recipe)
        return self.built

    def _open(self, access: Access | None = None) -> AbstractContextManager[Agent]:
        model = models.fetch(self.options.model_name, weights=self.options.weights)
        return self.runner.open(self._installed(), model, access)

    def agent(self) -> Agent:
        """The cell's agent, started again if it was lost."""
        return self._lane.agent()

    def _resolved(self) -> Outcome:
        resolution = self.candidate.resolution
        if resolution is None:
            return Outcome.PASS
        recorder = self._plain.within(probe="resolve", evidence=Evidence.RESOLVED)
        stored = recorder.store.get(recorder.template.key)
        if stored is not None and (stored.outcome, stored.detail) == (resolution.outcome, resolution.detail):
            recorder.seen[stored.key] = stored
        else:
            data = {"blocker": resolution.blocker} if resolution.blocker else {}
            recorder.write(Verdict(resolution.outcome, resolution.detail, data, resolution.log))
        return resolution.outcome

    def _install(self) -> dict[str, Any] | None:
        """What the installed release offers, or None if it would not install."""
        recorder = self._recorder.within(probe="install")
        record = recorder.current()
        if record is None:
            started = time.monotonic()
            try:
                facts = self.agent().facts
            except InstallError as error:
                recorder.write(Verdict(Outcome.BROKEN, str(error), log=error.log))
                return None
            name = recorder.store.add_environment({**self.candidate.description, "packages": facts.packages})
            data = {
                "imports": [*facts.libraries, "vllm", *facts.modules],
                "setups": [list(pair) for pair in facts.setups],
                "structured_outputs": facts.structured_outputs,
                "uses": facts.uses,
                "seconds": round(time.monotonic() - started, 1),
            }
            record = recorder.within(environment=name).write(
                Verdict(Outcome.PASS, f"{len(facts.packages)} packages", data)
            )
        self._recorder = self._recorder.within(environment=record.environment)
        return record.data if record.outcome == Outcome.PASS else None

    def _import(self, name: str) -> Outcome:
        recorder = self._recorder.within(probe="import", variant=name)
        return recorder.measure(lambda: self.agent().try_import(name)).outcome

    def _imports(self, names: Sequence[str]) -> Outcome:
        """Whether the install is fit to be served. One with a broken import gives way to the next, if there is one."""
        outcome = self._import("vllm")
        if outcome != Outcome.PASS and not self.candidate.last:
            return outcome
        outcomes = [self._import(name) for name in names if self.plan.wants("import")]
        return Outcome.BROKEN if Outcome.BROKEN in outcomes and not self.candidate.last else outcome

    def is_installed_as_recorded(self) -> bool:
        """Whether the install's record is current."""
        return not self._recorder.again and self._recorder.within(probe="install").stored() is not None

    def _profiles(self, facts: dict[str, Any], setups: Sequence[Setup]) -> None:
        chosen = select_profiles(self.plan.profiles, catalogue.profiles_of(self.candidate.cell.vllm))
        recorder = self._recorder.within(evidence=Evidence.SERVED)
        one = ProfileRun(recorder, setups, facts["uses"], self.plan, self.options.model)
        one.run(chosen, self._lane, lambda: Lane(self._open))

    def _probe(self, facts: dict[str, Any], gpu_archs: Sequence[str], on_rows: Callable[[], None]) -> Outcome:
        model = models.label(self.options.model_name)
        recorder = self._recorder.within(
            models.identity(self.options.model_name), model=model, profile=profile_of(model), data={"model": model}
        )
        steered = WorkerRun(facts, model, self.plan)
        on_gpu = any(hardware.matching(self.plan.devices, self.candidate.cell.vendor, arch)[0] for arch in gpu_archs)
        if self.plan.worker == Worker.OWN and not on_gpu:
            steered = steered.on(Worker.EMULATED)
        with_reference = self.candidate.cell.vllm in self.options.axes.default_releases and not self.candidate.build
        setups = steered.plan.setups(steered.offered, with_reference=with_reference)
        only_imports = list(self.plan.probes) == ["import"]
        here = [] if only_imports or self.plan.only_profiles or steered.plan.worker.has_gpu else setups
        if any(setup.backend == REFERENCE and steered.backend(recorder, setup).needs_server() for setup in here):
            self.agent().warm_reference()
        if (outcome := self._imports(facts["imports"])) != Outcome.PASS:
            return outcome
        # A start shows whether the mends are needed, and then whether they help, even if no probe wants a server.
        if steered.offered and (not self.candidate.last or (only_imports and self.candidate.install == "mended")):
            stand_in = WorkerRun(facts, model, Plan())
            started = stand_in.backend(recorder, steered.offered[0]).run(self.agent, only_start=True)
            if started.outcome == Outcome.BROKEN and not self.candidate.last:
                return Outcome.BROKEN
        steered.run(recorder, self.agent, here, on_rows)
        if not setups:
            recorder.progress.say(f"{recorder.place}: this release has no such engine and backend")
        elif self.plan.profiles:
            self._profiles(facts, setups if self.plan.backends else setups[:1])
        self._lane.close()
        if not self.plan.only_profiles:
            on_hardware.run(recorder, self._open, setups, gpu_archs, steered.on(Worker.OWN))
        return Outcome.PASS

    def run(self, gpu_archs: Sequence[str], on_rows: Callable[[], None]) -> Outcome:
        """Probe the install. ``broken`` means that the next one should be tried.

        ``on_rows`` is called when the release's own rows are known, if more is to come.
        """
        with closing(self._lane):
            outcome = self._resolved()
            if outcome != Outcome.PASS:  # the mends may do without a package that the index lacks
                return Outcome.BROKEN if outcome == Outcome.INCONCLUSIVE else outcome
            try:
                facts = self._install()
                return self._probe(facts, gpu_archs, on_rows) if facts else Outcome.BROKEN
            except (HarnessError, InstallError) as error:
                hint = getattr(error, "hint", None)
                verdict = Verdict(Outcome.HARNESS_ERROR, f"{error}. {hint}" if hint else str(error))
                return self._recorder.within(probe="install").write(verdict).outcome
