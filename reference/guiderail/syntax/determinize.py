"""Make a finite automaton of a regular expression, lookarounds included.

A thread is a node of the expression's NFA with the lookaheads that it still owes. Each of those is itself a set of
threads, run over the same characters. A lookbehind is one more set of threads, restarted at every character.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple, Optional

from ..limits import MAX_DFA_STATES, UNBOUNDED, ConstraintError, spend
from . import charset
from .charset import CharSet
from .dfa import Dfa, explore
from .expr import ANYTHING, Alt, Anchor, Chars, Expr, Look, Repeat, Seq, Text, optional, seq

_Debt = tuple[bool, frozenset[Any]]  # whether the lookahead must match, and its threads
Thread = tuple[int, frozenset[_Debt]]
_Threads = frozenset[Thread]

_MAX_NODES = 5 * MAX_DFA_STATES
MATCHED = 0
FREE: frozenset[_Debt] = frozenset()
_SETTLED: Thread = (MATCHED, FREE)


class Node(NamedTuple):
    kind: str
    after: list[int]
    chars: CharSet = ()
    body: int = 0  # a lookahead's first node, or a lookbehind's number
    positive: bool = True


_LAST = Node("end", [MATCHED])


class _Character:
    """A character of a text."""

    def __init__(self, code_point: int) -> None:
        self._code_point = code_point

    def is_in(self, chars: CharSet) -> bool:
        return charset.contains(chars, self._code_point)


class _Block(_Character):
    """One of the blocks that an expression's sets are made of. It notes which others would have moved alike so far."""

    def __init__(self, bit: int, blocks_of: dict[int, int]) -> None:
        self._bit, self._blocks_of = bit, blocks_of
        self.alike = -1

    def is_in(self, chars: CharSet) -> bool:
        blocks = self._blocks_of[id(chars)]
        self.alike &= blocks if blocks & self._bit else ~blocks
        return blocks & self._bit != 0


Symbol = Optional[_Character]  # None is the end of the text


class Position(NamedTuple):
    """Where a text has got to: the expression's threads and each lookbehind's."""

    threads: _Threads
    behind: tuple[_Threads, ...]
    at_start: bool


