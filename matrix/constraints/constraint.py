"""What a request asks its output to keep to."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from .. import judges
from ..errors import UsageError, nearest


class Kind(StrEnum):
    """The notation of a constraint."""

    JSON = "json"
    JSON_OBJECT = "json_object"
    REGEX = "regex"
    LARK = "lark"
    GBNF = "gbnf"
    CHOICE = "choice"
    STRUCTURAL_TAG = "structural_tag"
    TOOLS = "tools"
    UNKNOWN = "unknown"
    """A part of a request that we do not understand. Its value names that part, and no text passes it."""

    @property
    def is_json(self) -> bool:
        """Whether its texts are JSON."""
        return self in (Kind.JSON, Kind.JSON_OBJECT)

    @property
    def is_grammar(self) -> bool:
        """Whether it is a context-free grammar."""
        return self in (Kind.LARK, Kind.GBNF)

    @property
    def form(self) -> str:
        """What request fields call it."""
        return "grammar" if self.is_grammar else self.value

    @property
    def probe(self) -> str:
        """The probe that results file it under."""
        return "cfg" if self.is_grammar else self.value


GRAMMAR_FORMATS = (Kind.REGEX, Kind.LARK)
"""The syntaxes in which a custom tool may describe its input."""
_ANY_TEXT = r"[\s\S]*"


class ToolChoice(StrEnum):
    """Whether the model must call a tool."""

    AUTO = "auto"
    REQUIRED = "required"
    NAMED = "named"
    NONE = "none"


def grammar_kind(source: object) -> Kind:
    """Only GBNF starts a line with ``name ::=``. A Lark grammar may have that sign in a string."""
    lines = source.splitlines() if isinstance(source, str) else []
    heads = (line.partition("::=")[0].strip() for line in lines if "::=" in line)
    return Kind.GBNF if any(head.replace("-", "_").isidentifier() for head in heads) else Kind.LARK


@dataclass(frozen=True)
class Constraint:
    """A schema, a pattern, a grammar, a list of choices, a structural tag, or each callable tool's parameters."""

    kind: Kind
    value: Any = None
    field: str | None = None
    """The request field that carries it, such as ``guided_json`` or ``response_format.json_schema``."""
    tool_choice: ToolChoice | None = None
    strict: tuple[str, ...] = ()
    """The tools that ask for their arguments to be enforced."""
    custom: tuple[str, ...] = ()
    """The tools that take plain text. In place of a schema, each has its ``format``."""

    @classmethod
    def named(cls, kind: str, value: Any) -> "Constraint":
        """A constraint whose kind a user has spelt out."""
        if kind not in judges.KINDS:
            raise UsageError(f"unknown kind of constraint {kind!r}", nearest(kind, judges.KINDS))
        return cls(Kind(kind), value)

    @classmethod
    def of_tool(cls, definition: Any, *, custom: bool, field: str | None = None) -> "Constraint":
        """The constraint in a function's schema, or in a custom tool's format."""
        if not custom:
            return cls(Kind.JSON, definition, field)
        return cls(Kind(definition.get("syntax", Kind.REGEX)), definition.get("definition", _ANY_TEXT), field)

    @property
    def binds(self) -> bool:
        """Whether every output must keep to it, whatever the model chooses."""
        return self.tool_choice not in (ToolChoice.AUTO, ToolChoice.NONE)

    @property
    def tools(self) -> dict[str, "Constraint"]:
        """The constraint on each tool's arguments, by its name."""
        offered = self.value.items() if self.kind == Kind.TOOLS else ()
        return {name: Constraint.of_tool(it, custom=name in self.custom, field=self.field) for name, it in offered}

    def judge(self, text: str) -> judges.Judgement:
        """Whether a text is valid."""
        if self.kind == Kind.UNKNOWN:
            return judges.Judgement(None, reason=self.unreadable() or "")
        return judges.verdict(self.kind.value, self.value, text)

    def unreadable(self) -> str | None:
        """Why no text can be judged against it, if none can."""
        if self.kind == Kind.UNKNOWN:
            return f"guidecheck does not understand {self.value}"
        if self.kind == Kind.TOOLS:
            return next((f"{name}: {why}" for name, it in self.tools.items() if (why := it.unreadable())), None)
        return judges.unreadable(self.kind.value, self.value)
