"""Results as text and as JUnit. Plain text throughout: a user's strings must not become terminal markup."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from ..errors import UsageError
from ..outcomes import Outcome
from ..util import junit
from .results import Row
from .upgrade import Change

MAX_FAULTS, MAX_SHOWN = 5, 300
_INDENT = " " * 14


def _label(row: Row) -> str:
    if row.outcome == Outcome.PASS:
        return "enforced"
    only_format = row.outcome == Outcome.LEAKS and {fault.format_only for fault in row.verdict.faults} == {True}
    return "leaks format" if only_format else row.outcome.replace(Outcome.TOO_STRICT, "too strict")


def _server(row: Row) -> str:
    setup = ", ".join(filter(None, (row.engine, row.backend)))
    return f"vLLM {row.vllm or 'of unknown release'}{f' ({setup})' if setup else ''}"


def _text(row: Row, text: str) -> str:
    """JSON as it stands if that is unambiguous, and anything else in quotes."""
    is_json = row.subject.constraint is not None and row.subject.constraint.kind.is_json
    bare = is_json and text.isprintable() and text == text.strip() != ""
    shown = text if bare else repr(text)
    return shown if len(shown) <= MAX_SHOWN else f"{shown[:MAX_SHOWN]} [... {len(text)} characters]"


def _details(row: Row) -> Iterator[str]:
    verdict = row.verdict
    if verdict.detail and not (verdict.faults and verdict.detail == verdict.faults[0].describe()):
        yield verdict.detail
    for fault in verdict.faults[:MAX_FAULTS]:
        if row.evidence and fault.outcome != Outcome.IGNORED:
            yield fault.describe()
        yield f"  {'stopped' if fault.outcome == 'too-strict' else 'allowed'}: {_text(row, fault.text)}"
    if len(verdict.faults) > MAX_FAULTS:
        yield f"and {len(verdict.faults) - MAX_FAULTS} more, which --json lists"
    if row.answered_by and row.answered_by != row.backend:
        yield f"answered by {row.answered_by}"
    if row.replacement:
        yield f"this release has no {row.request_field}: send {row.replacement} instead"
    if row.enforced_by:
        yield f"enforced by: {', '.join(row.enforced_by)}"
    elif row.mended_by:
        yield f"no backend tried is exact, but these have only lesser faults: {', '.join(row.mended_by)}"
    elif row.also_tried:
        yield f"no better on: {', '.join(f'{name} ({outcome})' for name, outcome in row.also_tried.items())}"
    yield from (f"note: {note}" for note in verdict.data.get("notes", ()) if note not in verdict.detail)


def results_text(rows: Sequence[Row]) -> Iterator[str]:
    """Each server's rows, and the totals."""
    for server, members in groupby(rows, _server):
        group = list(members)
        yield server
        for row in group:
            yield f"{_label(row):<13} {row.name}{' (cached)' * row.cached}"
            yield from (_INDENT + line for line in _details(row))
        yield ", ".join(f"{count} {label}" for label, count in Counter(map(_label, group)).most_common())
        yield ""


def changes_text(changes: Sequence[Change]) -> Iterator[str]:
    """For each step of an upgrade, its regressions by cause, what could not be compared, and the totals."""
    steps: dict[str, list[Change]] = {}
    for change in changes:
        steps.setdefault(f"{_server(change.old)} -> {_server(change.new)}", []).append(change)
    for step, members in steps.items():
        yield step
        causes: dict[str, list[Change]] = {}
        for change in members:
            if change.kind == "regression":
                causes.setdefault(change.cause, []).append(change)
        for cause, group in sorted(causes.items(), key=lambda item: -len(item[1])):
            yield f"regression: {cause}"
            for change in group:
                example = (
                    f": {_text(change.new, change.fault.text)}" if change.fault and not change.new.replacement else ""
                )
                yield f"  {change.new.name} (was {_label(change.old)}){example}"
        for change in members:
            if change.kind == "unknown":
                yield f"not compared: {change.new.name}: {_why_unknown(change)}"
        counts = Counter(change.kind for change in members)
        failing = sum(change.kind == "same" and change.new.outcome != Outcome.PASS for change in members)
        yield (
            f"{counts['regression']} worse, {counts['fix']} better, {counts['same']} the same"
            f" ({failing} failing on both), {counts['unknown']} not compared"
        )
        yield ""


def _why_unknown(change: Change) -> str:
    side = change.old if not change.old.judged else change.new
    return f"{side.outcome} on {side.vllm}: {side.verdict.detail}"


def results_junit(rows: Sequence[Row]) -> Iterator[junit.Case]:
    """One test for each row."""
    for row in rows:
        status = junit.status_of(row.outcome) if row.started else "error"
        yield junit.Case(_server(row), row.name, status, row.outcome, row.verdict.detail, "\n".join(_details(row)))


def changes_junit(changes: Sequence[Change]) -> Iterator[junit.Case]:
    """One test for each change. Only a regression fails."""
    statuses: dict[str, junit.Status] = {"regression": "failure", "unknown": "skipped"}
    return (
        junit.Case(
            f"{_server(change.old)} -> {_server(change.new)}",
            change.new.name,
            statuses.get(change.kind, "passed"),
            change.new.outcome,
            _why_unknown(change) if change.kind == "unknown" else change.cause,
            "\n".join(_details(change.new)),
        )
        for change in changes
    )


def as_junit(rows: Sequence[Row], changes: Sequence[Change] | None, unread: Sequence[UsageError]) -> str:
    """The ``--junit`` document. An input that could not be read is an error in it."""
    tried = results_junit(rows) if changes is None else changes_junit(changes)
    return junit.render([*tried, *(junit.Case("inputs", error.cause, "error", "unread") for error in unread)])


def as_json(rows: Sequence[Row], changes: Sequence[Change] | None, unread: Sequence[UsageError]) -> dict[str, object]:
    """The ``--json`` document."""
    compared = {} if changes is None else {"changes": [change.to_dict() for change in changes]}
    return {"results": [row.to_dict() for row in rows], "unread": [error.cause for error in unread], **compared}
