"""A results folder: records, their logs and their environments, safe against crashes and other writers."""

import dataclasses
import hashlib
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from filelock import FileLock

from . import records
from .records import Key, Record
from .scrub import scrub, trim
from .textio import write_atomic

MAX_DETAIL = 400
_OUR_LOG = re.compile(r"[0-9a-f]{16}\.log")


def digest(*parts: object) -> str:
    """A short, stable name for some JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def brief(text: str, limit: int = MAX_DETAIL) -> str:
    """``text`` scrubbed, on one line and at most ``limit`` characters long."""
    line = re.sub(r"\s*\n\s*", " ", scrub(text[: 20 * limit])).strip()
    return line if len(line) <= limit else line[: limit - 3] + "..."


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

    def compact(self, drop: Iterable[Record] = ()) -> None:
        """Keep one record per key, less those in ``drop``, and delete the logs that no record names any more."""
        with self._lock:
            self._rewrite(drop)
            used = {record.log for record in self._known.values()}
            for log in (self.folder / "logs").glob("*.log"):
                if _OUR_LOG.fullmatch(log.name) and f"logs/{log.name}" not in used:
                    log.unlink()

    def _ends_cleanly(self) -> bool:
        if not self.path.exists() or not self.path.stat().st_size:
            return True
        with self.path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            return file.read() == b"\n"

    def _rewrite(self, drop: Iterable[Record] = ()) -> None:
        gone = {record.to_line() for record in drop}
        with self._lock:
            merged = records.merge(records.read(self.path) if self.path.exists() else ())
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
