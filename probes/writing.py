"""Having the stand-in write under a case's constraint, and collecting what came out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from . import bodies
from .client import Reply
from .exchange import UNMARKED
from .server import Server
from .verdict import Verdict

STRAY_TOKENS = 16
"""How many tokens an output that had to leave its target gets in which to finish."""


@dataclass
class Attempt:
    """One order, the reply that carried its output, and the stand-in's notes."""

    order: dict[str, Any]
    reply: Reply
    choices: range
    notes: dict[str, Any]

    @property
    def text(self) -> str:
        """The first output."""
        return self.reply.texts[self.choices[0]]

    @property
    def finished(self) -> bool:
        """Whether the first output ended by itself."""
        return self.reply.failure is None and self.reply.stopped(self.choices[0])

    @property
    def written(self) -> bool:
        """Whether the wanted text came out whole, and stopped, in every choice."""
        reply, wanted = self.reply, self.order.get("expect", self.order["text"])
        return (
            reply.failure is None
            and bool(self.notes.get("completed"))
            and all(reply.stopped(i) and (reply.texts[i] == wanted or reply.tools[i]) for i in self.choices)
        )


def steer(text: str, *, shortest: bool = False) -> dict[str, Any]:
    """The order to write a text."""
    return {"mode": "steer", "text": text, "shortest": shortest, "max_tokens": len(text.encode(errors="replace")) + 2}


class Writer:
    """Sends one case's orders to a server."""

    def __init__(self, server: Server, case: Mapping[str, Any], endpoint: str, seconds: float) -> None:
        self.server, self.case, self.endpoint, self.seconds = server, case, endpoint, seconds
        self.replay: Mapping[str, Any] | None = case.get("request")
        # V0 shares one logits processor among a request's prompts, so a batch there would test something else.
        self.batches = server.engine == "V1" and self._takes_lists() and server.setup["backend"] != "guiderail"

    def _takes_lists(self) -> bool:
        return self.endpoint == "completions" and not self.replay and not self.case.get("extra")

    def request(self, names: Sequence[str], max_tokens: int, *, constrained: bool) -> tuple[str, dict[str, Any]]:
        """The path and body for some orders."""
        if self.replay:
            return self.replay["path"], bodies.replayed(self.replay["body"], constrained=constrained)
        prompts = [self.case.get("prompt", "") + self.server.job.exchange.prompt(name) for name in names]
        body = bodies.plain(self.endpoint, prompts[0] if len(prompts) == 1 else prompts, max_tokens)
        fields = bodies.constraint_fields(self.case)[1] if constrained else {}
        return bodies.PATHS[self.endpoint], {**body, **self.case.get("extra", {}), **fields}

    def _send(self, orders: Sequence[dict[str, Any]], *, constrained: bool) -> list[Attempt]:
        if constrained:
            self.server.warm_up()
        exchange, as_first = self.server.job.exchange, not self.case.get("in_order")
        names = [exchange.place({**order, "as_first": as_first}, UNMARKED if self.replay else None) for order in orders]
        max_tokens = max(order["max_tokens"] for order in orders) + STRAY_TOKENS
        request = self.request(names, max_tokens, constrained=constrained)
        reply = self.server.send([request], self.seconds * (1 + len(orders) // 8))[0]
        each = len(reply.texts) // len(orders)
        if reply.failure is None and (not each or each * len(orders) != len(reply.texts)):
            reply.failure = Verdict("error", f"{len(orders)} prompts got {len(reply.texts)} choices")
        return [
            Attempt(order, reply, range(index * each, (index + 1) * each), exchange.collect(name))
            for index, (order, name) in enumerate(zip(orders, names))
        ]

    def write(self, orders: Sequence[dict[str, Any]], *, constrained: bool = True) -> list[Attempt]:
        """Carry out orders, in batches where that changes nothing. Stops at the first failure."""
        size = 16 if self.batches or (not constrained and self._takes_lists()) else 1
        attempts: list[Attempt] = []
        for start in range(0, len(orders), size):
            attempts += self._send(orders[start : start + size], constrained=constrained)
            if attempts[-1].reply.failure:
                break
        return attempts
