"""``guidecheck survey``."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from .. import axes as axes_file
from .. import cells
from ..errors import HarnessError, UsageError
from ..install.selection import with_newer_if_reachable
from ..outcomes import Outcome
from ..records import Record
from ..store import Store
from ..survey import PARTS, survey
from ..util.terminal import say, show
from . import options


def _show(record: Record) -> None:
    where = (record.vllm, record.vendor, record.gpu_arch, record.cpu_arch, record.python, record.install)
    what = " ".join(filter(None, (*where, record.probe, record.variant)))
    say(f"{what}: {record.outcome}" + ("" if record.outcome == Outcome.PASS else f" ({record.detail})"))


def command(
    select: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Cells to survey, such as '0.35.*'. All by default.")
    ] = None,
    shard: options.Shard = None,
    only: Annotated[list[str] | None, typer.Option(metavar="PART", help="resolve, cuda or rocm. May repeat.")] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The results folder.")] = Path("reports"),
    again: Annotated[bool, typer.Option("--again", help="Write records again even if they are current.")] = False,
    axes_path: options.AxesFile = None,
) -> None:
    """Resolve every release, and inspect each minor's CUDA and ROCm targets. Installs no vLLM and needs no GPU."""
    axes = with_newer_if_reachable(axes_file.load(axes_path))
    chosen = cells.select(axes, select) if select else cells.every(axes)
    store = Store(out)
    records = survey(axes, chosen, store, only=only or PARTS, shard=shard, again=again, on_record=_show)
    store.compact()
    if not records and shard is None:
        raise UsageError(
            "the selected cells have nothing to survey", "resolve and cuda look at CUDA cells, and rocm at ROCm cells."
        )
    counts = Counter(record.outcome for record in records)
    tally = ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())
    show(f"{len(records)} records in {store.path}" + (f": {tally}" if tally else ""))
    if faults := [record for record in records if record.outcome == Outcome.HARNESS_ERROR]:
        raise HarnessError(
            f"{len(faults)} of them could not be judged. The first: {faults[0].detail}",
            "Run the same command again to retry only those.",
        )
