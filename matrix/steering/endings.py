"""What else decides where an output ends, and may work against its constraint: ``min_tokens`` and stop tokens."""

from dataclasses import replace

from ..agent.protocol import Order
from ..agent.server import Server
from ..constraints import Verdict, quote, rule
from ..outcomes import Outcome
from .writing import Delivery, write_together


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
