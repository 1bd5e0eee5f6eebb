"""The requests and replies that are in a text as JSON: whole files, curl commands, code blocks or event streams."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ...constraints import Request, Route
from ..logs.reader import clean

MAX_FALSE_STARTS = 200
_WORTH_LOOKING = re.compile(r'"(?:choices|messages|prompt|input|output|version)"\s*:')
_START = re.compile(r'\{\s*"')


@dataclass
class Documents:
    """Each of the ``replies`` is one document, or a stream's chunks. ``version`` is from the server's own word."""

    requests: list[Request] = field(default_factory=list)
    replies: list[list[dict[str, Any]]] = field(default_factory=list)
    version: str | None = None


def _objects(text: str) -> Iterator[dict[str, Any]]:
    decoder = json.JSONDecoder(strict=False)
    position = false_starts = 0
    while false_starts < MAX_FALSE_STARTS and (start := _START.search(text, position)):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            position, false_starts = start.end(), false_starts + 1
            continue
        yield value
        yield from (
            value[name] for name in ("request", "response", "reply", "body") if isinstance(value.get(name), dict)
        )


def find(texts: list[str]) -> Documents:
    """The requests and replies in these texts, in order."""
    found = Documents()
    for text in filter(_WORTH_LOOKING.search, texts):
        streamed = re.search(r"(?m)^\W*data: ?\{", text) is not None
        stream: list[dict[str, Any]] = []
        # Curly quotes inside a reply are part of it, so only the line ends and colours are cleaned.
        for value in _objects(clean(text, lookalikes=False)):
            choices = value.get("choices")
            stated = value.get("system_fingerprint") or (value.get("version") if len(value) == 1 else None)
            if match := re.match(r"(?:vllm-)?(0\.\d+\.\d[\w.+]*)", str(stated)):
                found.version = match[1]
            if isinstance(choices, list) and all(isinstance(choice, dict) for choice in choices):
                if streamed and stream and stream[0].get("id") == value.get("id"):
                    stream.append(value)
                elif choices:
                    found.replies.append(stream := [value])
            elif isinstance(value.get("output"), list):
                if value.get("status") not in ("queued", "in_progress"):  # as a stream's first events are
                    found.replies.append([value])
            elif route := Route.of(value):
                found.requests.append(Request(route, value))
    return found
