"""Seeing to it that a forced or strict call gets a grammar, whichever tool parser the server has."""

from __future__ import annotations

import functools
import importlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from ...limits import ConstraintError
from ...schema import grammars
from ...tags.reader import MARKER
from .. import fields, guides, release, sampling
from ..parcel import Parcel, current_parcel
from ..settings import Settings
from . import admission, argument_types, tool_tags, tools

_PLAIN_CALLS = "supports_required_and_named"
"""Whether vLLM reads a forced call as plain JSON, with no help from the parser."""
_LEVEL = "default_tool_strict_level"
"""From which level on a free call is in the grammar. Below it, a `response_format` beside the tools forbids any."""
_THINKING = ("<think>", "</think>")


class _ForSomeRequests:
    """An attribute of a parser's class that has another value while such a request is served."""

    def __init__(self, usual: object, other: object, applies: Callable[[Parcel], object]) -> None:
        self._usual, self._other, self._applies = usual, other, applies

    def __get__(self, parser: object, kind: object = None) -> object:
        parcel = current_parcel.get()
        return self._other if parcel and self._applies(parcel) else self._usual


def _markers(parser: Any) -> set[str]:
    """Return what a parser looks for, as far as its engine and its attributes tell."""
    engine = release.parser_engine(parser)
    texts = [*_THINKING]
    for spellings in engine.parser_engine_config.terminals.values() if engine else ():
        texts += [spellings] if isinstance(spellings, str) else spellings
    texts += (
        value for owner in (parser, *type(parser).__mro__) for name, value in vars(owner).items() if name[0] != "_"
    )
    return {text for text in texts if isinstance(text, str) and MARKER.fullmatch(text)}


def _is_json(outputs: Any) -> bool:
    return outputs is not None and (outputs.json is not None or bool(outputs.json_object))


def _plain_schema(request: Any) -> Any:
    outputs, text = getattr(request, "structured_outputs", None), getattr(request, "text", None)
    return getattr(outputs, "json", None) or getattr(getattr(text, "format", None), "schema_", None)


def _tighten(parser: Any, request: Any, parcel: Parcel, is_forced: bool) -> bool:
    """Give a request, which its parser has adjusted, a grammar that holds all that it demands.

    Return whether the calls are written in a notation that leaves each value's type to the parser.
    """
    outputs, strict = getattr(request, "structured_outputs", None), tools.strict_schemas(request)
    is_users_own = parcel.constraint is not None and parcel.constraint.kind.endswith("tag")
    if is_forced or strict or parcel.allowed:
        sampling.check_conflicts(lambda name: getattr(request, name, None), Settings.current())
    if outputs is not None and outputs.structural_tag and (strict or parcel.allowed or not is_users_own):
        own = tool_tags.stricter_tag(outputs.structural_tag, strict, _markers(parser))
        outputs.structural_tag = f'{{"{admission.OWN_TAG}": {json.dumps(own)}, {outputs.structural_tag.lstrip()[1:]}'
        return not tool_tags.is_all_json(own)
    if getattr(request, "_grammar_from_parser", False) or getattr(request, "_grammar_from_tool_parser", False):
        if grammars.KEYWORD in json.dumps(strict):
            raise ConstraintError("its own grammar does not hold that of a custom tool")
    elif is_forced:
        base = release.tool_parsers().ToolParser
        if type(parser).extract_tool_calls is not base.extract_tool_calls:
            parcel.plain_calls = True
            base.adjust_request(parser, request)
        if not isinstance(schema := _plain_schema(request), dict):
            raise ConstraintError("it gives no grammar for a forced call")
        if request.tool_choice == "required":
            tool_tags.stricter_list(schema)
    elif strict or parcel.allowed:
        what = "a strict tool" if strict else "`allowed_tools`"
        raise ConstraintError(f"it gives no grammar for {what} under tool_choice `auto`: force the call")
    return False


