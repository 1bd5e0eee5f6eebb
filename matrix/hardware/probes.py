"""The hardware probes: the release's own worker alone, in batches, with chunked prefill and on two devices."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

from ..agent.client import Lab, Setup, Verdict
from .canary_run import CanaryRun, Finding
from .devices import Device

CHUNK_TOKENS = 64
CHUNKED = ("--enable-chunked-prefill", "--max-num-batched-tokens", str(CHUNK_TOKENS), "--max-num-seqs", "32")
TWO_DEVICES = ("--tensor-parallel-size", "2")

_WITHOUT_BFLOAT16 = ("sm70", "sm75", "gfx906")
_HOST_FAULT = re.compile(
    r".*(?:driver on your system is too old|driver version is insufficient|Found no NVIDIA driver"
    r"|No (?:CUDA|HIP) GPUs are available|(?:CUDA|HIP)(?: error:)? out of memory|less than desired GPU memory"
    r"|No available memory for the cache blocks|Failed to find C compiler|Python\.h: No such file"
    r"|busy or unavailable|uncorrectable ECC error).*"
)
_INDIVISIBLE = re.compile(r"must be divisible by tensor parallel size")
_NO_FLAG = re.compile(r"unrecognized arguments:.*--enable-chunked-prefill")


def _script(lab: Lab, devices: Sequence[Device], *arguments: str) -> Verdict:
    """Run the in-cell script, and believe it only if it ran on the device that the record will name."""
    found = lab.verdict("script", 900, module="probes.mask_kernel", arguments=list(arguments))
    seen, wanted = found.data.get("gpu_archs"), [device.arch for device in devices]
    if seen is not None and seen != wanted:
        detail = f"the cell was given {', '.join(wanted)} but sees {', '.join(seen) or 'no GPU'}"
        return replace(found, outcome="harness-error", detail=f"{detail}. {found.detail}".strip())
    return _settled(found, devices)


def _settled(found: Verdict, devices: Sequence[Device]) -> Verdict:
    """A verdict with its device, and with the host's faults not counted against vLLM."""
    named = {"device": devices[0].name, "driver": devices[0].driver}
    found = replace(found, data={**{name: value for name, value in named.items() if value}, **found.data})
    fault = found.outcome != "pass" and _HOST_FAULT.search(f"{found.detail}\n{found.log or ''}")
    return replace(found, outcome="harness-error", detail=f"the host: {fault[0].strip()}") if fault else found


def mask_kernel(lab: Lab, devices: Sequence[Device]) -> Verdict:
    """The release's mask kernels alone, against NumPy. This depends on no engine or backend."""
    return _script(lab, devices)


def probe(lab: Lab, setup: Setup, devices: Sequence[Device], random: Random | None = None) -> Iterator[Finding]:
    """Every verdict for one engine and backend, as probe, variant and verdict. ``lab`` must be open on ``devices``."""
    present = _script(lab, devices, "--identify")
    if present.outcome != "pass":
        yield "serve", None, present
        return
    half = ("--dtype", "half") if devices[0].arch in _WITHOUT_BFLOAT16 else ()
    own = replace(setup, hardware=True, flags=(*half, *setup.flags))
    for name, variant, found in serve_and_judge(lab, own, len(devices), random or Random()):
        yield name, variant, _settled(found, devices)


def serve_and_judge(lab: Lab, setup: Setup, device_count: int, random: Random) -> Iterator[Finding]:
    """The canary path, on whichever worker ``setup`` names."""
    run = CanaryRun(lab, random)
    with lab.serve(setup) as started:
        yield "serve", None, started
        if started.outcome != "pass":
            return
        run.choose_field()
        yield from run.singles()
        yield "serving", "concurrent", run.batch()
    # Random words, so that the prompt spans several chunks and no cached prefix shortens it.
    long_prompt = " ".join(random.choices(("oak", "elm", "ash", "fir", "yew"), k=3 * CHUNK_TOKENS))
    yield "serving", "chunked-prefill", _batch_with(run, setup, CHUNKED, f"{long_prompt}. ")
    if device_count < 2:
        yield "serving", "tensor-parallel", Verdict("not-run", "needs two devices of one architecture")
    else:
        yield "serving", "tensor-parallel", _batch_with(run, setup, TWO_DEVICES)


def _batch_with(run: CanaryRun, setup: Setup, flags: tuple[str, ...], preamble: str = "") -> Verdict:
    if not run.passed:
        return run.batch()
    with run.lab.serve(replace(setup, flags=(*setup.flags, *flags))) as started:
        if started.outcome == "pass":
            found = run.batch(preamble)
            return replace(found, data={**started.data, **found.data})
    said = f"{started.detail}\n{started.log or ''}"
    if _NO_FLAG.search(said):
        return Verdict("absent", "this release has no chunked prefill")
    if _INDIVISIBLE.search(said):
        return Verdict("not-run", "the model's attention heads do not split in two: choose another with --model")
    return started
