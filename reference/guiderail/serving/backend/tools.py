"""The tools of a parsed request: which may be called, and the schema that each one's arguments must fit."""

from __future__ import annotations

import importlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ...limits import ConstraintError
from ...schema import grammars
from .. import fields

_NAMED = ("function", "custom")


class Tool(NamedTuple):
    """One thing that a model can call."""

    entry: Any
    """Its entry in `tools`, or in a namespace."""
    namespace: Any = None

    @property
    def own(self) -> Any:
        """The object that has its name and its parameters."""
        return getattr(self.entry, "function", self.entry)

    @property
    def name(self) -> str:
        """What the model calls it."""
        name: str = getattr(self.own, "name", "")
        return _from_vllm("flat_namespace_tool_name")(self.namespace.name, name) if self.namespace else name

    @property
    def has_grammar(self) -> bool:
        """Whether it is a custom tool whose input must fit a grammar."""
        return getattr(getattr(self.entry, "format", None), "type", None) == "grammar"

    def is_meant_by(self, reference: dict[str, Any]) -> bool:
        """Tell whether an entry of `allowed_tools` names this tool, or the namespace that holds it."""
        kind, space = reference.get("type", "function"), self.namespace and self.namespace.name
        own = reference[kind] if kind in _NAMED and isinstance(reference.get(kind), dict) else reference
        if kind == "namespace":
            return bool(space) and own.get("name") == space
        if kind != self.entry.type or own.get("namespace") not in (None, space):
            return False
        if kind not in _NAMED:
            return own.get("server_label") in (None, getattr(self.entry, "server_label", None))
        return own.get("name") in (self.name, self.own.name)


def _from_vllm(name: str) -> Any:
    if found := getattr(importlib.import_module("vllm.tool_parsers.utils"), name, None):
        return found
    raise ConstraintError("this vLLM release does not show a model such tools as namespaces and custom ones")


def listed(entries: Sequence[Any]) -> Iterator[Tool]:
    """Yield the tools in a request's `tools`."""
    for entry in entries:
        yield from (Tool(member, entry) for member in entry.tools) if entry.type == "namespace" else [Tool(entry)]


def _allowed(tools: list[Tool], references: list[dict[str, Any]]) -> list[Tool]:
    chosen = set()
    for reference in references:
        meant = [tool for tool in tools if tool.is_meant_by(reference)]
        exact = [tool for tool in meant if tool.entry.type in _NAMED and tool.name == reference.get("name")]
        if not meant:
            raise ConstraintError(f"`allowed_tools` lists {reference}, which is not among the request's tools")
        chosen |= {id(tool.entry) for tool in (exact if exact and reference.get("type") != "namespace" else meant)}
    return [tool for tool in tools if id(tool.entry) in chosen]


def _as_function(tool: Tool) -> Any:
    """Return the strict function of one string that stands for a custom tool, as vLLM shows it to the model."""
    parameters = _from_vllm("custom_tool_parameters")()
    (text,) = parameters["properties"].values()
    text[grammars.KEYWORD] = {"syntax": tool.entry.format.syntax, "definition": tool.entry.format.definition}
    kind = importlib.import_module("openai.types.responses").FunctionTool
    return kind(type="function", name=tool.name, parameters=parameters, strict=True)


def for_the_grammar(entries: Sequence[Any], allowed: list[dict[str, Any]] | None) -> list[Any]:
    """Return the `tools` to make a grammar of: only those allowed, and a function for each that has a grammar."""
    tools = list(listed(entries))
    return [
        _as_function(tool)
        if tool.has_grammar
        else (tool.namespace.model_copy(update={"tools": [tool.entry]}) if tool.namespace else tool.entry)
        for tool in (tools if allowed is None else _allowed(tools, allowed))
    ]


def may_be_called(request: Any) -> bool:
    """Tell whether a request has tools, and lets the model call them."""
    return bool(getattr(request, "tools", None)) and request.tool_choice != "none"


def is_forced(request: Any) -> bool:
    """Tell whether a request leaves the model no way but to call a tool."""
    choice = request.tool_choice
    return fields.forces_a_call(choice.model_dump() if hasattr(choice, "model_dump") else choice)


def drop_formats(request: Any) -> None:
    """Take away the format that a request asks of its text, on either route."""
    for field in ("response_format", "text"):
        if getattr(request, field, None) is not None:
            setattr(request, field, None)


def chosen_name(request: Any) -> str | None:
    """Return the name of the one tool that `tool_choice` names."""
    return getattr(getattr(request.tool_choice, "function", request.tool_choice), "name", None)


def functions(entries: Sequence[Any]) -> list[Any]:
    """Return the functions that the model is shown for a request's `tools`, each with a name and parameters."""
    shown = (getattr(tool, "function", tool) for tool in _from_vllm("get_function_tools")(entries))
    return [function for function in shown if function.name]


def strict_schemas(request: Any) -> dict[str, Any]:
    """Return the parameters of the strict tools that may be called, by name."""
    chosen = chosen_name(request)
    return {
        tool.name: tool.own.parameters
        for tool in listed(request.tools)
        if getattr(tool.own, "strict", None) and getattr(tool.own, "parameters", None) and chosen in (None, tool.name)
    }
