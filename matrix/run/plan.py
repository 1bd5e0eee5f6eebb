"""What a run was asked to do."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ..agent.client import Setup
from ..errors import UsageError, nearest
from ..hardware import Device

REFERENCE = "guiderail"
BACKENDS = ("auto", "xgrammar", "guidance", "outlines", "lm-format-enforcer", REFERENCE)
ENGINES = ("V0", "V1")
PROBES = (
    "import", "serve", "regex", "json", "cfg", "choice", "malformed", "other-fields", "sample", "serving",
    "conformance", "suite", "offline", "logits-processor", "install", "resolve", "kernels",
)  # fmt: skip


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
    suite: Sequence[dict[str, Any]] = ()
    full: bool = False
    corpus_minutes: float = 0
    """Run the whole corpus on a server whose pace so far says that it takes no longer, and stop it if it does."""
    again: bool = False
    repeat: int = 1
    prune: bool = False
    devices: Sequence[Device] = ()

    def __post_init__(self) -> None:
        check_names("--engine", self.engines, ENGINES)
        check_names("--backend", self.backends, BACKENDS)
        check_names("--probe", self.probes, PROBES)

    def wants(self, probe: str) -> bool:
        """Whether to run a probe. ``--case`` and ``--suite`` ask for their own probe alone."""
        implied = ["suite"] if self.suite else ["conformance"] if self.cases else []
        wanted = self.probes or implied
        if probe == "suite" and not self.suite:
            return False
        return not wanted or probe in wanted

    def setups(self, offered: Sequence[Setup], *, with_reference: bool) -> list[Setup]:
        """The setups to serve, among a release's own and, if it is wanted, guiderail on each engine."""
        engines = dict.fromkeys(setup.engine for setup in offered)
        ours = [Setup(engine, REFERENCE) for engine in engines if with_reference or REFERENCE in self.backends]
        return [
            setup
            for setup in (*offered, *ours)
            if setup.engine in (self.engines or ENGINES) and (not self.backends or setup.backend in self.backends)
        ]
