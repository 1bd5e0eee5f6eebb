"""The tools that a request offers, in any route's spelling, and which of them its ``tool_choice`` allows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..util.json_data import dig, first_text, items
from .answer import ToolCall
from .constraint import GRAMMAR_FORMATS, Constraint, Kind, ToolChoice
from .spelling import SPACED

NO_PARAMETERS = {"type": "object", "properties": {}}
CUSTOM_ARGUMENT = "input"
"""vLLM shows a custom tool to the model as a function with this one string argument."""
ADDITIONAL, ALLOWED = "additional_tools", "allowed_tools"
_WORDS = {"auto": ToolChoice.AUTO, "none": ToolChoice.NONE, "required": ToolChoice.REQUIRED, "any": ToolChoice.REQUIRED}


@dataclass(frozen=True)
class Tool:
    """A function with the schema of its parameters, or a ``custom`` tool with the format of its input."""

    name: str
    definition: Any
    namespace: str = ""
    custom: bool = False
    strict: bool = False
    """It asks for its arguments to be enforced, as a custom tool does by having a grammar."""

    @property
    def full_name(self) -> str:
        """What the model calls it."""
        return f"{self.namespace}__{self.name}" if self.namespace else self.name

    @property
    def constraint(self) -> Constraint:
        """What its arguments, or its input, must keep to."""
        return Constraint.of_tool(self.definition, custom=self.custom)

    def arguments_for(self, value: Any) -> Any:
        """The arguments that the model writes to pass a value. A custom tool's is its text."""
        return {CUSTOM_ARGUMENT: str(value)} if self.custom else value

    def call(self, value: Any) -> ToolCall:
        """What the client should receive when the model writes these arguments."""
        arguments = value[CUSTOM_ARGUMENT] if self.custom else SPACED.spell(value)
        return ToolCall(self.name, arguments, self.namespace, self.custom)


class Offer:
    """``tools`` has each by its full name. What was not understood is named in ``unknown``."""

    def __init__(self, body: Mapping[str, Any]) -> None:
        self.tools: dict[str, Tool] = {}
        self.unknown: list[str] = []
        added = [dig(item, "tools") for item in items(body.get("input")) if dig(item, "type") == ADDITIONAL]
        for listed in (body.get("tools") or [], *added):
            self._add(listed, "")
        if body.get("functions"):
            self.unknown.append("the old field 'functions'")
        blocks = (block for turn in items(body.get("messages")) for block in items(dig(turn, "content")))
        changes = (kind for block in blocks if (kind := dig(block, "type")) in ("tool_addition", "tool_removal"))
        self.unknown += (f"a block of type {kind!r}" for kind in changes)
        self.is_subset = dig(body, "tool_choice", "type") == ALLOWED
        self.constraint = self._chosen(body.get("tool_choice"))
        """The tools that may be called, if there are any. Its kind is ``UNKNOWN`` if ``tool_choice`` is."""

    def called_by(self, call: ToolCall) -> Tool | None:
        """The tool that a client would run for a call."""
        wanted = call.name, call.namespace, call.custom
        return next((it for it in self.tools.values() if (it.name, it.namespace, it.custom) == wanted), None)

    def _add(self, listed: Any, namespace: str) -> None:
        if not isinstance(listed, list):
            self.unknown.append("tools that are not a list")
        for entry in items(listed):
            kind, inner = dig(entry, "type"), _inner(entry)
            name = first_text(dig(inner, "name"))
            if kind not in (None, "function", "custom", "namespace") or (kind == "namespace" and namespace):
                self.unknown.append(f"a tool of type {kind!r}")
            elif not name:
                self.unknown.append("a tool with no name")
            elif kind == "namespace":
                self._add(inner.get("tools"), name)
            elif kind == "custom" and "input_schema" not in inner:  # in Messages, "custom" is a function
                self._add_custom(name, namespace, inner.get("format") or {"type": "text"})
            else:
                schema = inner.get("parameters") or inner.get("input_schema") or NO_PARAMETERS
                self._keep(Tool(name, schema, namespace, strict=inner.get("strict") is True))

    def _add_custom(self, name: str, namespace: str, given: Any) -> None:
        kind, grammar = dig(given, "type"), dig(given, "grammar") or given
        syntax = dig(grammar, "syntax")
        if kind == "text":
            self._keep(Tool(name, {"type": kind}, namespace, custom=True))
        elif kind == "grammar" and syntax in GRAMMAR_FORMATS:
            definition = {"type": kind, "syntax": syntax, "definition": grammar.get("definition")}
            self._keep(Tool(name, definition, namespace, custom=True, strict=True))
        else:
            self.unknown.append(f"the format {syntax or kind!r} of the tool {name}")

    def _keep(self, tool: Tool) -> None:
        self.tools[tool.full_name] = tool

    def _meant(self, reference: Any) -> Tool | None:
        """The tool that a ``tool_choice`` points to. A name alone will do for a namespace's, if only one has it."""
        name, namespace = (first_text(dig(_inner(reference), key)) for key in ("name", "namespace"))
        if not namespace and name in self.tools:
            return self.tools[name]
        found = [it for it in self.tools.values() if it.name == name and namespace in ("", it.namespace)]
        return found[0] if len(found) == 1 else None

    def _allowed(self, reference: Any) -> list[Tool | None]:
        if dig(reference, "type") == "namespace":
            return [*(it for it in self.tools.values() if it.namespace == reference.get("name"))] or [None]
        return [self._meant(reference)]

    def _chosen(self, given: Any) -> Constraint | None:
        word = "auto" if given is None else first_text(dig(given, "type"), given)
        choice, allowed = _WORDS.get(word), list[Tool | None](self.tools.values())
        if word == ALLOWED:
            subset = dig(given, word) or given
            choice = _WORDS.get(first_text(dig(subset, "mode")))
            allowed = [tool for reference in items(dig(subset, "tools")) for tool in self._allowed(reference)]
        elif isinstance(given, Mapping) and word in ("", "function", "custom", "tool"):
            choice, allowed = ToolChoice.NAMED, [self._meant(given)]
        if choice is None:
            return Constraint(Kind.UNKNOWN, f"the tool_choice {word or given!r}", "tool_choice")
        if not self.tools and choice in (ToolChoice.AUTO, ToolChoice.NONE):
            return None
        if None in allowed or not allowed:
            return Constraint(Kind.UNKNOWN, "which tool tool_choice asks for", "tool_choice")
        kept = {tool.full_name: tool for tool in allowed if tool and choice != ToolChoice.NONE}
        return Constraint(
            Kind.TOOLS,
            {name: tool.definition for name, tool in kept.items()},
            "tool_choice",
            choice,
            strict=tuple(name for name, tool in kept.items() if tool.strict),
            custom=tuple(name for name, tool in kept.items() if tool.custom),
        )


def _inner(entry: Any) -> Any:
    """Chat puts a tool's fields under the name of its type."""
    return dig(entry, "function") or dig(entry, "custom") or entry
