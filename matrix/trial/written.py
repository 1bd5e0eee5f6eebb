"""``try --model-writes``: one raw text of the user's own, through the mask and the parsers, streamed and not."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..agent import Server
from ..agent.protocol import Order
from ..constraints import (
    Answer,
    Case,
    Cause,
    Constraint,
    Doubt,
    Fault,
    Kind,
    Request,
    ToolCall,
    ToolChoice,
    Turn,
    Verdict,
    on_blocked,
    on_turn,
    quote,
    rule,
)  # fmt: skip
from ..constraints.spelling import SPACED, STYLES, Style
from ..constraints.syntax import Call
from ..errors import UsageError
from ..judges.subschemas import pointer_to
from ..outcomes import Grade, Outcome
from ..schemas.everyday import as_invited
from ..steering import Calls, Delivery, endings, lead_for, steer, steer_calls, write_raw
from ..steering.writing import Output, in_pieces, room_for, write_each
from ..util.json_data import loads, members
from ..util.text import read_text
from .findings import apart_from_rare, with_otherwise
from .search import Effort, piece_sizes
from .spotting import calls_in, without_tags
from .subject import Subject

MAX_BYTES = 16_000
"""With its prompt, a longer text might not fit the small model that stands in."""
_WHOLE = 0
_SORTED = Style(sort=True, plain=True)


def read(path: Path) -> str:
    """The text in a file, less the one line feed that an editor ends it with."""
    return read_text(path, 4 * MAX_BYTES + 4).removesuffix("\n")


def given_to(subjects: Sequence[Subject], text: str) -> list[Subject]:
    """The subjects, with a model that writes the text."""
    if not text.strip():
        raise UsageError("the text for the model to write is empty")
    if len(text.encode(errors="replace")) > MAX_BYTES:
        raise UsageError(f"the text for the model to write is longer than the limit of {MAX_BYTES:,} bytes")
    return [replace(subject, writes=text) for subject in subjects]


def _received(answer: Answer) -> dict[str, Any]:
    calls = [{"name": call.label, "arguments": call.arguments} for call in answer.calls]
    failed = {"error": answer.failure.detail} if answer.failure else {}
    return {
        "content": answer.content,
        "reasoning": answer.reasoning or None,
        "calls": calls,
        "finish": answer.finish,
        **failed,
    }


@dataclass(frozen=True)
class _Reading:
    """One reply to a text that was written to its end."""

    request: Request
    text: str
    answer: Answer
    piece: int
    formats: bool
    masked: bool = False

    def fault(self, cause: Cause, reason: str, tool: str | None = None) -> Fault:
        return Fault(Outcome.GARBLED, self.text, reason=reason, tool=tool, shows=cause)

    @property
    def in_format(self) -> Constraint | None:
        """What an answer with no call must keep to."""
        found = self.request.constraint()
        return found if found and found.kind not in (Kind.TOOLS, Kind.UNKNOWN) else None

    def ruled(self) -> Verdict:
        """The ruling on what arrived. A call is held to its schema even if its tool is not strict."""
        carried = self.request.tools if self.answer.calls and self.request.tools else self.request.constraint()
        if carried is None:
            return Verdict(Outcome.PASS)
        verdict = rule(replace(self.request, carried=carried), self.answer, steered=True, formats=self.formats)
        if self.masked or carried.kind != Kind.TOOLS or carried.binds or not verdict.faults:
            return verdict
        unpromised = (it for it in verdict.faults if it.grade == Grade.UNENFORCED and it.tool not in carried.strict)
        return Verdict.of([replace(it, shows=Cause.NOT_STRICT) for it in unpromised] or verdict.faults)

    def unread(self) -> Iterator[Fault]:
        """The calls that were written and did not arrive, and any other text that was lost whole."""
        answer, request, names = self.answer, self.request, list(self.request.offer.tools)
        is_answer = self.in_format and self.in_format.judge(answer.text).valid
        written = [] if is_answer else calls_in(self.text, names)
        left = calls_in(answer.text, names) or [it for it in written if it.text.strip() in answer.text]
        is_empty = not answer.calls and not answer.text.strip()
        if request.tools and request.tools.tool_choice == ToolChoice.NONE:
            if written and not any(it.name in answer.text + answer.reasoning for it in written):
                yield self.fault(Cause.CALL_TEXT_DELETED, f"the content is {quote(answer.text)}")
            return
        drafts = len(calls_in(answer.reasoning, names))
        quoted = sum(len(calls_in(str(it), names)) for call in answer.calls for _, it in members(loads(call.arguments)))
        wanted = min(len(written) - drafts - quoted, 1 if request.is_single_call else len(written))
        if written and left and len(answer.calls) < wanted:
            yield self.fault(Cause.CALL_IN_CONTENT, f"the content is {quote(answer.text)}", left[0].name)
        elif written and is_empty and drafts == len(written):
            yield self.fault(Cause.CALL_IN_REASONING, "the client gets no call and no content", written[0].name)
        elif len(answer.calls) < wanted:
            cause = Cause.CALLS_DROPPED if answer.calls else Cause.STREAM_LOSES_CALL if self.piece else Cause.CALL_LOST
            yield self.fault(cause, f"{len(answer.calls)} of {wanted} calls arrive", written[-1].name)
        elif is_empty and self.in_format and answer.reasoning and self.in_format.judge(answer.reasoning.strip()).valid:
            yield self.fault(Cause.ANSWER_IN_REASONING, "the client gets the answer as reasoning, and no content")
        elif is_empty and not answer.reasoning.strip() and any(map(str.isalnum, without_tags(self.text))):
            yield self.fault(Cause.ANSWER_ALTERED, "the client gets an empty reply")
        elif len(written) == len(answer.calls):
            for meant, call in zip(written, answer.calls, strict=True):
                for key in (
                    key for key in meant.keys if key not in call.arguments and loads(call.arguments) is not None
                ):
                    lost = self.fault(Cause.ARGUMENT_LOST, f"/{key} is written, and is missing", call.label)
                    yield replace(lost, pointer=pointer_to([key]))

    def mistyped(self) -> Sequence[Fault]:
        """Arguments that break the schema only because they arrive as strings. The model is not to blame for those."""

        def retyped(call: ToolCall) -> ToolCall:
            tool, value = self.request.offer.called_by(call), loads(call.arguments)
            for key, inner in members(value):
                is_bare = isinstance(inner, str) and inner in self.text and SPACED.spell(inner) not in self.text
                if tool and is_bare and (meant := _literal(inner)) is not inner:
                    place = {**tool.definition, "required": []}
                    judge = Constraint(Kind.JSON, place).judge
                    if judge(SPACED.spell({key: meant})).valid and not judge(SPACED.spell({key: inner})).valid:
                        value = {**value, key: meant}
            return call if call.custom or value is None else replace(call, arguments=SPACED.spell(value))

        meant = list(map(retyped, self.answer.calls))
        if all(map(ToolCall.means, meant, self.answer.calls)):
            return ()
        return on_turn(self.request, self.answer, Turn(meant, written=self.text)).faults

    def in_envelope(self) -> list[Fault]:
        """What is wrong with the ids and the finish reason, which takes no knowledge of what was meant."""
        return self.placed(on_turn(self.request, self.answer, Turn(self.answer.calls, written=self.text)).faults)

    def faults(self) -> list[Fault]:
        """What is wrong with it. A parser's fault explains why what arrived is invalid."""
        found = [*self.unread(), *self.mistyped()] or self.ruled().faults
        return self.placed([*found, *self.in_envelope()])

    def against(self, whole: Answer) -> list[Fault]:
        """How a stream differs from the reply that was not streamed. White space around the text is no difference."""
        turn = Turn(whole.calls, whole.text, reasoning=whole.reasoning, written=self.text, piece=self.piece)
        if self.answer.failure:
            return self.placed(self.answer.failure.faults)
        if _essence(whole) == _essence(self.answer):
            return []
        is_readable = all(call.custom or loads(call.arguments) is not None for call in whole.calls)
        named = on_turn(self.request, self.answer, turn).faults if is_readable else ()
        if _essence(whole)[0] == _essence(self.answer)[0] and whole.calls and _is_around(whole, self.answer, self.text):
            named = (self.fault(Cause.TEXT_AFTER_LOST, "only some replies have the text after the call"),)
        elif not named or any(it.cause in _TOLD_FROM_MEANT for it in named):
            named = (
                self.fault(
                    Cause.STREAM_DIFFERS, f"not streamed it is {_told(whole)}, and streamed {_told(self.answer)}"
                ),
            )
        return self.placed(named)

    def placed(self, faults: Sequence[Fault]) -> list[Fault]:
        shown: dict[str, Any] = {"written": self.text, "received": self.answer.shown, "piece": self.piece}
        return [replace(fault, streamed=bool(self.piece), **shown) for fault in faults]


