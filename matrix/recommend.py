"""The newest release, backend and flags that the results support for a GPU and some kinds of constraint."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from packaging.utils import canonicalize_name

from .constraints.fields import family_label
from .deployment import USUAL_REASONING_PARSERS, USUAL_TOOL_PARSERS
from .diagnose import gpus, rules
from .diagnose.installation import backend_flag
from .diagnose.logs.facts import parse_requirement, parse_version
from .errors import UsageError, nearest
from .outcomes import FAULTS, Evidence, Outcome
from .probe_table import Probe, Trait
from .records import version_order
from .results.release import Release, Server, summarise

__all__ = ["FEATURES", "Advice", "Choice", "Need", "install_command", "recommend", "summarise"]

FEATURES = {
    "regex": ("regex",),
    "json": ("json",),
    "choice": ("choice",),
    "cfg": ("cfg/lark", "cfg/gbnf"),
    "lark": ("cfg/lark",),
    "gbnf": ("cfg/gbnf",),
    **dict.fromkeys(map(str, Probe.having(Trait.FEATURE)), ()),
}
"""What can be asked for, and the probes of which one must pass on every endpoint."""
_V1_ON_OLD_GPUS = (0, 10, 2)
_FIRST_ROCM_IMAGE = (0, 14)


@dataclass(frozen=True)
class Need:
    """What the user has and wants. ``vllm`` holds the advice to one release."""

    gpu_arch: str | None = None
    features: tuple[str, ...] = ("regex", "json", "cfg")
    python: str | None = None
    cpu_arch: str = "x86_64"
    vllm: str | None = None
    tool_parser: str | None = None

    def __post_init__(self) -> None:
        for name in self.features:
            if name not in FEATURES:
                raise UsageError(f"unknown need {name!r}", nearest(name, FEATURES))


@dataclass(frozen=True)
class Choice:
    """``evidence`` is the weakest level that the advice rests on, and ``notes`` say what was and was not shown."""

    vllm: str
    engine: str
    backend: str
    evidence: Evidence
    python: str
    install: str
    serve: str
    flags: list[str]
    request_field: str
    notes: list[str]
    caveat: str = ""
    """What this backend breaks that the default one does not. The notes have it too."""


@dataclass(frozen=True)
class Advice:
    """The choice, if any release will do, and why each newer release that was served will not."""

    choice: Choice | None
    passed_over: list[tuple[str, str]] = field(default_factory=list)


class _Unsuitable(Exception):
    """Why a release will not do."""


def install_command(environment: Mapping[str, Any], python: str | None = None) -> str:
    """The shell lines that make an environment of the results, with the versions that were tested.

    For another ``python`` than its own, those versions are left to the resolver.
    """
    own = ".".join(str(environment.get("python", "")).split(".")[:2])
    overrides = list(environment.get("overrides", ()))
    overridden = {canonicalize_name(parse_requirement(item).name) for item in overrides}
    tested = environment.get("packages", {}) if python in (None, own) else {}
    names = ("outlines", "outlines-core", "xgrammar", "llguidance", "lm-format-enforcer", "transformers")
    pins = {name: f"{name}=={tested[name]}" for name in names if name in tested and name not in overridden}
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


def _tool_parser(need: Need) -> str:
    return need.tool_parser or USUAL_TOOL_PARSERS[0]


def _uses(server: Server, feature: str, need: Need) -> list[str]:
    """The records of a use that must all pass.

    With reasoning, speculation must have been tried with it too. Asynchronous scheduling counts where it was tried.
    """
    if feature == Probe.SPECULATION:
        settings = ["", *["/reasoning"] * (Probe.REASONING in need.features)]
        names = {way: [f"{feature}/{way}{setting}" for setting in settings] for way in ("sync", "async")}
        return [*names["sync"], *(name for name in names["async"] if name in server.uses)]
    return [f"{feature}/{_tool_parser(need) if feature == Probe.TOOLS else USUAL_REASONING_PARSERS[0]}"]


def _passing(server: Server, feature: str, need: Need) -> list[str]:
    if feature in Probe.having(Trait.FEATURE):
        names = _uses(server, feature, need)
        return names if all(server.uses.get(name) == Outcome.PASS for name in names) else []
    return [probe for probe in FEATURES[feature] if set(server.of(probe)) == {Outcome.PASS}]


def _passed(server: Server, need: Need) -> str:
    probes = (probe for feature in need.features for probe in _passing(server, feature, need))
    return ", ".join(dict.fromkeys(probe.replace("cfg/", "cfg in ") for probe in probes))


def _is_rocm(need: Need) -> bool:
    return (need.gpu_arch or "").startswith("gfx")


def _substitutes(release: Release, server: Server) -> list[Server]:
    """The same engine and backend, on substitute builds for ROCm."""
    wanted = ("rocm", server.engine, server.backend)
    return [it for it in release.substitutes if (it.vendor, it.engine, it.backend) == wanted]


def _fails(server: Server, feature: str, need: Need) -> bool:
    """Whether a feature was seen to fail, which is more than that it was not seen to pass."""
    if feature in Probe.having(Trait.FEATURE):
        found = [server.uses[name] for name in _uses(server, feature, need) if name in server.uses]
    else:
        found = [outcome for probe in FEATURES[feature] for outcome in server.of(probe)]
    return any(outcome.is_fault for outcome in found) and not _passing(server, feature, need)


def _is_old_gpu(need: Need) -> bool:
    return (gpus.capability(need.gpu_arch or "") or 8) < 8


def _check_gpu(release: Release, need: Need) -> list[str]:
    """Notes on what the inspection of the release's files showed for the GPU."""
    gpu = str(need.gpu_arch)
    outcome, said = release.kernel(gpu, "binaries", need.cpu_arch) or ("", "it was not inspected for this GPU")
    if outcome != Outcome.PASS:
        raise _Unsuitable(f"{gpu}: {said}")
    mask = release.kernel(gpu, "mask", need.cpu_arch)
    if mask and mask[0] in FAULTS:
        raise _Unsuitable(f"its mask kernel does not compile for {gpu}")
    has = f"Its Dockerfile builds for {gpu}" if gpu.startswith("gfx") else f"Its wheel has code for {gpu}"
    compiles = ", and its mask kernel compiles for it" if mask and mask[0] == Outcome.PASS else ""
    driver = [f"It needs NVIDIA driver {said} or later."] if said else []
    return [f"{has}{compiles} (inspected). It was not run on that GPU.", *driver]


