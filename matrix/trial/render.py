"""Results as text and as JUnit. Plain text throughout: a user's strings must not become terminal markup."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from ..live.render import printable
from ..util import junit
from .results import Fault, Result
from .upgrade import Change

MAX_FAULTS, MAX_SHOWN = 5, 300
_INDENT = " " * 14


def _label(result: Result) -> str:
    if result.outcome == "pass":
        return "enforced"
    only_format = result.outcome == "leaks" and all(
        fault.format_only for fault in result.finding.faults or [Fault("", "")]
    )
    return "leaks format" if only_format else result.outcome.replace("too-strict", "too strict")


def _server(result: Result) -> str:
    setup = ", ".join(filter(None, (result.engine, result.backend)))
    return f"vLLM {result.vllm or 'of unknown release'}{f' ({setup})' if setup else ''}"


def _text(result: Result, text: str) -> str:
    """JSON as it stands if that is unambiguous, and anything else in quotes."""
    bare = (result.kind or "").startswith("json") and text.isprintable() and text == text.strip() != ""
    shown = text if bare else repr(text)
    return shown if len(shown) <= MAX_SHOWN else f"{shown[:MAX_SHOWN]} [... {len(text)} characters]"


def _details(result: Result) -> Iterator[str]:
    finding = result.finding
    if finding.detail and not (finding.faults and finding.detail == finding.faults[0].describe()):
        yield finding.detail
    for fault in finding.faults[:MAX_FAULTS]:
        if result.evidence and fault.outcome != "ignored":
            yield fault.describe()
        yield f"  {'stopped' if fault.outcome == 'too-strict' else 'allowed'}: {_text(result, fault.text)}"
    if len(finding.faults) > MAX_FAULTS:
        yield f"and {len(finding.faults) - MAX_FAULTS} more, which --json lists"
    if finding.answered_by and finding.answered_by != result.backend:
        yield f"answered by {finding.answered_by}"
    if result.replacement:
        yield f"this release has no {result.request_field}: send {result.replacement} instead"
    if result.enforced_by:
        yield f"enforced by: {', '.join(result.enforced_by)}"
    elif result.mended_by:
        yield f"no backend tried is exact, but these have only lesser faults: {', '.join(result.mended_by)}"
    elif result.also_tried:
        yield f"no better on: {', '.join(f'{name} ({outcome})' for name, outcome in result.also_tried.items())}"
    yield from (f"note: {note}" for note in finding.notes if note not in finding.detail)


def results_text(results: Sequence[Result]) -> Iterator[str]:
    """Each server's results, and the totals."""
    for server, members in groupby(results, _server):
        group = list(members)
        yield printable(server)
        for result in group:
            yield printable(f"{_label(result):<13} {result.name}{' (cached)' * result.cached}")
            yield from (printable(_INDENT + line) for line in _details(result))
        yield ", ".join(f"{count} {label}" for label, count in Counter(map(_label, group)).most_common())
        yield ""


def changes_text(changes: Sequence[Change]) -> Iterator[str]:
    """For each step of an upgrade, its regressions by cause, what could not be compared, and the totals."""
    steps: dict[str, list[Change]] = {}
    for change in changes:
        steps.setdefault(f"{_server(change.old)} -> {_server(change.new)}", []).append(change)
    for step, members in steps.items():
        yield printable(step)
        causes: dict[str, list[Change]] = {}
        for change in members:
            if change.kind == "regression":
                causes.setdefault(change.cause, []).append(change)
        for cause, group in sorted(causes.items(), key=lambda item: -len(item[1])):
            yield printable(f"regression: {cause}")
            for change in group:
                example = (
                    f": {_text(change.new, change.fault.text)}" if change.fault and not change.new.replacement else ""
                )
                yield printable(f"  {change.new.name} (was {_label(change.old)}){example}")
        for change in members:
            if change.kind == "unknown":
                yield printable(f"not compared: {change.new.name}: {_why_unknown(change)}")
        counts = Counter(change.kind for change in members)
        failing = sum(change.kind == "same" and change.new.outcome != "pass" for change in members)
        yield (
            f"{counts['regression']} worse, {counts['fix']} better, {counts['same']} the same"
            f" ({failing} failing on both), {counts['unknown']} not compared"
        )
        yield ""


def _why_unknown(change: Change) -> str:
    side = change.old if not change.old.judged else change.new
    return f"{side.outcome} on {side.vllm}: {side.finding.detail}"


def results_junit(results: Sequence[Result]) -> str:
    """One test for each result."""
    return junit.render(
        junit.Case(
            _server(result),
            result.name,
            junit.status_of(result.outcome) if result.started else "error",
            result.outcome,
            result.finding.detail,
            "\n".join(_details(result)),
        )
        for result in results
    )


def changes_junit(changes: Sequence[Change]) -> str:
    """One test for each change. Only a regression fails."""
    statuses: dict[str, junit.Status] = {"regression": "failure", "unknown": "skipped"}
    return junit.render(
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


def as_json(results: Sequence[Result], changes: Sequence[Change] | None) -> str:
    """The ``--json`` document."""
    compared = {} if changes is None else {"changes": [change.to_dict() for change in changes]}
    return json.dumps({"results": [result.to_dict() for result in results], **compared}, indent=2)
