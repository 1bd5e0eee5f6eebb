"""Having the server render a conversation, and finding in it what the model itself would have written."""

import json
import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

from ..agent.protocol import Order, marker, new_order_name
from ..agent.server import Server
from ..constraints import Request, Verdict
from ..outcomes import Outcome
from ..util.json_data import dig, items
from .scripts import Intent
from .writing import AT_ONCE

ANCHOR = "gcx_anchor"
"""In a request, the place after which its prompt is wanted."""
RESULT = "It is 18 degrees."
_PIECE = re.compile(r"<[^<>\s]{1,60}>|\[[A-Z_/]+\]|\w+|.", re.DOTALL)

Message = Mapping[str, Any]


def message(intent: Intent, thought: str, ids: str) -> Message:
    """A turn as a client sends it back. ``ids`` is the format of a call's id."""
    calls = [
        {
            "id": ids.format(name=call.name, number=number),
            "type": "function",
            "function": {"name": call.name, "arguments": call.meant.arguments},
        }
        for number, call in enumerate(intent.calls)
    ]
    extras = {"tool_calls": calls, "reasoning": thought, "reasoning_content": thought}
    return {"role": "assistant", "content": intent.text, **{name: it for name, it in extras.items() if it}}


def results(said: Message) -> list[Message]:
    """What the tools answer to an assistant's calls."""
    return [{"role": "tool", "tool_call_id": call["id"], "content": RESULT} for call in said.get("tool_calls", ())]


def anchored(messages: Sequence[Message]) -> list[Message] | None:
    """A conversation with the anchor at its end, if it ends in words that are not the assistant's."""
    if not messages or dig(messages[-1], "role") == "assistant":
        return None
    content = dig(messages[-1], "content")
    ending = content + ANCHOR if isinstance(content, str) else [*items(content), {"type": "text", "text": ANCHOR}]
    return [*messages[:-1], {**messages[-1], "content": ending}]


def render(server: Server, requests: Sequence[Request], seconds: float) -> list[str | Verdict]:
    """Each request's prompt from its anchor on, with special tokens spelt out, or else why there is none."""
    found: list[str | Verdict] = []
    for start in range(0, len(requests), AT_ONCE):
        named = {new_order_name(): request for request in requests[start : start + AT_ONCE]}
        sent = [
            Request(it.route, json.loads(json.dumps(it.body).replace(ANCHOR, marker(name).strip()))).limited(1)
            for name, it in named.items()
        ]
        replies, notes = server.send(sent, seconds, dict.fromkeys(named, Order(echo=True)))
        for name, (answer, *_) in zip(named, replies, strict=True):
            _, is_there, tail = notes[name].prompt.rpartition(marker(name).strip())
            lost = Verdict(Outcome.INCONCLUSIVE, "the chat template leaves the last message out")
            found.append(tail if is_there else answer.failure or lost)
    return found


def shared_start(one: str, other: str) -> str:
    """What two texts both begin with, up to the end of a word or a marker."""
    pairs = zip(_PIECE.findall(one), _PIECE.findall(other), strict=False)
    return "".join(piece for piece, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def continuation(prompt: str, history: str, words: Sequence[str]) -> str:
    """What follows a prompt in the same conversation with one more turn, which holds some of ``words``.

    Many templates begin a past turn otherwise than they prompt for a new one. The turn then starts after the prompt's
    last marker if it has that, and else where the two part.
    """
    if history.startswith(prompt):
        return history[len(prompt) :]
    shared = len(shared_start(prompt, history))
    unmatched, rest = prompt[shared:], history[shared:]
    opening = rest[: min((rest.index(word) for word in words if word in rest), default=0)]
    last = next((piece for piece in reversed(_PIECE.findall(unmatched)) if piece.strip()), "")
    if len(last) > 1 and last in opening:
        rest = rest[opening.rindex(last) + len(last) :]
    return rest.lstrip() if prompt[-1:].isspace() else rest


def without_parts(history: str, intent: Intent) -> str:
    """The server may hand a template the text as a list of parts. Some print that list, which no model writes."""
    parts = [{"type": "text", "text": intent.text}]
    return history.replace(repr(parts), intent.text).replace(json.dumps(parts, ensure_ascii=False), intent.text)


def until_stop(text: str, stops: Sequence[str]) -> tuple[str, str]:
    """A text up to its first stop token, and that token. A turn with none is ended by the next one's first token."""
    end, stop = min(((text.index(stop), stop) for stop in stops if stop and stop in text), default=(None, ""))
    return text[:end] if stop else text.rstrip(), stop
