"""Getting a working ``Agent`` for a release, or for the user's own build."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from ..agent import Agent, serve
from ..axes import Axes
from ..cells import Cell, native_arch
from ..deployment import Setup
from ..errors import HarnessError, UsageError, nearest
from ..outcomes import Outcome
from ..util.digests import digest
from . import models
from .candidates import candidates
from .runners import choice
from .runners.base import Access, InstallError, Runner
from .selection import with_newer_if_reachable
from .target import Target


@dataclass(frozen=True)
class Options:
    """How to install and serve. Without ``weights`` only the model's tokenizer and configuration are fetched."""

    axes: Axes
    runner: str = "auto"
    base_image: str | None = None
    model: str | None = None
    weights: bool = True

    @property
    def model_name(self) -> str:
        """The model that was asked for, or the default."""
        return self.model or self.axes.model

    def emulating(self) -> "Options":
        """The options for the emulated worker, whose default vocabulary is a small one."""
        return replace(self, model=self.model or models.small(self.axes.model), weights=False)


@dataclass(frozen=True)
class Opened:
    """A running agent. ``fingerprint`` changes with what is installed, the probe code and the model."""

    agent: Agent
    release: str
    fingerprint: str
    setups: list[Setup]
    vendor: str = "cuda"


def release_target(axes: Axes, release: str | None = None, extra: tuple[str, ...] = ()) -> Target:
    """An official release, by default the newest that is listed, on the default vendor and Python."""
    release = release or next(reversed(axes.releases))
    if release not in axes.releases and release not in (known := with_newer_if_reachable(axes).releases):
        raise UsageError(f"there is no vLLM release {release!r}", nearest(release, known))
    return Target(Cell(release, axes.default_vendor, "", native_arch(), axes.default_python), extra=extra)


def runner_for(target: Target, options: Options) -> tuple[Runner, str]:
    """The runner for a target, and why. An image needs Docker, and an interpreter cannot use it."""
    needed = "docker" if target.image else "venv" if target.python else options.runner
    if options.runner not in ("auto", needed):
        raise UsageError(f"--{'image' if target.image else 'python'} needs the {needed} runner")
    return choice.choose(needed, options.axes, options.base_image, needs_base=not target.image)


def _fault(agent: Agent, setups: list[Setup]) -> str | None:
    """Why an install should give way to the mended one."""
    verdict = agent.try_import("vllm")
    if verdict.outcome == Outcome.PASS and setups:
        with serve(agent, setups[0]) as server:
            verdict = server.started
    return None if verdict.outcome == Outcome.PASS else verdict.detail


@contextmanager
def open_agent(target: Target, options: Options, gpus: Mapping[str, Access] | None = None) -> Iterator[Opened]:
    """Open the first install of a target that works, on its vendor's ``gpus``. Raises ``HarnessError`` if none does."""
    runner, _ = runner_for(target, options)
    model = models.fetch(options.model_name, weights=options.weights)
    for candidate in candidates(target, options.axes, runner):
        fault = candidate.resolution.detail if candidate.resolution else ""
        if candidate.resolution and candidate.resolution.outcome == Outcome.HARNESS_ERROR:
            break
        try:
            built = runner.install(candidate.recipe) if candidate.recipe else candidate.built
        except InstallError as error:
            fault, built = str(error), None
        if built is None:
            continue
        with runner.open(built, model, (gpus or {}).get(candidate.cell.vendor)) as agent:
            setups = agent.setups
            # The last install is not imported here: a caller whose answers are all cached should not wait for that.
            fault = "" if candidate.last else _fault(agent, setups) or ""
            if not fault:
                fingerprint = digest(candidate.fingerprint(runner), models.identity(options.model_name))
                yield Opened(agent, candidate.cell.vllm, fingerprint, setups, candidate.cell.vendor)
                return
    raise HarnessError(f"vLLM {candidate.cell.vllm} cannot be served: {fault}")
