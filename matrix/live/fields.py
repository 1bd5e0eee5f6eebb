"""The request fields that carry a constraint: writing them, and finding them in a user's request."""

from collections.abc import Iterator, Mapping
from typing import Any

from .answers import dig, loads

FAMILIES = ("structured_outputs", "guided", "response_format")
PATHS = {"chat": "/v1/chat/completions", "completions": "/v1/completions", "responses": "/v1/responses"}
_NAMES = {"json": "json", "regex": "regex", "choice": "choice", "gbnf": "grammar", "lark": "grammar"}


def field_for(family: str, kind: str) -> str | None:
    """The name of the field with which ``family`` carries this kind of constraint, if it has one."""
    if family == "response_format":
        return {"json": "response_format.json_schema", "json_object": "response_format.json_object"}.get(kind)
    if kind not in _NAMES:
        return "structured_outputs.json_object" if family == "structured_outputs" else None
    return f"guided_{_NAMES[kind]}" if family == "guided" else f"structured_outputs.{_NAMES[kind]}"


def carrying(field: str, constraint: Any) -> dict[str, Any]:
    """The part of a request body that puts ``constraint`` in ``field``."""
    outer, _, inner = field.partition(".")
    if inner == "format.json_schema":
        return {outer: {"format": {"type": "json_schema", "name": "answer", "schema": constraint, "strict": True}}}
    if inner == "json_schema":
        return {outer: {"type": inner, inner: {"name": "answer", "schema": constraint, "strict": True}}}
    if inner == "json_object":
        return {outer: {"type": inner} if outer == "response_format" else {inner: True}}
    return {outer: {inner: constraint} if inner else constraint}


def asking(endpoint: str, prompt: str) -> dict[str, Any]:
    """The part of a request body that holds the prompt."""
    if endpoint == "chat":
        return {"messages": [{"role": "user", "content": prompt}]}
    return {"input": prompt} if endpoint == "responses" else {"prompt": f"{prompt}\n"}


def tools_in(body: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters of each tool that a request offers, by name."""
    tools = body.get("tools")
    functions = [dig(tool, "function") or tool for tool in (tools if isinstance(tools, list) else ())]
    return {str(dig(function, "name")): dig(function, "parameters") or {} for function in functions}


def constraints_in(body: Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """Every field of a request that reaches the grammar code, as its name, its kind and its value."""
    options = body.get("structured_outputs")
    named = [(f"structured_outputs.{name}", name, value) for name, value in _members(options)]
    named += [(name, name.removeprefix("guided_"), value) for name, value in body.items() if name[:7] == "guided_"]
    for field, kind, value in named:
        if value is None or value is False:
            continue
        if kind == "grammar":
            kind = "gbnf" if "::=" in str(value) else "lark"
        yield field, kind, loads(value) if kind == "json" and isinstance(value, str) else value
    for outer, shape in (
        ("response_format", body.get("response_format")),
        ("text.format", dig(body, "text", "format")),
    ):
        kind = dig(shape, "type")
        if kind == "json_schema":
            yield f"{outer}.{kind}", "json", dig(shape, kind, "schema") or dig(shape, "schema") or {}
        elif kind not in (None, "text"):
            yield f"{outer}.{kind}", str(kind), None
    choice = body.get("tool_choice")
    for name, parameters in tools_in(body).items() if choice != "none" else ():
        if not isinstance(choice, dict) or name == (dig(choice, "function", "name") or choice.get("name")):
            yield "tool_choice", "json", parameters


def _members(value: Any) -> list[tuple[str, Any]]:
    return list(value.items()) if isinstance(value, dict) else []
