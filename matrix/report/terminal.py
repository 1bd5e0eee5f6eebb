"""The support table in a terminal."""

import re
from collections import Counter
from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..records import OUTCOMES, Record, merge
from . import support
from .grid import Cell, Grid
from .platforms import arch_order
from .subjects import subjects

_STYLES = {"pass": "green", "hardware": "bold green", "partly": "yellow", "fails": "bold red", "unknown": "dim"}
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str, encoding: str = "utf-8") -> str:
    """``text`` with whatever a terminal would obey, or could not show, spelt out."""
    spelt = _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
    return spelt.encode(encoding, "backslashreplace").decode(encoding)


def _table(grid: Grid, encoding: str) -> Table:
    def text(cell: Cell | str | None) -> Text:
        if isinstance(cell, Cell):
            return Text(printable(cell.mark.word, encoding), _STYLES.get(cell.mark.state, ""))
        return Text(printable(cell or "", encoding))

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column(text(grid.corner), no_wrap=True)
    for column in grid.columns:
        table.add_column(text(column.title.replace(".", "\n.")), overflow="fold")
    for row in grid.rows:
        table.add_row(text(row.title), *map(text, row.cells))
    return table


def print_table(records: Iterable[Record], console: Console | None = None) -> None:
    """Print what each release and backend enforces, then how many records had each outcome."""
    console = console or Console(highlight=False)
    if not console.is_terminal:
        console.width = max(console.width, 170)  # a log or a pipe: keep each row on one line
    merged = merge(records)
    found = subjects(merged)
    grids = support.by_server(found)
    for grid in grids:
        console.print(Text(printable(grid.title, console.encoding), "bold"))
        if grid.rows:
            console.print(_table(grid, console.encoding))
        console.print()
    if any(grid.rows for grid in grids):
        console.print(Text("* the release's default. 3/5: three of five passed. Blank: no record.", "dim"))
    skipped = {it.gpu_arch or it.vendor for it in merged if (it.evidence, it.outcome) == ("hardware", "not-run")}
    if skipped := skipped - {subject.platform.gpu_arch for subject in found}:
        names = ", ".join(sorted(skipped, key=arch_order))
        console.print(Text(printable(f"Not run on hardware: {names}.", console.encoding)))
    counts = Counter(record.outcome for record in merged)
    tally = ", ".join(f"{counts[outcome]:,} {outcome}" for outcome in OUTCOMES if counts[outcome])
    console.print(Text(f"{len(merged):,} records: {tally}" if merged else "No records."))
