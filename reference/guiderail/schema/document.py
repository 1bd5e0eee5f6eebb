"""A schema document: its values, its draft, and where its references lead. Nothing is ever fetched."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from decimal import Decimal, DecimalException
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin

from ..limits import MAX_DIGITS, MAX_NESTING, MAX_SCHEMA_CHARS, ConstraintError, check_nesting, spend

_DRAFTS = {"draft-03": 3, "draft-04": 4, "draft-06": 6, "draft-07": 7, "2019-09": 2019, "2020-12": 2020}
_MAPS = {"properties", "patternProperties", "definitions", "$defs", "dependencies", "dependentSchemas"}
_APPLICATORS = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "items", "prefixItems", "additionalItems", "contains"),
    *("additionalProperties", "propertyNames", "unevaluatedItems", "unevaluatedProperties", "contentSchema"),
}
_ENTERING = {"$schema", "$id", "id"}
_ROOT_URI = "http://guiderail.invalid/"
RECURSIVE_ANCHOR = ""
UNDECLARED = 9999
"""The draft of a schema with no `$schema`: the latest, with the keywords of the others too."""


class Place(NamedTuple):
    """A value in the document, with its JSON pointer, its base URI and its draft."""

    value: Any
    pointer: str
    base: str
    draft: int

    def error(self, keyword: str, problem: str) -> ConstraintError:
        """Return the refusal of one of this schema's keywords."""
        return ConstraintError(f"`{keyword}` at {self.pointer}/{keyword}: {problem}")

    def child(self, *path: str | int) -> Place:
        """Return the place at `path`, within this one."""
        value, pointer = self.value, self.pointer
        for step in path:
            value = value[step]
            pointer += "/" + str(step).replace("~", "~0").replace("/", "~1")
        return Place(value, pointer, self.base, self.draft).entered()

    def entered(self) -> Place:
        """Apply the schema's own `$schema` and `$id`."""
        place = self
        if not isinstance(self.value, dict) or self.value.keys().isdisjoint(_ENTERING):
            return place
        if isinstance(dialect := self.value.get("$schema"), str):
            draft = next((number for name, number in _DRAFTS.items() if name in dialect), self.draft)
            place = place._replace(draft=draft)
        if identifier := place.identifier():
            place = Place(self.value, self.pointer, place.absolute(identifier, "$id")[0], place.draft)
        return place

    def identifier(self) -> str:
        """Return the schema's `$id`, if it has one that counts."""
        found = self.value.get("id" if self.draft <= 4 else "$id")
        return found if isinstance(found, str) and (self.draft > 7 or "$ref" not in self.value) else ""

    def absolute(self, reference: str, keyword: str) -> tuple[str, str]:
        """Split a reference into an absolute URI and a fragment."""
        address, _, fragment = reference.partition("#")
        try:
            return urljoin(self.base, address) if address else self.base, unquote(fragment)
        except ValueError as error:
            raise self.error(keyword, f"{reference!r} is not a URI: {error}") from None


def _number(text: str) -> Decimal:
    try:
        value = Decimal(text)
    except DecimalException:
        value = None
    if value is None or len(text) > MAX_DIGITS or abs(value.adjusted()) > MAX_DIGITS:
        raise ConstraintError(f"the schema has a number of over {MAX_DIGITS:,} digits, which is the limit")
    return value


def _not_json(name: str) -> None:
    raise ConstraintError(f"the schema holds {name}, which is not JSON")


def _pieces(value: Any, depth: int) -> Iterator[str]:
    check_nesting(depth, "the schema")
    if isinstance(value, dict):
        yield "{"
        for index, (key, member) in enumerate(value.items()):
            if not isinstance(key, str):
                raise ConstraintError(f"the schema has the key {key!r}, which is not a string")
            yield f"{',' if index else ''}{json.dumps(key)}:"
            yield from _pieces(member, depth + 1)
        yield "}"
    elif isinstance(value, (list, tuple)):
        yield "["
        for index, item in enumerate(value):
            yield "," if index else ""
            yield from _pieces(item, depth + 1)
        yield "]"
    elif isinstance(value, (Decimal, int)) and not isinstance(value, bool):
        yield str(Decimal(value))
    elif value is None or isinstance(value, (str, bool, float)):
        yield json.dumps(value)
    else:
        raise ConstraintError(f"the schema holds a {type(value).__name__}, which is not JSON")


