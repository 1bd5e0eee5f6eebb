"""What the records say of one server: an engine and a backend, in one install of a release."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

from ..constraints import corpus
from ..constraints.fields import family_label
from ..deployment import BACKENDS, REFERENCE
from ..outcomes import Evidence, Outcome, weakest, worst
from ..probe_table import PARSER_FIELD, Probe, Trait, main_outcome
from ..records import Record
from ..util.grouping import grouped
from .platform import NEEDS, Platform
from .queries import Query, exactly

UNLISTED = "other"
"""The feature of a case that this guidecheck's corpus does not have."""
NOT_REQUESTS = (Probe.SERVE, *Probe.having(Trait.OFFLINE))
"""The probes whose crash is not a server that a request killed."""
_FEATURES = Probe.having(Trait.FEATURE)
_NOT_CHECKS = (*NOT_REQUESTS, *Probe.having(Trait.CORPUS), Probe.WORKER)


def backend_order(name: str) -> tuple[bool, int, str]:
    """A sort key for tables: vLLM's backends in a fixed order, any others, then the reference."""
    return name == REFERENCE, BACKENDS.index(name) if name in BACKENDS else len(BACKENDS), name


def variant_name(record: Record) -> str:
    """What tells a server's records of one probe apart."""
    parsers = (record.tool_parser, record.reasoning_parser) if record.probe in PARSER_FIELD else ()
    return " ".join(filter(None, (*parsers, record.variant)))


def killers(record: Record) -> list[str]:
    """Each ``probe/case`` of a record, or else its ``probe/variant``, whose request killed the server."""
    if record.outcome != Outcome.CRASH or record.probe in NOT_REQUESTS:
        return []
    cases = [case for case, result in record.cases.items() if result["outcome"] == Outcome.CRASH]
    return [f"{record.probe}/{part}" for part in cases or [record.variant or ""]]


def _check_name(record: Record) -> str:
    parser = getattr(record, PARSER_FIELD[record.probe]) if record.probe in PARSER_FIELD else None
    return "/".join(filter(None, (record.probe, parser, record.variant)))


def _main_outcome(record: Record) -> Outcome:
    is_use = record.probe in _FEATURES
    return main_outcome(record.probe, record.cases, record.outcome) if is_use else record.outcome


