"""Find the constraint in a request of any era."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..constraint import JSON_KINDS, TAG_KINDS, Constraint
from ..limits import ConstraintError
from ..schema.style import Style
from .release import BACKEND
from .sampling import check_conflicts
from .settings import Settings

ARGUMENT = "guiderail"
"""The key in `SamplingParams.extra_args`, and in a request's `vllm_xargs`, that holds an encoded constraint."""
CARRIER = "%guiderail "
"""Starts a `grammar` that is an encoded constraint, of a kind that vLLM has no field for. vLLM alone refuses it."""
_KINDS = ("json", "regex", "choice", "grammar")
_OPTIONS = ("whitespace_pattern", "disable_any_whitespace")
FIELDS = (
    *(f"guided_{kind}" for kind in _KINDS),
    *("guided_whitespace_pattern", "guided_decoding_backend", "structured_outputs", "response_format"),
    "structural_tag",
)
"""The request fields that guiderail answers in vLLM's place."""
_NO_CONSTRAINT = ("guided_whitespace_pattern", "guided_decoding_backend", "response_format")
_FORMATS = ("response_format", "text.format", "output_config.format", "output_format")


def encode(constraint: Constraint) -> str:
    """Return a constraint as the one string that vLLM will carry."""
    return f"{constraint.kind}:{constraint.source}"


def decode(text: object) -> Constraint:
    """Undo `encode`."""
    if not isinstance(text, str) or ":" not in text:
        raise ConstraintError(f"the extra argument {ARGUMENT!r} must be a string such as 'regex:[0-9]+'")
    kind, _, source = text.partition(":")
    return Constraint(kind, source)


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
    elif kind == "structural_tag":
        yield kind, value
    elif kind != "text":
        raise ConstraintError(f"a `response_format` of type {kind!r} is not supported")


