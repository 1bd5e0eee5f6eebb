"""The results format: one record a line. ``record.schema.json`` publishes it and docs/results.md explains it."""

import dataclasses
import json
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

from .errors import UsageError
from .paths import PACKAGE
from .util.text import read_text

FORMAT = 1
RESULTS_NAME = "results.jsonl"
MAX_RESULTS_BYTES = 512 << 20
SCHEMA: dict[str, Any] = json.loads((PACKAGE / "record.schema.json").read_text(encoding="utf-8"))
EVIDENCE: tuple[str, ...] = tuple(SCHEMA["properties"]["evidence"]["enum"])
"""Weakest first."""
OUTCOMES: tuple[str, ...] = tuple(SCHEMA["$defs"]["outcome"]["enum"])
FAILURES = ("crash", "broken", "ignored", "leaks", "error", "timeout", "too-strict", "refused")
"""The outcomes that count against vLLM, worst first."""
NO_VERDICT = ("harness-error", "inconclusive", "not-run")
"""The outcomes that say nothing about vLLM."""
_SEVERITY = (*FAILURES, *NO_VERDICT, "pass", "absent")
_KEY_FIELDS = (
    "vllm", "vendor", "cpu_arch", "python", "gpu_arch", "build", "install", "engine", "backend", "probe", "variant",
)  # fmt: skip
_JSON_TYPES = {str: "string", type(None): "null", int: "integer", float: "number", dict: "object", list: "array"}
_Rule = tuple[Sequence[object] | None, list[str]]

Key = tuple[str, ...]


def now() -> str:
    """The time as records give it: to the millisecond, since the newer of two records wins."""
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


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
    probe: str
    variant: str | None = None
    outcome: str
    evidence: str
    detail: str = ""
    log: str | None = None
    date: str = field(default_factory=now)
    environment: str | None = None
    fingerprint: str | None = None
    data: dict[str, Any] = field(default_factory=dict)
    extra: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def key(self) -> Key:
        """What identifies the record for resume, merge and diff."""
        worker = "hardware" if self.evidence == "hardware" else ""
        return (*(getattr(self, name) or "" for name in _KEY_FIELDS), worker)

    @cached_property
    def cases(self) -> dict[str, dict[str, Any]]:
        """For a record of many cases, each one's ``outcome`` and, where it did not pass, its ``detail``."""
        passed = {case: {"outcome": "pass"} for case in self.data.get("passed", ())}
        return {**passed, **self.data.get("others", {})}

    def to_dict(self) -> dict[str, Any]:
        """The record as it is stored."""
        own = {name: getattr(self, name) for name in _FIELDS}
        kept = {name: value for name, value in own.items() if value or name in SCHEMA["required"]}
        return {"format": FORMAT, **kept, **self.extra}

    def to_line(self) -> str:
        """The record's line in a results file."""
        return json.dumps(self.to_dict(), separators=(",", ":")) + "\n"


_FIELDS = tuple(item.name for item in dataclasses.fields(Record) if item.name != "extra")


def worst(outcomes: Iterable[str]) -> str:
    """The outcome that stands for several: a pass only when nothing failed and nothing is unknown."""
    return min(outcomes, key=_SEVERITY.index, default="not-run")


@lru_cache(maxsize=1024)
def version_order(text: str) -> tuple[Version, str]:
    """A sort key for release names, with any that are not versions first."""
    try:
        return Version(text), text
    except InvalidVersion:
        return Version("0"), text


def _rules(properties: dict[str, Any]) -> dict[str, _Rule]:
    """Each property's allowed values and type names, where the schema limits them."""
    found = {}
    for name, rule in properties.items():
        kinds = rule.get("type", [])
        found[name] = (
            OUTCOMES if name == "outcome" else rule.get("enum"),
            [kinds] if isinstance(kinds, str) else kinds,
        )
    return found


