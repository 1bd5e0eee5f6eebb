"""Formulas, and the shapes that they are made of: sets of values of one JSON type, whose parts are formulas again."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple, Union

from ..limits import UNBOUNDED, spend
from .patterns import Pattern

SCALAR_KINDS = ("null", "boolean", "number", "string")
KINDS = (*SCALAR_KINDS, "array", "object")


@dataclass(eq=False)
class Term:
    """A formula: `all`, `any` or `not` of its parts, a `ref` to its one part, or a `leaf` that lists shapes."""

    operator: str
    parts: tuple[Term, ...] = ()
    shapes: dict[str, tuple[Shape, ...]] | None = None  # by kind; a kind that is missing is not constrained
    where: str = ""
    """The JSON pointer of a schema that the formula came from, for messages."""


TRUE = Term("all")
FALSE = Term("any")


class Literals(NamedTuple):
    """Null or booleans, by their texts."""

    texts: tuple[str, ...]


class Bound(NamedTuple):
    """A limit on a number."""

    value: Decimal
    exclusive: bool


class Numbers(NamedTuple):
    """Numbers."""

    low: Bound | None = None
    high: Bound | None = None
    integer: bool = False
    steps: tuple[tuple[Decimal, bool], ...] = ()  # and whether the number must be a multiple, or must not
    only: tuple[Decimal, ...] | None = None
    never: frozenset[Decimal] = frozenset()

    def admits(self, value: Decimal) -> bool:
        """Test everything but `only`."""
        spend(1 + 4 * len(self.steps))
        low, high = self.low, self.high
        return (
            (low is None or value > low.value or (value == low.value and not low.exclusive))
            and (high is None or value < high.value or (value == high.value and not high.exclusive))
            and (not self.integer or value == value.to_integral_value())
            and all((Fraction(value) % Fraction(step) == 0) == wanted for step, wanted in self.steps)
            and value not in self.never
        )


class Strings(NamedTuple):
    """Strings."""

    least: int = 0
    most: int = UNBOUNDED
    patterns: tuple[tuple[Pattern, bool], ...] = ()  # and whether the string must match, or must not
    only: tuple[str, ...] | None = None
    never: frozenset[str] = frozenset()

    def admits(self, value: str) -> bool | None:
        """Test everything but `only`. None: validators may disagree."""
        if not self.least <= len(value) <= self.most or value in self.never:
            return False
        result: bool | None = True
        for pattern, wanted in self.patterns:
            verdict = pattern.verdict(value)
            if verdict is None:
                result = None
            elif verdict != wanted:
                return False
        return result


class Tally(NamedTuple):
    """From `least` to `most` of the items from index `start` on satisfy `term`."""

    start: int
    term: Term
    least: int
    most: int


class Arrays(NamedTuple):
    """Arrays. A `rest` of None is any value."""

    least: int = 0
    most: int = UNBOUNDED
    prefix: tuple[Term, ...] = ()
    rest: Term | None = None
    tallies: tuple[Tally, ...] = ()
    unique: bool | None = None  # False: some item must repeat


class Members(NamedTuple):
    """The members whose key satisfies `keys`, and a condition on their values."""

    keys: Term
    values: Term


class Objects(NamedTuple):
    """Objects."""

    least: int = 0
    most: int = UNBOUNDED
    properties: tuple[tuple[str, Term], ...] = ()
    required: tuple[str, ...] = ()
    every: tuple[Members, ...] = ()
    some: tuple[Members, ...] = ()
    order: tuple[str, ...] = ()  # the keys of `properties` keywords, in the order in which to write them
    declares: bool = False  # a `properties` keyword says what the object holds, and is not merely a test of it
    invites: tuple[Term, ...] = ()  # the keys beyond those named that the schema asks for; TRUE for any

    def bare(self) -> Objects:
        """Return the same objects, with no say in how they are written."""
        return self._replace(order=(), declares=False, invites=())


Shape = Union[Literals, Numbers, Strings, Arrays, Objects]

EVERYTHING: dict[str, Shape] = {
    "null": Literals(("null",)),
    "boolean": Literals(("true", "false")),
    "number": Numbers(),
    "string": Strings(),
    "array": Arrays(),
    "object": Objects(),
}
