"""Tables and text as GitHub shows them."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

from ..util.terminal import inert
from .grid import Cell, Grid, Row

# An underscore inside a word is not emphasis, and field names are easier to search for unescaped.
_SPECIAL = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|(?<=\w):(?=//)|(?<=www)\.")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def escape(text: str) -> str:
    """``text`` on one line, with nothing in it read as Markdown or HTML."""
    return _SPECIAL.sub(r"\\\g<0>", inert(text.replace("\n", " "))).translate(_ENTITIES)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table of plain texts."""
    lines = [map(escape, headings), ["---"] * len(headings), *(map(escape, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _text(cell: Cell | str | None) -> str:
    if not isinstance(cell, Cell):
        return cell or ""
    return cell.mark.sign if cell.mark.word == "pass" else f"{cell.mark.sign} {cell.mark.word}"


def _title(row: Row) -> str:
    return f"{row.title} ({row.remark})" if row.remark else row.title


def grid(source: Grid) -> str:
    """A grid, column for column."""
    headings = [f"{column.group} {column.title}".strip() for column in source.columns]
    return table([source.corner, *headings], ([_title(row), *map(_text, row.cells)] for row in source.rows))


def compact_grid(source: Grid) -> str:
    """A grid in which the columns under each shared heading become one."""

    def joined(row: Row) -> Iterable[str]:
        cells = iter(row.cells)
        for _, size in source.groups:
            texts = [_text(cell) for cell in islice(cells, size)]
            yield " · ".join(text or "?" for text in texts) if any(texts) else ""

    headings = [name or source.columns[0].title for name, _ in source.groups]
    return table([source.corner, *headings], ([_title(row), *joined(row)] for row in source.rows))
