"""One constraint to try, and where it came from."""

from dataclasses import dataclass, replace

from packaging.version import Version

from ..constraints import Constraint, Request


@dataclass(frozen=True)
class Subject:
    """``constraint`` is what strings are made for, and is None for a request that has none."""

    file: str
    constraint: Constraint | None
    place: str = ""
    """Where in the file it is, if the file holds several."""
    request: Request | None = None

    @property
    def name(self) -> str:
        """Such as ``requests.jsonl:3``."""
        return self.file + self.place

    def on(self, release: Version | None) -> "Subject":
        """The subject with the constraint that a release takes from its request. For a named tool, its parameters."""
        found = self.request.constraint(release) if self.request else self.constraint
        return replace(self, constraint=next(iter(found.tools.values()), found) if found else None)
