"""Results as text and as JUnit. Plain text throughout: a user's strings must not become terminal markup."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import groupby

from ..outcomes import Outcome
from ..util import junit
from .results import BestBackend, Row
from .summary import Summary
from .upgrade import Change

MAX_FAULTS, MAX_SHOWN, MAX_NAMED = 5, 300, 4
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
        if fault.received:
            yield from (f"  written: {_text(row, fault.written or '')}", f"  received: {fault.received[:MAX_SHOWN]}")
            continue
        yield f"  {'stopped' if fault.outcome == 'too-strict' else 'allowed'}: {_text(row, fault.text)}"
    if len(verdict.faults) > MAX_FAULTS:
        yield f"and {len(verdict.faults) - MAX_FAULTS} more, which --json lists"
    if row.answered_by and row.answered_by != row.backend:
        yield f"answered by {row.answered_by}"
    if row.replacement:
        yield f"this release has no {row.request_field}: send {row.replacement} instead"
    if row.is_mendable and row.subject.source:
        yield f"from {row.subject.source}"
    if row.enforced_by:
        yield f"enforced by: {', '.join(row.enforced_by)}"
    elif row.mended_by:
        yield f"no backend tried is exact, but these have only lesser faults: {', '.join(row.mended_by)}"
    elif row.also_tried:
        yield f"no better on: {', '.join(f'{name} ({outcome})' for name, outcome in row.also_tried.items())}"
    for fix in row.fixes:
        yield f"fix ({'verified' if fix.verified else 'not tried'}): {fix.text}"
        yield from [f"  written to {fix.path}"] if fix.path else ()
    yield from row.caveats
    if grammar := verdict.data.get("grammar"):
        yield f"grammar for the calls: {grammar}"
    yield from (f"note: {note}" for note in verdict.data.get("notes", ()) if note not in verdict.detail)


def results_text(summary: Summary) -> Iterator[str]:
    """Each server's rows, and the totals."""
    for server, members in groupby(summary.results, _server):
        group = [row for row in members if row.subject.constraint]
        yield server
        for row in (row for row in group if not row.is_unconstrained_call or summary.fails(row)):
            marks = (" (cached)" if row.cached else "") + (" (waived)" if summary.is_waived(row) else "")
            yield f"{_label(row):<13} {row.name}{marks}"
            yield from (_INDENT + line for line in _details(row))
        yield ", ".join(f"{count} {label}" for label, count in Counter(map(_label, group)).most_common())
        yield ""


def _best_text(best: BestBackend) -> Iterator[str]:
    yield f"best for the whole set: {best.backend}, with {best.passes} of {best.total} enforced ({best.passes_now} now)"
    yield f"  serve with:  {best.flag}"
    yield f"  try with:    --backend {best.backend}"
    yield f"  pytest with: --guidecheck-backend {best.backend}"
    for label, outcomes in (("it breaks", best.breaks), ("it leaves", best.leaves)):
        yield from (f"  {label}: {name} ({outcome})" for name, outcome in outcomes.items())
    yield from ["  it breaks nothing in this set"] if not best.breaks else []
    yield from filter(str.strip, [f"  {best.caveat}"])
    yield ""


def _some(what: str, names: Iterable[str]) -> Iterator[str]:
    if listed := list(dict.fromkeys(names)):
        yield f"{what} ({len(listed)}): {', '.join(listed[:MAX_NAMED])}{', ...' if listed[MAX_NAMED:] else ''}"


def _set_aside(summary: Summary) -> Iterator[str]:
    """What does not fail a run, though nothing enforces it or nothing was asked."""
    rows = summary.results
    yield from _some("files with no constraint", summary.skipped)
    yield from _some("requests with no constraint", (row.name for row in rows if not row.subject.constraint))
    free = (row.name for row in rows if row.is_unconstrained_call)
    yield from _some("absent: no grammar holds these tools, but valid calls arrive whole", free)
    yield from _some("flags that were not exercised", summary.idle_flags)


def text(summary: Summary) -> list[str]:
    """All that the command prints."""
    lines = [*(results_text(summary) if summary.changes is None else changes_text(summary.changes))]
    if aside := "; ".join(_set_aside(summary)):
        lines += [aside, ""]
    if summary.best:
        lines += _best_text(summary.best)
    if any(fix.kind == "schema" and not fix.path for row in summary.results for fix in row.fixes):
        lines += ["`guidecheck try --fix DIR` writes the rewritten schemas.", ""]
    return lines[:-1]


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


def results_junit(summary: Summary) -> Iterator[junit.Case]:
    """One test for each row. A waived fault is skipped."""
    for row in summary.results:
        status = (
            "skipped" if summary.is_waived(row) else "failure" if summary.fails(row) else junit.status_of(row.outcome)
        )
        status = (
            "error"
            if row.subject.constraint and not row.is_settled and not (row.started and summary.fails(row))
            else status
        )
        yield junit.Case(_server(row), row.name, status, row.outcome, row.verdict.detail, "\n".join(_details(row)))


def changes_junit(changes: Sequence[Change]) -> Iterator[junit.Case]:
    """One test for each change. Only a regression fails, and what could not be compared is an error."""
    statuses: dict[str, junit.Status] = {"regression": "failure", "unknown": "error"}
    return (
        junit.Case(
            f"{_server(change.old)} -> {_server(change.new)}",
            change.new.name,
            statuses.get(change.kind, "passed") if change.new.subject.constraint else "skipped",
            change.new.outcome,
            _why_unknown(change) if change.kind == "unknown" else change.cause,
            "\n".join(_details(change.new)),
        )
        for change in changes
    )


def as_junit(summary: Summary) -> str:
    """The ``--junit`` document. An input that could not be read is an error in it."""
    tried = results_junit(summary) if summary.changes is None else changes_junit(summary.changes)
    return junit.render([*tried, *(junit.Case("inputs", error.cause, "error", "unread") for error in summary.unread)])


def as_json(summary: Summary) -> dict[str, object]:
    """The ``--json`` document."""
    return {
        "results": [{**row.to_dict(), "waived": summary.is_waived(row)} for row in summary.results],
        "unread": [error.cause for error in summary.unread],
        "skipped": list(summary.skipped),
        "not_exercised": list(summary.idle_flags),
        "best_backend": summary.best and asdict(summary.best),
        **({} if summary.changes is None else {"changes": [change.to_dict() for change in summary.changes]}),
    }
