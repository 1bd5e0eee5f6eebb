"""What the release's own worker did under emulation, and how far the stand-in agrees with it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...outcomes import Evidence, Outcome
from ...probe_table import Probe
from ...records import Record, version_order
from ...records.calibration import Pair, pairs
from ...results.platform import NEEDS
from ...results.queries import ANY, exactly
from ...results.server import ServerResults
from ...results.subjects import Subject
from ...util.grouping import grouped
from . import marks, words
from .cells import probe_cell
from .grid import Cell, Column, Grid, Row, fold

SHORT_LIST = (*NEEDS, Probe.SPECULATION, Probe.WORKER)
KEY = (
    "The release's own worker, mask kernel and sampler ran on CPU tensors under Triton's interpreter, with logits of "
    "ours. That proves a kernel's logic, and not its compiled code."
)


@dataclass(frozen=True)
class Emulated:
    """A release's default server on the emulated worker."""

    subject: Subject
    server: ServerResults

    def placed(self, cell: Cell | None) -> Cell | None:
        """One of its cells, for a row that is about the stand-in."""
        return cell and replace(cell, query={**self.subject.query, **self.server.query, **cell.query})

    def short_list(self) -> Cell | None:
        """Every case of speculation and of the worker probe."""
        found = [record for probe in (Probe.SPECULATION, Probe.WORKER) for record in self.server.probes.get(probe, ())]
        if not found:
            return None
        mark = marks.of_records(found)
        mark = replace(mark, word="pass") if mark.outcome == Outcome.PASS else mark
        return self.placed(Cell(mark, {"probe": (Probe.SPECULATION, Probe.WORKER), "variant": ANY}))


def by_release(subjects: Sequence[Subject]) -> dict[str, Emulated]:
    """Each official release that was emulated, with the model that most were."""
    found: dict[str, Emulated] = {}
    for subject in subjects:
        if subject.platform.worker == Evidence.EMULATED and not subject.platform.build and (server := subject.default):
            found.setdefault(subject.vllm, Emulated(subject, server))
    return found


def short_list(subjects: Sequence[Subject]) -> Grid | None:
    """Releases by the short list's checks."""
    found = by_release(subjects)
    ran = (record for it in found.values() for probe in SHORT_LIST[-2:] for record in it.server.probes.get(probe, ()))
    ways = sorted({(record.probe, record.variant or "") for record in ran})
    columns = [Column("Runner"), *(Column(title, exactly(probe=need)) for need, title in NEEDS.items())]
    columns += [
        Column(words.variant(probe, variant), exactly(probe=probe, variant=variant), words.check(probe))
        for probe, variant in ways
    ]
    rows = []
    for name, it in found.items():
        runner = "".join(str(record.data.get("model_runner", "")) for record in it.server.probes[Probe.SERVE])
        cells = (
            runner,
            *(probe_cell(it.server, need) for need in NEEDS),
            *(probe_cell(it.server, probe, [variant]) for probe, variant in ways),
        )
        rows.append(Row((name,), cells, {**it.subject.query, **it.server.query}))
    return Grid("The short list, emulated", "vLLM", columns, fold(rows)) if rows else None


def _name(pair: Pair) -> str:
    return ", ".join(
        filter(None, (words.question(pair.record), pair.case and words.case(pair.record.probe, pair.case)))
    )


def agreement(records: Sequence[Record]) -> Grid | None:
    """For each release and backend, how many checks were compared, and which differ."""
    rows = []
    found = grouped(pairs(records), lambda pair: (pair.record.vllm, pair.record.backend or ""))
    for (release, backend), own in sorted(found.items(), key=lambda it: version_order(it[0][0]), reverse=True):
        differing = [it for it in own if it.stand_in != it.own]
        faults = sum(it.own.is_fault for it in own if it.stand_in == it.own)
        listed = "; ".join(f"{_name(it)}: {it.stand_in} on the stand-in, {it.own} emulated" for it in differing)
        rows.append(Row((release,), (backend, str(len(own)), str(len(own) - len(differing)), str(faults), listed)))
    columns = list(map(Column, ("Backend", "Compared", "Agree", "Of those, faults", "Differences")))
    return Grid("The stand-in against the release's own worker", "vLLM", columns, fold(rows)) if rows else None


def tables(subjects: Sequence[Subject], records: Sequence[Record]) -> list[Grid]:
    """Both tables, where they have rows."""
    return [grid for grid in (short_list(subjects), agreement(records)) if grid]
