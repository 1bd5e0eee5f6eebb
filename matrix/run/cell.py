"""One install of one cell, from resolving it to its last probe."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import Any

from ..agent.client import Lab, Setup, Verdict
from ..errors import HarnessError
from ..install import models
from ..install.candidates import Candidate
from ..install.runners.base import Access, Built, InstallError, Runner
from ..install.targets import Options
from . import on_hardware
from .plan import Plan
from .recorder import Recorder, timed
from .served import Served

_KEPT_FACTS = ("imports", "setups", "structured_outputs")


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
        self._recorder = self._plain.within(candidate.fingerprint(runner), runner=runner.name, evidence="imported")
        self.built = candidate.built
        self.made = False
        """Whether this run installed it, rather than finding it installed."""
        self._stack = ExitStack()
        self._lab: Lab | None = None

    def _installed(self) -> Built:
        if self.built is None:
            assert self.candidate.recipe is not None
            self.made = not self.runner.has(self.candidate.recipe)
            with self._recorder.progress.step(self._recorder.within(probe="install").place, long=self.made):
                self.built = self.runner.install(self.candidate.recipe)
        return self.built

    def _open(self, access: Access | None = None) -> AbstractContextManager[Lab]:
        return self.runner.open(self._installed(), models.fetch(self.options.model_name), access)

    def lab(self) -> Lab:
        """The cell's agent, started again if it was lost."""
        if self._lab is None or not self._lab.channel.idle:
            self._stack.close()
            self._lab = self._stack.enter_context(self._open())
        return self._lab

    def _resolved(self) -> str:
        resolution = self.candidate.resolution
        if resolution is None:
            return "pass"
        recorder = self._plain.within(probe="resolve", evidence="resolved")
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
                facts = self.lab().facts()
            except InstallError as error:
                recorder.write(Verdict("broken", str(error), log=error.log))
                return None
            name = recorder.store.add_environment({**self.candidate.description, "packages": facts["packages"]})
            verdict = Verdict("pass", f"{len(facts['packages'])} packages", {key: facts[key] for key in _KEPT_FACTS})
            record = recorder.within(environment=name).write(timed(verdict, started))
        self._recorder = self._recorder.within(environment=record.environment)
        return record.data if record.outcome == "pass" else None

    def _import(self, name: str) -> str:
        recorder = self._recorder.within(probe="import", variant=name)
        return recorder.measure(lambda: self.lab().verdict("try_import", 1800, name=name)).outcome

    def _probe(self, facts: dict[str, Any], gpu_archs: Sequence[str]) -> str:
        outcome = self._import("vllm")
        if outcome != "pass" and not self.candidate.last:
            return outcome
        outcomes = [self._import(name) for name in facts["imports"] if self.plan.wants("import")]
        if outcome != "pass" or ("broken" in outcomes and not self.candidate.last):
            return "broken" if outcome == "pass" else outcome
        model = self.options.model_name
        recorder = self._recorder.within(models.identity(model), data={"model": models.label(model)})
        offered = [Setup(*pair) for pair in facts["setups"]]
        served = partial(Served, recorder, offered=offered, structured=facts["structured_outputs"], plan=self.plan)
        only_imports = list(self.plan.probes) == ["import"]
        # A start shows whether the mends are needed, and then whether they help, even if no probe wants a server.
        if offered and (not self.candidate.last or (only_imports and self.candidate.install == "mended")):
            started = served(offered[0]).run(self.lab, only_start=True)
            if started.outcome == "broken" and not self.candidate.last:
                return "broken"
        with_reference = self.candidate.cell.vllm in self.options.axes.default_releases and not self.candidate.build
        setups = self.plan.setups(offered, with_reference=with_reference)
        for setup in () if only_imports else setups:
            one = served(setup)
            if one.run(self.lab).outcome == "pass":
                one.run_offline(self.lab)
        if not setups:
            recorder.progress.say(f"{recorder.place}: this release has no such engine and backend")
        self._stack.close()
        self._lab = None
        on_hardware.run(recorder, self._open, setups, gpu_archs, self.plan)
        return "pass"

    def run(self, gpu_archs: Sequence[str]) -> str:
        """Probe the install. ``broken`` means that the next one should be tried."""
        with self._stack:
            outcome = self._resolved()
            if outcome != "pass":
                return outcome
            try:
                facts = self._install()
                return self._probe(facts, gpu_archs) if facts else "broken"
            except (HarnessError, InstallError) as error:
                hint = getattr(error, "hint", None)
                verdict = Verdict("harness-error", f"{error}. {hint}" if hint else str(error))
                return self._recorder.within(probe="install").write(verdict).outcome