def _check_platform(release: Release, server: Server, need: Need) -> list[str]:
    """Notes for a Python or CPU other than the one that was served."""
    python = need.python or server.python
    if (python, need.cpu_arch) == (server.python, server.cpu_arch):
        return []
    blocker = release.blockers.get(f"{need.cpu_arch}/{python}")
    where = f"Python {python} on {need.cpu_arch}"
    if blocker is None:
        raise _Unsuitable(f"it was not resolved for {where}")
    if blocker:
        raise _Unsuitable(f"a plain install does not resolve for {where}, because of {blocker}")
    return [f"It was served with Python {server.python} on {server.cpu_arch}. For {where} it is only known to resolve."]


def _prefill_fails(release: Release, need: Need) -> bool:
    found = release.kernel(need.gpu_arch or "", "prefill", need.cpu_arch)
    return found is not None and found[0] in FAULTS


def _suits_gpu(release: Release, server: Server, need: Need) -> bool:
    if server.evidence == Evidence.HARDWARE:
        return server.gpu_arch == need.gpu_arch
    on_it = [item for item in release.servers if item.evidence == Evidence.HARDWARE and item.gpu_arch == need.gpu_arch]
    if any((item.engine, item.backend) == (server.engine, server.backend) for item in on_it):
        return False  # the run on that GPU speaks for itself
    if server.engine == "V1" and _is_old_gpu(need):  # and V1 cannot turn chunked prefill off
        return version_order(release.name)[0].release >= _V1_ON_OLD_GPUS and not _prefill_fails(release, need)
    return True


