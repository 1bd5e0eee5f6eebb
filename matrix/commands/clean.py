"""``guidecheck clean``."""

from typing import Annotated

import typer

from ..util.terminal import show


def command(dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False) -> None:
    """Remove the environments, images, volumes and caches that guidecheck made. Keeps results and the base image."""
    from ..install.cleaning import clean

    removed = False
    for name in clean(dry_run):
        removed = True
        show(f"{'Would remove' if dry_run else 'Removed'} {name}")
    if not removed:
        show("There is nothing to remove.")
