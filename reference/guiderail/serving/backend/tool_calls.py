"""Seeing to it that a forced or strict call gets a grammar, whichever tool parser the server has."""

from __future__ import annotations

import json
from typing import Any

from ...limits import ConstraintError
from ...schema import grammars
from ...tags.reader import MARKER
from .. import guides, release, sampling
from ..parcel import Parcel
from ..settings import Settings
from . import admission, argument_types, tool_tags, tools

_THINKING = ("<think>", "</think>")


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
    if settings.enforce_all and (outputs := outputs_of(request)):  # else admission will meet any refusal, and warn
        admission.check(outputs, None, tokenizer)


def outputs_of(request: Any) -> Any:
    """Return the constraint in a request's own fields, as far as this release can tell before sampling."""
    extract = getattr(request, "extract_structured_outputs", None)
    return extract() if extract else getattr(request, "structured_outputs", None)


def adjust_for_calls(original: Any, name: str, parser: Any, request: Any, parcel: Parcel) -> Any:
    """Run a tool parser's `original` way of adjusting a request, tighten the result, and start to check it."""
    is_forced = tools.is_forced(request)
    if is_forced:  # it leaves a format no content
        tools.drop_formats(request)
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
