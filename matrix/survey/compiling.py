"""Compiling Triton kernels ahead of time, with only Triton installed, and judging what comes of it."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path

from ..constraints import Verdict
from ..errors import HarnessError
from ..install.resolver import uv
from ..outcomes import Outcome, worst
from ..paths import bundled, cache_dir
from ..util.digests import digest
from ..util.memo import keep, recall
from ..util.scrub import brief, scrub, trim
from .kernels import Kernel, module_name

SECONDS_PER_TARGET = 1200
MAX_THREADS = 1024
SHARED_KIB = {
    "sm70": 96, "sm75": 64, "sm80": 163, "sm86": 99, "sm87": 163, "sm89": 99, "sm90": 227, "sm100": 227, "sm110": 227,
    "sm120": 99,
}  # fmt: skip
"""The most shared memory that one thread block may have, from the CUDA programming guide."""
_UNDECLARED = ("numpy", "setuptools<80")  # Triton imports these without requiring them
_SCRIPTS = ("kernel_compile.py", "kernel_standins.py")
_BACKEND_STAGE = re.compile(r"in (?:make_(?:ttgir|llir|ptx|cubin|amdgcn)|optimize_ttgir|\w+_to_(?:llir|ptx|cubin))\b")
_OUR_FAULT = re.compile(
    r"MemoryError|bad_alloc|out of memory|Cannot allocate memory|Memory allocation failure|No space left"
    r"|PermissionError|FileNotFoundError|Resource temporarily unavailable|Cannot find (?:ptxas|cuobjdump)"
    r"|failed with error code (?:-9|-24|137|152)\b"  # ptxas was killed
)
_UNKNOWN_TARGET = re.compile(r"is not a recognized processor|unsupported target|[Uu]nsupported (?:AMD )?(?:ISA|arch)")
_CAUSES = (
    r"Assertion .*",
    r"LLVM ERROR.*",
    r"ptxas\S* +(?:fatal|error).*",
    r"\berror: .*",
    r"^[\w.]*(?:Error|Exception)\b.*",
)


@cache
def method() -> str:
    """A digest of the scripts that compile."""
    return digest([(bundled("probes") / name).read_text(encoding="utf-8") for name in _SCRIPTS])


@contextmanager
def _workshop(triton: str, python: str) -> Iterator[tuple[Path, Path]]:
    """A scratch folder with our scripts, and an interpreter with that Triton. uv's cache makes it cheap to remake."""
    root = cache_dir() / "survey"
    root.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root) as name:
        folder = Path(name)
        ours = python == f"{sys.version_info.major}.{sys.version_info.minor}"
        interpreter = folder / "venv/bin/python"
        for arguments in (
            ["venv", "--no-project", f"--python={sys.executable if ours else python}", str(folder / "venv")],
            ["pip", "install", f"--python={interpreter}", "--only-binary=:all:", f"triton=={triton}", *_UNDECLARED],
        ):
            if (done := uv(arguments)).returncode:
                raise HarnessError(brief(f"could not install Triton {triton}: {done.stderr}"))
        (folder / "probes").mkdir()
        for script in _SCRIPTS:
            shutil.copy(bundled("probes") / script, folder / "probes")
        yield folder, interpreter