class Nfa:
    """A regular expression with its repeats unrolled."""

    def __init__(self, expr: Expr) -> None:
        self._nodes = [Node("matched", [])]
        self._lookbehinds: list[int] = []
        self._bodies: dict[tuple[Expr, bool], int] = {}
        self._in_lookbehind = False
        self._endless: set[Thread] = set()  # these match whatever follows, as at the end of a search
        entry = self._entry(expr)
        behind = tuple(frozenset([(node, FREE)]) for node in self._lookbehinds)
        self._start = Position(frozenset([(entry, FREE)]), behind, True)

    def matches(self, text: str) -> bool:
        """Tell whether the whole text matches, in time linear in its length."""
        position = self._start
        for char in text:
            spend(2)
            position = self._move(position, _Character(ord(char)))
            if not position.threads:
                return False
        return self._is_final(position)

    def dfa(self) -> Dfa:
        """Determinise."""
        sets = {id(node.chars): node.chars for node in self._nodes}  # by identity, since a large set is slow to hash
        blocks, blocks_of = charset.partition(set(sets.values())), {}
        for key, chars in sets.items():
            spend(1 + len(blocks) // 4)
            blocks_of[key] = sum(1 << n for n, block in enumerate(blocks) if charset.contains(chars, block[0]))

        @cache
        def joined(bits: int) -> CharSet:
            spend(len(blocks) // 8)
            return charset.union(*(block for n, block in enumerate(blocks) if bits >> n & 1))

        def moves(position: Position) -> Iterable[tuple[CharSet, Position]]:
            left = (1 << len(blocks)) - 1
            while left:
                spend(3)
                block = _Block(left & -left, blocks_of)
                after = self._move(position, block)
                if after.threads:
                    yield joined(left & block.alike), after
                left &= ~block.alike

        return explore(self._start, moves, self._is_final)

    def _entry(self, expr: Expr) -> int:
        return self._build(expr, self._add(_LAST))

    def _choice(self, expr: Repeat, again: int, after: int) -> list[int]:
        """Return the ways on before an optional round."""
        return [again, after]

    def _add(self, node: Node) -> int:
        if len(self._nodes) > _MAX_NODES:
            raise ConstraintError(f"its repeats unroll to over {_MAX_NODES:,} states")
        self._nodes.append(node)
        return len(self._nodes) - 1

    def _build(self, expr: Expr, after: int) -> int:
        spend(2)
        if isinstance(expr, Chars):
            return self._add(Node("char", [after], expr.chars))
        if isinstance(expr, Alt):
            return self._add(Node("fork", [self._build(option, after) for option in expr.options]))
        if isinstance(expr, (Seq, Text)):
            parts = expr.parts if isinstance(expr, Seq) else [Chars(charset.of(char)) for char in expr.text]
            for part in reversed(parts):
                after = self._build(part, after)
            return after
        if isinstance(expr, Repeat):
            return self._repeat(expr, after)
        if isinstance(expr, Anchor):
            if expr.before_newline:
                return self._look(Look(seq(optional(Text("\n")), Anchor(False)), True, True), after)
            return self._add(Node("start" if expr.at_start else "end", [after]))
        assert isinstance(expr, Look)
        return self._look(expr, after)

    def _repeat(self, expr: Repeat, after: int) -> int:
        start = after
        if expr.most == UNBOUNDED:
            start = self._add(Node("fork", []))
            self._nodes[start].after.extend(self._choice(expr, self._build(expr.body, start), after))
            if expr is ANYTHING and self._nodes[after] == _LAST:
                self._endless.add((start, FREE))
        else:
            for _ in range(expr.most - expr.least):
                start = self._add(Node("fork", self._choice(expr, self._build(expr.body, start), after)))
        for _ in range(expr.least):
            start = self._build(expr.body, start)
        return start

    def _look(self, look: Look, after: int) -> int:
        if self._in_lookbehind and look.ahead:
            raise ConstraintError("a lookahead, `$` or word boundary inside a lookbehind is not supported")
        key = (look.body, look.ahead)
        if key not in self._bodies:
            if look.ahead:
                self._bodies[key] = self._build(look.body, MATCHED)
            else:
                outer, self._in_lookbehind = self._in_lookbehind, True
                self._lookbehinds.append(self._build(seq(ANYTHING, look.body), self._add(Node("behind-end", []))))
                self._in_lookbehind = outer
                self._bodies[key] = len(self._lookbehinds) - 1
        return self._add(Node("ahead" if look.ahead else "behind", [after], (), self._bodies[key], look.positive))

    def _is_final(self, position: Position) -> bool:
        return _SETTLED in self._move(position, None).threads

    def _move(self, position: Position, symbol: Symbol) -> Position:
        holds: list[bool] = []  # an inner lookbehind has a lower number than the one around it
        behind = []
        for threads in position.behind:
            after, ended = self._advance(threads, symbol, position.at_start, holds)
            behind.append(after)
            holds.append(ended)
        return Position(self._advance_main(position.threads, symbol, position.at_start, holds), tuple(behind), False)

    def _advance_main(self, threads: _Threads, symbol: Symbol, at_start: bool, holds: list[bool]) -> Any:
        after = self._advance(threads, symbol, at_start, holds)[0]
        # Once a search has succeeded, following its other threads would only multiply the states.
        return after if after.isdisjoint(self._endless) else frozenset([min(self._endless)])

    def _past(
        self, node: Node, debts: frozenset[_Debt], symbol: Symbol, at_start: bool, holds: list[bool]
    ) -> list[Thread]:
        """Return the threads after a fork or an assertion."""
        kind = node.kind
        if kind == "ahead":
            spend(1 + len(debts) // 8)
            debts = debts | {(node.positive, frozenset([(node.body, FREE)]))}
        elif kind != "fork":
            passes = at_start if kind == "start" else symbol is None if kind == "end" else holds[node.body]
            if passes != node.positive:
                return []
        return [(after, debts) for after in node.after]

    def _advance(self, threads: _Threads, symbol: Symbol, at_start: bool, holds: list[bool]) -> tuple[_Threads, bool]:
        """Return the threads after `symbol`, and whether a lookbehind's body ends before it."""
        todo, seen = list(threads), set(threads)
        moved, ended = set(), False
        while todo:
            index, debts = todo.pop()
            node = self._nodes[index]
            if node.kind == "char":
                if symbol and symbol.is_in(node.chars):
                    moved.add((node.after[0], debts))
            elif node.kind == "matched":
                moved.add((index, debts))
            elif node.kind == "behind-end":
                ended = True
            else:
                for thread in self._past(node, debts, symbol, at_start, holds):
                    if thread not in seen:
                        seen.add(thread)
                        todo.append(thread)
        spend(1 + len(seen) // 2)
        paid = [(index, self._pay(debts, symbol, at_start, holds) if debts else debts) for index, debts in moved]
        return frozenset([(index, debts) for index, debts in paid if debts is not None]), ended

    def _pay(
        self, debts: frozenset[_Debt], symbol: Symbol, at_start: bool, holds: list[bool]
    ) -> frozenset[_Debt] | None:
        """Return the lookaheads still open after `symbol`, or None if one has gone the wrong way."""
        spend(3)
        left = []
        for positive, threads in debts:
            after = self._advance(threads, symbol, at_start, holds)[0]
            if after and _SETTLED not in after:
                left.append((positive, after))
            elif bool(after) != positive:
                return None
        return frozenset(left)
