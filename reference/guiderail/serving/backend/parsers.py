"""The hooks on vLLM's parsers, through which each request's tools come before guiderail."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from ...limits import ConstraintError
from .. import release
from ..parcel import Parcel, current_parcel
from ..settings import Settings
from . import tools
from .tool_calls import adjust_for_calls, outputs_of

_PLAIN_CALLS = "supports_required_and_named"
"""Whether vLLM reads a forced call as plain JSON, with no help from the parser."""
_LEVEL = "default_tool_strict_level"
"""From which level on a free call is in the grammar. Below it, a `response_format` beside the tools forbids any."""


class _ForSomeRequests:
    """An attribute of a parser's class that has another value while such a request is served."""

    def __init__(self, usual: object, other: object, applies: Callable[[Parcel], object]) -> None:
        self._usual, self._other, self._applies = usual, other, applies

    def __get__(self, parser: object, kind: object = None) -> object:
        parcel = current_parcel.get()
        return self._other if parcel and self._applies(parcel) else self._usual


def _is_json(outputs: Any) -> bool:
    return outputs is not None and (outputs.json is not None or bool(outputs.json_object))


@contextmanager
def _adjusting(request: Any, parcel: Parcel | None) -> Iterator[None]:
    """While a parser makes the grammar, show it the tools that belong there. The prompt has been written by then."""
    if parcel is None or parcel.is_adjusting or not tools.may_be_called(request):
        yield
        return
    offered = request.tools
    if hasattr(request, "input"):  # a Responses request
        parcel.as_sent.setdefault("tools", deepcopy(offered))
    with release.refusing():
        try:
            request.tools = tools.for_the_grammar(offered, parcel.allowed)
        except ConstraintError as error:
            Settings.current().leave_to_vllm(error)
    parcel.is_adjusting, parcel.needs_tag = True, bool(parcel.allowed) or _is_json(outputs_of(request))
    try:
        yield
    finally:
        request.tools, parcel.is_adjusting = offered, False


def _watch_tool_parser(kind: Any, name: str) -> None:
    original = kind.adjust_request

    @functools.wraps(original)
    def adjust_request(parser: Any, request: Any) -> Any:
        if (parcel := current_parcel.get()) is None or not tools.may_be_called(request):
            return original(parser, request)
        with _adjusting(request, parcel):
            return adjust_for_calls(original, name, parser, request, parcel)

    if not release.replace_once(kind, "adjust_request", adjust_request):
        return
    if (plain := getattr(kind, _PLAIN_CALLS, None)) is not None:
        setattr(kind, _PLAIN_CALLS, _ForSomeRequests(plain, True, lambda parcel: parcel.plain_calls))
    if (level := getattr(kind, _LEVEL, None)) is not None:
        setattr(kind, _LEVEL, _ForSomeRequests(level, max(level, type(level).FUNCTION), lambda it: it.needs_tag))


def watch_parser(kind: Any) -> None:
    """Newer releases make the tag in the parser that holds the tool parser, before they ask that one."""
    original = kind.adjust_request

    @functools.wraps(original)
    def adjust_request(parser: Any, request: Any) -> Any:
        with _adjusting(request, current_parcel.get()):
            return original(parser, request)

    release.replace_once(kind, "adjust_request", adjust_request)


def _let_calls_stand_beside_any_schema() -> None:
    """vLLM joins the calls and a `response_format` in one tag only if xgrammar could compile the format."""
    module = importlib.import_module("vllm.parser.abstract_parser")
    if original := getattr(module, "_xgrammar_supports", None):
        release.replace_once(module, "_xgrammar_supports", lambda outputs: _is_json(outputs) or original(outputs))


def _repeat_the_request_as_sent() -> None:
    """A Responses reply repeats the request's `tools` and `tool_choice`."""
    kind = importlib.import_module("vllm.entrypoints.openai.responses.protocol").ResponsesResponse
    original = kind.from_request.__func__

    def from_request(cls: Any, request: Any, *arguments: Any, **named: Any) -> Any:
        parcel = current_parcel.get()
        return original(cls, request.model_copy(update=parcel.as_sent) if parcel else request, *arguments, **named)

    release.replace_once(kind, "from_request", classmethod(from_request))


def install() -> None:
    """Watch whichever parsers the server asks for."""
    tool_manager = release.tool_parsers().ToolParserManager
    manager = importlib.import_module("vllm.parser.parser_manager").ParserManager
    first_get_tool_parser, first_get_parser = tool_manager.get_tool_parser, manager.get_parser

    def get_tool_parser(name: str) -> Any:
        _watch_tool_parser(kind := first_get_tool_parser(name), name)
        return kind

    def get_parser(*arguments: Any, **named: Any) -> Any:
        if kind := first_get_parser(*arguments, **named):
            watch_parser(kind)
        return kind

    release.replace_once(tool_manager, "get_tool_parser", staticmethod(get_tool_parser))
    release.replace_once(manager, "get_parser", staticmethod(get_parser))
    _let_calls_stand_beside_any_schema()
    _repeat_the_request_as_sent()