def _check(request: Any, offered: list[tools.Tool], strict: set[str], tokenizer: Any) -> None:
    """Do the slow part: show the parser each argument's types, and compile the grammar.

    `strict` names the tools whose arguments must not arrive with a type that the parser has guessed.
    """
    settings = Settings.current()
    for tool in offered:
        tool.own.parameters, in_doubt = argument_types.with_types(tool.own.parameters)
        if in_doubt and tool.name in strict:
            settings.leave_to_vllm(
                f"the tool parser cannot tell the type of {in_doubt[0]!r} in {tool.name!r}, "
                "which is a string in one case of its schema and not in another"
            )
    if settings.enforce_all and (outputs := _outputs_of(request)):  # else admission will meet any refusal, and warn
        admission.check(outputs, None, tokenizer)


def _outputs_of(request: Any) -> Any:
    """Return the constraint in a request's own fields, as far as this release can tell before sampling."""
    extract = getattr(request, "extract_structured_outputs", None)
    return extract() if extract else getattr(request, "structured_outputs", None)


def _has_calls(request: Any) -> bool:
    return bool(getattr(request, "tools", None)) and request.tool_choice != "none"


@contextmanager
def _adjusting(request: Any, parcel: Parcel | None) -> Iterator[None]:
    """While a parser makes the grammar, show it the tools that belong there. The prompt has been written by then."""
    if parcel is None or parcel.is_adjusting or not _has_calls(request):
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
    parcel.is_adjusting, parcel.needs_tag = True, bool(parcel.allowed) or _is_json(_outputs_of(request))
    try:
        yield
    finally:
        request.tools, parcel.is_adjusting = offered, False


def _adjust_for_calls(original: Any, name: str, parser: Any, request: Any, parcel: Parcel) -> Any:
    choice = request.tool_choice
    is_forced = fields.forces_a_call(choice.model_dump() if hasattr(choice, "model_dump") else choice)
    for field in ("response_format", "text") if is_forced else ():  # a forced call leaves them no content
        if getattr(request, field, None) is not None:
            setattr(request, field, None)
    functions = [tool for tool in tools.listed(request.tools) if isinstance(getattr(tool.own, "parameters", 0), dict)]
    whole = [dict(tool.own.parameters) for tool in functions]
    request, strict = original(parser, request), set()
    for tool, before in zip(functions, whole):  # vLLM takes `$defs` out of a tool as it reads it
        tool.own.parameters.update(before)
    with release.refusing():
        try:
            if _tighten(parser, request, parcel, is_forced):
                strict = set(tools.strict_schemas(request))
        except ConstraintError as error:
            Settings.current().leave_to_vllm(f"the tool parser {name} cannot serve this request: {error}")
    parsed = [] if parcel.plain_calls else functions
    parcel.calls_seen, parcel.checking = (
        True,
        guides.compilers.submit(_check, request.model_copy(), parsed, strict, parser.model_tokenizer),
    )
    return request


def _watch_tool_parser(kind: Any, name: str) -> None:
    original = kind.adjust_request

    @functools.wraps(original)
    def adjust_request(parser: Any, request: Any) -> Any:
        if (parcel := current_parcel.get()) is None or not _has_calls(request):
            return original(parser, request)
        with _adjusting(request, parcel):
            return _adjust_for_calls(original, name, parser, request, parcel)

    if not release.replace_once(kind, "adjust_request", adjust_request):
        return
    if (plain := getattr(kind, _PLAIN_CALLS, None)) is not None:
        setattr(kind, _PLAIN_CALLS, _ForSomeRequests(plain, True, lambda parcel: parcel.plain_calls))
    if (level := getattr(kind, _LEVEL, None)) is not None:
        setattr(kind, _LEVEL, _ForSomeRequests(level, max(level, type(level).FUNCTION), lambda it: it.needs_tag))


def _watch_parser(kind: Any) -> None:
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
            _watch_parser(kind)
        return kind

    release.replace_once(tool_manager, "get_tool_parser", staticmethod(get_tool_parser))
    release.replace_once(manager, "get_parser", staticmethod(get_parser))
    _let_calls_stand_beside_any_schema()
    _repeat_the_request_as_sent()
