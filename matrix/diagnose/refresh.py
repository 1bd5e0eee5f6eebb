"""Make the shipped digest from a results folder: ``python -m guidecheck.diagnose.refresh [REPORTS] [--check]``."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from .. import records, store
from ..errors import EXIT_FOUND, EXIT_USAGE, GuidecheckError, UsageError
from ..results.digest import PATH, Digest
from ..results.release import by_release
from ..util.files import write_atomic
from ..util.terminal import say
from ..util.text import read_text

OUTCOMES = "outcomes.json"


def read_outcomes(folder: Path) -> dict[str, dict[str, Any]]:
    """What ``guidecheck reproduce`` has stored in a folder, by rule."""
    path = folder / OUTCOMES
    try:
        found = json.loads(read_text(path)) if path.exists() else {}
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict) or not all(
        isinstance(item, dict) and item.keys() >= {"outcome", "remedy"} for item in found.values()
    ):
        raise UsageError(f"{path} is not a file of outcomes", "Move it away, or choose another folder.")
    return found


def build(results: Path) -> Digest:
    """The digest of a results folder or file."""
    found = records.read(results)
    folder = records.results_file(results).parent
    named = {record.environment for record in found if record.environment}
    environments = {name: loaded for name in named if (loaded := store.load_environment(folder, name))}
    date = max(found, key=lambda record: record.instant).date[:10] if found else None
    outcomes = read_outcomes(folder / "reproduce")
    reproduced = {rule: item["remedy"] for rule, item in outcomes.items() if item["outcome"] == "reproduced"}
    return Digest(date, by_release(found, environments), reproduced)


def main(
    reports: Annotated[Path, typer.Argument(help="The results folder.")] = Path("reports"),
    check: Annotated[bool, typer.Option("--check", help="Change nothing, and exit 1 if the digest is stale.")] = False,
) -> None:
    """Make the digest that diagnose and recommend ship."""
    try:
        text = build(reports).to_text()
    except GuidecheckError as error:
        say(f"error: {error.cause}")
        raise typer.Exit(EXIT_USAGE) from None
    if not check:
        write_atomic(PATH, text)
    elif not PATH.is_file() or read_text(PATH) != text:
        say(f"{PATH.name} does not match {reports}. Run: python -m guidecheck.diagnose.refresh")
        raise typer.Exit(EXIT_FOUND)


if __name__ == "__main__":
    typer.run(main)
