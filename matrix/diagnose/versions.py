"""Faults that the installed versions and the GPU show, with no error message to go by."""

from collections.abc import Iterator

from packaging.version import Version

from ..outcomes import Outcome
from ..results.release import how_to_test
from . import stack
from .findings import Finding, pip_install, with_commands
from .installation import Installation
from .logs.facts import Trust, parse_requirement, parse_version

_WHOLE_LIST = 0.8
"""The share of vLLM's requirements that a list must hold before a missing one means anything."""


def _pins(here: Installation) -> Iterator[Finding]:
    for name in sorted(here.requirements, key=lambda name: (name not in stack.GUIDED, name not in stack.WATCHED, name)):
        if name in here.facts.packages and (cause := here.violation(name)):
            fix = with_commands("Install the version that it was made with.", pip_install([here.restore(name) or name]))
            yield Finding(f"wrong-version-{name}", (name,), cause, fix, here.facts.lines("vllm", name))


def _missing(here: Installation) -> Iterator[Finding]:
    listed, wanted = here.facts.packages, here.requirements
    whole = here.facts.requires is not None
    if not wanted or (not whole and len(wanted.keys() & listed.keys()) < _WHOLE_LIST * len(wanted)):
        return
    last = max(name for name in listed if name != "vllm") if len(listed) > 1 else ""
    for name in sorted(wanted.keys() & stack.GUIDED - listed.keys()):
        if whole or name < last:  # a later one may have been cut off with the end of the list
            cause = f"vLLM {here.vllm} requires {name}, which is not among the installed packages."
            fix = with_commands("Install it.", pip_install([here.restore(name) or name]))
            yield Finding(f"missing-{name}", (name,), cause, fix, here.facts.lines("vllm"))


def _numba(here: Installation) -> Iterator[Finding]:
    numba, numpy = here.facts.version("numba"), here.facts.version("numpy")
    if numba is None or numpy is None:
        return
    reached = [limit for first, limit in stack.NUMPY_CEILINGS.items() if Version(first) <= Version(numba.base_version)]
    if reached and reached[-1] and Version(numpy.base_version) >= Version(reached[-1]):
        cause = f"numba {numba} takes only NumPy before {reached[-1]}, but {numpy} is installed, so it will not import."
        fix = with_commands("Go back to a NumPy that it takes.", pip_install([f"numpy<{reached[-1]}"]))
        yield Finding("numba-numpy-mismatch", ("numba", "numpy"), cause, fix, here.facts.lines("numba", "numpy"))


def _unmended(here: Installation) -> Iterator[Finding]:
    """Versions that vLLM allows, but that the matrix had to hold back before the release would serve."""
    working = here.release.working() if here.release and here.facts.version("vllm") else []
    if here.release is None or not working or working[0].install != "mended":
        return
    environment = here.release.environment_of(working[0])
    for item in map(parse_requirement, environment.get("requirements", ())):
        version = here.facts.version(item.name) if item.name not in ("vllm", "setuptools") else None
        if version is not None and not item.specifier.contains(version, prereleases=True):
            cause = f"In the matrix, vLLM {here.vllm} served only with {item}, and {item.name} {version} is installed."
            fix = with_commands("Install what worked there.", pip_install([str(item)]))
            yield Finding(f"too-new-{item.name}", (item.name,), cause, fix, here.facts.lines("vllm", item.name))


def package_findings(here: Installation) -> list[Finding]:
    """What is wrong among the packages, each package blamed once."""
    found: dict[str, Finding] = {}
    for finding in (*_pins(here), *_numba(here), *_missing(here), *_unmended(here)):
        found.setdefault(finding.packages[0], finding)
    return sorted(found.values(), key=lambda finding: finding.packages[0] not in stack.GUIDED)


def gpu_findings(here: Installation) -> Iterator[Finding]:
    """The GPU and its driver against what the release's wheel was built for."""
    gpu = here.facts.gpu(Trust.LIST)
    if gpu is None or here.release is None or not here.is_official_build or here.facts.version("vllm") is None:
        return
    outcome, said = here.release.kernel(gpu, "binaries", here.cpu_arch) or ("", "")
    driver, least = parse_version(here.facts.get("driver") or ""), parse_version(said)
    if outcome in (Outcome.ABSENT, Outcome.BROKEN) and "no code" in said:
        cause = f"The GPU is {gpu}, which the official build of vLLM {here.vllm} cannot use: {said}."
        fix = with_commands("Find a release that has kernels for it:", f"guidecheck recommend --gpu {gpu}")
        yield Finding("gpu-not-in-wheel", ("vllm", "torch"), cause, fix, here.facts.lines("gpu", "vllm"))
    elif outcome == Outcome.PASS and driver is not None and least is not None and driver < least:
        torch = here.facts.version("torch")
        cause = (
            f"The official build of vLLM {here.vllm} needs NVIDIA driver {least} or later here, and this is {driver}."
        )
        fix = "Upgrade the driver, or install NVIDIA's forward-compatibility package or a build for an older CUDA."
        if torch is None or torch.local is None or (least.major >= 580) == torch.local.startswith("cu13"):
            yield Finding("driver-too-old", ("torch", "vllm"), cause, fix, here.facts.lines("driver", "vllm"))


def matrix_notes(here: Installation) -> list[str]:
    """What the matrix saw go wrong on this release, with the engine and backend in use."""
    if here.vllm is None or not here.digest.releases:
        return []
    if here.release is None or not (here.release.servers or here.release.crashes):
        unchecked = "" if here.neighbours or here.facts.requires is not None else ", and its pins were not checked"
        step = how_to_test(here.vllm.public)
        if here.vllm.is_prerelease:
            step = "Test this build with `guidecheck run --python PATH`, or `--image NAME`."
        return [f"vLLM {here.vllm} is untested: the matrix has not served it{unchecked}. {step}"]
    if (server := here.server) is None:
        return []
    where = f"In the matrix, vLLM {here.release.name} with {server.engine} {server.backend}"
    seen = {f"failed these probes: {server.risks}": server.risks}
    seen |= {f"answered HTTP 200 to `{family}` without applying it": family for family in server.ignored_fields}
    return [f"{where} {what}." for what, happened in seen.items() if happened]
