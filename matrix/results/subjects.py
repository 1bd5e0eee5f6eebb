"""Records grouped as a reader thinks of them: a release on a platform, and the servers started there."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from functools import cache, cached_property

from ..axes import load as load_axes
from ..constraints.fields import family_label
from ..deployment import BACKENDS, REFERENCE, is_cut
from ..outcomes import Evidence, Outcome, weakest
from ..probe_table import Probe
from ..records import Record, version_order
from ..util.grouping import grouped
from .queries import Query, exactly

UNLISTED = "other"
"""The feature of a case that this guidecheck's corpus does not have."""
NEEDS = {"regex": "regex", "json": "JSON", "cfg": "grammar", "choice": "choice"}
INSTALL_PROBES = ("resolve", "install", "import")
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


def backend_order(name: str) -> tuple[bool, int, str]:
    """A sort key: vLLM's backends in a fixed order, any others, then the reference."""
    return name == REFERENCE, BACKENDS.index(name) if name in BACKENDS else len(BACKENDS), name


def variant_name(record: Record) -> str:
    """What tells a server's records of one probe apart."""
    parsers = (record.tool_parser, record.reasoning_parser) if record.probe in (Probe.TOOLS, Probe.REASONING) else ()
    return " ".join(filter(None, (*parsers, record.variant)))


@cache
def _usual_model() -> str:
    return load_axes().model


def _is_of_server(record: Record) -> bool:
    return record.probe not in INSTALL_PROBES and bool(record.engine or record.backend or record.probe in NEEDS)


@dataclass(frozen=True, order=True)
class Platform:
    """Where a release ran. ``build``, ``model`` and ``worker`` are empty for those of a plain run with no GPU."""

    build: str
    model: str
    worker: str
    vendor: str
    gpu_arch: str
    cpu_arch: str
    python: str

    @classmethod
    def of(cls, record: Record) -> "Platform":
        """The platform of a record."""
        axes = (record.vendor, record.gpu_arch or "", record.cpu_arch or "", record.python or "")
        model = record.model if record.model and record.model != _usual_model() and _is_of_server(record) else ""
        return _platform(record.build or "", model, record.worker, *axes)

    @cached_property
    def label(self) -> str:
        """Such as ``cuda, x86_64, Python 3.11``."""
        parts = [self.vendor, self.gpu_arch, self.cpu_arch, self.python and f"Python {self.python}"]
        parts += [self.model and f"model {self.model}"]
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
        return replace(self, model="", worker="" if self.worker == Evidence.EMULATED else self.worker)

    @property
    def family(self) -> "Platform":
        """What its table is of. Each release's substitute has a base and a Python of its own, which are left out."""
        return replace(self, build=SUBSTITUTE, python="") if self.is_substitute else self

    @property
    def query(self) -> Query:
        """Matches this platform's records."""
        return {**exactly(**asdict(self)), "model": (self.model or _usual_model(), "")}


_platform = cache(Platform)  # thousands of records share a few platforms, and so their labels


@dataclass(frozen=True)
class Server:
    """One engine and backend of a subject."""

    engine: str
    backend: str
    probes: dict[str, list[Record]]

    @property
    def name(self) -> str:
        """Such as ``V1 xgrammar``."""
        return f"{self.engine} {self.backend}".strip() or "default"

    @property
    def title(self) -> str:
        """Its backend, with its part in a comparison."""
        return self.backend + " (default)" * self.is_default + " (reference)" * (self.backend == REFERENCE)

    @property
    def label(self) -> str:
        """Its title, with its engine."""
        return f"{self.engine} {self.title}".strip()

    @property
    def query(self) -> Query:
        """Matches this server's records among its subject's."""
        return exactly(engine=self.engine, backend=self.backend)

    @property
    def is_default(self) -> bool:
        """Whether this is what the release starts when given no flag."""
        return any(record.data.get("default") is True for record in self.probes.get("serve", ()))

    @property
    def fields(self) -> str:
        """The request fields that carried the constraints."""
        used = (record.data.get("field") for need in NEEDS for record in self.probes.get(need, ()))
        return ", ".join(sorted({family_label(name) for name in used if isinstance(name, str)}))

    @property
    def records(self) -> list[Record]:
        """All of this server's records."""
        return [record for records in self.probes.values() for record in records]

    @cached_property
    def cases(self) -> dict[str, Outcome]:
        """The outcome of each conformance case."""
        records = self.probes.get("conformance", ())
        return {name: case["outcome"] for record in records for name, case in record.cases.items()}

    def by_feature(self, feature_of: Mapping[str, str]) -> dict[str, list[Outcome]]:
        """The outcomes of each feature's cases."""
        found: dict[str, list[Outcome]] = {}
        for name, outcome in self.cases.items():
            found.setdefault(feature_of.get(name, UNLISTED), []).append(outcome)
        return found

    @cached_property
    def evidence(self) -> Evidence:
        """The weakest level among this server's records."""
        return weakest(record.evidence for record in self.records)

    @property
    def environment(self) -> str | None:
        """The id of the environment in which this server was last probed."""
        dated = [(it.instant, it.environment) for it in self.records if it.environment]
        return max(dated)[1] if dated else None


