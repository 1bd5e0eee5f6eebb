"""A table that the terminal, Markdown and HTML can each draw, and whose cells know their records."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import groupby, pairwise
from urllib.parse import urlencode

from ...results.queries import Query
from ...util.grouping import grouped
from .marks import Mark


@dataclass(frozen=True)
class Cell:
    """A mark. Its records are those that meet the grid's query, then the row's, the column's and its own."""

    mark: Mark
    query: Query = field(default_factory=dict)

    def to_dict(self) -> dict[str, str]:
        """The cell as a page's scripts take it."""
        return {**self.mark.to_dict(), "query": encoded(self.query)}


@dataclass(frozen=True)
class Column:
    """``group`` is a heading shared with the neighbours."""

    title: str
    query: Query = field(default_factory=dict)
    group: str = ""


@dataclass(frozen=True)
class Row:
    """One release, or several equal ones, newest first. A cell with no record is None."""

    releases: tuple[str, ...]
    cells: tuple[Cell | str | None, ...]
    query: Query = field(default_factory=dict)
    name: str = ""
    note: str = ""

    @property
    def title(self) -> str:
        """The row's heading."""
        return self.name or span(self.releases)

    @property
    def remark(self) -> str:
        """What follows the heading: how many releases a range stands for, and the note."""
        count = f"{len(self.releases)} tested" if len(self.releases) > 1 else ""
        return ", ".join(filter(None, (count, self.note)))

    @property
    def encoded(self) -> str:
        """Its query and its releases, as a query string."""
        return encoded(self.query, {"vllm": self.releases} if self.releases else {})


@dataclass(frozen=True)
class Grid:
    """``corner`` heads the column of row titles. A table with an ``aside`` is folded away under that heading."""

    title: str
    corner: str
    columns: Sequence[Column]
    rows: Sequence[Row]
    query: Query = field(default_factory=dict)
    note: str = ""
    aside: str = ""

    @property
    def groups(self) -> list[tuple[str, int]]:
        """Each shared heading and the number of columns under it."""
        return [(name, len(list(run))) for name, run in groupby(column.group for column in self.columns)]

    @property
    def edges(self) -> set[int]:
        """The columns at which a shared heading starts."""
        groups = ["", *(column.group for column in self.columns)]
        return {place for place, (before, name) in enumerate(pairwise(groups)) if name != before}


def span(releases: Sequence[str]) -> str:
    """The name of some neighbouring releases, given newest first."""
    return releases[0] if len(releases) == 1 else f"{releases[-1]} to {releases[0]}"


def spans(chosen: Iterable[str], among: Sequence[str]) -> str:
    """``chosen`` as ranges, oldest first. A range skips no release of ``among``, which is newest first."""
    wanted = set(chosen)
    return ", ".join(reversed([span(list(run)) for inside, run in groupby(among, wanted.__contains__) if inside]))


def fold(rows: Iterable[Row]) -> list[Row]:
    """Join neighbouring rows that differ only in their release."""
    runs = (list(run) for _, run in groupby(rows, lambda row: replace(row, releases=())))
    return [replace(run[0], releases=tuple(name for row in run for name in row.releases)) for run in runs]


def by_aside(grids: Iterable[Grid]) -> dict[str, list[Grid]]:
    """Tables by the heading that they are folded under. Those that are not folded come first, under ``""``."""
    return grouped(sorted(grids, key=lambda grid: bool(grid.aside)), lambda grid: grid.aside)


def encoded(*queries: Query) -> str:
    """Queries as one query string. Each replaces the earlier ones' conditions on its fields."""
    joined = {name: values for query in queries for name, values in query.items()}
    return "&".join(_condition(name, value) for name, values in joined.items() for value in values)


@lru_cache(maxsize=4096)
def _condition(name: str, value: str) -> str:
    return urlencode({name: value}, safe="*/", errors="backslashreplace")
