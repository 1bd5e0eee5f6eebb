"""Switching guiderail on: in this process, and in each that vLLM starts from it."""

from __future__ import annotations

import atexit
import os
import shutil
import sys
import tempfile
from pathlib import Path

from ..schema.style import Style
from . import release, seams
from .backend import admission, manager, parsers, taking_over
from .release import BACKEND
from .settings import Settings

_PLUGIN = "guiderail"


def settings_for(enforce_all: bool | None, style: Style, reads_calls: bool = False) -> Settings:
    """Choose the hook that the installed vLLM has, or raise `release.Unsupported`. It sets what variables that needs.

    `enforce_all` is None unless the user has said. Then tools stay with vLLM where guiderail has no hook for them.
    """
    engine, variables = release.choose_engine(os.environ)
    seams.check(engine)
    os.environ.update(variables)
    return Settings(
        engine,
        enforce_all=enforce_all is not False,
        leaves_tools=engine != BACKEND and not enforce_all,
        takes_min_tokens=engine != BACKEND or not release.min_tokens_gives_way(),
        reads_calls=reads_calls and engine == BACKEND and release.renders_for_parsers(),
        key_order=style.key_order,
        extra_keys=style.extra_keys,
    )


def install() -> None:
    """Hook this process's vLLM. It is the entry point of the plugin, which only a switched-on process can see."""
    for module in (admission, manager, parsers):
        module.install()
    if Settings.current().reads_calls:
        taking_over.install()


def _offer_plugin() -> None:
    """Put the plugin's metadata on the path, where vLLM's spawned processes look for it."""
    try:
        folder = tempfile.mkdtemp(prefix="guiderail-")
        info = Path(folder, "guiderail_backend-1.dist-info")
        info.mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: guiderail-backend\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[vllm.general_plugins]\n{_PLUGIN} = {__name__}:install\n")
    except OSError as error:
        raise release.Unsupported(f"write to a temporary folder: {error}") from None
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    sys.path.append(folder)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (os.environ.get("PYTHONPATH"), folder)))
    if "VLLM_PLUGINS" in os.environ:
        os.environ["VLLM_PLUGINS"] += f",{_PLUGIN}"


def switch_on(settings: Settings) -> None:
    """Make the settings those of this process and its children."""
    settings.publish()
    if settings.engine == BACKEND:
        _offer_plugin()
        install()
