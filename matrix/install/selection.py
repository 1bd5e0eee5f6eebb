"""From ``--select``, ``--all`` and ``--shard`` to the installs to make."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .. import axes as axes_file
from .. import cells
from ..axes import Axes
from ..cells import Cell
from ..errors import HarnessError, UsageError
from ..util.terminal import warn


@dataclass(frozen=True)
class Selection:
    """The chosen cells, and for each install among them its GPU architectures."""

    axes: Axes
    cells: list[Cell]
    installs: dict[Cell, list[str]]


def with_newer_if_reachable(axes: Axes) -> Axes:
    """The axes with the index's newer releases, or as they are if the index cannot be read."""
    from .releases import with_newer

    try:
        return with_newer(axes)
    except HarnessError as error:
        warn(f"could not look for newer releases: {error.cause}")
        return axes


def choose(
    patterns: Sequence[str] = (), everything: bool = False, shard: str | None = None, axes_path: Path | None = None
) -> Selection:
    """The default cells, those that match, or all. The index is asked only for ``--all`` or an unknown release."""
    if patterns and everything:
        raise UsageError("give --select or --all, not both")
    axes = axes_file.load(axes_path)
    if everything:
        axes = with_newer_if_reachable(axes)
        chosen = cells.every(axes)
    elif patterns:
        try:
            chosen = cells.select(axes, patterns)
        except UsageError as error:
            if not any(pattern[:1].isdigit() and not pattern.startswith(tuple(axes.releases)) for pattern in patterns):
                raise
            axes = with_newer_if_reachable(axes)
            try:
                chosen = cells.select(axes, patterns)
            except UsageError:
                raise error from None
    else:
        chosen = cells.default(axes)
    served = set(axes.served_releases())
    firsts = [cell for cell in cells.to_serve(axes, chosen) if not everything or cell.vllm in served]
    installs: dict[Cell, list[str]] = {replace(cell, gpu_arch=""): [] for cell in cells.shard(firsts, shard)}
    for cell in chosen:
        installs.get(replace(cell, gpu_arch=""), []).append(cell.gpu_arch)
    return Selection(axes, chosen, installs)
