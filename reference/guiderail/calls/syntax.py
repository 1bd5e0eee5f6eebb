"""How a model writes its calls."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple, Union

from ..schema.parameters import Notation
from . import frames
from .frames import ENDLESS_GAP, NAME


class Members(NamedTuple):
    """Arguments between brackets, each a key and a literal: JSON, Python's keywords, or Gemma's bare keys."""

    brackets: str = "{}"
    quote: str = ""
    """A marker that stands on both sides of a string, which then has no escapes."""
    quotes_all: bool = False
    """A value of any type may stand between those markers."""
    is_a_dict: bool = False
    """They are a dict as Python prints it, where JSON would stand."""

    @property
    def sign(self) -> str:
        """What follows a key."""
        return "=" if self.brackets == "()" else ":"


JSON, KEYWORDS = Members(), Members("()")
Arguments = Union[Members, Notation]

_ENVELOPE = re.compile(r'(?s)(.*\{)\s*("name"\s*:\s*"\{name\}")\s*,\s*("\w+"\s*:)\s*')


class Syntax(NamedTuple):
    """A call is `head`, the arguments and `tail`. A run of calls has `opening`, `separator` and `closing`.

    Each is a frame: text in which `{name}` stands for the tool's name, and `{id}` for an id or a number.
    """

    head: str
    tail: str = ""
    arguments: Arguments = JSON
    opening: str = ""
    separator: str = ""
    closing: str = ""
    asides: tuple[str, ...] = ()
    """The frames that the model puts around its text, and that are no part of it."""
    thought: tuple[str, ...] = ()
    """What begins and ends the reasoning, if that is one message among others, whose end vLLM's parsers misplace."""
    sorts_keys: bool = False
    """The template writes keys in the order of the alphabet, so the model cannot be held to the schema's."""

    @classmethod
    def from_data(cls, data: Sequence[Any]) -> Syntax:
        """Return the syntax that was written as JSON."""
        head, tail, arguments, opening, separator, closing, asides, thought, sorts_keys = data
        kind: Any = Members if len(arguments) == len(JSON) else Notation
        found = cls(
            head, tail, kind(*arguments), opening, separator, closing, (*asides,), (*thought,), bool(sorts_keys)
        )
        texts = (head, tail, opening, separator, closing, *asides, *thought, *arguments[: 2 if kind is Members else 3])
        if not all(isinstance(text, str) for text in texts) or not found.is_usable:
            raise ValueError("a syntax is incomplete")
        return found

    @property
    def is_usable(self) -> bool:
        """Whether it has every frame that its notation needs."""
        if isinstance(own := self.arguments, Members):
            return bool(self.head.strip()) and own.brackets in ("{}", "()") and (bool(own.quote) or not own.quotes_all)
        return all(text.strip() for text in (self.head, self.tail, own.opening, own.between, own.closing))

    @property
    def start(self) -> str:
        """The frame before the first call's arguments."""
        return frames.joined([*frames.pieces(self.opening), *frames.pieces(self.head)])

    @property
    def marker(self) -> str:
        """The marker that begins a run of calls, up to any name in it, or nothing if there is none."""
        first = frames.pieces(self.start)[0]
        return first.partition(NAME)[0] if frames.is_marker(first) else ""

    @property
    def hides_types(self) -> bool:
        """Whether only the schema tells a string from another value."""
        return self.arguments.quotes_all if isinstance(self.arguments, Members) else not self.arguments.states_types

    @property
    def after_a_call(self) -> Syntax | None:
        """If no text closes a run, what begins a further call anywhere after it."""
        return self._replace(opening="") if self.opening and not self.closing else None

    @property
    def needs_names(self) -> bool:
        """Whether a call may begin with no marker. Then it is one only if it has the name of a tool."""
        return not (self.after_a_call or self).marker or not self.marker

    @property
    def forms(self) -> list[tuple[str, str]]:
        """Each head with its tail. After a marker, a JSON object may have its arguments before its name."""
        if not self.needs_names and (found := _ENVELOPE.fullmatch(self.head)):
            return [(self.head, self.tail), (found[1] + found[3], f", {found[2]}{self.tail}")]
        return [(self.head, self.tail)]

    def trigger(self, names: str) -> str:
        """Return the regex of the text that only a call can follow. With no marker, it takes one of `names`."""
        if not self.marker:
            after_name = ENDLESS_GAP + self.start_of_arguments(ENDLESS_GAP) if self.head.endswith(NAME) else ""
            return frames.pattern(self.start, ENDLESS_GAP, name=names) + after_name
        is_shared = any(aside.startswith(self.marker) for aside in self.asides)
        return frames.pattern(self.opening, ENDLESS_GAP) if is_shared else frames.literal(self.marker)

    def start_of_arguments(self, gap: str) -> str:
        """Return the regex of what follows a head."""
        if isinstance(self.arguments, Members):
            return frames.literal(self.arguments.brackets[0])
        return f"(?:{frames.pattern(self.arguments.opening, gap)}|{frames.literal(frames.pieces(self.tail)[0])})"

    def ends_of_value(self, gap: str) -> list[tuple[str, str]]:
        """Return the regexes of what ends a parameter's value, each with the one of what must follow it.

        A closing marker ends nothing unless the call goes on after it, so a value may hold that marker.
        """
        notation = self.arguments
        assert isinstance(notation, Notation)
        edge = r"\n?" if notation.line_feeds else ""
        ends = [(edge + frames.literal(notation.closing), gap + self.start_of_arguments(gap))]
        if notation.line_feeds:  # models leave the closing marker out
            ends.append((r"\n", f"{gap}(?:{frames.pattern(notation.opening, gap)}|{frames.pattern(self.tail, gap)})"))
        return ends
