"""What one request lets the model write."""

from __future__ import annotations

import json
from typing import NamedTuple

from ..limits import ConstraintError
from .syntax import Syntax

ANY_OBJECT = '{"type": "object"}'


class Tool(NamedTuple):
    """A tool that may be called."""

    name: str
    schema: str = ANY_OBJECT
    """The JSON text of the schema that the mask holds its arguments to."""
    is_strict: bool = False
    """If not, its keys come in any order and with any others, whatever the style says."""


class Offer(NamedTuple):
    """The tools, and how they may be called."""

    syntaxes: tuple[Syntax, ...]
    tools: tuple[Tool, ...]
    is_forced: bool = False
    is_single: bool = False
    answer: tuple[str, str] | None = None
    """The kind and the source of the constraint that an answer with no call must fit."""

    def as_text(self) -> str:
        """Return it as the source of a constraint."""
        return json.dumps(self)

    @classmethod
    def from_text(cls, text: str) -> Offer:
        """Undo `as_text`. A client can send such a text too."""
        try:
            syntaxes, tools, is_forced, is_single, answer = json.loads(text)
            own = tuple(Tool(str(name), str(schema), bool(is_strict)) for name, schema, is_strict in tools)
            stated = (str(answer[0]), str(answer[1])) if answer else None
            return cls(tuple(map(Syntax.from_data, syntaxes)), own, bool(is_forced), bool(is_single), stated)
        except (ValueError, TypeError, LookupError) as error:
            raise ConstraintError(f"this is no description of calls: {error}") from None
