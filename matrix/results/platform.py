"""Where a release ran: the build, the model, the worker and the machine."""

from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property

from ..axes import load as load_axes
from ..deployment import Frontend, profile_of
from ..outcomes import Evidence
from ..probe_table import Probe, Trait
from ..records import Record
from .queries import Query, exactly

NEEDS = {str(probe): probe.label for probe in Probe.having(Trait.BASIC)}
"""The title of each kind of plain constraint."""
INSTALL_PROBES = Probe.having(Trait.INSTALL)
_WORKERS = {"": "", Evidence.EMULATED: "own worker, emulated", Evidence.HARDWARE: "on hardware"}
SUBSTITUTE = "VLLM_TARGET_DEVICE=empty build on substitute"
"""How the ``build`` of a substitute's records starts."""
SUBSTITUTES = "Substitute builds"
SUBSTITUTE_MEANS = (
    "A substitute build has the release's Python code and its own requirements for this vendor, but none of the "
    "vendor's kernels, nor its torch. It shows nothing about the official image or wheel on a device."
)


def is_substitute(build: str | None) -> bool:
    """Whether a record's ``build`` has vLLM's Python code and a vendor's requirements, but none of its kernels."""
    return (build or "").startswith(SUBSTITUTE)


def build_label(build: str) -> str:
    """What a title says of a build. Nothing, for the official release."""
    if not is_substitute(build):
        return build and f"not the official release: {build}"
    return "substitute build, not the official release" + ("" if build == SUBSTITUTE else f": {build}")


@cache
def _usual_model() -> str:
    return load_axes().model


def is_of_server(record: Record) -> bool:
    """Whether a record is of a server, and not of an install."""
    return record.probe not in INSTALL_PROBES and bool(record.engine or record.backend or record.probe in NEEDS)


@dataclass(frozen=True, order=True)
class Platform:
    """Where a release ran. Only its vendor, CPU and Python are set for a plain run with no GPU."""

    build: str
    model: str
    worker: str
    vendor: str
    gpu_arch: str
    cpu_arch: str
    python: str
    frontend: str = ""
    profile: str = ""
    """Set only where it is not the one that goes with the model."""

    @classmethod
    def of(cls, record: Record) -> "Platform":
        """The platform of a record."""
        axes = (record.vendor, record.gpu_arch or "", record.cpu_arch or "", record.python or "")
        model = record.model if record.model and record.model != _usual_model() and is_of_server(record) else ""
        frontend = "" if record.frontend == Frontend.PYTHON else record.frontend
        profile = record.profile if record.profile and record.profile != _profile_of(record.model) else ""
        return _platform(record.build or "", model, record.worker, *axes, frontend, profile)

    @cached_property
    def label(self) -> str:
        """Such as ``cuda, x86_64, Python 3.11``."""
        parts = [self.vendor, self.gpu_arch, self.cpu_arch, self.python and f"Python {self.python}"]
        parts += [self.model and f"model {self.model}", self.profile and f"profile {self.profile}"]
        parts += [self.frontend and f"{self.frontend} front end"]
        parts += [_WORKERS[self.worker], build_label(self.build)]
        return ", ".join(filter(None, parts))

    @property
    def is_substitute(self) -> bool:
        """Whether it stands in for a vendor's own build."""
        return is_substitute(self.build)

    @property
    def aside(self) -> str:
        """The heading under which its tables are folded away, if they are."""
        if self.is_substitute:
            return SUBSTITUTES
        return "Other tokenizers, and the emulated worker" if self.model and self.worker != Evidence.HARDWARE else ""

    @property
    def installed(self) -> "Platform":
        """The platform that has its install's records, which are the same for every model and under emulation."""
        worker = "" if self.worker == Evidence.EMULATED else self.worker
        return replace(self, model="", worker=worker, frontend="", profile="")

    @property
    def family(self) -> "Platform":
        """What its table is of. Each release's substitute has a base and a Python of its own, which are left out."""
        return replace(self, build=SUBSTITUTE, python="") if self.is_substitute else self

    @property
    def query(self) -> Query:
        """Matches this platform's records."""
        model = self.model or _usual_model()
        usual = {"model": model, "frontend": Frontend.PYTHON, "profile": _profile_of(model)}
        implied = {name: (value, "") for name, value in usual.items() if value and not getattr(self, name)}
        return {**exactly(**asdict(self)), **implied}


_profile_of = cache(profile_of)
_platform = cache(Platform)  # thousands of records share a few platforms, and so their labels
