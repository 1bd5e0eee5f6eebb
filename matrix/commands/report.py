"""``guidecheck report``."""

from pathlib import Path
from typing import Annotated

import typer

from .. import records
from ..report import markdown, subjects, support
from ..report.terminal import print_table
from ..textio import write_atomic


def command(
    results: Annotated[list[Path] | None, typer.Argument(help="Results files or folders.")] = None,
    out: Annotated[Path, typer.Option(help="The folder to write to.")] = Path("reports"),
) -> None:
    """Write the support table from the records."""
    found = records.merge(record for path in results or [out] for record in records.read(path))
    served = subjects.subjects(found)
    tables = [markdown.grid(support.headline(subjects.main_line(served)))]
    tables += [markdown.compact_grid(grid) for grid in support.by_backend(served)]
    write_atomic(
        out / "README.md", "<!-- Written by guidecheck report. Do not edit. -->\n" + "\n\n".join(tables) + "\n"
    )
    print_table(found)
