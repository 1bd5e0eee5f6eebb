"""Several schemas that one value must satisfy, as a single one."""

from collections.abc import Callable
from typing import Any

from ..shapes import TYPES
from .keywords import Cannot, Node, all_of, as_type, asserted, notes, stated_types
from .references import Document

_JOINED: dict[str, Callable[[list[Any]], Any]] = {
    **dict.fromkeys(("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"), max),
    **dict.fromkeys(("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"), min),
    "uniqueItems": any,
    "propertyNames": all_of,
    "items": all_of,
    "required": lambda lists: list(dict.fromkeys(name for names in lists for name in names)),
}
_MEMBERS = ("properties", "patternProperties", "additionalProperties")
_BY_PLACE = ("prefixItems", "additionalItems", "contains", "minContains", "maxContains")


def _members(parts: list[Node], required: list[str], document: Document) -> Node:
    """Each named key gets all that any part asks of it."""
    names = dict.fromkeys([*(name for part in parts for name in part.get("properties", ())), *required])
    properties = {}
    for name in names:
        asked = []
        for part in parts:
            own = [part["properties"][name]] if name in part.get("properties", ()) else []
            own += (inner for key, inner in part.get("patternProperties", {}).items() if document.matches(key, name))
            asked += own or [part.get("additionalProperties", True)]
        properties[name] = all_of(asked)
    spent = {f"^{name}$" for name in names if name.isidentifier()}
    patterns = [
        {key: inner for key, inner in it.get("patternProperties", {}).items() if key not in spent} for it in parts
    ]
    others = [part["additionalProperties"] for part in parts if "additionalProperties" in part]
    if (
        any(patterns)
        and sum(bool(own) or "additionalProperties" in it for own, it in zip(patterns, parts, strict=True)) > 1
    ):
        raise Cannot
    found: Node = {"properties": properties} if properties else {}
    found |= {"patternProperties": next(filter(None, patterns))} if any(patterns) else {}
    names_none = not any(inner is not False for part in parts for inner in part.get("properties", {}).values())
    if others or (properties and names_none):  # a backend takes a list of keys for all that are wanted
        found["additionalProperties"] = all_of(others)
    return found


def merged(parts: list[Node], document: Document) -> Node | None:
    """The parts' keywords together, but for ``enum``, ``const`` and ``not``. None if they share no type."""
    found: Node = {}
    for part in reversed(parts):
        found |= notes(part)
    if any("type" in part for part in parts):
        if not (types := [name for name in TYPES if all(name in stated_types(part) for part in parts)]):
            return None
        found["type"] = as_type(types)
    about_items = [part for part in parts if part.keys() & {"items", *_BY_PLACE}]
    if len(about_items) > 1 and any(it.keys() & _BY_PLACE or isinstance(it["items"], list) for it in about_items):
        raise Cannot
    for keyword in dict.fromkeys(keyword for part in parts for keyword in part if keyword in asserted(part)):
        values = [part[keyword] for part in parts if keyword in part]
        if keyword in _MEMBERS or keyword == "required":
            required = _JOINED["required"]([part.get("required", ()) for part in parts])
            found |= _members(parts, required, document) | ({"required": required} if required else {})
        elif keyword not in ("type", "enum", "const", "not"):
            if keyword not in _JOINED and len(set(map(repr, values))) > 1:
                raise Cannot
            found[keyword] = _JOINED[keyword](values) if keyword in _JOINED and values[1:] else values[0]
    return found
