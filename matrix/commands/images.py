"""``guidecheck images``."""

import typer

from ..errors import EXIT_FOUND, HarnessError
from ..outcomes import Outcome
from ..util.terminal import say, show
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
    from ..install.candidates import candidates
    from ..install.runners import choice
    from ..install.runners.base import InstallError
    from ..install.target import Target

    chosen = selection.choose(select or (), everything, shard, axes_path)
    runner, why = choice.choose("docker", chosen.axes, base_image)
    say(why)
    unbuilt = []
    for cell in chosen.installs:
        built = []
        for candidate in candidates(Target(cell, extra=tuple(extra or ())), chosen.axes, runner):
            name, resolution = f"{cell.vllm} {cell.vendor} {candidate.install}", candidate.resolution
            if resolution and resolution.outcome == Outcome.HARNESS_ERROR:
                raise HarnessError(resolution.detail)
            try:
                if candidate.recipe:
                    say(f"{name}: building ...")
                    built.append(runner.install(candidate.recipe).location)
                    show(built[-1])
                elif resolution:
                    say(f"{name}: broken: {resolution.detail}")
            except InstallError as error:
                say(f"{name}: broken: {error}")
        unbuilt += [] if built else [cell]
    if unbuilt:
        raise typer.Exit(EXIT_FOUND)
