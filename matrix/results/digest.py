"""The results that ship in the package, so that ``diagnose`` and ``recommend`` work offline.

``python -m guidecheck.diagnose.refresh`` makes the file from ``reports/``.
"""

import json
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path

import msgspec

from .release import Release

PATH = Path(__file__).with_name("digest.jsonl")


@dataclass
class Digest:
    """``date`` is the day of the newest record. ``reproduced`` gives the fix that was run for each rule."""

    date: str | None = None
    releases: dict[str, Release] = field(default_factory=dict)
    reproduced: dict[str, str] = field(default_factory=dict)

    def to_text(self) -> str:
        """A line for the whole, then one for each release."""
        rows = [{"date": self.date, "reproduced": self.reproduced}, *map(asdict, self.releases.values())]
        return "".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows)

    @classmethod
    def from_text(cls, text: str) -> "Digest":
        """The inverse of ``to_text``."""
        head, *rows = map(json.loads, text.splitlines())
        releases = msgspec.convert(rows, list[Release])
        return cls(head["date"], {release.name: release for release in releases}, head["reproduced"])


@cache
def shipped() -> Digest:
    """The digest in the package."""
    return Digest.from_text(PATH.read_text(encoding="utf-8"))
