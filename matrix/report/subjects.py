"""Records grouped as a reader thinks of them: a release on a platform, and the servers started there."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property

from ..records import FAILURES, NO_VERDICT, Record, version_order
from . import marks
from .grid import ANY, Cell, Query, exactly, grouped, worker

REFERENCE = "guiderail"
UNLISTED = "other"
"""The feature of a case that this guidecheck's corpus does not have."""
NEEDS = {"regex": "regex", "json": "JSON", "cfg": "CFG", "choice": "choice"}
INSTALL_PROBES = ("resolve", "install", "import")
_BACKEND_ORDER = ("auto", "xgrammar", "guidance", "outlines", "lm-format-enforcer")


def backend_order(name: str) -> tuple[bool, int, str]:
    """A sort key: vLLM's backends in a fixed order, any others, then the reference."""
    return name == REFERENCE, _BACKEND_ORDER.index(name) if name in _BACKEND_ORDER else len(_BACKEND_ORDER), name


def field_family(name: str) -> str:
    """``guided_regex`` is of ``guided_*``, and ``structured_outputs.regex`` of ``structured_outputs``."""
    return "guided_*" if name.startswith("guided_") else name.split(".")[0]


@dataclass(frozen=True, order=True)
class Platform:
    """Where a release ran. ``build`` is empty for the official release, and ``worker`` for the stand-in."""

    build: str
    worker: str
    vendor: str
    gpu_arch: str
    cpu_arch: str
    python: str

    @classmethod
    def of(cls, record: Record) -> "Platform":
        """The platform of a record."""
        axes = (record.vendor, record.gpu_arch or "", record.cpu_arch or "", record.python or "")
        return _platform(record.build or "", worker(record), *axes)

    @cached_property
    def label(self) -> str:
        """Such as ``cuda, x86_64, Python 3.11``."""
        parts = [self.vendor, self.gpu_arch, self.cpu_arch, self.python and f"Python {self.python}"]
        parts += [self.worker and "on hardware", self.build and f"not the official release: {self.build}"]
        return ", ".join(filter(None, parts))

    @property
    def query(self) -> Query:
        """Matches this platform's records."""
        return exactly(**asdict(self))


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
        return ", ".join(sorted({field_family(name) for name in used if isinstance(name, str)}))

    @property
    def records(self) -> list[Record]:
        """All of this server's records."""
        return [record for records in self.probes.values() for record in records]

    @cached_property
    def cases(self) -> dict[str, str]:
        """The outcome of each conformance case."""
        records = self.probes.get("conformance", ())
        return {name: case["outcome"] for record in records for name, case in record.cases.items()}

    def by_feature(self, feature_of: Mapping[str, str]) -> dict[str, list[str]]:
        """The outcomes of each feature's cases."""
        found: dict[str, list[str]] = {}
        for name, outcome in self.cases.items():
            found.setdefault(feature_of.get(name, UNLISTED), []).append(outcome)
        return found

    @cached_property
    def evidence(self) -> str:
        """The weakest level among this server's records."""
        return marks.weakest(self.records)

    @property
    def environment(self) -> str | None:
        """The id of the environment in which this server was last probed."""
        return max(((it.date, it.environment) for it in self.records if it.environment), default=("", None))[1]

    def cell(self, probe: str, variants: Sequence[str | None] | None = None) -> Cell | None:
        """The cell for a probe. If it never ran because the server did not start, the cell says that."""
        found = [record for record in self.probes.get(probe, ()) if variants is None or record.variant in variants]
        down = [record for record in self.probes.get("serve", ()) if record.outcome != "pass"]
        if down and probe in NEEDS and all(record.outcome in NO_VERDICT for record in found):
            mark = marks.of_records(down)
            mark = replace(mark, word="no start") if mark.outcome in FAILURES else mark
            return Cell(mark, {"probe": ("serve",), "variant": ANY})
        return Cell(marks.of_records(found)) if found else None


@dataclass(frozen=True)
class Subject:
    """A release on a platform. ``records`` has every install's, and ``servers`` only those of ``install``."""

    vllm: str
    platform: Platform
    records: list[Record]

    @cached_property
    def install(self) -> str:
        """The install that got furthest, and of those the one probed last."""

        def progress(record: Record) -> tuple[bool, bool, bool, str, bool]:
            judged = record.probe in NEEDS and record.outcome not in NO_VERDICT
            return judged, bool(record.engine or record.backend), record.probe != "resolve", record.date, mended(record)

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
        served = (
            record
            for record in self.records
            if (record.install or "") == self.install
            and record.probe not in INSTALL_PROBES
            and (record.engine or record.backend or record.probe in NEEDS)
        )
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

    def _steps(self, install: str) -> list[Record]:
        return [
            record
            for record in self.records
            if (record.install or "") == install
            and (record.probe in INSTALL_PROBES or (record.probe == "serve" and record.data.get("default") is True))
        ]

    @cached_property
    def install_cell(self) -> Cell | None:
        """Whether the plain install works, and if not, whether the known mends help."""
        steps = self._steps("today") or self._steps(self.install)
        if not steps:
            return None
        mark = marks.of_records(steps)
        works = any(record.outcome == "pass" for server in self.servers for record in server.probes.get("serve", ()))
        if not self.servers:  # no server was asked for, so the imports are all that there is to go by
            own = self._steps(self.install)
            works = any(record.probe == "import" for record in own) and marks.of_records(own).outcome not in FAILURES
        if self.install not in ("today", "") and works:
            word = "needs mends" if mark.outcome in FAILURES and self.install == "mended" else self.install
            mark = replace(mark, state="mended", word=word)
        elif mark.outcome == "pass":
            mark = replace(mark, word="plain" if steps[0].install == "today" else self.install or "as given")
        elif mark.outcome in FAILURES and not works:
            mark = replace(mark, state="fails", word=mark.outcome)
        return Cell(mark, {"probe": (*INSTALL_PROBES, "serve"), "install": ANY, "engine": ANY, "backend": ANY})


def _was_tried(record: Record) -> bool:
    """Whether a record makes its release a subject. What was only surveyed does not, nor does a GPU that is missing."""
    if record.evidence == "hardware" and record.outcome == "not-run":
        return False
    return record.probe not in ("resolve", "kernels") or record.install == "mended" or bool(record.build)


def subjects(records: Sequence[Record]) -> list[Subject]:
    """Whatever was installed or served: the most probed official platform first, and newest release first in each."""
    found = [
        Subject(vllm, platform, own)
        for (vllm, platform), own in grouped(records, lambda record: (record.vllm, Platform.of(record))).items()
        if any(map(_was_tried, own))
    ]
    sizes = Counter(subject.platform for subject in found if subject.servers)
    found.sort(key=lambda subject: version_order(subject.vllm), reverse=True)
    return sorted(found, key=lambda item: (bool(item.platform.build), -sizes[item.platform], item.platform))


def main_line(found: Sequence[Subject]) -> list[Subject]:
    """The subjects on the first platform, about which the headline and the findings speak."""
    return [subject for subject in found if subject.platform == found[0].platform]
