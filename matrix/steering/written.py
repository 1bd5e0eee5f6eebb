"""Ruling on the replies to a raw text, of which nobody has said what it means."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..constraints import (
    Answer,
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
    on_turn,
    quote,
    rule,
)  # fmt: skip
from ..constraints.spelling import SPACED, Style
from ..judges.subschemas import pointer_to
from ..outcomes import Grade, Outcome
from ..util.json_data import loads, members
from .spotting import Spotted, calls_in, without_tags
from .writing import Output, in_pieces

_SORTED = Style(sort=True, plain=True)
_PROSE_AT_END = re.compile(r"[>}\]]([^<>{}\[\]]*)\Z")
_PYTHON_WORDS = {"None": "null", "True": "true", "False": "false"}
_NEED_WHAT_WAS_MEANT = (
    Cause.EXTRA_CALL, Cause.VALUE_ALTERED, Cause.MARKUP_IN_CONTENT, Cause.ANSWER_ALTERED, Cause.REASONING_ALTERED,
)  # fmt: skip
"""Of two replies that differ, these would say that the stream is the wrong one."""


@dataclass(frozen=True)
class Reading:
    """One reply to a text that was written to its end, in a stream of ``piece`` tokens a piece or else whole."""

    request: Request
    text: str
    answer: Answer
    piece: int = 0
    formats: bool = True

    @property
    def format(self) -> Constraint | None:
        """What an answer with no call must keep to."""
        found = self.request.constraint()
        return found if found and found.kind not in (Kind.TOOLS, Kind.UNKNOWN) else None

    def ruled(self) -> Verdict:
        """The ruling on what arrived. A call is held to its schema even if its tool is not strict."""
        carried = self.request.tools if self.answer.calls and self.request.tools else self.request.constraint()
        if carried is None:
            return Verdict(Outcome.PASS)
        verdict = rule(replace(self.request, carried=carried), self.answer, steered=True, formats=self.formats)
        loose = [
            replace(it, shows=Cause.NOT_STRICT)
            for it in verdict.faults
            if it.grade == Grade.UNENFORCED and it.tool and it.tool not in carried.strict and not carried.binds
        ]
        return Verdict.of(loose) if loose else verdict

    def faults(self) -> list[Fault]:
        """What is wrong with it. A parser's fault explains why what arrived is invalid."""
        found = [*self._unread(), *self._mistyped()] or self.ruled().faults
        return self._placed([*found, *self._unindented(), *self._lost_after(), *self._in_envelope()])

    def against(self, whole: Answer) -> list[Fault]:
        """How a stream differs from the reply that was not streamed. White space around the text is no difference."""
        if self.answer.failure:
            return self._placed(self.answer.failure.faults)
        if self._essence(whole) == self._essence(self.answer):
            return self._placed([*self._lost_after(), *self._in_envelope()])
        turn = Turn(whole.calls, whole.text, reasoning=whole.reasoning, written=self.text, piece=self.piece)
        is_readable = all(call.custom or loads(call.arguments) is not None for call in whole.calls)
        named = on_turn(self.request, self.answer, turn).faults if is_readable else ()
        if named and not any(it.cause in _NEED_WHAT_WAS_MEANT for it in named):
            return self._placed(named)
        return self._placed([self._fault(Cause.STREAM_DIFFERS, _difference(whole, self.answer))])

    def _fault(self, cause: Cause, reason: str, tool: str | None = None) -> Fault:
        return Fault(Outcome.GARBLED, self.text, reason=reason, tool=tool, shows=cause)

    def _placed(self, faults: Sequence[Fault]) -> list[Fault]:
        shown: dict[str, Any] = {"written": self.text, "received": self.answer.shown, "piece": self.piece}
        return [replace(fault, streamed=bool(self.piece), **shown) for fault in faults]

    def _in_envelope(self) -> Sequence[Fault]:
        """What is wrong with the ids and the finish reason."""
        return on_turn(self.request, self.answer, Turn(self.answer.calls, written=self.text)).faults

    def _unread(self) -> Iterator[Fault]:
        """The calls and arguments that were written and did not arrive, or else an answer that did not."""
        answer, request, names = self.answer, self.request, list(self.request.offer.tools)
        written = [] if self.format and self.format.judge(answer.text).valid else calls_in(self.text, names)
        is_empty = not answer.calls and not answer.text.strip()
        if written and request.tools and request.tools.tool_choice == ToolChoice.NONE:
            if not any(it.name in answer.text + answer.reasoning for it in written):
                yield self._fault(Cause.CALL_TEXT_DELETED, f"the content is {quote(answer.text)}")
            return
        drafts = len(calls_in(answer.reasoning, names))
        quoted = sum(len(calls_in(str(it), names)) for call in answer.calls for _, it in members(loads(call.arguments)))
        wanted = min(len(written) - drafts - quoted, 1 if request.is_single_call else len(written))
        if len(answer.calls) < wanted:
            left = [it for it in written if it.name in answer.text and not _is_among(it, answer.calls)]
            if left := calls_in(answer.text, names) or left:
                yield self._fault(Cause.CALL_IN_CONTENT, f"the content is {quote(answer.text)}", left[0].name)
            else:
                cause = Cause.CALLS_DROPPED if answer.calls else Cause.CALL_LOST
                yield self._fault(cause, f"the client gets {len(answer.calls)} of {wanted} calls", written[-1].name)
        elif is_empty and written:
            yield self._fault(Cause.CALL_IN_REASONING, "the client gets no call and no content", written[0].name)
        elif is_empty and self.format and answer.reasoning and self.format.judge(answer.reasoning.strip()).valid:
            yield self._fault(Cause.ANSWER_IN_REASONING, "the client gets no content")
        elif is_empty and not answer.reasoning.strip() and self._shows_reasoning and without_tags(self.text).strip():
            yield self._fault(Cause.ANSWER_ALTERED, "the client gets an empty reply")
        elif len(written) == len(answer.calls):
            for meant, call in zip(written, answer.calls, strict=True):
                is_read = loads(call.arguments) is not None and not call.custom
                for key in (key for key in meant.keys if is_read and key not in call.arguments + answer.text):
                    lost = self._fault(Cause.ARGUMENT_LOST, f"/{key} is written, and is missing", call.label)
                    yield replace(lost, pointer=pointer_to([key]))

    @property
    def _shows_reasoning(self) -> bool:
        return self.request.body.get("include_reasoning") is not False

    def _mistyped(self) -> Sequence[Fault]:
        """Arguments that break the schema only because they arrive as strings. The model is not to blame for those."""
        meant = list(map(self._retyped, self.answer.calls))
        if meant == list(self.answer.calls):
            return ()
        return on_turn(self.request, self.answer, Turn(meant, written=self.text)).faults

    def _retyped(self, call: ToolCall) -> ToolCall:
        tool, value = self.request.offer.called_by(call), loads(call.arguments)
        if tool is None or tool.custom or not isinstance(tool.definition, dict):
            return call
        judge = Constraint(Kind.JSON, {**tool.definition, "required": []}).judge
        bare = {
            key: _PYTHON_WORDS.get(it.strip(), it)
            for key, it in members(value)
            if isinstance(it, str) and it in self.text and SPACED.spell(it) not in self.text
        }
        typed = {
            key: loads(text)
            for key, text in bare.items()
            if judge(f"{{{SPACED.spell(key)}: {text}}}").valid and not judge(SPACED.spell({key: value[key]})).valid
        }
        return replace(call, arguments=SPACED.spell(value | typed)) if typed else call

    def _unindented(self) -> Iterator[Fault]:
        """Strings that lose the indent after their tag. One line that stands indented on its own may be mere layout."""
        for call in self.answer.calls:
            for key, value in members(loads(call.arguments)):
                if not isinstance(value, str) or not value[:1].strip() or f">{value}" in self.text:
                    continue
                opening = r">\n?" if "\n" in value.strip() else ">"
                if found := re.search(rf"{opening}((?: {{2}}|\t)[ \t]*{re.escape(value)})\s*<", self.text):
                    reason = f"/{key} is written as {quote(found[1])} and arrives as {quote(value)}"
                    yield replace(self._fault(Cause.SPACE_TRIMMED, reason, call.label), pointer=pointer_to([key]))

    @property
    def _after(self) -> str:
        """The plain text that follows the last call."""
        found = _PROSE_AT_END.search(self.text)
        text = found[1].strip() if found and self.answer.calls else ""
        is_prose = re.search(r"\w", text) and not any(text in call.arguments for call in self.answer.calls)
        is_closed = found and re.search(r"</[^<>]*>\Z|(?:end|call\|)[^<>]*>\Z|[}\]]\Z", self.text[: found.start(1)])
        return text if is_prose and is_closed else ""

    def _lost_after(self) -> Iterator[Fault]:
        if self._after not in self.answer.text:
            yield self._fault(Cause.TEXT_AFTER_LOST, f"{quote(self._after)} does not arrive")

    def _essence(self, answer: Answer) -> tuple[object, ...]:
        texts = answer.text.strip().removesuffix(self._after), answer.reasoning
        return _calls(answer), *("".join(text.split()) if answer.calls else text.strip() for text in texts)


