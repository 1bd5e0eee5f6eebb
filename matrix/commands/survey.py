"""``guidecheck survey``."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from .. import axes as axes_file
from .. import cells
from ..errors import HarnessError, UsageError
from ..install.releases import with_newer
from ..records import Record
from ..store import Store
from ..survey import PARTS, survey
from . import options


def _show(record: Record) -> None:
    where = (record.vllm, record.vendor, record.gpu_arch, record.cpu_arch, record.python, record.install)
    what = " ".join(filter(None, (*where, record.probe, record.variant)))
    typer.echo(f"{what}: {record.outcome}" + ("" if record.outcome == "pass" else f" ({record.detail})"), err=True)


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
    axes = axes_file.load(axes_path)
    try:
        axes = with_newer(axes)
    except HarnessError as error:
        typer.echo(f"warning: could not look for newer releases: {error.cause}", err=True)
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
    typer.echo(f"{len(records)} records in {store.path}" + (f": {tally}" if tally else ""))
    if faults := [record for record in records if record.outcome == "harness-error"]:
        raise HarnessError(
            f"{len(faults)} of them could not be judged. The first: {faults[0].detail}",
            "Run the same command again to retry only those.",
        )