def _stated(body: dict[str, Any], structured: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    if "structural_tag" in body:
        yield "structural_tag", body["structural_tag"]
    for name, value in structured.items():
        if name in (*_KINDS, "structural_tag"):
            yield name, value
        elif name == "json_object" and value is True:
            yield "json", {"type": "object"}
        elif name not in _OPTIONS and value is not False:
            raise ConstraintError(f"`structured_outputs.{name}` is not supported")
    yield from ((kind, body[f"guided_{kind}"]) for kind in _KINDS if f"guided_{kind}" in body)
    yield from _response_format(_object(body.get("response_format"), "response_format"))


def _constraint(kind: str, value: Any, style: Style) -> Constraint:
    if kind == "grammar" and isinstance(value, str) and value.startswith(CARRIER):
        return decode(value[len(CARRIER) :])
    if kind in ("json", "structural_tag"):
        make = Constraint.json_schema if kind == "json" else Constraint.structural_tag
        return make(value, compact=style.compact, key_order=style.key_order, extra_keys=style.extra_keys)
    found: Constraint = getattr(Constraint, kind)(value)
    return found


def _style_of(constraint: Constraint) -> tuple[Style | None, str]:
    """Split a constraint's kind into its style, if it has one, and the rest."""
    style = JSON_KINDS.get(constraint.kind) or TAG_KINDS.get(constraint.kind)
    return style, constraint.kind.removeprefix(style.prefix() if style else "")


def _in_servers_style(constraint: Constraint, settings: Settings) -> Constraint:
    """Give an encoded constraint the server's options, but for those that its kind names."""
    (own, kind), usual = _style_of(constraint), Style()
    if own is None:
        return constraint
    key_order = settings.key_order if own.key_order == usual.key_order else own.key_order
    extra_keys = settings.extra_keys if own.extra_keys == usual.extra_keys else own.extra_keys
    return Constraint(Style(own.compact, key_order, extra_keys).prefix() + kind, constraint.source)


def native(constraint: Constraint, settings: Settings) -> dict[str, Any]:
    """Return the `structured_outputs` that state a constraint to a backend with those settings."""
    style, kind = _style_of(constraint)
    if constraint.source.strip() and (style == settings.style(style.compact) if style else kind == "regex"):
        return {kind.replace("-", "_"): constraint.source, "disable_any_whitespace": bool(style and style.compact)}
    return {"grammar": CARRIER + encode(constraint)}


def stated_fields(body: dict[str, Any]) -> list[str]:
    """Return the name of each field, of any route, in which a request asks for a constraint."""
    found = [name for name in FIELDS if body.get(name) is not None and name not in _NO_CONSTRAINT]
    for name in _FORMATS:
        value: Any = body
        for step in name.split("."):
            value = value.get(step) if isinstance(value, dict) else None
        found += [name] if isinstance(value, dict) and value and value.get("type") != "text" else []
    extra, inner = body.get("vllm_xargs"), body.get("sampling_params")
    found += ["vllm_xargs"] if isinstance(extra, dict) and ARGUMENT in extra else []
    return found + [f"sampling_params.{name}" for name in FIELDS if isinstance(inner, dict) and inner.get(name)]


def forces_a_call(choice: Any) -> bool:
    """Tell whether a `tool_choice`, as any route spells it, leaves the model no way but to call a tool."""
    if isinstance(choice, dict):
        choice = allowed[0] if (allowed := allowed_tools(choice)) else choice.get("type") or "function"
    return choice not in (None, "none", "auto", "NONE")


def _entries(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _tools(body: dict[str, Any]) -> list[dict[str, Any]]:
    """Return a request's tools, with those that items of its `input` add, and the members of each namespace."""
    tools = [tool for holder in (body, *_entries(body.get("input"))) for tool in _entries(holder.get("tools"))]
    return tools + [member for tool in tools for member in _entries(tool.get("tools"))]


def _is_strict(tool: dict[str, Any]) -> bool:
    own = next(iter(_entries([tool.get("function"), tool.get("custom")])), tool)
    return bool(own.get("strict")) or any(each.get("type") == "grammar" for each in _entries([own.get("format")]))


def allowed_tools(choice: Any) -> tuple[str, list[dict[str, Any]]] | None:
    """Return the mode and the list of a `tool_choice` of type `allowed_tools`, as either route spells it."""
    if not isinstance(choice, dict) or choice.get("type") != "allowed_tools":
        return None
    own = _object(choice.get("allowed_tools", choice), "tool_choice.allowed_tools")
    listed = _entries(own.get("tools"))
    if own.get("mode") not in ("auto", "required") or not listed or listed != own["tools"]:
        raise ConstraintError("`allowed_tools` needs a `mode` of `auto` or `required`, and one or more `tools`")
    return own["mode"], listed


def demands_a_grammar(body: dict[str, Any]) -> bool:
    """Tell whether a request forces a call, allows only some, or offers a strict tool or one with a grammar."""
    tools, choice = _tools(body), body.get("tool_choice")
    if not tools or choice in ("none", "NONE", {"type": "none"}):
        return False
    return bool(
        body.get("strict_tools") or allowed_tools(choice) or forces_a_call(choice) or any(map(_is_strict, tools))
    )


def as_response_format(body: dict[str, Any], field: str) -> dict[str, Any]:
    """Return the chat request that states what one of another route's own fields does, as far as there is one."""
    if field == "structured_outputs":
        return {field: body[field]}
    own = body[field.partition(".")[0]]["format"] if field.endswith(".format") else {}
    if own.get("schema") is None:
        return {}
    return {"response_format": {"type": "json_schema", "json_schema": own}, "tool_choice": body.get("tool_choice")}


def find_constraint(request: dict[str, Any], settings: Settings) -> Constraint | None:
    """Return a request's one constraint, not yet compiled, or None if it has none."""
    body = _object(request, "the request")
    structured = _object(body.get("structured_outputs"), "structured_outputs")
    whitespace = structured.get("whitespace_pattern", body.get("guided_whitespace_pattern"))
    if whitespace not in (None, ""):
        raise ConstraintError("a `whitespace_pattern` is not supported, except the empty one")
    compact = whitespace == "" or bool(structured.get("disable_any_whitespace"))
    found = {_constraint(kind, value, settings.style(compact)) for kind, value in _stated(body, structured)}
    extra = _object(body.get("vllm_xargs"), "vllm_xargs")
    if ARGUMENT in extra:
        found.add(_in_servers_style(decode(extra[ARGUMENT]), settings))
    if len(found) > 1:
        raise ConstraintError("the request has more than one constraint")
    if not found:
        if "structured_outputs" in body:
            raise ConstraintError("`structured_outputs` holds no constraint")
        return None
    if forces_a_call(body.get("tool_choice")):
        if settings.engine == BACKEND and stated_fields(body) == ["response_format"]:
            return None  # there will be no content for it to constrain
        raise ConstraintError("a `tool_choice` that forces a call cannot be combined with a constraint")
    check_conflicts(body.get, settings)
    return found.pop()
