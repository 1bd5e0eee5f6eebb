"""ASGI middleware that sees each constraint in a request either reach the engine or be refused.

vLLM puts users' middleware outside its own. So the work is done only when the route reads the body, by which time the
API key has been checked, and a refusal replaces the route's own error, which keeps its CORS headers.
"""

from __future__ import annotations

import asyncio
import json
from collections.abc import Awaitable, Callable
from decimal import Decimal
from functools import partial
from typing import Any

from ...limits import ConstraintError
from ..parcel import Parcel, current_parcel
from ..settings import Settings
from . import delivery, generate, routes
from .delivery import Delivery
from .intake import Intake
from .routes import COMPLETIONS, GENERATE, Route

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Message, Receive, Send], Awaitable[None]]


def _without(headers: Any, *names: bytes) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in headers if name.lower() not in names]


def _routed(scope: Message, route: str, new_route: str, **changes: Any) -> Message:
    path = scope["path"].removesuffix(route) + new_route
    return {**scope, "path": path, "raw_path": path.encode(), **changes}


class Middleware:
    """The class to name in `--middleware`."""

    def __init__(self, app: App, way: Delivery | None = None, settings: Settings | None = None) -> None:
        self.app = app
        settings = settings or (Settings("V1") if way else Settings.current())
        self._intake = Intake(settings, way or delivery.for_settings(settings))
        self._model = ""

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        """Serve one connection."""
        path = scope.get("path", "")
        path = path if path in routes.ROUTES else path.removeprefix(scope.get("root_path", ""))
        is_upload = dict(scope.get("headers", ())).get(b"content-type", b"").startswith(b"multipart/")
        if scope.get("method") != "POST" or path in routes.PASSED_OVER or (is_upload and path not in routes.ROUTES):
            await self.app(scope, receive, send)
            return
        exchange = _Exchange(receive, send, self._intake, routes.ROUTES.get(path, routes.UNLISTED))
        scope = {**scope, "headers": _without(scope["headers"], b"content-length")}
        if path == GENERATE:
            exchange.model = self._model = self._model or await self._ask_for_model(scope)
            headers = [*_without(scope["headers"], b"content-type"), (b"content-type", b"application/json")]
            scope = _routed(scope, path, COMPLETIONS, headers=headers)
        token = current_parcel.set(exchange.parcel)
        try:
            await self.app(scope, exchange.receive, exchange.send)
        finally:
            current_parcel.reset(token)

    async def _ask_for_model(self, scope: Message) -> str:
        """Return the served model's name, or nothing if this client may not know it."""
        unread: asyncio.Queue[Message] = asyncio.Queue()
        unread.put_nowait({"type": "http.request", "body": b""})
        messages = []

        async def keep(message: Message) -> None:
            messages.append(message)

        await self.app(_routed(scope, GENERATE, "/v1/models", method="GET"), unread.get, keep)
        if messages[0]["status"] != 200:
            return ""
        return str(json.loads(b"".join(message.get("body", b"") for message in messages))["data"][0]["id"])


class _Exchange:
    """One request and its response."""

    def __init__(self, receive: Receive, send: Send, intake: Intake, route: Route) -> None:
        self._receive, self._send, self._intake, self._route = receive, send, intake, route
        self._demands_calls = False
        self.parcel = Parcel()
        self.model: str | None = None  # set for /generate
        self._read = False
        self._error: tuple[int, str] | None = None
        self._reply: generate.Reply | None = None

    async def receive(self) -> Message:
        if self._read:
            return await self._receive()
        chunks = []
        while True:
            message = await self._receive()
            if message["type"] != "http.request":
                return message
            chunks.append(message.get("body", b""))
            if not message.get("more_body"):
                break
        self._read = True
        try:
            body = await self._rewritten(b"".join(chunks))
        except ConstraintError as error:
            # Not JSON, so it is refused before vLLM's validators, some of which fail on a value of the wrong type.
            self._error, body = (400, str(error)), b"{"
        return {"type": "http.request", "body": body, "more_body": False}

    def _parse(self, raw: bytes, **options: Any) -> dict[str, Any]:
        try:
            body = json.loads(raw, **options)
        except (ValueError, ArithmeticError, RecursionError) as error:
            raise ConstraintError(f"the request is not JSON that can be read: {error}") from None
        if not isinstance(body, dict):
            raise ConstraintError("the request must be a JSON object")
        return body if self.model is None else generate.as_completion(body, self.model)

    async def _rewritten(self, raw: bytes) -> bytes:
        try:
            body = self._parse(raw)
        except ConstraintError:
            if self._route is routes.UNLISTED:  # many of those take no body, or a list
                return raw
            raise
        self._demands_calls = self._intake.watches_calls(body)
        exact = partial(self._parse, raw, parse_float=Decimal)  # a schema's numbers must not be rounded
        changed = await self._intake.take(body, exact, self._route, self.parcel)
        changed |= self._demands_calls and self._intake.take_allowed_tools(body, self.parcel)
        if self.model is not None:
            body["stream"] = bool(body.get("stream"))
            self._reply = generate.Reply(body["prompt"], body["stream"])
        return json.dumps(body).encode() if changed or self.model is not None else raw

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            await self._start(message)
        elif self._error is None:
            if self._reply is not None:
                message = {**message, "body": self._reply.feed(message.get("body", b""), not message.get("more_body"))}
            await self._send(message)

    async def _start(self, message: Message) -> None:
        if message["status"] != 200:
            self._reply = None
        elif self.parcel.constraint and not self.parcel.delivered:
            self._error = (500, "guiderail could not attach the constraint to this request")
        else:
            try:
                await self.parcel.checked()  # a stream starts before the engine has seen its request
                if self._demands_calls and not self.parcel.calls_seen:
                    self._intake.settings.leave_to_vllm("no tool parser of the server gave a grammar for its calls")
            except ConstraintError as refusal:
                self._error = (400, str(refusal))
        if self._error is None and self._reply is None:
            await self._send(message)
            return
        headers = _without(message.get("headers", ()), b"content-length", b"content-type")
        status, reason = self._error or (200, "")
        await self._send({**message, "status": status, "headers": [*headers, (b"content-type", b"application/json")]})
        if self._error:
            kind = "BadRequestError" if status == 400 else "InternalServerError"
            error = {"message": reason, "type": kind, "param": None, "code": status}
            # Older clients read the fields at the top, newer ones under "error".
            body = json.dumps({"object": "error", **error, "error": error}).encode()
            await self._send({"type": "http.response.body", "body": body})
