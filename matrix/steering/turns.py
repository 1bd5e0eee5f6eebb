"""Whole turns of a conversation, as the model's template writes them, and a verdict on each."""

from collections.abc import Sequence
from dataclasses import replace

from ..agent.server import Server
from ..constraints import Cause, Fault, Request, Route, Turn, Verdict, on_turn, quote, rule
from ..constraints.values import leaves
from ..outcomes import Outcome
from ..util.grouping import grouped
from ..util.json_data import items
from .dialect import dialect
from .reasoning import lead_for
from .rendering import ANCHOR, RESULT, anchored, render, results
from .scripts import Intent, Voice
from .template import switches, template_for
from .trips import WHOLE, Trip, travel, verdict_on
from .writing import in_pieces, write_each

_NO_TEMPLATE = Verdict(Outcome.INCONCLUSIVE, "the chat template did not render an answer")


def _unrendered(server: Server, request: Request, seconds: float) -> Verdict | None:
    """How a chat fails with no tools and no constraint, if it does. Only the template reads such a request."""
    if request.offer.tools or request.route != Route.CHAT:
        return None
    plain, own = request.unconstrained(), anchored(items(request.body.get("messages")))
    (prompt,) = render(server, [plain.setting(messages=own) if own else plain.asking(ANCHOR)], seconds)
    if isinstance(prompt, Verdict) and prompt.outcome in (Outcome.REFUSED, Outcome.ERROR):
        return replace(prompt, shows=Cause.TEMPLATE_FAILS)
    return None


def _voice(server: Server, request: Request, intent: Intent, seconds: float) -> Voice | Verdict:
    if not intent.calls:
        template = template_for(server, request, seconds)
        return _unrendered(server, request, seconds) or (template if template and template.frame else _NO_TEMPLATE)
    tools = request.tools
    assert tools and tools.tool_choice
    key = repr(("voice", switches(request), request.body.get("messages"), tools.tool_choice, bool(tools.strict)))
    if key not in server.learnt:
        plain = request.unconstrained().offering(tools)
        lead = lead_for(server, plain, seconds) if tools.binds or not _is_templated(server, plain, seconds) else ""
        found = dialect(
            server, plain, tools.tool_choice, bool(tools.strict), lead if isinstance(lead, str) else "", seconds
        )
        if isinstance(found, Verdict):
            return found
        unknown = "the template writes no calls, and no plain call came back whole in any syntax that we know"
        server.learnt[key] = found.voice if found.proven else Verdict(Outcome.INCONCLUSIVE, unknown)
    voice: Voice | Verdict = server.learnt[key]
    return voice


def _is_templated(server: Server, request: Request, seconds: float) -> bool:
    template = template_for(server, request, seconds)
    return bool(template and template.writes_calls)


def _trips(server: Server, wanted: Sequence[tuple[Request, Intent]], seconds: float) -> list[Trip | Verdict]:
    """A trip for each turn, or why there is none. Those of one voice are rendered together."""
    voices = [_voice(server, request, intent, seconds) for request, intent in wanted]
    found: dict[int, Trip | Verdict] = {}
    for places in grouped(range(len(wanted)), lambda place: id(voices[place])).values():
        voice = voices[places[0]]
        if isinstance(voice, Verdict):
            found |= dict.fromkeys(places, voice)
            continue
        absent = Verdict(Outcome.ABSENT, f"the model has no way to write this, by its {voice.source}")
        for place, script in zip(places, voice.scripts([wanted[place][1] for place in places]), strict=True):
            found[place] = Trip(wanted[place][0], voice, script) if script else absent
    return [found[place] for place in range(len(wanted))]


def _noted(verdict: Verdict, trip: Trip) -> Verdict:
    return verdict.noting(syntax=trip.voice.source.value)


def steer_turns(server: Server, wanted: Sequence[tuple[Request, Intent]], seconds: float) -> list[Verdict]:
    """Write valid turns, whole and in streams. Blocked layout is a fault only of the first that meets it."""
    found = _trips(server, wanted, seconds)
    trips = [it for it in found if isinstance(it, Trip)]
    for trip in trips:
        trip.pieces = (WHOLE, *server.piece_sizes)
    travel(server, trips, seconds)
    verdicts, is_said = [], False
    for it in found:
        verdict = it if isinstance(it, Verdict) else verdict_on(server, it)
        if isinstance(it, Trip) and is_said and it.is_through and not it.failure and verdict.faults:
            verdict = Verdict.of(fault for fault in verdict.faults if fault.cause != Cause.LAYOUT_BLOCKED)
        is_said |= Cause.LAYOUT_BLOCKED in verdict.causes
        verdicts.append(_noted(verdict, it) if isinstance(it, Trip) else verdict)
    return verdicts


