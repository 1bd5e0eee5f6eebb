"""Keeping the words that a model reads when the nodes that held them are merged or listed."""

import json
from typing import Any

from ...judges.subschemas import children
from .keywords import Node, notes
from .references import PREFIX


def _parts(schema: Any, definitions: dict[str, Any]) -> list[Node]:
    """The nodes that describe a valid value or something inside it, the outermost first."""
    found, seen = [schema], set()
    for node in found:
        if isinstance(node, dict):
            found += (child for steps, child in children(node) if steps[0] not in ("not", "if", *notes(node)))
            if "$ref" in node and node["$ref"] not in seen:
                seen.add(node["$ref"])
                found.append(definitions[node["$ref"].removeprefix(PREFIX)])
    return [node for node in found if isinstance(node, dict)]


def kept(old: Node, new: Any, definitions: dict[str, Any]) -> tuple[Any, list[str]]:
    """``new`` with each description of ``old`` that it lost added to its own, and the other notes that it lost."""
    if not isinstance(new, dict):
        return new, []
    remaining = [pair for node in _parts(new, definitions) for pair in notes(node).items()]
    lines = [new["description"]] if "description" in new else []
    said = "".join(f"\n{text}\n" for keyword, text in remaining if keyword == "description")
    lost = []
    for node in _parts(old, definitions):
        value = [node["const"]] if "const" in node else node.get("enum", [])
        label = f"{json.dumps(value[0], ensure_ascii=False)}: " if len(value) == 1 and node is not old else ""
        for keyword, text in notes(node).items():
            if (keyword, text) in remaining:
                continue
            if keyword != "description" and not (keyword == "title" and label):  # such a title says what a value means
                lost.append(keyword)
            elif f"\n{label}{text}\n" not in said:
                lines.append(f"{label}{text}")
    described = {"description": "\n".join(dict.fromkeys(lines))} if lines else {}
    return {**new, **described}, list(dict.fromkeys(lost))
