"""``guidecheck list``."""

from dataclasses import asdict, replace
from typing import Annotated

from typer import Option

from ..install import selection
from ..util.terminal import show, show_json
from . import options


def command(
    select: options.Select = None,
    everything: options.Everything = False,
    jobs: Annotated[bool, Option("--jobs", help="One line for each install, as a glob for --select.")] = False,
    as_json: options.AsJson = False,
    axes_path: options.AxesFile = None,
) -> None:
    """List cells: the default set, those that match, or all."""
    chosen = selection.choose(select or (), everything, axes_path=axes_path)
    cells = chosen.cells
    if jobs:
        cells = [
            replace(cell, gpu_arch=archs[0] if len(archs) == 1 else "*") for cell, archs in chosen.installs.items()
        ]
    if as_json:
        rows = [{"id": cell.id, **asdict(cell), **({"select": cell.id} if jobs else {})} for cell in cells]
        show_json({"cells": rows}, indent=None)
    else:
        show(*(cell.id for cell in cells))