_TOLD_FROM_MEANT = (
    Cause.EXTRA_CALL, Cause.VALUE_ALTERED, Cause.MARKUP_IN_CONTENT, Cause.ANSWER_ALTERED, Cause.ARGUMENTS_NOT_JSON,
    Cause.REASONING_ALTERED, Cause.TEXT_BEFORE_LOST,
)  # fmt: skip
"""These would say that the stream is the one that is wrong, which is not known."""


def _told(answer: Answer) -> str:
    parts = [
        f"the {name} {quote(it)}"
        for name, it in (("reasoning", answer.reasoning), ("content", answer.text))
        if it.strip()
    ]
    return ", ".join([*parts, *([answer.shown] if answer.calls else [])]) or "empty"


def _literal(text: str) -> Any:
    """The value that a text spells in JSON or as one of Python's words, or else the text itself."""
    spelt = {"None": "null", "True": "true", "False": "false"}.get(text.strip(), text.strip())
    return text if (value := loads(spelt)) is None and spelt != "null" else value


def _essence(answer: Answer) -> tuple[object, ...]:
    def arguments(call: ToolCall) -> str:
        return call.arguments if call.custom or (value := loads(call.arguments)) is None else _SORTED.spell(value)

    calls = [(call.label, arguments(call)) for call in answer.calls]
    return calls, *("".join(text.split()) if calls else text.strip() for text in (answer.text, answer.reasoning))


