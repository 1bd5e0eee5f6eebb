"""The types of a tool's arguments, from its whole schema: through `$ref`, unions, `allOf`, `enum` and `const`."""

from __future__ import annotations

import json
from contextlib import suppress
from functools import lru_cache
from typing import Any

from ..limits import ConstraintError, compiling
from ..schema.algebra import Algebra
from ..schema.document import Document
from ..schema.keys import names_of
from ..schema.reader import Reader
from ..schema.shapes import KINDS, TRUE, Objects, Term
from ..schema.terms import Terms

Kinds = frozenset[str]
"""JSON Schema's types."""
EVERY_KIND = frozenset((*KINDS, "integer"))

_ONE_SCHEMA, _MANY_SCHEMAS = ("additionalProperties",), ("anyOf", "oneOf", "allOf")
_NAMED_SCHEMAS = ("properties", "$defs", "definitions")
_PLAIN = ("type", "required", "enum", "const", "nullable")


class Typist:
    """Answers questions about the formulas of one schema."""

    def __init__(self) -> None:
        self.algebra = Algebra(Terms())

    def root(self, text: str) -> Term:
        """Return the schema's formula."""
        return Reader(Document(text), self.algebra.terms, "any").root()

    def kinds(self, *terms: Term) -> list[str]:
        """Return the JSON types that some formulas allow."""
        return [kind for kind in KINDS if any(self.algebra.cases(term, kind) for term in terms)]

    def value(self, shape: Objects, name: str) -> Term:
        """Return the formula of a key's value."""
        own = next((term for key, term in shape.properties if key == name), TRUE)
        return self.algebra.value_term(shape, name, own, True)

    def members(self, terms: list[Term]) -> dict[str, list[Term]]:
        """Return each named key of some formulas' objects, with its value's formula in each case that has it."""
        found: dict[str, list[Term]] = {}
        for shape in (shape for term in terms for shape in self.algebra.cases(term, "object")):
            own = dict(shape.properties)
            for name in names_of(shape):
                if (value := self.algebra.value_term(shape, name, own.get(name, TRUE), True)) is not TRUE:
                    found.setdefault(name, []).append(value)
        return found

    def in_doubt(self, members: dict[str, list[Term]]) -> tuple[str, ...]:
        """Return the keys whose value is a string in one case and not in another."""
        return tuple(name for name, terms in members.items() if self._is_in_doubt(terms))

    def _is_in_doubt(self, terms: list[Term]) -> bool:
        """Tell whether one case's string could be read as a value that only another case allows."""
        every = self.kinds(*terms)
        return any("string" in (kinds := self.kinds(term)) and kinds != every for term in terms)


def _outline(schema: Any, root: Any) -> Any:
    """Return a schema with only the keywords that tell of types, and no reference that leads nowhere."""
    if not isinstance(schema, dict):
        return schema is not False
    kept = {name: schema[name] for name in _PLAIN if name in schema}
    if not isinstance(kept.get("required", []), list):
        del kept["required"]
    if not set(map(str, kind if isinstance(kind := kept.get("type", []), list) else [kind])) <= EVERY_KIND:
        del kept["type"]
    for name, inner in schema.items():
        if name in _ONE_SCHEMA and "patternProperties" not in schema:
            kept[name] = _outline(inner, root)
        elif name in _MANY_SCHEMAS and isinstance(inner, list):
            kept["anyOf" if name == "oneOf" else name] = [_outline(each, root) for each in inner]
        elif name in _NAMED_SCHEMAS and isinstance(inner, dict):
            kept[name] = {key: _outline(each, root) for key, each in inner.items()}
    steps = str(schema.get("$ref")).split("/")
    if len(steps) == 3 and steps[0] == "#" and steps[1] in _NAMED_SCHEMAS and steps[2] in (root.get(steps[1]) or ()):
        kept["$ref"] = schema["$ref"]
    return kept


class ArgumentTypes:
    """What one tool's schema says of its arguments. It takes any schema: of one that it can't read, it knows less."""

    def __init__(self, text: str) -> None:
        self._typist, self._shapes, self._named = Typist(), tuple[Objects, ...](), dict[str, Kinds]()
        self.in_doubt: tuple[str, ...] = ()
        """The arguments that are a string in one case of the schema and not in another."""
        try:
            self._read(text)
        except ConstraintError:
            with suppress(ConstraintError, RecursionError, TypeError):
                self._read(json.dumps(_outline(schema := json.loads(text), schema)))

    def _read(self, text: str) -> None:
        typist = Typist()
        with compiling():
            members = typist.members([root := typist.root(text)])
            shapes = typist.algebra.cases(root, "object")
            in_doubt = typist.in_doubt(members)
            named = {name: _kinds(typist, terms) for name, terms in members.items()}
        self._typist, self._shapes, self._named, self.in_doubt = typist, shapes, named, in_doubt

    def kinds(self, name: str) -> Kinds:
        """Return the types that an argument may have."""
        if name in self._named:
            return self._named[name]
        with suppress(ConstraintError), compiling():
            return _kinds(self._typist, [self._typist.value(shape, name) for shape in self._shapes])
        return EVERY_KIND

    def loose_schema(self) -> dict[str, Any]:
        """Return a schema that holds only the arguments' types, and the keys that every case requires."""
        first, *others = [shape.required for shape in self._shapes] or [()]
        return {
            "type": "object",
            "properties": {name: {"type": sorted(own)} for name, own in self._named.items() if own != EVERY_KIND},
            "required": [name for name in first if all(name in required for required in others)],
        }


def _kinds(typist: Typist, terms: list[Term]) -> Kinds:
    kinds = frozenset(typist.kinds(*terms))
    numbers = [shape for term in terms for shape in typist.algebra.cases(term, "number")]
    if numbers and all(shape.integer for shape in numbers):
        return kinds - {"number"} | {"integer"}
    return kinds | {"integer"} if numbers else kinds or EVERY_KIND


types_of = lru_cache(maxsize=1024)(ArgumentTypes)
