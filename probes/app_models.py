"""The schemas of an application's models, read by the application's own Python, 3.9 or later.

``python app_models.py [NAME]`` reads a line that ``app_sources.py`` printed, imports its modules, and prints a list as
JSON. Each item has ``path`` and either ``error`` or ``name``, ``line``, ``is_model`` and ``value``. It imports nothing
of ours. When its standard input closes it is killed, with all that the application started.
"""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import json
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any

Item = dict[str, Any]
_OF_A_TOOL = {"function", "parameters", "input_schema", "inputSchema"}


def _end_with_standard_input() -> None:
    """A process of its own keeps watch, since the application may hold the interpreter or ignore signals."""
    if hasattr(os, "fork"):
        with suppress(OSError):
            os.setpgid(0, 0)
        if not os.fork():
            os.read(0, 1)
            os.killpg(0, signal.SIGKILL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)


def _run_each_file_once(roots: list[str]) -> None:
    """Python runs a file again if it is imported under a second name, or if its first run failed."""
    run, homes = SourceFileLoader.exec_module, tuple(os.path.join(os.path.realpath(root), "") for root in roots)
    ran: dict[str, ModuleType | BaseException] = {}

    def once(loader: SourceFileLoader, module: ModuleType) -> None:
        path = os.path.realpath(loader.path)
        if not path.startswith(homes) or "site-packages" in path:
            return run(loader, module)
        first = ran.setdefault(path, module)
        if isinstance(first, BaseException):
            raise first
        if first is not module:
            sys.modules[module.__name__] = first
            return None
        try:
            return run(loader, module)
        except BaseException as error:
            ran[path] = error
            raise

    SourceFileLoader.exec_module = once  # type: ignore[method-assign, assignment]


def _import(path: str, root: str | None, module: str) -> ModuleType:
    """Import a module by name or, if another file has that name, under one of its own."""
    if root is None:
        return importlib.import_module(module)
    sys.path.insert(0, root)
    name, loaded = module, sys.modules.get(module)
    if loaded and "." not in module and not os.path.samefile(path, getattr(loaded, "__file__", None) or os.devnull):
        name = f"{module}_{len(sys.modules)}"
        if (spec := importlib.util.spec_from_file_location(name, path)) and spec.loader:
            sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])
    found = importlib.import_module(name)
    if not os.path.samefile(path, found.__file__ or ""):
        raise ImportError(f"another module named {module} is already loaded")
    return found


def _is_model(thing: object) -> bool:
    fields = (
        getattr(thing, "model_fields", None) or getattr(thing, "__fields__", None) if inspect.isclass(thing) else None
    )
    return bool(fields) and hasattr(thing, "schema")


def _is_tool_list(thing: object) -> bool:
    return (
        isinstance(thing, list) and bool(thing) and all(isinstance(it, dict) and it.keys() & _OF_A_TOOL for it in thing)
    )


def _failure(path: object, error: BaseException, name: str = "") -> Item:
    text = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
    return {"path": str(path), "name": name, "error": text, "missing": isinstance(error, ModuleNotFoundError)}


def _described(module: ModuleType, name: str) -> Item:
    try:
        thing: Any = reduce(getattr, name.split("."), module)
        found: Item = {
            "path": module.__file__,
            "name": name,
            "line": None,
            "is_model": not isinstance(thing, (dict, list)),
        }
        with suppress(TypeError, OSError):
            found.update(line=inspect.getsourcelines(thing)[1], path=inspect.getsourcefile(thing))
        if not found["is_model"]:
            value = thing
        elif hasattr(thing, "model_json_schema"):
            value = thing.model_json_schema()
        elif hasattr(thing, "__fields__"):  # Pydantic 1
            value = thing.schema()
        else:
            value = importlib.import_module("pydantic").TypeAdapter(thing).json_schema()
        return {**found, "value": json.loads(json.dumps(value, allow_nan=False))}
    except Exception as error:
        return _failure(module.__file__, error, name)


def _members(module: ModuleType) -> Iterator[Item]:
    for name, thing in list(vars(module).items()):
        is_own = _is_model(thing) and thing.__module__ == module.__name__ and thing.__name__ == name
        is_settings = is_own and any(base.__name__ == "BaseSettings" for base in thing.__mro__)
        if not name.startswith("_") and ((is_own and not is_settings) or _is_tool_list(thing)):
            yield _described(module, name)


def _read(wanted: Item, name: str) -> Iterator[Item]:
    try:
        module = _import(**wanted)
        yield from [_described(module, name)] if name else _members(module)
    except (Exception, SystemExit) as error:
        yield _failure(wanted["path"], error, name)


def main(name: str = "") -> None:
    """Print what was found. Whatever the application prints goes to standard error."""
    survey = json.loads(sys.stdin.readline())
    _end_with_standard_input()
    out = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    sys.path[:] = survey["search_path"]
    _run_each_file_once([os.getcwd(), *(it["root"] for it in survey["modules"] if it["root"])])
    json.dump([item for wanted in survey["modules"] for item in _read(wanted, name)], out)
    out.close()
    os._exit(0)  # a thread that the application started would keep the process


if __name__ == "__main__":
    main(*sys.argv[1:])
