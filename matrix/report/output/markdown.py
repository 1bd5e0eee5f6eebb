"""Tables and text as GitHub shows them."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

from ...util.terminal import inert
from ..tables.grid import Cell, Grid, Row

# An underscore inside a word is not emphasis, and field names are easier to search for unescaped.
_SPECIAL = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|(?<=\w):(?=//)|(?<=www)\.")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def escape(text: str) -> str:
    """``text`` on one line, with nothing in it read as Markdown or HTML."""
    return _SPECIAL.sub(r"\\\g<0>", inert(text.replace("\n", " "))).translate(_ENTITIES)


def _lines(headings: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    """A table of plain headings, and of rows that are Markdown already."""
    first = list(map(escape, headings))
    return "\n".join(f"| {' | '.join(line)} |" for line in (first, ["---"] * len(first), *rows))


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table of plain texts."""
    return _lines(headings, (map(escape, row) for row in rows))


def _cell(cell: Cell | str | None) -> str:
    if not isinstance(cell, Cell):
        return escape(cell or "")
    text = escape(cell.mark.sign if cell.mark.word == "pass" else f"{cell.mark.sign} {cell.mark.word}")
    return f"**{text}**" if cell.mark.is_silent else text


def _title(row: Row) -> str:
    return escape(f"{row.title} ({row.remark})" if row.remark else row.title)


def grid(source: Grid) -> str:
    """A grid, column for column. Silent faults are in bold."""
    headings = [f"{column.group} {column.title}".strip() for column in source.columns]
    return _lines([source.corner, *headings], ([_title(row), *map(_cell, row.cells)] for row in source.rows))


def compact_grid(source: Grid) -> str:
    """A grid in which the columns under each shared heading become one."""

    def joined(row: Row) -> Iterable[str]:
        cells = iter(row.cells)
        for _, size in source.groups:
            texts = [_cell(cell) for cell in islice(cells, size)]
            yield " · ".join(text or "?" for text in texts) if any(texts) else ""

    headings = [name or source.columns[0].title for name, _ in source.groups]
    return _lines([source.corner, *headings], ([_title(row), *joined(row)] for row in source.rows))


def folded(title: str, *parts: str) -> str:
    """Markdown that shows only when its plain ``title`` is clicked."""
    # Inside <summary> GitHub reads HTML only, so Markdown's backslashes would show.
    return "\n\n".join((f"<details>\n<summary>{escape(title).replace(chr(92), '')}</summary>", *parts, "</details>"))
