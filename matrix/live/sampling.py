"""``guidecheck try --url``: sampling a user's own constraint on a live server."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import cycle, islice
from typing import Any

from ..constraints import Answer, Constraint, Kind, Request, Route, Verdict, rule
from ..constraints.fields import NEW_FIELDS_SINCE, RESPONSES_SCHEMA, Family
from ..outcomes import Outcome
from .results import Result
from .session import Session

SAMPLE_TOKENS = 256
_PROMPTS = (
    "Make up one short example.",
    "Answer as briefly as you can, leaving out all that you can.",
    "Make up a short example with strange values: negative, huge, empty or repeated.",
)


def sample_constraint(session: Session, case: Mapping[str, Any], samples: int = 6) -> Result:
    """Judge ``samples`` answers under a case's ``constraint``, or to its ``request``, if that is safe to send."""
    own = case.get("request")
    request = Request(Route.at(own["path"]), own["body"]) if own else None
    return sample(session, Constraint.named(case["kind"], case.get("constraint")), request, samples)


def sample(session: Session, constraint: Constraint, own: Request | None, samples: int) -> Result:
    """Sample a constraint, or replay the user's ``own`` request that carries it.

    A model may satisfy a constraint unaided, so a pass also needs a canary to show that the field is enforced.
    """
    route = own.route if own else session.route
    labels: dict[str, Any] = {"probe": constraint.kind.probe, "endpoint": route}
    if reason := constraint.unreadable():
        unjudged = Verdict(Outcome.INCONCLUSIVE, f"not sent, as no answer could be judged: {reason}")
        return session.result(unjudged, **labels)
    carried = own and own.constraint(session.version)
    fields = _fields_for(session, constraint.kind) if own is None else [carried.field or ""] if carried else []
    if objection := session.objection(own or Request(route).carrying(constraint, fields[0])):
        return session.result(
            Verdict(Outcome.NOT_RUN, f"{objection}. --destructive sends it."), left_out=True, **labels
        )
    canary = _find_working(session, constraint.kind, fields, route)
    labels["field"] = canary.field if canary else next(iter(fields), None)
    if canary and (canary.outcome == Outcome.IGNORED or (not canary.passed and session.stopped)):
        return replace(canary, detail=f"a canary in {canary.field}: {canary.detail}", variant=None, **labels)
    request = own or Request(route).carrying(constraint, labels["field"])
    answers = _replays(session, own, samples) if own else _samples(session, request, samples)
    verdict = _together(session, request, answers)
    if verdict.passed and not (canary and canary.passed):
        detail = f"{verdict.detail}, but no canary showed that this was not the model's own doing"
        verdict = Verdict(Outcome.INCONCLUSIVE, detail)
    return session.result(verdict, **labels)


def _fields_for(session: Session, kind: Kind) -> list[str]:
    """The fields that could carry a constraint, the likeliest first."""
    old = session.version is not None and session.version < NEW_FIELDS_SINCE
    families = (family for family in Family if not (old and family == Family.STRUCTURED_OUTPUTS))
    return [field for family in families if (field := family.field_for(kind))]


def _find_working(session: Session, kind: Kind, fields: list[str], route: Route) -> Result | None:
    """The canary of the first field that works, else of the first that may. None if no canary fits in them."""
    tried = []
    for field in fields:
        if field in (RESPONSES_SCHEMA, *(family.field_for(kind) for family in Family)):
            tried.append(session.test_field(kind, field, route))
            if tried[-1].passed or session.stopped:
                return tried[-1]
    return min(tried, key=lambda result: result.outcome in (Outcome.IGNORED, Outcome.REFUSED), default=None)


def _samples(session: Session, request: Request, samples: int) -> Iterator[Answer]:
    varied = request.setting(temperature=1) if session.takes_temperature else request
    return (session.ask(varied, prompt, SAMPLE_TOKENS) for prompt in islice(cycle(_PROMPTS), samples))


def _replays(session: Session, request: Request, samples: int) -> Iterator[Answer]:
    """Answers to a user's request, changed only so that it reaches the model, comes back whole and has an end."""
    sent = request.without("stream", "stream_options")
    if session.connection.model or sent.body.get("model") not in session.models:
        sent = sent.setting(model=session.model)
    if not sent.has_limit:
        sent = session.limited(sent, SAMPLE_TOKENS + session.thinking_tokens)
    for _ in range(samples):
        yield from session.post(sent)


def _together(session: Session, request: Request, answers: Iterator[Answer]) -> Verdict:
    """The first fault among some answers, or else how many were valid."""
    valid: list[str] = []
    count, why = 0, "nothing was sampled"
    for count, answer in enumerate(answers, 1):
        verdict = rule(request, answer, release=session.version)
        if answer.failure:
            return verdict
        if verdict.outcome.is_fault:
            return replace(
                verdict, detail=f"sample {count}{'' if verdict.outcome == Outcome.LEAKS else ':'} {verdict.detail}"
            )
        if verdict.passed:
            valid.append(answer.output)
        else:
            why = verdict.detail
    if not valid:
        return Verdict(Outcome.INCONCLUSIVE, why)
    detail = f"no leak in {len(valid)} finished outputs ({len(set(valid))} distinct) of {count} requests"
    return Verdict(Outcome.PASS, detail)
