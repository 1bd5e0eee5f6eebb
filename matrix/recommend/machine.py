"""Whether a release and its server suit the user's GPU, CPU and Python, and what to tell them of it."""

from ..diagnose import gpus
from ..outcomes import Evidence, Outcome
from ..records import version_order
from ..results.release import Release
from ..results.server import ServerResults
from .installing import has_rocm_image
from .need import Need, Unsuitable

_V1_ON_OLD_GPUS = (0, 10, 2)


def is_rocm(need: Need) -> bool:
    """Whether the GPU is AMD's."""
    return (need.gpu_arch or "").startswith("gfx")


def is_old_gpu(need: Need) -> bool:
    """Whether the GPU is NVIDIA's, and too old for bfloat16."""
    return (gpus.capability(need.gpu_arch or "") or 8) < 8


def prefill_fails(release: Release, need: Need) -> bool:
    """Whether the release's chunked-prefill kernel does not compile for the GPU."""
    found = release.kernel(need.gpu_arch or "", "prefill", need.cpu_arch)
    return found is not None and found[0].is_fault


def suits_gpu(release: Release, server: ServerResults, need: Need) -> bool:
    """Whether a server's results speak for the GPU."""
    if server.evidence == Evidence.HARDWARE:
        return server.platform.gpu_arch == need.gpu_arch
    alike = (it for it in (*release.servers, *release.references) if it.name == server.name)
    if any(it.evidence == Evidence.HARDWARE and it.platform.gpu_arch == need.gpu_arch for it in alike):
        return False  # the run on that GPU speaks for itself
    if server.engine == "V1" and is_old_gpu(need):  # and V1 cannot turn chunked prefill off
        return version_order(release.name)[0].release >= _V1_ON_OLD_GPUS and not prefill_fails(release, need)
    return True


def is_exact(server: ServerResults, need: Need) -> bool:
    """Whether it was served with the user's Python and CPU."""
    platform = server.platform
    return (platform.python, platform.cpu_arch) == (need.python or platform.python, need.cpu_arch)


def _substitutes(release: Release, server: ServerResults) -> list[ServerResults]:
    """The same engine and backend, on substitute builds for ROCm."""
    return [it for it in release.substitutes if (it.platform.vendor, it.name) == ("rocm", server.name)]


def fails_on_rocm(release: Release, server: ServerResults, need: Need) -> bool:
    """Whether a substitute build for the user's AMD GPU failed the need with this backend."""
    others = _substitutes(release, server) if is_rocm(need) and server.platform.vendor != "rocm" else []
    return any(map(need.failures, others))


def passed_words(server: ServerResults, need: Need) -> str:
    """The checks that show the need met, for a note."""
    return ", ".join(check.replace("cfg/", "cfg in ") for check in need.passed(server))


def check_gpu(release: Release, need: Need) -> list[str]:
    """Notes on what the inspection of the release's files showed for the GPU."""
    gpu = str(need.gpu_arch)
    outcome, said = release.kernel(gpu, "binaries", need.cpu_arch) or ("", "it was not inspected for this GPU")
    if outcome != Outcome.PASS:
        raise Unsuitable(f"{gpu}: {said}")
    mask = release.kernel(gpu, "mask", need.cpu_arch)
    if mask and mask[0].is_fault:
        raise Unsuitable(f"its mask kernel does not compile for {gpu}")
    has = f"Its Dockerfile builds for {gpu}" if is_rocm(need) else f"Its wheel has code for {gpu}"
    compiles = ", and its mask kernel compiles for it" if mask and mask[0] == Outcome.PASS else ""
    driver = [f"It needs NVIDIA driver {said} or later."] if said else []
    return [f"{has}{compiles} (inspected). It was not run on that GPU.", *driver]


def check_platform(release: Release, server: ServerResults, need: Need) -> list[str]:
    """Notes for a Python or CPU other than the one that was served."""
    if is_exact(server, need):
        return []
    served, python = server.platform, need.python or server.platform.python
    blocker, where = release.blocker(need.cpu_arch, python), f"Python {python} on {need.cpu_arch}"
    if blocker is None:
        raise Unsuitable(f"it was not resolved for {where}")
    if blocker:
        raise Unsuitable(f"a plain install does not resolve for {where}, because of {blocker}")
    return [f"It was served with Python {served.python} on {served.cpu_arch}. For {where} it is only known to resolve."]


def check_rocm(release: Release, server: ServerResults, need: Need) -> list[str]:
    """Notes on what is known of the ROCm build, when the server was the CUDA wheel's."""
    notes = ["The CUDA wheel was served, and no official ROCm build. The guided-decoding code is the same in both."]
    own = _substitutes(release, server)
    for other in own or [it for it in release.substitutes if it.platform.vendor == "rocm" and it.is_default]:
        if passed := passed_words(other, need):
            backend = "this backend" if own else f"only another backend was run, and {other.name}"
            notes.append(
                f"On a substitute build, with the ROCm requirements but no kernels, {backend} passed {passed}."
            )
    if release.rocm_unresolved:
        outcome, why = release.rocm_unresolved
        if has_rocm_image(release):
            way_out = "The image needs no resolving."
        elif release.environment_of(server).get("mends"):
            way_out = "The build applies the known mends."
        elif outcome.is_fault:
            raise Unsuitable(f"its ROCm requirements do not resolve: {why}")
        else:
            way_out = "The build needs an index that has it."
        notes.append(f"Its ROCm requirements were not seen to resolve: {why}. {way_out}")
    return list(dict.fromkeys(notes))
