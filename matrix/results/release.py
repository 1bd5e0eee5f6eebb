"""The matrix's records, boiled down to what advice needs. Substitute builds are kept apart, and no other counts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..constraints.fields import family_label
from ..deployment import REFERENCE, USUAL_PARSERS, is_cut
from ..outcomes import Evidence, Outcome, worst
from ..probe_table import Probe, Trait, main_outcome
from ..records import Record, merge
from .subjects import is_substitute

SILENT = (Outcome.LEAKS, Outcome.IGNORED, Outcome.CRASH)
"""The outcomes of a conformance case that a client cannot guard against."""
_PROBES = ("serve", "regex", "json", "cfg", "choice", "malformed", "other-fields", "serving")
_PLACE = ("engine", "backend", "vendor", "cpu_arch", "python", "install", "evidence", "gpu_arch", "model")
_NOT_REQUESTS = ("serve", "offline", "logits-processor")
PINNED = ("outlines", "outlines-core", "xgrammar", "llguidance", "lm-format-enforcer", "transformers")
_MAX_DETAIL = 200
_SAID: dict[str, str] = {
    Probe.TOOLS: "forced tool calls with the {} parser",
    Probe.REASONING: "reasoning with the {} parser",
    Probe.SPECULATION: "{} speculation",
}


def _said(probe: str, names: Sequence[str]) -> str:
    """Some parsers or ways to speculate in words: the commonest by name, and the rest by number."""
    first = min(names, key=[*USUAL_PARSERS.get(probe, ()), *names].index)
    return _SAID[probe].format(first) + f" and {len(names) - 1} more" * (len(names) > 1)


@dataclass
class Server:
    """One engine and backend of one install. ``gpu_arch`` is set only for a run on hardware."""

    engine: str
    backend: str
    vendor: str
    cpu_arch: str
    python: str
    install: str
    evidence: Evidence
    gpu_arch: str = ""
    model: str = ""
    default: bool = False
    environment: str = ""
    env: dict[str, str] = field(default_factory=dict)
    request_field: str = ""
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    """By ``probe`` or ``probe/variant``."""
    cases: dict[str, list[int]] = field(default_factory=dict)
    """For each kind of constraint, how many conformance cases ran, passed and failed silently."""
    faults: dict[str, Outcome] = field(default_factory=dict)
    """The worst outcome of each feature of the corpus that did not wholly pass."""
    whole_corpus: bool = False
    uses: dict[str, Outcome] = field(default_factory=dict)
    """The main cases of ``tools/PARSER``, ``reasoning/PARSER`` and ``speculation/WAY``."""
    lapses: dict[str, str] = field(default_factory=dict)
    """For each of those whose main cases pass, the other cases that fail."""

    def of(self, prefix: str) -> list[Outcome]:
        """The outcomes of a probe (``cfg``), or of some of its variants (``cfg/lark``)."""
        variant = f"{prefix}/"
        return [outcome for name, outcome in self.outcomes.items() if name == prefix or name.startswith(variant)]

    @property
    def risks(self) -> str:
        """The probes that failed silently or killed the server, apart from sending another era's fields."""
        failed = {name: outcome for name, outcome in self.outcomes.items() if outcome in SILENT}
        return ", ".join(f"{name} ({outcome})" for name, outcome in failed.items() if "other-fields" not in name)

    @property
    def ignored_fields(self) -> str:
        """The family of request fields that gets HTTP 200 and no constraint, if one does."""
        names = [
            name for name, outcome in self.outcomes.items() if outcome == Outcome.IGNORED and "other-fields/" in name
        ]
        return family_label(names[0].partition("/")[2]) if names else ""


