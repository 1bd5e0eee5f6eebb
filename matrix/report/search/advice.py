"""What ``guidecheck recommend`` says of one release, for every GPU and need that the picker offers."""

from collections.abc import Sequence

from ...diagnose.gpus import capability
from ...outcomes import Outcome
from ...recommend import Choice, Need, recommend
from ...results.release import Release
from ...util.grouping import grouped

_JETSON = ("sm87", "sm110")


def cpu_beside(gpu_arch: str) -> str:
    """The CPU architecture that the picker assumes for a GPU."""
    return "aarch64" if gpu_arch in _JETSON else "x86_64"


def _commands(choice: Choice) -> dict[str, object]:
    said = {"install": choice.install, "serve": choice.serve, "caveat": choice.caveat, "gain": choice.why}
    return {"server": f"{choice.engine} {choice.backend}".strip(), **{name: it for name, it in said.items() if it}}


def answer(release: Release, gpu_arch: str, need: str) -> dict[str, object]:
    """The server to use with its commands, or why there is none. An empty ``gpu_arch`` is any GPU.

    The picker asks for one kind of constraint, so it takes the server to be sent others too, and tool calls.
    """
    cpu_arch = cpu_beside(gpu_arch) if gpu_arch else max(server.platform.cpu_arch for server in release.servers)
    advice = recommend({release.name: release}, Need(features=(need,), gpu_arch=gpu_arch or None, cpu_arch=cpu_arch))
    if advice.choice:
        return {**_commands(advice.choice), "others": list(map(_commands, advice.alternatives))}
    why = advice.passed_over[0][1]
    return {"why": why.removeprefix(f"{gpu_arch}: ").replace(gpu_arch, "this GPU") if gpu_arch else why}


def _kind(release: Release, gpu_arch: str) -> tuple[object, ...]:
    """All that the advice depends on in a GPU. Asking once for each kind saves thousands of equal answers."""
    if not gpu_arch or any(server.platform.gpu_arch == gpu_arch for server in release.servers):
        return (gpu_arch,)
    found = (release.kernel(gpu_arch, name, cpu_beside(gpu_arch)) for name in ("binaries", "mask", "prefill"))
    kernels = (verdict and (verdict[0] if verdict[0] == Outcome.PASS else tuple(verdict)) for verdict in found)
    return gpu_arch.startswith("gfx"), (capability(gpu_arch) or 8) < 8, cpu_beside(gpu_arch), *kernels


def table(release: Release, gpu_archs: Sequence[str], needs: Sequence[str]) -> dict[str, object]:
    """``answers`` has each kind of GPU's answers by need, and ``places`` says which are each GPU's."""
    kinds = list(grouped(("", *gpu_archs), lambda name: _kind(release, name)).values())
    return {
        "places": {name: place for place, names in enumerate(kinds) for name in names},
        "answers": [{need: answer(release, names[0], need) for need in needs} for names in kinds],
    }
