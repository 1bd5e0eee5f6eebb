"""Find the constraint in a request of any era."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..constraint import Constraint
from ..limits import ConstraintError
from .processors import ARGUMENT, check_conflicts, decode

_KINDS = ("json", "regex", "choice", "grammar")
_OPTIONS = ("whitespace_pattern", "disable_any_whitespace")
FIELDS = (
    *(f"guided_{kind}" for kind in _KINDS),
    *("guided_whitespace_pattern", "guided_decoding_backend", "structured_outputs", "response_format"),
    "structural_tag",
)
"""The request fields that guiderail answers in vLLM's place."""


def _object(value: Any, name: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise ConstraintError(f"`{name}` must be an object")
    return {key: member for key, member in (value or {}).items() if member is not None}


def _response_format(value: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    kind = value.get("type", None if value else "text")
    if kind == "json_object":
        yield "json", value.get("schema", {"type": "object"})
    elif kind == "json_schema":
        described = _object(value.get("json_schema"), "response_format.json_schema")
        if "schema" not in described:
            raise ConstraintError("`response_format.json_schema.schema` is missing")
        yield "json", described["schema"]
    elif kind != "text":
        raise ConstraintError(f"a `response_format` of type {kind!r} is not supported")


def _stated(body: dict[str, Any], structured: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    if "structural_tag" in body:
        raise ConstraintError("`structural_tag` is not supported")
    for name, value in structured.items():
        if name in _KINDS:
            yield name, value
        elif name == "json_object" and value is True:
            yield "json", {"type": "object"}
        elif name not in _OPTIONS and value is not False:
            raise ConstraintError(f"`structured_outputs.{name}` is not supported")
    yield from ((kind, body[f"guided_{kind}"]) for kind in _KINDS if f"guided_{kind}" in body)
    yield from _response_format(_object(body.get("response_format"), "response_format"))


def find_constraint(request: dict[str, Any]) -> Constraint | None:
    """Return a request's one constraint, not yet compiled, or None if it has none."""
    body = _object(request, "the request")
    structured = _object(body.get("structured_outputs"), "structured_outputs")
    whitespace = structured.get("whitespace_pattern", body.get("guided_whitespace_pattern"))
    if whitespace not in (None, ""):
        raise ConstraintError("a `whitespace_pattern` is not supported, except the empty one")
    compact = whitespace == "" or bool(structured.get("disable_any_whitespace"))
    found = {
        Constraint.json_schema(value, compact=compact) if kind == "json" else getattr(Constraint, kind)(value)
        for kind, value in _stated(body, structured)
    }
    extra = _object(body.get("vllm_xargs"), "vllm_xargs")
    if ARGUMENT in extra:
        found.add(decode(extra[ARGUMENT]))
    if len(found) > 1:
        raise ConstraintError("the request has more than one constraint")
    if not found:
        if "structured_outputs" in body:
            raise ConstraintError("`structured_outputs` holds no constraint")
        return None
    check_conflicts(body.get)
    if body.get("tool_choice", "none") not in ("none", "auto"):
        raise ConstraintError("a `tool_choice` that forces a call cannot be combined with a constraint")
    return found.pop()