def _is_around(one: Answer, other: Answer, text: str) -> bool:
    """Whether two replies with the same calls differ only in plain text that follows a call."""
    short, long = sorted((one.text.strip(), other.text.strip()), key=len)
    more = long.removeprefix(short).strip()
    is_after = text.rfind(more) > text.find(one.calls[0].name) and more == without_tags(more)
    return long.startswith(short) and is_after and one.reasoning.strip() == other.reasoning.strip()


def _blocked(server: Server, request: Request, text: str, output: Output, effort: Effort) -> Verdict:
    """To stop a text is the mask's job, unless it is valid and no ordinary spelling of it gets through."""
    at = output.notes.block.at if output.notes.block else output.notes.blocked_at or 0
    before = text.encode(errors="replace")[:at].decode(errors="ignore")
    where = f"after {before[-40:]!r}" if before else "at its start"
    stopped = f"the mask stops the text {where}"
    free = request.unconstrained()
    if offer := request.offer.tools if server.setup.auto_tools else None:
        schemas = {name: {"type": "object"} if it.custom else it.definition for name, it in offer.items()}
        free = free.offering(Constraint(Kind.TOOLS, schemas, tool_choice=ToolChoice.AUTO))
    answer = write_raw(server, free, text, effort.timeout, _WHOLE).answers[0]
    if not answer.calls and not answer.text:  # a parser may take all that has no reasoning before it for reasoning
        answer = replace(answer, content=answer.reasoning, reasoning="")
    if answer.failure:
        return Verdict(Outcome.INCONCLUSIVE, f"{stopped}, and with no constraint it fails: {answer.failure.detail}")
    reading = _Reading(request, text, answer, _WHOLE, formats=True)
    if (ruled := reading.ruled()).outcome.is_fault or not (answer.calls or reading.in_format):
        return Verdict(
            Outcome.PASS, f"{stopped}, and it is invalid: {ruled.detail or 'it is no call that can be read'}"
        )
    lead = lead_for(server, request, effort.timeout)
    again = lead if isinstance(lead, Verdict) else _respelt(server, reading, lead, effort)
    if again.faults and again.grade == Grade.BREAKS:
        turn = Turn(answer.calls, answer.text.strip(), reasoning=answer.reasoning.strip(), written=text)
        own = on_blocked(request, turn, at).faults[0]
        fault = own if own.grade == Grade.BREAKS else replace(own, shows=again.faults[0].cause)
        return Verdict.of([fault]) if again.outcome == Outcome.TOO_STRICT else Verdict.of(again.faults)
    if apart_from_rare(again).outcome not in (Outcome.PASS, Outcome.ABSENT):
        return Verdict(Outcome.INCONCLUSIVE, f"{stopped}, and its value was not written in another way: {again.detail}")
    return Verdict(
        Outcome.PASS, f"{stopped}, but allows the same {'calls' if answer.calls else 'value'} in another spelling"
    )


