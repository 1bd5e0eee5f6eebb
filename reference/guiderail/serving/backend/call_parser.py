"""guiderail's reader of calls, as one of vLLM's tool parsers. Importing this module imports vLLM."""

from __future__ import annotations

import importlib
import secrets
from collections.abc import Callable
from typing import Any, ClassVar

from ...calls.frames import ID, NAME
from ...calls.reader import Call, CallReader
from ...calls.syntax import Syntax
from ...calls.types import EVERY_KIND, Kinds, types_of
from ...limits import ConstraintError
from .. import release
from ..parcel import Parcel, current_parcel
from . import offers, tools

_protocol: Any = importlib.import_module("vllm.entrypoints.generate.base.protocol")
_LONG_ARGUMENTS, _LEAST_PIECE = 1_000, 32
"""Past so many characters, arguments are sent in pieces of at least so many. A delta costs more than its reading."""


def _new_id(syntaxes: tuple[Syntax, ...], call: Call, taken: list[str]) -> str:
    """Return an id that the model's template takes back. Kimi's reads the name from it, and Mistral's wants nine."""
    own = f"functions.{call.name}:{call.written_id}"
    if call.written_id and own not in taken and any(f"{NAME}:{ID}" in syntax.head for syntax in syntaxes):
        return own
    if any(syntax.marker == "[TOOL_CALLS]" for syntax in syntaxes):
        return secrets.token_hex(5)[:9]
    return str(_protocol.make_tool_call_id())


class CallParser(release.tool_parsers().ToolParser):  # type: ignore[misc]
    """One answer's parser. A server's own subclass says which syntaxes it reads."""

    supports_required_and_named = False
    engine_based_streaming = True
    """It is given only what is new in a stream, and is told of the end."""

    syntaxes_for: ClassVar[Callable[[Any], tuple[Syntax, ...]]]
    """Gives those of a request, or raises ConstraintError."""
    rules: ClassVar[offers.Rules]

    _reader: CallReader | None = None
    _unread, _sent = "", 0
    """The text that waits for more, and the length so far of the arguments that are being sent."""

    def adjust_request(self, request: Any) -> Any:
        """Mask the calls, and have the markers kept in the text."""
        if tools.may_be_called(request):
            with release.refusing():
                syntaxes = type(self).syntaxes_for(request)
                offers.adjust(request, current_parcel.get() or Parcel(), syntaxes, self.rules, self.model_tokenizer)
            request.skip_special_tokens = request.spaces_between_special_tokens = False
        return request

    def _begin(self, request: Any) -> CallReader:
        try:
            self._syntaxes = type(self).syntaxes_for(request)
        except ConstraintError:  # so the request has no tools
            self._syntaxes = ()
        functions = {it.name: it for it in tools.functions(request.tools)} if tools.may_be_called(request) else None
        schemas: dict[str, str] = {}

        def kinds_of(name: str, key: str) -> Kinds:
            if not functions or name not in functions:
                return EVERY_KIND
            return types_of(schemas.get(name) or schemas.setdefault(name, offers.schema_of(functions[name]))).kinds(key)

        comes_first = (current_parcel.get() or Parcel()).has_answer_format
        self._ids: list[str] = []
        self._reader = CallReader(self._syntaxes, functions, kinds_of, calls_come_first=comes_first)
        return self._reader

    def _next_id(self, call: Call) -> str:
        self._ids.append(_new_id(self._syntaxes, call, self._ids))
        return self._ids[-1]

    def extract_tool_calls(self, model_output: str, request: Any) -> Any:
        """Read a whole answer. A call that is not whole is left out."""
        (reader := self._begin(request)).feed(model_output, True)
        calls = [
            _protocol.ToolCall(id=self._next_id(call), function={"name": call.name, "arguments": call.arguments})
            for call in reader.calls
            if call.is_whole
        ]
        content = "".join(reader.text) or None
        return _protocol.ExtractedToolCallInformation(tools_called=bool(calls), tool_calls=calls, content=content)

    def extract_tool_calls_streaming(self, previous_text: str, current_text: str, delta_text: str, *rest: Any) -> Any:
        """Read the next piece. The last of the other arguments is the request."""
        reader, self._unread = self._reader or self._begin(rest[-1]), self._unread + delta_text
        if self._sent > _LONG_ARGUMENTS and len(self._unread) < _LEAST_PIECE:
            return None
        reader.feed(self._unread)
        self._unread = ""
        return self._news(reader)

    def finish_streaming(self) -> Any:
        """Read what was held back."""
        if self._reader is None:
            return None
        self._reader.feed(self._unread, True)
        return self._news(self._reader)

    def _news(self, reader: CallReader) -> Any:
        """Take from the reader what has not been sent."""
        news: dict[str, Any] = {"content": "".join(reader.text)} if reader.text else {}
        reader.text.clear()
        for index in range(max(len(self._ids) - 1, 0), len(reader.calls)):
            call = reader.calls[index]
            delta: dict[str, Any] = {"index": index, "function": {"arguments": (arguments := call.arguments)}}
            call.parts.clear()
            self._sent = 0 if call.is_whole else self._sent + len(arguments)
            if is_new := index == len(self._ids):
                delta.update(id=self._next_id(call), type="function")
                delta["function"]["name"] = call.name
            if is_new or arguments:
                news.setdefault("tool_calls", []).append(delta)
        return _protocol.DeltaMessage(**news) if news else None
