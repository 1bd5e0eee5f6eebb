"""What ``check`` prints. Plain text: a server's words must not become terminal markup."""

import json
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from ..outcomes import Outcome
from .results import Result, findings
from .session import Session


def _name(result: Result, endpoint: str) -> str:
    if result.probe == "json" and result.variant:
        return f"keyword {result.variant}" if result.field else result.variant
    extras = [result.variant, result.endpoint if result.endpoint != endpoint else None]
    return " ".join([result.field or result.probe, *(f"({extra})" for extra in extras if extra)])


def heading(session: Session) -> str:
    """The line that says what is being tested."""
    release = f"vLLM {session.version}" if session.version else "unknown release"
    return session.show(f"{session.client.address}: {release}, model {session.model}, {session.route}")


def lines_for(result: Result, session: Session) -> Iterator[str]:
    """A result as it arrives. What was not sent waits for the summary."""
    if result.outcome == Outcome.NOT_RUN:
        return
    yield f"{result.outcome:<13} {_name(result, session.route):<42} {result.detail}".rstrip()
    if result.outcome == Outcome.LEAKS:
        yield f"{'':<13} sent: {json.dumps(result.request)}"
    if result.counterexample is not None:
        yield f"{'':<13} got:  {result.counterexample}"


def summary(results: Sequence[Result], session: Session) -> Iterator[str]:
    """What was left out and why, the notes, and the totals."""
    unsent: dict[str, list[str]] = {}
    for result in results:
        if result.outcome == Outcome.NOT_RUN:
            title = f"Left out, as {result.detail}. --destructive sends them:"
            title = title if result.left_out else f"Not run ({result.detail}):"
            unsent.setdefault(title, []).append(_name(result, session.route))
    for title, names in unsent.items():
        yield from ("", title)
        yield from textwrap.wrap(", ".join(names), 100, initial_indent="  ", subsequent_indent="  ")
    yield ""
    yield from (*session.notes, *_replacements(results))
    if session.stopped:
        yield f"Stopped early: {session.stopped}."
    counts = Counter(result.outcome for result in results)
    totals = ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())
    yield f"{totals}, in {session.client.sent} requests. Findings: {len(findings(results))}."


def _replacements(results: Sequence[Result]) -> Iterator[str]:
    """For each field that is ignored or refused, one that does its job."""
    working = {(item.probe, item.variant): item.field for item in reversed(results) if item.outcome == Outcome.PASS}
    swaps = {
        result.field: working.get((result.probe, result.variant))
        for result in results
        if result.outcome in (Outcome.IGNORED, Outcome.REFUSED)
    }
    advice = [f"{new} for {old}" for old, new in swaps.items() if new and new != old]
    if advice:
        yield f"On this server use {', '.join(advice)}."


def as_json(results: Sequence[Result], session: Session) -> dict[str, Any]:
    """The ``--json`` document."""
    return {
        "url": session.show(session.client.address),
        "model": session.show(session.model),
        "vllm": session.version and str(session.version),
        "requests": session.client.sent,
        "stopped": session.stopped,
        "notes": session.notes,
        "results": [result.to_dict() for result in results],
    }
