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
    MESSAGES = "messages"

    @property
    def path(self) -> str:
        """Its path on a server."""
        return "/v1/chat/completions" if self == Route.CHAT else f"/v1/{self}"

    @property
    def prompt_field(self) -> str:
        """The field that holds the prompt."""
        return {Route.COMPLETIONS: "prompt", Route.RESPONSES: "input"}.get(self, "messages")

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
        """The route that a body's prompt is written for. Only its tools tell a Messages request from chat."""
        if "messages" in body and any(dig(tool, "input_schema") for tool in items(body.get("tools"))):
            return cls.MESSAGES
        return next((route for route in cls if route.prompt_field in body), None)


@dataclass(frozen=True)
class Request:
    """What a client sends. ``carried`` is the constraint that we wrote into it, which then need not be guessed."""

    route: Route
    body: Mapping[str, Any] = field(default_factory=dict)
    carried: Constraint | None = None

    @cached_property
    def tools(self) -> Constraint | None:
        """The tools that may be called, if it offers any."""
        return _tools(self.body)

    @property
    def tool_names(self) -> list[str]:
        """Every function that it offers, whether or not ``tool_choice`` allows it."""
        return list(_functions(self.body))

    @property
    def is_single_call(self) -> bool:
        """Whether it forbids several calls in one answer."""
        return self.body.get("parallel_tool_calls") is False or bool(
            dig(self.body, "tool_choice", "disable_parallel_tool_use")
        )

    @cached_property
    def constraints(self) -> list[Constraint]:
        """All that reaches the grammar code, in the order in which vLLM lets one override another."""
        tools = [self.tools] if self.tools and self.tools.tool_choice != ToolChoice.NONE else []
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
        value = [{"role": "user", "content": prompt}] if self.route.prompt_field == "messages" else prompt
        return self.setting(**{self.route.prompt_field: value})

    def mentioning(self, text: str) -> "Request":
        """A request that has a prompt, with ``text`` before its first words. How the prompt ends stays the same."""
        prompt = self.body[self.route.prompt_field]
        if isinstance(prompt, str):
            return self.asking(text + prompt)
        turns = list(items(prompt))
        place = next((place for place, turn in enumerate(turns) if isinstance(dig(turn, "content"), str)), None)
        if place is None:
            turns.insert(0, {"role": "user", "content": text})
        else:
            turns[place] = {**turns[place], "content": text + turns[place]["content"]}
        return self.setting(**{self.route.prompt_field: turns})

    def offering(self, tools: Constraint) -> "Request":
        """The request with tools, as its route spells them. A named ``tool_choice`` names the first."""
        key = "input_schema" if self.route == Route.MESSAGES else "parameters"
        offered = [
            {"name": name, key: schema, **({"strict": True} if name in tools.strict else {})}
            for name, schema in tools.value.items()
        ]
        named = {"name": offered[0]["name"]} if tools.tool_choice == ToolChoice.NAMED else {}
        if self.route == Route.MESSAGES:
            kind = {ToolChoice.REQUIRED: "any", ToolChoice.NAMED: "tool", None: "auto"}.get(
                tools.tool_choice, tools.tool_choice
            )
            return self.setting(tools=offered, tool_choice={"type": kind, **named})

        def function(inner: dict[str, Any]) -> dict[str, Any]:
            return {"type": "function", **({"function": inner} if self.route == Route.CHAT else inner)}

        return self.setting(
            tools=list(map(function, offered)), tool_choice=function(named) if named else str(tools.tool_choice)
        )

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


def _functions(body: Mapping[str, Any]) -> dict[str, Any]:
    functions = (dig(tool, "function") or tool for tool in items(body.get("tools")))
    return {function["name"]: function for function in functions if isinstance(dig(function, "name"), str)}


def _tools(body: Mapping[str, Any]) -> Constraint | None:
    if not body.get("tools"):
        return None
    functions, given = _functions(body), body.get("tool_choice")
    name, word = dig(given, "function", "name") or dig(given, "name"), dig(given, "type") or given
    if isinstance(name, str) and name in functions:
        choice, functions = ToolChoice.NAMED, {name: functions[name]}
    elif word == "none":
        choice, functions = ToolChoice.NONE, {}
    else:
        choice = ToolChoice.REQUIRED if word in ("required", "any") and functions else ToolChoice.AUTO
    schemas = {name: it.get("parameters") or it.get("input_schema") or NO_PARAMETERS for name, it in functions.items()}
    strict = tuple(name for name, function in functions.items() if function.get("strict") is True)
    return Constraint(Kind.TOOLS, schemas, "tool_choice", choice, strict)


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
