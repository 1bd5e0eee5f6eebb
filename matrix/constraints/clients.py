"""Handing a reply to ``openai`` or ``anthropic``, and taking what an application would get from them.

Each client has a transport that only plays the reply back, so no socket is opened. They are imported when first needed,
as that takes seconds.
"""

import traceback
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import anthropic
    import openai

_REPLY: ContextVar[tuple[bytes, str]] = ContextVar("reply")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class Unreadable(Exception):
    """The client raised. The message says which client, and what."""


@dataclass(frozen=True)
class Read:
    """The whole reply as the client has it, as JSON data."""

    document: Any
    streamed_calls: list[Any] = field(default_factory=list)
    """In the Responses API, each call as its own events gave it. The last event then gives them all again."""


def _options() -> dict[str, Any]:
    import httpx2

    def play_back(_: httpx2.Request) -> httpx2.Response:
        body, kind = _REPLY.get()
        return httpx2.Response(200, headers={"content-type": kind}, content=body)

    warnings.filterwarnings("ignore", "Pydantic serializer warnings")  # of a reply's odd field, which is ours to report
    http = httpx2.Client(transport=httpx2.MockTransport(play_back), trust_env=False)
    return {"api_key": "none", "base_url": "http://reply.invalid", "max_retries": 0, "http_client": http}


@cache
def _openai() -> "openai.OpenAI":
    import openai

    return openai.OpenAI(**_options())


@cache
def _anthropic() -> "anthropic.Anthropic":
    import anthropic

    return anthropic.Anthropic(**_options())


def _data(model: Any) -> Any:
    return model.to_dict(warnings=False)


def _chat(client: "openai.OpenAI", streamed: bool) -> Read:
    if not streamed:
        return Read(_data(client.chat.completions.create(model="m", messages=[])))
    with client.chat.completions.stream(model="m", messages=[]) as stream:
        # get_final_completion() would raise for a reply that reached its token limit, which is no fault.
        return Read(_data(stream.until_done().current_completion_snapshot))


def _responses(client: "openai.OpenAI", streamed: bool) -> Read:
    if not streamed:
        return Read(_data(client.responses.create(model="m", input="")))
    last, arguments, calls = None, {}, {}
    with client.responses.stream(model="m", input="") as stream:
        for event in stream:
            if event.type == "response.function_call_arguments.delta":
                arguments[event.output_index] = {"arguments": event.snapshot}
            elif event.type == "response.output_item.done" and event.item.type == "function_call":
                calls[event.output_index] = _data(event.item)
            elif event.type in _LAST_EVENTS:
                last = _data(event)["response"]
    return Read(last, [call | arguments.get(index, {}) for index, call in calls.items()])


def _messages(client: "anthropic.Anthropic", streamed: bool) -> Read:
    if not streamed:
        return Read(_data(client.messages.create(model="m", messages=[], max_tokens=1)))
    with client.messages.stream(model="m", messages=[], max_tokens=1) as stream:
        return Read(_data(stream.get_final_message()))


Reader = tuple[Callable[[], Any], Callable[[Any, bool], Read]]
CHAT: Reader = _openai, _chat
RESPONSES: Reader = _openai, _responses
MESSAGES: Reader = _anthropic, _messages


def read(reader: Reader, body: str, *, streamed: bool) -> Read:
    """What the route's official client makes of the body of an HTTP 200. Raises ``Unreadable``."""
    connect, ask = reader
    client = connect()  # a library that fails to load is no fault of the reply
    token = _REPLY.set((body.encode(errors="replace"), "text/event-stream" if streamed else "application/json"))
    try:
        return ask(client, streamed)
    except Exception as error:  # their accumulators fail with whatever a bad index or type causes
        said = f": {error}" if str(error) else f" at `{traceback.extract_tb(error.__traceback__)[-1].line}`"
        raise Unreadable(f"{type(client).__name__.lower()} raises {type(error).__name__}{said}") from error
    finally:
        _REPLY.reset(token)
