"""What a run was asked to do."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ..constraints import Case
from ..deployment import BACKENDS, ENGINES, REFERENCE, Frontend, Setup, Worker
from ..errors import UsageError, nearest
from ..hardware import Device
from ..probe_table import Probe, Trait
from .budget import DEFAULT_SECONDS


def check_names(option: str, given: Iterable[str], valid: Sequence[str]) -> None:
    """Refuse a value that an option does not take."""
    for name in given:
        if name not in valid:
            raise UsageError(f"{option} {name!r} is unknown", nearest(name, valid))


@dataclass(frozen=True)
class Plan:
    """An empty filter means everything."""

    engines: Sequence[str] = ()
    backends: Sequence[str] = ()
    probes: Sequence[str] = ()
    cases: Sequence[str] = ()
    parsers: Sequence[str] = ()
    """Globs for the tool and reasoning parsers to run, in place of the usual ones."""
    profiles: Sequence[str] = ()
    """Globs for the profiles to run. Here an empty one means none."""
    frontends: Sequence[Frontend] = (Frontend.PYTHON,)
    surrogates: bool = False
    servers: int | None = None
    """How many profiles to serve at once. None fits it to the machine."""
    suite: Sequence[Case] = ()
    full: bool = False
    corpus_minutes: float = 0
    """Run the whole corpus on a server whose pace so far says that it takes no longer, and stop it if it does."""
    budget: float | None = None
    """The seconds for each probe and case, or 0 for no limit. None leaves that to ``case_seconds``."""
    again: bool = False
    repeat: int = 1
    prune: bool = False
    devices: Sequence[Device] = ()
    worker: Worker = Worker.STANDIN
    """``OWN`` is emulated for a cell that has no device."""

    def __post_init__(self) -> None:
        check_names("--engine", self.engines, ENGINES)
        check_names("--backend", self.backends, BACKENDS)
        check_names("--probe", self.probes, [probe.value for probe in Probe])

    def check_worker(self) -> None:
        """Refuse a probe that the chosen worker cannot run. A plan that is derived for another just leaves it out."""
        if self.worker == Worker.EMULATED or (self.worker == Worker.OWN and not self.devices):
            for name in set(self.probes).intersection(Probe.having(Trait.WEIGHTS)):
                raise UsageError(f"--probe {name} needs a real model, which the emulated worker does not run")
        if self.profiles and self.worker != Worker.STANDIN:
            raise UsageError("profiles run on the stand-in, since they have no weights", "Leave out --worker own.")
        if self.worker == Worker.STANDIN and Probe.WORKER in self.probes and not self.devices:
            raise UsageError(f"--probe {Probe.WORKER} shows nothing on the stand-in", "Add --worker own.")

    @property
    def case_seconds(self) -> float:
        """The budget. By default there is none for a run that asks for more, or for particular probes."""
        deliberate = self.full or self.corpus_minutes or self.probes or self.cases or self.suite
        deliberate = deliberate or self.worker != Worker.STANDIN
        return (0 if deliberate else DEFAULT_SECONDS) if self.budget is None else self.budget

    @property
    def only_profiles(self) -> bool:
        """Whether the default model needs no server."""
        return bool(self.profiles) and not any(self.wants(probe) for probe in Probe if probe != Probe.EVERYDAY)

    def wants(self, probe: str) -> bool:
        """Whether to run a probe. ``--case``, ``--suite`` and ``--profile`` ask for their own probe alone."""
        if probe == Probe.EVERYDAY:
            return bool(self.profiles)
        implied = [Probe.SUITE] if self.suite else [Probe.CONFORMANCE] if self.cases else []
        wanted = self.probes or implied
        if self.profiles and not (wanted or self.full):
            wanted = [Probe.TOOLS, Probe.REASONING] if self.parsers else [Probe.EVERYDAY]
        if probe == Probe.SUITE and not self.suite:
            return False
        if self.worker == Worker.STANDIN:
            return probe != Probe.WORKER and (not wanted or probe in wanted)
        corpus = [Probe.CONFORMANCE] if self.full or self.corpus_minutes or self.worker.has_gpu else []
        return probe in (wanted or (*Probe.having(Trait.SHORT_LIST), *corpus)) and probe not in Probe.having(
            Trait.WEIGHTS
        )

    def setups(self, offered: Sequence[Setup], *, with_reference: bool) -> list[Setup]:
        """The setups to serve, among a release's own and, if it is wanted, guiderail on each engine.

        Emulation is slow, so by default it takes the first alone.
        """
        engines = dict.fromkeys(setup.engine for setup in offered)
        ours = [
            replace(offered[0], engine=engine, backend=REFERENCE)
            for engine in engines
            if with_reference or REFERENCE in self.backends
        ]
        chosen = [
            setup
            for setup in (*offered, *ours)
            if setup.engine in (self.engines or ENGINES) and (not self.backends or setup.backend in self.backends)
        ]
        return chosen[:1] if self.worker == Worker.EMULATED and not (self.backends or self.full) else chosen
