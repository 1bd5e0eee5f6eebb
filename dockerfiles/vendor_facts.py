"""What an image holds, without importing torch.

With no arguments, print it as JSON. With ``VENDOR METHOD RELEASE``, exit 1 unless it holds that build.
"""

from __future__ import annotations

import json
import os
import runpy
import shutil
import sys
from importlib import metadata, util
from typing import Any


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def facts() -> dict[str, Any]:
    """The versions of Python, vLLM and torch, what torch was built for, and whether C++ can be compiled."""
    spec = util.find_spec("torch")
    torch = runpy.run_path(os.path.join(os.path.dirname(spec.origin), "version.py")) if spec and spec.origin else {}
    return {
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "vllm": _version("vllm"),
        "torch": torch.get("__version__"),
        "hip": torch.get("hip"),
        "cuda": torch.get("cuda"),
        "compiler": shutil.which("g++") is not None,
    }


def fault(found: dict[str, Any], vendor: str, method: str, release: str) -> str | None:
    """Why this is not the build that was asked for."""
    public, _, local = (found["vllm"] or "").partition("+")
    if public != release:
        return f"the image has vLLM {found['vllm']}, not {release}"
    if found["torch"] is None:
        return "the image has no torch"
    if method == "empty":
        return None  # it claims no vendor's kernels
    built_for = "rocm" if found["hip"] else "cuda" if found["cuda"] else "cpu"
    advice = f"On a Python that the {vendor} wheels lack, the installer takes CUDA's. This is Python {found['python']}."
    if built_for != vendor:
        wanted = "HIP" if vendor == "rocm" else "CPU"
        return f"torch {found['torch']} is a {built_for} build, not a {wanted} one. {advice}"
    if method == "wheel" and vendor not in local:
        return f"vLLM {found['vllm']} is not a {vendor} wheel. {advice}"
    return None


if __name__ == "__main__":
    if sys.argv[1:]:
        sys.exit(fault(facts(), *sys.argv[1:]))
    print(json.dumps(facts()))