def _run(folder: Path, interpreter: Path, kernel: Kernel, targets: Sequence[str]) -> dict[str, dict[str, object]]:
    source = folder / "kernel"
    (source / "vllm").mkdir(parents=True)
    for path, text in kernel.sources.items():
        if not (source / path).resolve().is_relative_to(source.resolve()):
            raise HarnessError(f"the wheel has a file outside its own folder: {path}")
        (source / path).parent.mkdir(parents=True, exist_ok=True)
        (source / path).write_text(text, encoding="utf-8")
    command = [str(interpreter), "-m", "probes.kernel_compile", str(source), module_name(kernel.path), kernel.entry]
    with subprocess.Popen(
        [*command, *targets],
        cwd=folder,
        env={"PATH": os.defpath, "HOME": str(folder), "TMPDIR": str(folder), "PYTHONDONTWRITEBYTECODE": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            output, errors = process.communicate(timeout=SECONDS_PER_TARGET * len(targets))
        except subprocess.TimeoutExpired:
            raise HarnessError(f"compiling {kernel.label} did not finish") from None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        errors = _tidy(errors.replace(f"{folder}/", ""))
        raise HarnessError(f"could not start Triton: {_cause(errors)}", errors)
    attempts: dict[str, dict[str, object]] = {}
    for target, status in map(json.loads, output.splitlines()):
        log = (source / f"{target}.log").read_text(encoding="utf-8", errors="replace").replace(f"{source}/", "")
        needs = json.loads((source / f"{target}.json").read_text(encoding="utf-8")) if status == 0 else {}
        attempts[target] = {"status": status, "log": _tidy(log.replace(f"{folder}/", "")), **needs}
    return attempts


def _tidy(log: str) -> str:
    """A log without what changes from run to run, and without the dump of the kernel that Triton adds."""
    telling = re.compile("|".join((*_CAUSES, r'^\s*File "', "^Traceback", "^Fatal", _UNKNOWN_TARGET.pattern)))
    lines = [line for line in log.splitlines() if telling.search(line) or _OUR_FAULT.search(line)]
    return trim(scrub(re.sub(r"\btmp\w{8}\b", "tmp", "\n".join(dict.fromkeys(lines)))))


def _cause(log: str) -> str:
    for pattern in _CAUSES:
        if found := re.findall(pattern, log, re.MULTILINE):
            return brief(found[-1 if pattern.startswith("^") else 0], 240)
    return "it crashed"


def judge(label: str, target: str, status: int, log: str, shared: int = 0, threads: int = 0) -> Verdict:
    """What one compile shows. Only a failure inside Triton's code generation counts against the release."""
    if status in (-signal.SIGKILL, -signal.SIGXCPU, -signal.SIGTERM, -signal.SIGINT) or _OUR_FAULT.search(log):
        return Verdict(
            Outcome.HARNESS_ERROR, f"{label}: the compile was stopped, or lacked memory, disk or a tool", log=log
        )
    amd = target.startswith("gfx")
    if amd and (_UNKNOWN_TARGET.search(log) or "has no AMD backend" in log):
        return Verdict(Outcome.NOT_RUN, f"{label}: this Triton does not know {target}")
    if status and not _BACKEND_STAGE.search(log):
        return Verdict(Outcome.NOT_RUN, f"{label} could not be set up without a GPU: {_cause(log)}", log=log)
    if status and amd:
        return Verdict(
            Outcome.INCONCLUSIVE, f"{label} fails, but ROCm builds have their own Triton: {_cause(log)}", log=log
        )
    if status:
        return Verdict(Outcome.BROKEN, f"{label} does not compile: {_cause(log)}", log=log)
    if target in SHARED_KIB and shared > SHARED_KIB[target] * 1024:
        have = SHARED_KIB[target] * 1024
        return Verdict(
            Outcome.BROKEN, f"{label} compiles, but needs {shared} bytes of shared memory where there are {have}"
        )
    if threads > MAX_THREADS:
        return Verdict(
            Outcome.BROKEN, f"{label} compiles, but asks for {threads} threads where the limit is {MAX_THREADS}"
        )
    return Verdict(Outcome.PASS, f"{label} compiles" + (" to assembly" if amd else ""))


def _compile(kernel: Kernel, triton: str, python: str, targets: Sequence[str]) -> list[Verdict]:
    keys = {target: ("compile", method(), triton, asdict(kernel) | {"label": ""}, target) for target in targets}
    attempts = {target: recall(key) for target, key in keys.items()}
    if missing := [target for target in targets if attempts[target] is None]:
        with _workshop(triton, python) as (folder, interpreter):
            attempts |= _run(folder, interpreter, kernel, missing)
    found = {target: judge(kernel.label, target, **attempts[target]) for target in targets}
    for target in missing:
        if found[target].outcome != Outcome.HARNESS_ERROR:
            keep(keys[target], attempts[target])
    return list(found.values())


def findings(kernels: Sequence[Kernel], triton: str, python: str, targets: Sequence[str]) -> list[Verdict]:
    """For each target, the worst that happened to any of the kernels."""
    combined = []
    for each in zip(*(_compile(kernel, triton, python, targets) for kernel in kernels), strict=True):
        detail = f"Triton {triton}: " + "; ".join(found.detail for found in each)
        log = "\n".join(found.log for found in each if found.log)
        combined.append(Verdict(worst(found.outcome for found in each), detail, {"triton": triton}, log))
    return combined
