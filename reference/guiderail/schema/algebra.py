"""Reduce a formula to a union of shapes, exactly. Shapes are closed under intersection and complement."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from decimal import Decimal
from typing import Any, TypeVar

from ..limits import MAX_CASES, UNBOUNDED, ConstraintError, spend
from .keywords import tightest
from .shapes import (
    EVERYTHING,
    FALSE,
    KINDS,
    TRUE,
    Arrays,
    Bound,
    Literals,
    Members,
    Numbers,
    Objects,
    Shape,
    Strings,
    Tally,
    Term,
)
from .splitting import Splitter, TooManyCases, few
from .terms import Terms

PLAIN_CASES = MAX_CASES
"""With more cases than this, a formula is left to `Splitter`."""
_LOOK_AHEAD = 4
"""How many levels into a value `is_empty` looks."""

Item = TypeVar("Item", bound=Hashable)


def _joined(*lists: Iterable[Item]) -> tuple[Item, ...]:
    return tuple(dict.fromkeys(item for each in lists for item in each))


def _common(left: tuple[Item, ...] | None, right: tuple[Item, ...] | None) -> tuple[Item, ...] | None:
    if left is None or right is None:
        return right if left is None else left
    return tuple(filter(set(right).__contains__, left))


def _size(shape: Shape) -> int:
    """Return about how many steps it takes to copy and hash a shape."""
    return sum([len(field) for field in shape if isinstance(field, (tuple, frozenset))]) // 4


def item_term(shape: Arrays, index: int) -> Term:
    """Return the formula of an array's item."""
    return shape.prefix[index] if index < len(shape.prefix) else shape.rest or TRUE


