"""Assemble an expression into the flat program that the kernels run. A program fits any vocabulary."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from json.encoder import encode_basestring
from math import lcm

import numpy as np

from ..limits import MAX_PROGRAM_WORDS, UNBOUNDED, ConstraintError, check_time
from ..syntax import charset
from ..syntax.charset import CharSet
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
    OtherKey,
    Plan,
    Repeat,
    Rule,
    Seq,
    Spelled,
    Spelling,
    Text,
)
from . import layout as at
from .decoders import decoder, unescaped
from .jit import Array, kernels
from .listing import listing

_MAX_SLICES = 20
_UNROLLED = 3
_DIGITS = (ord("0"), ord("9") + 1)
_LOWERCASE = (ord("a"), ord("z") + 1)


@dataclass(frozen=True)
class Program:
    """The start of a machine's array, and the slices that its run notes ask for."""

    code: Array
    slices: tuple[CharSet, ...]
    notes: tuple[tuple[int, int], ...]  # (address of a run note, index into `slices`)

    def __str__(self) -> str:
        return listing(self.code.tolist())


def assemble(root: Expr, key_check: int = at.KEYS_FIXED, common: tuple[Rule, ...] = ()) -> Program:
    """Return the program for `root`, with everything that leads to no complete output removed.

    `common` are rules that many programs share, and that are assembled only once in a process.
    """
    assembler = _prelude(common).copy()
    first = len(assembler.nodes)
    entry = assembler.call(Rule(root), Spelling.UTF8, at.ACCEPT_NODE)
    assembler.finish_rules()
    assembler.finish_json_values(first)
    code, data_start = assembler.join()
    code[at.ENTRY], code[at.KEY_CHECK] = entry, key_check
    kernels().link(code, data_start, np.zeros(6 * (code[at.FLOORS] // at.NODE_SIZE), np.int32))
    for (rule, _), start in assembler.entries.items():
        if rule.if_empty and code[start] == at.DEAD:
            raise ConstraintError(rule.if_empty)
    if code[entry] == at.DEAD:
        raise ConstraintError("no output can satisfy this constraint")
    return Program(code, tuple(assembler.slices), tuple((data_start + note, i) for note, i in assembler.notes))


@lru_cache(maxsize=32)
def _prelude(rules: tuple[Rule, ...]) -> _Assembler:
    assembler = _Assembler()
    for rule in rules:
        assembler.call(rule, Spelling.UTF8, at.RETURN_NODE)
    assembler.finish_rules()
    return assembler


@lru_cache(maxsize=512)
def _slice_for(chars: CharSet, spelling: Spelling) -> CharSet:
    """Return the slice for a run of `chars`. Only most letters, or the digits, cover enough tokens to get one."""
    wordy = charset.size(charset.intersect(chars, _LOWERCASE)) > 13
    return unescaped(chars, spelling) if wordy or charset.intersect(chars, _DIGITS) == _DIGITS else charset.NONE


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
    return isinstance(expr, (Chars, OtherKey)) or (isinstance(expr, Text) and expr.text != "")


class _Assembler:
    """Emits nodes back to front: each method takes the node that follows and returns the node to start at."""

    def __init__(self) -> None:
        self.nodes = [0] * at.PROGRAM + [at.RETURN, 0, 0, 0] + [at.DEAD, 0, 0, 0] + [at.ACCEPT, 0, 0, 0]
        self.data = array("i", [0])
        self.entries: dict[tuple[Rule, Spelling], int] = {}
        self.slices: dict[CharSet, int] = {}
        self.notes: list[tuple[int, int]] = []
        self._pending: list[tuple[Rule, Spelling]] = []
        self._json_calls: list[tuple[int, Rule]] = []
        self._stored: dict[object, int] = {}
        self._rules: dict[Expr, Rule] = {}
        self._floors: list[tuple[int, int, int]] = []  # a first node, an end, and their value in FLOORS
        self._endless: dict[int, CharSet] = {}  # nodes that can read every string of these characters

    def copy(self) -> _Assembler:
        twin = copy(self)
        vars(twin).update({name: copy(value) for name, value in vars(self).items()})
        return twin

    def node(self, operation: int, a: int = 0, b: int = 0, after: int = 0) -> int:
        address = len(self.nodes)
        if address & 0xFFF == 0:
            self._check_size()
        self.nodes += (operation, a, b, after)
        return address

    def _check_size(self) -> None:
        check_time()
        if len(self.nodes) + len(self.data) > MAX_PROGRAM_WORDS:
            raise ConstraintError(f"the constraint is too large: it compiles to over {MAX_PROGRAM_WORDS:,} words")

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

    def join(self) -> tuple[Array, int]:
        """Join the nodes and their data into one array."""
        self._check_size()
        end, count = len(self.nodes), len(self.nodes) // at.NODE_SIZE
        data_start = end + count
        code = np.empty(data_start + len(self.data), np.int32)
        code[:end], code[end:data_start], code[data_start:] = self.nodes, UNBOUNDED, self.data
        code[at.FLOORS] = end
        for first, last, floor in self._floors:
            code[end + first // at.NODE_SIZE : end + last // at.NODE_SIZE] = floor
        return code, data_start

    def _placeholder(self) -> int:
        return self.node(at.FORK, at.DEAD_NODE, 0, at.DEAD_NODE)

    def _redirect(self, placeholder: int, target: int) -> None:
        self.nodes[placeholder + at.NEXT] = target

    def _fork(self, targets: list[int]) -> int:
        result = targets[-1] if targets else at.DEAD_NODE
        for target in reversed(targets[:-1]):
            result = self.node(at.FORK, target, 0, result)
        return result

    def _store(self, words: Sequence[int]) -> int:
        self.data.extend(words)
        return len(self.data) - len(words)

    def _rule_for(self, expr: Expr) -> Rule:
        if expr not in self._rules:
            self._rules[expr] = expr if isinstance(expr, Rule) else Rule(expr)
        return self._rules[expr]

    def call(self, rule: Rule, spelling: Spelling, after: int, kind: int = at.CALL_PLAIN) -> int:
        key = (rule, spelling)
        if key not in self.entries:
            self.entries[key] = self._placeholder()
            self._pending.append(key)
        # A tail call is a jump, so that right recursion builds no stack.
        return self.entries[key] if after == at.RETURN_NODE else self.node(at.CALL, self.entries[key], kind, after)

    def emit(self, expr: Expr, spelling: Spelling, after: int) -> int:
        if isinstance(expr, Rule):
            return self.call(expr, spelling, after)
        if isinstance(expr, Text):
            return self._text(expr.text, spelling, after)
        if isinstance(expr, Seq):
            check_time()
            for part in reversed(expr.parts):
                after = self.emit(part, spelling, after)
            return after
        if isinstance(expr, Alt):
            return self._fork([self.emit(option, spelling, after) for option in expr.options])
        if isinstance(expr, Chars):
            return self._char(expr.chars, spelling, after)
        if isinstance(expr, Repeat):
            return self._repeat(expr, spelling, after)
        if isinstance(expr, Spelled):
            return self.emit(expr.body, expr.spelling, after)
        if isinstance(expr, Graph):
            return self._graph(expr, spelling, after)
        if isinstance(expr, Automaton):
            return self._automaton(expr, spelling, after)
        if isinstance(expr, OtherKey):
            return self._other_key(expr, after)
        if isinstance(expr, JsonValue):  # never a jump, which would keep the caller's rule
            self._json_calls.append((len(self.nodes), expr.rule))
            return self.node(at.CALL, 0, at.CALL_PLAIN, after)
        if isinstance(expr, AnyOrder):
            return self._any_order(expr, spelling, after)
        if isinstance(expr, Multiples):
            return self._multiples(expr, spelling, after)
        if isinstance(expr, Distinct):
            self.nodes[at.ITEM_CHECK] = 1
            return self.node(at.DISTINCT, 0, 0, after)
        raise TypeError(f"{type(expr).__name__} must be resolved before assembly")

    def _text(self, text: str, spelling: Spelling, after: int) -> int:
        if not text:
            return after
        try:
            raw = (text if spelling is Spelling.UTF8 else encode_basestring(text)[1:-1]).encode()
        except UnicodeEncodeError:  # a lone surrogate, which no output holds
            return at.DEAD_NODE
        if raw not in self._stored:
            self._stored[raw] = self._store(raw)
        return self.node(at.TEXT, self._stored[raw], len(raw), after)

    def _char(self, chars: CharSet, spelling: Spelling, after: int, note: int = 0) -> int:
        if not chars:
            return at.DEAD_NODE
        key = (chars, spelling)
        if key not in self._stored:
            self._stored[key] = self._store(decoder(chars, spelling))
            self._check_size()
        if not note and after in self._endless and _slice_for(chars, spelling):  # such as a name's first letter
            run = self._endless[len(self.nodes)] = charset.intersect(chars, self._endless[after])
            note = self._note(run, spelling)
        return self.node(at.CHAR, self._stored[key], note, after)

    def _note(
        self, chars: CharSet, spelling: Spelling, least: int = -1, most: int = UNBOUNDED, whole: bool = True
    ) -> int:
        """Write a run note."""
        note = self._store((0, least, most, whole))
        plain = _slice_for(chars, spelling)
        if plain and (plain in self.slices or len(self.slices) < _MAX_SLICES):
            self.notes.append((note, self.slices.setdefault(plain, len(self.slices))))
        return note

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
            first = self._char(body.chars, spelling, count, self._note(body.chars, spelling, least, most))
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
            for state, edges, final, run in zip(states, dfa.edges, dfa.final, dfa.endless_runs):
                split = all(charset.intersect(run, chars) != run for chars, _ in edges)
                note = self._note(run, spelling, whole=not split) if run else 0
                targets = [
                    self._char(chars, spelling, states[to], note if split or charset.intersect(run, chars) else 0)
                    for chars, to in edges
                ]
                self._redirect(state, self._fork([*targets, after] if final else targets))
            return states[0] if states else at.DEAD_NODE
        if after != at.RETURN_NODE:
            return self.call(self._rule_for(expr), spelling, after)
        lengths = dfa.viable_lengths(expr.least, expr.most)
        if not lengths or not any(low == 0 for low, _ in lengths[0]):
            return at.DEAD_NODE
        ceiling = expr.least if expr.most == UNBOUNDED else expr.most
        counts = [self.node(at.COUNT, ceiling, 0, self._placeholder()) for _ in dfa.edges]
        for source, edges in enumerate(dfa.edges):
            targets = [self.node(at.GUARD, expr.least, UNBOUNDED, after)] if dfa.final[source] else []
            for chars, to in edges:
                spans = lengths[to]
                note = self._note(chars, spelling, most=spans[0][1]) if to == source and len(spans) == 1 else 0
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
        members = [self.emit(each, spelling, self.node(at.TAKE, i, 0, between)) for i, each in enumerate(expr.members)]
        gates = [self.node(at.MAY_TAKE, i, i in expr.waiting, member) for i, member in enumerate(members)]
        any_member = self._fork(gates)

        def choice(before: Expr, closing: Expr, aside: bool = False) -> int:
            onward = self.node(at.MAY_GO_ON, aside, 0, self.emit(before, spelling, any_member))
            return self._fork([onward, self.node(at.MAY_END, 0, 0, self.emit(closing, spelling, after))])

        self._redirect(between, choice(*expr.later, expr.aside))
        first, starts = choice(*expr.first), []
        self._floors.append((between, len(self.nodes), at.ROLLED))
        for plan in expr.plans:
            roll = self.node(at.ROLL, self._store(_roll(plan, len(members) - 1)), gates[0], first)
            starts.append(self.node(at.PROVIDED, self.emit(plan.witness, spelling, at.ACCEPT_NODE), 0, roll))
        return self._fork(starts)

    def _other_key(self, expr: OtherKey, after: int) -> int:
        veto = self.node(at.VETO)
        vetoes = [self._text(name + expr.end, Spelling.UTF8, veto) for name in expr.taken]
        end = self._text(expr.end, Spelling.UTF8, self.node(at.UNLESS, veto, 0, after))
        anything = self.emit(expr.body, Spelling.UTF8, end)
        return self.node(at.ESCORT, self._fork(vetoes), 0, anything)
