"""A tag's fixed and free text. In both, a special token stands for its name."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache, lru_cache

from ..limits import ConstraintError
from ..syntax import charset
from ..syntax.charset import CharSet
from ..syntax.dfa import Dfa, explore
from ..syntax.expr import Chars, Expr, Text, seq
from ..syntax.markers import markers_of
from ..vocabulary import Vocabulary


class Texts:
    """The texts of one vocabulary, or of none."""

    def __init__(self, vocabulary: Vocabulary | None) -> None:
        self._tokens = vocabulary.tokens if vocabulary else ()
        self._names = vocabulary.special_tokens if vocabulary else {}
        self._ids = {name: token for token, name in self._names.items()}
        self._by_initial: dict[str, list[tuple[str, CharSet]]] = {}
        for token, name in self._names.items():
            self._by_initial.setdefault(name[0], []).append((name[1:], charset.special(token)))
        longest_first = sorted(self._ids, key=len, reverse=True)
        self._any_name = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")
        self.free = lru_cache(maxsize=64)(self._free)

    def literal(self, text: str) -> Expr:
        """Return the expression of a fixed text, in which a special token's name stands for that token."""
        pieces = enumerate(self._any_name.split(text))
        return seq(*(self.token(piece) if place % 2 else Text(piece) for place, piece in pieces if piece))

    def name(self, token: object) -> str:
        """Return the text of a token that is given by its id or by its text."""
        if isinstance(token, str) and (token in self._ids or token.encode(errors="ignore") in self._tokens) and token:
            return token
        if isinstance(token, int) and 0 <= token < len(self._tokens):
            text = self._names.get(token) or self._tokens[token].decode(errors="replace")
            if text and "\ufffd" not in text:
                return text
        raise ConstraintError(
            f"the token {token!r} is not in the vocabulary, is a stop token, or is part of a character"
        )

    def token(self, token: object) -> Expr:
        """Return the expression of a token: a special one itself, or the text of any other."""
        name = self.name(token)
        return Chars(charset.special(self._ids[name])) if name in self._ids else Text(name)

    def _free(self, banned: tuple[str, ...], triggers: tuple[str, ...]) -> Dfa:
        """Return the automaton of the texts with no banned word, which end where any trigger would be the first."""
        markers = markers_of((*banned, *triggers))
        after = cache(markers.after)

        @cache
        def special_moves(initial: str, state: str) -> list[tuple[CharSet, str]]:
            """Return where the special tokens with some initial lead, given the state after that initial."""
            targets: dict[str | None, list[CharSet]] = {}
            for rest, chars in self._by_initial[initial]:
                targets.setdefault(markers.after(state, rest), []).append(chars)
            return [(charset.union(*sets), target) for target, sets in targets.items() if target is not None]

        def moves(state: str) -> Iterator[tuple[CharSet, str]]:
            onward = markers.moves(state)
            yield charset.subtract(charset.ANY, charset.of("".join(onward))), ""
            yield from ((charset.of(char), target) for char, target in onward.items() if target is not None)
            for initial in self._by_initial:
                if (target := onward.get(initial, "")) is not None:
                    yield from special_moves(initial, target)

        def may_end(state: str) -> bool:
            return all(after(state, word[:-1]) is not None or after("", word[:-1]) is None for word in triggers)

        return explore("", moves, may_end)


texts_of = lru_cache(maxsize=4)(Texts)
