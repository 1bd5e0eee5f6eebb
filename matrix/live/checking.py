"""``guidecheck check``: which request fields work on a live server, and which keywords it enforces."""

from collections.abc import Iterator, Sequence

from ..constraints import canaries
from ..errors import UsageError, nearest
from .fields import FAMILIES, field_for
from .results import Result
from .rulings import Ruling
from .session import Session, labels_for

MAX_REQUESTS = 59


def chosen_families(names: Sequence[str]) -> list[str]:
    """The families of fields to test, all of them if none is named."""
    for name in names:
        if name not in FAMILIES:
            raise UsageError(f"unknown --field {name!r}", nearest(name, FAMILIES))
    return [family for family in FAMILIES if family in names or not names]


def check(session: Session, families: Sequence[str] = FAMILIES) -> Iterator[Result]:
    """Send the canaries, plainest first: they choose the backend under ``auto``, and a 5xx ends the run."""
    session.limit = MAX_REQUESTS
    fields = []
    for result in _fields(session, families, ("regex", "json", "choice")):
        fields.append(result)
        yield result
    working = [result for result in fields if result.outcome == "pass"]
    if working and session.endpoint == "chat":
        yield _completions(session, working[0])
    yield from _keywords(session, next((result.field for result in working if result.probe == "json"), None))
    yield from _fields(session, families, ("json_object", "lark", "gbnf"))


def _fields(session: Session, families: Sequence[str], kinds: Sequence[str]) -> Iterator[Result]:
    for kind in kinds:
        for field in filter(None, (field_for(family, kind) for family in families)):
            yield session.test_field(kind, field, session.endpoint)


def _completions(session: Session, model: Result) -> Result:
    """The same field through the other endpoint."""
    labels = {"probe": model.probe, "field": model.field, "endpoint": "completions"}
    if session.reasons:
        reason = "a reasoning parser holds the constraint back until thinking ends, which a bare prompt may never do"
        return session.result(Ruling("not-run", reason), **labels)
    result = session.test_field(model.probe, model.field or "", "completions")
    if result.outcome == "refused":  # many gateways serve chat alone
        return session.result(Ruling("inconclusive", result.detail), **labels)
    return result


def _keywords(session: Session, field: str | None) -> Iterator[Result]:
    if field is None:
        reason = "no field was seen to enforce a JSON Schema"
        yield session.result(Ruling("not-run", reason), probe="json", variant="keywords", endpoint=session.endpoint)
        return
    outcomes: dict[str | None, str] = {None: "pass"}
    for canary in canaries.keywords(session.random):
        result = session.test(canary, field, session.endpoint)
        support = outcomes[canary.needs]
        if (result.outcome in ("leaks", "ignored") and support != "pass") or result.outcome == support == "refused":
            reason = f"it failed, but its canary leans on {canary.needs}, which was not seen to work"
            result = session.result(Ruling("inconclusive", reason), **labels_for(canary, field, session.endpoint))
        outcomes[canary.keyword] = result.outcome
        yield result
