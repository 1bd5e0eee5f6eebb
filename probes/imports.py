"""The import probe. ``python -m probes.imports MODULE`` is the process that each import gets to itself."""

from __future__ import annotations

import importlib
import re
import sys
from importlib import metadata

from . import blame, release
from .jobs import IMPORT_SECONDS, describe_exit
from .verdict import Verdict
from .workspace import Workspace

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


def _is_required(library: str) -> bool:
    """Whether vLLM asks for the library on this platform."""
    try:
        from packaging.requirements import Requirement

        wanted = [Requirement(line) for line in metadata.requires("vllm") or ()]
    except ImportError:  # also what a missing vLLM raises
        return False
    return any(
        _normal(item.name) == library and (item.marker is None or item.marker.evaluate({"extra": ""}))
        for item in wanted
    )


def names() -> list[str]:
    """Everything to import: the libraries, vLLM's server, and its guided modules."""
    return [*LIBRARIES, "vllm", *release.guided_modules()]


def probe(workspace: Workspace, name: str) -> Verdict:
    """Import a library in a bare process, or one of vLLM's modules in a process that has the stand-in."""
    if name in LIBRARIES:
        launcher, version = workspace.bare(), packages().get(name)
        if version is None:
            if _is_required(name):
                return Verdict("broken", f"vLLM requires {name}, which is not installed")
            return Verdict("absent", f"this release does not bring {name}")
    else:
        launcher, version = workspace.stand_in(), None
        if not launcher.ready():
            return blame.start_failure(f"importing vLLM's server {launcher.failure}", launcher.log())
    job = launcher.start(__name__, [LIBRARIES.get(name, name)])
    try:
        status = job.wait(IMPORT_SECONDS)
        if status == 0:
            return Verdict("pass", f"{name} {version}" if version else "")
        if status is None:
            return Verdict("timeout", f"importing {name} took over {IMPORT_SECONDS} s", log=job.log())
        return blame.start_failure(f"importing {name} {describe_exit(status)}", job.log())
    finally:
        job.close()


def _import(name: str) -> None:
    module = importlib.import_module(name)
    if name == "numba" and module.njit(lambda count: sum([step * step for step in range(count)]))(4) != 14:
        raise ArithmeticError("a function compiled by numba gave the wrong answer")


if __name__ == "__main__":
    _import(sys.argv[1])
