"""Texts that a structural tag probably allows, and texts that miss it in one part. A judge sorts them."""

from collections.abc import Callable
from random import Random
from typing import Any

from ..judges.tags import Node
from . import strings

Texts = list[tuple[str, bool]]
"""The first is the likeliest to be valid. Each says whether it is ordinary enough to show a backend too strict."""
_PROSE = "Sure. "


def _around(before: str, inner: Texts, after: str) -> Texts:
    return [(before + text + after, ordinary) for text, ordinary in inner]


def texts(node: Node, random: Random, of_schema: Callable[[Any], Texts]) -> Texts:
    """Each text differs from the first in one part. ``of_schema`` gives the texts for a JSON Schema."""
    parts = [texts(inner, random, of_schema) for inner in (*node.get("elements", ()), *node.get("tags", ()))]
    parts += [texts(node["content"], random, of_schema)] if node.get("content") else []
    firsts, among = [part[0][0] for part in parts], [text for part in parts for text in part]
    match node["type"]:
        case "const_string":
            return [(node["value"], True), (node["value"][:-1] + "~", False)]
        case "json_schema":
            return of_schema(node.get("json_schema")) or [("{}", False)]
        case "regex":
            good = strings.matches(node["pattern"], random, 3) or [""]
            return [*((text, True) for text in good), *((text, False) for text in strings.near_misses(good[0], random))]
        case "any_text":
            return [(_PROSE, True), *((_PROSE + word, False) for word in node["excludes"])]
        case "tag":
            return [*_around(node["begin"], among, node["end"][0]), (node["begin"] + firsts[0], False)]
        case "sequence":
            varied = (_around("".join(firsts[:at]), part, "".join(firsts[at + 1 :])) for at, part in enumerate(parts))
            return [text for own in varied for text in own] or [("", True)]
    first = "".join(firsts[:1])
    repeated = [first + node.get("separator", "") + first, _PROSE + first, first + _PROSE] if "tags" in node else []
    return [*among, *((text, True) for text in (*repeated, "")), *((word + "~", False) for word in node["triggers"])]
