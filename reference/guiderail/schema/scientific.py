"""The texts of a set of numbers that have an exponent.

A model that means `5e-5` and may not finish it writes another number, which is just as valid. So with each kind of
mantissa that is written at all, every valid number can be written.
"""

from __future__ import annotations

from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from math import prod
from typing import NamedTuple

from ..syntax import charset
from ..syntax.charset import CharSet
from ..syntax.expr import EMPTY, Chars, Expr, Rule, Text, alt, optional, seq
from ..syntax.regex import read_regex
from .punctuation import paths
from .ranges import alike_digits, whole_numbers
from .shapes import Bound, Numbers

SHIFTS = (0, -1, 1, 2)
"""The powers of ten at which a mantissa may start: 5e-4, 0.5e-3, 50e-5 and 500e-6."""
ZEROS, POINT_ZEROS = (Rule(read_regex(pattern)) for pattern in ("0*", r"(?:\.0+)?"))
ZERO = Rule(read_regex(r"0(?:\.0+)?[eE][+-]?[0-9]{1,3}"))

_SMALLEST, _LARGEST = -308, 307
"""The decades that are written where no bound says otherwise. A reader with doubles gets neither 0 nor infinity."""
_MAX_EXPONENT = 999
_STEP_DIGITS, _REMAINDER_DIGITS = 15, 3
"""The significant digits of a mantissa under a `multipleOf` that is a power of ten, and under any other."""
_MARK_DIGITS = 40
"""The digits that a mantissa may share with a bound."""
_MAX_NEVER = 32
"""With more numbers than this in a negated `enum`, no exponent is written."""
_PLUS, _MINUS = Rule(read_regex(r"[eE]\+?0?0?")), Rule(read_regex("[eE]-0?0?"))


class Digits(NamedTuple):
    """A positive number's significant digits, and the power of ten of the first."""

    text: str
    decade: int

    @classmethod
    def of(cls, value: Decimal) -> Digits:
        """Return the digits of a number's magnitude."""
        return cls("".join(map(str, value.as_tuple().digits)).strip("0"), value.adjusted())


@lru_cache(maxsize=1024)
def _side(sign: Rule, low: int, high: int) -> Expr:
    """Return the exponents of one sign. The mantissas of a shape mostly agree on one of the two."""
    return Rule(seq(sign, whole_numbers(low, high)))


@lru_cache(maxsize=1024)
def _exponents(first: int, last: int) -> Expr:
    """Return the exponents from `first` to `last`, each from its `e` on."""
    sides = ((_PLUS, max(first, 0), min(last, _MAX_EXPONENT)), (_MINUS, max(-last, 0), min(-first, _MAX_EXPONENT)))
    options = [_side(sign, low, high) for sign, low, high in sides if low <= high]
    return alt(*options) if len(options) < 2 else Rule(alt(*options))


def of_value(value: Decimal, shifts: tuple[int, ...]) -> Iterator[Expr]:
    """Yield the spellings of a number that is not zero."""
    digits, decade = Digits.of(value)
    for shift in shifts:
        whole, fraction = digits[: shift + 1].ljust(shift + 1, "0") or "0", digits[shift + 1 :]
        mantissa = ("-" if value < 0 else "") + whole + (f".{fraction}" if fraction else "")
        yield seq(Text(mantissa), ZEROS if fraction else POINT_ZEROS, _exponents(decade - shift, decade - shift))


class _Reading(NamedTuple):
    shift: int
    read: int  # significant digits, counted for as long as that matters
    orders: tuple[int, ...]  # against the digits of each mark: -1, 0 or 1
    remainders: tuple[int, ...]
    may_end: bool


