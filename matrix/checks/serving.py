"""Constraints in the ways that production uses them: batched, streamed, in turn, and beside what ends an output."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ..agent import Server
from ..agent.protocol import Order, marker, new_order_name
from ..constraints import Case, Constraint, Kind, Request, Route, Verdict
from ..constraints.corpus import spellings
from ..constraints.fields import RESPONSES_SCHEMA
from ..outcomes import Outcome
from ..steering import Delivery, endings, steer
from ..steering.writing import write_together
from .basic import SECONDS
from .batching import together

_SCHEMA = {
    "type": "object",
    "properties": {"unit": {"type": "string", "enum": ["kelvin"]}},
    "required": ["unit"],
    "additionalProperties": False,
}
JSON = Case(Constraint(Kind.JSON, _SCHEMA), [spellings('{"unit": "kelvin"}')], spellings('{"unit": "miles"}'))
REGEX = Case(Constraint(Kind.REGEX, "[a-c]{2}-[0-9]{3}"), [["ab-123"]], ["ab-12x"])
CHOICE = Case(Constraint(Kind.CHOICE, ["north", "south"]), [["south"]], ["west"])
_STRING = Constraint(Kind.JSON, {"type": "string"})
_MULTIPLE = Case(Constraint(Kind.JSON, {"type": "integer", "multipleOf": 7}), [["14"]], ["15"])
_WORDS = Case(
    Constraint(Kind.LARK, "start: word WS word\nword: /[a-z]+/\n%import common.WS\n"), [["cats purr"]], ["cats"]
)
_STRUCTURE = {"begin": "<f>", "schema": _SCHEMA, "end": "</f>"}
_TAG = {"begin": "<f>", "content": {"type": "json_schema", "json_schema": _SCHEMA}, "end": "</f>"}


def _needs(server: Server, *cases: Case) -> Verdict | None:
    """A serving case can show nothing about a constraint that fails by itself."""
    for case in cases:
        if not (alone := steer(server, case, SECONDS)).passed:
            detail = f"the {case.constraint.kind} constraint is {alone.outcome} even when sent plainly"
            return Verdict(Outcome.INCONCLUSIVE, detail)
    return None


def _concurrent(server: Server) -> Verdict:
    return _needs(server, REGEX, CHOICE) or together(server, (REGEX, CHOICE), 3)[0]


def _with_fields(fields: dict[str, object], server: Server) -> Verdict:
    request = server.request(REGEX.constraint, Route.CHAT).setting(**fields)
    return _needs(server, REGEX) or steer(server, REGEX, SECONDS, Delivery(request))


def _slow_compile(server: Server) -> Verdict:
    """Other requests must keep flowing while a constraint with millions of states compiles, or is refused."""
    server.warm_up()
    name, greetings = new_order_name(), [server.greeting() for _ in range(14)]
    slow = Delivery(server.request(Constraint(Kind.REGEX, "[ab]*a[ab]{21}"))).filled([marker(name)], 24)
    orders = {name: Order(text="a" * 22)} | {name: order for _, own in greetings for name, order in own.items()}
    exchange = server.exchange([slow, *(request for request, _ in greetings)], orders, 15, spacing=0.5)
    failure = server.answers(exchange.replies[:1], exchange.log_start, 15)[0][0].failure
    stalled = max(reply.seconds for reply in exchange.replies[1:]) > 5
    others = "other requests " + ("stalled behind it" if stalled else "kept flowing")
    if failure is None or failure.outcome == Outcome.REFUSED:
        return Verdict(
            Outcome.TIMEOUT if stalled else Outcome.PASS, f"{'refused' if failure else 'answered'}; {others}"
        )
    return replace(failure, detail=f"{failure.detail}; {others}")


def _structural_tag(tag: dict[str, object], server: Server) -> Verdict:
    if not server.agent.offers.structural_tags:
        return Verdict(Outcome.ABSENT, "the release has no structural tags")
    request = Request(Route.CHAT, {"response_format": {"type": Kind.STRUCTURAL_TAG, **tag}})
    valid, invalid = ([f"Sure. <f>{text}</f>" for text in texts] for texts in (JSON.valid[0], JSON.invalid))
    case = Case(request.constraints[0], [valid, ["No call at all."]], invalid)
    return _needs(server, JSON) or steer(server, case, SECONDS, Delivery(request)).noting(request=request.body)


def _min_tokens(server: Server) -> Verdict:
    request = server.request(CHOICE.constraint, Route.CHAT).setting(min_tokens=12)
    verdict = _needs(server, CHOICE) or endings.past_its_end(server, Delivery(request), "south", SECONDS)
    return verdict.noting(request=request.body)


def _stop_tokens(server: Server) -> Verdict:
    """Many models have a second stop token. A backend may take it for text that a string can hold."""
    (seen,) = write_together(server, Delivery(Request(Route.CHAT)), [Order(text="a", call=True)], SECONDS)
    if (token := seen.notes.spare_stop) is None:
        return Verdict(Outcome.INCONCLUSIVE, "the tokenizer has no second special token")
    request = server.request(_STRING, Route.CHAT).setting(stop_token_ids=[token])
    verdict = _needs(server, JSON) or endings.stopping_early(server, Delivery(request), '"ab', token, SECONDS)
    return verdict.noting(request=request.body)


def _responses(server: Server) -> Verdict:
    if not server.agent.offers.responses:
        return Verdict(Outcome.ABSENT, "the release has no Responses API")
    request = Request(Route.RESPONSES).carrying(JSON.constraint, RESPONSES_SCHEMA)
    return _needs(server, JSON) or steer(server, JSON, SECONDS, Delivery(request))


def _request_order(case: Case, server: Server) -> Verdict:
    """What ``auto`` gives to another backend must work as well after other requests as it does first."""
    request = server.request(case.constraint)
    verdict = _needs(server, case) or steer(server, case, SECONDS, Delivery(request, in_order=True))
    if verdict.outcome.is_fault:
        detail = f"it holds as a server's first guided request, but after a choice: {verdict.detail}"
        verdict = replace(verdict, detail=detail)
    return verdict.noting(request=request.body)


Probe = Callable[[Server], Verdict]
CORE: dict[str, Probe] = {
    "concurrent": _concurrent,
    "streaming": partial(_with_fields, {"stream": True}),
    "n": partial(_with_fields, {"n": 3, "temperature": 1}),
}
ON_AUTO: dict[str, Probe] = {
    "request-order": partial(_request_order, _MULTIPLE),
    "request-order-cfg": partial(_request_order, _WORDS),
}
"""Only V1's ``auto`` chooses a backend for the whole engine."""
FULL: dict[str, Probe] = {
    "responses": _responses,
    "structural-tag": partial(
        _structural_tag, {"format": {"type": "triggered_tags", "triggers": ["<f"], "tags": [_TAG]}}
    ),
    "structural-tag-legacy": partial(_structural_tag, {"triggers": ["<f"], "structures": [_STRUCTURE]}),
    "min-tokens": _min_tokens,
    "stop-tokens": _stop_tokens,
    "slow-compile": _slow_compile,
}