def schema_text(schema: Any) -> str:
    """Return the JSON text of a schema given as text, as Python values or as a Pydantic model."""
    if hasattr(schema, "model_json_schema"):
        schema = schema.model_json_schema()
    if not isinstance(schema, str):
        try:
            schema = json.dumps(schema, separators=(",", ":"))
        except (TypeError, ValueError, RecursionError):  # a Decimal or a huge integer, or else a mistake to name
            schema = "".join(_pieces(schema, 0))
    if len(schema) > MAX_SCHEMA_CHARS:
        raise ConstraintError(f"the schema has {len(schema):,} characters; the limit is {MAX_SCHEMA_CHARS:,}")
    return str(schema)


def _check_depth(root: Any) -> None:
    level, depth = [root], 0
    while level := [each for each in level if isinstance(each, (dict, list))]:
        depth += 1
        check_nesting(math.ceil(depth / 2), "the schema")  # a subschema usually lies two levels below its parent
        level = [member for each in level for member in (each.values() if isinstance(each, dict) else each)]


class _Index(NamedTuple):
    resources: dict[str, Place]
    anchors: dict[tuple[str, str], Place]
    dynamic: dict[str, dict[str, Place]]  # by resource, then by name


class Document:
    """A parsed schema. Every number in it is a Decimal."""

    def __init__(self, text: str) -> None:
        try:
            value = json.loads(text, parse_float=_number, parse_int=_number, parse_constant=_not_json)
        except json.JSONDecodeError as error:
            raise ConstraintError(f"the schema is not JSON: {error}") from None
        if text.count("{") + text.count("[") > 2 * MAX_NESTING:
            _check_depth(value)
        self.root = Place(value, "#", _ROOT_URI, UNDECLARED).entered()
        self._targets: dict[tuple[str, str], Place] = {}
        self.is_dynamic = "$dynamicAnchor" in text or "$recursiveAnchor" in text or "\\u00" in text

    @cached_property
    def _index(self) -> _Index:
        index = _Index({self.root.base: self.root}, {}, {})
        todo = [self.root]
        for place in todo:
            spend(3 + len(place.pointer) // 200)
            if not isinstance(place.value, dict):
                continue
            index.resources.setdefault(place.base, place)
            names = [place.identifier().partition("#")[2], place.value.get("$anchor")]
            if isinstance(dynamic := place.value.get("$dynamicAnchor"), str):
                names.append(dynamic)
                index.dynamic.setdefault(place.base, {})[dynamic] = place
            if place.value.get("$recursiveAnchor") is True and index.resources[place.base] is place:
                index.dynamic.setdefault(place.base, {})[RECURSIVE_ANCHOR] = place
            index.anchors.update({(place.base, name): place for name in names if name and isinstance(name, str)})
            for keyword, value in place.value.items():
                if keyword in _MAPS and isinstance(value, dict):
                    todo += (place.child(keyword, name) for name in value)
                elif keyword in _APPLICATORS and isinstance(value, list):
                    todo += (place.child(keyword, position) for position in range(len(value)))
                elif keyword in _APPLICATORS:
                    todo.append(place.child(keyword))
        return index

    def dynamic_anchors(self, base: str) -> dict[str, Place]:
        """Return the dynamic anchors of a resource, by name."""
        return self._index.dynamic.get(base, {}) if self.is_dynamic else {}

    def resolve(self, place: Place, keyword: str) -> Place:
        """Return the target of the reference under `keyword`."""
        reference = place.value[keyword]
        if not isinstance(reference, str):
            raise place.error(keyword, "must be a string")
        if (place.base, reference) not in self._targets:
            self._targets[place.base, reference] = self._find(place, keyword, reference)
        return self._targets[place.base, reference]

    def _find(self, place: Place, keyword: str, reference: str) -> Place:
        uri, fragment = place.absolute(reference, keyword)
        target = self.root if uri == self.root.base else self._index.resources.get(uri)
        if target is None:
            raise place.error(keyword, f"{reference!r} is outside the schema, and remote references are never fetched")
        if fragment and not fragment.startswith("/"):
            target = self._index.anchors.get((uri, fragment))
        else:
            for part in fragment.split("/")[1:]:
                target = target and _descend(target, part.replace("~1", "/").replace("~0", "~"))
        if target is None:
            raise place.error(keyword, f"{reference!r} leads nowhere")
        return target


def _descend(place: Place, step: str) -> Place | None:
    if isinstance(place.value, list) and re.fullmatch("[0-9]{1,9}", step) and int(step) < len(place.value):
        return place.child(int(step))
    return place.child(step) if isinstance(place.value, dict) and step in place.value else None
