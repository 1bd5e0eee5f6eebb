"""``guidecheck try --url``: sampling a user's own constraint on a live server."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import cycle, islice
from typing import Any

from ..constraints import Answer, Constraint, Doubt, Kind, Request, Route, ToolChoice, Verdict, rule
from ..constraints.fields import MESSAGES_SCHEMA, NEW_FIELDS_SINCE, RESPONSES_SCHEMA, Family
from ..outcomes import Outcome
from .agent_canaries import forced_call
from .results import Result
from .session import Session

NUDGES = 2
"""How often the model is asked for a tool that it has not called by itself."""
SAMPLE_TOKENS = 256
_PROMPTS = (
    "Make up one short example.",
    "Answer as briefly as you can, leaving out all that you can.",
    "Make up a short example with strange values: negative, huge, empty or repeated.",
)


def sample_constraint(session: Session, case: Mapping[str, Any], samples: int = 6) -> Result:
    """Judge ``samples`` answers under a case's ``constraint``, or to its ``request``, if that is safe to send."""
    own = case.get("request")
    requests = [Request(Route.at(own["path"]), own["body"])] if own else []
    return sample(session, Constraint.named(case["kind"], case.get("constraint")), requests, samples)


def sample(session: Session, constraint: Constraint, requests: Sequence[Request], samples: int) -> Result:
    """Sample a constraint, or replay in turn the user's own ``requests`` that carry it, which have one essence.

    A model may satisfy a constraint unaided, so a pass also needs a canary to show that the field is enforced.
    """
    own = requests[0] if requests else None
    route = own.route if own else session.route
    labels: dict[str, Any] = {"probe": constraint.kind.probe, "endpoint": route}
    # A server may itself run a tool that we do not understand, such as a search or an MCP call.
    if reason := next(filter(None, (it.unreadable() for it in (constraint, *(own.constraints if own else ())))), None):
        unjudged = Verdict(Outcome.INCONCLUSIVE, f"not sent, as no answer could be judged: {reason}")
        return session.result(unjudged, **labels)
    carried = own and own.constraint(session.version)
    fields = _fields_for(session, constraint.kind) if own is None else [carried.field or ""] if carried else []
    if objection := session.objection(own or Request(route).carrying(constraint, fields[0])):
        return session.result(
            Verdict(Outcome.NOT_RUN, f"{objection}. --destructive sends it."), left_out=True, **labels
        )
    if own and carried and carried.tool_choice:
        strict, subset = bool(carried.strict), own.offer.is_subset
        canary: Result | None = forced_call(session, carried.tool_choice, route, strict=strict, subset=subset)
    else:
        canary = _find_working(session, constraint.kind, fields, route)
    labels["field"] = canary.field if canary else next(iter(fields), constraint.field)
    if canary and (canary.outcome == Outcome.IGNORED or (not canary.passed and session.stopped)):
        return replace(canary, detail=f"a canary in {canary.field}: {canary.detail}", variant=None, **labels)
    tally = _Tally(session, own or Request(route).carrying(constraint, labels["field"]))
    answers = _replays(tally, requests, samples) if own else _samples(session, tally.request, samples)
    verdict = tally.first_fault(answers) or tally.verdict()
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
        writable = (RESPONSES_SCHEMA, MESSAGES_SCHEMA, *(family.field_for(kind) for family in Family))
        if kind != Kind.STRUCTURAL_TAG and field in writable:
            tried.append(session.test_field(kind, field, route))
            if tried[-1].passed or session.stopped:
                return tried[-1]
    return min(tried, key=lambda result: result.outcome in (Outcome.IGNORED, Outcome.REFUSED), default=None)


def _samples(session: Session, request: Request, samples: int) -> Iterator[Answer]:
    varied = request.setting(temperature=1) if session.takes_temperature else request
    return (session.ask(varied, prompt, SAMPLE_TOKENS) for prompt in islice(cycle(_PROMPTS), samples))


def _replay(session: Session, request: Request) -> list[Answer]:
    """Answers to a user's request, changed only so that it reaches the model, has an end and leaves nothing behind."""
    sent = request.without("background").setting(store=False) if request.route == Route.RESPONSES else request
    if session.connection.model or sent.body.get("model") not in session.models:
        sent = sent.setting(model=session.model)
    return session.post(sent if sent.limit else session.limited(sent, SAMPLE_TOKENS + session.thinking_tokens))


def _replays(tally: "_Tally", requests: Sequence[Request], samples: int) -> Iterator[Answer]:
    """A real model picks its own tools, so it is then asked for each one that it left out."""
    for request in islice(cycle(requests), samples):
        yield from _replay(tally.session, request)
    for name in tally.uncalled * NUDGES:
        if name in tally.uncalled:
            nudged = requests[0].followed_by(f"Now call the tool {name}, with made-up arguments.")
            yield from _replay(tally.session, nudged)


class _Tally:
    """What the answers to one request have shown so far."""

    def __init__(self, session: Session, request: Request) -> None:
        self.session, self.request = session, request
        self.count = 0
        self.valid: list[Answer] = []
        self.doubts: list[Verdict] = []

    @property
    def uncalled(self) -> list[str]:
        """The tools that may be called, and of which no valid call has arrived."""
        offer, tools = self.request.offer, self.request.tools
        called = [offer.called_by(call) for answer in self.valid for call in answer.calls]
        return [name for name in (tools.value if tools else ()) if offer.tools[name] not in called]

    def first_fault(self, answers: Iterable[Answer]) -> Verdict | None:
        """Rule on answers until one fails or shows a fault."""
        for answer in answers:
            self.count += 1
            verdict = rule(self.request, answer, release=self.session.version)
            if answer.failure:
                return verdict
            if verdict.outcome.is_fault:
                colon = "" if verdict.outcome == Outcome.LEAKS else ":"
                return replace(verdict, detail=f"sample {self.count}{colon} {verdict.detail}")
            if verdict.passed:
                self.valid.append(answer)
            else:
                self.doubts.append(verdict)
        return None

    def verdict(self) -> Verdict:
        """What answers with no fault come to."""
        if doubt := self._doubt():
            return Verdict(Outcome.INCONCLUSIVE, doubt)
        if self.request.constraint() is None:
            return Verdict(Outcome.ABSENT, "nothing constrains these tools; a valid call of each came back")
        distinct = len({answer.output for answer in self.valid})
        detail = f"no leak in {len(self.valid)} finished outputs ({distinct} distinct) of {self.count} requests"
        return Verdict(Outcome.PASS, detail)

    def _doubt(self) -> str | None:
        """Why the answers that were valid do not speak for the whole request."""
        tools, whole = self.request.tools, self.request.constraint()
        for verdict in self.doubts:
            if verdict.data.get("doubt") in (Doubt.NOT_STRICT, Doubt.STOP_STRING):  # the client got an invalid answer
                return verdict.detail
        if whole and not any(whole.kind == Kind.TOOLS or not answer.calls for answer in self.valid):
            return self.doubts[-1].detail if self.doubts else f"no answer was under {whole.field}"
        if self.uncalled:
            return f"the model made no valid call of {', '.join(self.uncalled)}, even when asked to"
        if not tools or tools.tool_choice == ToolChoice.NONE:
            return None
        unproved = [name for name in tools.strict if name in tools.custom or not tools.binds]
        if unproved or (self.request.offer.is_subset and not tools.binds):
            what = ", ".join(unproved) or "allowed_tools"
            return f"every call was valid, but no canary can show that {what} is enforced; try it with --vllm"
        return None
