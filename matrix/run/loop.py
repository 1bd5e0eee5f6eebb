"""Going through the cells. Whatever happens to one, the next is still run."""

import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .. import hardware
from ..agent.client import Verdict
from ..cells import Cell
from ..errors import HarnessError, UsageError
from ..install.candidates import Target, candidates
from ..install.runners.base import Built, Runner
from ..install.targets import Options
from ..records import NO_VERDICT, Record
from ..store import Store
from .cell import CellRun
from .plan import Plan
from .recorder import Progress, Recorder


@dataclass(frozen=True)
class Summary:
    """A run's records, new or found current, and those of them that stand for each cell's final install."""

    records: list[Record]
    final: list[Record]


def _cannot_run(cell: Cell, runner: Runner) -> str | None:
    if cell.cpu_arch != runner.cpu_arch():
        return f"the {runner.name} runner here is {runner.cpu_arch()}, not {cell.cpu_arch}"
    if cell.vendor != "cuda" and runner.name != "docker":
        return f"a {cell.vendor} build needs the docker runner"
    return None


def _same_cell(one: Record, other: Record) -> bool:
    return all(getattr(one, name) == getattr(other, name) for name in ("vllm", "vendor", "cpu_arch", "python", "build"))


class _Loop:
    def __init__(self, runner: Runner, options: Options, plan: Plan, recorder: Recorder) -> None:
        self.runner, self.options, self.plan, self.recorder = runner, options, plan, recorder
        self.final: list[Record] = []
        self._to_prune: list[Built] = []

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
            outcome = one.run(self._gpu_archs(candidate.cell, gpu_archs))
            if one.made and one.built:
                self._to_prune.append(one.built)
                self.prune(keep=1)
            if outcome != "broken" or candidate.last:
                mine = [record for key, record in self.recorder.seen.items() if key not in before]
                self.final += mine
                if outcome != "harness-error" and mine:
                    self._drop_superseded(mine[0])
                return

    def _drop_superseded(self, mine: Record) -> None:
        """Forget what an install served before it broke, or before the plain one worked again."""
        self.recorder.store.forget(
            record
            for record in self.recorder.store.all()
            if _same_cell(record, mine)
            and record.install != mine.install
            and record.evidence == "served"
            and record.key not in self.recorder.seen
        )

    def one(self, target: Target, gpu_archs: Sequence[str]) -> None:
        cell = target.cell
        if cell is None:
            self._installs(target, gpu_archs)
            return
        where = {name: getattr(cell, name) for name in ("vllm", "vendor", "cpu_arch", "python")}
        recorder = self.recorder.within(**where, build=target.build, probe="install", evidence="imported")
        if reason := _cannot_run(cell, self.runner):
            self.final.append(recorder.write(Verdict("not-run", reason)))
            return
        try:
            self._installs(target, gpu_archs)
            recorder.store.forget([recorder.store.get(recorder.template.key)])
        except HarnessError as error:
            self.final.append(recorder.write(Verdict("harness-error", error.cause)))
        except UsageError:
            raise
        except Exception as error:  # a bug of ours in one cell must not cost a sweep its other cells
            self.final.append(recorder.write(Verdict("harness-error", repr(error), log=traceback.format_exc())))


def run(
    targets: Mapping[Target, Sequence[str]],
    runner: Runner,
    options: Options,
    plan: Plan,
    store: Store,
    progress: Progress | None = None,
) -> Summary:
    """Probe each target. Its value lists the GPU architectures to look for; an empty one means whichever are here."""
    blank = Record(vllm="", vendor="", probe="", outcome=NO_VERDICT[0], evidence="resolved")
    recorder = Recorder(store, progress or Progress(), blank, plan.again or plan.repeat > 1, plan.repeat)
    loop = _Loop(runner, options, plan, recorder)
    try:
        for target, gpu_archs in targets.items():
            loop.one(target, gpu_archs)
    finally:
        loop.prune(keep=0)
        store.compact()
    return Summary(list(recorder.seen.values()), loop.final)
