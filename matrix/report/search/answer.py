"""An answer of the search box. Python words every answer, and ``static/search.js`` only matches and draws them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...outcomes import WORST_FIRST, Outcome
from ..tables.grid import Cell, Grid, encoded
from ..tables.words import listed

_DOES = {
    Outcome.CRASH: "kills the server",
    Outcome.BROKEN: "is broken",
    Outcome.IGNORED: "silently ignores the constraint",
    Outcome.LEAKS: "lets invalid output through",
    Outcome.GARBLED: "garbles a valid call",
    Outcome.ERROR: "fails with an error",
    Outcome.TIMEOUT: "times out",
    Outcome.TOO_STRICT: "blocks valid output",
    Outcome.REFUSED: "refuses cleanly",
}


@dataclass(frozen=True)
class Answer:
    """It is found by one of its ``names`` or its ``patterns``. ``links`` gives titles by path in the report."""

    kind: str
    title: str
    names: Sequence[str]
    lead: str
    notes: Sequence[str] = ()
    tables: Sequence[Grid] = ()
    links: Mapping[str, str] = field(default_factory=dict)
    patterns: Sequence[str] = ()

    def to_dict(self) -> dict[str, object]:
        """The answer as the script takes it."""
        return vars(self) | {"notes": list(filter(None, self.notes)), "tables": list(map(_table, self.tables))}


def _cell(cell: Cell | str | None) -> object:
    return cell.to_dict() if isinstance(cell, Cell) else cell


def _table(grid: Grid) -> dict[str, object]:
    return {
        "title": grid.title,
        "corner": grid.corner,
        "query": encoded(grid.query),
        "columns": [[f"{it.group} {it.title}".strip(), encoded(it.query)] for it in grid.columns],
        "rows": [[row.title, row.remark, row.encoded, list(map(_cell, row.cells))] for row in grid.rows],
    }


def ruling(outcomes: Sequence[Outcome], subject: str) -> str:
    """Whether ``subject`` can be relied on, in a sentence. It is a yes only if every case that applies passed."""
    counts = Counter(it for it in outcomes if it != Outcome.ABSENT)
    total, passed = counts.total(), counts[Outcome.PASS]
    cases = f"{total} cases" if total > 1 else f"{total} case"
    faults = sorted((it for it in counts if it.is_fault), key=lambda it: (not it.is_silent, WORST_FIRST.index(it)))
    unjudged = sum(count for it, count in counts.items() if not it.is_verdict)
    if outcomes and not total:
        return f"Not offered: {subject} has no such feature."
    if unjudged == total:
        return f"Unknown: {subject} has no verdict."
    if passed == total:
        left_out = f" Not counted: {absent} for which nothing is promised." if (absent := len(outcomes) - total) else ""
        return f"Yes, in the {cases} tried: {subject} passes.{left_out}"
    parts = [f"{_DOES[it]} in {counts[it]}" for it in faults]
    parts += (f"{verb} {count}" for verb, count in (("passes", passed), ("has no verdict on", unjudged)) if count)
    start = "Not fully known" if not faults else "Not always" if passed else "No"
    return f"{start}: of {cases}, {subject} {listed(parts)}."
