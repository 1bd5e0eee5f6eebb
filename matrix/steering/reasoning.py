"""What a model writes before its answer to a request."""

from dataclasses import replace

from ..agent.protocol import Order
from ..agent.server import GREETING, Server
from ..constraints import Cause, Fault, Request, Route, Turn, Verdict, on_turn, quote
from ..outcomes import Grade, Outcome
from .leads import greet_after, leads
from .scripts import THOUGHT
from .template import template_for
from .writing import Delivery, in_pieces, wander, write_together

_WALK_TOKENS = 64


def _templated(server: Server, request: Request, seconds: float) -> list[str] | Verdict:
    """The template's own reasoning, with and without its last white space, or the fault if the parser misreads it."""
    template = template_for(server, request, seconds)
    if not (template and template.frame and template.writes_reasoning):
        return []
    wanted = list(dict.fromkeys([template.frame[0].rstrip(), template.frame[0]]))
    answers = [output.answers[0] for output in greet_after(server, request, wanted, seconds)]
    turn = Turn(content=GREETING, reasoning=THOUGHT, written=wanted[-1] + GREETING, by_template=True)
    verdict = on_turn(in_pieces(request.unconstrained(), 0), answers[-1], turn)
    if verdict.outcome == Outcome.GARBLED and verdict.grade == Grade.BREAKS:
        return verdict.noting(notes=[template.source.caveat])
    return [lead for lead, answer in zip(wanted, answers, strict=True) if answer.text == GREETING]


def _unmasked(server: Server, request: Request, among: list[str], seconds: float) -> str | None:
    """The first lead that the request's mask leaves alone."""
    orders = [Order(text=lead, lead=len(lead.encode())) for lead in among]
    for order, output in zip(orders, write_together(server, Delivery(request), orders, seconds), strict=True):
        if output.notes.blocked_at is None or output.notes.blocked_at >= order.lead:
            return order.text
    return None


def _unreasoned(server: Server, request: Request, seconds: float) -> str | Verdict:
    """With no reasoning, the parser must still take what the mask allows for the answer."""
    (output,) = wander(server, Delivery(request), [0], _WALK_TOKENS, seconds)
    answer = output.answers[0]
    if not answer.reasoning.strip() or answer.text or answer.calls:
        return ""
    reason = f"the mask allows no reasoning, and the answer arrives as the reasoning {quote(answer.reasoning)}"
    fault = Fault(Outcome.GARBLED, answer.reasoning, reason=reason, shows=Cause.ANSWER_IN_REASONING)
    return Verdict.of([replace(fault, written=answer.reasoning, received=answer.shown)])


def lead_for(server: Server, request: Request, seconds: float) -> str | Verdict:
    """What a model would write before its answer to a request, or why there is no answer to judge."""
    if not server.setup.reasoning_parser:
        return ""
    if request.route == Route.COMPLETIONS:  # no parser reads the reply, but the mask still waits for the reasoning
        return Verdict(
            Outcome.INCONCLUSIVE, "a reasoning parser holds the constraint back, and this route has no reasoning"
        )
    own = _templated(server, request, seconds)
    if isinstance(own, Verdict):
        return own
    if (lead := _unmasked(server, request, own, seconds)) is not None:
        return lead
    if not (found := [*own, *leads(server, request, seconds)]):
        return Verdict(Outcome.INCONCLUSIVE, "no way was found to write reasoning that the reasoning parser reads")
    if (lead := _unmasked(server, request, [it for it in found if it and it not in own], seconds)) is not None:
        return lead
    return _unreasoned(server, request, seconds) if any(found) else ""
