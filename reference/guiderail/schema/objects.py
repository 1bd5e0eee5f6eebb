"""The texts of a set of objects: the named properties in their order, then any others."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from ..engine.layout import KEYS_OPEN, KEYS_SCARCE
from ..limits import MAX_CASES, UNBOUNDED, ConstraintError, spend
from ..syntax.expr import ANYTHING, EMPTY, Expr, Graph, OtherKey, Rule, Seq, Text, alt, seq
from . import strings
from .keys import Case, Rivals, names_of
from .punctuation import paths
from .shapes import FALSE, TRUE, Members, Strings, Term
from .values import Values

MAX_LISTED_KEYS = 256
_SCARCE = "`patternProperties` or `propertyNames` that leaves only a limited number of keys is not supported"


class _Progress(NamedTuple):
    position: int  # in the named properties
    written: int
    wishes: tuple[Members, ...]  # the shape's `some` conditions that no member has met yet


class _KeyClass(NamedTuple):
    """Keys that no property names and to which the same rules apply."""

    keys: Term
    values: Term


class ObjectWriter:
    """Writes one object shape as a graph over what has been written so far."""

    def __init__(self, writer: Values, case: Case) -> None:
        self._writer, self._case, self._shape = writer, case, (shape := case.shape)
        self._algebra, self._terms, self._marks = writer.algebra, writer.algebra.terms, writer.punctuation
        own = dict(shape.properties)
        self._names = names_of(shape)
        spend(20 + 4 * len(self._names))
        self._rivals = dict(case.rivals)
        self._required = frozenset(shape.required)
        self._counts: dict[Term, int] = {}
        self._classes = self._key_classes()
        if shape.some:
            self._name_scarce_keys()
        self._values = [self._algebra.value_term(shape, name, own.get(name, TRUE), True) for name in self._names]
        self._supply = min(sum(self._count(each.keys) for each in self._classes), UNBOUNDED)
        self._scarce = any(self._count(each.keys) < UNBOUNDED for each in self._classes)
        self._others: dict[tuple[Members, ...], Expr] = {}

    def texts(self) -> Expr:
        """Return the expression of the shape's objects."""
        shape = self._shape
        if not (shape.some or self._scarce or shape.least > len(self._required) or shape.most < UNBOUNDED):
            return seq(self._marks.object_start, self._uncounted())
        start = _Progress(0, 0, shape.some)
        return seq(self._marks.object_start, paths(start, self._moves, "counting these `properties`"))

    def _uncounted(self) -> Graph:
        """Return the usual graph, where nothing is counted. It chooses among the keys only after the comma.

        State 2n stands after the member before position n, and state 2n + 1 inside the quote of a key from n on.
        """
        marks, names = self._marks, self._names
        owed_until = max((position + 1 for position, name in enumerate(names) if name in self._required), default=0)
        edges: list[list[tuple[Expr, int | None]]] = []
        for position in range(len(names) + 2):
            state = 2 * position
            edges.append([(marks.before_key[position > 0], min(state, 2 * len(names)) + 1)])
            if position >= owed_until:
                edges[-1].append((marks.object_end[position > 0], None))
            if position == len(names):
                edges.append([(self._other_member(()), state + 2)])
            elif position < len(names):
                edges.append([] if names[position] in self._required else [(EMPTY, state + 3)])
                if self._values[position] is not FALSE:
                    edges[-1].append((self._named_member(position, ()), state + 2))
        return Graph(edges)

    def _count(self, keys: Term) -> int:
        if keys not in self._counts:
            shapes = self._algebra.cases(keys, "string")
            self._counts[keys] = UNBOUNDED if any(map(_is_open, shapes)) else strings.count(shapes)
        return self._counts[keys]

    def _key_classes(self) -> list[_KeyClass]:
        terms = self._terms
        if self._case.others is FALSE or Members(terms.keys_other_than(self._names), FALSE) in self._shape.every:
            return []
        classes = [_KeyClass(terms.all_of(terms.keys_other_than(self._names), self._case.others), TRUE)]
        for rule in sorted(self._shape.every, key=lambda rule: rule.values is not FALSE):
            split = [
                _KeyClass(terms.all_of(each.keys, keys), terms.all_of(each.values, values))
                for each in classes
                for keys, values in (rule, (terms.negation(rule.keys), TRUE))
            ]
            classes = [each for each in split if not self._algebra.is_empty(each.values) and self._count(each.keys)]
            if len(classes) > MAX_CASES:
                raise ConstraintError(f"`patternProperties` splits the keys into over {MAX_CASES} cases, the limit")
        return classes

    def _name_scarce_keys(self) -> None:
        """Name the keys of which a wish could run out, since a named key is accounted for in the grammar."""
        found: set[str] = set()
        for each in self._classes:
            todo = [(each.keys, self._shape.some)]
            for keys, wishes in todo:
                spend(10)
                if self._count(keys) == UNBOUNDED:
                    todo += ((self._terms.all_of(keys, wish.keys), wishes[i + 1 :]) for i, wish in enumerate(wishes))
                elif self._count(keys) > MAX_LISTED_KEYS:
                    raise ConstraintError(f"{_SCARCE} beside `not`, `oneOf` or `if`, over {MAX_LISTED_KEYS} keys")
                elif self._count(keys):
                    found.update(*map(strings.every, self._algebra.cases(keys, "string")))
        if found:
            self._names += tuple(sorted(found))
            self._classes = self._key_classes()

    def _key(self, shape: Strings) -> Expr:
        """Return the expression of a key that no property names, after its opening quote."""
        self._writer.require_key_check(KEYS_OPEN if _is_open(shape) or strings.is_endless(shape) else KEYS_SCARCE)
        unnamed, markers = shape._replace(never=frozenset()), self._marks.markers
        if run := ANYTHING if _is_open(shape) else strings.as_run(unnamed):
            taken = sorted(shape.never if run is ANYTHING else filter(unnamed.admits, shape.never))
            if max(map(len, taken), default=0) < run.most:
                spelt = tuple(strings.spelt(name, markers) for name in taken)
                return OtherKey(spelt, strings.inside_quotes(unnamed, True, markers))
        return seq(strings.inside_quotes(shape, True, markers), strings.QUOTE)

    def _other_member(self, met: tuple[Members, ...]) -> Expr:
        """Return the expression of a member that no property names and that meets the wishes, after its first quote."""
        if met not in self._others:
            options = []
            for each in self._classes:
                keys = self._terms.all_of(each.keys, *(wish.keys for wish in met))
                values = self._terms.all_of(each.values, *(wish.values for wish in met))
                value = self._writer.value(values, self._case.other_rivals)
                if self._scarce:  # the supply of keys was counted on the assumption that each can be given a value
                    value = Rule(value, if_empty=f"{_SCARCE} beside a value that nothing satisfies")
                key = alt(*map(self._key, self._algebra.cases(keys, "string")))
                options.append(seq(key, self._marks.colon, value))
            self._others[met] = Rule(alt(*options)) if options else alt()
        return self._others[met]

    def _named_term(self, position: int, met: tuple[Members, ...]) -> tuple[Term, Rivals]:
        value = self._values[position]
        term = self._terms.all_of(value, *(wish.values for wish in met)) if met else value
        return term, self._rivals.get(self._names[position], ())

    def _named_value(self, position: int, met: tuple[Members, ...]) -> Expr:
        return self._writer.value(*self._named_term(position, met))

    def _named_member(self, position: int, met: tuple[Members, ...]) -> Expr:
        """Return the expression of a named property that meets the wishes, after its first quote."""
        key = Text(strings.spelt(self._names[position], self._marks.markers) + '"')
        return Seq((key, self._marks.colon, self._named_value(position, met)))

    def _after(self, now: _Progress, position: int, met: tuple[Members, ...]) -> _Progress:
        shape, written = self._shape, now.written + 1
        if shape.most == UNBOUNDED:
            written = min(written, max(shape.least, 1))
        return _Progress(position, written, tuple(wish for wish in now.wishes if wish not in met))

    def _moves(self, now: _Progress) -> Iterator[tuple[Expr, _Progress | None]]:
        shape, before = self._shape, self._marks.before_key[now.written > 0]
        if now.position < len(self._names):
            name, value = self._names[now.position], self._values[now.position]
            if name not in self._required:
                yield EMPTY, now._replace(position=now.position + 1)
            if now.written < shape.most and value is not FALSE:
                for met in _subsets([wish for wish in now.wishes if self._algebra.holds(wish.keys, name)]):
                    yield seq(before, self._named_member(now.position, met)), self._after(now, now.position + 1, met)
        elif not now.wishes:
            most = shape.most if self._supply == UNBOUNDED else min(shape.most, now.written + self._supply)
            yield self._marks.more_members(self._other_member(()), now.written, shape.least, most), None
        elif now.written < shape.most and self._classes:
            for met in _subsets(list(now.wishes)):
                yield seq(before, self._other_member(met)), self._after(now, now.position, met)


def _is_open(shape: Strings) -> bool:
    return shape == Strings(never=shape.never)


def _subsets(wishes: list[Members]) -> Iterator[tuple[Members, ...]]:
    for size in range(len(wishes) + 1):
        for subset in combinations(wishes, size):
            spend(3 + len(wishes))
            yield subset
