"""The ``mask`` and ``prefill`` records of a release, for either vendor."""

import sys
from collections.abc import Callable, Sequence

from ..cells import native_arch
from ..constraints import Verdict
from ..outcomes import Evidence, Outcome
from ..records import Record
from . import compiling, kernels
from .context import Context

METHOD = 1
_NO_KERNEL = {
    "mask": "no Triton kernel applies the mask",
    "prefill": "the release has neither the prefix-prefill nor the unified attention kernel",
}


def blank(release: str, vendor: str, gpu_arch: str, variant: str, cpu_arch: str | None = None) -> Record:
    """A ``kernels`` record to be filled in."""
    return Record(
        vllm=release,
        vendor=vendor,
        gpu_arch=gpu_arch,
        cpu_arch=cpu_arch,
        probe="kernels",
        variant=variant,
        outcome=Outcome.NOT_RUN,
        evidence=Evidence.INSPECTED,
    )


def _findings(context: Context, release: str, variant: str, targets: Sequence[str]) -> list[Verdict]:
    wheel = context.wheel("vllm", release, "x86_64")
    stack = context.stack(release) if wheel else None
    if wheel is None or stack is None or "triton" not in stack.pins:
        return [Verdict(Outcome.NOT_RUN, "its Triton is unknown, as it does not resolve on this index")] * len(targets)
    try:
        found = kernels.masks(context, wheel, stack.pins) if variant == "mask" else kernels.prefills(context, wheel)
    except SyntaxError as error:
        return [Verdict(Outcome.NOT_RUN, f"this Python cannot read the kernel's source: {error.msg}")] * len(targets)
    if not found:
        return [Verdict(Outcome.ABSENT, _NO_KERNEL[variant])] * len(targets)
    triton = stack.pins["triton"]
    if sys.platform != "linux" or context.wheel("triton", triton, native_arch()) is None:
        return [Verdict(Outcome.NOT_RUN, f"Triton {triton} has no wheel for this machine")] * len(targets)
    return compiling.findings(found, triton, context.axes.default_python, targets)


def run(context: Context, blanks: Sequence[Record], inputs: object, obstacle: Callable[[str], str | None]) -> None:
    """Fill in one release's records of one variant. ``obstacle`` says why a GPU is not worth compiling for."""

    def work(todo: list[Record]) -> list[Verdict]:
        reasons = {str(record.gpu_arch): obstacle(str(record.gpu_arch)) for record in todo}
        targets = [target for target, reason in reasons.items() if reason is None]
        found = iter(_findings(context, todo[0].vllm, str(todo[0].variant), targets) if targets else ())
        return [Verdict(Outcome.NOT_RUN, reason) if reason else next(found) for reason in reasons.values()]

    context.settle(blanks, (METHOD, kernels.METHOD, compiling.method(), inputs), work)
