"""Keeping a parser's markers, such as `</tool_call>`, out of a text."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum
from functools import lru_cache

from ..limits import spend
from . import charset
from .charset import CharSet
from .dfa import Dfa, explore
from .expr import Alt, Chars, Expr, Repeat, Seq, Text, parts_of

_BLANKS = " \t\r\n"


class Escapes(Enum):
    """Where an escape may break a marker up."""

    NOWHERE = "the text has no escapes"
    AT_THE_END = "only in place of its last character, so that each string still has one spelling"
    ANYWHERE = "in place of any of its characters"


class Markers:
    """Follows a text for some words. A state is the longest end of the text that starts one of them."""

    def __init__(self, words: tuple[str, ...], loose: bool = False) -> None:
        """With `loose`, blanks inside a word make no difference, as with a parser that reads by regex."""
        self.words = tuple("".join(word.split()) for word in words) if loose else words
        self._loose = loose
        self._next: dict[str, set[str]] = {"": set()}
        for word in self.words:
            for length, char in enumerate(word):
                self._next.setdefault(word[:length], set()).add(char)

    def after(self, state: str, text: str) -> str | None:
        """Return the state after more text, or None if that completes a word."""
        spend(len(text) * (1 + len(self.words) // 40 + len(state) // 10))
        initials = self._next[""]
        for char in text:
            if not state and char not in initials:
                continue
            state += "" if self._loose and state and char in _BLANKS else char
            if state.endswith(self.words):
                return None
            while state not in self._next:
                state = state[1:]
        return state

    def moves(self, state: str) -> dict[str, str | None]:
        """Return where each character leads that does not lead back to the start."""
        spend(len(state) * (1 + len(state) // 300) // 4)
        chars = set().union(*(self._next.get(state[cut:], ()) for cut in range(len(state) + 1)))
        return {char: self.after(state, char) for char in sorted(chars.union(_BLANKS * bool(self._loose and state)))}

    def may_occur_in(self, expr: Expr) -> bool:
        """Tell whether an expression has every character of some word."""
        chars = _alphabet(expr)
        return any(all(charset.contains(chars, ord(char)) for char in word) for word in self.words)

    def kept_out_of(self, dfa: Dfa, escapes: Escapes) -> Dfa:
        """Return the automaton of the same strings, in those spellings that hold none of the words."""

        def moves(both: tuple[int, str]) -> Iterator[tuple[CharSet, tuple[int, str]]]:
            onward = self.moves(both[1])
            for chars, target in dfa.edges[both[0]]:
                if others := charset.subtract(chars, charset.of("".join(onward))):
                    yield others, (target, "")
                for char, state in onward.items():
                    if not charset.contains(chars, ord(char)):
                        continue
                    if state is not None:
                        yield charset.of(char), (target, state)
                    if escapes is Escapes.ANYWHERE or (escapes is Escapes.AT_THE_END and state is None):
                        yield charset.escaped(char), (target, "")

        return explore((0, ""), moves, lambda both: dfa.final[both[0]]) if dfa.edges else dfa

    def escape(self, spelled: str) -> str:
        """Return the JSON text of a string with the last character of each word in it escaped."""
        if not any(word in spelled for word in self.words):
            return spelled
        pieces, state = [], ""
        for char in spelled:
            after = self.after(state, char)
            pieces.append(f"\\u{ord(char):04x}" if after is None else char)
            state = after or ""
        return "".join(pieces)


markers_of = lru_cache(maxsize=64)(Markers)
"""Equal words give the same object, by which what was built for them is found again."""
NO_MARKERS = markers_of(())


def _alphabet(expr: Expr) -> CharSet:
    if isinstance(expr, (Seq, Alt, Repeat)):
        return charset.union(*set(map(_alphabet, parts_of(expr))))
    if isinstance(expr, Text):
        return charset.of(expr.text)
    return expr.chars if isinstance(expr, Chars) else charset.ANY