class Algebra:
    """Answers questions about the formulas of one schema."""

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self._cases: dict[tuple[Term, str], tuple[Any, ...]] = {}
        self._empty: dict[Term, bool] = {TRUE: False, FALSE: True}
        self._too_many: dict[tuple[Term, str], TooManyCases] = {}
        self._verdicts: dict[tuple[Term, str], bool | None] = {}
        self._open: set[Term] = set()
        self._depth = 0

    def cases(self, term: Term, kind: str) -> tuple[Any, ...]:
        """Return shapes whose union is the values of one kind that satisfy `term`. Some may have no value."""
        shapes = term.parts[0].shapes if term.operator == "ref" and term.parts else term.shapes
        if shapes is not None:
            return shapes[kind] if kind in shapes else (EVERYTHING[kind],)
        key = (term, kind)
        if key not in self._cases:
            if term in self._open:
                raise ConstraintError(f"`$ref` at {term.where}: the schema refers to itself without end")
            if key in self._too_many:
                raise self._too_many[key]
            spend(3 + len(term.parts))
            self._open.add(term)
            try:
                self._cases[key] = self._reduce(term, kind)
            except TooManyCases as error:
                self._too_many[key] = error
                raise
            finally:
                self._open.discard(term)
        return self._cases[key]

    def _reduce(self, term: Term, kind: str) -> tuple[Shape, ...]:
        try:
            return self._expand(term, kind)
        except TooManyCases:
            if term.operator in ("any", "ref"):  # it was a part that failed, and there is nothing here to narrow it
                raise
            return Splitter(self, term, kind).cases()

    def _expand(self, term: Term, kind: str) -> tuple[Shape, ...]:
        if term.operator in ("any", "ref"):
            return _joined(*(self.cases(part, kind) for part in term.parts))
        parts = term.parts if term.operator == "all" else (term,)
        shapes: tuple[Shape, ...] = (EVERYTHING[kind],)
        for part in parts:
            if part.operator != "not" and shapes:
                others = self.cases(part, kind)
                if others != (EVERYTHING[kind],):
                    met = (self.meet(shape, other) for shape in shapes for other in others)
                    shapes = few(term, met, PLAIN_CASES) if others else ()
        for part in parts:
            if part.operator == "not" and shapes:
                for other in self.cases(part.parts[0], kind):
                    shapes = few(term, (piece for shape in shapes for piece in self.minus(shape, other)), PLAIN_CASES)
        return shapes

    def is_empty(self, term: Term) -> bool:
        """Return True only if no value satisfies `term`. False may be for want of looking further."""
        if term not in self._empty:
            if self._depth >= _LOOK_AHEAD:
                return False
            outer, self._open = self._open, set()
            self._depth += 1
            try:
                self._empty[term] = not any(self.cases(term, kind) for kind in KINDS)
            except TooManyCases:
                self._empty[term] = False
            self._depth -= 1
            self._open = outer
        return self._empty[term]

    def holds(self, keys: Term, name: str) -> bool | None:
        """Tell whether a key satisfies a formula. None: validators may disagree."""
        if (keys, name) not in self._verdicts:
            outer, self._open = self._open, set()
            try:
                shapes = self.cases(keys, "string")
            finally:
                self._open = outer
            if len(shapes) == 1 and name in shapes[0].never:  # as under `additionalProperties`
                return False
            verdicts = [shape.admits(name) for shape in shapes if shape.only is None or name in shape.only]
            self._verdicts[keys, name] = any(verdicts) or (None if None in verdicts else False)
        return self._verdicts[keys, name]

    def value_term(self, shape: Objects, name: str, own: Term, in_doubt: bool) -> Term:
        """Return the formula of a property's value. `in_doubt`: whether to apply a rule whose key test is disputed."""
        if not shape.every:
            return own
        spend(1 + len(shape.every))
        verdicts = ((rule.values, self.holds(rule.keys, name)) for rule in shape.every)
        return self.terms.all_of(own, *(values for values, holds in verdicts if (in_doubt if holds is None else holds)))

    def meet(self, a: Any, b: Any) -> Shape | None:
        """Return the intersection of two shapes of one kind, or None if it is plainly empty."""
        spend(4 + _size(a) + _size(b))
        if isinstance(a, Literals):
            texts = _common(a.texts, b.texts)
            return Literals(texts) if texts else None
        if isinstance(a, Numbers):
            return _meet_numbers(a, b)
        least, most = max(a.least, b.least), min(a.most, b.most)
        if least > most:
            return None
        if isinstance(a, Strings):
            return _meet_strings(a, b, least, most)
        return self._meet_arrays(a, b, least, most) if isinstance(a, Arrays) else self._meet_objects(a, b, least, most)

    def _meet_arrays(self, a: Arrays, b: Arrays, least: int, most: int) -> Arrays | None:
        if {a.unique, b.unique} == {True, False}:
            return None
        width = max(len(a.prefix), len(b.prefix))
        *prefix, rest = (self.terms.all_of(item_term(a, i), item_term(b, i)) for i in range(width + 1))
        unique = b.unique if a.unique is None else a.unique
        shape = Arrays(
            least, most, tuple(prefix), None if rest is TRUE else rest, _joined(a.tallies, b.tallies), unique
        )
        if any(self.is_empty(item_term(shape, index)) for index in range(min(least, width + 1))):
            return None
        for tally in shape.tallies:
            spots = range(tally.start, min(max(width, tally.start) + 1, most))
            if tally.least and all(self.is_empty(self.terms.all_of(item_term(shape, i), tally.term)) for i in spots):
                return None
        return shape

    def _meet_objects(self, a: Objects, b: Objects, least: int, most: int) -> Objects | None:
        properties = dict(a.properties)
        for name, term in b.properties:
            properties[name] = self.terms.all_of(properties[name], term) if name in properties else term
        required, every, some = _joined(a.required, b.required), _joined(a.every, b.every), _joined(a.some, b.some)
        writing = _joined(a.order, b.order), a.declares or b.declares, _joined(a.invites, b.invites)
        shape = Objects(least, most, tuple(properties.items()), required, every, some, *writing)
        if len(required) > most:
            return None
        for name in required:
            if self.is_empty(self.value_term(shape, name, properties.get(name, TRUE), in_doubt=False)):
                return None
        if any(Members(wish.keys, self.terms.negation(wish.values)) in every for wish in some):
            return None
        return shape

    def minus(self, shape: Shape, other: Shape) -> Iterator[Shape | None]:
        """Yield shapes whose union is `shape` less `other`."""
        if self.meet(shape, other) is None:
            yield shape
            return
        pieces = [self.meet(shape, way) for way in self._ways_to_fail(other)]
        if shape in pieces:
            yield shape
        else:
            yield from pieces

    def _ways_to_fail(self, shape: Shape) -> Iterator[Shape]:
        """Yield shapes whose union is the complement of `shape` within its kind."""
        if isinstance(shape, Literals):
            yield Literals(tuple(text for text in ("null", "true", "false") if text not in shape.texts))
            return
        if isinstance(shape, (Numbers, Strings)):
            make: Any = type(shape)
            if shape.only is not None:
                yield make(never=frozenset(shape.only))
            if shape.never:
                yield make(only=tuple(sorted(shape.never)))
        if isinstance(shape, Numbers):
            yield from _numbers_outside(shape)
            return
        if shape.least > 0:
            yield type(shape)(most=shape.least - 1)
        if shape.most < UNBOUNDED:
            yield type(shape)(least=shape.most + 1)
        if isinstance(shape, Strings):
            yield from (Strings(patterns=((pattern, not wanted),)) for pattern, wanted in shape.patterns)
        else:
            yield from self._arrays_outside(shape) if isinstance(shape, Arrays) else self._objects_outside(shape)

    def _arrays_outside(self, shape: Arrays) -> Iterator[Arrays]:
        for index, term in enumerate(shape.prefix):
            yield Arrays(least=index + 1, prefix=(*(TRUE,) * index, self.terms.negation(term)))
        if shape.rest is not None:
            yield Arrays(tallies=(Tally(len(shape.prefix), self.terms.negation(shape.rest), 1, UNBOUNDED),))
        for tally in shape.tallies:
            if tally.least > 0:
                yield Arrays(tallies=(tally._replace(least=0, most=tally.least - 1),))
            if tally.most < UNBOUNDED:
                yield Arrays(tallies=(tally._replace(least=tally.most + 1, most=UNBOUNDED),))
        if shape.unique is not None:
            yield Arrays(least=2, unique=False) if shape.unique else Arrays(unique=True)

    def _objects_outside(self, shape: Objects) -> Iterator[Objects]:
        negation = self.terms.negation
        yield from (Objects(properties=((name, FALSE),)) for name in shape.required)
        yield from (Objects(properties=((name, negation(term)),), required=(name,)) for name, term in shape.properties)
        for keys, values in shape.every:
            if values is not TRUE:
                yield Objects(some=(Members(keys, negation(values)),))
        yield from (Objects(every=(Members(keys, negation(values)),)) for keys, values in shape.some)


