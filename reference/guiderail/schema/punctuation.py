"""JSON's punctuation, with the whitespace that guiderail permits around it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from copy import copy
from typing import TypeVar

from ..limits import MAX_DFA_STATES, UNBOUNDED, ConstraintError, spend
from ..syntax import charset
from ..syntax.expr import DISTINCT, EMPTY, NOTHING, Chars, Expr, Graph, Rule, Text, alt, optional, repeat, seq
from ..syntax.markers import NO_MARKERS, Markers

MAX_INDENT = 32

State = TypeVar("State", bound=Hashable)


class Punctuation:
    """The separators of one layout. A gap is nothing, one space, or a line feed and an indent."""

    def __init__(self, indent: int | None, markers: Markers = NO_MARKERS) -> None:
        """With no `indent` there are no gaps. `markers` are what a string may hold only with an escape in it."""
        self.indent, self.markers = indent, markers
        blanks = repeat(Chars(charset.of(" \t")), 0, indent or 0)
        space = EMPTY if indent is None else optional(Text(" "))
        self.gap: Expr = EMPTY if indent is None else Rule(alt(space, seq(Text("\n"), blanks)))
        self.object_start: Expr = Text("{")
        self.comma = seq(Text(","), self.gap)
        self.colon = Rule(seq(Text(":"), space))
        # An object's are rules, since they stand beside every property: when no member came before, and when one did.
        self.before_key = Rule(seq(self.gap, Text('"'))), Rule(seq(self.comma, Text('"')))
        self.object_end = Rule(Text("}")), Rule(seq(self.gap, Text("}")))
        self._after_bracket: Expr = EMPTY

    def distinct(self) -> Punctuation:
        """Return the same separators for an array whose items the matcher must keep distinct."""
        marks = copy(self)
        marks.comma, marks._after_bracket = seq(Text(","), DISTINCT, self.gap), DISTINCT
        return marks

    def bracket(self, bracket: str) -> Expr:
        """Return a bracket."""
        return seq(Text(bracket), self._after_bracket)

    def before(self, written: int) -> Expr:
        """Return what stands before an item or a member when `written` came before it."""
        return self.comma if written else self.gap

    def closing(self, written: int, bracket: str) -> Expr:
        """Return the end of a container."""
        return seq(self.gap, self.bracket(bracket)) if written else Text(bracket)

    def more_members(self, member: Expr, written: int, least: int, most: int) -> Expr:
        """Return the end of an object that goes on with members, each given from after its first quote."""
        return self.remainder(seq(Text('"'), member), written, least, most, "}")

    def remainder(self, element: Expr, written: int, least: int, most: int, bracket: str) -> Expr:
        """Return the end of a container that goes on with copies of `element` until it has `least` to `most`."""
        if written > most:
            return NOTHING
        first = 0 if written else 1
        further = most if most == UNBOUNDED else most - written - first
        rest = repeat(seq(self.comma, element), max(least - written - first, 0), further)
        if written:
            return seq(rest, self.closing(1, bracket))
        filled = seq(self.gap, element, rest, self.closing(1, bracket))
        return filled if least else alt(Text(bracket), filled)


def paths(start: State, moves: Callable[[State], Iterable[tuple[Expr, State | None]]], what: str) -> Graph:
    """Return the graph of the states that `moves` reaches. A move to None ends the path."""
    states, numbers = [start], {start: 0}
    edges: list[list[tuple[Expr, int | None]]] = []
    for state in states:
        edges.append([])
        for expr, target in moves(state):
            spend(8)
            if target is not None and target not in numbers:
                numbers[target] = len(states)
                states.append(target)
            edges[-1].append((expr, None if target is None else numbers[target]))
        if len(states) > MAX_DFA_STATES:
            raise ConstraintError(f"{what} needs over {MAX_DFA_STATES:,} states, which is the limit")
    return Graph(edges)
