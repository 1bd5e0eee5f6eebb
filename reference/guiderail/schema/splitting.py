"""A second way to reduce a formula to shapes, for one that multiplies out to too many.

`Algebra` reduces each part alone, which lets it reuse the results, and its cases overlap. Here each part is applied to
the shapes so far, and the ways to fail a shape exclude one another. So once a case has settled a union's tag, the other
members of the union no longer split it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

from ..limits import MAX_CASES, ConstraintError, spend
from .shapes import EVERYTHING, TRUE, Objects, Shape, Term
from .terms import Terms


class ShapeAlgebra(Protocol):
    """The operations on shapes that a `Splitter` borrows from the `Algebra` that calls it."""

    terms: Terms

    def cases(self, term: Term, kind: str) -> tuple[Any, ...]:
        """Return a formula's shapes of one kind."""

    def meet(self, a: Any, b: Any) -> Shape | None:
        """Return the intersection of two shapes."""

    def minus(self, shape: Shape, other: Shape) -> Iterator[Shape | None]:
        """Yield the pieces of their difference."""


class TooManyCases(ConstraintError):
    """A formula is a union of more shapes than the limit."""


def few(term: Term, shapes: Iterable[Shape | None], most: int = MAX_CASES) -> tuple[Shape, ...]:
    """Return the distinct shapes of a formula, unless they are over `most`."""
    kept: dict[Shape, None] = {}
    for shape in shapes:
        spend(1)
        if shape is not None:
            kept[shape] = None
        if len(kept) > most:
            raise TooManyCases(
                f"`oneOf`, `anyOf`, `not`, `if` or a dependency at {term.where or '#'} splits into over "
                f"{MAX_CASES} cases, which is the limit"
            )
    return tuple(kept)


class Splitter:
    """Reduces one formula, for one kind of value."""

    def __init__(self, algebra: ShapeAlgebra, whole: Term, kind: str) -> None:
        self._algebra, self._whole, self._kind = algebra, whole, kind

    def cases(self) -> tuple[Shape, ...]:
        """Return shapes whose union is the formula's values."""
        return self._sift((EVERYTHING[self._kind],), self._whole, wanted=True, negated=False)

    def _sift(self, shapes: Sequence[Shape], term: Term, wanted: bool, negated: bool) -> tuple[Shape, ...]:
        """Return the values of `shapes` that satisfy `term`, or that fail it. `negated`: it stands under a `not`."""
        return few(self._whole, (piece for shape in shapes for piece in self._pieces(shape, term, wanted, negated)))

    def _pieces(self, shape: Shape, term: Term, wanted: bool, negated: bool) -> Sequence[Shape | None]:
        spend(3)
        if term.shapes is not None:
            return self._leaf(shape, self._algebra.cases(term, self._kind), wanted, negated)
        if term.operator == "not":
            return self._pieces(shape, term.parts[0], not wanted, negated=True)
        parts = sorted(term.parts, key=lambda part: part.operator == "not")
        if (term.operator == "any") != wanted or len(parts) == 1:
            return self._every(shape, parts, wanted, negated)
        found: tuple[Shape, ...] = ()
        rest: tuple[Shape, ...] = (shape,)
        for part in parts:
            found = few(self._whole, (*found, *self._sift(rest, part, wanted, negated)))
            if shape in found:
                return (shape,)
            if not wanted and part is not parts[-1]:  # then a later part has to fail only where this one holds
                rest = self._sift(rest, part, True, negated)
        return found

    def _every(self, shape: Shape, parts: list[Term], wanted: bool, negated: bool) -> tuple[Shape, ...]:
        shapes: tuple[Shape, ...] = (shape,)
        for part in parts:
            shapes = self._sift(shapes, part, wanted, negated)
        return shapes

    def _leaf(self, shape: Shape, others: Sequence[Shape], wanted: bool, negated: bool) -> Sequence[Shape | None]:
        if wanted:  # a negation has no say in the keys that are written
            others = [each.bare() if negated and isinstance(each, Objects) else each for each in others]
            return [self._algebra.meet(shape, other) for other in others]
        shapes: tuple[Shape, ...] = (shape,)
        for other in others:
            shapes = few(self._whole, (piece for each in shapes for piece in self._minus(each, other)))
        return shapes

    def _minus(self, shape: Shape, other: Shape) -> Iterator[Shape | None]:
        """Yield shapes whose union is `shape` less `other`. Objects are sorted by the first property that fails."""
        algebra = self._algebra
        rest: Shape | None = shape
        if isinstance(other, Objects) and algebra.meet(shape, other) is not None:
            own = dict(other.properties)
            names = dict.fromkeys((*other.required, *own))
            for name in sorted(names, key=lambda name: not self._is_tag(own.get(name, TRUE))):
                term, required = own.get(name, TRUE), name in other.required
                failing = Objects(properties=((name, algebra.terms.negation(term)),), required=(name,) * (not required))
                if rest is not None:
                    yield algebra.meet(rest, failing)
                    rest = algebra.meet(rest, Objects(properties=((name, term),), required=(name,) * required))
            other = other._replace(properties=(), required=())
        if rest is not None:
            yield from algebra.minus(rest, other)

    def _is_tag(self, term: Term) -> bool:
        """Tell whether a property takes only a few named strings, as one that tells a union's members apart does."""
        if term.operator == "leaf":
            shapes = self._algebra.cases(term, "string")
            return any(shape.only or any(pattern.word for pattern, _ in shape.patterns) for shape in shapes)
        return term.operator == "all" and any(map(self._is_tag, term.parts))