def _meet_numbers(a: Numbers, b: Numbers) -> Numbers | None:
    low = tightest([bound for bound in (a.low, b.low) if bound], upper=False)
    high = tightest([bound for bound in (a.high, b.high) if bound], upper=True)
    shape = Numbers(low, high, a.integer or b.integer, _joined(a.steps, b.steps), None, a.never | b.never)
    only = _common(a.only, b.only)
    if only is not None:
        only = tuple(filter(shape.admits, only))
        return Numbers(integer=shape.integer, only=only) if only else None
    if low and high and (low.value > high.value or (low.value == high.value and (low.exclusive or high.exclusive))):
        return None
    steps = {*shape.steps, *([(Decimal(1), True)] if shape.integer else [])}
    return None if any((step, not wanted) in steps for step, wanted in steps) else shape


def _meet_strings(a: Strings, b: Strings, least: int, most: int) -> Strings | None:
    shape = Strings(least, most, _joined(a.patterns, b.patterns), None, a.never | b.never)
    if any((pattern, not wanted) in shape.patterns for pattern, wanted in shape.patterns):
        return None
    if len({pattern.word for pattern, wanted in shape.patterns if wanted and pattern.word}) > 1:
        return None
    only = _common(a.only, b.only)
    if only is None:
        return shape
    if shape == EVERYTHING["string"]:
        return Strings(only=only) if only else None
    verdicts = {value: shape.admits(value) for value in only}
    only = tuple(value for value, verdict in verdicts.items() if verdict is not False)
    return Strings(patterns=shape.patterns if None in verdicts.values() else (), only=only) if only else None


def _numbers_outside(shape: Numbers) -> Iterator[Numbers]:
    if shape.low:
        yield Numbers(high=Bound(shape.low.value, not shape.low.exclusive))
    if shape.high:
        yield Numbers(low=Bound(shape.high.value, not shape.high.exclusive))
    if shape.integer:
        yield Numbers(steps=((Decimal(1), False),))
    for step, wanted in shape.steps:
        # Written without a fraction, since draft 4 does not count 1.0 as an integer.
        yield Numbers(integer=True) if step == 1 and not wanted else Numbers(steps=((step, not wanted),))
