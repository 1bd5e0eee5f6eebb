"""Reading a failed process's log: what went wrong, and whether that is vLLM's fault or ours."""

import re

from ..constraints import Verdict
from ..deployment import Worker
from ..errors import HarnessError
from ..outcomes import Outcome
from .protocol import Process

_EXCEPTION = re.compile(
    r"(?:^|[\s\]])((?:[a-z_][\w.]*\.)?[A-Z]\w*(?:Error|Exception|Characters|Token|Input)(?:: .*)?)$"
)
_FRAME = re.compile(r'File "([^"]+)", line \d+')
# These report that something else failed.
_WRAPPERS = re.compile(
    r"EngineDeadError|AsyncEngineDeadError|MQEngineDeadError|MQClientClosedError|CancelledError|EngineGenerateError"
    r"|Engine (?:core initialization|process) failed|ExceptionGroup|No module named 'vllm\._(?:version|commit)"
)
_NOT_VLLMS = re.compile(
    r"libcuda\.so|NVIDIA driver|No CUDA GPUs|NVML|libamdhip|No HIP GPUs|stand-?in|not compiled with CUDA"
    r"|active drivers|Failed to infer device type",
    re.IGNORECASE,
)
# vLLM's warning about a low ulimit quotes the last of these, in backticks.
_MACHINE = re.compile(r"No space left on device|Disk quota exceeded|Address already in use|Too many open files(?!`)")
GPU_HOST = re.compile(
    r".*(?:driver on your system is too old|driver version is insufficient|Found no NVIDIA driver"
    r"|No (?:CUDA|HIP) GPUs are available|(?:CUDA|HIP)(?: error:)? out of memory|less than desired GPU memory"
    r"|No available memory for the cache blocks|Failed to find C compiler|Python\.h: No such file"
    r"|Could not find nvcc|No working C\+\+ compiler|compiler and CUDA toolkit headers are incompatible"
    r"|\b(?:nvcc|hipcc|cicc|ninja|g?cc|[cg]\+\+): (?:(?:command )?not found|No such file)"
    r"|No such file or directory: '(?:[^'\s]*/)?(?:nvcc|hipcc|ninja|g?cc|[cg]\+\+)'"
    r"|fatal error: cu\w+\.h: No such file|cannot find -lcuda|nvcc fatal +: Unsupported gpu architecture"
    r"|unsupported GNU version|busy or unavailable|uncorrectable ECC error).*"
)
"""What is wrong with a machine that has a GPU: its driver, its memory or its compilers."""
# Besides the stand-in's own: the code that takes in what a worker returns, and so meets a wrong shape first.
_OUR_FILES = ("probes/standin/", "vllm/platforms/interface.py", "vllm/v1/core/", "vllm/engine/output_processor/")


def _exceptions(log: str) -> list[tuple[str, str]]:
    """Each exception that ends a traceback, with the file that raised it."""
    found, frame = [], None
    for line in log.splitlines():
        if match := _FRAME.search(line):
            frame = match[1]
        elif frame and not re.search(r"\b(?:raise|except)\b", line[:80]) and (match := _EXCEPTION.search(line[:2000])):
            found.append((match[1], frame))
            frame = None
    return [item for item in found if not _WRAPPERS.search(item[0])] or found


def cause(log: str) -> str:
    """The exception behind a failure, or nothing."""
    found = _exceptions(log)
    return found[-1][0] if found else ""


def complaint(log: str) -> str:
    """The first line logged as an error, for a failure that raised nothing."""
    match = re.search(r"\bERROR [\d: -]+\[?[\w/]+\.py:\d+\] (\S.{0,200})", log)
    return match[1] if match else ""


def check_harness(process: Process, worker: Worker = Worker.STANDIN) -> None:
    """Raise if a process failed through no fault of vLLM's."""
    if process.stand_in_fault:
        raise HarnessError(f"our side of the worker failed: {process.stand_in_fault.strip().splitlines()[-1]}")
    if not process.installed:  # another run may prune or clean an environment that is in use
        raise HarnessError("vLLM's files were deleted during the run")
    if match := _MACHINE.search(process.log):
        raise HarnessError(match[0])
    if worker == Worker.OWN and (match := GPU_HOST.search(process.log)):
        raise HarnessError(f"the host: {match[0].strip()}")


def start_failure(what: str, log: str, worker: Worker = Worker.STANDIN) -> Verdict:
    """The verdict on a process that did not come up: ``broken``, unless a GPU could have made the difference.

    A steered worker of the release's own serves a model of ours, so it is never blamed. The stand-in's record, or the
    real model's, says whether the release starts.
    """
    found = _exceptions(log)
    reason, frame = found[-1] if found else ("", "")
    wanted_gpu = _NOT_VLLMS.search(reason) or any(part in frame for part in _OUR_FILES)
    ours = worker in (Worker.EMULATED, Worker.OWN) or (worker == Worker.STANDIN and wanted_gpu)
    machine = _MACHINE.search(log) or (not reason and re.search("SIGKILL|hung", what))
    last = reason or next((line.strip() for line in reversed(log.splitlines()) if line.strip()), "")
    return Verdict(
        Outcome.HARNESS_ERROR if ours or machine else Outcome.BROKEN, f"{what}: {last}" if last else what, log=log
    )
