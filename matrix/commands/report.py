"""``guidecheck report``."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from ..errors import EXIT_FOUND, UsageError
from ..records import RESULTS_NAME
from ..report import site
from ..report.output import publish
from ..report.output.terminal import print_rows, print_totals
from ..store import load
from ..util.files import write_all
from ..util.terminal import show

MAX_LISTED = 10


def command(
    results: Annotated[
        list[Path] | None, typer.Argument(help="Results files or folders to merge. By default, those in --out.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")] = Path("reports"),
    readme: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also rewrite the headline table between this file's markers.")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Write nothing; exit 1 if the report is not current.")] = False,
) -> None:
    """Write the support table and a static site from the records."""
    paths = results or [out / RESULTS_NAME]
    gc.set_threshold(200_000)  # nearly all that is made lives to the end, so collecting often only costs time
    with publish.merging(paths, out):
        found = load(paths, out)
        if not found.records:
            raise UsageError(f"no records in {', '.join(map(str, paths))}", "`guidecheck run` makes them.")
        report = site.build(found)
        changes = publish.pending(out, report.files, publish.copies(found, paths, out))
        if readme:
            changes |= publish.pending_headline(readme, report.headline)
        if not check:
            write_all(changes)
    if not check:
        print_rows(found.records)
        print_totals(found.records)
        show(f"Wrote {out / 'README.md'} and {out / 'index.html'}.")
    elif changes:
        names = [str(path) for path in changes]
        more = [f"and {len(names) - MAX_LISTED} more"] if len(names) > MAX_LISTED else []
        show("Not current:", *(f"  {name}" for name in (*names[:MAX_LISTED], *more)))
        show("Run the same command without --check.")
        raise typer.Exit(EXIT_FOUND)
    else:
        show(f"{out} is current.")
