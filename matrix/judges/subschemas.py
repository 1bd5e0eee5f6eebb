"""Finding one's way round a JSON Schema."""

from collections.abc import Iterable, Iterator
from typing import Any

_BY_NAME = ("$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties")
_DATA = ("const", "default", "dependentRequired", "enum", "example", "examples")


def subschemas(schema: object) -> Iterator[dict[str, Any]]:
    """The schema and every object in it that may be one, leaving out data such as a ``const``.

    Unknown keywords are entered, because a ``$ref`` may point anywhere (OpenAPI's ``components``, say).
    """
    todo = [schema]
    while todo:
        node = todo.pop()
        if isinstance(node, list):
            todo += node
        elif isinstance(node, dict):
            yield node
            for keyword, value in node.items():
                if keyword not in _DATA:
                    todo += value.values() if keyword in _BY_NAME and isinstance(value, dict) else [value]


def pointer_to(path: Iterable[str | int]) -> str:
    """The JSON Pointer for a path of keys and indexes."""
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)
