"""Where two JSON values differ, and what a schema says of that place."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

from ..util.json_data import dig, items

MISSING: Any = object()
"""In place of a member that one side lacks."""
Path = tuple[str | int, ...]


def leaves(value: Any, *, keys: bool = True) -> Iterator[Any]:
    """Every scalar in a value, and every key."""
    todo = [value]
    while todo:
        inner = todo.pop()
        if isinstance(inner, dict):
            todo += [*(inner if keys else ()), *inner.values()]
        elif isinstance(inner, list | tuple):
            todo += inner
        else:
            yield inner


def differences(meant: Any, got: Any, path: Path = ()) -> Iterator[tuple[Path, Any, Any]]:
    """Each innermost place where two values differ, with both sides. Python takes true for 1, and JSON does not."""
    if isinstance(meant, dict) and isinstance(got, dict):
        for key in meant | got:
            yield from differences(meant.get(key, MISSING), got.get(key, MISSING), (*path, key))
    elif isinstance(meant, list) and isinstance(got, list) and len(meant) == len(got):
        for index, pair in enumerate(zip(meant, got, strict=True)):
            yield from differences(*pair, (*path, index))
    elif meant != got or isinstance(meant, bool) != isinstance(got, bool):
        yield path, meant, got


def path_of(pointer: str | None) -> Path:
    """The steps of a JSON Pointer."""
    return tuple(step.replace("~1", "/").replace("~0", "~") for step in (pointer or "").split("/")[1:])


def value_at(value: Any, path: Path) -> Any:
    """What stands at the end of a path, or None."""
    for step in map(str, path):
        value = {str(index): it for index, it in enumerate(value)} if isinstance(value, list) else value
        value = dig(value, step)
    return value


@dataclass(frozen=True)
class Place:
    """The schemas that may apply to one value, and what lay on the way to them."""

    nodes: tuple[dict[str, Any], ...] = ()
    behind_ref: bool = False
    in_union: bool = False
    is_required: bool = False

    @classmethod
    def at(cls, schema: Any, path: Path) -> "Place":
        """The place of the value at ``path``. A reference to another document is noted, and not followed."""
        place = cls()._opened([schema], schema)
        for step in path:
            is_required = any(step in items(node.get("required")) for node in place.nodes)
            place = place._opened([_inside(node, str(step)) for node in place.nodes], schema)
            place = replace(place, is_required=is_required)
        return place

    def has(self, *keywords: str) -> bool:
        """Whether any of its schemas has one of these keywords."""
        return any(keyword in node for node in self.nodes for keyword in keywords)

    @property
    def choices(self) -> list[Any]:
        """The values that ``enum`` and ``const`` list."""
        return [it for node in self.nodes for it in (*items(node.get("enum")), node.get("const", MISSING))]

    def _opened(self, todo: list[Any], root: Any) -> "Place":
        nodes: dict[int, dict[str, Any]] = {}
        behind_ref, in_union = self.behind_ref, self.in_union
        while todo:
            node = todo.pop()
            if not isinstance(node, dict) or id(node) in nodes:
                continue
            nodes[id(node)] = node
            branches = [*items(node.get("anyOf")), *items(node.get("oneOf"))]
            in_union = in_union or bool(branches) or len(items(node.get("type"))) > 1
            todo += [*branches, *items(node.get("allOf"))]
            if isinstance(target := node.get("$ref"), str):
                behind_ref = True
                todo += [value_at(root, path_of(unquote(target)))] if target.startswith("#") else []
        return Place(tuple(nodes.values()), behind_ref, in_union)


def _inside(node: dict[str, Any], step: str) -> Any:
    """The schema of one member or item."""
    found = (dig(node, "properties", step), value_at(node.get("prefixItems"), (step,)))
    return next((it for it in (*found, node.get("items"), node.get("additionalProperties")) if it is not None), None)
