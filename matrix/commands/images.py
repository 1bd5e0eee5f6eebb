"""``guidecheck images``."""

import sys

import typer

from ..errors import EXIT_FOUND, HarnessError
from . import options


def command(
    select: options.Select = None,
    everything: options.Everything = False,
    shard: options.Shard = None,
    base_image: options.BaseImage = None,
    extra: options.Extra = None,
    axes_path: options.AxesFile = None,
) -> None:
    """Build each cell's images, plain and mended, and print their names. Probes nothing."""
    from ..install import selection
    from ..install.candidates import Target, candidates
    from ..install.runners import choice
    from ..install.runners.base import InstallError

    chosen = selection.choose(select or (), everything, shard, axes_path)
    runner, why = choice.choose("docker", chosen.axes, base_image)
    print(why, file=sys.stderr)
    unbuilt = []
    for cell in chosen.installs:
        built = []
        for candidate in candidates(Target(cell, extra=tuple(extra or ())), chosen.axes, runner):
            name, resolution = f"{cell.vllm} {cell.vendor} {candidate.install}", candidate.resolution
            if resolution and resolution.outcome == "harness-error":
                raise HarnessError(resolution.detail)
            try:
                if candidate.recipe:
                    print(f"{name}: building ...", file=sys.stderr, flush=True)
                    built.append(runner.install(candidate.recipe).location)
                    print(built[-1], flush=True)
                elif resolution:
                    print(f"{name}: broken: {resolution.detail}", file=sys.stderr)
            except InstallError as error:
                print(f"{name}: broken: {error}", file=sys.stderr)
        unbuilt += [] if built else [cell]
    if unbuilt:
        raise typer.Exit(EXIT_FOUND)
