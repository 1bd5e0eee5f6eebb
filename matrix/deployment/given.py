"""The flags that a user serves with, as they stand: with a configuration file, a model, an address and keys."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import UsageError
from ..util.documents import yaml_values
from ..util.text import read_text
from . import reach
from .flags import Flag, flag, joined, split
from .settings import SWITCHES
from .setup import FRONTEND_VARIABLE, Frontend, Setup

MAX_CONFIG_BYTES = 1 << 20
_YAML_1_1 = {"yes": True, "on": True, "no": False, "off": False}
"""vLLM reads its file as YAML 1.1, in which these are booleans."""
_FRONTENDS = {"0": Frontend.PYTHON, "1": Frontend.RUST, "auto": None}
_NAMES_A_MODEL = ("model", "", "tokenizer")
"""The later of these wins. The one with no name is the argument that ``vllm serve`` takes before any flag."""


@dataclass(frozen=True)
class Given:
    """What a user's flags come to. ``setup`` holds no key, no address and no model."""

    setup: Setup
    model: str | None
    """Whose tokenizer they serve, if they say."""
    idle: tuple[str, ...]
    """The flags that have no bearing on any verdict here, without their values."""


def _configured(path: Path) -> Iterator[str]:
    """The flags of one of vLLM's configuration files."""
    if path.suffix not in (".yaml", ".yml"):
        raise UsageError(f"--config {path}: vLLM takes only a .yaml or .yml file")
    documents = [value for _, value in yaml_values(read_text(path, MAX_CONFIG_BYTES), str(path))]
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise UsageError(f"--config {path} must hold one mapping, from flags to their values")
    for name, value in documents[0].items():
        value = _YAML_1_1.get(value.lower(), value) if isinstance(value, str) else value
        if value is True:
            yield from flag(name)
        elif value is False:  # of the switches that are on by default, only this one bears on a verdict
            yield from flag(f"no-{name}") if name.replace("_", "-") == SWITCHES["async_scheduling"] else ()
        elif isinstance(value, list):
            yield from flag(name, *map(str, value)) if value else ()
        else:
            yield from flag(name, json.dumps(value) if isinstance(value, dict) else str(value))


def _with_configuration(flags: list[Flag]) -> list[Flag]:
    """A file's flags come first, so that the command line overrides them."""
    files = [one for one in flags if one.name == "config"]
    if not files:
        return flags
    if len(files) > 1 or len(files[0].values) != 1:
        raise UsageError("--config takes one file, and may be given once")
    return [*split(_configured(Path(files[0].values[0]))), *(one for one in flags if one.name != "config")]


def _frontend(words: Sequence[str]) -> tuple[Frontend | None, Sequence[str]]:
    """What vLLM's variable chooses, set before the flags or in the environment, and the flags. None is ``auto``."""
    value = os.environ.get(FRONTEND_VARIABLE) or "0"
    if words and words[0].startswith(f"{FRONTEND_VARIABLE}="):
        value, words = words[0].partition("=")[2], words[1:]
    if (choice := value.strip().lower()) not in _FRONTENDS:
        raise UsageError(f"{FRONTEND_VARIABLE} must be 0, 1 or auto, not {value!r}")
    return _FRONTENDS[choice], words


def read(words: Sequence[str]) -> Given:
    """Read the flags, the configuration file that they name, and the variable that chooses the front end."""
    frontend, words = _frontend(words)
    flags = _with_configuration(split(words))
    naming = [one for name in _NAMES_A_MODEL for one in flags if one.name == name]
    if wrong := next((one for one in naming if len(one.values) != 1), None):
        what = f"{wrong.spelling} takes one name" if wrong.spelling else "only the model may come before the first flag"
        raise UsageError(f"among the server's flags, {what}", "Give what follows `vllm serve`.")
    others = [one for one in flags if one not in naming]
    idle = dict.fromkeys(one.spelling for one in others if not reach.is_exercised(one))
    idle |= {} if frontend else {f"{FRONTEND_VARIABLE}=auto": None}
    kept = joined(one for one in others if not reach.is_for_clients(one))
    setup = Setup(flags=kept, frontend=frontend or Frontend.PYTHON)
    return Given(setup, naming[-1].values[0] if naming else None, tuple(idle))
