"""``guidecheck reproduce``."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ..errors import EXIT_FOUND, EXIT_USAGE, UsageError
from ..util.terminal import show


def command(
    names: Annotated[
        list[str] | None, typer.Argument(help="Scenarios by name, 1 to 5, or `founding` for those five. All if none.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder for outcomes and logs.")] = Path("reports/reproduce"),
    file: Annotated[Path | None, typer.Option("--scenarios", help="Another scenarios file, whose code is run.")] = None,
    only_list: Annotated[bool, typer.Option("--list", help="List the scenarios and run none.")] = False,
) -> None:
    """Set up known failures, see each fail, apply its fix and see it pass. Exits 1 if a pair does not do that."""
    from ..diagnose.refresh import read_outcomes
    from ..reproduce import HARNESS_ERROR, REPRODUCED, reproduce, scenarios

    chosen = scenarios.select(scenarios.load(file), names or [])
    if not chosen:
        raise UsageError(f"{file} has no scenario")
    if only_list:
        for scenario in chosen:
            show(f"{scenario.founding or '-'} {scenario.rule.id:36} {scenario.signature}")
        return
    if sys.platform != "linux":
        raise UsageError("reproduce needs Linux, as the packages that it installs do")
    read_outcomes(out)  # so that a damaged file is reported before the work, not after it
    outcomes = []
    for scenario in chosen:
        result = reproduce(scenario, out)
        last = result.get("mended") or result.get("failing") or {"ended": result.get("detail")}
        why = "" if result["outcome"] == REPRODUCED else f" ({last['ended']})"
        show(f"{scenario.rule.id:36} {result['outcome']}{why}")
        outcomes.append(result["outcome"])
    show(f"{outcomes.count(REPRODUCED)} of {len(outcomes)} reproduced. Outcomes and logs are in {out}.")
    if failed := set(outcomes) - {REPRODUCED}:
        raise typer.Exit(EXIT_USAGE if failed == {HARNESS_ERROR} else EXIT_FOUND)
