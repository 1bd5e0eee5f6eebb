"""Finding the constraints in one JSON value: a schema, a request, a list of tools or an OpenAPI document."""

from collections.abc import Iterator
from typing import Any

from ..constraints import Constraint, Kind, Request, Route
from ..constraints.tools import NO_PARAMETERS
from ..errors import UsageError
from ..judges import KINDS
from ..util.json_data import dig, first_text, members
from .subject import Subject

_ENVELOPES = ("body", "request", "result")
"""What a batch file, a request log and JSON-RPC put around the part that matters."""
_OF_A_TOOL = ("parameters", "input_schema", "inputSchema")
_WRAPPERS = ("json_schema", "function", "schema", *_OF_A_TOOL)
_KEYWORDS = {
    "$ref", "$dynamicRef", "additionalProperties", "allOf", "anyOf", "const", "contains", "dependencies",
    "dependentRequired", "dependentSchemas", "enum", "exclusiveMaximum", "exclusiveMinimum", "format", "if", "items",
    "maxItems", "maxLength", "maxProperties", "maximum", "minItems", "minLength", "minProperties", "minimum",
    "multipleOf", "not", "oneOf", "pattern", "patternProperties", "prefixItems", "properties", "propertyNames",
    "required", "type", "unevaluatedItems", "unevaluatedProperties", "uniqueItems",
}  # fmt: skip
_NOTES = {"$comment", "$id", "$schema", "description", "title"}

Found = Iterator[Subject | UsageError]
"""A part that cannot be read is handed on as an error, so that the parts after it are still tried."""


class NoConstraint(UsageError):
    """A document that is about something else, such as a ``package.json``."""


def subjects_in(file: str, place: str, value: Any) -> Found:
    """Each constraint in a value that stands at ``place`` in ``file``."""
    if isinstance(value, list) and value and all(isinstance(choice, str) for choice in value):
        yield Subject(file, Constraint(Kind.CHOICE, value), place)
    elif isinstance(value, list) and all(isinstance(inner, dict) for inner in value):
        for number, inner in enumerate(value):
            yield from subjects_in(file, f"{place}[{number}]", inner)
    elif not isinstance(value, dict):
        yield UsageError(f"{file}{place}: expected a JSON Schema, a request body or a list of choices")
    elif Route.of(value) or "extra_body" in value or Request(Route.CHAT, value).is_constrained:
        yield from _request(file, place, value)
    elif value.get("type") == Kind.STRUCTURAL_TAG:
        yield from _request(file, place, {"response_format": value})
    elif isinstance(value.get("tools"), list):
        for number, tool in enumerate(value["tools"]):
            name = dig(tool, "function", "name") or dig(tool, "name")
            tool = {"type": "function", **tool} if name else tool
            yield _schema(file, f"{place} (parameters of {name or f'tool {number}'})", tool)
    elif value.keys() & {"openapi", "swagger"}:
        yield from _openapi(file, place, value)
    elif envelope := next((name for name in _ENVELOPES if isinstance(value.get(name), dict)), None):
        yield from subjects_in(file, place, value[envelope])
    elif value.get("kind") in KINDS and "constraint" in value:
        yield Subject(file, Constraint.named(value["kind"], value["constraint"]), place)
    else:
        yield _schema(file, place, value)


def _schema(file: str, place: str, value: Any, tool: str = "") -> Subject | UsageError:
    """The schema itself, out of any wrapper. Read as a schema, a wrapper would allow everything, and so pass."""
    is_function = dig(value, "type") == "function"
    if is_function or any(isinstance(dig(value, key), dict) for key in _OF_A_TOOL):
        tool = first_text(dig(value, "name"), tool)
    keys = {key for key, _ in members(value)}
    if is_function or dig(value, "type") == "json_schema" or not keys & _KEYWORDS:
        inner = next((key for key in _WRAPPERS if isinstance(dig(value, key), dict)), None)
        if inner == "function":
            return _schema(file, place, {"type": "function", **value[inner]}, tool)
        if inner:
            return _schema(file, place, value[inner], tool)
        if is_function:
            value = NO_PARAMETERS
        elif not isinstance(value, dict) or not keys <= _NOTES:
            why = "is neither a request body nor a JSON Schema: it has no keyword that constrains"
            return NoConstraint(f"{file}{place} {why}")
    source = f"the tool {tool} in {file}" if tool else ""
    return Subject(file, Constraint(Kind.JSON, value), place, source=source, tool=tool)


def _request(file: str, place: str, body: dict[str, Any]) -> Found:
    if isinstance(body.get("extra_body"), dict):  # the OpenAI client's arguments, which it merges before sending
        body = {key: value for key, value in {**body, **body["extra_body"]}.items() if key != "extra_body"}
    request = Request(Route.of(body) or Route.CHAT, body)
    yield Subject(file, None, place, request if request.has_prompt else request.asking("Answer.")).on(None)


def _openapi(file: str, place: str, document: dict[str, Any]) -> Found:
    """Each schema, named or written out in an operation. Those that it refers to move into its ``$defs``."""
    home = ("components", "schemas") if "openapi" in document else ("definitions",)
    named, prefix = dict(members(dig(document, *home))), f"#/{'/'.join(home)}/"

    def moved(node: Any, wanted: list[str]) -> Any:
        if isinstance(node, list):
            return [moved(inner, wanted) for inner in node]
        if not isinstance(node, dict):
            return node
        found = {key: moved(inner, wanted) for key, inner in node.items()}
        if isinstance(target := node.get("$ref"), str) and target.startswith(prefix):
            found["$ref"] = f"#/$defs/{target.removeprefix(prefix)}"
            wanted.append(target.removeprefix(prefix).partition("/")[0])
        return found

    for name, schema in [*((f"schema {name}", it) for name, it in named.items()), *_written_out(document)]:
        wanted: list[str] = []
        root, definitions = moved(schema, wanted), {}
        while wanted:
            if (other := wanted.pop()) in named and other not in definitions:
                definitions[other] = moved(named[other], wanted)
        if definitions and isinstance(root, dict):
            root["$defs"] = {**dict(members(root.get("$defs"))), **definitions}
        yield Subject(file, Constraint(Kind.JSON, root), f"{place} ({name})", source=f"the OpenAPI {name} in {file}")


def _written_out(document: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for path, methods in members(document.get("paths")):
        for method, operation in members(methods):
            answers = ((f"response {status}", it) for status, it in members(dig(operation, "responses")))
            for role, body in (("request", dig(operation, "requestBody")), *answers):
                schema = dig(body, "content", "application/json", "schema")
                if isinstance(schema, dict) and schema.keys() & _KEYWORDS - {"$ref"}:
                    yield f"{role} of {method.upper()} {path}", schema
