"""Assemble an expression into the flat program that the kernels run. A program fits any vocabulary."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from json.encoder import encode_basestring
from math import lcm
from struct import Struct
from typing import Any

import numpy as np

from ..limits import MAX_PROGRAM_WORDS, UNBOUNDED, ConstraintError, spend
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
from .decoders import decoder, unescaped
from .jit import Array, kernels
from .listing import listing

_MAX_SLICES = 256
_UNROLLED = 3
_UNBRANCHED = 5
"""Up to this many texts are quicker to assemble one by one."""
_LAST_COUNT = UNBOUNDED - 1
_pack_node = Struct("4i").pack
_DIGITS = (ord("0"), ord("9") + 1)
_CASES = ((ord("a"), ord("z") + 1), (ord("A"), ord("Z") + 1))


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


@lru_cache(maxsize=512)
def _slice_for(chars: CharSet, spelling: Spelling) -> CharSet:
    """Return the slice for a run of `chars`. Only most letters, or the digits, cover enough tokens to get one."""
    wordy = any(charset.size(charset.intersect(chars, case)) > 13 for case in _CASES)
    return unescaped(chars, spelling) if wordy or charset.intersect(chars, _DIGITS) == _DIGITS else charset.NONE


def _roll(plan: Plan, named: int) -> list[int]:
    """Return the words of the roll that a plan starts with."""
    bits = [0] * (2 * (named // at.ROLL_WIDTH + 1))
    for side, members in enumerate((plan.optional, plan.required)):
        for member in members:
            bits[2 * (member // at.ROLL_WIDTH) + side] |= 1 << member % at.ROLL_WIDTH
    room = plan.most if plan.most == UNBOUNDED else plan.most - len(plan.required)
    return [named, room, plan.least, plan.others, *bits]


@lru_cache(maxsize=1024)
def _reads_whole(chars: CharSet, run: CharSet) -> bool:
    """Tell whether a node that reads `chars` has all of a run, and no other character that may start as one does."""
    return charset.intersect(chars, run) == run and charset.split(run, 128)[1] in ((), charset.split(chars, 128)[1])


def _encoded(text: str, spelling: Spelling) -> bytes | None:
    """Return the bytes of a text, or None if it has a lone surrogate, which no output holds."""
    try:
        return (text if spelling is Spelling.UTF8 else encode_basestring(text)[1:-1]).encode()
    except UnicodeEncodeError:
        return None


def _reads_something(expr: Expr) -> bool:
    """Tell, without following rules, that `expr` can't match the empty string."""
    if isinstance(expr, Seq):
        return any(map(_reads_something, expr.parts))
    if isinstance(expr, Alt):
        return all(map(_reads_something, expr.options))
    if isinstance(expr, OneOf):
        return all(expr.texts)
    return isinstance(expr, (Chars, OtherKey)) or (isinstance(expr, Text) and expr.text != "")


class _Assembler:
    """Emits nodes back to front: each method takes the node that follows and returns the node to start at."""

    def __init__(self) -> None:
        self.nodes = array("i", [0] * at.PROGRAM + [at.RETURN, 0, 0, 0] + [at.DEAD, 0, 0, 0] + [at.ACCEPT, 0, 0, 0])
        self.data = array("i", [0])
        self.texts = bytearray()
        self.entries: dict[tuple[Rule, Spelling], int] = {}
        self.slices: dict[CharSet, int] = {}
        self.notes: list[tuple[int, int]] = []
        self._pending: list[tuple[Rule, Spelling]] = []
        self._json_calls: list[tuple[int, Rule]] = []
        self._stored: dict[object, int] = {}
        self._rules: dict[Expr, Rule] = {}
        self._countdowns: dict[Dfa, Rule] = {}
        self._floors: list[tuple[int, int, int]] = []  # a first node, an end, and their value in FLOORS
        self._endless: dict[int, CharSet] = {}  # nodes that can read every string of these characters

    def copy(self) -> _Assembler:
        twin = _Assembler.__new__(_Assembler)
        for name, value in vars(self).items():
            setattr(twin, name, copy(value))
        return twin

    def node(self, operation: int, a: int = 0, b: int = 0, after: int = 0) -> int:
        address = len(self.nodes)
        if address & 0xFF == 0:
            spend(0x100 // at.NODE_SIZE * 2)
            self._check_size()
        self.nodes.frombytes(_pack_node(operation, a, b, after))
        return address

    def _check_size(self) -> None:
        if len(self.nodes) + len(self.data) + len(self.texts) > MAX_PROGRAM_WORDS:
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
        parts = self.nodes, np.full(count, UNBOUNDED, np.int32), self.data, np.frombuffer(self.texts, np.uint8)
        code = np.concatenate(parts, dtype=np.int32)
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
        for target in targets[-2::-1]:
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

    def _text(self, text: str, spelling: Spelling, after: int) -> int:
        raw = _encoded(text, spelling)
        if not raw:
            return at.DEAD_NODE if text else after
        place = self._stored.setdefault(raw, len(self.texts))
        if place == len(self.texts):
            self.texts += raw
        return self.node(at.TEXT, place, len(raw), after)

    def _one_of(self, texts: Sequence[str], spelling: Spelling, after: int) -> int:
        if len(texts) > _UNBRANCHED and spelling is Spelling.UTF8 and _encoded("".join(texts), spelling):
            words = sorted(set(map(str.encode, texts)))
            if len(words) > 1:
                return self._branched(words, after)
        return self._fork([self._text(text, spelling, after) for text in texts])

    def _branched(self, words: list[bytes], after: int) -> int:
        joined, address, stored = b"".join(words), len(self.nodes), len(self.texts)
        self.texts += joined
        spend(len(words))
        self._check_size()
        text = np.frombuffer(joined, np.uint8).astype(np.int32)
        starts = np.fromiter(accumulate(map(len, words), initial=0), np.int32, len(words) + 1)
        nodes = np.empty(3 * at.NODE_SIZE * len(words), np.int32)
        self.nodes.frombytes(nodes[: kernels().branch_words(nodes, text, starts, address, stored, after)].tobytes())
        return address

    def _char(self, chars: CharSet, spelling: Spelling, after: int, note: int = 0) -> int:
        if not chars:
            return at.DEAD_NODE
        place = self._stored.get((chars, spelling))
        if place is None:
            place = self._stored[chars, spelling] = self._store(decoder(chars, spelling))
            self._check_size()
        if not note and after in self._endless and _slice_for(chars, spelling):  # such as a name's first letter
            run = self._endless[len(self.nodes)] = charset.intersect(chars, self._endless[after])
            note = self._note(run, spelling, whole=_reads_whole(chars, run))
        return self.node(at.CHAR, place, note, after)

    def _note(
        self,
        chars: CharSet,
        spelling: Spelling,
        least: int = -1,
        most: int = UNBOUNDED,
        whole: bool = True,
        longest: int = UNBOUNDED,
    ) -> int:
        """Write a run note."""
        note = self._store((0, least, most, whole, longest))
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

    def _edge_notes(self, dfa: Dfa, state: int, spelling: Spelling, most: int = UNBOUNDED) -> list[int]:
        """Return for each edge of a state the note of the run that it has a share in, or 0."""
        edges, (run, longest) = dfa.edges[state], dfa.runs[state]
        if not run or not _slice_for(run, spelling):
            return [0] * len(edges)
        whole = any(_reads_whole(chars, run) for chars, _ in edges)
        note = self._note(run, spelling, -1, most, whole, longest)
        return [note if charset.intersect(run, chars) else 0 for chars, _ in edges]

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
                    note = self._note(chars, spelling, most=spans[0][1])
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
