"""What is asked of ``recommend``, and what it answers."""

from dataclasses import dataclass, field

from ..deployment import Frontend
from ..outcomes import Evidence, Grade
from ..results.demand import Demand
from .models import Served


@dataclass(frozen=True, kw_only=True)
class Need(Demand):
    """What the user wants, and on what machine. ``vllm`` holds the advice to one release."""

    gpu_arch: str | None = None
    python: str | None = None
    cpu_arch: str = "x86_64"
    vllm: str | None = None
    model: Served | None = None


@dataclass(frozen=True)
class Choice:
    """``evidence`` is the weakest level that the advice rests on, and ``notes`` say what was and was not shown."""

    vllm: str
    engine: str
    backend: str
    evidence: Evidence
    python: str
    install: str
    serve: str
    flags: list[str]
    request_field: str
    notes: list[str]
    caveat: str = ""
    """What this backend breaks that the default one does not. The notes have it too."""
    why: str = ""
    """For an alternative, how it does better than the advice."""
    frontend: Frontend = Frontend.PYTHON
    profile: str | None = None
    grade: Grade | None = None
    """The worst that the results found for the profile on that front end. ``causes`` has the ids."""
    causes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Advice:
    """The choice among vLLM's own backends, if any release will do, and why each newer one that was served will not."""

    choice: Choice | None
    passed_over: list[tuple[str, str]] = field(default_factory=list)
    alternatives: list[Choice] = field(default_factory=list)
    """What does better at a price: guiderail, which is a further install, or a backend that breaks something else."""


class Unsuitable(Exception):
    """Why a release will not do."""
