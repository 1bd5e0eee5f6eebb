"""What the collector found, read and checked."""

import json
from dataclasses import dataclass

from ..errors import UsageError
from ..outcomes import Outcome
from ..util.json_data import dig
from ..util.typed import converted

MARKER = '"guidecheck_collector"'
FORMAT = 1


@dataclass(frozen=True)
class Check:
    """One module's import, and its mask or JIT. ``step`` is how far it got."""

    package: str
    module: str
    step: str
    outcome: str
    log: str

    @property
    def failed(self) -> bool:
        """Whether this counts against the environment."""
        return self.outcome not in (Outcome.PASS, Outcome.NOT_RUN)


@dataclass(frozen=True)
class Cache:
    """A cache folder. ``problem`` is empty when it is usable."""

    name: str
    path: str
    problem: str


@dataclass(frozen=True)
class Gpu:
    """One device."""

    name: str
    arch: str


@dataclass(frozen=True)
class Collected:
    """One environment. ``requires`` is what its own vLLM asks for."""

    python: str
    system: str
    cpu_arch: str
    packages: dict[str, str]
    requires: list[str]
    gpus: list[Gpu]
    driver: str
    settings: dict[str, str]
    caches: list[Cache]
    checks: list[Check]


def parse(text: str, name: str) -> Collected:
    """The collector's output, among whatever a shell, ssh or a container's entry point printed around it."""
    marker = text.rfind(MARKER)
    if marker < 0:
        raise UsageError(f"{name} holds no output of the collector", "For a log, use `guidecheck diagnose`.")
    try:
        raw = json.JSONDecoder().raw_decode(text, max(0, text.rfind("{", 0, marker)))[0]
    except (ValueError, RecursionError) as error:
        raise UsageError(f"the collector's output in {name} is cut short or damaged: {error}") from None
    if dig(raw, "guidecheck_collector") != FORMAT:
        raise UsageError(f"{name} is from the collector of another guidecheck", "Use `guidecheck doctor --collector`.")
    return converted({**raw, "driver": raw.get("driver") or ""}, Collected, f"the collector's output in {name}")
