"""Making a parser's own grammar as strict as its tools' schemas. Nothing here imports vLLM."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ...limits import ConstraintError

Node = dict[str, Any]
Schemas = Mapping[str, Any]
"""The parameters of each strict tool, by its name."""

_ANY_OBJECT = {"type": "object"}
_LLAMA_CALL = '{"name": '
_KIMI_CALL = re.compile(r'<\|open\|>call tool="(?P<name>.*)" index="')
_HUNYUAN_CALL = re.compile(r"<tool_call(?P<suffix>[^>]*)>(?P<name>[^<\s{]+)")


def _nodes(value: Any) -> Iterator[Node]:
    if isinstance(value, list):
        for inner in value:
            yield from _nodes(inner)
    elif isinstance(value, dict):
        yield value
        for name, inner in value.items():
            yield from _nodes(inner) if name != "json_schema" and isinstance(inner, (list, dict)) else ()


def _schema_node(schema: Any, style: str, **more: Any) -> Node:
    return {"type": "json_schema", "json_schema": schema, "style": style, **more}


def _with_whole_schema(tag: Node, strict: Schemas) -> None:
    """Two parsers spell out each parameter in the tag, and lose most of the schema on the way."""
    has_schema = any(node.get("type") == "json_schema" for node in _nodes(tag["content"]))
    if match := _KIMI_CALL.fullmatch(tag["begin"]):
        tag["content"]["elements"][-1] = _schema_node(strict.get(match["name"], _ANY_OBJECT), "kimi_k3_xml")
    elif (match := _HUNYUAN_CALL.fullmatch(tag["begin"])) and match["name"] in strict and not has_schema:
        tag["content"] = _schema_node(strict[match["name"]], "glm_xml", marker_suffix=match["suffix"])


def stricter_tag(text: str, strict: Schemas, markers: Iterable[str]) -> Node:
    """Return a parser's tag with each strict tool's whole schema, and with more markers kept out of its strings."""
    tag: Node = json.loads(text)
    for node in _nodes(tag):
        if node.get("type") == "tag" and isinstance(node["begin"], str):
            _with_whole_schema(node, strict)
        elif node.get("triggers") == [_LLAMA_CALL] and node.get("at_least_one"):  # any other text loses every call
            node.update(type="tags_with_separator", separator="; ", triggers=None, excludes=None)
    held = set()
    for node in (node for node in _nodes(tag) if node.get("type") == "json_schema"):
        node["excludes"] = sorted({*(node.get("excludes") or ()), *markers})
        node["json_schema"] = _ANY_OBJECT if node["json_schema"] is True else node["json_schema"]
        held.add(json.dumps(node["json_schema"], sort_keys=True))
    for name, schema in strict.items():
        if json.dumps(schema, sort_keys=True) not in held:
            raise ConstraintError(f"its grammar does not hold the schema of the strict tool {name!r}")
    return tag


def stricter_list(schema: Node) -> None:
    """Mend vLLM's schema for a plain list of calls: no stray keys, and references that stay within their own tool."""
    for number, call in enumerate(schema.get("items", {}).get("anyOf", ())):
        call["additionalProperties"] = False
        for key, own in call.get("properties", {}).items():
            if re.search(r'"\$ref": "#(?!/\$defs/)', json.dumps(own)):
                call["properties"][key] = {"$id": f"tool-{number}", "$defs": schema.get("$defs", {}), **own}


def is_all_json(tag: Node) -> bool:
    """Tell whether a tag has its arguments written as JSON, which states each value's type."""
    return all(node.get("style", "json") == "json" for node in _nodes(tag) if node.get("type") == "json_schema")
