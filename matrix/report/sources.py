"""Reading results folders: the records, and the logs and environments that they name."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .. import records
from ..errors import UsageError
from ..records import Record
from ..util.digests import digest
from ..util.scrub import trim
from ..util.text import read_bytes, read_text, sniff_encoding, strip_colour

BENCH_NAME = "bench.json"
MAX_WHOLE_LOG = 100_000
"""A log with more characters is shown as its start and its end."""
_PLAIN_LOG = re.compile(r"logs/[\w-]+\.log", re.ASCII)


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


def _inside(folder: Path, name: str) -> Path | None:
    """The file of that name, unless it is missing or a link leads out of the folder: what we read is published."""
    try:
        path = (folder / name).resolve()
        return path if path.is_file() and path.is_relative_to(folder.resolve()) else None
    except (OSError, ValueError):
        return None


def _log(folder: Path, name: str) -> str | None:
    path = _inside(folder, name)
    if path is None:
        return None
    data = read_bytes(path)
    text = strip_colour(data.decode(sniff_encoding(data), "replace")).replace("\r\n", "\n")
    return trim(text) if len(text) > MAX_WHOLE_LOG else text


def _json_object(folder: Path, name: str) -> dict[str, Any] | None:
    path = _inside(folder, name)
    if path is None:
        return None
    try:
        found = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise UsageError(f"{folder / name}:{error.lineno}: not JSON: {error.msg}") from None
    except RecursionError:
        raise UsageError(f"{folder / name}: nested too deeply") from None
    if not isinstance(found, dict):
        raise UsageError(f"{folder / name}: must be a JSON object")
    return found


def _environment_fault(found: dict[str, Any]) -> str | None:
    if not isinstance(found.get("packages", {}), dict):
        return "packages must give each name its version"
    if not isinstance(found.get("exclude_newer") or "", str):
        return "exclude_newer must be a date"
    for name in ("requirements", "overrides", "stubs"):
        items = found.get(name, [])
        if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
            return f"{name} must be a list of strings"
    return None


def _environment(folder: Path, name: str) -> dict[str, Any] | None:
    found = _json_object(folder, f"environments/{name}.json") if name.isalnum() else None
    if found is not None and (fault := _environment_fault(found)):
        raise UsageError(f"{folder}/environments/{name}.json: {fault}")
    return found


def load(paths: Sequence[Path]) -> Results:
    """The merged contents of some results files or folders. Their order does not matter."""
    files = sorted({records.results_file(path) for path in paths})
    read = [(record, file.parent) for file in files for record in records.read(file)]
    if not read:
        raise UsageError(f"no records in {', '.join(map(str, files))}", "`guidecheck run` makes them.")
    homes = {id(record): folder for record, folder in read}
    merged, logs, environments = [], dict[str, str](), dict[str, dict[str, Any]]()
    texts: dict[tuple[Path, str], str | None] = {}
    for record in records.merge(record for record, _ in read):
        folder = homes[id(record)]
        if (name := record.environment) and name not in environments and (found := _environment(folder, name)):
            environments[name] = found
        if name := record.log:
            if (folder, name) not in texts:
                texts[folder, name] = _log(folder, name)
            if (text := texts[folder, name]) is not None:
                # Two folders may use one name for different logs, and a copy must not land on one of our pages.
                if len(files) > 1 or not _PLAIN_LOG.fullmatch(name):
                    name = f"logs/{digest(text)}.log"
                    record = replace(record, log=name)
                logs[name] = text
        merged.append(record)
    bench = next(filter(None, (_json_object(file.parent, BENCH_NAME) for file in files)), None)
    return Results(merged, logs, environments, bench)
