"""The ways to write reasoning that a server's reasoning parser reads."""

from ..agent.protocol import Order
from ..agent.server import GREETING, Server
from ..constraints import Request
from .scripts import THOUGHT
from .writing import Delivery, Output, write_together


def greet_after(server: Server, request: Request, wanted: list[str], seconds: float) -> list[Output]:
    """Write each lead and then a greeting, with no constraint."""
    free = Delivery(request.unconstrained().without("stream", "stream_options", "include_reasoning"))
    return write_together(server, free, [Order(text=it + GREETING, lead=len(it.encode())) for it in wanted], seconds)


def leads(server: Server, request: Request, seconds: float, thought: str = THOUGHT) -> list[str]:
    """The ways to reason after which, with no constraint, the client gets the thought and the answer apart.

    They are those that open the reasoning, then those for a prompt that has opened it, then not reasoning at all.
    """
    pairs = server.parsers.thinking
    wanted = [*(start + thought + end for start, end in pairs), *(thought + end for _, end in pairs)]
    wanted += [*(f"{start}\n{thought}\n{end}\n\n" for start, end in pairs), ""]  # a grammar may demand this layout
    key = repr((request.unconstrained().without("stream", "stream_options", "include_reasoning"), thought))
    if not server.learnt.get(key):
        answers = (output.answers[0] for output in greet_after(server, request, wanted, seconds))
        server.learnt[key] = [
            lead
            for lead, answer in zip(wanted, answers, strict=True)
            if answer.text == GREETING and answer.reasoning.strip() == (thought.strip() if lead else "")
        ]
    return list(server.learnt[key])
