"""The texts at whose end `re.match` stops, which is what a terminal with a lazy repeat means to lark's lexer."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from ..limits import ConstraintError, spend
from .determinize import FREE, MATCHED, Nfa, Node, Symbol, Thread
from .dfa import Dfa
from .expr import Expr, Repeat
from .regex import RegexReader


class LazyRepeat(Repeat):
    """A repeat that tries to end before it tries another round."""


class _Reader(RegexReader):
    def repeat(self, items: Any, flags: int, least: int, most: int, lazy: bool) -> Expr:
        if most > max(least, 1) and items.getwidth()[0] == 0:  # `re` has rules of its own for empty rounds
            raise ConstraintError("it also repeats something that can be empty, which is not supported")
        return (LazyRepeat if lazy else Repeat)(self.sequence(items, flags), least, most)


class _OrderedNfa(Nfa):
    """Keeps its threads in the order in which `re` tries them. One that matches cuts off all those after it."""

    def _entry(self, expr: Expr) -> int:
        return self._build(expr, self._add(Node("stop", [])))

    def _choice(self, expr: Repeat, again: int, after: int) -> list[int]:
        return [after, again] if isinstance(expr, LazyRepeat) else [again, after]

    def _advance_main(self, threads: Iterable[Thread], symbol: Symbol, at_start: bool, holds: list[bool]) -> Any:
        """Return the threads after `symbol`. One that has stopped is MATCHED if at the end, and -1 if earlier."""
        moved: dict[Thread, None] = {}
        todo, seen = list(threads)[::-1], set()
        while todo:
            spend(1)
            index, debts = thread = todo.pop()
            if thread in seen:
                continue
            seen.add(thread)
            if index >= 0 and self._nodes[index].kind not in ("char", "stop"):
                todo += reversed(self._past(self._nodes[index], debts, symbol, at_start, holds))
                continue
            if index >= 0 and self._nodes[index].kind == "stop":
                index = MATCHED if symbol is None else -1
            elif index >= 0:
                if not (symbol and symbol.is_in(self._nodes[index].chars)):
                    continue
                index = self._nodes[index].after[0]
            left = self._pay(debts, symbol, at_start, holds) if debts else FREE
            if left == FREE and index <= MATCHED:
                moved.update({(index, FREE): None} if index == MATCHED else {})
                break
            if left is not None:
                moved[index, left] = None
        return tuple(moved)


@lru_cache(maxsize=16)
def first_matches(pattern: str) -> Dfa:
    """Return the automaton of the texts that `re.match(pattern, text)` matches to their end."""
    return _OrderedNfa(_Reader().read(pattern)).dfa()
