"""What the parts of a survey share: the index, the resolver, and writing records so that a run can resume."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from threading import Event

from ..axes import Axes
from ..cells import Cell
from ..constraints import Verdict
from ..errors import HarnessError
from ..install.index import File, Index, best_wheel
from ..install.resolver import Solver, Wish, wish_for
from ..outcomes import Outcome
from ..records import Record, now
from ..store import Store
from ..util.digests import digest


@dataclass(frozen=True)
class Stack:
    """The versions that a release came out with. ``origin`` is empty, or says what stood in for that resolution."""

    pins: dict[str, str]
    origin: str = ""


@dataclass
class Context:
    """One survey. ``records`` gathers every record that it made or found already done."""

    axes: Axes
    store: Store
    index: Index = field(default_factory=Index)
    solver: Solver = field(default_factory=Solver)
    again: bool = False
    on_record: Callable[[Record], None] | None = None
    records: list[Record] = field(default_factory=list)
    stopped: Event = field(default_factory=Event)

    def settle(
        self, blanks: Sequence[Record], inputs: object, work: Callable[[list[Record]], Iterable[Verdict]]
    ) -> None:
        """Fill in the blank records that are not yet stored for these inputs. ``work`` gives a finding for each.

        A ``HarnessError`` becomes the outcome of those that are left, and they are tried again on the next run.
        """
        fingerprint = digest(inputs)
        todo = []
        for blank in blanks:
            kept = self.store.get(blank.key)
            if kept and kept.fingerprint == fingerprint and kept.outcome.ran and not self.again:
                self.records.append(kept)
            else:
                todo.append(blank)
        for blank, found in zip(todo, _findings(todo, work), strict=True):
            record = replace(blank, outcome=found.outcome, detail=found.detail, data=found.data)
            self.records.append(self.store.add(replace(record, fingerprint=fingerprint, date=now()), found.log))
            if self.on_record:
                self.on_record(self.records[-1])

    def identity(self, release: str) -> list[str]:
        """What a record that reads a release's files depends on. Empty when the index is down."""
        try:
            return sorted(file.id for file in self.index.files("vllm", release))
        except HarnessError:
            return []  # the work meets the same error, and records it

    def pythons(self) -> list[str]:
        """The default Python, then the others, nearest first."""
        order = self.axes.pythons
        return sorted(order, key=lambda name: abs(order.index(name) - order.index(self.axes.default_python)))

    def wheel(self, project: str, version: str, cpu_arch: str) -> File | None:
        """A release's wheel for the default Python, or for the nearest that has one."""
        files = self.index.files(project, version)
        wheels = (best_wheel(files, python, cpu_arch, self.axes.glibc) for python in self.pythons())
        return next(filter(None, wheels), None)

    def stack(self, release: str, cpu_arch: str = "x86_64") -> Stack | None:
        """The release-day resolution on the default Python, or the nearest thing to it that resolves."""
        for origin, wish in self._nearest(release, cpu_arch):
            resolution = self.solver.exact(wish)
            if resolution.outcome == Outcome.HARNESS_ERROR:
                raise HarnessError(resolution.detail)
            if resolution.outcome == Outcome.PASS:
                return Stack(resolution.pins, origin)
        return None

    def _nearest(self, release: str, cpu_arch: str) -> Iterator[tuple[str, Wish]]:
        files = self.index.files("vllm", release)
        for python in self.pythons():
            wheel = best_wheel(files, python, cpu_arch, self.axes.glibc)
            if wheel and wheel.allows(python):
                cell = Cell(release, "cuda", "", cpu_arch, python)
                dated, mended = (wish_for(self.axes, cell, install) for install in ("release-day", "mended"))
                where = "" if python == self.axes.default_python else f"Python {python}, "
                yield f"{where}release-day" if where else "", dated
                if mended.overrides:
                    yield f"{where}release-day with the mends' overrides", replace(dated, overrides=mended.overrides)
                yield f"{where}mended", mended


def _findings(todo: list[Record], work: Callable[[list[Record]], Iterable[Verdict]]) -> Iterator[Verdict]:
    done = 0
    try:
        for found in work(todo) if todo else ():
            done += 1
            yield found
    except HarnessError as error:
        yield from [Verdict(Outcome.HARNESS_ERROR, error.cause, log=error.hint)] * (len(todo) - done)
