"""A schema whose every reference is a plain one into its own ``$defs``, so that any part can be moved."""

import json
import re
from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator

from ... import judges
from ...judges.base import Deadline
from ...judges.schemas import SchemaJudge
from ...judges.subschemas import DEFINITIONS, subschemas, with_children
from .. import dialects
from ..shapes import resolve
from .keywords import TURNING, Cannot, Node, Step

PREFIX = "#/$defs/"
_MAX_INLINED = 200
_ANNOTATIONS = {"title", "description", "default", "examples", "deprecated", "$comment"}
_PLACES = {*DEFINITIONS, "$anchor", "$dynamicAnchor", "$id", "$schema"}
_BEYOND_US = {"unevaluatedProperties", "unevaluatedItems", "$recursiveRef", "extends"}
"""What these allow depends on how their neighbours are written."""


def names_in(schema: Any) -> Iterator[str]:
    """The definitions that a part refers to directly."""
    targets = (node.get("$ref") for node in subschemas(schema))
    return (target.removeprefix(PREFIX) for target in targets if isinstance(target, str) and target.startswith(PREFIX))


class Document:
    """``root`` and ``definitions`` mean together what the schema meant."""

    def __init__(self, schema: Node, draft: Any) -> None:
        nodes = list(subschemas(schema))
        has_own_base = any(node is not schema and "$id" in node for node in nodes)
        inner_references = any(node is not schema and node.keys() & {"$ref", "$dynamicRef"} for node in nodes)
        anchors = [repr(node[key]) for node in nodes for key in ("$anchor", "$dynamicAnchor") if key in node]
        if any(node.keys() & _BEYOND_US for node in nodes) or (has_own_base and inner_references):
            raise Cannot
        if len(set(anchors)) < len(anchors):
            raise Cannot
        self.steps: list[Step] = []
        self._schema, self.is_recent = self._as_meant(schema), dialects.is_recent(draft)
        self._names: dict[int, str] = {}
        self.header = {"$schema": draft.META_SCHEMA["$schema"]} if draft is not Draft202012Validator else {}
        self.header |= {key: schema[key] for key in ("$schema",) if key in schema and not self.header}
        self.definitions: dict[str, Any] = {}
        self.root = self._plain(self._schema)
        self._patterns = SchemaJudge("{}")

    def _as_meant(self, schema: Node) -> Any:
        """What its author wrote counts, whatever the dialect: a server may be enforcing it today."""
        meant, typed, untyped = dialects.with_null(schema)
        meant, ignored = dialects.with_neighbours(meant)
        nodes = list(subschemas(meant))
        if ignored and any(node.keys() & TURNING for node in nodes):
            raise Cannot
        for node in nodes:
            node.pop("nullable", None)
        self.steps += (Step(f"write nullable as the type null at {where}") for where in typed)
        self.steps += (Step(f"drop nullable at {where}, where it has no effect without a type") for where in untyped)
        for where, keywords in ignored.items():
            words = " and ".join(keywords)
            narrows = f"{where} keeps to its {words}, which this draft ignores beside $ref"
            self.steps.append(Step(f"keep {words} beside $ref at {where}", narrows))
        return meant

    def _plain(self, node: Any, _: object = None) -> Any:
        if not isinstance(node, dict):
            return node
        if "$ref" in node and "$dynamicRef" in node:
            raise Cannot
        given = node.get("$ref", node.get("$dynamicRef") if self.is_recent else None)
        own = {key: value for key, value in node.items() if key not in _PLACES and key != "$dynamicRef"}
        if given is None:
            return with_children(own, self._plain)
        if (not given.startswith("#/") and given != "#") or "$ref" not in node:
            self.steps.append(Step(f"point straight at {given}"))
        return {**with_children(own, self._plain), "$ref": PREFIX + self._name(given)}

    def _name(self, reference: str) -> str:
        target = resolve(self._schema, reference)
        if not isinstance(target, dict):
            raise Cannot
        if id(target) not in self._names:
            name = re.sub(r"[^\w.-]", "_", re.split("[/#:]", reference)[-1], flags=re.ASCII) or "root"
            while name in self.definitions:
                name += "_"
            self._names[id(target)], self.definitions[name] = name, True
            self.definitions[name] = self._plain(target)
        return self._names[id(target)]

    def accepts(self, schema: Any, values: list[Any]) -> list[Any]:
        """Those of the values that a part allows."""
        whole = {**self.header, "allOf": [schema], "$defs": self.definitions}
        answers = [judges.verdict("json", whole, json.dumps(value)).valid for value in values]
        if None in answers:
            raise Cannot
        return [value for value, is_valid in zip(values, answers, strict=True) if is_valid]

    def matches(self, pattern: str, key: str) -> bool:
        """Whether one of ``patternProperties`` covers a key."""
        if (found := self._patterns.search(pattern, key, Deadline())) is None:
            raise Cannot
        return found


class Inliner:
    """Writes a document with its definitions in place of their references. One that leads back to itself stays."""

    def __init__(self, document: Document) -> None:
        self.document, self.steps = document, list[Step]()

    def whole(self) -> Node:
        """The new schema."""
        root = self._inlined(self.document.root, ())
        return {**self.document.header, **root, **({"$defs": self.document.definitions} if any(names_in(root)) else {})}

    def _inlined(self, node: Any, trail: tuple[str, ...]) -> Any:
        if not isinstance(node, dict):
            return node
        own = with_children(node, lambda child, _: self._inlined(child, trail))
        if "$ref" not in node or (name := node["$ref"].removeprefix(PREFIX)) in trail:
            return own
        self.steps.append(Step(f"write {name} in place of its $ref"))
        target = self._inlined(self.document.definitions[name], (*trail, name))
        del own["$ref"]
        if len(self.steps) > _MAX_INLINED or own.keys() - _ANNOTATIONS:
            raise Cannot
        return {**target, **own}
