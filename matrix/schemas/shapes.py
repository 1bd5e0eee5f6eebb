"""A schema as a short list of shapes, with its references, unions and conditions unfolded."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from ..judges.subschemas import subschemas

MAX_SHAPES = 24
"""How many ways to combine branches are walked. Each branch beyond them is still walked once."""
MAX_VISITS = 2
"""How often one reference is followed on the way to a value."""

TYPES = ("string", "integer", "number", "boolean", "object", "array", "null")
HINTS = {
    "string": {"minLength", "maxLength", "pattern", "format"},
    "number": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
    "array": {"items", "prefixItems", "minItems", "maxItems", "uniqueItems", "contains"},
    "object": {
        "properties", "required", "additionalProperties", "patternProperties", "propertyNames", "minProperties",
        "maxProperties", "dependentRequired",
    },
}  # fmt: skip


@dataclass(frozen=True)
class Shape:
    """Subschemas that one value should satisfy together, and the references followed to reach them."""

    parts: tuple[dict[str, Any], ...] = ()
    trail: tuple[str, ...] = ()
    odd: bool = False
    """It is there only to lead to near misses, such as a value that fits two branches of a ``oneOf``."""

    def __and__(self, other: "Shape") -> "Shape":
        return Shape(self.parts + other.parts, max(self.trail, other.trail, key=len), self.odd or other.odd)

    def all(self, *keywords: str, of: Any = object) -> list[Any]:
        """The values of these keywords in every part, if they are of the given type."""
        return [part[word] for part in self.parts for word in keywords if word in part and isinstance(part[word], of)]

    def numbers(self, *keywords: str) -> list[Any]:
        """The numeric values of these keywords."""
        return [value for value in self.all(*keywords) if type(value) in (int, float)]

    def counts(self, keyword: str) -> list[int]:
        """The values of a keyword such as ``minItems``."""
        return [int(value) for value in self.numbers(keyword)]

    def types(self) -> list[str]:
        """The types that it states or, failing that, that its keywords are about."""
        stated = [{names} if isinstance(names, str) else set(names) for names in self.all("type", of=str | list)]
        if not stated:
            return [name for name, hints in HINTS.items() if self.all(*hints)] or ["string", "integer"]
        return [
            name
            for name in TYPES
            if any(name in names for names in stated)
            and all(name in names or (name == "integer" and "number" in names) for names in stated)
        ]


class _Odd(dict[str, Any]):
    """A subschema of our own making, whose shapes are odd."""


def resolve(root: Any, reference: str) -> Any:
    """What a reference within the document points to, or None."""
    document, _, fragment = reference.partition("#")
    node = root
    if document:
        node = next((inner for inner in subschemas(root) if str(inner.get("$id")).endswith(document)), None)
    if fragment and not fragment.startswith("/"):
        names = ("$anchor", "$dynamicAnchor")
        return next((inner for inner in subschemas(node) if fragment in map(inner.get, names)), None)
    with contextlib.suppress(LookupError, TypeError, ValueError):
        for step in unquote(fragment).split("/")[1:]:
            node = node[int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")]
        return node
    return None


def _choices(schema: dict[str, Any]) -> Iterator[list[Any]]:
    """Lists of subschemas, from each of which a value takes one."""
    yield from ([part] for part in schema.get("allOf", ()))
    if "anyOf" in schema:
        yield schema["anyOf"]
    if "oneOf" in schema:
        yield [*schema["oneOf"], *(_Odd(allOf=list(pair)) for pair in itertools.pairwise(schema["oneOf"]))]
    if "if" in schema:
        yield [
            {"allOf": [schema["if"], schema.get("then", True)]},
            schema.get("else", True),
            _Odd(allOf=[schema["if"]]),
        ]
    if "not" in schema:
        yield [True, _Odd(allOf=[schema["not"]])]
    for keyword in ("dependentSchemas", "dependencies"):
        for key, inner in schema.get(keyword, {}).items():
            if isinstance(inner, dict):
                yield [True, {"allOf": [{"required": [key]}, inner]}]


def shapes(root: Any, schema: Any, trail: tuple[str, ...]) -> list[Shape]:
    """The ways to satisfy ``schema``, or to come close."""
    if not isinstance(schema, dict):
        return [] if schema is False else [Shape((), trail)]
    groups = [[shape for inner in choice for shape in shapes(root, inner, trail)] for choice in _choices(schema)]
    if isinstance(reference := schema.get("$ref", schema.get("$dynamicRef")), str):
        followed = trail.count(reference) < MAX_VISITS
        groups.insert(0, shapes(root, resolve(root, reference), (*trail, reference)) if followed else [])
    found = [Shape((schema,), trail, isinstance(schema, _Odd))]
    for group in groups:
        pairs = list(itertools.islice(itertools.product(range(len(found)), range(len(group))), MAX_SHAPES))
        if pairs:
            pairs += [(0, right) for right in range(MAX_SHAPES, len(group))]
            pairs += [(left, 0) for left in range(pairs[-1][0] + 1, len(found))]
        found = [found[left] & group[right] for left, right in pairs]
    return found
