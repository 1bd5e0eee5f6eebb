"""Choosing a runner, and saying why."""

import sys

from ...axes import Axes
from ...errors import HarnessError, UsageError, nearest
from .base import Runner
from .venv import VenvRunner

NAMES = ("auto", "docker", "venv")


def choose(name: str, axes: Axes, base_image: str | None = None, *, needs_base: bool = True) -> tuple[Runner, str]:
    """The runner, and a sentence on the choice. ``auto`` is Docker if an engine answers and has a base image."""
    if name not in NAMES:
        raise UsageError(f"there is no runner {name!r}", nearest(name, NAMES))
    reason = "as asked"
    if name == "venv" and base_image:
        raise UsageError("--base-image needs the docker runner")
    if name != "venv":
        from .docker import DockerRunner

        try:
            runner = DockerRunner(base_image or axes.base_image, fall_back=base_image is None)
            base = f" and has the base image {runner.base_image(axes.default_python)}" if needs_base else ""
            return runner, f"Runner: docker, as the engine answers{base}."
        except HarnessError as error:
            if name == "docker" or base_image:
                raise
            reason = f"as {error.cause}"
    if sys.platform != "linux":
        raise UsageError("vLLM's wheels run only on Linux", "Start Docker, or point DOCKER_HOST at a Linux engine.")
    return VenvRunner(), f"Runner: venv, {reason}."
