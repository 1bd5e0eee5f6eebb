"""``guidecheck report``."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from ..errors import EXIT_FOUND
from ..records import RESULTS_NAME
from ..report import publish, site, sources
from ..report.terminal import print_table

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
        found = sources.load(paths)
        report = site.build(found)
        others = {out / name: text for name, text in publish.copies(found, paths, out).items()}
        if readme:
            others[readme] = publish.with_headline(readme, report.headline)
        changes = publish.pending(out, report.files, others)
        if not check:
            publish.apply(changes)
    if not check:
        print_table(found.records)
        print(f"Wrote {out / 'README.md'} and {out / 'index.html'}.")
    elif changes:
        names = [str(path) for path in changes]
        more = [f"and {len(names) - MAX_LISTED} more"] if len(names) > MAX_LISTED else []
        print("Not current:", *names[:MAX_LISTED], *more, sep="\n  ")
        print("Run the same command without --check.")
        raise typer.Exit(EXIT_FOUND)
    else:
        print(f"{out} is current.")
