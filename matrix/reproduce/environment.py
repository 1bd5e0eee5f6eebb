"""One scenario's environment: set up, run, mended and run again."""

import json
import os
import shlex
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from .. import axes
from ..agent import Agent, overlay, serve
from ..cells import Cell, native_arch
from ..constraints import Case, Route, Verdict
from ..deployment import Setup
from ..diagnose import stack
from ..diagnose.findings import pip_install
from ..diagnose.rules import fill
from ..errors import HarnessError
from ..install import models
from ..install.index import Index, best_wheel
from ..install.releases import with_newer
from ..install.resolver import NEVER, Wish, requirement_lines, resolve, uv, wheels_only, wish_for
from ..install.runners import sharing
from ..install.runners.base import Access, Built, require_space
from ..install.runners.venv import VenvRunner, interpreter
from ..outcomes import Outcome
from ..paths import cache_dir
from ..steering import Delivery, steer
from ..util.locks import holding
from ..util.scrub import brief
from .scenarios import Scenario

SECONDS = 900
_NO_PYAIRPORTS = f"pyairports{NEVER}"  # the name now belongs to an unrelated package
_DEFAULTS = Setup(engine="", backend="")


@dataclass(frozen=True)
class Run:
    """One half of a pair. ``summary`` says how it ended."""

    passed: bool
    summary: str
    log: str


