"""``try --fail-on``: which findings fail a run."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from ..outcomes import Grade, Outcome
from ..util.gating import gated, names_in

DEFAULT = Grade.UNENFORCED


@dataclass(frozen=True)
class Gate:
    """A finding fails if it has one of the ``grades``, or one of the ``outcomes`` whatever its grade."""

    grades: frozenset[Grade] = frozenset({Grade.BREAKS, DEFAULT})
    outcomes: frozenset[Outcome] = frozenset()

    @classmethod
    def read(cls, given: Iterable[str]) -> Self:
        """A grade stands for itself and every worse one."""
        names, worst_first = names_in(given), list(Grade)
        grades = (
            it for name in names if name in worst_first for it in worst_first[: worst_first.index(Grade(name)) + 1]
        )
        return cls(frozenset(grades), gated((name for name in names if name not in worst_first), also=worst_first))

    def stops(self, outcome: Outcome, grade: Grade | None) -> bool:
        """Whether a finding fails the run."""
        return outcome in self.outcomes or grade in self.grades