@dataclass
class Release:
    """What is known of one release."""

    name: str
    requires: list[str] = field(default_factory=list)
    pins: dict[str, str] = field(default_factory=dict)
    """What resolved on its release day."""
    blockers: dict[str, str] = field(default_factory=dict)
    """By ``cpu_arch/python``, what stops a plain install from resolving today. Empty where nothing does."""
    kernels: dict[str, list[str]] = field(default_factory=dict)
    """By ``gpu_arch/variant/cpu_arch``: the outcome, then the least driver for a pass or the reason for another."""
    rocm_resolve: list[str] = field(default_factory=list)
    """The outcome and the reason, if its ROCm requirements were not seen to resolve today."""
    servers: list[Server] = field(default_factory=list)
    substitutes: list[Server] = field(default_factory=list)
    """The servers of ROCm and CPU substitute builds."""
    crashes: dict[str, list[str]] = field(default_factory=dict)
    """By backend, each ``probe/variant`` or ``probe/case`` whose request killed a server."""
    environments: dict[str, dict[str, Any]] = field(default_factory=dict)

    def kernel(self, gpu_arch: str, variant: str, cpu_arch: str) -> list[str] | None:
        """One ``kernels`` verdict, if there is one."""
        return self.kernels.get(f"{gpu_arch}/{variant}/{cpu_arch}") or self.kernels.get(f"{gpu_arch}/{variant}/")

    def cost_of(self, backend: str) -> str:
        """What works on the default backend and fails on this one, as a sentence. Empty if nothing is known to."""
        usual = next((server for server in self.working() if server.default), None)
        for other in (it for it in self.working() if usual and (it.engine, it.backend) == (usual.engine, backend)):
            broken: dict[tuple[str, Outcome], list[str]] = {}
            for name, outcome in other.uses.items():
                if outcome.is_fault and usual and usual.uses.get(name) == Outcome.PASS:
                    probe, _, which = name.partition("/")
                    broken.setdefault((probe, outcome), []).append(which)
            lost = [f"{_said(probe, names)} ({outcome})" for (probe, outcome), names in broken.items()]
            return f"On vLLM {self.name}, the {backend} backend breaks {', '.join(lost)}." if lost else ""
        return ""

    def working(self) -> list[Server]:
        """The servers that started, those of a plain install and the default one first."""
        started = [server for server in self.servers if server.outcomes.get("serve") == Outcome.PASS]
        return sorted(started, key=lambda server: (server.install != "today", not server.default))


def _slim(environment: Mapping[str, Any]) -> dict[str, Any]:
    kept = ("python", "requirements", "overrides", "exclude_newer", "stubs", "mends")
    packages = environment.get("packages", {})
    tested = {name: packages[name] for name in sorted(PINNED) if name in packages}
    return {**{name: environment[name] for name in kept if environment.get(name)}, "packages": tested}


def _count_cases(server: Server, record: Record, corpus: Mapping[str, tuple[str, str]]) -> None:
    server.whole_corpus = record.data.get("scope") == "full"
    for case, result in sorted(record.cases.items()):
        if case not in corpus or not result["outcome"].is_verdict:
            continue
        (kind, feature), outcome = corpus[case], result["outcome"]
        ran, passed, silent = server.cases.get(kind, (0, 0, 0))
        server.cases[kind] = [ran + 1, passed + (outcome == Outcome.PASS), silent + (outcome in SILENT)]
        if outcome != Outcome.PASS and kind == "json":
            server.faults[feature] = worst([outcome, server.faults.get(feature, outcome)])


def _add_use(server: Server, record: Record) -> None:
    which = record.variant if record.probe == Probe.SPECULATION else record.tool_parser or record.reasoning_parser
    outcome, name = main_outcome(record.probe, record.cases, record.outcome), f"{record.probe}/{which}"
    if outcome.is_verdict and (record.probe == Probe.SPECULATION or not record.variant):
        server.uses[name] = outcome
        failed = [f"{case} ({it['outcome']})" for case, it in sorted(record.cases.items()) if it["outcome"].is_fault]
        if failed and outcome == Outcome.PASS:
            server.lapses[name] = ", ".join(failed)


def _add_served(servers: list[Server], record: Record, corpus: Mapping[str, tuple[str, str]]) -> None:
    place: dict[str, Any] = {name: getattr(record, name) or "" for name in _PLACE}
    server = next((item for item in servers if place.items() <= vars(item).items()), None)
    if server is None:
        servers.append(server := Server(**place))
    if record.probe in Probe.having(Trait.FEATURE):
        _add_use(server, record)
        return
    if record.probe == "conformance":
        _count_cases(server, record, corpus)
        return
    server.outcomes["/".join(filter(None, (record.probe, record.variant)))] = record.outcome
    if record.probe == "serve":
        server.default, server.environment = record.data.get("default") is True, record.environment or ""
        server.env = {name: str(value) for name, value in record.data.get("env", {}).items()}
    elif record.probe == "regex":
        server.request_field = str(record.data.get("field", server.request_field))