def _counts(server: Server, need: Need) -> tuple[int, int, int]:
    """How many conformance cases of the wanted kinds ran, passed and failed silently."""
    kinds = {probe.rpartition("/")[2] for feature in need.features for probe in _passing(server, feature, need)}
    ran, passed, silent = (sum(server.cases.get(kind, (0, 0, 0))[part] for kind in kinds) for part in range(3))
    return ran, passed, silent


def _merit(server: Server, need: Need) -> tuple[object, ...]:
    """Lower is better: seen on the GPU, not killed by a bad request, and seldom wrong without saying so."""
    ran, passed, silent = _counts(server, need)
    dies = Outcome.CRASH in server.outcomes.values()
    shares = (silent / ran, -passed / ran) if ran else (1, 0)
    exact = (server.python, server.cpu_arch) == (need.python or server.python, need.cpu_arch)
    return server.evidence != Evidence.HARDWARE, not exact, dies, not server.whole_corpus, *shares, not server.default


def _fails_on_rocm(release: Release, server: Server, need: Need) -> bool:
    others = _substitutes(release, server) if _is_rocm(need) and server.vendor != "rocm" else []
    return any(_fails(other, feature, need) for other in others for feature in need.features)


def _best_server(release: Release, need: Need) -> Server:
    started = [server for server in release.working() if server.environment in release.environments]
    suited = [server for server in started if _suits_gpu(release, server, need)]
    able = [server for server in suited if all(_passing(server, feature, need) for feature in need.features)]
    unrefuted = [server for server in able if not _fails_on_rocm(release, server, need)]
    if unrefuted:
        return min(unrefuted, key=lambda server: _merit(server, need))
    if able:
        raise _Unsuitable("what passed with the CUDA wheel failed on a substitute build for ROCm")
    if not suited:
        raise _Unsuitable(f"no engine that was served runs on {need.gpu_arch}" if started else "no server started")
    lacking = [feature for feature in need.features if not any(_passing(server, feature, need) for server in suited)]
    raise _Unsuitable(f"no backend passed {' or '.join(lacking) or 'all of ' + ', '.join(need.features)}")


def _server_notes(server: Server, need: Need) -> list[str]:
    passed = [probe for feature in need.features for probe in _passing(server, feature, need)]
    how = f"on {server.gpu_arch}" if server.evidence == Evidence.HARDWARE else "with a stand-in for the GPU (served)"
    notes = [f"Passed {_passed(server, need) or 'start-up'} {how}."]
    ran, good, silent = _counts(server, need)
    if ran:
        notes.append(f"Of {ran} conformance cases of these kinds, {good} passed and {silent} leaked or crashed.")
    notes += [f"With {name}, these cases fail: {server.lapses[name]}." for name in passed if name in server.lapses]
    if Probe.TOOLS in need.features and not need.tool_parser:
        notes.append(f"This is for the {_tool_parser(need)} parser. Name your model's with --tool-parser.")
    if Probe.REASONING in need.features:
        notes.append("Add your model's --reasoning-parser, and test it with `guidecheck try`.")
    notes += [f"It failed: {server.risks}."] if server.risks else []
    return [*notes, f"It ignores {server.ignored_fields} without an error."] if server.ignored_fields else notes


def _has_rocm_image(release: Release) -> bool:
    return version_order(release.name)[0].release >= _FIRST_ROCM_IMAGE


def _check_rocm(release: Release, server: Server, need: Need) -> list[str]:
    """Notes on what is known of the ROCm build, when the server was the CUDA wheel's."""
    notes = ["The CUDA wheel was served, and no official ROCm build. The guided-decoding code is the same in both."]
    own = _substitutes(release, server)
    for other in own or [it for it in release.substitutes if it.vendor == "rocm" and it.default]:
        if passed := _passed(other, need):
            backend = "this backend" if own else f"only another backend was run, and {other.engine} {other.backend}"
            notes.append(
                f"On a substitute build, with the ROCm requirements but no kernels, {backend} passed {passed}."
            )
    if release.rocm_resolve:
        outcome, why = release.rocm_resolve
        if _has_rocm_image(release):
            way_out = "The image needs no resolving."
        elif release.environments[server.environment].get("mends"):
            way_out = "The build applies the known mends."
        elif outcome in FAULTS:
            raise _Unsuitable(f"its ROCm requirements do not resolve: {why}")
        else:
            way_out = "The build needs an index that has it."
        notes.append(f"Its ROCm requirements were not seen to resolve: {why}. {way_out}")
    return list(dict.fromkeys(notes))