_RULES = _rules(SCHEMA["properties"])
_DATA_RULES = _rules(SCHEMA["properties"]["data"]["properties"])


def _wrong_value(values: dict[str, Any], rules: dict[str, _Rule], prefix: str) -> str | None:
    for name, value in values.items():
        allowed, kinds = rules.get(name, (None, []))
        if allowed is not None and value not in allowed:
            return f"{prefix}{name} is {value!r}, not one of {', '.join(map(str, allowed))}"
        kind = _JSON_TYPES.get(type(value))
        if kinds and kind not in kinds and not (kind == "integer" and "number" in kinds):
            return f"{prefix}{name} must be of type {' or '.join(kinds)}"
    return None


def _fault(raw: dict[str, Any]) -> str | None:
    """What is wrong with a stored record. Reads the schema directly: a full validator is too slow for big files."""
    for name in SCHEMA["required"]:
        if name not in raw:
            return f"the field {name!r} is missing"
    if fault := _wrong_value(raw, _RULES, "") or _wrong_value(raw.get("data", {}), _DATA_RULES, "data."):
        return fault
    try:
        datetime.fromisoformat(raw["date"])
    except ValueError:
        return f"date is {raw['date']!r}, not an ISO 8601 time"
    log = raw["log"]
    if log is not None and (log.startswith("/") or ".." in log.split("/") or "\\" in log or ":" in log):
        return f"log is {log!r}, not a path under the results folder"
    passed, others = (raw.get("data", {}).get(name, empty) for name, empty in (("passed", []), ("others", {})))
    if not all(isinstance(case, str) for case in passed):
        return "data.passed must be a list of case ids"
    if not all(isinstance(case, dict) and case.get("outcome") in OUTCOMES for case in others.values()):
        return "data.others must give each case an outcome"
    return None


def from_dict(raw: object, where: str) -> Record:
    """A stored record, checked. ``where`` starts the error message."""
    if not isinstance(raw, dict):
        raise UsageError(f"{where}: a record must be a JSON object")
    if type(raw.get("format")) is int and raw["format"] > FORMAT:
        raise UsageError(f"{where}: format {raw['format']} is newer than this guidecheck reads", "Upgrade guidecheck.")
    if fault := _fault(raw):
        raise UsageError(f"{where}: {fault}")
    extra = {name: value for name, value in raw.items() if name not in _FIELDS and name != "format"}
    return Record(**{name: raw[name] for name in _FIELDS if name in raw}, extra=extra)


def _warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


def results_file(path: Path) -> Path:
    """The results file that ``path`` names: itself, or the one in that folder."""
    return path / RESULTS_NAME if path.is_dir() else path


def read(path: Path, warn: Callable[[str], None] = _warn) -> list[Record]:
    """Every record of a results file or folder. A last line torn by a crash is skipped with a warning."""
    path = results_file(path)
    lines = read_text(path, MAX_RESULTS_BYTES).split("\n")
    found = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            raw = json.loads(line)
        except (ValueError, RecursionError) as error:
            if number == len(lines) and line.startswith("{"):
                warn(f"{path}:{number}: skipped a torn last line")
                continue
            raise UsageError(f"{path}:{number}: not JSON: {getattr(error, 'msg', 'nested too deeply')}") from None
        found.append(from_dict(raw, f"{path}:{number}"))
    return found


def _rank(record: Record) -> tuple[bool, str, str]:
    return record.outcome not in ("not-run", "harness-error"), record.date, record.to_line()


def merge(records: Iterable[Record]) -> list[Record]:
    """One record per key, sorted, whatever the order given: a probe that ran beats one that did not, then the newer."""
    best: dict[Key, Record] = {}
    for record in records:
        key = record.key
        if key not in best or _rank(record) > _rank(best[key]):
            best[key] = record
    releases = {key[0]: version_order(key[0]) for key in best}
    return [best[key] for key in sorted(best, key=lambda key: (releases[key[0]], key))]