def _is_among(written: Spotted, calls: Sequence[ToolCall]) -> bool:
    return any(call.name == written.name for call in calls)


def _calls(answer: Answer) -> list[tuple[str, str]]:
    """Its calls, however their JSON is spelt."""
    values = (None if call.custom else loads(call.arguments) for call in answer.calls)
    return [
        (call.label, call.arguments if value is None else _SORTED.spell(value))
        for call, value in zip(answer.calls, values, strict=True)
    ]


def _difference(whole: Answer, streamed: Answer) -> str:
    if _calls(whole) != _calls(streamed):
        return f"not streamed the client gets {whole.shown}, and streamed {streamed.shown}"
    what = "text" if whole.text.strip() != streamed.text.strip() else "reasoning"
    one, other = (quote(getattr(it, what)) for it in (whole, streamed))
    return f"not streamed the {what} is {one}, and streamed {other}"


def on_replies(request: Request, text: str, outputs: Mapping[int, Output], *, formats: bool) -> tuple[Verdict, Verdict]:
    """The verdict on a text's replies, by the size of their pieces with 0 first, and what it would be with no fault."""
    whole, *streams = (Reading(in_pieces(request, n), text, it.answers[0], n, formats) for n, it in outputs.items())
    faults = [*whole.faults(), *(fault for stream in streams for fault in stream.against(whole.answer))]
    ruled = whole.ruled()
    if not ruled.outcome.is_verdict:
        return Verdict.of(faults), ruled
    if request.constraint() and not whole.answer.calls and not whole.answer.text:
        return Verdict.of(faults), Doubt.about_silence(whole.answer).verdict()
    return Verdict.of(faults), Verdict(Outcome.PASS, "it arrives the same, streamed or not")
