"""A route and a body: reading a constraint out of any era's fields, and writing one into them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

from packaging.version import Version

from ..errors import UsageError
from ..util.json_data import dig, items, loads, members
from .constraint import Constraint, Kind, ToolChoice, grammar_kind
from .fields import is_read_by

_FORMS = ("json", "regex", "choice", "grammar", "json_object", "structural_tag")
_CARRIERS = ("structured_outputs", "response_format", "text", "tools", "tool_choice")
_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
NO_PARAMETERS = {"type": "object", "properties": {}}


class Route(StrEnum):
    """An endpoint that generates text."""

    CHAT = "chat"
    COMPLETIONS = "completions"
    RESPONSES = "responses"

    @property
    def path(self) -> str:
        """Its path on a server."""
        return "/v1/chat/completions" if self == Route.CHAT else f"/v1/{self}"

    @property
    def prompt_field(self) -> str:
        """The field that holds the prompt."""
        return {Route.CHAT: "messages", Route.COMPLETIONS: "prompt", Route.RESPONSES: "input"}[self]

    @property
    def limit_field(self) -> str:
        """The field that limits the output's length."""
        return "max_output_tokens" if self == Route.RESPONSES else "max_tokens"

    @classmethod
    def at(cls, path: str) -> "Route":
        """The route with that path. No other path is ever sent to."""
        for route in cls:
            if route.path == path:
                return route
        raise UsageError(f"a request for {path!r} is not sent", f"Use {', '.join(route.path for route in cls)}.")

    @classmethod
    def of(cls, body: Mapping[str, Any]) -> "Route | None":
        """The route that a body's prompt is written for."""
        return next((route for route in cls if route.prompt_field in body), None)


@dataclass(frozen=True)
class Request:
    """What a client sends. ``carried`` is the constraint that we wrote into it, which then need not be guessed."""

    route: Route
    body: Mapping[str, Any] = field(default_factory=dict)
    carried: Constraint | None = None

    @cached_property
    def constraints(self) -> list[Constraint]:
        """All that reaches the grammar code, in the order in which vLLM lets one override another."""
        tools = list(_tools(self.body))
        found = [*_formats(self.body), *_own_fields(self.body)]
        return [*tools, *found] if tools and tools[0].binds else [*found, *tools]

    def constraint(self, release: Version | None = None) -> Constraint | None:
        """The constraint on the whole output. A client may send both eras' fields: the release's own then counts."""
        if self.carried:
            return self.carried
        applied = (item for item in self.constraints if item.tool_choice != ToolChoice.AUTO)
        first = min(applied, key=lambda item: not is_read_by(item.field, release), default=None)
        return first if first and first.binds else None

    @property
    def options(self) -> list[str]:
        """What else the body tells the grammar code, such as ``whitespace_pattern`` or a format that we do not know."""
        named = [name for _, name, _ in _guided(self.body) if name not in _FORMS]
        kinds = [dig(wrapper, "type") for _, wrapper in _wrappers(self.body)]
        return named + [str(kind) for kind in kinds if kind not in (None, "text", "json_schema", *_FORMS[4:])]

    @property
    def has_prompt(self) -> bool:
        """Whether it is ready to be sent."""
        return self.route.prompt_field in self.body

    @property
    def has_limit(self) -> bool:
        """Whether it limits the output's length."""
        return any(self.body.get(name) for name in _LIMITS)

    def setting(self, **fields: Any) -> "Request":
        """The request with these fields set."""
        return replace(self, body={**self.body, **fields})

    def without(self, *names: str) -> "Request":
        """The request less these fields."""
        return replace(self, body={name: value for name, value in self.body.items() if name not in names})

    def asking(self, prompt: str | Sequence[str]) -> "Request":
        """The request with a prompt, or for completions several."""
        value = [{"role": "user", "content": prompt}] if self.route == Route.CHAT else prompt
        return self.setting(**{self.route.prompt_field: value})

    def limited(self, tokens: int) -> "Request":
        """The request with room for that many tokens, in place of any limit of its own."""
        return self.without(*_LIMITS).setting(**{self.route.limit_field: tokens})

    def carrying(self, constraint: Constraint, name: str) -> "Request":
        """The request with a constraint in the field of that name."""
        outer, _, inner = name.partition(".")
        schema = {"name": "answer", "schema": constraint.value, "strict": True}
        value = {
            "": constraint.value,
            "format.json_schema": {"format": {"type": "json_schema", **schema}},
            "json_schema": {"type": inner, inner: schema},
            "json_object": {"type": inner} if outer == "response_format" else {inner: True},
        }.get(inner, {inner: constraint.value})
        return Request(self.route, {**self.body, outer: value}, replace(constraint, field=name))

    def unconstrained(self) -> "Request":
        """The request less everything that constrains its output."""
        guided = [name for name in self.body if name.startswith("guided_")]
        return replace(self.without(*_CARRIERS, *guided), carried=None)


def _tools(body: Mapping[str, Any]) -> Iterator[Constraint]:
    functions = [dig(tool, "function") or tool for tool in items(body.get("tools"))]
    named = (function for function in functions if isinstance(dig(function, "name"), str))
    schemas = {function["name"]: function.get("parameters") or NO_PARAMETERS for function in named}
    choice = body.get("tool_choice")
    name = dig(choice, "function", "name") or dig(choice, "name")
    if isinstance(name, str) and name in schemas:
        yield Constraint(Kind.TOOLS, {name: schemas[name]}, "tool_choice", ToolChoice.NAMED)
    elif body.get("tools") and choice != "none":
        forced = choice == ToolChoice.REQUIRED and schemas
        yield Constraint(Kind.TOOLS, schemas, "tool_choice", ToolChoice.REQUIRED if forced else ToolChoice.AUTO)


def _wrappers(body: Mapping[str, Any]) -> list[tuple[str, Any]]:
    return [("response_format", body.get("response_format")), ("text.format", dig(body, "text", "format"))]


def _formats(body: Mapping[str, Any]) -> Iterator[Constraint]:
    for outer, wrapper in _wrappers(body):
        form = dig(wrapper, "type")
        if form == "json_schema":
            yield _read("json", dig(wrapper, form, "schema") or dig(wrapper, "schema") or {}, f"{outer}.{form}")
        elif form in (Kind.JSON_OBJECT, Kind.STRUCTURAL_TAG):
            yield _read(form, wrapper, f"{outer}.{form}")


def _guided(body: Mapping[str, Any]) -> list[tuple[str, str, Any]]:
    """The prefix, name and value of each of vLLM's own fields that is set, the newer era's first."""
    named = [("structured_outputs.", name, value) for name, value in members(body.get("structured_outputs"))]
    named += [("guided_", name.removeprefix("guided_"), value) for name, value in body.items() if name[:7] == "guided_"]
    return [item for item in named if item[2] is not None and item[2] is not False]


def _own_fields(body: Mapping[str, Any]) -> list[Constraint]:
    known = [item for item in _guided(body) if item[1] in _FORMS]
    ordered = sorted(known, key=lambda item: (item[0] == "guided_", _FORMS.index(item[1])))
    return [_read(form, value, prefix + form) for prefix, form, value in ordered]


def _read(form: str, value: Any, name: str) -> Constraint:
    kind = grammar_kind(value) if form == "grammar" else Kind(form)
    if kind == Kind.JSON and isinstance(value, str):
        value = value if (parsed := loads(value)) is None else parsed
    return Constraint(kind, None if kind == Kind.JSON_OBJECT else value, name)
