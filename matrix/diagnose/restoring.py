"""Fixes that put a package back to the version that vLLM was made with."""

from .findings import pip_install, with_commands
from .installation import Installation

DOCTOR = "guidecheck doctor"


def already_installed(here: Installation, requirement: str) -> str:
    """The fix when the usual one is to install what the input shows failing."""
    caller = here.platform_plugin or "vLLM"
    prose = (
        f"The usual fix is {requirement}, which the input shows is there already. Upgrade {caller} or the calling "
        "code, and check that this is the environment that runs:"
    )
    return with_commands(prose, DOCTOR)


def restoring(here: Installation, name: str, prose: str) -> str:
    """A fix that puts a package back to what vLLM was made with, or that finds out what that is."""
    wanted = here.restore(name)
    if wanted and here.has_already(wanted):
        return already_installed(here, wanted)
    if wanted:
        return with_commands(prose, pip_install([wanted]))
    return with_commands(f"{prose} This compares the installed versions with vLLM's pins:", DOCTOR)
