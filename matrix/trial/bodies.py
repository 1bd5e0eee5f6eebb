"""Finding the constraint in a request body of any era."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from packaging.version import InvalidVersion, Version

Found = tuple[str, Any, str]
"""A constraint's kind, its value, and the request field that carries it."""

_FORMS = ("json", "regex", "choice", "grammar", "json_object")
_ENDINGS = ("max_completion_tokens", "min_tokens", "stop", "stop_token_ids", "ignore_eos")
_NO_PARAMETERS = {"type": "object", "properties": {}}
_NEW_FIELDS_SINCE = Version("0.11.0.dev0")
_OLD_FIELDS_UNTIL = Version("0.12.0.dev0")


def grammar_kind(source: object) -> str:
    """``gbnf`` or ``lark``: only GBNF starts a line with ``name ::=``."""
    lines = source.splitlines() if isinstance(source, str) else []
    heads = (line.partition("::=")[0].strip() for line in lines if "::=" in line)
    return "gbnf" if any(head.replace("-", "_").isidentifier() for head in heads) else "lark"


def _inside(value: object, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def _found(form: str, value: Any, field: str) -> Found:
    if form == "json" and isinstance(value, str):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return form, value, field
    return grammar_kind(value) if form == "grammar" else form, None if form == "json_object" else value, field


def tool_schemas(body: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters of each function that a request offers, by its name."""
    tools = body.get("tools")
    functions = [_inside(tool, "function") or tool for tool in tools] if isinstance(tools, list) else []
    return {
        function["name"]: function.get("parameters") or _NO_PARAMETERS
        for function in functions
        if isinstance(_inside(function, "name"), str)
    }


def _constraints(body: Mapping[str, Any]) -> Iterator[Found]:
    """In the order in which vLLM lets one override another."""
    tools, choice = tool_schemas(body), body.get("tool_choice")
    name = _inside(choice, "function", "name") or _inside(choice, "name")
    if isinstance(name, str) and name in tools:
        yield "json", tools[name], "tool_choice"
    for field, wrapper, schema in (
        ("response_format", body.get("response_format"), _inside(body, "response_format", "json_schema", "schema")),
        ("text.format", _inside(body, "text", "format"), _inside(body, "text", "format", "schema")),
    ):
        if (form := _inside(wrapper, "type")) in ("json_schema", "json_object"):
            yield _found(form.removesuffix("_schema"), schema, field)
    for prefix, holder, start in (
        ("structured_outputs.", body.get("structured_outputs"), ""),
        ("guided_", body, "guided_"),
    ):
        for form in _FORMS:
            if (value := _inside(holder, start + form)) is not None and value is not False:
                yield _found(form, value, prefix + form)


def constraint_of(body: Mapping[str, Any]) -> Found | None:
    """The constraint that a request puts on its whole output, or None if it has none that can be judged.

    The field is such as ``guided_json``, ``structured_outputs.regex``, ``response_format``, ``text.format`` or
    ``tool_choice``. Structural tags and ``tool_choice: "required"`` give None: their text depends on the model.
    """
    return next(_constraints(body), None)


def with_room(body: Mapping[str, Any], tokens: int) -> dict[str, Any]:
    """A request less what would end its output early or late, with room for ``tokens`` tokens."""
    limit = "max_output_tokens" if "input" in body else "max_tokens"
    return {**{name: value for name, value in body.items() if name not in _ENDINGS}, limit: tokens}


def replacement_for(field: str | None, release: str) -> str | None:
    """What to send to ``release`` in place of a field that it does not know. None if it knows the field."""
    try:
        version = Version(release)
    except InvalidVersion:
        return None
    if field and field.startswith("guided_") and version >= _OLD_FIELDS_UNTIL:
        return f'"structured_outputs": {{"{field.removeprefix("guided_")}": ...}}'
    if field and field.startswith("structured_outputs.") and version < _NEW_FIELDS_SINCE:
        form = field.partition(".")[2]
        return '"response_format": {"type": "json_object"}' if form == "json_object" else f'"guided_{form}": ...'
    return None
