"""``guidecheck diff``."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from .. import records
from ..errors import EXIT_FOUND, UsageError
from ..report import changes, markdown
from ..report.terminal import printable

MAX_MARKDOWN_ROWS = 300  # GitHub drops a job summary of more than 1 MiB


def _as_text(found: changes.Comparison) -> str:
    lines = []
    for kind, title in changes.KINDS.items():
        if listed := found.of_kind(kind):
            lines.append(f"{title}:")
            for item in listed:
                lines.append(f"  {item.name}: {item.old} -> {item.new}" + (item.detail and f" ({item.detail})"))
            lines.append("")
    return "\n".join([*lines, found.summary])


def _as_markdown(found: changes.Comparison) -> str:
    parts = [found.summary]
    for kind, title in changes.KINDS.items():
        if listed := found.of_kind(kind):
            rows = ((item.name, item.old, item.new, item.detail[:300]) for item in listed[:MAX_MARKDOWN_ROWS])
            parts += [f"### {title}", markdown.table(("Check", "Was", "Now", "Detail"), rows)]
            if len(listed) > MAX_MARKDOWN_ROWS:
                parts.append(f"And {len(listed) - MAX_MARKDOWN_ROWS:,} more, which `guidecheck diff` lists.")
    return "\n\n".join(parts)


def command(
    old: Annotated[Path, typer.Argument(help="The earlier results file or folder.")],
    new: Annotated[Path, typer.Argument(help="The later one.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    as_markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown, for a job summary.")] = False,
) -> None:
    """List regressions and fixes between two runs. Exits 1 on a regression."""
    if as_json and as_markdown:
        raise UsageError("--json and --markdown cannot be used together")
    found = changes.compare(records.read(old), records.read(new))
    if not found.compared:
        raise UsageError(
            f"nothing to compare: no check has a verdict in both {old} and {new}",
            "Records match when their release, platform, build, install, engine, backend and probe are the same.",
        )
    if as_json:
        listed = [{"kind": item.kind, **item.to_dict()} for item in found.changes]
        print(json.dumps({"compared": found.compared, "not_compared": found.unjudged, "changes": listed}, indent=1))
    else:
        print(printable(_as_markdown(found) if as_markdown else _as_text(found), sys.stdout.encoding or "utf-8"))
    if found.of_kind("regression"):
        raise typer.Exit(EXIT_FOUND)