def _rocm_install(release: Release) -> str:
    if _has_rocm_image(release):
        return f"docker pull vllm/vllm-openai-rocm:v{release.name}  # pip would take the CUDA wheel"
    return f"guidecheck images --select '{release.name}-rocm-*'  # built from source; pip would take the CUDA wheel"


def _choose(release: Release, need: Need) -> Choice:
    server = _best_server(release, need)
    notes, evidence = _server_notes(server, need), server.evidence
    if need.gpu_arch and server.evidence != Evidence.HARDWARE:
        notes, evidence = notes + _check_gpu(release, need), Evidence.INSPECTED
    if platform := _check_platform(release, server, need):
        notes, evidence = notes + platform, Evidence.RESOLVED
    flags = [] if server.default else [backend_flag(server.backend, parse_version(release.name))]
    if Probe.TOOLS in need.features:
        flags += ["--enable-auto-tool-choice", f"--tool-call-parser {shlex.quote(_tool_parser(need))}"]
    if caveat := release.cost_of(server.backend):
        notes.append(f"{caveat} Add what you use to --need.")
    if _is_old_gpu(need):
        flags.append("--dtype half")
    if _prefill_fails(release, need):
        flags += ["--enable-chunked-prefill=False"] if server.engine == "V0" else []
        notes.append(f"Its Triton prefill kernel does not compile for {need.gpu_arch}: leave prefix caching off.")
    is_rocm = _is_rocm(need)
    several = len({item.engine for item in release.servers}) > 1
    env = [f"{name}={shlex.quote(value)}" for name, value in server.env.items() if several and name == "VLLM_USE_V1"]
    has_serve = version_order(release.name)[0].release >= (0, 5, 2)
    program = "vllm serve MODEL" if has_serve else "python -m vllm.entrypoints.openai.api_server --model MODEL"
    environment = release.environments[server.environment]
    if not is_rocm:
        notes += [f"The install is mended: {mend['why']}" for mend in environment.get("mends", ())]
    elif server.vendor != "rocm":
        notes += _check_rocm(release, server, need)
    return Choice(
        vllm=release.name,
        engine=server.engine,
        backend=server.backend,
        evidence=evidence,
        python=need.python or server.python,
        install=_rocm_install(release) if is_rocm else install_command(environment, need.python),
        serve=" ".join([*env, program, *flags]),
        flags=flags,
        request_field=family_label(server.request_field),
        notes=notes,
        caveat=caveat,
    )


def recommend(releases: Mapping[str, Release], need: Need) -> Advice:
    """The newest served release that meets the need."""
    served = [name for name, release in releases.items() if release.servers]
    if need.vllm is not None and need.vllm not in served:
        raise UsageError(f"the results have no server of vLLM {need.vllm}", nearest(need.vllm, served))
    parsers = {
        name[6:] for it in releases.values() for server in it.servers for name in server.uses if name[:6] == "tools/"
    }
    if need.tool_parser and need.tool_parser not in parsers:
        raise UsageError(
            f"the results have no verdict on the tool parser {need.tool_parser!r}", nearest(need.tool_parser, parsers)
        )
    passed_over: list[tuple[str, str]] = []
    for name in [need.vllm] if need.vllm else sorted(served, key=version_order, reverse=True):
        try:
            return Advice(_choose(releases[name], need), passed_over)
        except _Unsuitable as why:
            passed_over.append((name, str(why)))
    return Advice(None, passed_over)