def _add_worker_fault(release: Release, record: Record) -> None:
    """What only the release's own worker gets wrong lies past the backend, so it holds for each of them."""
    name = f"{record.probe}/{record.variant}"
    for server in (it for it in release.servers if it.engine == record.engine and not it.gpu_arch):
        for outcomes in (server.uses, server.outcomes):
            if outcomes.get(name) == Outcome.PASS:
                outcomes[name] = record.outcome


def _add_crashes(release: Release, record: Record) -> None:
    parts = [case for case, result in record.cases.items() if result["outcome"] == Outcome.CRASH]
    if not parts and record.outcome == Outcome.CRASH:
        parts = [record.variant or ""]
    if parts and record.backend and record.probe not in _NOT_REQUESTS:
        names = {f"{record.probe}/{part}" for part in parts}
        release.crashes[record.backend] = sorted(names.union(release.crashes.get(record.backend, ())))


def _add_surveyed(release: Release, record: Record) -> None:
    if record.probe == "kernels":
        said = str(record.data.get("driver", "")) if record.outcome == Outcome.PASS else record.detail[:_MAX_DETAIL]
        release.kernels[f"{record.gpu_arch}/{record.variant}/{record.cpu_arch or ''}"] = [record.outcome, said]
    elif (record.vendor, record.install) == ("rocm", "today") and record.outcome != Outcome.PASS:
        release.rocm_resolve = [record.outcome, record.detail[:_MAX_DETAIL]]
    elif record.vendor == "cuda":
        if "requires" in record.data:
            release.requires = [item for item in record.data["requires"] if "extra ==" not in item]
        if record.data.get("pins") and record.install == "release-day":
            release.pins = dict(record.data["pins"])
        if record.install == "today" and record.outcome.is_verdict:
            blocker = str(record.data.get("blocker", "a conflict")) if record.outcome.is_fault else ""
            release.blockers[f"{record.cpu_arch}/{record.python}"] = blocker


def _of_working_installs(records: list[Record]) -> list[Record]:
    """The records less what an install served before it broke, or before the plain one worked again."""

    def cell(record: Record) -> tuple[str | None, ...]:
        return record.vllm, record.vendor, record.cpu_arch, record.python, record.build

    starts = [it for it in records if (it.probe, it.outcome, it.evidence) == ("serve", Outcome.PASS, Evidence.SERVED)]
    latest = {cell(record): record.install for record in sorted(starts, key=lambda record: record.instant)}
    given_up = {(cell(record), record.install) for record in starts if record.install != latest[cell(record)]}
    return [it for it in records if it.evidence != Evidence.SERVED or (cell(it), it.install) not in given_up]


def summarise(
    records: Iterable[Record], environments: Mapping[str, Mapping[str, Any]] | None = None
) -> dict[str, Release]:
    """Each release that has records, oldest first. ``environments`` gives those that the records name, by id."""
    from ..constraints.corpus import load

    corpus = {case.id: (case.constraint.kind.value, case.feature) for case in load()}
    releases: dict[str, Release] = {}
    counted = [it for it in merge(records) if (not it.build or is_substitute(it.build)) and it.backend != REFERENCE]
    for record in counted:
        _add_crashes(releases.setdefault(record.vllm, Release(record.vllm)), record)
    for record in _of_working_installs(counted):
        release = releases[record.vllm]
        if record.probe in ("resolve", "kernels"):
            if record.outcome.ran and not record.build:
                _add_surveyed(release, record)
        elif (
            record.probe in (*_PROBES, *Probe.having(Trait.FEATURE), "conformance")
            and record.evidence
            in (
                Evidence.SERVED,
                Evidence.HARDWARE,
            )
            and not is_cut(record.model)
        ):
            _add_served(release.substitutes if record.build else release.servers, record, corpus)
    for record in counted:
        if record.evidence == Evidence.EMULATED and record.outcome.is_fault and not record.build:
            _add_worker_fault(releases[record.vllm], record)
    for release in releases.values():
        for name in sorted({server.environment for server in release.working()} & set(environments or ())):
            release.environments[name] = _slim((environments or {})[name])
    return releases
