"""Findings kept on disk, one file for each constraint and server."""

import contextlib
import hashlib
import json
from dataclasses import asdict
from functools import cache
from pathlib import Path

from ..paths import PACKAGE, cache_dir
from ..util.files import write_atomic
from .results import SERVED, Finding

_LASTING = (*SERVED, "refused")
"""A time-out or a crash may have been the machine's doing, so it is tried again."""


@cache
def _own_code() -> str:
    digest = hashlib.sha256()
    for folder in (PACKAGE / "trial", PACKAGE / "judges"):
        for file in sorted(folder.rglob("*.py")):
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
    """The place of one finding. ``key`` is everything that the finding depends on, besides guidecheck itself."""

    def __init__(self, *key: object) -> None:
        name = hashlib.sha256(json.dumps([_own_code(), key]).encode()).hexdigest()
        self.path = cache_dir() / "trials" / f"{name[:40]}.json"

    def read(self) -> Finding | None:
        """The finding, unless it is missing or damaged."""
        try:
            found = Finding.from_dict(json.loads(self.path.read_bytes()))
        except (OSError, ValueError, TypeError, KeyError):
            return None
        return found if found.outcome in _LASTING else None

    def write(self, finding: Finding) -> None:
        """Keep a finding that would come out the same again, and forget any other."""
        with contextlib.suppress(OSError):  # a full or read-only cache costs time, not the result
            if finding.outcome in _LASTING:
                write_atomic(self.path, json.dumps(asdict(finding)))
            else:
                self.path.unlink(missing_ok=True)
