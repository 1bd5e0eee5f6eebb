"""The probes behind the support table. Their constraints are plain on purpose: the corpus holds the hard ones."""

from dataclasses import replace

from ..agent import Agent, Server
from ..constraints import Case, Constraint, Kind, Request, Route, Verdict, answers_in, rule
from ..constraints.corpus import spellings
from ..constraints.fields import Family
from ..deployment import Setup
from ..outcomes import Outcome
from ..steering import Delivery, rulings, steer
from ..steering.writing import write

SECONDS = 60

REGEX = Case(Constraint(Kind.REGEX, "[A-Z]{2}-[0-9]{2}(é|ü)?"), [["AB-12"], ["XY-07é"]], ["ab-12", "AB-123", "AB-12è"])
# Keys are in alphabetical order, because some releases keep the order of the schema and others sort it.
_PERSON = {
    "type": "object",
    "properties": {"age": {"type": "integer"}, "name": {"type": "string"}},
    "required": ["age", "name"],
}
JSON = Case(
    Constraint(Kind.JSON, _PERSON),
    [spellings('{"age": 31, "name": "Zoé"}'), spellings('{"age": 0, "name": "Al"}')],
    # In both spellings, or a backend that takes only one would block these for the wrong reason.
    [*spellings('{"age": 31}'), *spellings('{"age": "x", "name": "Zoé"}')],
)
CHOICE = Case(Constraint(Kind.CHOICE, ["yes", "no", "café"]), [["yes"], ["café"]], ["cafe", "not"])
LARK = Case(
    Constraint(Kind.LARK, 'start: heat drink\nheat: "hot " | "iced "\ndrink: "tea" | "café"\n'),
    [["hot tea"], ["iced café"]],
    ["hot", "iced cafe"],
)
GBNF = replace(
    LARK, constraint=Constraint(Kind.GBNF, 'root ::= heat drink\nheat ::= "hot " | "iced "\ndrink ::= "tea" | "café"\n')
)
_TRIPLE = "start: line\nline: word WS word WS word -> triple\nword: /[A-Za-z]+/  # letters only\n%import common.WS\n"
LARK_IMPORTS = Case(
    Constraint(Kind.LARK, _TRIPLE), [["I am here"], ["Cats chase mice"]], ["Cats chase", "Cats chase 3"]
)

PLAIN = (REGEX, JSON, CHOICE, LARK, GBNF)
OTHER_ERA = (REGEX, JSON, CHOICE, GBNF)
MALFORMED = (
    Constraint(Kind.REGEX, "(a"),
    Constraint(Kind.JSON, {"$ref": "#/$defs/missing"}),
    Constraint(Kind.GBNF, 'root ::= ("a"'),
)
SAMPLES = {
    "Invent a ticket code.": (REGEX,),
    "Anna is 31. Give her age and name as JSON.": (JSON,),
    "What do you drink on a cold day?": (GBNF, LARK),
}
"""A prompt for the real model, and the cases whose constraints to try until the server takes one."""
_OFFLINE_VALID, _OFFLINE_INVALID = "lady", "lazy"
OFFLINE = {"offline": ("guided_generate", "la[b-y]{2}"), "logits-processor": ("own_processor", "z")}
"""Each probe's function in ``probes/offline.py``, and the regex or the banned letter that tells the two texts apart."""


def steered(case: Case, route: Route, family: Family, server: Server) -> Verdict:
    """Steer a case through one route, in one era's field."""
    request = Request(route).carrying(case.constraint, family.usual_field(case.constraint.kind))
    return steer(server, case, SECONDS, Delivery(request)).noting(endpoint=route, request=request.body)


def malformed(constraint: Constraint, server: Server) -> Verdict:
    """Send a constraint that cannot be read. It passes if it is refused cleanly and a good one still works."""
    delivery = Delivery(server.request(constraint))
    (output,) = write(server, delivery, [delivery.order("a")], SECONDS)
    verdict = rulings.on_malformed(output)
    if verdict.outcome == Outcome.REFUSED:
        after = steer(server, Case(Constraint(Kind.CHOICE, ["on", "off"]), [["off"]]), SECONDS)
        verdict = Verdict(Outcome.PASS, f"refused, and the server lives. {verdict.detail}")
        if after.outcome in (Outcome.CRASH, Outcome.ERROR, Outcome.TIMEOUT):
            verdict = Verdict(
                after.outcome, f"refused, but the next guided request failed: {after.detail}", log=after.log
            )
    return verdict.noting(request=delivery.request.body)


def sample(prompt: str, server: Server) -> Verdict:
    """Have the real model answer under a constraint."""
    for case in SAMPLES[prompt]:
        request = server.request(case.constraint, Route.CHAT)
        answer = server.answer(request.asking(prompt).limited(48).setting(temperature=0), 2 * SECONDS)
        if answer.failure is None or answer.failure.outcome not in (Outcome.REFUSED, Outcome.ERROR):
            break
    data = {"endpoint": Route.CHAT, "prompt": prompt, "request": request.body}
    return replace(
        rule(request, answer, steered=True), data=data if answer.failure else {**data, "output": answer.text}
    )


def offline(probe: str, setup: Setup, agent: Agent) -> Verdict:
    """Steer one valid and one invalid text through ``LLM.generate``, with no server."""
    (function, constraint), texts = OFFLINE[probe], [_OFFLINE_VALID, _OFFLINE_INVALID]
    call = f"{function}(MODEL, ENGINE_ARGUMENTS, {constraint!r}, {texts!r})"
    ran = agent.offline(setup, f"from probes.offline import {function}\nRESULT = {call}")
    if not ran.passed:
        return ran
    if not ran.data:
        return Verdict(Outcome.ABSENT, "LLM.generate takes no constraint in this release")

    free, guided = (answers_in([{"choices": ran.data.get(part)}]) for part in ("free", "guided"))
    if "refusal" in ran.data:
        verdict = Verdict(Outcome.REFUSED, ran.data["refusal"])
    elif "free" in ran.data and rulings.written(texts, free) != texts:
        verdict = Verdict(Outcome.HARNESS_ERROR, "the stand-in could not write with no constraint")
    else:
        fault = rulings.on_pair(_OFFLINE_VALID, _OFFLINE_INVALID, guided)
        verdict = fault or Verdict(Outcome.PASS, f"through {ran.data['interface']}")
    return verdict.noting(field=ran.data["interface"])
