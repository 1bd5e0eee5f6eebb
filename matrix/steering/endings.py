"""What else decides where an output ends, and may work against its constraint: limits, stop strings and tokens."""

from collections.abc import Sequence
from dataclasses import replace

from ..agent.protocol import Order
from ..agent.server import Server
from ..constraints import Doubt, Request, Route, Verdict, quote, rule
from ..constraints.request import STOP_FIELDS
from ..constraints.ruling import is_whole
from ..outcomes import Outcome
from ..util.json_data import items
from .writing import Delivery, Output, room_for, write, write_together

FIELDS = ("min_tokens", *STOP_FIELDS, "stop_token_ids", "ignore_eos")
"""What a request goes without, besides its limit, while its constraint is searched."""
_COMPLETIONS_LIMIT = 16
_MOST_TRIED = 4


def cut_short(server: Server, delivery: Delivery, orders: Sequence[Order], seconds: float) -> Verdict | None:
    """Why a user's request cannot pass as it stands, if its own limit or stops break what is otherwise written whole.

    The shortest text must fit, and no stop string may break any. That is no fault of the server, so it is a doubt.
    """
    request, orders = delivery.request.without("min_tokens"), sorted(orders, key=lambda order: len(order.text))
    if banning := _banning(request, orders):
        return Doubt.ALTERED.verdict(f"the request's own {banning} may leave no valid answer, and was not exercised")
    limit = request.limit
    if request.route == Route.COMPLETIONS and "max_tokens" not in request.body:
        limit = _COMPLETIONS_LIMIT
    stopped = [order for order in orders[1:] if any(stop in order.text for stop in request.stops)]
    for order in (*orders[:1], *stopped[:_MOST_TRIED]):
        tokens = min(limit, room_for(order)) if limit and order is orders[0] else room_for(order)
        (output,) = write(server, replace(delivery, request=request.limited(tokens)), [order], seconds)
        # Some releases fail a call that was cut short.
        is_late = output.notes.engine and not request.body.get("ignore_eos")
        if output.failure and not (is_late and output.failure.outcome in (Outcome.REFUSED, Outcome.ERROR)):
            return output.failure
        is_blocked = output.notes.blocked_at not in (None, len(order.text.encode(errors="replace")))
        if not is_blocked and not all(is_whole(request, answer) for answer in output.answers):
            return _why_cut(request, order, output, limit)
    return None


def _banning(request: Request, orders: Sequence[Order]) -> str | None:
    """A field with which the sampler, which the stand-in replaces, could bar every one of these texts."""
    words = [word for word in items(request.body.get("bad_words")) if isinstance(word, str)]
    if orders and all(any(word in order.text for word in words) for order in orders):
        return "bad_words"
    return "allowed_token_ids" if request.body.get("allowed_token_ids") else None


def _why_cut(request: Request, order: Order, output: Output, limit: int | None) -> Verdict:
    valid, stops = quote(output.target), [stop for stop in request.stops if stop in order.text]
    if stops or (output.answers[0].finished and request.body.get("stop_token_ids")):
        named = f"stop {stops[0]!r}" if stops else "stop_token_ids"
        return Doubt.STOP_STRING.verdict(f"the valid {valid} is cut short by the request's own {named}")
    if output.notes.completed and request.body.get("ignore_eos"):
        return Doubt.CUT_SHORT.verdict(f"with ignore_eos, the valid {valid} does not arrive as it was written")
    if limit and limit < room_for(order):
        return Doubt.CUT_SHORT.verdict(f"the request's limit of {limit} tokens cuts even the valid {valid} short")
    return Doubt.ALTERED.verdict(f"the valid {valid} does not arrive whole for the request as it stands")


def past_its_end(server: Server, delivery: Delivery, text: str, seconds: float) -> Verdict:
    """Write a valid text that is shorter than the request's ``min_tokens``. No token at all may be left after it."""
    request, order = delivery.request, delivery.order(text)
    (output,) = write_together(server, delivery, [order], seconds, request.body["min_tokens"] + len(order.text) + 16)
    answer = output.answers[0]
    if not (output.notes.min_tokens or output.failure):
        return Verdict(Outcome.INCONCLUSIVE, "min_tokens was not exercised: the stand-in cannot run this release's")
    verdict = rule(request, answer, steered=True)
    if output.notes.dead_end and not verdict.passed:
        failed = verdict if verdict.outcome.is_fault else Verdict(Outcome.ERROR, "the output does not finish")
        return replace(failed, detail=f"min_tokens leaves every token masked: {failed.detail}")
    if output.notes.blocked_at == len(order.text.encode()) and not verdict.outcome.is_verdict:
        return Verdict(Outcome.PASS, "the output went on, as its constraint allows")
    return verdict


def stopping_early(server: Server, delivery: Delivery, start: str, token: int, seconds: float) -> Verdict:
    """Write the start of a text and then one of the request's ``stop_token_ids``, which the mask should block."""
    order = Order(text=delivery.lead + start, lead=len(delivery.lead.encode()), stop=token)
    (output,) = write_together(server, delivery, [order], seconds)
    if output.failure:
        return output.failure
    if output.written:
        return Verdict.shown_by(start, Outcome.LEAKS, f"stop token {token} ended the unfinished {quote(start)}")
    if output.notes.blocked_at == len(order.text.encode()):
        return Verdict(Outcome.PASS, f"stop token {token} is blocked until the text is whole")
    return Verdict(Outcome.INCONCLUSIVE, f"{quote(start)} could not be written")
