"""The schemas of an OpenAPI or Swagger document, or of a file of definitions, each made to stand alone."""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from ..errors import UsageError
from ..judges.subschemas import DEFINITIONS, Steps, pointer_to, subschemas
from ..schemas.shapes import resolve
from ..util.json_data import dig, items, members
from .recognising import KEYWORDS

MAX_TOTAL = 50_000_000
"""Characters of all of a document's schemas, each with a copy of those that it refers to."""

_JSON = re.compile(r"[^;]*(json|\*)", re.IGNORECASE)
_NOT_OPERATIONS = {"example", "examples", "headers", "links", "schemas", "securitySchemes", *DEFINITIONS}


class Document:
    """``name`` is for errors. A schema is converted once, and shared by all those that refer to it."""

    def __init__(self, name: str, value: dict[str, Any]) -> None:
        self.name, self.value = name, value
        homes = [("components", "schemas")] if "openapi" in value else [(home,) for home in DEFINITIONS]
        self.named = {(*home, key): schema for home in homes for key, schema in members(dig(value, *home))}
        self._names: dict[Steps, str] = {}
        self._taken: set[str] = set()
        self._parts: dict[Steps, tuple[Any, list[Steps], int]] = {}
        self._total = 0

    def schemas(self) -> Iterator[tuple[str, Any] | UsageError]:
        """What each is called, and the schema. Raises if together they are too large."""
        for way, schema in self.named.items():
            yield f"schema {way[-1]}", self._alone(schema)
        for found in self._written_out((), self.value):
            yield found if isinstance(found, UsageError) else (found[0], self._alone(found[1]))

    def _written_out(self, way: Steps, node: Any) -> Iterator[tuple[str, Any] | UsageError]:
        """Each JSON body's schema. A shared body is found where it stands, so no reference needs following."""
        if isinstance(target := dig(node, "$ref"), str) and self._target(target) is None:
            yield UsageError(f"{self.name}: {_title(way)} refers to {target}, which is not in this file")
        bodies = [dig(body, "schema") for media, body in members(dig(node, "content")) if _JSON.match(media)]
        if "swagger" in self.value and (dig(node, "in") == "body" or way[-2:-1] == ("responses",)):
            bodies.append(dig(node, "schema"))
        for number, schema in enumerate(bodies):
            if self._is_new(schema) and schema not in bodies[:number]:
                yield _title(way), schema
        for key, inner in members(node) or [(str(place), it) for place, it in enumerate(items(node))]:
            is_name = len(way) == 2 and way[0] == "components"
            if is_name or not (key in _NOT_OPERATIONS or key in ("content", "schema") or key.startswith("x-")):
                yield from self._written_out((*way, key), inner)

    def _is_new(self, schema: Any) -> bool:
        """Whether a body's schema constrains, and is more than a reference to one that has a name."""
        keywords = KEYWORDS.intersection(key for key, _ in members(schema))
        if keywords == {"$ref"} and isinstance(schema["$ref"], str):
            return self._target(schema["$ref"]) not in self.named
        return bool(keywords) and schema.get("type") != "file"

    def _target(self, reference: str) -> Steps | None:
        """The way to what a reference points to, if that is in this document."""
        if not reference.startswith("#/") or resolve(self.value, reference) is None:
            return None
        return tuple(step.replace("~1", "/").replace("~0", "~") for step in unquote(reference).split("/")[1:])

    def _name_of(self, way: Steps) -> str:
        if way not in self._names:
            name = re.sub(r"[^\w.-]", "_", way[-1] if way in self.named else ".".join(way))
            while name in self._taken:
                name += "_"
            self._names[way] = name
            self._taken.add(name)
        return self._names[way]

    def _moved(self, schema: Any) -> tuple[Any, list[Steps], int]:
        """A copy whose references point into ``$defs``, what they point to, and its size."""
        source = json.dumps(schema)
        copy, wanted = json.loads(source), []
        for node in subschemas(copy):
            if isinstance(node.get("$ref"), str) and (way := self._target(node["$ref"])):
                node["$ref"] = f"#/$defs/{self._name_of(way)}"
                wanted.append(way)
        return copy, wanted, len(source)

    def _alone(self, schema: Any) -> Any:
        root, wanted, size = self._moved(schema)
        definitions = {}
        while wanted:
            if (name := self._name_of(way := wanted.pop())) not in definitions:
                if way not in self._parts:
                    self._parts[way] = self._moved(resolve(self.value, "#" + pointer_to(way).replace("%", "%25")))
                definitions[name], further, own = self._parts[way]
                wanted += further
                size += own
        self._total += size
        if self._total > MAX_TOTAL:
            raise UsageError(
                f"{self.name}: its schemas, each with those that it refers to, are over the limit of"
                f" {MAX_TOTAL:,} characters",
                "Put those that a model must write in a document of their own.",
            )
        return {**root, "$defs": {**dict(members(root.get("$defs"))), **definitions}} if definitions else root


def _title(way: Steps) -> str:
    match way:
        case ("paths" | "webhooks", path, method, "requestBody") | ("paths", path, method, "parameters", _):
            return f"request of {method.upper()} {path}"
        case ("paths" | "webhooks", path, method, "responses", status):
            return f"response {status} of {method.upper()} {path}"
    return f"schema at {' '.join(way) or 'the top'}"
