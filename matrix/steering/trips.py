"""A script's trip through the mask, the detokenizer and the parser, whole and in streams, and what it shows."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ..agent.protocol import Order
from ..agent.server import Server
from ..constraints import Answer, Cause, Fault, Request, ToolCall, Turn, Verdict, on_blocked, on_turn, quote, rule
from ..constraints.syntax import Call
from ..constraints.values import leaves
from ..outcomes import Outcome
from ..util.json_data import loads, members
from .rendering import shared_start
from .scripts import Intent, Script, Source, Voice
from .writing import Delivery, Output, in_pieces, write_each

WHOLE = 0
"""In place of the size of a stream's pieces."""


@dataclass
class Trip:
    """One script under one request, delivered once for each size of ``pieces``. ``travel`` fills in the rest."""

    request: Request
    voice: Voice
    script: Script
    pieces: Sequence[int] = (WHOLE,)
    shortest: bool = False
    marker: str = ""
    """A marker of the syntax that one of its strings holds on purpose."""
    spelling: int = 0
    """Which of the script's bodies was written last."""
    blocks: list[tuple[Script, Output]] = field(default_factory=list)
    """Each form of the script that did not get through."""
    outputs: list[Output] = field(default_factory=list)
    """One for each size of piece, once a form got through. Otherwise only a failure, if there was one."""

    def __post_init__(self) -> None:
        self.written = self.script
        """The form that was written last."""

    @property
    def failure(self) -> Verdict | None:
        """How the server failed one of its requests, if it did."""
        return next((output.unserved for output in self.outputs if output.unserved), None)

    @property
    def is_through(self) -> bool:
        """Whether the model could write it to its end."""
        return bool(self.outputs) and self.outputs[0].notes.completed

    def job(self, piece: int) -> tuple[Delivery, Order]:
        """The request and the order for one delivery."""
        lead, order = self.written.lead, order_for(self.written, shortest=self.shortest, piece=piece)
        return Delivery(in_pieces(self.request, piece), lead=lead), order

    def meant(self, call: Call) -> ToolCall:
        """What the client should receive for a call."""
        return self.request.offer.tools[call.name].call(call.value)

    def turn(self, script: Script, piece: int, *, has_reasoning_parser: bool) -> Turn:
        """What a form of the script should come to. With no reasoning parser, its lead is content by design."""
        intent = script.intent
        return Turn(
            tuple(map(self.meant, intent.calls)),
            content=intent.text if has_reasoning_parser or not script.lead.strip() else None,
            after=intent.after,
            reasoning=script.thought if has_reasoning_parser else None,
            written=script.lead + script.body,
            by_template=self.voice.source == Source.TEMPLATE,
            piece=piece,
            marker=self.marker,
        )

    def go_on(self, output: Output) -> bool:
        """After a block, take the next form that the mask may allow, if there is one."""
        script = self.written
        self.blocks.append((script, output))
        before = _before_block(script, output)
        if output.notes.blocked_at is not None and len(before) < len(script.lead):
            kept = shared_start(before, script.lead) if script.thought and script.thought in before else ""
            self.written = replace(script, lead=kept)
            return True
        intent, bodies = script.intent, (self.script.body, *self.script.others)
        if not intent.calls and script.body != intent.text:
            self.written = replace(script, body=intent.text)
            return True
        barred = tuple(old.text[: len(_before_block(old, it)) + 1] for old, it in self.blocks)
        for spelling in range(self.spelling + 1, len(bodies)):
            if not replace(script, body=bodies[spelling]).text.startswith(barred):
                self.spelling, self.written = spelling, replace(script, body=bodies[spelling])
                return True
        return False


def order_for(script: Script, *, shortest: bool = False, piece: int = WHOLE) -> Order:
    """The order to write a script as a model would, giving way where the mask differs only in white space."""
    lead = len(script.lead.encode())
    return Order(text=script.text, lead=lead, call=True, nudge=True, shortest=shortest, piece=piece or 1)


def _block_at(output: Output) -> int:
    notes = output.notes
    return notes.block.at if notes.block else notes.blocked_at or next((it.at for it in notes.nudges[-1:]), 0)


def _before_block(script: Script, output: Output) -> str:
    return script.text.encode(errors="replace")[: _block_at(output)].decode(errors="ignore")


def _changes_a_value(script: Script, output: Output) -> bool:
    """Whether giving way to the mask took white space out of a string, or put some in."""
    strings = (it for call in script.intent.calls for it in leaves(call.value) if isinstance(it, str))
    spelt = (form for it in strings for form in (it, json.dumps(it, ensure_ascii=False)[1:-1]))
    return bool(output.notes.nudges) and any(it in script.body and it not in output.notes.wrote for it in spelt)


def travel(server: Server, trips: Sequence[Trip], seconds: float) -> None:
    """Write each script until a form of it gets through, and then deliver that form in each other size of piece."""
    waiting = list(trips)
    while waiting:
        outputs, blocked = write_each(server, [trip.job(trip.pieces[0]) for trip in waiting], seconds), []
        for trip, output in zip(waiting, outputs, strict=True):
            is_through = output.notes.completed and not _changes_a_value(trip.written, output)
            if is_through or (output.unserved and output.notes.blocked_at is None):
                trip.outputs.append(output)
            elif trip.go_on(output):
                blocked.append(trip)
            elif output.failure and output.failure.outcome in (Outcome.CRASH, Outcome.TIMEOUT):
                trip.outputs.append(output)
        waiting = blocked
    more = [(trip, piece) for trip in trips if trip.is_through for piece in trip.pieces[1:]]
    for (trip, _), output in zip(more, write_each(server, [it.job(n) for it, n in more], seconds), strict=True):
        trip.outputs.append(output)


