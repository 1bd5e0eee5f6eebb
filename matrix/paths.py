"""Where the files that we ship, and the files that we make, are kept."""

import os
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).resolve().parent


def bundled(name: str) -> Path:
    """The ``probes``, ``dockerfiles`` or ``reference`` folder, in a wheel or in a checkout."""
    installed = PACKAGE / "bundled" / name
    return installed if installed.is_dir() else PACKAGE.parent / name


def cache_dir() -> Path:
    """The folder for environments, models and cached answers. ``GUIDECHECK_CACHE`` moves it."""
    chosen = os.environ.get("GUIDECHECK_CACHE")
    # Always a folder of our own inside the chosen one, so that `clean` cannot remove a user's files.
    return Path(chosen).expanduser().absolute() / "guidecheck" if chosen else platformdirs.user_cache_path("guidecheck")
