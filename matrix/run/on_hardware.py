"""The records of a cell's GPU architectures: from the release's own worker where the device is here."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import cache

from .. import hardware
from ..agent import Agent
from ..constraints import Verdict
from ..deployment import Setup
from ..hardware import Device
from ..install.runners.base import Access
from ..outcomes import Evidence, Outcome
from .recorder import Recorder
from .worker_run import WorkerRun

Opener = Callable[[Access], AbstractContextManager[Agent]]


def _steer(
    recorder: Recorder, agent: Callable[[], Agent], setups: Sequence[Setup], devices: list[Device], steered: WorkerRun
) -> None:
    """The corpus and the short list, in a cell that is known to see the devices which the records will name."""
    if (
        recorder.within(probe="kernels", variant="device").measure(lambda: hardware.identify(agent(), devices)).outcome
        == Outcome.PASS
    ):
        steered.run(recorder.within(data=hardware.described(devices)), agent, setups, lambda: None)


def _on_devices(
    recorder: Recorder, opener: Opener, setups: Sequence[Setup], devices: list[Device], steered: WorkerRun
) -> None:
    recorder = recorder.within([(device.name, device.driver) for device in devices])
    with ExitStack() as stack:
        agent = cache(lambda: stack.enter_context(opener(hardware.access(devices))))
        recorder.within(probe="kernels", variant="mask").measure(lambda: hardware.mask_kernel(agent(), devices))
        _steer(recorder, agent, setups, devices, steered)
        for setup in (replace(it, frontend=frontend) for frontend in steered.plan.frontends for it in setups):
            own = recorder.within(engine=setup.engine, backend=setup.backend, frontend=setup.frontend)
            # The last record of a setup: when it is current, so are all before it.
            if own.within(probe="serving", variant="tensor-parallel").current() and own.within(probe="serve").current():
                continue
            found: dict[tuple[str, str | None], list[Verdict]] = {}
            with own.progress.step(own.place, long=True):
                for _ in range(own.repeat):
                    for probe, variant, verdict in hardware.probe(agent(), setup, devices):
                        found.setdefault((probe, variant), []).append(verdict)
                        own.within(probe=probe, variant=variant).write(own.agree(found[probe, variant]))


def run(
    recorder: Recorder, opener: Opener, setups: Sequence[Setup], gpu_archs: Sequence[str], steered: WorkerRun
) -> None:
    """Probe each architecture that has a device, and record the others as not run."""
    for gpu_arch in gpu_archs:
        own = recorder.within(gpu_arch=gpu_arch, evidence=Evidence.HARDWARE)
        devices, reason = hardware.matching(steered.plan.devices, own.template.vendor, gpu_arch)
        missing = own.within(reason, probe="serve")
        if devices:
            _on_devices(own, opener, setups, devices, steered)
            recorder.store.forget([recorder.store.get(missing.template.key)])
        elif not missing.current():
            missing.write(Verdict(Outcome.NOT_RUN, reason), quiet=True)
