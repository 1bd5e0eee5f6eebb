"""Make the shipped catalogue of messages: ``python -m guidecheck.diagnose.harvest``."""

import typer

from ...errors import EXIT_USAGE, GuidecheckError
from ...install.index import Index
from ...util.files import write_atomic
from ...util.terminal import say
from ..catalogue.messages import PATH
from . import build


def main() -> None:
    """Read the source of every release of vLLM and its backends, and write the catalogue that diagnose ships."""
    try:
        catalogue = build(Index(), on_project=lambda name: say(f"Reading {name}"))
    except GuidecheckError as error:
        say(f"error: {error.cause}")
        raise typer.Exit(EXIT_USAGE) from None
    write_atomic(PATH, catalogue.to_text())
    say(f"{len(catalogue.messages)} messages from {sum(map(len, catalogue.releases.values()))} releases.")


if __name__ == "__main__":
    typer.run(main)
