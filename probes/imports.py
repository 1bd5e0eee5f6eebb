"""What is installed. ``python -m probes.imports MODULE`` is the process that each import gets to itself."""

from __future__ import annotations

import importlib
import re
import sys
from importlib import metadata

LIBRARIES = {
    "outlines": "outlines",
    "outlines-core": "outlines_core",
    "xgrammar": "xgrammar",
    "llguidance": "llguidance",
    "lm-format-enforcer": "lmformatenforcer",
    "numba": "numba",
    "lark": "lark",
}


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def packages() -> dict[str, str]:
    """The version of each distribution. Where one is on the path twice, the one that would be imported."""
    found: dict[str, str] = {}
    for distribution in metadata.distributions():
        details = distribution.metadata
        if details["Name"]:
            found.setdefault(_normal(details["Name"]), details["Version"])
    return dict(sorted(found.items()))


def required() -> list[str]:
    """The distributions that vLLM asks for on this platform."""
    try:
        from packaging.requirements import Requirement

        wanted = [Requirement(line) for line in metadata.requires("vllm") or ()]
    except ImportError:  # also what a missing vLLM raises
        return []
    return [_normal(item.name) for item in wanted if item.marker is None or item.marker.evaluate({"extra": ""})]


def _import(name: str) -> None:
    module = importlib.import_module(name)
    if name == "numba" and module.njit(lambda count: sum([step * step for step in range(count)]))(4) != 14:
        raise ArithmeticError("a function compiled by numba gave the wrong answer")


if __name__ == "__main__":
    _import(sys.argv[1])
