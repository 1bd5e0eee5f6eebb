"""Run vLLM's own OpenAI server, in this process, with guiderail switched on."""

from __future__ import annotations

import argparse
import os
import runpy
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from ..schema.style import EXTRA_KEYS, KEY_ORDERS, Style
from . import guides, release
from .backend.taking_over import OWN_PARSER
from .guides import TokenizerName
from .offline import PLUGIN, check_engine_arguments, generation_stops, tokenizer_options
from .switch import settings_for, switch_on

MIDDLEWARE = "guiderail.serving.http.middleware.Middleware"
_RUST = "VLLM_USE_RUST_FRONTEND"
_TOOLS_STAY = (
    "guiderail has no hook for tool calls before vLLM 0.17, so vLLM's own backend serves them here. "
    "--enforce-all refuses them instead."
)
_SHORT_FLAGS = {"-sc": "speculative_config", "-asc": "api_server_count"}
_BYPASSES = {
    "headless": "run with --headless: the servers in front of it would be out of its sight",
    "grpc": "run with --grpc, which bypasses its checks",
    "grpc_port": "run with --grpc-port, which bypasses its checks",
    "config": "check the settings in a --config file: give them as flags",
}
_COMMAND = "vllm.entrypoints.cli.main"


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
    check_engine_arguments(flags.get, engine)
    for name in flags.keys() & _BYPASSES:
        raise release.Unsupported(_BYPASSES[name])
    if os.environ.get(_RUST, "0").strip().lower() not in ("0", "", "false", "auto"):
        raise release.Unsupported(f"run behind the Rust front end, which bypasses it: unset {_RUST}")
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


def with_tool_flags(arguments: Sequence[str]) -> list[str]:
    """Return the arguments with tool calls turned on, unless the user has turned them off."""
    flags = read_flags(arguments)
    if "no_enable_auto_tool_choice" in flags:
        return list(arguments)
    parser = [] if "tool_call_parser" in flags else ["--tool-call-parser", OWN_PARSER]
    return [*arguments, *parser, *([] if "enable_auto_tool_choice" in flags else ["--enable-auto-tool-choice"])]


def _command(command_line: list[str]) -> list[str]:
    """Return the module to run and its arguments. Only `vllm serve` starts several API servers."""
    flags = read_flags(command_line)
    if "api_server_count" not in flags:
        return [release.server_module(), *command_line]
    place = next(place for place, word in enumerate(command_line) if _flag_name(word) == "model")
    after = place + (1 if "=" in command_line[place] else 2)
    return [_COMMAND, "serve", str(flags["model"]), *command_line[:place], *command_line[after:]]


def _share_kernels() -> None:
    """Give numba somewhere to cache, so that the engine's processes need not compile what this one has."""
    places = (Path(__file__).parents[1] / "engine", Path.home())
    if "NUMBA_CACHE_DIR" not in os.environ and not any(os.access(place, os.W_OK) for place in places):
        try:
            os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(prefix="guiderail-")
        except OSError:
            return  # loading the kernels will warn of it


def own_options(arguments: Sequence[str]) -> tuple[bool | None, Style, bool, list[str]]:
    """Return what was said of `--enforce-all`, the style of JSON, whether to read calls, and vLLM's arguments."""
    parser = argparse.ArgumentParser("guiderail serve", add_help=False, allow_abbrev=False)
    parser.add_argument("--enforce-all", action=argparse.BooleanOptionalAction)
    parser.add_argument("--key-order", choices=KEY_ORDERS, default=Style().key_order)
    parser.add_argument("--extra-keys", choices=EXTRA_KEYS, default=Style().extra_keys)
    parser.add_argument("--read-calls", action=argparse.BooleanOptionalAction, default=True)
    own, others = parser.parse_known_args(arguments)
    return own.enforce_all, Style(False, own.key_order, own.extra_keys), own.read_calls, others


def serve(arguments: Sequence[str]) -> None:
    """Serve until stopped. Raises `release.Unsupported` before anything starts."""
    enforce_all, style, reads_calls, others = own_options(arguments)
    settings = settings_for(enforce_all, style, reads_calls)
    command_line = server_arguments(with_tool_flags(others) if settings.reads_calls else others, settings.engine)
    if _RUST in os.environ:
        os.environ[_RUST] = "0"  # under `auto`, some models would get the Rust front end
    if settings.leaves_tools:
        print(_TOOLS_STAY, file=sys.stderr, flush=True)
    _share_kernels()
    vocabulary = None
    if settings.engine == "V0":
        flags = read_flags(command_line)
        release.tokenizer_module()
        name = TokenizerName(str(flags.get("tokenizer") or flags["model"]), **tokenizer_options(flags.get))
        try:
            vocabulary = name.vocabulary()
        except (OSError, TypeError, ValueError, RuntimeError) as error:
            raise release.Unsupported(f"read the tokenizer {name.name!r}: {' '.join(str(error).split())}") from None
        settings = replace(settings, tokenizer=asdict(name), stops=generation_stops(str(flags["model"]), name.revision))
    guides.warm_up(vocabulary)
    switch_on(settings)
    sys.argv = _command(command_line)
    runpy.run_module(sys.argv[0], run_name="__main__")
