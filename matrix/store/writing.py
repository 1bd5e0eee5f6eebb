"""Adding to a results folder, safely against crashes and other writers."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from filelock import FileLock

from .. import records
from ..records import Key, Record
from ..records.merging import joined
from ..util.digests import digest
from ..util.files import followed, inside, refuse_unless_plain, remove_leftovers, write_all, write_atomic
from ..util.locks import holding
from ..util.scrub import brief, scrub, trim, without_noise
from .loading import OUR_LOG, environment_file, held_in, load, load_log, log_name

LOCK_NAME = ".results.lock"


def lock_file(folder: Path) -> Path:
    """The file that whoever writes to a folder must hold."""
    refuse_unless_plain(inside(folder, LOCK_NAME))  # taking a lock empties its file
    return folder / LOCK_NAME


class Store:
    """Appends records to ``folder/results.jsonl``. Each is on disk before ``add`` returns.

    Opening a folder changes nothing in it. It is brought to the newest format when it is first written to.
    """

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.path = inside(folder, records.RESULTS_NAME)
        self._lock = FileLock(lock_file(folder))
        refuse_unless_plain(followed(self.path))
        self._written = False
        with self._turn():
            self._known = {record.key: record for record in self._on_disk()}

    def _turn(self) -> AbstractContextManager[None]:
        return holding(self._lock, f"another guidecheck to finish writing to {self.folder}")

    def get(self, key: Key) -> Record | None:
        """The stored record with that key."""
        return self._known.get(key)

    def all(self) -> list[Record]:
        """One record per key, sorted."""
        return records.merge(self._known.values())

    def add(self, record: Record, log: str | None = None) -> Record:
        """Merge a record in, with its log trimmed and scrubbed. Returns the record as it was written."""
        record = dataclasses.replace(record, detail=brief(record.detail))
        with self._turn():
            if log and log.strip():
                text = trim(scrub(log))
                record = dataclasses.replace(record, log=log_name(text))
                write_atomic(inside(self.folder, log_name(text)), text)
            if not (self._written and self._ends_cleanly()):
                self._rewrite(self._on_disk())
            with self.path.open("a", encoding="utf-8", newline="\n") as file:
                file.write(record.to_line())
                file.flush()
                os.fsync(file.fileno())
            self._known[record.key] = joined([self._known.get(record.key, record), record])
        return record

    def add_environment(self, description: dict[str, Any]) -> str:
        """Store what a cell had installed, and return the id by which records name it."""
        name, text = environment_file(digest(description), description)
        with self._turn():
            write_atomic(inside(self.folder, name), text)
        return digest(description)

    def absorb(self, sources: Iterable[Path]) -> None:
        """Merge other results into this folder, with the logs and environments that they name: all, or none."""
        with self._turn():
            files = load([*sources, *([self.path] if self.path.exists() else [])], self.folder).files()
            paths = {inside(self.folder, name): text for name, text in files.items()}
            merged = paths.pop(self.path)
            # The records come last, so that they never name a file that is not there yet.
            write_all({path: text for path, text in paths.items() if not path.exists()} | {followed(self.path): merged})
            self._written = True
            self.compact()

    def forget(self, drop: Iterable[Record | None]) -> None:
        """Remove records that later ones have made untrue."""
        if gone := [record for record in drop if record is not None]:
            with self._turn():
                self._rewrite([record for record in self._on_disk() if record not in gone])

    def compact(self) -> None:
        """After writing: keep one record per key and one of any logs that say the same, and delete the other logs."""
        if not self._written:
            return
        with self._turn():
            found = self._on_disk()
            same = self._repeated_logs(found)
            self._rewrite([record.renamed("log", same) for record in found])
            used = {name for record in self._known.values() for name in record.files("log")}
            names = (f"logs/{path.name}" for path in inside(self.folder, "logs").glob("*.log"))
            if unused := set(filter(OUR_LOG.fullmatch, names)) - used:
                for name in unused - self._logs_of_other_files():
                    (self.folder / name).unlink()
            for name in (".", "logs", "environments"):
                remove_leftovers(inside(self.folder, name))

    def _logs_of_other_files(self) -> set[str]:
        """The logs that are named by other results in the folder, such as a copy kept before a run."""
        named: set[str] = set()
        for path in self.folder.glob("*.jsonl*"):
            if path != self.path and path.is_file() and not path.name.startswith("."):
                with path.open(encoding="utf-8", errors="replace") as lines:
                    named.update(name for line in lines for name in OUR_LOG.findall(line))
        return named

    def _repeated_logs(self, found: Sequence[Record]) -> dict[str, str | None]:
        """For each log, the first of those that differ from it only in times and ids."""
        first: dict[str, str] = {}
        names = sorted({name for record in found for name in record.files("log") if OUR_LOG.fullmatch(name)})
        texts = ((name, load_log(self.folder, name)) for name in names)
        return {name: first.setdefault(digest(without_noise(text)), name) for name, text in texts if text is not None}

    def _ends_cleanly(self) -> bool:
        if not self.path.exists() or not self.path.stat().st_size:
            return True
        with self.path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            return file.read() == b"\n"

    def _on_disk(self) -> list[Record]:
        return records.merge(held_in(self.path))

    def _rewrite(self, found: Sequence[Record]) -> None:
        write_atomic(followed(self.path), "".join(record.to_line() for record in found))
        self._known, self._written = {record.key: record for record in found}, True
