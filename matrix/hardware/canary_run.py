"""Canaries and validators, put to whichever server a cell is running. Nothing is steered."""

from collections.abc import Iterator
from dataclasses import replace
from random import Random

from ..agent import Server
from ..constraints import Answer, Constraint, Kind, Request, Route, Verdict, canaries
from ..constraints.canaries import Canary
from ..constraints.ruling import on_free_answer
from ..outcomes import Outcome, worst

Finding = tuple[str, str | None, Verdict]

SAMPLES = 3
TIMEOUT = 300
"""A release's first guided request may compile numba functions or a CUDA extension."""

_FLAG = {"type": "boolean"}
_INNER = {"type": "object", "properties": {"ripe": _FLAG}, "required": ["ripe"], "additionalProperties": False}
# These leave the model real choices, so that a mask with a few wrong bits has a chance to show.
_OPEN = {
    Kind.REGEX: "[0-9]{3}-[a-f]{2}",
    Kind.JSON: {**_INNER, "properties": {"ripe": _FLAG, "seed": _INNER}, "required": ["ripe", "seed"]},
    Kind.CHOICE: ["red", "green", "blue"],
    Kind.GBNF: 'root ::= "(" item ")"\nitem ::= "a" | "b" | "(" item ")"',
    Kind.LARK: 'start: "(" item ")"\nitem: "a" | "b" | "(" item ")"',
}


def _request(server: Server, route: Route, canary: Canary) -> Request:
    request = server.request(canary.constraint, route).asking(canary.prompt).limited(canary.max_tokens)
    return request.setting(temperature=0, **canaries.UNSTALL)


class CanaryRun:
    """Remembers which kinds passed, so that a batch holds only those."""

    def __init__(self, random: Random) -> None:
        self.random = random
        self.passed: list[Kind] = []

    def singles(self, server: Server) -> Iterator[Finding]:
        """Each kind of constraint through each route, alone."""
        for route in (Route.COMPLETIONS, Route.CHAT):
            # An answer with no constraint is every canary's control: the canary's word cannot be in it.
            free = _request(server, route, canaries.plain(Kind.REGEX, self.random)).unconstrained()
            unaided = server.answer(free, TIMEOUT)
            for kind in _OPEN:
                if unaided.failure:
                    detail = f"a request with no constraint failed: {unaided.failure.detail}"
                    found = Verdict(Outcome.INCONCLUSIVE, detail)
                else:
                    found = _single(server, route, canaries.plain(kind, self.random), unaided)
                if found.passed and route == Route.COMPLETIONS:
                    self.passed.append(kind)
                variant = f"{kind}/{route}" if kind.is_grammar else route.value
                yield kind.probe, variant, found.noting(field=server.agent.family.usual_field(kind), endpoint=route)

    def batch(self, server: Server, preamble: str = "") -> Verdict:
        """Constraints of every kind that passed alone, at once, with unconstrained requests between them."""
        if not self.passed:
            return Verdict(Outcome.INCONCLUSIVE, "no kind of constraint passed alone")
        flock = [canaries.plain(kind, self.random) for kind in self.passed * 2]
        flock = [replace(canary, prompt=preamble + canary.prompt) for canary in flock]
        requests = [_request(server, Route.COMPLETIONS, canary) for canary in flock]
        replies, _ = server.send([one for request in requests for one in (request.unconstrained(), request)], TIMEOUT)
        free, guided = ([answers[0] for answers in replies[start::2]] for start in (0, 1))
        found = [_weighed(*each) for each in zip(flock, guided, free, strict=True)]
        found += [on_free_answer(answer, (canary.marker for canary in flock)) for answer in free]
        outcome = worst(item.outcome for item in found)
        chosen = next(item for item in found if item.outcome == outcome)
        count = sum(item.outcome == outcome for item in found)
        detail = "" if outcome == Outcome.PASS else f"{count} of {len(found)} requests: {chosen.detail}"
        return replace(chosen, detail=detail).noting(kinds=self.passed, requests=len(found))


def _single(server: Server, route: Route, canary: Canary, unaided: Answer) -> Verdict:
    found = _weighed(canary, server.answer(_request(server, route, canary), TIMEOUT), unaided)
    kind = canary.constraint.kind
    wide = replace(canary, constraint=Constraint(kind, _OPEN[kind]), shape=".*", marker=None, is_applied=True)
    for _ in range(SAMPLES if found.passed else 0):
        sample = _weighed(wide, server.answer(_request(server, route, wide).setting(temperature=1), TIMEOUT), unaided)
        if sample.outcome.is_fault:
            return sample
    return found


def _weighed(canary: Canary, answer: Answer, unaided: Answer) -> Verdict:
    verdict = canary.weigh(answer, lambda: unaided)
    if answer.failure:
        return verdict
    return replace(
        verdict, data={"constraint": canary.constraint.value} | ({} if verdict.faults else {"output": answer.text})
    )
