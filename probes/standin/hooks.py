"""Putting the stand-in into a process. No file of the release is changed."""

from __future__ import annotations

import importlib
import json
import multiprocessing
import os
import sys
import types
from collections import ChainMap
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import release

CAPABILITY = (8, 0)
ROCM_CAPABILITY = (9, 4)
_KEPT_PATTERNS = 20_000


def vendor() -> str | None:
    """``rocm`` or ``cpu``, if the runner says that the cell is theirs and the release has that platform."""
    name = os.environ.get("GUIDECHECK_VENDOR")
    return name if name in ("rocm", "cpu") and release.has(f"platforms/{name}.py") else None


def claim() -> dict[str, str | None]:
    """What the stand-in says that it is. ``install`` fails unless vLLM takes it for that vendor's platform."""
    capability = {None: CAPABILITY, "rocm": ROCM_CAPABILITY}.get(vendor())
    return {"platform": vendor(), "capability": ".".join(map(str, capability)) if capability else None}


def platform_plugin() -> str:
    """The entry point that vLLM calls to find its platform."""
    return f"{__package__}.{vendor() or 'platform'}.StandInPlatform"


def register(folder: Path, module: str = __name__) -> None:
    """Make ``folder``, once it is on the path, offer that module's ``platform_plugin``."""
    info = folder / "guidecheck_standin-1.dist-info"
    info.mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: guidecheck-standin\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[vllm.platform_plugins]\nstandin = {module}:platform_plugin\n")


def _optional(name: str) -> Any:
    """One of vLLM's modules, if this release has it."""
    path = name.removeprefix("vllm.").replace(".", "/")
    return importlib.import_module(name) if release.has(f"{path}.py", f"{path}/__init__.py") else None


def _replace_old_worker() -> None:
    """Releases with no platform plugins import their worker by name, so a module of that name takes its place."""
    module = sys.modules["vllm.worker.worker"] = types.ModuleType("vllm.worker.worker")
    vars(module)["Worker"] = importlib.import_module(f"{__package__}.v0").Worker
    platforms = _optional("vllm.platforms")
    if vendor():  # every module holds this one object already
        platforms.current_platform.__class__ = importlib.import_module(f"{__package__}.{vendor()}").StandInPlatform
    elif platforms:
        answers = importlib.import_module(f"{__package__}.platform").Answers
        for name, method in ChainMap(*(dict(vars(kind)) for kind in answers.__mro__)).items():
            if isinstance(method, classmethod):
                setattr(type(platforms.current_platform), name, method)
    for name, loaded in list(sys.modules.items()):
        if name.startswith("vllm.") and "get_ip" in vars(loaded):
            vars(loaded)["get_ip"] = lambda: "127.0.0.1"  # the oldest ones find it by opening a route to the internet


def _check_claim(name: str) -> None:
    """Refuse to go on unless the platform that vLLM now uses answers to the vendor's name."""
    platform = _optional("vllm.platforms").current_platform
    if not getattr(platform, f"is_{name}")():
        raise RuntimeError(f"the stand-in claimed {name}, but vLLM runs on {type(platform).__name__}")


def _always_fork() -> None:
    """Start the engine's process by forking, so that it keeps the hooks and the imports. Only CUDA forbids that."""
    context = multiprocessing.get_context("fork")
    vars(multiprocessing)["get_context"] = lambda method=None: context


def _keep_more_patterns() -> None:
    """For each request a parser compiles a pattern for every special token, and Tekken's overflow ``regex``'s cache."""
    if regex := sys.modules.get("regex"):
        vars(sys.modules[regex.compile.__module__])["_MAXCACHE"] = _KEPT_PATTERNS


def _warm(model: str) -> None:
    """Do once what every server would repeat. A failure here will come again in the server, where it is judged."""
    from . import tokenizing, tries

    if release.has_v0_guidance():
        with suppress(Exception):
            tries.pickle_once()
    with suppress(Exception):
        tokenizing.load(model)
    with suppress(Exception):
        for architecture in json.loads(Path(model, "config.json").read_text())["architectures"]:
            _optional("vllm.model_executor.models.registry").ModelRegistry._try_inspect_model_cls(architecture)
    with suppress(Exception):
        _optional("vllm.model_executor.layers.quantization").get_quantization_config("fp8")
    for name in ("vllm.v1.engine.async_llm", "vllm.v1.engine.core", "vllm.entrypoints.llm", *release.route_modules()):
        with suppress(Exception):
            _optional(name)


def install(model: str | None) -> None:
    """Import the release's server, with the stand-in in place of the GPU."""
    _always_fork()
    for module in release.server_modules():
        importlib.import_module(module)
    if not release.has_platform_plugins() and release.has("model_executor/sampling_metadata.py"):
        _replace_old_worker()
    if name := vendor():
        _check_claim(name)
    if registry := _optional("vllm.model_executor.models.registry"):
        registry._run_in_subprocess = lambda function: function()  # that too is only for CUDA's sake
    if config := _optional("vllm.config.vllm"):
        config.HAS_TRITON = True  # false without a driver, which would change the choice of model runner
    if mailbox := getattr(_optional("vllm.v1.engine.output_processor"), "RequestOutputCollector", None):
        importlib.import_module(f"{__package__}.pacing").never_join(mailbox)
    _keep_more_patterns()
    if model:
        _warm(model)
