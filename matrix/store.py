"""A results folder: records, their logs and their environments, safe against crashes and other writers."""

import dataclasses
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from filelock import FileLock

from . import records
from .records import Key, Record
from .util.digests import digest
from .util.files import write_atomic
from .util.scrub import brief, scrub, trim, without_noise

_OUR_LOG = re.compile(r"[0-9a-f]{16}\.log")


class Store:
    """Appends records to ``folder/results.jsonl``. Each is on disk before ``add`` returns."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.path = folder / records.RESULTS_NAME
        self._lock = FileLock(folder / ".results.lock")
        self._known: dict[Key, Record] = {}
        self._rewrite()

    def get(self, key: Key) -> Record | None:
        """The stored record with that key."""
        return self._known.get(key)

    def all(self) -> list[Record]:
        """One record per key, sorted."""
        return records.merge(self._known.values())

    def add(self, record: Record, log: str | None = None) -> Record:
        """Store a record, and its log trimmed and scrubbed. Returns the record as stored."""
        record = dataclasses.replace(record, detail=brief(record.detail))
        with self._lock:
            if log and log.strip():
                text = trim(scrub(log))
                record = dataclasses.replace(record, log=f"logs/{digest(text)}.log")
                write_atomic(self.folder / str(record.log), text)
            if not self._ends_cleanly():
                self._rewrite()
            with self.path.open("a", encoding="utf-8", newline="\n") as file:
                file.write(record.to_line())
                file.flush()
                os.fsync(file.fileno())
        self._known[record.key] = record
        return record

    def add_environment(self, description: dict[str, Any]) -> str:
        """Store what a cell had installed, and return the id by which records name it."""
        name = digest(description)
        write_atomic(self.folder / "environments" / f"{name}.json", json.dumps(description, indent=1) + "\n")
        return name

    def absorb(self, sources: Iterable[Path]) -> None:
        """Merge other results into this folder, with the logs and environments that they name."""
        read = [(records.results_file(source).parent, records.read(source)) for source in sources]
        with self._lock:
            for folder, found in read:
                logs = {record.log for record in found if record.log}
                names = {record.environment for record in found if record.environment and record.environment.isalnum()}
                for name in (*logs, *(f"environments/{name}.json" for name in names)):
                    if (folder / name).is_file() and not (folder / name).is_symlink():
                        write_atomic(self.folder / name, (folder / name).read_text(encoding="utf-8", errors="replace"))
            self._rewrite(add=[record for _, found in read for record in found])
            self.compact()

    def forget(self, drop: Iterable[Record | None]) -> None:
        """Remove records that later ones have made untrue."""
        if gone := [record for record in drop if record is not None]:
            self._rewrite(gone)

    def compact(self) -> None:
        """Keep one record per key and one of any logs that say the same, and delete those that no record names."""
        with self._lock:
            self._rewrite()
            same = self._repeated_logs()
            if moved := [record for record in self._known.values() if record.log in same]:
                self._known |= {record.key: dataclasses.replace(record, log=same[str(record.log)]) for record in moved}
                write_atomic(self.path, "".join(record.to_line() for record in self._known.values()))
            used = {record.log for record in self._known.values()}
            for log in (self.folder / "logs").glob("*.log"):
                if _OUR_LOG.fullmatch(log.name) and f"logs/{log.name}" not in used:
                    log.unlink()

    def _repeated_logs(self) -> dict[str, str]:
        """For each log that differs from another only in times and ids, the name of the one to keep."""
        first: dict[str, str] = {}
        same: dict[str, str] = {}
        for name in sorted({record.log for record in self._known.values() if record.log}):
            path = self.folder / name
            if name == f"logs/{path.name}" and _OUR_LOG.fullmatch(path.name) and path.is_file():
                kept = first.setdefault(digest(without_noise(path.read_text("utf-8", "replace"))), name)
                same |= {name: kept} if kept != name else {}
        return same

    def _ends_cleanly(self) -> bool:
        if not self.path.exists() or not self.path.stat().st_size:
            return True
        with self.path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            return file.read() == b"\n"

    def _rewrite(self, drop: Iterable[Record] = (), add: Iterable[Record] = ()) -> None:
        gone = {record.to_line() for record in drop}
        with self._lock:
            merged = records.merge([*(records.read(self.path) if self.path.exists() else ()), *add])
            lines = {record.key: record.to_line() for record in merged}
            self._known = {record.key: record for record in merged if lines[record.key] not in gone}
            write_atomic(self.path, "".join(lines[key] for key in self._known))


def load_environment(folder: Path, name: str | None) -> dict[str, Any] | None:
    """The environment that a record names, if the results folder has it."""
    path = folder / "environments" / f"{name}.json"
    if name is None or not name.isalnum() or not path.is_file():
        return None
    found: dict[str, Any] = json.loads(path.read_text(encoding="utf-8-sig"))
    return found