@dataclass(frozen=True)
class Subject:
    """A release on a platform. ``records`` has every install's, and ``servers`` only those of ``install``."""

    vllm: str
    platform: Platform
    records: list[Record]

    @cached_property
    def install(self) -> str:
        """The install that got furthest, and of those the one probed last."""

        def progress(record: Record) -> tuple[bool, bool, bool, datetime, bool]:
            judged = record.probe in NEEDS and record.outcome.is_verdict
            return (
                judged,
                bool(record.engine or record.backend),
                record.probe != "resolve",
                record.instant,
                mended(record),
            )

        def mended(record: Record) -> bool:
            return record.install == "mended"

        return max(self.records, key=progress).install or ""

    @property
    def query(self) -> Query:
        """Matches the records of ``install``."""
        return {**self.platform.query, **exactly(install=self.install)}

    @cached_property
    def servers(self) -> list[Server]:
        """Newest engine first."""
        served = (it for it in self.records if (it.install or "") == self.install and _is_of_server(it))
        found = [
            Server(engine, backend, grouped(records, lambda record: record.probe))
            for (engine, backend), records in grouped(served, lambda r: (r.engine or "", r.backend or "")).items()
        ]
        found.sort(key=lambda server: backend_order(server.backend))
        return sorted(found, key=lambda server: server.engine, reverse=True)

    @property
    def default(self) -> Server | None:
        """The server that the release starts when given no flag, if it was probed."""
        return next((server for server in self.servers if server.is_default), None)

    @property
    def reference(self) -> Server | None:
        """guiderail's server. Of several, one that ran feature cases, and on the default engine."""
        engine = self.default.engine if self.default else None
        found = (server for server in self.servers if server.backend == REFERENCE)
        return min(found, key=lambda server: (not server.cases, server.engine != engine), default=None)


def _was_tried(record: Record) -> bool:
    """Whether a record makes its release a subject. What was only surveyed does not, nor does a GPU that is missing."""
    if record.evidence == Evidence.HARDWARE and record.outcome == Outcome.NOT_RUN:
        return False
    return record.probe not in ("resolve", "kernels") or record.install == "mended" or bool(record.build)


def subjects(records: Sequence[Record]) -> list[Subject]:
    """Whatever was installed or served: the most probed official platform first, and newest release first in each."""
    places = grouped(records, lambda record: (record.vllm, Platform.of(record)))
    for (vllm, platform), own in list(places.items()):
        if platform != platform.installed:
            own += (it for it in places.get((vllm, platform.installed), ()) if not _is_of_server(it))
    lent = {(vllm, platform.installed) for vllm, platform in places if platform != platform.installed}
    found = [
        Subject(*place, own)
        for place, own in places.items()
        if any(map(_was_tried, own)) and (place not in lent or any(map(_is_of_server, own)))
    ]
    sizes = Counter(subject.platform.family for subject in found if subject.servers)
    found.sort(key=lambda subject: version_order(subject.vllm), reverse=True)
    return sorted(found, key=lambda it: (bool(it.platform.build), -sizes[it.platform.family], it.platform.family))


def without_calibration(found: Sequence[Subject]) -> list[Subject]:
    """The subjects less the stand-in's runs on the emulated worker's vocabulary, which are only for comparing."""
    twins = {(it.vllm, replace(it.platform, worker="")) for it in found if it.platform.worker == Evidence.EMULATED}
    return [it for it in found if not (is_cut(it.platform.model) and (it.vllm, it.platform) in twins)]


def main_line(found: Sequence[Subject]) -> list[Subject]:
    """The subjects on the first platform, about which the headline and the findings speak."""
    return [subject for subject in found if subject.platform == found[0].platform]
