"""Constraints in the ways that production uses them: batched, streamed, as tools, and after reasoning."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ..agent import Delivery, Server, steer, wander
from ..agent.protocol import Order, new_order_name
from ..agent.writing import Output
from ..constraints import Case, Constraint, Kind, Request, Route, Verdict, quote, rule
from ..constraints.corpus import spellings
from ..constraints.fields import RESPONSES_SCHEMA
from ..outcomes import Outcome
from .basic_probes import SECONDS

_SCHEMA = {
    "type": "object",
    "properties": {"unit": {"type": "string", "enum": ["kelvin"]}},
    "required": ["unit"],
    "additionalProperties": False,
}
_JSON = Case(Constraint(Kind.JSON, _SCHEMA), [spellings('{"unit": "kelvin"}')], spellings('{"unit": "miles"}'))
_REGEX = Case(Constraint(Kind.REGEX, "[a-c]{2}-[0-9]{3}"), [["ab-123"]], ["ab-12x"])
_CHOICE = Case(Constraint(Kind.CHOICE, ["north", "south"]), [["south"]], ["west"])
_MULTIPLE = Case(Constraint(Kind.JSON, {"type": "integer", "multipleOf": 7}), [["14"]], ["15"])
_WORDS = Case(
    Constraint(Kind.LARK, "start: word WS word\nword: /[a-z]+/\n%import common.WS\n"), [["cats purr"]], ["cats"]
)
_FUNCTION = {"name": "convert", "description": "Convert.", "parameters": _SCHEMA}
_TOOL_FLAGS = ("--enable-auto-tool-choice", "--tool-call-parser", "hermes")
_REASONING_FLAGS = {
    (qwen3, switch): ("--reasoning-parser", "qwen3" if qwen3 else "deepseek_r1", *["--enable-reasoning"] * switch)
    for qwen3 in (True, False)
    for switch in (True, False)
}
ADDED_FLAGS = (_TOOL_FLAGS, *_REASONING_FLAGS.values())
"""What a case may start its server with. Its verdict then has them in ``data["flags"]``."""


def _needs(server: Server, *cases: Case) -> Verdict | None:
    """A serving case can show nothing about a constraint that fails by itself."""
    for case in cases:
        if not (alone := steer(server, case, SECONDS)).passed:
            detail = f"the {case.constraint.kind} constraint is {alone.outcome} even when sent plainly"
            return Verdict(Outcome.INCONCLUSIVE, detail)
    return None


def _concurrent(server: Server) -> Verdict:
    """Each request must get its own mask, or none, when they share a batch."""
    if failed := _needs(server, _REGEX, _CHOICE):
        return failed
    wanted = [
        (server.request(case.constraint), text, valid)
        for case in (_REGEX, _CHOICE)
        for text, valid in ((case.valid[0][0], True), (case.invalid[0], False))
    ]
    wanted = [
        *wanted,
        (Request(Route.COMPLETIONS), "no constraint, so any text at all may come out of this request", True),
    ] * 3
    orders = {new_order_name(): Order(text=text, shortest=True) for _, text, _ in wanted}
    requests = [Delivery(request).filled([name], 80) for (request, _, _), name in zip(wanted, orders, strict=True)]
    replies, notes = server.send(requests, SECONDS, orders)
    for (request, text, valid), name, answers in zip(wanted, orders, replies, strict=True):
        output = Output(text, answers, notes[name])
        if output.failure:
            return output.failure
        if output.written != valid:
            detail = f"in a mixed batch {quote(text)} {'is blocked' if valid else 'got through'}"
            detail += f" under {request.carried.kind if request.carried else 'no constraint'}"
            return Verdict.shown_by(text, Outcome.TOO_STRICT if valid else Outcome.LEAKS, detail)
    return Verdict(Outcome.PASS, f"{len(wanted)} requests at once")


def _with_fields(fields: dict[str, object], server: Server) -> Verdict:
    request = server.request(_REGEX.constraint, Route.CHAT).setting(**fields)
    return _needs(server, _REGEX) or steer(server, _REGEX, SECONDS, Delivery(request))


def _slow_compile(server: Server) -> Verdict:
    """Other requests must keep flowing while a constraint with millions of states compiles, or is refused."""
    server.warm_up()
    name, greetings = new_order_name(), [server.greeting() for _ in range(14)]
    slow = Delivery(server.request(Constraint(Kind.REGEX, "[ab]*a[ab]{21}"))).filled([name], 24)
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


def _wander_tools(server: Server, tool_choice: object) -> Verdict:
    """Releases spell a tool call in different ways, so wander and judge the call that the client is handed."""
    # Where tools have `strict`, a release promises valid arguments only with it.
    function = {**_FUNCTION, **({"strict": True} if server.agent.offers.strict_tools else {})}
    request = Request(Route.CHAT, {"tool_choice": tool_choice, "tools": [{"type": "function", "function": function}]})
    outputs = wander(server, Delivery(request), range(4), 136, SECONDS)
    if outputs[-1].failure:
        return outputs[-1].failure
    ruled = [(rule(request, it.answers[0], steered=True), it.notes) for it in outputs if it.answers[0].finished]
    for verdict, notes in ruled:
        if (text := verdict.counterexample) is not None:
            outcome = Outcome.LEAKS if notes.masked else Outcome.IGNORED
            return Verdict.shown_by(text, outcome, f"no valid call in {quote(text)}")
    if not ruled or not all(verdict.passed for verdict, _ in ruled):
        return Verdict(Outcome.INCONCLUSIVE, next((it.detail for it, _ in ruled if it.detail), "no output finished"))
    return Verdict(Outcome.PASS, f"{len(ruled)} wandered outputs were valid calls", {"request": request.body})


def _tools(named: bool, server: Server) -> Verdict:
    if not (server.agent.offers.named_tool if named else server.agent.offers.required_tool):
        return Verdict(Outcome.ABSENT, "the release does not take this tool_choice")
    tool_choice = {"type": "function", "function": {"name": _FUNCTION["name"]}} if named else "required"
    verdict = _needs(server, _JSON) or _wander_tools(server, tool_choice)
    if verdict.outcome != Outcome.REFUSED or "tool-call-parser" not in verdict.detail:
        return verdict
    with server.restarted(*_TOOL_FLAGS) as other:
        verdict = _wander_tools(other, tool_choice) if other.started.passed else other.started
    return verdict.noting(flags=list(_TOOL_FLAGS))


def _responses(server: Server) -> Verdict:
    if not server.agent.offers.responses:
        return Verdict(Outcome.ABSENT, "the release has no Responses API")
    request = Request(Route.RESPONSES).carrying(_JSON.constraint, RESPONSES_SCHEMA)
    return _needs(server, _JSON) or steer(server, _JSON, SECONDS, Delivery(request))


def _reasoning(thinking: bool, server: Server) -> Verdict:
    offers = server.agent.offers
    if not offers.reasoning_parsers or not (thinking or offers.qwen3_reasoning):
        return Verdict(Outcome.ABSENT, "the release has no reasoning parser" + ("" if thinking else " that can be off"))
    model = server.agent.thinking_model()
    if model is None:
        return Verdict(Outcome.NOT_RUN, "the model's tokenizer cannot be given <think> tokens")
    if failed := _needs(server, _REGEX):
        return failed
    flags = _REASONING_FLAGS[offers.qwen3_reasoning, offers.reasoning_switch]
    request = server.request(_REGEX.constraint, Route.CHAT).setting(chat_template_kwargs={"enable_thinking": thinking})
    delivery = Delivery(request, lead="<think>Let me see.</think>" if thinking else "")
    with server.restarted(*flags, model_folder=model) as other:
        verdict = steer(other, _REGEX, SECONDS, delivery) if other.started.passed else other.started
    return verdict.noting(flags=list(flags))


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
    "tool-named": partial(_tools, True),
    "tool-required": partial(_tools, False),
    "slow-compile": _slow_compile,
    "reasoning-on": partial(_reasoning, True),
    "reasoning-off": partial(_reasoning, False),
}
