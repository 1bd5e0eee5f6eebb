"""The requests and replies that are in a text as JSON: whole files, curl commands, code blocks or event streams."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .reader import clean

MAX_FALSE_STARTS = 200
_WORTH_LOOKING = re.compile(r'"(?:choices|messages|prompt|input|output|version)"\s*:')
_START = re.compile(r'\{\s*"')


@dataclass
class Documents:
    """``replies`` has each reply whole, with a stream's chunks joined. ``version`` is from the server's own word."""

    requests: list[dict[str, Any]] = field(default_factory=list)
    replies: list[dict[str, Any]] = field(default_factory=list)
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


def _add_chunk(replies: list[dict[str, Any]], chunk: dict[str, Any]) -> None:
    if not replies or not replies[-1].get("streamed") or replies[-1]["id"] != chunk.get("id"):
        replies.append({"id": chunk.get("id"), "streamed": True, "choices": []})
    joined = replies[-1]["choices"]
    for choice in chunk["choices"]:
        whole = next((item for item in joined if item["index"] == choice.get("index")), None)
        if whole is None:
            joined.append(whole := {"index": choice.get("index"), "message": {}})
        delta = choice.get("delta")
        for name, piece in (delta if isinstance(delta, dict) else {"content": choice.get("text")}).items():
            if isinstance(piece, str):
                whole["message"][name] = whole["message"].get(name, "") + piece
        whole |= {name: choice[name] for name in ("finish_reason", "stop_reason") if choice.get(name)}


def find(texts: list[str]) -> Documents:
    """The requests and replies in these texts, in order."""
    found = Documents()
    for text in filter(_WORTH_LOOKING.search, texts):
        streamed = re.search(r"(?m)^\W*data: ?\{", text) is not None
        # Curly quotes inside a reply are part of it, so only the line ends and colours are cleaned.
        for value in _objects(clean(text, lookalikes=False)):
            choices = value.get("choices")
            stated = value.get("system_fingerprint") or (value.get("version") if len(value) == 1 else None)
            if match := re.match(r"(?:vllm-)?(0\.\d+\.\d[\w.+]*)", str(stated)):
                found.version = match[1]
            if isinstance(choices, list) and all(isinstance(choice, dict) for choice in choices):
                if streamed:
                    _add_chunk(found.replies, value)
                elif choices:
                    found.replies.append(value)
            elif isinstance(value.get("output"), list):
                found.replies.append(value)
            elif value.keys() & {"messages", "prompt", "input"}:
                found.requests.append(value)
    return found