class _Mantissas:
    """The graph of the mantissas of a shape's positive numbers. Each leads to the exponents that make it valid."""

    def __init__(self, shape: Numbers) -> None:
        self._low = shape.low if shape.low and shape.low.value > 0 else None
        self._high, self._never = shape.high, sorted(value for value in shape.never if value > 0)
        values = [bound.value for bound in (self._low, self._high) if bound] + self._never
        self._marks = [Digits.of(value) for value in values]
        self._steps = [(Digits.of(step), wanted) for step, wanted in shape.steps]
        self._moduli = [int(step.text) for step, _ in self._steps]
        self._most = _MARK_DIGITS if not self._steps else _STEP_DIGITS if prod(self._moduli) == 1 else _REMAINDER_DIGITS

    def texts(self) -> Expr:
        start = _Reading(0, -1, (0,) * len(self._marks), (0,) * len(self._steps), False)
        return paths(start, self._moves, "a number with an exponent")

    def _moves(self, now: _Reading) -> Iterator[tuple[Expr, _Reading | None]]:
        if now.read < 0:
            yield from ((EMPTY, now._replace(shift=shift, read=0)) for shift in (SHIFTS[:1] if self._steps else SHIFTS))
            return
        if now.may_end:
            zeros = EMPTY if not self._steps else POINT_ZEROS if now.read == 1 else ZEROS
            for exponents in self._ends(now):
                yield seq(zeros, exponents), None
        if now.read == self._most:
            return
        targets: dict[_Reading, CharSet] = {}
        marks = [text[now.read : now.read + 1] for order, (text, _) in zip(now.orders, self._marks) if not order]
        for digit, alike in alike_digits(None if self._steps else "".join(marks))[now.read == 0 :]:
            after = self._after(now, digit)
            targets[after] = charset.union(targets[after], alike) if after in targets else alike
        point = [Text("." if now.read else "0.")] if now.read == now.shift + 1 else []
        for after, digits in targets.items():
            yield seq(*point, Chars(digits)), after

    def _after(self, now: _Reading, digit: str) -> _Reading:
        read, orders, ceiling = now.read + 1, [], now.shift + 2
        for order, (text, _) in zip(now.orders, self._marks):
            other = text[now.read : read] or "0"
            orders.append(order or (digit > other) - (digit < other))
            ceiling = ceiling if orders[-1] else max(ceiling, len(text))
        if self._steps:  # the zeros at a mantissa's end are not counted, so they are read on the way out
            remainders = tuple((old * 10 + int(digit)) % each for old, each in zip(now.remainders, self._moduli))
            return _Reading(now.shift, read, tuple(orders), remainders, digit != "0")
        return _Reading(now.shift, min(read, ceiling), tuple(orders), (), read > now.shift)

    def _ends(self, now: _Reading) -> Iterator[Expr]:
        """Yield the exponents for a finished mantissa. `first` and `last` are the decades that it may stand in."""
        sides = iter(
            (mark.decade, order or -(now.read < len(mark.text))) for order, mark in zip(now.orders, self._marks)
        )
        first, last = _SMALLEST, _LARGEST
        if self._low:
            decade, order = next(sides)
            first = decade + (order < 0 or (order == 0 and self._low.exclusive))
        if self._high:
            decade, order = next(sides)
            last = decade - (order > 0 or (order == 0 and self._high.exclusive))
        for (step, wanted), modulus, remainder in zip(self._steps, self._moduli, now.remainders):
            # More zeros help only with the twos and fives of the modulus.
            zeros = next((n for n in range(modulus.bit_length()) if remainder * 10**n % modulus == 0), None)
            least = _MAX_EXPONENT + 1 if zeros is None else step.decade - len(step.text) + now.read + zeros
            first, last = (max(first, least), last) if wanted else (first, min(last, least - 1))
        for gap in [*(decade for decade, order in sides if order == 0), last + 1]:
            if first <= min(gap - 1, last):
                yield _exponents(first - now.shift, min(gap - 1, last) - now.shift)
            first = max(first, gap + 1)


def _mirrored(bound: Bound | None) -> Bound | None:
    return bound and Bound(bound.value.copy_negate(), bound.exclusive)


def of_shape(shape: Numbers) -> Iterator[Expr]:
    """Yield the spellings of the numbers of a shape that has no `only`, but for zero."""
    never = frozenset(value.copy_negate() for value in shape.never)
    negative = shape._replace(low=_mirrored(shape.high), high=_mirrored(shape.low), never=never)
    for sign, side in [(optional(Text("-")), shape)] if negative == shape else ((EMPTY, shape), (Text("-"), negative)):
        if len(never) <= _MAX_NEVER and (side.high is None or side.high.value > 0):
            yield seq(sign, _Mantissas(side).texts())