def _respelt(server: Server, reading: _Reading, lead: str, effort: Effort) -> Verdict:
    """How the calls or the value of a valid text fare in their ordinary spellings."""
    request, answer = reading.request.without("stream", "stream_options", *endings.FIELDS), reading.answer
    if tools := [(tool, call) for call in answer.calls if (tool := request.offer.called_by(call))]:
        calls = [
            Call(
                it.full_name,
                it.arguments_for(call.arguments if it.custom else as_invited(it.definition, loads(call.arguments))),
            )
            for it, call in tools
        ]
        return steer_calls(server, request, Calls(calls[0].name, [calls], only_valid=True), effort.timeout, lead=lead)
    constraint, spellings = reading.in_format, [answer.text]
    assert constraint
    if constraint.kind.is_json:
        spellings = list(dict.fromkeys(it.spell(as_invited(constraint.value, loads(answer.text))) for it in STYLES))
    sent = replace(request.limited(room_for(Order(text=lead + max(spellings, key=len)))), carried=constraint)
    return steer(server, Case(constraint, [spellings]), effort.timeout, Delivery(sent, lead=lead))


def _is_cut(request: Request, text: str, output: Output) -> str:
    """Which of the request's own settings ends the text early, if one does."""
    if stop := next((stop for stop in request.stops if stop in text.removesuffix(stop)), None):
        return f"the request's own stop {stop!r} cuts the text short"
    is_short = not output.notes.completed and output.notes.blocked_at is None
    if is_short and output.answers[0].finish == "length":
        return f"the limit of {request.limit} tokens cuts the text short" if request.limit else "the text does not fit"
    return ""


def search(server: Server, request: Request, text: str, effort: Effort) -> Verdict:
    """The verdict on a text. ``data`` has what the request as it stands ``received``, and all the ``replies``."""
    sizes = (_WHOLE, *piece_sizes(server))
    orders = [Order(text=text, call=True, piece=size or 1) for size in sizes]
    wanted = [(Delivery(in_pieces(request, size)), order) for size, order in zip(sizes, orders, strict=True)]
    tokens = min(filter(None, (request.limit, room_for(orders[0]))))
    outputs = dict(zip(sizes, write_each(server, wanted, effort.timeout, tokens), strict=True))
    as_sent = outputs[sizes[1] if request.body.get("stream") else _WHOLE]
    notes = as_sent.notes
    replies = [
        {"stream": bool(size), "piece": size or None, **_received(it.answers[0])} for size, it in outputs.items()
    ]
    is_blocked = notes.blocked_at is not None and notes.masked_out
    if is_blocked and not (as_sent.failure and as_sent.failure.outcome == Outcome.CRASH):
        verdict = _blocked(server, request, text, as_sent, effort)
    elif failure := next((it.unserved for it in (as_sent, *outputs.values()) if it.unserved), None):
        verdict = (
            failure if as_sent.failure else replace(failure, detail=f"streamed or not, one way fails: {failure.detail}")
        )
    elif cut := _is_cut(request, text, as_sent):
        verdict = Doubt.CUT_SHORT.verdict(cut)
    elif not all(it.notes.completed or it.answers[0].stop for it in outputs.values()):
        verdict = Verdict(Outcome.INCONCLUSIVE, "the vocabulary cannot write the text")
    else:
        verdict = _on_replies(request, text, outputs, effort.formats)
    allowed = False if is_blocked else True if notes.completed else None
    return verdict.noting(allowed=allowed, masked=notes.masked, received=_received(as_sent.answers[0]), replies=replies)


def _on_replies(request: Request, text: str, outputs: dict[int, Output], formats: bool) -> Verdict:
    whole, *streams = (
        _Reading(in_pieces(request, n), text, it.answers[0], n, formats, it.notes.masked) for n, it in outputs.items()
    )
    faults = whole.faults()
    for stream in streams:
        faults += stream.against(whole.answer) or stream.in_envelope()
    ruled = whole.ruled()
    if whole.answer.calls or whole.answer.text.strip():
        otherwise = (
            ruled if not ruled.outcome.is_verdict else Verdict(Outcome.PASS, "it arrives the same, streamed or not")
        )
    else:
        otherwise = Doubt.about_silence(whole.answer).verdict() if not faults or not ruled.passed else ruled
    return with_otherwise(Verdict.of(faults), otherwise) if faults else otherwise
