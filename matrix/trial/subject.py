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
        """The subject with the constraint that a release takes from its request, or else with the tools on offer."""
        if self.request is None:
            return self
        offered = self.request.tools if self.request.tools and self.request.tools.value else None
        return replace(self, constraint=self.request.constraint(release) or offered)
