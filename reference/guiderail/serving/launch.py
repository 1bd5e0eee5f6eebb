"""Run vLLM's own OpenAI server, in this process, with guiderail switched on."""

from __future__ import annotations

import json
import os
import runpy
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from . import guides, release
from .delivery import SETTINGS
from .guides import TokenizerName
from .offline import PLUGIN, check_engine_arguments, generation_stops, tokenizer_options

MIDDLEWARE = "guiderail.serving.middleware.Middleware"
_SHORT_FLAGS = {"-sc": "speculative_config"}


def _flag_name(argument: str) -> str | None:
    """Return the engine argument that a flag sets: `--speculative-config.model=x` sets `speculative_config`."""
    flag = argument.partition("=")[0].partition(".")[0]
    return flag[2:].replace("-", "_") if flag.startswith("--") else _SHORT_FLAGS.get(flag)


def read_flags(arguments: Sequence[str]) -> dict[str, str | bool]:
    """Return the first value of each flag, or True for one that has none."""
    flags: dict[str, str | bool] = {}
    for argument, following in zip(arguments, [*arguments[1:], "-"]):
        if name := _flag_name(argument):
            flags[name] = argument.partition("=")[2] or following.startswith("-") or following
    return flags


def server_arguments(arguments: Sequence[str], engine: str) -> list[str]:
    """Return the server's command line."""
    result = list(arguments)
    if result and not result[0].startswith("-"):
        result.insert(0, "--model")
    flags = read_flags(result)
    check_engine_arguments(flags.get)
    if "config" in flags:
        raise release.Unsupported("check the settings in a --config file: give them as flags")
    if "model" not in flags:
        raise release.Unsupported("start without a model: pass --model")
    if "host" not in flags and "uds" not in flags:
        result += ["--host", "127.0.0.1"]
    if engine == "V1":
        places = [index for index, argument in enumerate(result) if _flag_name(argument) == "logits_processors"]
        place = places[-1] if places else len(result)
        theirs = result[place].split("=", 1)[1:] if places else []
        result[place : place + 1] = ["--logits-processors", PLUGIN, *theirs]
    return [*result, "--middleware", MIDDLEWARE]


def _share_kernels() -> None:
    """Give numba somewhere to cache, so that the engine's processes need not compile what this one has."""
    places = (Path(__file__).parents[1] / "engine", Path.home())
    if "NUMBA_CACHE_DIR" not in os.environ and not any(os.access(place, os.W_OK) for place in places):
        try:
            os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(prefix="guiderail-")
        except OSError:
            return  # loading the kernels will warn of it


def serve(arguments: Sequence[str]) -> None:
    """Serve until stopped. Raises `release.Unsupported` before anything starts."""
    engine, variables = release.choose_engine(os.environ)
    command_line = server_arguments(arguments, engine)
    os.environ.update(variables)
    _share_kernels()
    settings: dict[str, object] = {"engine": engine}
    vocabulary = None
    if engine == "V0":
        flags = read_flags(command_line)
        release.tokenizer_module()
        name = TokenizerName(str(flags.get("tokenizer") or flags["model"]), **tokenizer_options(flags.get))
        try:
            vocabulary = name.vocabulary()
        except (OSError, TypeError, ValueError, RuntimeError) as error:
            raise release.Unsupported(f"read the tokenizer {name.name!r}: {' '.join(str(error).split())}") from None
        settings.update(tokenizer=asdict(name), stops=generation_stops(str(flags["model"]), name.revision))
    guides.warm_up(vocabulary)
    os.environ[SETTINGS] = json.dumps(settings)
    module = release.server_module()
    sys.argv = [module, *command_line]
    runpy.run_module(module, run_name="__main__")
