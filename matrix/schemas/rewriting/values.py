"""Listing the few values of a node, and taking values out of a range."""

import math
from fractions import Fraction
from itertools import chain, islice, permutations, product
from typing import Any

from .keywords import Cannot, Node, as_type, stated_types, type_of

MAX_LISTED = 128


def _bounds(node: Node, *keywords: str) -> list[Fraction]:
    return [Fraction(str(node[keyword])) for keyword in keywords if keyword in node]


def is_empty(node: Node) -> bool:
    """Whether a node for numbers has no room between its bounds."""
    lows, highs = _bounds(node, "minimum", "exclusiveMinimum"), _bounds(node, "maximum", "exclusiveMaximum")
    if not (lows and highs and {"integer", "number"}.issuperset(stated_types(node))):
        return False
    return max(lows) > min(highs) or max(lows) == min(highs) in _bounds(node, "exclusiveMinimum", "exclusiveMaximum")


def _numbers(node: Node, are_whole: bool) -> list[Any]:
    lows, highs = _bounds(node, "minimum", "exclusiveMinimum"), _bounds(node, "maximum", "exclusiveMaximum")
    step = next(iter(_bounds(node, "multipleOf")), Fraction(are_whole))
    if not (lows and highs and step) or (min(highs) - max(lows)) / step >= MAX_LISTED:
        raise Cannot
    points = [count * step for count in range(math.ceil(max(lows) / step), math.floor(min(highs) / step) + 1)]
    return [int(point) if point.denominator == 1 else float(point) for point in points]


def _arrays(node: Node, definitions: dict[str, Any]) -> list[Any]:
    inner = node.get("items")
    if not isinstance(inner, dict) or "prefixItems" in node:
        raise Cannot
    inner = definitions[inner["$ref"].rpartition("/")[2]] if "$ref" in inner else inner
    if not isinstance(inner, dict) or "items" in inner:
        raise Cannot
    items, is_unique = candidates(inner, definitions), node.get("uniqueItems")
    most = min(node.get("maxItems", math.inf), len(items) if is_unique else math.inf)
    if most > MAX_LISTED:
        raise Cannot
    sizes = range(int(node.get("minItems", 0)), int(most) + 1)
    rows = chain.from_iterable(
        permutations(items, size) if is_unique else product(items, repeat=size) for size in sizes
    )
    return list(map(list, islice(rows, MAX_LISTED + 1)))


def candidates(node: Node, definitions: dict[str, Any]) -> list[Any]:
    """A short list that has every value of a node, and perhaps others."""
    if "const" in node or "enum" in node:
        return [node["const"]] if "const" in node else list(node["enum"])
    types = stated_types(node)
    if {"string", "object"}.intersection(types):
        raise Cannot
    found: list[Any] = ([None] if "null" in types else []) + ([True, False] if "boolean" in types else [])
    found += _numbers(node, "number" not in types) if "integer" in types else []
    found += _arrays(node, definitions) if "array" in types else []
    if len(found) > MAX_LISTED:
        raise Cannot
    return found


def listing(values: list[Any]) -> Node:
    """The node for exactly these values."""
    types = list(dict.fromkeys(map(type_of, values)))
    return {"type": as_type(types), "enum": values} if isinstance(as_type(types), str) else {"enum": values}


def without(node: Node, excluded: Node) -> list[Node]:
    """Nodes whose union is a node less the types or the values that ``excluded`` names."""
    types = stated_types(node)
    if "type" in excluded:
        left = [name for name in types if name not in stated_types(excluded)]
        if "number" in left and "integer" not in left:
            raise Cannot
        return [{**node, "type": as_type(left)}] if left else []
    found = [node]
    for value in (value for value in candidates(excluded, {}) if type_of(value) in types):
        if value is None:
            found = [rest for each in found for rest in without(each, {"type": "null"})]
        elif type_of(value) in ("integer", "number") and len(found) < 8:
            found = [
                {**each, keyword: tighter(each.get(keyword, value), value)}
                for each in found
                for keyword, tighter in (("exclusiveMaximum", min), ("exclusiveMinimum", max))
            ]
            found = [each for each in found if not is_empty(each)]
        else:
            raise Cannot
    return found
