"""HTTP to the server on loopback, and reading its answers."""

from __future__ import annotations

import http.client
import json
import select
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .verdict import Verdict

MAX_BODY = 16 << 20


@dataclass
class Reply:
    """One exchange. ``status`` is 0 when nothing came back."""

    status: int = 0
    body: str = ""
    texts: list[str] = field(default_factory=list)
    reasons: list[str | None] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)
    """The name of the tool that each choice called, if it did. Its text is then the arguments."""
    timed_out: bool = False
    stalled: bool = False
    """The wait was given up early, since the server had stopped working on it."""
    failure: Verdict | None = None

    def stopped(self, index: int) -> bool:
        """Whether a choice ended by itself."""
        return self.reasons[index] in ("stop", "tool_calls")

    def message(self) -> str:
        """The server's own words for an error."""
        try:
            error = json.loads(self.body)
            error = error.get("error") or error
            return str(error if isinstance(error, str) else error.get("message") or error["detail"])
        except (ValueError, KeyError, AttributeError):
            return self.body[:300]

    def to_dict(self) -> dict[str, Any]:
        """The reply as the host gets it."""
        finished = bool(self.texts) and all(map(self.stopped, range(len(self.texts))))
        failure = self.failure and vars(self.failure)
        return {"status": self.status, "body": self.body, "texts": self.texts, "finished": finished, "failure": failure}


def _documents(body: str) -> list[Any]:
    if body.lstrip().startswith(("data:", "event:")):
        events = [line[5:].strip() for line in body.split("\n") if line.startswith("data:")]
        return [json.loads(event) for event in events if event != "[DONE]"]
    return [json.loads(body)]


def _as_choices(document: dict[str, Any]) -> list[dict[str, Any]]:
    """The choices of a completion, a chat completion, a chunk of either, or a finished response."""
    if document.get("type") in ("response.completed", "response.incomplete"):
        document = document["response"]
    if "output" not in document:
        return list(document.get("choices") or ())
    parts = [part for item in document["output"] if item["type"] == "message" for part in item["content"]]
    reason = "stop" if document["status"] == "completed" else "length"
    return [{"text": "".join(part.get("text", "") for part in parts), "finish_reason": reason}]


def _read(reply: Reply) -> None:
    found: dict[int, list[Any]] = {}
    for document in _documents(reply.body):
        if document.get("error") or document.get("object") == "error":  # a stream reports errors inside a 200
            code = (document["error"] if isinstance(document.get("error"), dict) else document).get("code")
            reply.status, reply.body = code if isinstance(code, int) and code >= 400 else 500, json.dumps(document)
            return
        for choice in _as_choices(document):
            entry = found.setdefault(choice.get("index", 0), ["", None, ""])
            message = choice.get("message") or choice.get("delta") or {}
            call = (message.get("tool_calls") or [{}])[0].get("function") or {}
            entry[0] += (call.get("arguments") if call else choice.get("text") or message.get("content")) or ""
            entry[1] = choice.get("finish_reason") or entry[1]
            entry[2] = call.get("name") or entry[2]
    for index in sorted(found):
        text, reason, tool = found[index]
        reply.texts.append(text)
        reply.reasons.append(reason)
        reply.tools.append(tool)


def exchange(
    port: int, path: str, body: dict[str, Any] | None, seconds: float, stalled: Callable[[], bool] | None = None
) -> Reply:
    """Send one request, a GET if it has no body, and wait that long for the whole answer."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=seconds)
    deadline, received = time.monotonic() + seconds, bytearray()
    try:
        payload = None if body is None else json.dumps(body).encode()
        connection.request("GET" if body is None else "POST", path, payload, {"Content-Type": "application/json"})
        while stalled and not select.select([connection.sock], [], [], 0.2)[0]:
            if time.monotonic() > deadline:
                return Reply(timed_out=True)
            if stalled():
                return Reply(timed_out=True, stalled=True)
        response = connection.getresponse()
        while len(received) < MAX_BODY and (part := response.read1(1 << 16)):
            received += part
            if time.monotonic() > deadline:
                return Reply(timed_out=True)
    except socket.timeout:
        return Reply(timed_out=True)
    except (OSError, http.client.HTTPException) as error:
        return Reply(body=f"no answer ({type(error).__name__})")
    finally:
        connection.close()
    reply = Reply(response.status, received.decode(errors="replace"))
    if reply.status == 200 and body is not None:
        try:
            _read(reply)
        except (ValueError, KeyError, TypeError, AttributeError, IndexError):
            reply.texts, reply.reasons, reply.tools = [], [], []
    return reply
