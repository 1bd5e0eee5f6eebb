"""Finding one's way round a JSON Schema. Only this module knows which keywords hold schemas."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

Node = dict[str, Any]
Steps = tuple[str, ...]

DEFINITIONS = ("$defs", "definitions")
_BY_NAME = {*DEFINITIONS, "dependencies", "dependentSchemas", "patternProperties", "properties"}
_IN_PLACE = {
    "additionalItems", "additionalProperties", "allOf", "anyOf", "contains", "else", "if", "items", "not", "oneOf",
    "prefixItems", "propertyNames", "then", "unevaluatedItems", "unevaluatedProperties",
}  # fmt: skip
"""Each holds a schema or a list of them."""
APPLICATORS = _BY_NAME | _IN_PLACE
_DATA = {"const", "default", "dependentRequired", "enum", "example", "examples"}


def children(node: Node) -> Iterator[tuple[Steps, Any]]:
    """Each schema directly inside a node, with the way to it. Data, such as a ``const``, is left out.

    An object under an unknown keyword counts, because a ``$ref`` may point anywhere (OpenAPI's ``components``, say).
    """
    for keyword, value in node.items():
        found: Iterable[tuple[Steps, Any]] = [((keyword,), value)]
        if keyword in _BY_NAME and isinstance(value, dict):
            found = (((keyword, name), inner) for name, inner in value.items() if not isinstance(inner, list))
        elif isinstance(value, list):
            found = (((keyword, str(place)), inner) for place, inner in enumerate(value))
        if keyword not in _DATA:
            yield from (pair for pair in found if keyword in APPLICATORS or isinstance(pair[1], dict))


def with_children(node: Node, change: Callable[[Any, Steps], Any]) -> Node:
    """A copy of a node in which each schema under a known keyword is changed. ``change`` also gets the way to it."""
    found = {key: it.copy() if key in APPLICATORS and isinstance(it, dict | list) else it for key, it in node.items()}
    for steps, child in children(node):
        if steps[0] in APPLICATORS:
            holder: Any = found[steps[0]] if steps[1:] else found
            holder[int(steps[-1]) if isinstance(holder, list) else steps[-1]] = change(child, steps)
    return found


def located(schema: object) -> Iterator[tuple[Steps, Node]]:
    """The schema, or each in a list, and every object inside that may be one, with the way to it."""
    todo: list[tuple[Steps, Any]] = [((), schema)]
    while todo:
        way, node = todo.pop()
        if isinstance(node, list):
            todo += ((way, inner) for inner in node)
        elif isinstance(node, dict):
            yield way, node
            todo += ((way + steps, child) for steps, child in children(node))


def subschemas(schema: object) -> Iterator[Node]:
    """The same without the ways."""
    return (node for _, node in located(schema))


def pointer_to(path: Iterable[str | int]) -> str:
    """The JSON Pointer for a path of keys and indexes."""
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)
