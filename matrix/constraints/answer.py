"""What a client receives, from any route, streamed or not."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..outcomes import Outcome
from ..util.json_data import dig, first_text, items, loads
from .values import differences
from .verdict import Verdict, quote

_ENDINGS = ("stop", "tool_calls", "eos", "eos_token", "stop_sequence", "completed", "end_turn", "tool_use")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_TOO_LONG = re.compile(r"context (?:length|window)|max_model_len|max_(?:completion_)?tokens.{0,40}too large", re.I)
_GAVE_UP = re.compile(r"timed out|time limit|took too long|timeout", re.IGNORECASE)


@dataclass(frozen=True)
class ToolCall:
    """One call, with its arguments as JSON text, or with the plain input of a ``custom`` tool."""

    name: str
    arguments: str
    namespace: str = ""
    custom: bool = False
    id: str | None = field(default=None, compare=False)
    """What its result must refer to. Empty if the reply gave none, and None if it was not read from a reply."""

    @property
    def label(self) -> str:
        """What was called, for a person."""
        return f"{self.namespace}.{self.name}" if self.namespace else self.name

    def means(self, other: "ToolCall") -> bool:
        """Whether two calls differ at most in how their JSON is spelt."""
        if self.custom or replace(self, arguments=other.arguments) != other:
            return self == other
        return not any(differences(loads(self.arguments), loads(other.arguments)))


@dataclass(frozen=True)
class Answer:
    """One choice of a reply. ``status`` is 0 when nothing came back."""

    status: int = 200
    content: str | None = None
    finish: str | None = None
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    stop: str | None = None
    """The stop string that ended it. Empty if the server says that none did, and None if it does not say."""
    failure: Verdict | None = None
    """Set unless the model wrote something, or ran out of tokens trying."""
    refusal: str = ""
    """What the model said in place of an answer, where the API keeps that apart."""

    @classmethod
    def failed(cls, status: int, outcome: Outcome, detail: str) -> "Answer":
        """A reply with no output."""
        return cls(status, failure=Verdict(outcome, detail))

    @property
    def text(self) -> str:
        """The content, if there is any."""
        return self.content or ""

    @property
    def output(self) -> str:
        """What a constraint applies to: the first call's arguments, or else the content."""
        return self.calls[0].arguments if self.calls else self.text

    @property
    def shown(self) -> str:
        """What the client got, for a person."""
        calls = ", ".join(f"{call.label}({call.arguments})" for call in self.calls)
        text = f"the text {quote(self.text)}" if self.text else "no text"
        return calls or f"no call, {text}, finish reason {self.finish}"

    @property
    def finished(self) -> bool:
        """Whether the model ended the text by itself."""
        return self.finish in _ENDINGS

    @property
    def after_thinking(self) -> str:
        """The text after any block of thinking that the server left in it."""
        _, closed, rest = self.text.rpartition("</think>")
        return rest if closed or not rest.lstrip().startswith("<think>") else ""

    @property
    def stalled(self) -> bool:
        """Whether the tokens ran out on white space, which a model repeats when the mask forbids what it wanted."""
        return self.finish == "length" and bool(self.text.strip()) and self.text[-8:].isspace()

    @property
    def still_thinking(self) -> bool:
        """Whether the tokens ran out before the answer was through, having gone on reasoning."""
        hidden = bool(self.reasoning) or self.after_thinking != self.text or not self.output
        return self.finish == "length" and hidden


def gave_up_compiling(message: str) -> bool:
    """Whether vLLM says that a constraint took too long to compile."""
    return _GAVE_UP.search(message[:200]) is not None and "compil" in message.lower()


def _error(status: int, raw: Any, body: str) -> Answer:
    said = first_text(dig(raw, "error", "message"), dig(raw, "message"), dig(raw, "error"), dig(raw, "detail"), body)
    if status in (400, 422, 500) and gave_up_compiling(said):
        outcome = Outcome.TIMEOUT
    elif status in (400, 422) and not _TOO_LONG.search(said):
        outcome = Outcome.REFUSED
    else:
        # A proxy sends 502 to 504 for reasons of its own, so they blame no constraint.
        outcome = Outcome.ERROR if status >= 500 and status not in (502, 503, 504) else Outcome.INCONCLUSIVE
    return Answer.failed(status, outcome, f"HTTP {status}: {said.strip() or 'no message'}")


def _text(value: Any) -> str | None:
    """A string, or a list of parts with text, as one string."""
    if isinstance(value, list):
        return "".join(first_text(dig(part, "text")) for part in value)
    return value if isinstance(value, str) else None


def _joined(values: Iterable[Any]) -> str | None:
    texts = [text for text in map(_text, values) if text is not None]
    return "".join(texts) if texts else None


def _call(pieces: Sequence[Any]) -> ToolCall:
    custom = any(dig(piece, "input") is not None for piece in pieces)
    given = [value for piece in pieces if (value := dig(piece, "input" if custom else "arguments")) is not None]
    arguments = "".join(value if isinstance(value, str) else json.dumps(value) for value in given)
    name, namespace = (first_text(*(dig(piece, key) for piece in pieces)) for key in ("name", "namespace"))
    return ToolCall(name, arguments, namespace, custom)


