"""``guidecheck merge``."""

from pathlib import Path
from typing import Annotated

import typer

from ..util.terminal import show


def command(
    results: Annotated[list[Path], typer.Argument(help="Results folders or files, in any order.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to merge into. Its own records count too.")],
) -> None:
    """Merge results with their logs and environments. A stand-in result never replaces a hardware one."""
    from ..store import Store

    store = Store(out)
    store.absorb(results)
    show(f"{len(store.all())} records in {store.path}")
