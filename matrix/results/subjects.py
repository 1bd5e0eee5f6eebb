"""Records grouped as a reader thinks of them: a release on a platform, and the servers started there."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import filterfalse

from ..deployment import is_cut
from ..outcomes import Evidence, Outcome
from ..probe_table import Probe, Trait
from ..records import Record, version_order
from ..util.grouping import grouped
from .platform import NEEDS, Platform, is_of_server
from .profiles import is_of_profile
from .queries import Query, exactly
from .server import ServerResults, backend_order

_SURVEYED = Probe.having(Trait.SURVEY)


@dataclass(frozen=True)
class Subject:
    """A release on a platform. ``records`` has every install's, and ``servers`` only those of ``install``."""

    vllm: str
    platform: Platform
    records: list[Record]

    @cached_property
    def install(self) -> str:
        """The install that speaks for the release: the one that got furthest, and of those the one probed last."""

        def progress(record: Record) -> tuple[bool, bool, bool, datetime, bool]:
            judged = record.probe in NEEDS and record.outcome.is_verdict
            return (
                judged,
                bool(record.engine or record.backend),
                record.probe != Probe.RESOLVE,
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
    def servers(self) -> list[ServerResults]:
        """Newest engine first."""
        served = (it for it in self.records if (it.install or "") == self.install and is_of_server(it))
        found = [
            ServerResults(self.platform, self.install, engine, backend, grouped(records, lambda record: record.probe))
            for (engine, backend), records in grouped(served, lambda r: (r.engine or "", r.backend or "")).items()
        ]
        found.sort(key=lambda server: backend_order(server.backend))
        return sorted(found, key=lambda server: server.engine, reverse=True)

    @property
    def default(self) -> ServerResults | None:
        """The server that the release starts when given no flag, if it was probed."""
        return next((server for server in self.servers if server.is_default), None)

    @property
    def reference(self) -> ServerResults | None:
        """guiderail's server. Of several, one that ran feature cases, and on the default engine."""
        engine = self.default.engine if self.default else None
        found = (server for server in self.servers if server.is_reference)
        return min(found, key=lambda server: (not server.cases, server.engine != engine), default=None)


def was_tried(record: Record) -> bool:
    """Whether a record makes its release a subject. What was only surveyed does not, nor does a GPU that is missing."""
    if record.evidence == Evidence.HARDWARE and record.outcome == Outcome.NOT_RUN:
        return False
    return record.probe not in _SURVEYED or record.install == "mended" or bool(record.build)


def subjects(records: Sequence[Record]) -> list[Subject]:
    """Whatever was installed or served: the most probed official platform first, and newest release first in each."""
    places = grouped(filterfalse(is_of_profile, records), lambda record: (record.vllm, Platform.of(record)))
    for (vllm, platform), own in list(places.items()):
        if platform != platform.installed:
            own += (it for it in places.get((vllm, platform.installed), ()) if not is_of_server(it))
    lent = {(vllm, platform.installed) for vllm, platform in places if platform != platform.installed}
    found = [
        Subject(*place, own)
        for place, own in places.items()
        if any(map(was_tried, own)) and (place not in lent or any(map(is_of_server, own)))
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
