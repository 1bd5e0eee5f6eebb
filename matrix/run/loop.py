"""Going through the cells. Whatever happens to one, the next is still run."""

import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from .. import hardware
from ..cells import Cell
from ..constraints import Verdict
from ..errors import HarnessError, UsageError
from ..install.candidates import candidates
from ..install.opening import Options
from ..install.runners.base import Built, Runner
from ..install.target import Candidate, Target
from ..outcomes import Evidence, Outcome
from ..records import Key, Record
from ..store import Store
from .cell_run import CellRun
from .plan import Plan
from .prefetch import Prefetch
from .progress import Progress
from .recorder import Recorder

Show = Callable[[list[Record]], None]


@dataclass(frozen=True)
class Summary:
    """A run's records, new or found current, and those of them that stand for each cell's final install."""

    records: list[Record]
    final: list[Record]


def _cannot_run(cell: Cell, runner: Runner) -> str | None:
    if cell.cpu_arch != runner.cpu_arch():
        return f"the {runner.name} runner here is {runner.cpu_arch()}, not {cell.cpu_arch}"
    return None


class _Loop:
    def __init__(self, runner: Runner, options: Options, plan: Plan, recorder: Recorder, show: Show) -> None:
        self.runner, self.options, self.plan, self.recorder = runner, options, plan, recorder
        self.final: list[Record] = []
        self._to_prune: list[Built] = []
        self.prefetch = Prefetch(runner, options, self._would_install)
        self.later: Sequence[Target] = ()
        self._show = show
        self._shown: set[Key] = set()

    def _would_install(self, candidate: Candidate) -> bool:
        one = CellRun(candidate, self.runner, self.options, self.plan, self.recorder)
        return not one.is_installed_as_recorded()

    def show_rows(self) -> None:
        """Hand on the new records, and install ahead: not before, since that would hold up the first rows.

        Nor when pruning, whose point is that few installs are on the disk at once.
        """
        if new := [record for key, record in self.recorder.seen.items() if key not in self._shown]:
            rows = {(record.engine, record.backend) for record in new}  # a row that has grown is shown whole
            earlier = (it for it in self.recorder.seen.values() if it.key in self._shown)
            shown_already = (it for it in earlier if not it.backend or (it.engine, it.backend) in rows)
            self._show([*(it for it in shown_already if it.environment == new[-1].environment), *new])
        self._shown = set(self.recorder.seen)
        if not self.plan.prune:
            self.prefetch.start([item for item in self.later if item.cell and not _cannot_run(item.cell, self.runner)])

    def prune(self, keep: int) -> None:
        """Remove the installs that this run made. The newest may stay a while, to lend its packages to the next."""
        while self.plan.prune and len(self._to_prune) > keep:
            try:
                self.runner.remove(self._to_prune.pop(0))
            except HarnessError as error:
                self.recorder.progress.say(f"warning: {error.cause}")

    def _gpu_archs(self, cell: Cell, chosen: Sequence[str]) -> Sequence[str]:
        here = [device.arch for device in self.plan.devices if hardware.matching([device], cell.vendor)[0]]
        return [arch for arch in chosen if arch != "none"] if chosen else list(dict.fromkeys(here))

    def _installs(self, target: Target, gpu_archs: Sequence[str]) -> None:
        for candidate in candidates(target, self.options.axes, self.runner):
            before = set(self.recorder.seen)
            one = CellRun(candidate, self.runner, self.options, self.plan, self.recorder)
            outcome = one.run(self._gpu_archs(candidate.cell, gpu_archs), self.show_rows)
            if one.made and one.built:
                self._to_prune.append(one.built)
                self.prune(keep=1)
            if outcome != Outcome.BROKEN or candidate.last:
                self.final += [record for key, record in self.recorder.seen.items() if key not in before]
                return

    def one(self, target: Target, gpu_archs: Sequence[str]) -> None:
        cell = target.cell
        if cell is None:
            self._installs(target, gpu_archs)
            return
        where = {name: getattr(cell, name) for name in ("vllm", "vendor", "cpu_arch", "python")}
        recorder = self.recorder.within(**where, build=target.build, probe="install", evidence=Evidence.IMPORTED)
        if reason := _cannot_run(cell, self.runner):
            self.final.append(recorder.write(Verdict(Outcome.NOT_RUN, reason)))
            return
        try:
            self._installs(target, gpu_archs)
            recorder.store.forget([recorder.store.get(recorder.template.key)])
        except HarnessError as error:
            self.final.append(recorder.write(Verdict(Outcome.HARNESS_ERROR, error.cause)))
        except UsageError:
            raise
        except Exception as error:  # a bug of ours in one cell must not cost a sweep its other cells
            self.final.append(recorder.write(Verdict(Outcome.HARNESS_ERROR, repr(error), log=traceback.format_exc())))


def run(
    targets: Mapping[Target, Sequence[str]],
    runner: Runner,
    options: Options,
    plan: Plan,
    store: Store,
    progress: Progress | None = None,
    show: Show = lambda records: None,
) -> Summary:
    """Probe each target, and hand its records to ``show`` as soon as they make whole rows.

    A target's value lists the GPU architectures to look for; an empty one means whichever are here.
    """
    blank = Record(vllm="", vendor="", probe="", outcome=Outcome.NOT_RUN, evidence=Evidence.RESOLVED)
    recorder = Recorder(store, progress or Progress(), blank, plan.again or plan.repeat > 1, plan.repeat)
    loop = _Loop(runner, options, plan, recorder, show)
    try:
        for number, (target, gpu_archs) in enumerate(targets.items()):
            loop.later = list(targets)[number + 1 :]
            recorder.progress.begin_cell(number, len(targets))
            loop.one(target, gpu_archs)
            loop.show_rows()
        loop.prefetch.stop(wait=True)
    finally:
        loop.prefetch.stop(wait=False)
        loop.prune(keep=0)
        store.compact()
    return Summary(list(recorder.seen.values()), loop.final)
