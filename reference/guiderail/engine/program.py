"""Assemble an expression into the flat program that the kernels run. A program fits any vocabulary."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from math import lcm
from typing import Any

import numpy as np

from ..limits import UNBOUNDED, ConstraintError, spend
from ..syntax import charset
from ..syntax.charset import CharSet
from ..syntax.dfa import Dfa
from ..syntax.expr import (
    EMPTY,
    Alt,
    AnyOrder,
    Automaton,
    Chars,
    Distinct,
    Expr,
    Graph,
    JsonValue,
    Multiples,
    OneOf,
    OtherKey,
    Plan,
    Repeat,
    Rule,
    Seq,
    SharedRules,
    Spelled,
    Spelling,
    Text,
)
from . import layout as at
from .jit import Array, kernels
from .listing import listing
from .nodes import NodeWriter

_UNROLLED = 3
_LAST_COUNT = UNBOUNDED - 1


@dataclass(frozen=True)
class Program:
    """The start of a machine's array, and the slices that its run notes ask for."""

    code: Array
    slices: tuple[CharSet, ...]
    notes: tuple[tuple[int, int], ...]  # (address of a run note, index into `slices`)

    def __str__(self) -> str:
        return listing(self.code.tolist())


def assemble(root: Expr, key_check: int = at.KEYS_FIXED, common: SharedRules = ()) -> Program:
    """Return the program for `root`, with everything that leads to no complete output removed.

    The `common` rules are assembled only once in a process, for all programs whose groups start alike.
    """
    assembler = _prelude(common).copy()
    first = len(assembler.nodes)
    entry = assembler.call(Rule(root), Spelling.UTF8, at.ACCEPT_NODE)
    assembler.finish_rules()
    assembler.finish_json_values(first)
    code, data_start = assembler.join()
    texts_start = len(code) - len(assembler.texts)
    code[at.ENTRY], code[at.KEY_CHECK] = entry, key_check
    kernels().link(code, data_start, texts_start, np.zeros(6 * (code[at.FLOORS] // at.NODE_SIZE), np.int32))
    for (rule, _), start in assembler.entries.items():
        if rule.if_empty and code[start] == at.DEAD:
            raise ConstraintError(rule.if_empty)
    if code[entry] == at.DEAD:
        raise ConstraintError("no output can satisfy this constraint")
    return Program(code, tuple(assembler.slices), tuple((data_start + note, i) for note, i in assembler.notes))


@lru_cache(maxsize=96)
def _prelude(groups: SharedRules) -> _Assembler:
    if not groups:
        return _Assembler()
    assembler = _prelude(groups[:-1]).copy()
    for rule in groups[-1]:
        assembler.call(rule, Spelling.UTF8, at.RETURN_NODE)
    assembler.finish_rules()
    return assembler


def _roll(plan: Plan, named: int) -> list[int]:
    """Return the words of the roll that a plan starts with."""
    bits = [0] * (2 * (named // at.ROLL_WIDTH + 1))
    for side, members in enumerate((plan.optional, plan.required)):
        for member in members:
            bits[2 * (member // at.ROLL_WIDTH) + side] |= 1 << member % at.ROLL_WIDTH
    room = plan.most if plan.most == UNBOUNDED else plan.most - len(plan.required)
    return [named, room, plan.least, plan.others, *bits]


def _reads_something(expr: Expr) -> bool:
    """Tell, without following rules, that `expr` can't match the empty string."""
    if isinstance(expr, Seq):
        return any(map(_reads_something, expr.parts))
    if isinstance(expr, Alt):
        return all(map(_reads_something, expr.options))
    if isinstance(expr, OneOf):
        return all(expr.texts)
    return isinstance(expr, (Chars, OtherKey)) or (isinstance(expr, Text) and expr.text != "")


def _ends_in_text(expr: Expr) -> bool:
    if isinstance(expr, (Rule, Seq)):
        return any(map(_ends_in_text, expr.parts[-1:] if isinstance(expr, Seq) else [expr.body]))
    return isinstance(expr, Text)


class _Assembler(NodeWriter):
    """Has a method for each kind of expression, and emits each rule once."""

    def __init__(self) -> None:
        super().__init__()
        self.entries: dict[tuple[Rule, Spelling], int] = {}
        self._pending: list[tuple[Rule, Spelling]] = []
        self._json_calls: list[tuple[int, Rule]] = []
        self._rules: dict[Expr, Rule] = {}
        self._countdowns: dict[Dfa, Rule] = {}

    def copy(self) -> _Assembler:
        twin = _Assembler.__new__(_Assembler)
        for name, value in vars(self).items():
            setattr(twin, name, copy(value))
        return twin

    def finish_rules(self) -> None:
        while self._pending:
            rule, spelling = key = self._pending.pop()
            self._redirect(self.entries[key], self.emit(rule.body, spelling, at.RETURN_NODE))

    def finish_json_values(self, first: int) -> None:
        """Emit them after all the text around them, so that a rule's address tells which of the two it is."""
        if self._json_calls:
            self.nodes[at.PROSE], self.nodes[at.PROSE_END] = first, len(self.nodes)
            for node, rule in self._json_calls:
                self.nodes[node + at.A] = self.call(rule, Spelling.UTF8, at.RETURN_NODE)
            self.finish_rules()

    def _rule_for(self, expr: Expr) -> Rule:
        if expr not in self._rules:
            self._rules[expr] = expr if isinstance(expr, Rule) else Rule(expr)
        return self._rules[expr]

    def call(self, rule: Rule, spelling: Spelling, after: int, kind: int = at.CALL_PLAIN) -> int:
        entry = self.entries.get((rule, spelling))
        if entry is None:
            entry = self.entries[rule, spelling] = self._placeholder()
            self._pending.append((rule, spelling))
        # A tail call is a jump, so that right recursion builds no stack.
        return entry if after == at.RETURN_NODE else self.node(at.CALL, entry, kind, after)

    def emit(self, expr: Expr, spelling: Spelling, after: int) -> int:
        return _EMITTERS[type(expr)](self, expr, spelling, after)

    def _sequence(self, expr: Seq, spelling: Spelling, after: int) -> int:
        spend(len(expr.parts))
        for part in reversed(expr.parts):
            after = _EMITTERS[type(part)](self, part, spelling, after)
        return after

    def _options(self, expr: Alt, spelling: Spelling, after: int) -> int:
        return self._fork([_EMITTERS[type(option)](self, option, spelling, after) for option in expr.options])

    def _json_value(self, expr: JsonValue, spelling: Spelling, after: int) -> int:
        self._json_calls.append((len(self.nodes), expr.rule))
        return self.node(at.CALL, 0, at.CALL_PLAIN, after)  # never a jump, which would keep the caller's rule

    def _distinct(self, expr: Distinct, spelling: Spelling, after: int) -> int:
        self.nodes[at.ITEM_CHECK] = 1
        return self.node(at.DISTINCT, 0, 0, after)

    def _repeat(self, expr: Repeat, spelling: Spelling, after: int) -> int:
        body, least, most = expr.body, expr.least, expr.most
        copies = least + 1 if most == UNBOUNDED else most
        if copies > _UNROLLED:
            if after != at.RETURN_NODE:  # a rule has one counter
                return self.call(self._rule_for(expr), spelling, after)
            return self._counted(body, least, most, spelling)
        if copies > 1 and not isinstance(body, (Chars, Text)):
            body = self._rule_for(body)
        start = after
        if most == UNBOUNDED:
            start = self._placeholder()
            options = body.options if isinstance(body, Alt) else (body,)
            rounds = [
                self._char(option.chars, spelling, start, self._note(option.chars, spelling))
                if isinstance(option, Chars)
                else self.emit(option, spelling, start)
                for option in options
            ]
            self.nodes[start + at.A] = self._fork(rounds)
            self._redirect(start, after)
            if isinstance(body, Chars):
                self._endless[start] = self._endless[rounds[0]] = body.chars
            if least and isinstance(body, Chars):
                return self._copies(body, least - 1, spelling, rounds[0])
        else:
            for _ in range(most - least):
                start = self._fork([self.emit(body, spelling, start), after])
        return self._copies(body, least, spelling, start)

    def _copies(self, body: Expr, copies: int, spelling: Spelling, after: int) -> int:
        for _ in range(copies):
            after = self.emit(body, spelling, after)
        return after

    def _counted(self, body: Expr, least: int, most: int, spelling: Spelling) -> int:
        loop = self.node(at.LOOP, 0, self._store((least, most)), at.RETURN_NODE)
        count = self.node(at.COUNT, least if most == UNBOUNDED else most, 0, loop)
        if isinstance(body, Chars):
            first = self._char(body.chars, spelling, count, self._note(body.chars, spelling, least, most, firm=True))
        elif _reads_something(body):
            first = self.emit(body, spelling, count)
        else:
            first = self.call(self._rule_for(body), spelling, count, at.CALL_NONEMPTY)
        self.nodes[loop + at.A] = first
        self._floors.append((loop, len(self.nodes), least))
        return loop

    def _graph(self, graph: Graph, spelling: Spelling, after: int) -> int:
        starts: dict[int | None, int] = {None: after}
        for state in range(len(graph.edges) - 1, -1, -1):
            targets = []
            for expr, to in graph.edges[state]:
                if to not in starts:  # an edge that leads back
                    starts[to] = self._placeholder()
                targets.append(starts[to] if expr is EMPTY else self.emit(expr, spelling, starts[to]))
            if state in starts:
                self._redirect(starts[state], self._fork(targets))
            else:
                starts[state] = self._fork(targets)
        return starts[0]

    def _automaton(self, expr: Automaton, spelling: Spelling, after: int) -> int:
        dfa = expr.dfa
        if expr.least == 0 and expr.most == UNBOUNDED:
            states = [self._placeholder() for _ in dfa.edges]
            for source, edges in enumerate(dfa.edges):
                notes = self._edge_notes(dfa, source, spelling)
                targets = [self._char(chars, spelling, states[to], note) for (chars, to), note in zip(edges, notes)]
                self._redirect(states[source], self._fork([*targets, after] if dfa.final[source] else targets))
            return states[0] if states else at.DEAD_NODE
        if after != at.RETURN_NODE:
            return self.call(self._rule_for(expr), spelling, after)
        if expr.least == 0 and expr.most < _LAST_COUNT:  # every upper bound shares one copy, and starts nearer its end
            if dfa.distances().get(0, UNBOUNDED) > expr.most:
                return at.DEAD_NODE
            shared = self._countdowns.setdefault(dfa, Rule(Automaton(dfa, 0, _LAST_COUNT)))
            return self.node(at.START, _LAST_COUNT - expr.most, 0, self.call(shared, spelling, after))
        return self._counted_automaton(expr, spelling)

    def _counted_automaton(self, expr: Automaton, spelling: Spelling) -> int:
        dfa, lengths = expr.dfa, expr.dfa.viable_lengths(expr.least, expr.most)
        if not lengths or not any(low == 0 for low, _ in lengths[0]):
            return at.DEAD_NODE
        ceiling = expr.least if expr.most == UNBOUNDED else expr.most
        # Up to this count, no guard stops a path.
        unguarded = min(spans[0][1] if len(spans) == 1 and spans[0][0] <= 1 else 0 for spans in lengths)
        counts = [self.node(at.COUNT, ceiling, 0, self._placeholder()) for _ in dfa.edges]
        for source, edges in enumerate(dfa.edges):
            targets = [self.node(at.GUARD, expr.least, UNBOUNDED, at.RETURN_NODE)] if dfa.final[source] else []
            notes = self._edge_notes(dfa, source, spelling, unguarded) if unguarded else [0] * len(edges)
            for (chars, to), note in zip(edges, notes):
                spans = lengths[to]
                if to == source and len(spans) == 1 and (not note or chars == dfa.runs[source][0]):
                    note = self._note(chars, spelling, most=spans[0][1], firm=spans[0][1] == expr.most)
                read = self._char(chars, spelling, counts[to], note)
                targets += [self.node(at.GUARD, low - 1, high - 1, read) for low, high in spans]
            self._redirect(self.nodes[counts[source] + at.NEXT], self._fork(targets))
        return self.nodes[counts[0] + at.NEXT]

    def _multiples(self, expr: Multiples, spelling: Spelling, after: int) -> int:
        if after != at.RETURN_NODE:  # the remainder takes the rule's one counter
            return self.call(self._rule_for(expr), spelling, after)
        modulus = lcm(*(divisor for divisor, _ in expr.divisors))
        for divisor, wanted in expr.divisors:
            after = self.node(at.MULTIPLE, divisor, wanted, after)
        states = [self._placeholder() for _ in expr.dfa.edges]
        for state, edges, final in zip(states, expr.dfa.edges, expr.dfa.final):
            targets = [
                self._text(char, spelling, self.node(at.DIGIT, digit % 10, modulus, states[to]))  # a sign adds a 0
                for chars, to in edges
                for digit, char in enumerate("0123456789-")
                if charset.contains(chars, ord(char))
            ]
            self._redirect(state, self._fork([*targets, after] if final else targets))
        return states[0]

    def _any_order(self, expr: AnyOrder, spelling: Spelling, after: int) -> int:
        if after != at.RETURN_NODE:  # the roll takes the rule's one counter
            return self.call(self._rule_for(expr), spelling, after)
        between = self._placeholder()
        numbers = range(len(expr.members))
        takes = self._row(at.TAKE, numbers, repeat(0), repeat(between))
        members = [self.emit(each, spelling, take) for each, take in zip(expr.members, takes)]
        gates = self._row(at.MAY_TAKE, numbers, map(expr.waiting.__contains__, numbers), members)
        any_member = self._fork(gates)

        def choice(before: Expr, closing: Expr, aside: bool = False) -> int:
            onward = self.node(at.MAY_GO_ON, aside, 0, self.emit(before, spelling, any_member))
            end = self.emit(closing, spelling, after)
            if not _ends_in_text(closing):  # after a jump, a repeat in it would take the roll for its count
                end = self.node(at.CALL, end, at.CALL_PLAIN, after)
            return self._fork([onward, self.node(at.MAY_END, 0, 0, end)])

        self._redirect(between, choice(*expr.later, expr.aside))
        first, starts = choice(*expr.first), []
        self._floors.append((between, len(self.nodes), at.ROLLED))
        for plan in expr.plans:
            roll = self.node(at.ROLL, self._store(_roll(plan, len(members) - 1)), gates[0], first)
            starts.append(self.node(at.PROVIDED, self.emit(plan.witness, spelling, at.ACCEPT_NODE), 0, roll))
        return self._fork(starts)

    def _other_key(self, expr: OtherKey, spelling: Spelling, after: int) -> int:
        veto = self.node(at.VETO)
        names = [name + expr.end for name in expr.taken]
        if any(
            expr.end in name for name in expr.taken
        ):  # a VETO must follow a text directly, so none may start another
            vetoes = self._fork([self._text(name, Spelling.UTF8, veto) for name in names])
        else:
            vetoes = self._one_of(names, Spelling.UTF8, veto)
        end = self._text(expr.end, Spelling.UTF8, self.node(at.UNLESS, veto, 0, after))
        anything = self.emit(expr.body, Spelling.UTF8, end)
        return self.node(at.ESCORT, vetoes, 0, anything)


_EMITTERS: dict[type, Callable[[_Assembler, Any, Spelling, int], int]] = {
    Rule: _Assembler.call,
    Text: lambda self, expr, spelling, after: self._text(expr.text, spelling, after),
    OneOf: lambda self, expr, spelling, after: self._one_of(expr.texts, spelling, after),
    Chars: lambda self, expr, spelling, after: self._char(expr.chars, spelling, after),
    Spelled: lambda self, expr, spelling, after: self.emit(expr.body, expr.spelling, after),
    Seq: _Assembler._sequence,
    Alt: _Assembler._options,
    Repeat: _Assembler._repeat,
    Graph: _Assembler._graph,
    Automaton: _Assembler._automaton,
    OtherKey: _Assembler._other_key,
    JsonValue: _Assembler._json_value,
    AnyOrder: _Assembler._any_order,
    Multiples: _Assembler._multiples,
    Distinct: _Assembler._distinct,
}
