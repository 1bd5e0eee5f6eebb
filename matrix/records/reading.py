"""Reading stored records of any format, and refusing bad ones by file and line."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from ..deployment import Setup, profile_of
from ..errors import UsageError
from ..outcomes import Evidence, Grade, Outcome
from ..util import terminal
from ..util.files import inside
from ..util.text import read_text
from .compact import unpack_cases
from .record import FIELDS, FORMAT, Record, instant_of

RESULTS_NAME = "results.jsonl"
MAX_RESULTS_BYTES = 512 << 20

_Log = Annotated[str, msgspec.Meta(pattern=r"^(?!/|(?s:.*/)?\.\.(?:/|$))[^\\:]*$")]


class _Dated(msgspec.Struct, kw_only=True):
    date: str
    environment: str | None = None
    fingerprint: str | None = None
    probes_version: str | None = None

    def __post_init__(self) -> None:
        try:
            instant_of(self.date)
        except ValueError:
            raise ValueError(f"date is {self.date!r}, not an ISO 8601 time") from None


class _Run(_Dated, kw_only=True):
    runner: str | None = None
    log: _Log | None = None
    seconds: float = 0
    cases: list[str] | None = None


class _Case(msgspec.Struct):
    outcome: Outcome
    detail: str = ""
    counterexample: str = ""
    like: str = ""
    grade: Grade | None = None
    cause_id: str = ""
    other_causes: list[str] = []
    syntax: str = ""


class _Data(msgspec.Struct):
    model: str = ""
    flags: list[str] = []
    env: dict[str, Any] = {}
    capability: str = ""
    endpoint: str = ""
    field: str = ""
    request: dict[str, Any] = {}
    answered_by: list[str] = []
    mask_by: str = ""
    counterexample: str = ""
    output: str = ""
    grade: Grade | None = None
    cause_id: str = ""
    other_causes: list[str] = []
    syntax: str = ""
    surrogate: str = ""
    models: list[str] = []
    rust_models: list[str] = []
    serve_flags: list[str] = []
    template: str = ""
    kwargs: dict[str, Any] = {}
    popular: bool = False
    seconds: float = 0
    scope: str = ""
    total: int = 0
    passed: list[str] = []
    others: dict[str, _Case] = {}
    runs: list[_Run] = []

    def __post_init__(self) -> None:
        if self.runs and sum(run.cases is None for run in self.runs) != 1:
            raise ValueError("one of the runs, and no more, must leave out `cases`")


class _Stored(_Dated, kw_only=True):
    """What ``record.schema.json`` says, for msgspec to check. Fields that it does not name are let through."""

    format: Literal[1, 2, 3]
    vllm: str
    vendor: str
    gpu_arch: str | None
    cpu_arch: str | None
    python: str | None
    build: str | None = None
    install: Literal["today", "release-day", "mended"] | None
    runner: str | None
    engine: str | None
    backend: str | None
    frontend: str = ""
    profile: str | None = None
    model: str | None = None
    tool_parser: str | None = None
    reasoning_parser: str | None = None
    speculation: str | None = None
    flags: list[str] = []
    probe: str
    variant: str | None = None
    outcome: Outcome
    evidence: Evidence
    detail: str
    log: _Log | None
    data: _Data | None = None


def _from_format_1(record: Record) -> Record:
    """It named the model only in ``data``, and so the flags of a serving case that started a server of its own."""
    record = replace(record, model=record.model or record.data.get("model"))
    if (record.probe, record.evidence) != ("serving", Evidence.SERVED) or not record.data.get("flags"):
        return record
    setup = Setup(record.engine or "", record.backend or "", tuple(record.data["flags"]), record.model)
    return replace(record, **setup.record_fields())


def _from_format_2(record: Record) -> Record:
    """It had no profiles. Its front end was Python's, which is a record's default."""
    return replace(record, profile=profile_of(record.model))


_MIGRATIONS = (_from_format_1, _from_format_2)
"""From each format to the next."""


def from_dict(raw: object, where: str) -> Record:
    """A stored record, checked. ``where`` starts the error message."""
    if not isinstance(raw, dict):
        raise UsageError(f"{where}: a record must be a JSON object")
    if type(raw.get("format")) is int and raw["format"] > FORMAT:
        raise UsageError(f"{where}: format {raw['format']} is newer than this guidecheck reads", "Upgrade guidecheck.")
    try:
        checked = msgspec.convert(raw, _Stored)
        data = raw.get("data") or {}
        if data.get("others"):
            data = {**data, "others": unpack_cases(data["others"])}
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise UsageError(f"{where}: {error}") from None
    except LookupError:
        raise UsageError(f"{where}: a case in data.others is `like` one that has no detail") from None
    own: dict[str, Any] = {name: raw[name] for name in FIELDS if name in raw}
    own |= {"flags": tuple(checked.flags), "data": data, "outcome": checked.outcome, "evidence": checked.evidence}
    record = Record(**own, extra={name: value for name, value in raw.items() if name not in own and name != "format"})
    for migrate in _MIGRATIONS[checked.format - 1 :]:
        record = migrate(record)
    return record


def results_file(path: Path) -> Path:
    """The results file that ``path`` names: itself, or the one in that folder."""
    return inside(path, RESULTS_NAME) if path.is_dir() else path


def read(path: Path, warn: Callable[[str], None] = terminal.warn) -> list[Record]:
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
