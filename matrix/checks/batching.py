"""Requests that share a batch: each must get its own mask, or none."""

from collections.abc import Sequence
from typing import Any

from ..agent import Server
from ..agent.protocol import Order, new_order_name
from ..constraints import Case, Request, Route, Verdict
from ..outcomes import Outcome
from ..steering import Delivery, rulings
from ..steering.writing import Output
from .basic import SECONDS

_FREE = "no constraint: any text may come out"
_TOKENS = 56


def together(
    server: Server, cases: Sequence[Case], copies: int, *, preamble: str = "", decoys: bool = False, **fields: Any
) -> tuple[Verdict, list[Output]]:
    """Send a valid and an invalid text of each case, with a free one between, at once and a character at a time.

    Returns the verdict and the constrained outputs, whose notes tell what the scheduler did to them.
    """
    free, wanted = Request(Route.COMPLETIONS).setting(**fields), []
    for case in cases:
        own = server.request(case.constraint).setting(**fields)
        wanted += [(own, case.valid[0][0], True), (free, _FREE, True), (own, case.invalid[0], False)]
    placed = {new_order_name(): one for one in wanted * copies}
    orders = {
        name: Order(text=text, shortest=True, decoys=decoys and request.carried is not None)
        for name, (request, text, _) in placed.items()
    }
    requests = [
        Delivery(request).filled([server.prompt(name, orders[name]) + preamble], _TOKENS)
        for name, (request, _, _) in placed.items()
    ]
    server.warm_up()
    replies, notes = server.send(requests, SECONDS, orders)
    guided = []
    for (name, (request, text, valid)), answers in zip(placed.items(), replies, strict=True):
        output = Output(text, answers, notes[name])
        if fault := rulings.in_batch(request, valid, output):
            return fault, []
        guided += [output] if request.carried is not None else []
    return Verdict(Outcome.PASS, f"{len(placed)} requests at once"), guided
