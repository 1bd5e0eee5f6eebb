"""``guidecheck diff``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from .. import records
from ..errors import EXIT_FOUND, UsageError
from ..records import Record
from ..report.output import changes, markdown
from ..results.changes import ChangeKind
from ..results.release import how_to_test
from ..util.terminal import show, show_json, show_page

MAX_MARKDOWN_ROWS = 300  # GitHub drops a job summary of more than 1 MiB


def _as_lines(found: changes.Comparison) -> list[str]:
    lines = []
    for kind, title in changes.KINDS.items():
        if listed := found.of_kind(kind):
            lines.append(f"{title}:")
            for item in listed:
                lines.append(f"  {item.name}: {item.old} -> {item.new}" + (item.detail and f" ({item.detail})"))
            lines.append("")
    return [*lines, found.summary]


def _as_markdown(found: changes.Comparison) -> str:
    parts = [found.summary]
    for kind, title in changes.KINDS.items():
        if listed := found.of_kind(kind):
            rows = ((item.name, item.old, item.new, item.detail[:300]) for item in listed[:MAX_MARKDOWN_ROWS])
            parts += [f"### {title}", markdown.table(("Check", "Was", "Now", "Detail"), rows)]
            if len(listed) > MAX_MARKDOWN_ROWS:
                parts.append(f"And {len(listed) - MAX_MARKDOWN_ROWS:,} more, which `guidecheck diff` lists.")
    return "\n\n".join(parts)


def _untested(before: Sequence[Record], after: Sequence[Record], old: Path) -> str:
    """A hint, if the earlier results lack the newest release of the later ones."""
    name = max((record.vllm for record in after), key=records.version_order, default=None)
    if name is None or any(record.vllm == name for record in before):
        return ""
    return f"vLLM {name} is untested in {old}. {how_to_test(name)} The report's Changes page compares two releases."


def command(
    old: Annotated[Path, typer.Argument(help="The earlier results file or folder.")],
    new: Annotated[Path, typer.Argument(help="The later one.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    as_markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown, for a job summary.")] = False,
) -> None:
    """List regressions and fixes between two runs. Exits 1 on a regression."""
    if as_json and as_markdown:
        raise UsageError("--json and --markdown cannot be used together")
    before, after = records.read(old), records.read(new)
    found = changes.compare(before, after)
    if not found.compared:
        raise UsageError(
            f"nothing to compare: no check has a verdict in both {old} and {new}",
            _untested(before, after, old)
            or "Records match when their release, platform, build, install, setup and probe are the same.",
        )
    if as_json:
        listed = [{"kind": item.kind, **item.to_dict()} for item in found.changes]
        show_json({"compared": found.compared, "not_compared": found.unjudged, "changes": listed}, indent=1)
    elif as_markdown:
        show_page(_as_markdown(found))
    else:
        show(*_as_lines(found))
    if found.of_kind(ChangeKind.WORSE):
        raise typer.Exit(EXIT_FOUND)
