"""Telling the replies among JSON values, and putting each stream's events together."""

from dataclasses import dataclass, field, replace
from typing import Any

from ...constraints import Answer, answers_in
from ...util.json_data import dig, first_text, items
from .entries import Entry, Place, Received, ids_of, own_id

MAX_OPEN_STREAMS = 1000
_MESSAGE_EVENTS = ("content_block_start", "content_block_delta", "content_block_stop", "message_delta", "message_stop")


@dataclass
class _Stream:
    reply: Received
    events: list[Any] = field(default_factory=list)
    finished: set[str] = field(default_factory=set)
    """The choices that have ended."""
    is_response: bool = False

    def answers(self) -> list[Answer]:
        """The client is given the events only if the log has them all. A response's last one holds all of it."""
        if not self.is_response:
            answers = answers_in(self.events, streamed=True)
            openings = (dig(choice, "delta") for event in self.events[:1] for choice in items(event.get("choices")))
            is_clipped = any(delta and not dig(delta, "role") for delta in openings)
            if is_clipped and any(
                (it.failure and it.failure.faults) or "" in (call.id for call in it.calls) for it in answers
            ):
                self.reply.problem = "its start is missing"
            return answers
        if [event.get("sequence_number") for event in self.events] == list(range(len(self.events))):
            return answers_in(self.events, streamed=True)
        return [it for event in self.events[-1:] if self.finished for it in answers_in([event["response"]])]


def _is_error(value: dict[str, Any]) -> bool:
    return value.get("object") == "error" or bool(value.get("error") and value.keys() <= {"error", "type"})


class Replies:
    """Adds each reply to ``entries`` where it starts. A stream's answers are there once it is closed."""

    def __init__(self, entries: list[Entry]) -> None:
        self._entries = entries
        self._streams: dict[tuple[str, str], _Stream] = {}

    def take(self, value: dict[str, Any], place: Place, *, is_event: bool) -> bool:
        """Whether a value is a reply or a part of one. ``is_event`` is whether it follows ``data:``."""
        kind, choices = first_text(value.get("type")), value.get("choices")
        if isinstance(choices, list) and all(isinstance(choice, dict) for choice in choices):
            is_chunk = is_event or any("delta" in choice for choice in choices)
            if choices:
                self._chunk(value, place) if is_chunk else self._whole(value, place)
        elif kind.startswith("response."):
            self._response_event(value, place)
        elif kind == "message_start":
            self._message_start(value, place)
        elif kind in _MESSAGE_EVENTS:
            self._message_event(value, place)
        elif _is_error(value) and is_event and (going := self._going(place.writer)):
            going[-1].events.append(value)
        elif isinstance(value.get("output"), list) and all(dig(item, "type") for item in value["output"]):
            self._response_event({"response": value}, place)
        elif _is_error(value) or (kind == "message" and "stop_reason" in value):
            self._whole(value, place)
        elif any(dig(item, "embedding") for item in items(value.get("data"))[:1]):
            self._start(value, place)  # its request looks like one for the Responses API
        else:
            return False
        return True

    def unreadable(self, place: Place, problem: str, *, is_event: bool) -> None:
        """Note a reply that could not be read. If it is an event, any stream that is going may have lost it."""
        going = self._going(place.writer) if is_event else []
        for stream in going:
            stream.reply.problem = f"its event at {place} could not be read: {problem}"
        if not going:
            self._entries.append(Received(place, problem=problem))

    def close_all(self) -> None:
        """End every stream."""
        for key in list(self._streams):
            self._close(key)

    def _close(self, key: tuple[str, str]) -> None:
        if stream := self._streams.pop(key, None):
            stream.reply.answers = stream.answers()

    def _going(self, writer: str) -> list[_Stream]:
        return [stream for key, stream in self._streams.items() if key[0] == writer and not stream.finished]

    def _start(self, value: Any, place: Place) -> Received:
        keys = {own_id(name) if not kind else (kind, name) for kind, name in ids_of(value)}
        self._entries.append(reply := Received(replace(place, keys=place.keys | keys)))
        return reply

    def _whole(self, value: dict[str, Any], place: Place) -> None:
        self._start(value, place).answers = answers_in([value])

    def _stream(self, name: str, first: Any, place: Place) -> _Stream:
        if (key := (place.writer, name)) not in self._streams:
            if len(self._streams) >= MAX_OPEN_STREAMS:
                self._close(next(iter(self._streams)))
            self._streams[key] = _Stream(self._start(first, place))
        return self._streams[key]

    def _chunk(self, chunk: dict[str, Any], place: Place) -> None:
        name = repr(chunk.get("id"))
        has_ended = {repr(choice.get("index")): choice.get("finish_reason") for choice in chunk["choices"]}
        if (earlier := self._streams.get((place.writer, name))) and earlier.finished & has_ended.keys():
            self._close((place.writer, name))  # another stream has the same id, or has none
        stream = self._stream(name, chunk, place)
        stream.events.append(chunk)
        stream.finished.update(filter(has_ended.get, has_ended))

    def _response_event(self, event: dict[str, Any], place: Place) -> None:
        if not isinstance(response := event.get("response"), dict):
            going = [stream for stream in self._going(place.writer) if stream.is_response]
            for stream in going if len(going) == 1 else ():  # such an event names no response
                stream.events.append(event)
            return
        stream = self._stream(name := repr(response.get("id")), response, place)
        stream.is_response = True
        stream.events.append(event)
        if response.get("status") not in ("queued", "in_progress"):
            stream.finished.add("")
            self._close((place.writer, name))

    def _message_start(self, event: dict[str, Any], place: Place) -> None:
        earlier = self._streams.get((place.writer, "message"))
        self._close((place.writer, "message"))
        stream = self._stream("message", {"id": dig(event, "message", "id")}, place)
        stream.events.append(event)
        if earlier and not earlier.finished:  # these events name no message, so two streams cannot be told apart
            earlier.reply.problem = stream.reply.problem = "its events are mixed with another reply's"

    def _message_event(self, event: dict[str, Any], place: Place) -> None:
        stream = self._stream("message", {}, place)
        if not stream.events:
            stream.reply.problem = "its start is missing"
        stream.events.append(event)
        if event["type"] == "message_delta":
            stream.finished.add("")