class Environment:
    """A virtual environment and a home folder for one scenario, under a folder that the caller removes."""

    def __init__(self, scenario: Scenario, folder: Path) -> None:
        self.scenario = scenario
        self.venv, self.home = folder / "venv", folder / "home"
        self.python = self.venv / "bin/python"
        self._stubs: tuple[str, ...] = ()
        self._exported: dict[str, str] = {}
        self._mended = False

    def _uv(self, *arguments: str) -> str:
        done = uv(arguments)
        if done.returncode:
            raise HarnessError(
                f"uv {arguments[0]} {arguments[1]} failed: {brief(done.stderr[max(0, done.stderr.find('error:')) :])}"
            )
        return done.stdout

    def _install(self, *arguments: str) -> None:
        path = self.venv / "overrides.txt"
        path.write_text(_NO_PYAIRPORTS, encoding="utf-8")
        self._uv("pip", "install", f"--python={self.venv}", f"--override={path}", *wheels_only(()), *arguments)

    def _run(self, command: list[str]) -> subprocess.CompletedProcess[str]:
        env = {
            "PATH": f"{self.python.parent}{os.pathsep}{os.defpath}",
            "PYTHONPATH": str(overlay.folder() / "cell"),
            "VIRTUAL_ENV": str(self.venv),
            **dict.fromkeys(("HOME", "TMPDIR"), str(self.home)),
            **self._exported,
        }
        try:
            return subprocess.run(
                command,
                cwd=self.home,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                timeout=SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise HarnessError(f"the scenario did not finish in {SECONDS} s") from None

    def _shell(self, line: str) -> str:
        done = self._run(["sh", "-ec", line])
        if done.returncode:
            raise HarnessError(f"{line!r} failed: {brief(done.stdout)}")
        return done.stdout

    def _fetch_source(self, wheel: str, path: str) -> None:
        """Take one file out of a wheel, with no install."""
        index, (name, _, version) = Index(), wheel.partition("==")
        file = best_wheel(index.files(name, version), self.scenario.python, "x86_64", axes.load().glibc)
        text = index.texts(file, path.__eq__).get(path) if file else None
        if text is None:
            raise HarnessError(f"this index has no wheel of {wheel} with {path}")
        (self.home / path).parent.mkdir(parents=True)
        (self.home / path).write_text(text, encoding="utf-8")

    def _wish(self) -> Wish:
        scenario = self.scenario
        wish = Wish((), python=scenario.python, cpu_arch=native_arch())
        if scenario.vllm:
            known = axes.load()
            known = known if scenario.vllm in known.releases else with_newer(known)
            if scenario.vllm not in known.releases:
                raise HarnessError(f"the package index has no vLLM {scenario.vllm}")
            wish = wish_for(known, Cell(scenario.vllm, "cuda", "", native_arch(), scenario.python), "mended")
        overrides = tuple(dict.fromkeys((*wish.overrides, _NO_PYAIRPORTS)))
        return replace(wish, requirements=(*wish.requirements, *scenario.install), overrides=overrides)

    def _borrow(self, pins: dict[str, str]) -> None:
        """Link what a cached cell with the same torch already has, which saves gigabytes and compiling them."""
        pattern = f"*/lib/python{self.scenario.python}/site-packages/torch-{pins['torch']}.dist-info"
        for site in [path.parent for path in sorted((cache_dir() / "envs").glob(pattern))][:1]:
            cell = site.parents[2]
            with holding(Path(f"{cell}.lock"), "an install that shares packages with this one"):
                same = {
                    name for name, pin in pins.items() if (site / f"{name.replace('-', '_')}-{pin}.dist-info").exists()
                }
                if same:
                    return sharing.link_packages(cell, self.venv, same)
        return require_space(self.home)

    def set_up(self) -> None:
        """Make the environment that should fail."""
        scenario, wish = self.scenario, self._wish()
        self.home.mkdir()
        self._stubs = wish.stubs
        self._uv("venv", f"--python={interpreter(scenario.python)}", str(self.venv))
        if wish.requirements:
            resolution = resolve(wish)
            if resolution.outcome != Outcome.PASS:
                raise HarnessError(f"the set-up does not resolve: {resolution.detail}")
            if "torch" in resolution.pins:
                self._borrow(resolution.pins)
            self._install("--no-deps", *requirement_lines(resolution.pins).splitlines())
        for packages, flags in ((scenario.also, ()), (scenario.force, ("--no-deps",))):
            if packages:
                self._install(*flags, *packages)
        if scenario.remove:
            self._uv("pip", "uninstall", f"--python={self.venv}", *scenario.remove)
        if scenario.source:
            self._fetch_source(**scenario.source)
        if scenario.prepare:
            self._shell(scenario.prepare)

    def mend(self, values: dict[str, str]) -> None:
        """Do what the rule's fix says. ``values`` are what its pattern captured from the failure."""
        rule = self.scenario.rule
        if rule.install:
            self._install(*shlex.split(pip_install(fill(item, values) for item in rule.install))[2:])
        for name, value in rule.env.items():
            self._exported[name] = self._shell(f'printf %s "{value}"')
        if rule.shell:
            self._shell(rule.paste)
        self._mended = True

    def packages(self) -> dict[str, str]:
        """The installed versions of the packages that matter here."""
        named = (*self.scenario.install, *self.scenario.also, *self.scenario.force)
        wanted = {*stack.WATCHED, *(canonicalize_name(Requirement(item).name) for item in named)}
        listed = json.loads(self._uv("pip", "list", "--format=json", f"--python={self.venv}"))
        found = {str(canonicalize_name(item["name"])): item["version"] for item in listed}
        return {name: version for name, version in found.items() if name in wanted}

    def _on_stand_in(self, agent: Agent) -> Verdict:
        if self.scenario.script:
            return agent.offline(_DEFAULTS, self.scenario.script)
        with serve(agent, _DEFAULTS) as server:
            if not server.started.passed:
                return server.started
            case = Case.from_dict(self.scenario.case)
            return steer(server, case, 300, Delivery(server.request(case.constraint, Route.CHAT)))

    def run(self) -> Run:
        """Run the scenario as the environment now stands."""
        scenario = self.scenario
        if scenario.vllm:
            model = models.fetch(axes.load().model, weights=bool(scenario.script))
            with VenvRunner().open(Built(str(self.python), self._stubs), model, Access(self._exported)) as agent:
                verdict = self._on_stand_in(agent)
            if verdict.outcome == Outcome.HARNESS_ERROR:
                raise HarnessError(verdict.detail)
            return Run(
                verdict.outcome == Outcome.PASS, f"{verdict.outcome}: {verdict.detail}".strip(": "), verdict.log or ""
            )
        (self.home / "scenario.py").write_text(scenario.script, encoding="utf-8")
        done = self._run([str(self.python), "scenario.py", *scenario.arguments[self._mended :][:1]])
        return Run(done.returncode == 0, f"exit status {done.returncode}", done.stdout)
