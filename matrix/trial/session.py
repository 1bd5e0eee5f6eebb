"""A whole run of ``try``: each target in turn."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

from .. import hardware
from ..deployment import Worker
from ..errors import HarnessError, UsageError
from ..install.opening import Opened, Options, open_agent, runner_for
from ..install.target import Target
from ..outcomes import Outcome
from .release import Release, Texts, Wanted
from .results import Fix, Row
from .subject import Subject
from .summary import Summary


def _gpus(target: Target, options: Options) -> dict[str, list[hardware.Device]]:
    """One device of each vendor that has any."""
    present = hardware.choose(remote=getattr(runner_for(target, options)[0], "is_remote", False))
    return {device.vendor: [device] for device in reversed(present)}


def _on_worker(wanted: Wanted, opened: Opened, devices: Sequence[hardware.Device] | None) -> Wanted:
    """``wanted`` with the worker that this install can have: the release's own is emulated if it has no device."""
    if wanted.worker != Worker.OWN:
        return wanted
    if devices:
        if not (present := hardware.identify(opened.agent, devices)).passed:
            raise HarnessError(f"the GPU cannot be used: {present.detail}")
        return wanted
    if opened.vendor != "cuda":
        raise UsageError(f"there is no {opened.vendor} device, and only the CUDA wheel's worker is emulated")
    return replace(wanted, worker=Worker.EMULATED)


@contextmanager
def opened(target: Target, options: Options, wanted: Wanted, extra: Texts | None = None) -> Iterator[Release]:
    """One target, installed and ready to serve."""
    gpus = _gpus(target, options) if wanted.worker == Worker.OWN else {}
    emulates = wanted.worker == Worker.OWN and not gpus
    access = {vendor: hardware.access(devices) for vendor, devices in gpus.items()}
    with open_agent(target, options.emulating() if emulates else options, access) as cell:
        here = _on_worker(wanted, cell, gpus.get(cell.vendor))
        fingerprint = cell.fingerprint + repr(gpus.get(cell.vendor, ""))
        with closing(Release(cell.agent, cell.release, fingerprint, cell.setups, here, extra or {})) as release:
            yield release


def run(subjects: Sequence[Subject], targets: Sequence[Target], options: Options, wanted: Wanted) -> Summary:
    """The rows on each target.

    The last target runs first, so that a leak which it showed by chance is steered on the earlier ones too, and is not
    taken for a regression merely because chance did not show it there.
    """
    found: list[Summary] = []
    extra: dict[str, list[str]] = {}
    for target in reversed(targets):
        with opened(target, options, wanted, extra) as release:
            found.insert(0, release.run(subjects, absent_is_result=len(targets) > 1))
        for row in found[0].results:
            extra.setdefault(row.name, []).extend(fault.text for fault in row.verdict.faults if fault.wandered)
    releases = [each.results for each in found]
    for column in zip(*releases, strict=True):
        _name_passing_release(column)
    return Summary(releases, best=found[-1].best)


def _name_passing_release(column: Sequence[Row]) -> None:
    """Give each failed row of one subject the nearest of the other releases on which it passed."""
    passing = [place for place, row in enumerate(column) if row.standing == Outcome.PASS]
    for place, row in enumerate(column):
        if row.is_mendable and passing:
            other = column[min(passing, key=lambda there: (abs(there - place), -there))]
            tried = Fix("upgrade", f"use vLLM {other.vllm}", True)
            row.fixes = [*(fix for fix in row.fixes if fix.kind != "upgrade"), tried]
