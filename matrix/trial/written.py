"""``try --model-writes``: one raw text of the user's own, through the mask and the parsers, streamed and not."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..agent import Server
from ..agent.protocol import Order
from ..constraints import Answer, Case, Constraint, Doubt, Kind, Request, ToolChoice, Turn, Verdict, on_blocked
from ..constraints.spelling import STYLES
from ..constraints.syntax import Call
from ..errors import UsageError
from ..outcomes import Grade, Outcome
from ..schemas.everyday import as_invited
from ..steering import Calls, Delivery, endings, lead_for, steer, steer_calls, write_raw
from ..steering.trips import WHOLE
from ..steering.writing import Output, in_pieces, room_for, write_each
from ..steering.written import Reading, on_replies
from ..util.json_data import loads
from ..util.text import read_text
from .findings import apart_from_rare, with_otherwise
from .search import Effort, piece_sizes
from .subject import Subject

MAX_BYTES = 24_000
"""A longer text would hardly fit the context of the small model that stands in."""
_NO_ROOM = re.compile(r"context (?:length|window)|max_model_len", re.IGNORECASE)


def read(path: Path) -> str:
    """The text in a file, less the one line feed that an editor ends it with."""
    return read_text(path).removesuffix("\n")


def given_to(subjects: Sequence[Subject], text: str) -> list[Subject]:
    """The subjects, with a model that writes the text."""
    if not text.strip():
        raise UsageError("the text for the model to write is empty")
    if len(text.encode(errors="replace")) > MAX_BYTES:
        raise UsageError(f"the text for the model to write is longer than the limit of {MAX_BYTES:,} bytes")
    return [replace(subject, writes=text) for subject in subjects]


def _received(answer: Answer) -> dict[str, Any]:
    calls = [{"name": call.label, "arguments": call.arguments} for call in answer.calls]
    found = {"content": answer.content, "reasoning": answer.reasoning or None, "calls": calls, "finish": answer.finish}
    return found | ({"error": answer.failure.detail} if answer.failure else {})


def _unmasked(server: Server, request: Request, text: str, effort: Effort) -> Answer:
    """What the parsers make of a text when nothing constrains it."""
    free, offered = request.unconstrained(), request.offer.tools
    if offered and server.setup.auto_tools:
        schemas = {name: {"type": "object"} if it.custom else it.definition for name, it in offered.items()}
        free = free.offering(Constraint(Kind.TOOLS, schemas, tool_choice=ToolChoice.AUTO))
    answer = write_raw(server, free, text, effort.timeout, WHOLE).answers[0]
    # A parser may take all that has no reasoning before it for reasoning.
    return answer if answer.calls or answer.text else replace(answer, content=answer.reasoning, reasoning="")


def _respelt(server: Server, reading: Reading, effort: Effort) -> Verdict:
    """How the calls or the value of a valid text fare in their ordinary spellings."""
    request, answer = in_pieces(reading.request, WHOLE).without(*endings.FIELDS), reading.answer
    if isinstance(lead := lead_for(server, request, effort.timeout), Verdict):
        return lead
    calls = []
    for call in answer.calls:
        tool = request.offer.called_by(call)
        assert tool
        value = call.arguments if tool.custom else as_invited(tool.definition, loads(call.arguments))
        calls.append(Call(tool.full_name, tool.arguments_for(value)))
    if calls:
        wanted = Calls(calls[0].name, [calls], only_valid=True)
        return steer_calls(
            server, request.limited(room_for(Order(text=lead + reading.text))), wanted, effort.timeout, lead=lead
        )
    constraint, spellings = reading.format, [answer.text]
    assert constraint
    if constraint.kind.is_json:
        spellings = list(dict.fromkeys(it.spell(as_invited(constraint.value, loads(answer.text))) for it in STYLES))
    sent = replace(request.limited(room_for(Order(text=lead + max(spellings, key=len)))), carried=constraint)
    return steer(server, Case(constraint, [spellings]), effort.timeout, Delivery(sent, lead=lead))


def _blocked(server: Server, request: Request, text: str, output: Output, effort: Effort) -> Verdict:
    """To stop a text is the mask's job, unless it is valid and no ordinary spelling of it gets through."""
    at = output.notes.block.at if output.notes.block else output.notes.blocked_at or 0
    before = text.encode(errors="replace")[:at].decode(errors="ignore")
    stopped = f"the mask stops the text {f'after {before[-40:]!r}' if before else 'at its start'}"
    answer = _unmasked(server, request, text, effort)
    if answer.failure:
        return Verdict(Outcome.INCONCLUSIVE, f"{stopped}, and with no constraint it fails: {answer.failure.detail}")
    reading = Reading(request, text, answer)
    if (ruled := reading.ruled()).outcome.is_fault or not (answer.calls or reading.format):
        why = ruled.faults[0].reason if ruled.outcome == Outcome.LEAKS else "it is no call that the parser reads"
        return Verdict(Outcome.PASS, f"{stopped}, as it should: {why}")
    again = _respelt(server, reading, effort) if ruled.passed else ruled
    if again.grade == Grade.BREAKS and again.outcome == Outcome.TOO_STRICT:
        turn = Turn(answer.calls, answer.text.strip(), reasoning=answer.reasoning.strip(), written=text)
        own = on_blocked(request, turn, at).faults[0]
        return Verdict.of([own if own.grade == Grade.BREAKS else replace(own, shows=again.causes[0])])
    if again.grade == Grade.BREAKS:
        return replace(again, data={})
    if apart_from_rare(again).outcome not in (Outcome.PASS, Outcome.ABSENT):
        return Verdict(Outcome.INCONCLUSIVE, f"{stopped}, and whether it should is not known: {again.detail}")
    return Verdict(
        Outcome.PASS, f"{stopped}, but allows the same {'calls' if answer.calls else 'value'} spelt otherwise"
    )


