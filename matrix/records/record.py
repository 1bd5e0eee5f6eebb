"""One verdict, as it is stored."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from ..deployment import Frontend, Setup, Worker
from ..outcomes import Evidence, Grade, Outcome
from .compact import pack_cases

FORMAT = 3
SCHEMA_PATH = Path(__file__).with_name("record.schema.json")
SCHEMA: dict[str, Any] = json.loads(SCHEMA_PATH.read_text(encoding="utf-8"))
KEY_FIELDS = (
    "vllm", "vendor", "cpu_arch", "python", "gpu_arch", "build", "install", "engine", "backend", "probe", "variant",
    "model", "tool_parser", "reasoning_parser", "speculation", "frontend", "profile",
)  # fmt: skip
"""With ``flags`` and ``worker``, these identify a record."""
_ALWAYS_WRITTEN = frozenset(SCHEMA["required"])

Key = tuple[str, ...]


def now() -> str:
    """The time as records give it: to the millisecond, since the newer of two records wins."""
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def instant_of(date: str) -> datetime:
    """The moment that a stored date names. One with no zone is in UTC."""
    moment = datetime.fromisoformat(date)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def grade_of(result: Mapping[str, Any]) -> Grade | None:
    """How much a stored case matters, if it failed. One with no grade gets the worst that its outcome allows."""
    return Grade(result["grade"]) if result.get("grade") else Grade.assumed(Outcome(result["outcome"]))


@dataclass(frozen=True, kw_only=True)
class Record:
    """One verdict. The schema describes each field; ``extra`` keeps those that a later release added."""

    vllm: str
    vendor: str
    gpu_arch: str | None = None
    cpu_arch: str | None = None
    python: str | None = None
    build: str | None = None
    install: str | None = None
    runner: str | None = None
    engine: str | None = None
    backend: str | None = None
    frontend: str = Frontend.PYTHON
    profile: str | None = None
    model: str | None = None
    tool_parser: str | None = None
    reasoning_parser: str | None = None
    speculation: str | None = None
    flags: tuple[str, ...] = ()
    probe: str
    variant: str | None = None
    outcome: Outcome
    evidence: Evidence
    detail: str = ""
    log: str | None = None
    date: str = field(default_factory=now)
    environment: str | None = None
    fingerprint: str | None = None
    probes_version: str | None = None
    data: dict[str, Any] = field(default_factory=dict)
    extra: dict[str, Any] = field(default_factory=dict)

    @property
    def setup(self) -> Setup:
        """How its server was started."""
        named = {name: getattr(self, name) for name in ("profile", "tool_parser", "reasoning_parser", "speculation")}
        worker = next((it for it in Worker if it.evidence == self.evidence), Worker.STANDIN)
        engine, backend, frontend = self.engine or "", self.backend or "", Frontend(self.frontend)
        return Setup(engine, backend, self.flags, self.model, worker, frontend=frontend, **named)

    @property
    def worker(self) -> str:
        """What keeps the results of the release's own worker apart from the stand-in's."""
        return self.evidence.value if self.evidence in (Evidence.EMULATED, Evidence.HARDWARE) else ""

    @cached_property
    def key(self) -> Key:
        """What identifies the record for resume, merge and diff."""
        return (*(getattr(self, name) or "" for name in KEY_FIELDS), "\0".join(self.flags), self.worker)

    @cached_property
    def instant(self) -> datetime:
        """When it was made."""
        return instant_of(self.date)

    @cached_property
    def cases(self) -> dict[str, dict[str, Any]]:
        """For a record of many cases, each one's ``outcome`` and, where it did not pass, its ``detail``."""
        passed = {case: {"outcome": Outcome.PASS} for case in self.data.get("passed", ())}
        others = self.data.get("others", {}).items()
        return passed | {case: {**result, "outcome": Outcome(result["outcome"])} for case, result in others}

    @property
    def origins(self) -> list[dict[str, Any]]:
        """Each run that this record rests on: its date, probes' version, environment and log."""
        own = {name: value for name in ORIGIN_FIELDS if (value := getattr(self, name))}
        return self.data.get("runs") or [own | {name: self.data[name] for name in self.data.keys() & {"seconds"}}]

    @cached_property
    def case_origins(self) -> dict[str, dict[str, Any]]:
        """For each case, the run that gave its result."""
        found: dict[str, dict[str, Any]] = {}
        for run in sorted(self.origins, key=lambda run: "cases" in run):
            origin = {name: value for name, value in run.items() if name != "cases"}
            found |= dict.fromkeys(run.get("cases", self.cases), origin)
        return {case: found[case] for case in self.cases}

    def files(self, kind: str) -> list[str]:
        """Every ``log``, or every ``environment``, that the record names."""
        named = (getattr(self, kind), *(run.get(kind) for run in self.data.get("runs", ())))
        return list(dict.fromkeys(filter(None, named)))

    def renamed(self, kind: str, names: dict[str, str | None]) -> "Record":
        """The record with other names for some of its files of that kind."""
        if all(names.get(name, name) == name for name in self.files(kind)):
            return self
        runs = [{**run, kind: names.get(run[kind], run[kind])} if kind in run else run for run in self.origins]
        own: dict[str, Any] = {kind: names.get(getattr(self, kind), getattr(self, kind))}
        return dataclasses.replace(self, data={**self.data, "runs": runs} if "runs" in self.data else self.data, **own)

    def to_dict(self) -> dict[str, Any]:
        """The record as JSON data."""
        own = {name: getattr(self, name) for name in FIELDS} | {"flags": list(self.flags)}
        kept = {name: value for name, value in own.items() if value or name in _ALWAYS_WRITTEN}
        return {"format": FORMAT, **kept, **self.extra}

    def to_line(self) -> str:
        """The record's line in a results file."""
        stored = self.to_dict()
        if self.data.get("others"):
            stored["data"] = {**self.data, "others": pack_cases(self.data["others"])}
        return json.dumps(stored, separators=(",", ":")) + "\n"


FIELDS = tuple(item.name for item in dataclasses.fields(Record) if item.name != "extra")
ORIGIN_FIELDS = ("date", "probes_version", "fingerprint", "runner", "environment", "log")
