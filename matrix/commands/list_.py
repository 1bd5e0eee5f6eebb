"""``guidecheck list``."""

from dataclasses import asdict, replace
from typing import Annotated, Any

from packaging.version import Version
from typer import Option

from ..install import selection
from ..util.terminal import show, show_json
from . import options


def _show_profiles(release: str, as_json: bool) -> None:
    from ..install import catalogue, folders

    rows = [
        {
            "name": it.name, "popular": it.popular, "tool_parser": it.tool_parser,
            "reasoning_parser": it.reasoning_parser, "frontend": it.frontend, "needs_hub": folders.needs_hub(it),
            "flags": it.serve_flags, "models": it.models,
        }
        for _, it in sorted(catalogue.profiles_of(release).items())
    ]  # fmt: skip
    if as_json:
        show_json({"vllm": release, "profiles": rows}, indent=None)
        return
    table = [("profile", "tool parser", "reasoning parser", "front end", "model", ""), *map(_cells, rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    show(*("  ".join(map(str.ljust, row, widths)).rstrip() for row in table))


def _cells(row: dict[str, Any]) -> tuple[str, ...]:
    first, *others = row["models"]
    note = "popular" if row["popular"] else "needs the hub" if row["needs_hub"] else ""
    parsers = (row["tool_parser"] or "-", row["reasoning_parser"] or "-")
    return row["name"], *parsers, row["frontend"], f"{first} +{len(others)}" if others else first, note


def command(
    select: options.Select = None,
    everything: options.Everything = False,
    jobs: Annotated[bool, Option("--jobs", help="One line for each install, as a glob for --select.")] = False,
    profiles: Annotated[
        bool, Option("--profiles", help="List the profiles of the newest of those releases instead.")
    ] = False,
    as_json: options.AsJson = False,
    axes_path: options.AxesFile = None,
) -> None:
    """List cells: the default set, those that match, or all. Or list profiles."""
    chosen = selection.choose(select or (), everything, axes_path=axes_path)
    cells = chosen.cells
    if profiles:
        _show_profiles(max((cell.vllm for cell in cells), key=Version), as_json)
        return
    if jobs:
        cells = [
            replace(cell, gpu_arch=archs[0] if len(archs) == 1 else "*") for cell, archs in chosen.installs.items()
        ]
    if as_json:
        rows = [{"id": cell.id, **asdict(cell), **({"select": cell.id} if jobs else {})} for cell in cells]
        show_json({"cells": rows}, indent=None)
    else:
        show(*(cell.id for cell in cells))