def _reads_alike(trip: Trip, answer: Answer) -> bool:
    """Outside JSON, two valid calls may have one text, such as 5 and "5". The parser may give either."""
    intent, offer = trip.script.intent, trip.request.offer
    got = [Call(tool.full_name, loads(call.arguments)) for call in answer.calls if (tool := offer.called_by(call))]
    if len(got) != len(intent.calls):
        return False
    nulls = [[key for key, it in members(call.value) if it is None] for call in intent.calls]
    values = [dict(members(call.value)) for call in got]
    if any(value.get(key) is not None for value, keys in zip(values, nulls, strict=True) for key in keys):
        return False  # whoever writes a null means one
    # Some templates leave a null out, and then the parser has nothing to read.
    filled = [
        trip.meant(replace(call, value=dict.fromkeys(keys) | value)) if keys else sent
        for call, sent, value, keys in zip(got, answer.calls, values, nulls, strict=True)
    ]
    if not rule(replace(trip.request, carried=trip.request.tools), replace(answer, calls=tuple(filled))).passed:
        return False
    (other,) = trip.voice.scripts([Intent(tuple(got), intent.text, intent.after)])
    return other is not None and other.body == trip.script.body


def _differs_in_words(one: Script, other: Script) -> bool:
    return "".join(one.body.split()) != "".join(other.body.split())


def _in_mask(trip: Trip, has_reasoning_parser: bool) -> Iterator[Fault]:
    """What the mask forbade. If the model could go on in another way, that is at most a lesser fault."""

    def at(script: Script, place: int) -> Fault:
        turn = trip.turn(script, WHOLE, has_reasoning_parser=has_reasoning_parser)
        return on_blocked(trip.request, turn, place).faults[0]

    for script, output in trip.blocks:
        fault, is_in_lead = at(script, _block_at(output)), script.lead != trip.written.lead
        if is_in_lead:
            shows = Cause.REASONING_BLOCKED if script.thought and not trip.written.thought else Cause.LAYOUT_BLOCKED
            yield from [replace(fault, shows=shows)] if has_reasoning_parser else ()
        elif not trip.is_through:
            yield replace(fault, shows=Cause.TEMPLATE_BLOCKED) if fault.cause == Cause.PYTHON_BLOCKED else fault
            return
        elif fault.cause == Cause.PYTHON_BLOCKED:
            yield fault
        elif trip.voice.source.is_models and not (script.intent.calls and _differs_in_words(script, trip.written)):
            yield replace(fault, shows=Cause.LAYOUT_BLOCKED)
    if trip.is_through and trip.voice.source.is_models:
        script = trip.written
        for nudge in trip.outputs[0].notes.nudges:
            is_stop = nudge.at >= len((script.lead + script.body).encode(errors="replace"))
            if not is_stop and (has_reasoning_parser or nudge.at >= len(script.lead.encode())):
                fault = at(script, nudge.at)
                shows = fault.cause if fault.cause == Cause.SEPARATOR_BLOCKED else Cause.LAYOUT_BLOCKED
                yield replace(fault, shows=shows, received=f"{trip.outputs[0].answers[0].shown}, if it goes on")


def faults_of(server: Server, trip: Trip) -> list[Fault]:
    """What a trip shows of the mask, and of each reply that the server did not fail."""
    has_parser = bool(server.setup.reasoning_parser)
    faults, alike = list(_in_mask(trip, has_parser)), dict[object, bool]()
    for piece, output in zip(trip.pieces, trip.outputs, strict=False):
        answer, turn = output.answers[0], trip.turn(trip.written, piece, has_reasoning_parser=has_parser)
        if output.notes.completed and not output.unserved:
            turn = replace(turn, written=output.notes.wrote or turn.written)
            found = on_turn(in_pieces(trip.request, piece), answer, turn).faults
            if any(fault.pointer for fault in found):
                if answer.calls not in alike:
                    alike[answer.calls] = _reads_alike(trip, answer)
                found = tuple(fault for fault in found if not (fault.pointer and alike[answer.calls]))
            faults += found
    return faults


def doubt_in(trip: Trip) -> str:
    """Why a trip shows less than it was meant to, if it does."""
    if not trip.outputs and not any(it.notes.masked_out or it.notes.nudges for _, it in trip.blocks):
        return f"the vocabulary cannot write {quote(trip.script.body)}"
    if trip.is_through and not all(output.notes.completed or output.failure for output in trip.outputs):
        return "a text that was written once could not be written again"
    return ""


def verdict_on(server: Server, trip: Trip) -> Verdict:
    """What one trip comes to."""
    if doubt := doubt_in(trip):
        return Verdict(Outcome.INCONCLUSIVE, doubt)
    verdict = Verdict.of(faults_of(server, trip))
    if trip.failure:
        piece = next(piece for piece, it in zip(trip.pieces, trip.outputs, strict=False) if it.unserved)
        detail = f"{'in a stream: ' if piece else ''}{trip.failure.detail}"
        return replace(trip.failure, detail=detail, faults=verdict.faults).noting(written=trip.written.text)
    return verdict