@dataclass(frozen=True)
class ServerResults:
    """One engine and backend of a subject, with its records by probe."""

    platform: Platform
    install: str
    engine: str
    backend: str
    probes: dict[str, list[Record]]
    worker_faults: Mapping[str, Outcome] = field(default_factory=dict)
    """The checks that the release's own worker failed. They overrule the stand-in's pass."""

    @property
    def name(self) -> str:
        """Such as ``V1 xgrammar``."""
        return f"{self.engine} {self.backend}".strip() or "default"

    @property
    def title(self) -> str:
        """Its backend, with its part in a comparison."""
        return self.backend + (" (default)" if self.is_default else " (reference)" if self.is_reference else "")

    @property
    def label(self) -> str:
        """Its title, with its engine."""
        return f"{self.engine} {self.title}".strip()

    @property
    def query(self) -> Query:
        """Matches this server's records among its subject's."""
        return exactly(engine=self.engine, backend=self.backend)

    @property
    def records(self) -> list[Record]:
        """All of this server's records."""
        return [record for records in self.probes.values() for record in records]

    @cached_property
    def is_default(self) -> bool:
        """Whether this is what the release starts when given no flag."""
        return any(record.data.get("default") is True for record in self.probes.get(Probe.SERVE, ()))

    @property
    def is_reference(self) -> bool:
        """Whether guiderail made its masks."""
        return self.backend == REFERENCE

    @cached_property
    def started(self) -> bool:
        """Whether it came up."""
        return any(record.outcome == Outcome.PASS for record in self.probes.get(Probe.SERVE, ()))

    @cached_property
    def evidence(self) -> Evidence:
        """The weakest level among this server's records."""
        return weakest(record.evidence for record in self.records)

    @cached_property
    def environment(self) -> str | None:
        """The id of the environment in which this server was last probed."""
        dated = [(it.instant, it.environment) for it in self.records if it.environment]
        return max(dated)[1] if dated else None

    @property
    def variables(self) -> dict[str, str]:
        """The environment variables with which it was started."""
        given = (record.data.get("env", {}) for record in self.probes.get(Probe.SERVE, ()))
        return {name: str(value) for env in given for name, value in env.items()}

    @cached_property
    def fields(self) -> str:
        """The request fields that carried the constraints."""
        used = (record.data.get("field") for need in NEEDS for record in self.probes.get(need, ()))
        return ", ".join(sorted({family_label(name) for name in used if isinstance(name, str)}))

    @property
    def ignored_fields(self) -> list[str]:
        """The families of request fields that get HTTP 200 and no constraint."""
        tried = self.probes.get(Probe.OTHER_FIELDS, ())
        return sorted({family_label(record.variant or "") for record in tried if record.outcome.is_silent})

    @cached_property
    def checks(self) -> dict[str, Record]:
        """By a name such as ``cfg/lark/chat`` or ``tools/hermes``, each record that advice can rest on."""
        return {_check_name(record): record for record in self.records if record.probe not in _NOT_CHECKS}

    @cached_property
    def outcomes(self) -> dict[str, Outcome]:
        """The outcome of each of ``checks``. For tool calls, reasoning and speculation, that of the main cases."""
        own = {name: _main_outcome(record) for name, record in self.checks.items()}
        return own | {name: fault for name, fault in self.worker_faults.items() if own.get(name) == Outcome.PASS}

    @cached_property
    def _under(self) -> dict[str, dict[str, Outcome]]:
        found: dict[str, dict[str, Outcome]] = {}
        for name, outcome in self.outcomes.items():
            for prefix in accumulate(name.split("/"), lambda start, part: f"{start}/{part}"):
                found.setdefault(prefix, {})[name] = outcome
        return found

    def under(self, prefix: str) -> dict[str, Outcome]:
        """By name, the outcomes of a probe (``cfg``), or of some of its variants (``cfg/lark``)."""
        return self._under.get(prefix, {})

    def of(self, prefix: str) -> list[Outcome]:
        """The outcomes ``under`` a prefix."""
        return list(self.under(prefix).values())

    def lapses(self, check: str) -> str:
        """The cases of one check that fail."""
        cases = sorted(self.checks[check].cases.items()) if check in self.checks else []
        return ", ".join(f"{case} ({it['outcome']})" for case, it in cases if it["outcome"].is_fault)

    @cached_property
    def risks(self) -> str:
        """The requests that failed silently or killed the server, with no parser and in the release's own fields."""
        return ", ".join(
            f"{name} ({outcome})"
            for name, outcome in self.outcomes.items()
            if (outcome.is_silent or outcome == Outcome.CRASH)
            and self.checks[name].probe not in (Probe.OTHER_FIELDS, *_FEATURES)
        )

    @cached_property
    def cases(self) -> dict[str, Outcome]:
        """The outcome of each conformance case."""
        records = self.probes.get(Probe.CONFORMANCE, ())
        return {name: case["outcome"] for record in records for name, case in record.cases.items()}

    @property
    def whole_corpus(self) -> bool:
        """Whether every conformance case was run."""
        return any(record.data.get("scope") == "full" for record in self.probes.get(Probe.CONFORMANCE, ()))

    @cached_property
    def _cases_by_kind(self) -> dict[str, list[str]]:
        ran = grouped((it for it in corpus.load() if it.id in self.cases), lambda case: str(case.constraint.kind))
        return {kind: [case.id for case in own] for kind, own in ran.items()}

    def cases_of(self, kinds: Iterable[str]) -> dict[str, Outcome]:
        """The outcomes of the conformance cases of some kinds of constraint."""
        return {name: self.cases[name] for kind in kinds for name in self._cases_by_kind.get(kind, ())}

    def by_feature(self, feature_of: Mapping[str, str]) -> dict[str, list[Outcome]]:
        """The outcomes of each feature's cases."""
        found: dict[str, list[Outcome]] = {}
        for name, outcome in self.cases.items():
            found.setdefault(feature_of.get(name, UNLISTED), []).append(outcome)
        return found

    @cached_property
    def faults(self) -> dict[str, Outcome]:
        """The worst outcome of each feature of the corpus that has a fault."""
        found = {name: worst(outcomes) for name, outcomes in self.by_feature(corpus.features()).items()}
        return {name: outcome for name, outcome in found.items() if outcome.is_fault}
