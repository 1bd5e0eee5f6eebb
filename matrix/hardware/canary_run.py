"""Canaries and validators, put to whichever server a lab is running. Nothing is steered."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import Any

from ..agent.client import Lab, Reply, Verdict
from ..constraints import canaries
from ..constraints.canaries import Canary
from ..live.answers import Answer, read_answer
from ..live.fields import PATHS, asking, carrying, field_for
from ..live.rulings import rule
from ..records import FAILURES, worst

Finding = tuple[str, str | None, Verdict]

KINDS = ("regex", "json", "choice", "gbnf", "lark")
SAMPLES = 3
TIMEOUT = 300
"""A release's first guided request may compile numba functions or a CUDA extension."""

_FLAG = {"type": "boolean"}
_INNER = {"type": "object", "properties": {"ripe": _FLAG}, "required": ["ripe"], "additionalProperties": False}
# These leave the model real choices, so that a mask with a few wrong bits has a chance to show.
_OPEN = {
    "regex": "[0-9]{3}-[a-f]{2}",
    "json": {**_INNER, "properties": {"ripe": _FLAG, "seed": _INNER}, "required": ["ripe", "seed"]},
    "choice": ["red", "green", "blue"],
    "gbnf": 'root ::= "(" item ")"\nitem ::= "a" | "b" | "(" item ")"',
    "lark": 'start: "(" item ")"\nitem: "a" | "b" | "(" item ")"',
}


class CanaryRun:
    """Remembers which field the release reads and which kinds passed, so that a batch holds only those."""

    def __init__(self, lab: Lab, random: Random) -> None:
        self.lab = lab
        self.random = random
        self.family = "guided"
        self.passed: list[str] = []

    def _request(self, endpoint: str, canary: Canary, *, free: bool = False, **more: Any) -> tuple[str, dict[str, Any]]:
        body = {"model": "model", **asking(endpoint, canary.prompt), "max_tokens": canary.max_tokens, "temperature": 0}
        constraint = {} if free else carrying(self._field(canary.kind), canary.constraint)
        return PATHS[endpoint], {**body, **canaries.UNSTALL, **constraint, **more}

    def _field(self, kind: str) -> str:
        return field_for(self.family, kind) or ""

    def _send(self, request: tuple[str, dict[str, Any]]) -> Reply:
        return self.lab.request(*request, timeout=TIMEOUT)

    def choose_field(self) -> None:
        """Ask the cell which fields its release reads."""
        fields = self.lab.call("fields", 120, case={"kind": "regex", "constraint": "a"})
        self.family = "structured_outputs" if "structured_outputs" in fields else "guided"

    def singles(self) -> Iterator[Finding]:
        """Each kind of constraint through each endpoint, alone."""
        for endpoint in ("completions", "chat"):
            # An answer with no constraint is every canary's control: the canary's word cannot be in it.
            unaided = self._send(self._request(endpoint, canaries.plain("regex", self.random), free=True))
            for kind in KINDS:
                canary = canaries.plain(kind, self.random)
                if unaided.failure:
                    found = Verdict("inconclusive", f"a request with no constraint failed: {unaided.failure.detail}")
                else:
                    found = self._single(endpoint, canary, _answer(unaided))
                if found.outcome == "pass" and endpoint == "completions":
                    self.passed.append(kind)
                data = {"field": self._field(kind), "endpoint": endpoint, **found.data}
                variant = f"{kind}/{endpoint}" if canary.probe == "cfg" else endpoint
                yield canary.probe, variant, replace(found, data=data)

    def _single(self, endpoint: str, canary: Canary, unaided: Answer) -> Verdict:
        found = _judge(canary, self._send(self._request(endpoint, canary)), unaided)
        if found.outcome != "pass":
            return found
        wide = replace(canary, constraint=_OPEN[canary.kind], shape=".*", marker=None)
        for _ in range(SAMPLES):
            sample = _judge(wide, self._send(self._request(endpoint, wide, temperature=1)), unaided)
            if sample.outcome in (*FAILURES, "harness-error"):
                return _as_leak(sample) if sample.outcome == "ignored" else sample
        return found

    def batch(self, preamble: str = "") -> Verdict:
        """Constraints of every kind that passed alone, at once, with unconstrained requests between them."""
        if not self.passed:
            return Verdict("inconclusive", "no kind of constraint passed alone")
        flock = [canaries.plain(kind, self.random) for kind in self.passed * 2]
        flock = [replace(canary, prompt=preamble + canary.prompt) for canary in flock]
        requests = [self._request("completions", canary, free=free) for canary in flock for free in (True, False)]
        replies = self.lab.together(requests, timeout=TIMEOUT)
        free, guided = replies[0::2], replies[1::2]
        found = [
            _judge(canary, reply, _answer(other)) for canary, reply, other in zip(flock, guided, free, strict=True)
        ]
        found += [_judge_free(reply, flock) for reply in free]
        outcome = worst(item.outcome for item in found)
        chosen = next(item for item in found if item.outcome == outcome)
        count = sum(item.outcome == outcome for item in found)
        detail = "" if outcome == "pass" else f"{count} of {len(found)} requests: {chosen.detail}"
        return replace(chosen, detail=detail, data={**chosen.data, "kinds": self.passed, "requests": len(found)})


def _answer(reply: Reply) -> Answer:
    return (
        Answer(reply.status, problem=reply.failure.detail or "failed")
        if reply.failure
        else read_answer(200, reply.body)
    )


def _judge(canary: Canary, reply: Reply, unaided: Answer) -> Verdict:
    if reply.failure:
        return reply.failure
    ruling = rule(canary, _answer(reply), lambda: unaided)
    name = "counterexample" if ruling.outcome in ("leaks", "ignored") else "output"
    return Verdict(ruling.outcome, ruling.detail, {"constraint": canary.constraint, name: ruling.output or ""})


def _as_leak(sample: Verdict) -> Verdict:
    return replace(sample, outcome="leaks", detail="the canary held, but a sampled text breaks its constraint")


def _judge_free(reply: Reply, flock: Sequence[Canary]) -> Verdict:
    text = _answer(reply).text
    if any(canary.marker and canary.marker in text for canary in flock):
        return Verdict("too-strict", "a request with no constraint was given another's mask", {"counterexample": text})
    return reply.failure or Verdict("pass")
