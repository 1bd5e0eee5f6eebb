"""Verdicts kept on disk, one file for each constraint and server."""

import contextlib
import hashlib
import json
from dataclasses import asdict
from functools import cache
from pathlib import Path

import msgspec

from ..constraints import Verdict
from ..outcomes import Outcome
from ..paths import PACKAGE, cache_dir
from ..util.files import write_atomic


def _lasts(verdict: Verdict) -> bool:
    """A time-out or a crash may have been the machine's doing, so it is tried again."""
    return verdict.outcome.is_served or verdict.outcome == Outcome.REFUSED


@cache
def _own_code() -> str:
    digest = hashlib.sha256()
    for file in sorted(file for part in ("schemas", "trial") for file in (PACKAGE / part).rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def stamp(argument: str) -> object:
    """A server flag, with the sizes and times of the files that it names, if it names any."""
    with contextlib.suppress(OSError, ValueError):
        path = Path(argument.rpartition("=")[2] or argument)
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        return [argument, [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]]
    return argument


class Entry:
    """The place of one verdict. ``key`` is everything that the verdict depends on, besides guidecheck itself."""

    def __init__(self, *key: object) -> None:
        name = hashlib.sha256(json.dumps([_own_code(), key]).encode()).hexdigest()
        self.path = cache_dir() / "trials" / f"{name[:40]}.json"

    def read(self) -> Verdict | None:
        """The verdict, unless it is missing or damaged."""
        try:
            found = msgspec.convert(json.loads(self.path.read_bytes()), Verdict)
        except (OSError, ValueError, msgspec.ValidationError):
            return None
        return found if _lasts(found) else None

    def write(self, verdict: Verdict) -> None:
        """Keep a verdict that would come out the same again, and forget any other."""
        with contextlib.suppress(OSError):  # a full or read-only cache costs time, not the result
            if _lasts(verdict):
                write_atomic(self.path, json.dumps(asdict(verdict)))
            else:
                self.path.unlink(missing_ok=True)