def _cut(request: Request, text: str, output: Output) -> str:
    """Which of the request's own settings ends the text early, if one does."""
    if stop := next((stop for stop in request.stops if stop in text.removesuffix(stop)), None):
        return f"the request's own stop {stop!r} cuts the text short"
    if not output.notes.completed and output.notes.blocked_at is None:
        limit = f"the request's limit of {request.limit} tokens" if request.limit else "the model's context"
        return f"{limit} cuts the text short"
    return ""


def _write(server: Server, request: Request, text: str, sizes: Sequence[int], seconds: float) -> list[Output]:
    """A reply for each size of piece. Room for a token a byte is seldom needed, and may exceed the context."""
    wanted = [(Delivery(in_pieces(request, size)), Order(text=text, call=True, piece=size or 1)) for size in sizes]
    for share in (1, 2, 4):
        tokens = min(filter(None, (request.limit, room_for(wanted[0][1]) // share)))
        if not _lacks_room(outputs := write_each(server, wanted, seconds, tokens)):
            break
    return outputs


def _lacks_room(outputs: Sequence[Output]) -> bool:
    return any(it.failure and _NO_ROOM.search(it.failure.detail) for it in outputs)


def search(server: Server, request: Request, text: str, effort: Effort) -> Verdict:
    """The verdict on a text. ``data`` has what the request as it stands ``received``, and all the ``replies``."""
    sizes = (WHOLE, *piece_sizes(server))
    outputs = dict(zip(sizes, _write(server, request, text, sizes, effort.timeout), strict=True))
    as_sent = outputs[sizes[1] if request.body.get("stream") else WHOLE]
    notes, failure = as_sent.notes, next(filter(None, (it.unserved for it in (as_sent, *outputs.values()))), None)
    is_blocked = notes.blocked_at is not None and notes.masked_out
    if _lacks_room([as_sent]):
        verdict = Verdict(Outcome.INCONCLUSIVE, "the prompt and the text do not fit the model's context")
    elif is_blocked and not (failure and failure.outcome in (Outcome.CRASH, Outcome.TIMEOUT)):
        verdict = _blocked(server, request, text, as_sent, effort)
    elif failure:
        other = "not streamed: " if request.body.get("stream") else "in a stream: "
        verdict = failure if as_sent.unserved else replace(failure, detail=other + failure.detail)
    elif cut := _cut(request, text, as_sent):
        verdict = Doubt.CUT_SHORT.verdict(cut)
    elif not all(it.notes.completed or it.answers[0].stop for it in outputs.values()):
        verdict = Verdict(Outcome.INCONCLUSIVE, "the model could not write the text to its end")
    else:
        found, otherwise = on_replies(request, text, outputs, formats=effort.formats)
        verdict = with_otherwise(found, otherwise) if found.faults else otherwise
    return verdict.noting(
        allowed=False if is_blocked else notes.completed or None,
        masked=notes.masked,
        received=_received(as_sent.answers[0]),
        replies=[{"stream": bool(n), "piece": n or None, **_received(it.answers[0])} for n, it in outputs.items()],
    )
