"""From an HTTP reply to the answers in it. The official clients do the reading, and put streams together."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..outcomes import Outcome
from ..util.grouping import grouped
from ..util.json_data import dig, first_text, items, loads
from . import clients
from .answer import Answer, ToolCall
from .causes import Cause
from .verdict import Fault, Verdict, quote

_TOO_LONG = re.compile(r"context (?:length|window)|max_model_len|max_(?:completion_)?tokens.{0,40}too large", re.I)
_GAVE_UP = re.compile(r"timed out|time limit|took too long|timeout", re.IGNORECASE)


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


def _of_type(parts: Any, *kinds: str) -> list[dict[str, Any]]:
    return [part for part in items(parts) if dig(part, "type") in kinds]


def _call(fields: Any, call_id: Any) -> ToolCall:
    custom = dig(fields, "input") is not None
    given = dig(fields, "input" if custom else "arguments")
    arguments = "" if given is None else given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
    name, namespace = (first_text(dig(fields, key)) for key in ("name", "namespace"))
    return ToolCall(name, arguments, namespace, custom, first_text(call_id))


def _from_choice(choice: dict[str, Any]) -> Answer:
    message, stop = choice.get("message"), choice.get("stop_reason", 0)
    calls = (call for call in items(dig(message, "tool_calls")) if isinstance(call, dict))
    content = _text(dig(message, "content"))
    return Answer(
        content=_text(choice.get("text")) if content is None else content,
        finish=first_text(choice.get("finish_reason")) or None,
        reasoning=first_text(dig(message, "reasoning"), dig(message, "reasoning_content")),
        calls=tuple(_call(call.get("function") or call.get("custom"), call.get("id")) for call in calls),
        stop="" if stop is None else first_text(stop) or None,
        refusal=first_text(dig(message, "refusal")),
    )


def _from_response(response: dict[str, Any]) -> Answer:
    status, output = first_text(response.get("status")), response.get("output")
    filtered = dig(response, "incomplete_details", "reason") == "content_filter"
    finish = {"incomplete": "content_filter" if filtered else "length", "failed": "error"}.get(status, status or None)
    contents = [item.get("content") for item in _of_type(output, "message")]
    return Answer(
        content=_joined(contents),
        finish=finish,
        reasoning="".join(_text(it.get("content") or it.get("summary")) or " " for it in _of_type(output, "reasoning")),
        calls=tuple(_call(it, it.get("call_id")) for it in _of_type(output, "function_call", "custom_tool_call")),
        refusal=_joined(dig(part, "refusal") for content in contents for part in items(content)) or "",
    )


def _from_message(message: dict[str, Any]) -> Answer:
    blocks, reason = items(message.get("content")), first_text(message.get("stop_reason"))
    uses = _of_type(blocks, "tool_use")
    return Answer(
        content=_joined(dig(block, "text") for block in blocks),
        finish="length" if reason == "max_tokens" else reason or None,
        reasoning=_joined(dig(block, "thinking") for block in blocks) or "",
        calls=tuple(_call({"name": it.get("name"), "arguments": it.get("input")}, it.get("id")) for it in uses),
        stop=first_text(message.get("stop_sequence")) or None,
    )


def _garbled(cause: Cause, reason: str, call: ToolCall | None = None) -> Fault:
    text, tool = (call.arguments, call.label) if call else ("", None)
    return Fault(Outcome.GARBLED, text, reason=reason, tool=tool, streamed=True, shows=cause)


def _failing(answer: Answer, faults: Iterable[Fault]) -> Answer:
    verdict = Verdict.of(replace(fault, received=answer.shown) for fault in faults)
    return answer if verdict.passed else replace(answer, failure=verdict)


def _by_index(parts: Iterable[Any]) -> list[list[Any]]:
    """The pieces of each choice or call, which a stream spreads over its chunks."""
    placed = [
        (it["index"] if type(it.get("index")) is int else place, it) for place, it in parts if isinstance(it, dict)
    ]
    pieces = grouped(placed, lambda pair: pair[0])
    return [[piece for _, piece in pieces[index]] for index in sorted(pieces)]


def _choices(documents: Sequence[Any]) -> list[list[Any]]:
    return _by_index(pair for document in documents for pair in enumerate(items(dig(document, "choices"))))


def _repeated(answer: Answer, pieces: Sequence[Any]) -> Iterator[Fault]:
    """The client joins every string that a stream sends twice, and raises nothing."""
    deltas = _by_index(pair for piece in pieces for pair in enumerate(items(dig(piece, "delta", "tool_calls"))))
    for call, sent in zip(answer.calls, deltas, strict=False):
        names = [name for delta in sent if (name := first_text(dig(delta, "function", "name")))]
        if len(names) > 1 and names[0] == names[-1]:
            reason = f"openai reads the name as {quote(call.name)}"
            yield _garbled(Cause.NAME_REPEATED, reason, replace(call, name=names[0]))
        if sum(bool(delta.get("id")) for delta in sent) > 1:
            yield _garbled(Cause.ID_REPEATED, f"openai reads the id as {quote(call.id or '')}", call)


def _by_client(reader: clients.Reader, body: str, streamed: bool) -> clients.Read:
    """A whole reply with no call gives a client nothing to do, so none is loaded for it."""
    if not streamed and '"arguments"' not in body and '"input"' not in body:
        return clients.Read(loads(body))
    return clients.read(reader, body, streamed=streamed)


def _chat(documents: Sequence[Any], body: str, streamed: bool) -> list[Answer]:
    answers = []
    read = _by_client(clients.CHAT, body, streamed).document
    for (choice, *_), pieces in zip(_choices([read]), _choices(documents), strict=False):
        # stop_reason is vLLM's own, so the client keeps only the first chunk's.
        answer = _from_choice({**choice, "stop_reason": pieces[-1].get("stop_reason", 0)})
        answers.append(_failing(answer, _repeated(answer, pieces)))
    return answers


def _completions(documents: Sequence[Any]) -> list[Answer]:
    """The client has no accumulator for this route: an application joins the texts."""
    answers = []
    for pieces in _choices(documents):
        finish = first_text(*(piece.get("finish_reason") for piece in reversed(pieces)))
        text = _joined(piece.get("text") for piece in pieces)
        answers.append(_from_choice({**pieces[-1], "text": text, "finish_reason": finish}))
    return answers


def _responses(body: str, streamed: bool) -> list[Answer]:
    read = _by_client(clients.RESPONSES, body, streamed)
    if read.document is None:
        return []
    answer, early = _from_response(read.document), [_call(item, None) for item in read.streamed_calls]
    late = [call for call in answer.calls if not call.custom]
    if not early or not answer.finished or (len(early) == len(late) and all(map(ToolCall.means, early, late))):
        return [answer]
    reason = f"its events give {quote(Answer(calls=tuple(early)).shown)}, and the last event {quote(answer.shown)}"
    return [_failing(answer, [_garbled(Cause.STREAM_DIFFERS, reason, early[0])])]


def _messages(documents: Sequence[Any], body: str, streamed: bool) -> list[Answer]:
    try:
        return [_from_message(_by_client(clients.MESSAGES, body, streamed).document)]
    except clients.Unreadable:
        # The client also raises for an input that is not JSON. Then the model or the parser is at fault, as the ruling
        # will find, and the stream is not.
        pieces = grouped((it for it in documents if dig(it, "delta", "partial_json")), lambda it: repr(it.get("index")))
        texts = {index: _joined(it["delta"]["partial_json"] for it in own) or "" for index, own in pieces.items()}
        if not (broken := {index: text for index, text in texts.items() if loads(text) is None}):
            raise
    rest = [it for it in documents if not (dig(it, "delta", "partial_json") and repr(it.get("index")) in broken)]
    message = clients.read(clients.MESSAGES, _as_stream(rest), streamed=True).document
    for index, block in enumerate(message["content"]):
        block |= {"input": broken[repr(index)]} if repr(index) in broken else {}
    return [_from_message(message)]


def _as_stream(events: Iterable[Any]) -> str:
    return "".join(f"event: {first_text(dig(it, 'type'))}\ndata: {json.dumps(it)}\n\n" for it in events)


def _restored(event: Any) -> Any:
    """An event of an abridged log, with the fields that a client needs and that say nothing of the answer."""
    if dig(event, "choices"):
        return {"object": "chat.completion.chunk", **event}
    if isinstance(dig(event, "message"), dict):
        return {**event, "message": {"usage": {}, **event["message"]}}
    if not isinstance(delta := dig(event, "delta"), dict):
        return event
    kind = "input_json_delta" if "partial_json" in delta else "thinking_delta" if "thinking" in delta else "text_delta"
    return {"usage": {}, **event, "delta": {"type": kind, **delta}}


def _read(documents: Sequence[Any], body: str, streamed: bool) -> list[Answer]:
    kinds = [first_text(dig(document, "type")) for document in documents]
    if isinstance(dig(documents[0], "output"), list) or any(kind.startswith("response.") for kind in kinds):
        return _responses(body, streamed)
    if kinds[0] == "message" or any(kind.startswith(("message_", "content_block_")) for kind in kinds):
        return _messages(documents, body, streamed)
    choices = (choice for document in documents for choice in items(dig(document, "choices")))
    if any(isinstance(dig(choice, "delta" if streamed else "message"), dict) for choice in choices):
        return _chat(documents, body, streamed)
    return _completions(documents)


def _answers(documents: Sequence[Any], body: str, streamed: bool) -> list[Answer]:
    for document in (dig(it, "response") if dig(it, "type") == "response.failed" else it for it in documents):
        if dig(document, "error") or dig(document, "object") == "error":  # a stream reports errors inside a 200
            code = dig(document, "error", "code") or dig(document, "code")
            return [_error(code if type(code) is int and code >= 400 else 500, document, json.dumps(document))]
    try:
        answers = _read(documents, body, streamed) if documents else []
    except clients.Unreadable as error:
        fault = replace(_garbled(Cause.CLIENT_RAISES, str(error)[:300]), streamed=streamed)
        return [Answer(failure=Verdict.of([fault]))]
    for answer in answers:
        if answer.finish == "error":
            return [Answer.failed(500, Outcome.ERROR, "the request ended with finish_reason 'error'")]
        if not answer.finished and answer.finish not in (None, "length"):
            detail = f"the server cut the answer short with finish_reason {answer.finish!r}"
            return [Answer.failed(200, Outcome.INCONCLUSIVE, detail)]
        if answer.failure:
            return [answer]
    return answers


def answers_in(documents: Sequence[Any], *, streamed: bool = False) -> list[Answer]:
    """The answers in a reply that someone kept: the whole of it, or each event of its stream. A failure stands alone.

    A reply that does not name its model has been abridged, so a call in it may have had an id.
    """
    documents = list(map(_restored, documents)) if streamed else documents
    answers = _answers(documents, _as_stream(documents) if streamed else json.dumps(documents[0]), streamed)
    if any(dig(it, "model") or dig(it, "message", "model") or dig(it, "response", "model") for it in documents):
        return answers
    return [replace(it, calls=tuple(replace(call, id=call.id or None) for call in it.calls)) for it in answers]


def read_answers(status: int, body: str) -> list[Answer]:
    """Each choice of an HTTP reply, or else its one failure."""
    if status != 200:
        return [_error(status, loads(body), body)]
    streamed = body.lstrip().startswith(("data:", "event:", ":"))
    texts = [line[5:] for line in body.split("\n") if line.startswith("data:")] if streamed else [body]
    unreadable = f"HTTP 200, but not a completion: {body.strip() or 'no body'}"
    return _answers(list(map(loads, texts)), body, streamed) or [Answer.failed(200, Outcome.INCONCLUSIVE, unreadable)]
