"""Keywords that a schema's author plainly means, though its dialect may ignore them."""

import json
from typing import Any

from jsonschema import Draft201909Validator, Draft202012Validator

from ..judges.schemas import SchemaJudge
from ..judges.subschemas import APPLICATORS, DEFINITIONS, located, pointer_to
from .shapes import HINTS

LIMITING = {"type", "enum", "const", "minContains", "maxContains"}.union(APPLICATORS, *HINTS.values()) - {*DEFINITIONS}
"""The keywords that can reject a value, but for references."""


def is_recent(draft: Any) -> bool:
    """Whether a draft applies the keywords beside ``$ref``."""
    return draft in (Draft202012Validator, Draft201909Validator)


def with_null(schema: Any) -> tuple[Any, list[str], list[str]]:
    """A copy in which OpenAPI's ``nullable`` adds null to the type, where it did, and where there was no type."""
    copy, typed, untyped = json.loads(json.dumps(schema)), [], []
    for way, node in sorted(located(copy), key=lambda pair: pair[0]):
        names = [node["type"]] if isinstance(node.get("type"), str) else node.get("type")
        if node.get("nullable") is not True:
            continue
        if not isinstance(names, list):
            untyped.append("#" + pointer_to(way))
        elif "null" not in names:
            node["type"] = [*names, "null"]
            typed.append("#" + pointer_to(way))
    return copy, typed, untyped


def with_neighbours(schema: Any) -> tuple[Any, dict[str, list[str]]]:
    """A copy in which the keywords beside ``$ref`` apply in any draft, and those that its own ignored, by place."""
    source = json.dumps(schema)
    copy, ignored = json.loads(source), {}
    beside = [(way, node) for way, node in located(copy) if "$ref" in node and node.keys() & LIMITING]
    if beside and not is_recent(SchemaJudge(source).draft):
        for way, node in sorted(beside, key=lambda pair: pair[0]):
            ignored["#" + pointer_to(way)] = [keyword for keyword in node if keyword in LIMITING]
            node["allOf"] = [*node.get("allOf", ()), {"$ref": node.pop("$ref")}]
    return copy, ignored
