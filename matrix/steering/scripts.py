"""An assistant's turn, the text that a model writes for it, and where that text comes from."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from ..constraints.syntax import Call

THOUGHT = "Let me see: {1 + 1}."
PROSE = "Sure."
CODE = '    def f(x):\n        return {"k": x[0]} if x < 2 else "it\'s\\n"\n'
"""Source code, with its indentation and its last line feed."""
NON_ASCII = "Zoé à 東京 🙂"


@dataclass(frozen=True)
class Intent:
    """What the client should receive. ``text`` comes before any calls, and ``after`` follows them."""

    calls: tuple[Call, ...] = ()
    text: str = ""
    after: str = ""


@dataclass(frozen=True)
class Script:
    """What a model writes for a turn: ``lead``, which has any reasoning, then ``body``, then a stop token."""

    intent: Intent
    lead: str
    body: str
    stop: str = ""
    """Empty for the tokenizer's own."""
    others: tuple[str, ...] = ()
    """Bodies that differ only in how values are spelt, for a mask that blocks the first."""

    @property
    def text(self) -> str:
        """All of it."""
        return self.lead + self.body + self.stop

    @property
    def thought(self) -> str:
        """The reasoning that the client should receive."""
        return THOUGHT if THOUGHT in self.lead else ""


class Source(StrEnum):
    """How we know what the model writes."""

    TEMPLATE = "template"
    HINT = "hint"
    PLAIN_JSON = "plain JSON"
    GRAMMAR = "grammar"
    GUESS = "guess"

    @property
    def is_models(self) -> bool:
        """Whether it owes nothing to the grammar or the parser, so that it can show them wrong."""
        return self in (Source.TEMPLATE, Source.HINT)

    @property
    def caveat(self) -> str:
        """What a verdict rests on, for a person."""
        return {
            Source.TEMPLATE: "this rests on the model writing as its chat template does",
            Source.HINT: "calls are written as the profile says, since its template's history is not what it writes",
            Source.PLAIN_JSON: "vLLM makes a forced call plain JSON here, so the parser's own syntax was not tried",
            Source.GRAMMAR: "the chat template writes no calls, so their syntax was read from the grammar",
            Source.GUESS: "the chat template writes no calls, so they are in a common syntax that the parser reads",
        }[self]


class Voice(Protocol):
    """A way to write turns."""

    @property
    def source(self) -> Source:
        """Where it comes from."""

    @property
    def markers(self) -> Sequence[str]:
        """The tags around a call, which a parser may take for its own even inside a string."""

    def scripts(self, intents: Sequence[Intent]) -> list[Script | None]:
        """The script for each turn, or None for one that it has no way to write."""
