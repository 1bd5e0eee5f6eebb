"""``guidecheck base-image``."""

from typing import Annotated

import typer

from ..util.terminal import show


def command(
    mirror: Annotated[str | None, typer.Option(help="A Debian mirror to use in place of debootstrap's own.")] = None,
) -> None:
    """Make a base image with debootstrap, for sites with no image registry. Needs root."""
    from ..install.runners.debootstrap import make_base_image

    show("Running debootstrap, which takes a minute or two.")
    show(f"Made {make_base_image(mirror)}. It is used whenever the default base image cannot be pulled.")
