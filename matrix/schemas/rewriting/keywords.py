"""The kinds of keyword that rewriting tells apart."""

from typing import Any, NamedTuple

from ..dialects import LIMITING
from ..shapes import TYPES

Node = dict[str, Any]

COMBINING = {
    "$ref", "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependencies", "dependentRequired",
    "dependentSchemas",
}  # fmt: skip
ASSERTING = LIMITING | COMBINING
TURNING = ("not", "if", "oneOf", "contains")
"""Narrowing what is under these could widen the whole."""


class Cannot(Exception):
    """No rule covers this part, so it stays as it was written."""


class Step(NamedTuple):
    """One change, and the values that it loses."""

    text: str
    narrows: str = ""


def asserted(node: Node) -> set[str]:
    """The keywords of a node that can reject a value."""
    return node.keys() & ASSERTING


def notes(node: Node) -> Node:
    """The rest, such as its ``description``."""
    return {keyword: value for keyword, value in node.items() if keyword not in ASSERTING}


def stated_types(node: Node) -> list[str]:
    """The types that a node's ``type`` allows, with ``integer`` wherever ``number`` is."""
    given = node.get("type", TYPES)
    names = {given} if isinstance(given, str) else set(given)
    return [name for name in TYPES if name in names or (name == "integer" and "number" in names)]


def as_type(names: list[str]) -> str | list[str]:
    """Some types as the value of ``type``."""
    kept = [name for name in names if name != "integer" or "number" not in names]
    return kept[0] if len(kept) == 1 else kept


def type_of(value: Any) -> str:
    """The narrowest type of a JSON value."""
    if isinstance(value, float):
        return "integer" if value.is_integer() else "number"
    return {bool: "boolean", int: "integer", str: "string", list: "array", dict: "object"}.get(type(value), "null")


def all_of(parts: list[Any]) -> Any:
    """One schema for the values that satisfy each of several."""
    kept: list[Any] = []
    for part in parts:
        kept += [part] if part is not True and repr(part) not in map(repr, kept) else []
    return (
        False
        if any(part is False for part in kept)
        else kept[0]
        if len(kept) == 1
        else {"allOf": kept}
        if kept
        else True
    )
