"""``guidecheck try --url``: sampling a user's own constraint on a live server."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import cycle, islice
from typing import Any

from packaging.version import Version

from ..errors import UsageError
from ..judges import Judgement, unreadable, verdict
from .answers import Answer
from .fields import FAMILIES, PATHS, carrying, constraints_in, field_for, tools_in
from .results import Result
from .rulings import Ruling, why_empty
from .session import Session

SAMPLE_TOKENS = 256
_PROMPTS = (
    "Make up one short example.",
    "Answer as briefly as you can, leaving out all that you can.",
    "Make up a short example with strange values: negative, huge, empty or repeated.",
)
_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_ALTER_TEXT = ("stop", "stop_token_ids", "echo", "continue_final_message")
_NEW_FIELDS = Version("0.11.0")


def sample_constraint(session: Session, case: Mapping[str, Any], samples: int = 6) -> Result:
    """Judge ``samples`` answers under a case's ``constraint``, or to its ``request``, if that is safe to send.

    A model may satisfy a constraint unaided, so a pass also needs a canary to show that the field is enforced.
    """
    kind, request = case["kind"], case.get("request")
    constraint = case.get("constraint")
    labels: dict[str, Any] = {"probe": {"gbnf": "cfg", "lark": "cfg"}.get(kind, kind), "endpoint": session.endpoint}
    if reason := unreadable(kind, constraint):
        return session.result(Ruling("inconclusive", f"not sent, as no answer could be judged: {reason}"), **labels)
    if request:
        labels["endpoint"] = _endpoint(request["path"])
        body = request["body"]
        fields = [field for field, _, _ in constraints_in(body)][:1]
    else:
        fields = _fields_for(session, kind)
        body = carrying(fields[0], constraint)
    if objection := session.objection(body):
        return session.result(Ruling("not-run", f"{objection}. --destructive sends it."), left_out=True, **labels)
    canary = _find_working(session, kind, fields, labels["endpoint"])
    labels["field"] = canary.field if canary else next(iter(fields), None)
    if canary and (canary.outcome == "ignored" or (canary.outcome != "pass" and session.stopped)):
        return replace(canary, detail=f"a canary in {canary.field}: {canary.detail}", variant=None, **labels)
    if request:
        answers = _replays(session, labels["endpoint"], body, samples)
    else:
        extra = carrying(labels["field"], constraint)
        prompts = islice(cycle(_PROMPTS), samples)
        answers = (session.ask(session.endpoint, prompt, SAMPLE_TOKENS, _varied(session, extra)) for prompt in prompts)
    forced = body.get("tool_choice") not in (None, "auto", "none")
    ruling = _judge(kind, constraint, tools_in(body) if forced else {}, answers)
    if ruling.outcome == "leaks" and (blur := next((name for name in _ALTER_TEXT if body.get(name)), None)):
        ruling = Ruling("inconclusive", f"{ruling.detail}, but the request's own {blur!r} may be the cause")
    if ruling.outcome == "pass" and not (canary and canary.outcome == "pass"):
        ruling = Ruling(
            "inconclusive", f"{ruling.detail}, but no canary showed that this was not the model's own doing"
        )
    return session.result(ruling, **labels)


def _endpoint(path: str) -> str:
    for name, known in PATHS.items():
        if path == known:
            return name
    raise UsageError(f"a request for {path!r} is not sent to a live server", f"Use {', '.join(PATHS.values())}.")


def _fields_for(session: Session, kind: str) -> list[str]:
    """The fields that could carry a constraint, the likeliest first."""
    old = session.version is not None and session.version < _NEW_FIELDS
    families = ("guided", "response_format") if old else FAMILIES
    return [field for family in families if (field := field_for(family, kind))]


def _find_working(session: Session, kind: str, fields: list[str], endpoint: str) -> Result | None:
    """The canary of the first field that works, else of the first that may. None if no canary fits in them."""
    tried = []
    for field in fields:
        if field in ("text.format.json_schema", *(field_for(family, kind) for family in FAMILIES)):
            tried.append(session.test_field(kind, field, endpoint))
            if tried[-1].outcome == "pass" or session.stopped:
                return tried[-1]
    return min(tried, key=lambda result: result.outcome in ("ignored", "refused"), default=None)


def _varied(session: Session, extra: dict[str, Any]) -> dict[str, Any]:
    return {**extra, "temperature": 1} if session.takes_temperature else extra


def _replays(session: Session, endpoint: str, body: Mapping[str, Any], samples: int) -> Iterator[Answer]:
    """Answers to a user's request, changed only so that it reaches the model, comes back whole and has an end."""
    sent = {name: value for name, value in body.items() if name not in ("stream", "stream_options")}
    if session.connection.model or sent.get("model") not in session.models:
        sent["model"] = session.model
    if not any(sent.get(name) for name in _LIMITS):
        sent |= session.token_limit(endpoint, SAMPLE_TOKENS + session.thinking_tokens)
    for _ in range(samples):
        yield session.post(PATHS[endpoint], sent)


def _judge(kind: str, constraint: Any, tools: Mapping[str, Any], answers: Iterator[Answer]) -> Ruling:
    valid: list[str] = []
    sent, why = 0, "nothing was sampled"
    for answer in answers:
        sent += 1
        if answer.problem:
            return Ruling(answer.outcome, answer.problem)
        if not answer.finished:
            why = why_empty(answer) if answer.still_thinking else "the text was cut short at the token limit"
            continue
        if not answer.calls and not answer.text and answer.reasoned:
            why = why_empty(answer)
            continue
        if answer.calls and not tools:
            why = "the model called a tool, which the constraint does not cover"
            continue
        judged = [(verdict("json", tools.get(name, False), text), text) for name, text in answer.calls]
        for judgement, text in judged or [(verdict(kind, constraint, answer.text), answer.text)]:
            if judgement.valid:
                valid.append(text)
            elif judgement.valid is None:
                why = judgement.reason
            elif not judged and _only_wrapped(kind, constraint, answer):
                why = "the text is valid only without the white space or the thinking around it"
            else:
                return Ruling("leaks", f"sample {sent} {_fault(judgement)}", text)
    if not valid:
        return Ruling("inconclusive", why)
    return Ruling("pass", f"no leak in {len(valid)} finished outputs ({len(set(valid))} distinct) of {sent} requests")


def _fault(judgement: Judgement) -> str:
    place = f" at {judgement.pointer}" if judgement.pointer else ""
    return f"breaks {'only ' if judgement.format_only else ''}{judgement.keyword}{place}: {judgement.reason}"


def _only_wrapped(kind: str, constraint: Any, answer: Answer) -> bool:
    """Whether a tokenizer's leading space or a reasoning parser's leavings are all that is wrong."""
    return any(verdict(kind, constraint, text).valid for text in (answer.reply, answer.reply.lstrip()))