def _by_index(lists: Iterable[Any]) -> list[list[Any]]:
    """The pieces of each choice or call, which a stream spreads over its chunks."""
    pieces: dict[int, list[Any]] = {}
    for listed in lists:
        for place, piece in enumerate(items(listed)):
            if isinstance(piece, dict):
                pieces.setdefault(piece["index"] if type(piece.get("index")) is int else place, []).append(piece)
    return [pieces[index] for index in sorted(pieces)]


def _from_choice(pieces: Sequence[Any]) -> Answer:
    messages = [piece.get("message") or piece.get("delta") for piece in pieces]
    content = _joined(dig(message, "content") for message in messages)
    stop = pieces[-1].get("stop_reason", 0)
    return Answer(
        content=_joined(piece.get("text") for piece in pieces) if content is None else content,
        finish=first_text(*(piece.get("finish_reason") for piece in reversed(pieces))) or None,
        reasoning="".join(first_text(dig(it, "reasoning"), dig(it, "reasoning_content")) for it in messages),
        calls=tuple(
            _call([piece.get("function") or piece.get("custom") for piece in call])
            for call in _by_index(dig(message, "tool_calls") for message in messages)
        ),
        stop="" if stop is None else first_text(stop) or None,
        refusal=_joined(dig(message, "refusal") for message in messages) or "",
    )


def _from_response(response: dict[str, Any]) -> Answer:
    def of_type(*kinds: str) -> list[Any]:
        return [item for item in response["output"] if dig(item, "type") in kinds]

    status = first_text(response.get("status"))
    filtered = dig(response, "incomplete_details", "reason") == "content_filter"
    parts = [part for item in of_type("message") for part in items(item.get("content"))]
    return Answer(
        content=_joined(item.get("content") for item in of_type("message")),
        finish={"incomplete": "content_filter" if filtered else "length", "failed": "error"}.get(
            status, status or None
        ),
        reasoning="".join(_text(item.get("content") or item.get("summary")) or " " for item in of_type("reasoning")),
        calls=tuple(_call([item]) for item in of_type("function_call", "custom_tool_call")),
        refusal=_joined(dig(part, "refusal") for part in parts) or "",
    )


def _from_message(documents: Sequence[Any]) -> Answer:
    """A reply of the Messages API: whole, or as the events that start and extend each block."""
    blocks: dict[object, list[Any]] = {place: [it] for place, it in enumerate(items(dig(documents[0], "content")))}
    for event in documents:
        if dig(event, "type") in ("content_block_start", "content_block_delta"):
            blocks.setdefault(repr(event.get("index")), []).append(event.get("content_block") or event.get("delta"))

    def joined(name: str, among: Iterable[list[Any]]) -> str | None:
        return _joined(dig(piece, name) for pieces in among for piece in pieces)

    uses = [pieces for pieces in blocks.values() if dig(pieces[0], "type") == "tool_use"]
    reason, stop = (
        first_text(*(dig(it, key) or dig(it, "delta", key) for it in documents))
        for key in ("stop_reason", "stop_sequence")
    )
    return Answer(
        content=joined("text", blocks.values()),
        finish="length" if reason == "max_tokens" else reason or None,
        reasoning=joined("thinking", blocks.values()) or "",
        calls=tuple(
            _call([{"name": use[0].get("name"), "arguments": joined("partial_json", [use]) or use[0].get("input")}])
            for use in uses
        ),
        stop=stop or None,
    )


def answers_in(documents: Sequence[Any]) -> list[Answer]:
    """The answers in one reply's JSON: the whole of it, or each chunk of its stream. A failure stands alone."""
    documents = [dig(it, "response") if dig(it, "type") in _LAST_EVENTS else it for it in documents]
    for document in documents:
        if dig(document, "error") or dig(document, "object") == "error":  # a stream reports errors inside a 200
            code = dig(document, "error", "code") or dig(document, "code")
            return [_error(code if type(code) is int and code >= 400 else 500, document, json.dumps(document))]
    answers = [_from_response(it) for it in documents if isinstance(dig(it, "output"), list)][-1:]
    if documents and dig(documents[0], "type") in ("message", "message_start"):
        answers = [_from_message(documents)]
    answers = answers or [_from_choice(pieces) for pieces in _by_index(dig(it, "choices") for it in documents)]
    for answer in answers:
        if answer.finish == "error":
            return [Answer.failed(500, Outcome.ERROR, "the request ended with finish_reason 'error'")]
        if not answer.finished and answer.finish not in (None, "length"):
            detail = f"the server cut the answer short with finish_reason {answer.finish!r}"
            return [Answer.failed(200, Outcome.INCONCLUSIVE, detail)]
    return answers


def read_answers(status: int, body: str) -> list[Answer]:
    """Each choice of an HTTP reply, or else its one failure."""
    if status != 200:
        return [_error(status, loads(body), body)]
    documents = [body]
    if body.lstrip().startswith(("data:", "event:", ":")):
        documents = [line[5:] for line in body.split("\n") if line.startswith("data:")]
    unreadable = f"HTTP 200, but not a completion: {body.strip() or 'no body'}"
    return answers_in(list(map(loads, documents))) or [Answer.failed(200, Outcome.INCONCLUSIVE, unreadable)]