def steer_invalid_answer(server: Server, request: Request, valid: str, invalid: str, seconds: float) -> Verdict:
    """After the template's own reasoning, the mask must stop an invalid answer where it lets a valid one through."""
    sound, wrong = _trips(server, [(request, Intent(text=text)) for text in (valid, invalid)], seconds)
    if isinstance(sound, Verdict):
        return sound
    if isinstance(wrong, Verdict):
        return wrong
    travel(server, [sound, wrong], seconds)
    if failure := sound.failure or wrong.failure:
        return failure
    if not sound.is_through:
        return Verdict(Outcome.INCONCLUSIVE, "the valid answer is blocked too")
    if not wrong.is_through:
        return _noted(Verdict(Outcome.PASS), wrong)
    output = wrong.outputs[0]
    waits = server.setup.reasoning_parser and output.notes.mask_by
    cause = Cause.INVALID_TEXT if output.notes.masked else Cause.REASONING_UNENDED if waits else Cause.NO_GRAMMAR
    outcome = Outcome.LEAKS if output.notes.masked else Outcome.IGNORED
    fault = Fault(outcome, invalid, written=output.notes.wrote, received=output.answers[0].shown, shows=cause)
    return _noted(Verdict(outcome, f"the invalid {quote(invalid)} got through", faults=(fault,)), wrong)


def steer_cut(server: Server, request: Request, intent: Intent, tokens: int, seconds: float) -> Verdict:
    """Write a call that is longer than ``tokens``. The client must be able to tell that it is not whole."""
    (trip,) = _trips(server, [(request, intent)], seconds)
    if isinstance(trip, Verdict):
        return trip
    faults: list[Fault] = []
    pieces = (WHOLE, *server.piece_sizes[:1])
    for piece, output in zip(pieces, write_each(server, list(map(trip.job, pieces)), seconds, tokens), strict=True):
        if output.notes.blocked_at is not None or output.notes.completed:
            return Verdict(Outcome.INCONCLUSIVE, "the call could not be written as far as the token limit")
        turn = replace(trip.turn(trip.script, piece, has_reasoning_parser=False), cut=True)
        turn = replace(turn, written=f"the first {tokens} tokens of {quote(turn.written, 160)}")
        if not (failure := output.unserved):
            faults += on_turn(in_pieces(request, piece), output.answers[0], turn).faults
        elif failure.outcome == Outcome.ERROR and output.notes.engine:
            faults.append(replace(turn.fault(Outcome.ERROR, Cause.CUT_FAILS, failure.detail), received=failure.detail))
        else:
            return failure
    brief = (replace(it, text=it.text[:80], received=(it.received or "")[:120]) for it in faults)
    return _noted(Verdict.of(brief), trip)


def steer_under_none(server: Server, request: Request, intent: Intent, seconds: float) -> Verdict:
    """Write a call under ``tool_choice: none``. It must reach the client as text, whatever becomes of its markers."""
    (trip,) = _trips(server, [(request, intent)], seconds)
    if isinstance(trip, Verdict):
        return trip
    barring = request.setting(tool_choice="none")
    trip.request, trip.pieces = barring, (WHOLE, *server.piece_sizes[:1])
    travel(server, [trip], seconds)
    if trip.failure or not trip.is_through:
        return trip.failure or _noted(Verdict(Outcome.PASS, "the mask forbids a call"), trip)
    faults: list[Fault] = []
    for piece, output in zip(trip.pieces, trip.outputs, strict=True):
        sent, answer = replace(in_pieces(barring, piece), carried=barring.tools), output.answers[0]
        turn = Turn(content=trip.written.body, written=output.notes.wrote, piece=piece)
        faults += (replace(it, written=turn.written, received=answer.shown) for it in rule(sent, answer).faults)
        if not answer.calls:
            faults += (it for it in on_turn(sent, answer, turn).faults if it.cause == Cause.CALL_TEXT_DELETED)
    return _noted(Verdict.of(faults), trip)


def steer_history(server: Server, request: Request, intent: Intent, seconds: float) -> Verdict:
    """Send a reply's calls back as they came, with their results. The next prompt must show the model both."""
    (trip,) = _trips(server, [(request, intent)], seconds)
    if isinstance(trip, Verdict):
        return trip
    travel(server, [trip], seconds)
    answer = trip.outputs[0].answers[0] if trip.is_through else None
    if answer is None or len(answer.calls) != len(intent.calls):
        return Verdict(Outcome.INCONCLUSIVE, "the calls did not arrive, so there are none to send back")
    calls = [
        {"id": it.id, "type": "function", "function": {"name": it.name, "arguments": it.arguments}}
        for it in answer.calls
    ]
    said = {"role": "assistant", "content": answer.content, "tool_calls": calls}
    said |= {"reasoning": answer.reasoning} if answer.reasoning else {}
    asked = request.asking(ANCHOR)
    (prompt,) = render(server, [asked.setting(messages=[*asked.body["messages"], said, *results(said)])], seconds)
    if isinstance(prompt, Verdict):
        detail = f"the reply, sent back with its results: {prompt.detail}"
        is_refused = prompt.outcome in (Outcome.REFUSED, Outcome.ERROR)
        return replace(prompt, detail=detail, shows=Cause.TEMPLATE_FAILS if is_refused else None)
    words = [word for call in intent.calls for word in (call.name, *leaves(call.value, keys=False))]
    turn = Turn(answer.calls, written=answer.shown)
    if RESULT not in prompt:
        fault = turn.fault(Outcome.GARBLED, Cause.TEMPLATE_FAILS, "the next prompt lacks the tool's result")
    elif lacking := [word for word in words if isinstance(word, str) and word not in prompt]:
        fault = turn.fault(Outcome.GARBLED, Cause.HISTORY_DROPS_CALL, f"the next prompt lacks {lacking[0]!r}")
    else:
        return _noted(Verdict(Outcome.PASS), trip)
    return _noted(Verdict.of([replace(fault, received=f"the prompt ends {prompt[-200:]!r}")]), trip)
