"""The hardware probes: the release's own worker alone, in batches, with chunked prefill and on two devices."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

from ..agent import Agent, Server, blame, serve
from ..constraints import Verdict
from ..deployment import Setup, Worker
from ..outcomes import Outcome
from .canary_run import CanaryRun, Finding
from .devices import Device

CHUNK_TOKENS = 64
CHUNKED = ("--enable-chunked-prefill", "--max-num-batched-tokens", str(CHUNK_TOKENS), "--max-num-seqs", "32")
TWO_DEVICES = ("--tensor-parallel-size", "2")

_WITHOUT_BFLOAT16 = ("sm70", "sm75", "gfx906")
_INDIVISIBLE = re.compile(r"must be divisible by tensor parallel size")
_NO_FLAG = re.compile(r"unrecognized arguments:.*--enable-chunked-prefill")


def _script(agent: Agent, devices: Sequence[Device], *arguments: str) -> Verdict:
    """Run the in-cell script, and believe it only if it ran on the device that the record will name."""
    found = agent.script("probes.mask_kernel", arguments)
    seen, wanted = found.data.get("gpu_archs"), [device.arch for device in devices]
    if seen is not None and seen != wanted:
        detail = f"the cell was given {', '.join(wanted)} but sees {', '.join(seen) or 'no GPU'}"
        return replace(found, outcome=Outcome.HARNESS_ERROR, detail=f"{detail}. {found.detail}".strip())
    return _settled(found, devices)


def described(devices: Sequence[Device]) -> dict[str, str]:
    """What a record's data says of its device."""
    return {name: value for name, value in (("device", devices[0].name), ("driver", devices[0].driver)) if value}


def _settled(found: Verdict, devices: Sequence[Device]) -> Verdict:
    """A verdict with its device, and with the host's faults not counted against vLLM."""
    found = replace(found, data={**described(devices), **found.data})
    fault = found.outcome != Outcome.PASS and blame.GPU_HOST.search(f"{found.detail}\n{found.log or ''}")
    return replace(found, outcome=Outcome.HARNESS_ERROR, detail=f"the host: {fault[0].strip()}") if fault else found


def mask_kernel(agent: Agent, devices: Sequence[Device]) -> Verdict:
    """The release's mask kernels alone, against NumPy. This depends on no engine or backend."""
    return _script(agent, devices)


def identify(agent: Agent, devices: Sequence[Device]) -> Verdict:
    """Whether the cell sees the devices that it was given."""
    return _script(agent, devices, "--identify")


def probe(agent: Agent, setup: Setup, devices: Sequence[Device], random: Random | None = None) -> Iterator[Finding]:
    """Each probe, variant and verdict of one engine and backend. ``agent`` must be open on ``devices``."""
    present = identify(agent, devices)
    if present.outcome != Outcome.PASS:
        yield "serve", None, present
        return
    half = ("--dtype", "half") if devices[0].arch in _WITHOUT_BFLOAT16 else ()
    own = replace(setup, worker=Worker.MODEL).adding(*half)
    for name, variant, found in serve_and_judge(agent, own, len(devices), random or Random()):
        yield name, variant, _settled(found, devices)


def serve_and_judge(agent: Agent, setup: Setup, device_count: int, random: Random) -> Iterator[Finding]:
    """The canary path, on whichever worker ``setup`` names."""
    run = CanaryRun(random)
    with serve(agent, setup) as server:
        yield "serve", None, server.started
        if not server.started.passed:
            return
        yield from run.singles(server)
        yield "serving", "concurrent", run.batch(server)
        # Random words, so that the prompt spans several chunks and no cached prefix shortens it.
        long_prompt = " ".join(random.choices(("oak", "elm", "ash", "fir", "yew"), k=3 * CHUNK_TOKENS))
        yield "serving", "chunked-prefill", _batch_with(run, server, CHUNKED, f"{long_prompt}. ")
        if device_count < 2:
            yield "serving", "tensor-parallel", Verdict(Outcome.NOT_RUN, "needs two devices of one architecture")
        else:
            yield "serving", "tensor-parallel", _batch_with(run, server, TWO_DEVICES)


def _batch_with(run: CanaryRun, server: Server, flags: tuple[str, ...], preamble: str = "") -> Verdict:
    if not run.passed:
        return run.batch(server)
    with server.restarted(*flags) as other:
        started = other.started
        if started.passed:
            return run.batch(other, preamble).noting(**started.data)
    said = f"{started.detail}\n{started.log or ''}"
    if _NO_FLAG.search(said):
        return Verdict(Outcome.ABSENT, "this release has no chunked prefill")
    if _INDIVISIBLE.search(said):
        return Verdict(Outcome.NOT_RUN, "the model's attention heads do not split in two: choose another with --model")
    return started
