"""The commands that install a release as it was tested."""

import shlex
from collections.abc import Mapping
from typing import Any

from packaging.utils import canonicalize_name

from ..diagnose import rules
from ..diagnose.logs.facts import parse_requirement
from ..records import version_order
from ..results.release import PINNED, Release

REFERENCE_INSTALL = "uv pip install ./reference  # guiderail, from a checkout of guidecheck"
_FIRST_ROCM_IMAGE = (0, 14)


def install_command(environment: Mapping[str, Any], python: str | None = None) -> str:
    """The shell lines that make an environment of the results, with the versions that were tested.

    For another ``python`` than its own, those versions are left to the resolver.
    """
    own = ".".join(str(environment.get("python", "")).split(".")[:2])
    overrides = list(environment.get("overrides", ()))
    overridden = {canonicalize_name(parse_requirement(item).name) for item in overrides}
    tested = environment.get("packages", {}) if python in (None, own) else {}
    pins = {name: f"{name}=={tested[name]}" for name in PINNED if name in tested and name not in overridden}
    wanted = [
        item
        for item in environment.get("requirements", ())
        if canonicalize_name(parse_requirement(item).name) not in pins
    ]
    install = shlex.join(["uv", "pip", "install", *wanted, *pins.values()])
    if day := environment.get("exclude_newer"):
        install += " " + shlex.join(
            ["--exclude-newer", day, *(f"--exclude-newer-package={n}=false" for n in sorted(overridden))]
        )
    if overrides:
        install += rf" --override <(printf '%s\n' {shlex.join(overrides)})"
    venv = shlex.join(["uv", "venv", ".venv-vllm", *(["--python", python or own] if python or own else [])])
    stubs = [rule.paste for name in environment.get("stubs", ()) if (rule := rules.load().get(f"{name}-missing"))]
    return "\n".join([f"{venv} && . .venv-vllm/bin/activate", install, *stubs])


def has_rocm_image(release: Release) -> bool:
    """Whether vLLM publishes an image of the release for ROCm."""
    return version_order(release.name)[0].release >= _FIRST_ROCM_IMAGE


def rocm_install(release: Release) -> str:
    """The command that gets the release's ROCm build."""
    if has_rocm_image(release):
        return f"docker pull vllm/vllm-openai-rocm:v{release.name}  # pip would take the CUDA wheel"
    return f"guidecheck images --select '{release.name}-rocm-*'  # built from source; pip would take the CUDA wheel"
