"""Reading results folders: the records, and the logs and environments that they name."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from .. import records
from ..errors import UsageError
from ..records import Record
from ..util.digests import digest
from ..util.files import is_inside
from ..util.scrub import trim
from ..util.text import log_codec, read_bytes, read_text, strip_colour

BENCH_NAME = "bench.json"
MAX_WHOLE_LOG = 100_000
"""Of a log with more characters, the start and the end are kept."""
OUR_LOG = re.compile(r"logs/[0-9a-f]{16}\.log")
_PLAIN_LOG = re.compile(r"logs/[\w-]+\.log", re.ASCII)
_RECORD_START = '{"format":'


class _Environment(msgspec.Struct):
    packages: dict[str, Any] = {}
    exclude_newer: str | None = None
    requirements: list[str] = []
    overrides: list[str] = []
    stubs: list[str] = []


@dataclass(frozen=True)
class Results:
    """Merged records. ``logs`` is by ``Record.log`` and ``environments`` by ``Record.environment``."""

    records: list[Record]
    logs: dict[str, str] = field(default_factory=dict)
    environments: dict[str, dict[str, Any]] = field(default_factory=dict)
    bench: dict[str, Any] | None = None

    @property
    def releases(self) -> list[str]:
        """Every release with a record, newest first."""
        return list(dict.fromkeys(record.vllm for record in reversed(self.records)))

    def files(self) -> dict[str, str]:
        """The text of each file of a folder that holds these results, by its name there."""
        environments = dict(environment_file(name, found) for name, found in self.environments.items())
        return {**self.logs, **environments, records.RESULTS_NAME: "".join(map(Record.to_line, self.records))}


def log_name(text: str) -> str:
    """The name under which a log is stored. It comes from the text, so it can land on no other file."""
    return f"logs/{digest(text)}.log"


def environment_file(name: str, description: dict[str, Any]) -> tuple[str, str]:
    """The name and the text of an environment's file."""
    return f"environments/{name}.json", json.dumps(description, indent=1) + "\n"


def _own_file(folder: Path, name: str) -> Path | None:
    """The file of that name, unless it is missing or a link leads out of the folder: what we read is published."""
    return folder / name if is_inside(folder, folder / name) and (folder / name).is_file() else None


def load_log(folder: Path, name: str) -> str | None:
    """The log that a record names, if the results folder has it."""
    path = _own_file(folder, name)
    if path is None:
        return None
    data = read_bytes(path)
    text = strip_colour(data.decode(log_codec(data), "replace")).removeprefix("\ufeff").replace("\r\n", "\n")
    return trim(text) if len(text) > MAX_WHOLE_LOG else text


def _json_object(folder: Path, name: str, shape: Any = dict) -> dict[str, Any] | None:
    path = _own_file(folder, name)
    if path is None:
        return None
    try:
        found: dict[str, Any] = json.loads(read_text(path))
        msgspec.convert(found, shape)
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}:{error.lineno}: not JSON: {error.msg}") from None
    except (msgspec.ValidationError, ValueError) as error:
        raise UsageError(f"{path}: {error}") from None
    except RecursionError:
        raise UsageError(f"{path}: nested too deeply") from None
    return found


def load_environment(folder: Path, name: str | None) -> dict[str, Any] | None:
    """The environment that a record names, if the results folder has it."""
    return _json_object(folder, f"environments/{name}.json", _Environment) if name and name.isalnum() else None


def held_in(path: Path) -> list[Record]:
    """The records of a results file that is about to be written anew. Refused if it seems to be another program's."""
    if not path.exists():
        return []
    found = records.read(path)
    start = "" if found else read_text(path).strip()
    if not (_RECORD_START.startswith(start) or start.startswith(_RECORD_START)):  # as a torn first record does
        raise UsageError(f"{path} was not written by guidecheck", "Move it, or choose another --out.")
    return found


def _gather(file: Path, into: Path | None, results: Results) -> None:
    """Add one file's records to ``results``, renaming the logs and environments that would clash in ``into``."""
    folder, found = file.parent, records.read(file)
    stays = into is not None and folder.resolve() == into.resolve()
    logs: dict[str, str | None] = {}
    for name in {name for record in found for name in record.files("log")}:
        text = load_log(folder, name)
        if text is None:  # the name alone must not come to mean some other file of the folder that it moves to
            logs[name] = name if stays or OUR_LOG.fullmatch(name) else None
        else:
            logs[name] = new = name if stays and _PLAIN_LOG.fullmatch(name) else log_name(text)
            results.logs[new] = text
    environments: dict[str, str | None] = {}
    for name in sorted({name for record in found for name in record.files("environment")}):
        if (own := load_environment(folder, name)) is not None:
            held = own if stays else results.environments.get(name) or (into and load_environment(into, name))
            environments[name] = new = name if held in (None, own) else digest(own)
            results.environments[new] = own
    results.records.extend(record.renamed("log", logs).renamed("environment", environments) for record in found)


def load(paths: Iterable[Path], into: Path | None = None) -> Results:
    """The merged contents of some results files or folders, in any order, fit to be written to the folder ``into``."""
    files = sorted({records.results_file(path) for path in paths})
    every = Results([])
    for file in files:
        _gather(file, into, every)
    merged = records.merge(every.records)
    logs, environments = ({name for it in merged for name in it.files(kind)} for kind in ("log", "environment"))
    return Results(
        merged,
        {name: every.logs[name] for name in sorted(logs & every.logs.keys())},
        {name: every.environments[name] for name in sorted(environments & every.environments.keys())},
        next(filter(None, (_json_object(file.parent, BENCH_NAME) for file in files)), None),
    )
