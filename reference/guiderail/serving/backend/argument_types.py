"""Showing a tool parser the type of each argument. Nothing here imports vLLM.

A parser converts an argument by the `type` that it finds under `properties`. It follows no `$ref`, looks into no
union at the root and reads no `const`, and where it finds no type it hands over a string.
"""

from __future__ import annotations

import json
from functools import lru_cache
from typing import Any, NamedTuple

from ...calls.types import Typist
from ...limits import ConstraintError, compiling
from ...schema.algebra import item_term
from ...schema.shapes import Term

Node = dict[str, Any]


class Shown(NamedTuple):
    """A tool's parameters as its parser should see them."""

    text: str
    in_doubt: tuple[str, ...] = ()
    """The arguments that are a string in one case of the schema and not in another. No one type is right for them."""


class _Shower(Typist):
    def properties(self, own: Node, members: dict[str, list[Term]]) -> Node:
        given = own["properties"] if isinstance(own.get("properties"), dict) else {}
        return {**given, **{name: self.typed(given.get(name), terms) for name, terms in members.items()}}

    def typed(self, given: Any, terms: list[Term]) -> Node:
        """Return a subschema that states its types, as do those that are written out inside it."""
        own, kinds = dict(given) if isinstance(given, dict) else {}, self.kinds(*terms)
        if kinds and not isinstance(own.get("type"), str):
            if len(kinds) == 1 or "type" in own:
                own["type"] = kinds[0] if len(kinds) == 1 else kinds
            else:
                options = own["anyOf"] if isinstance(own.get("anyOf"), list) else []
                own["anyOf"] = options + [option for kind in kinds if (option := {"type": kind}) not in options]
        if isinstance(inner := own.get("properties"), dict):
            members = {name: values for name, values in self.members(terms).items() if name in inner}
            own["properties"] = self.properties(own, members)
        if isinstance(own.get("items"), dict):
            shapes = [shape for term in terms for shape in self.algebra.cases(term, "array")]
            items = [item_term(shape, index) for shape in shapes for index in range(len(shape.prefix) + 1)]
            own["items"] = self.typed(own["items"], items)
        return own


@lru_cache(maxsize=1024)
def _shown(text: str) -> Shown:
    typist, schema = _Shower(), json.loads(text)
    try:
        with compiling():
            members = typist.members([typist.root(text)])
            in_doubt = typist.in_doubt(members)
            properties = typist.properties(schema, {name: members[name] for name in members if name not in in_doubt})
    except ConstraintError:  # a strict tool's grammar is refused for the same cause
        return Shown(text)
    return Shown(json.dumps({**schema, "properties": properties}), in_doubt) if properties else Shown(text, in_doubt)


def with_types(schema: Node) -> tuple[Node, tuple[str, ...]]:
    """Return a copy of a tool's parameters that states each argument's types, and the arguments that stay in doubt."""
    shown = _shown(json.dumps(schema))
    return json.loads(shown.text), shown.in_doubt
