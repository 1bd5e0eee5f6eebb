"""The texts of a set of numbers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from math import ceil, floor, gcd, lcm
from typing import NamedTuple

from ..limits import MAX_CASES, UNBOUNDED, ConstraintError, spend
from ..syntax import charset
from ..syntax.charset import CharSet
from ..syntax.determinize import Nfa
from ..syntax.dfa import Dfa, combine, explore
from ..syntax.expr import EMPTY, NOTHING, Automaton, Expr, Multiples, Rule, Text, alt, seq
from ..syntax.regex import read_regex
from .ranges import alike_digits, whole_numbers
from .scientific import POINT_ZEROS, SHIFTS, ZERO, ZEROS, of_shape, of_value
from .shapes import Numbers

_INTEGER = read_regex("-?(?:0|[1-9][0-9]*)")
_NUMBER = seq(_INTEGER, read_regex(r"(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,3})?"))
_MOST_ZEROS = 6
"""At the end of a fraction under `uniqueItems`, where the search for an item that is new must come to an end."""
_FEW_ZEROS = Rule(read_regex(f"0{{0,{_MOST_ZEROS}}}"))
_FEW_POINT_ZEROS = Rule(read_regex(rf"(?:\.0{{1,{_MOST_ZEROS}}})?"))
_SYMBOLS = {symbol: charset.of(symbol) for symbol in "-."}
_MAX_SHIFTED = 32
"""Among more listed numbers than this, a mantissa has just one digit before its point."""
_MAX_REMAINDERS = 500
"""Above this many, remainders are no longer the states of an automaton, if there is another way."""
_MAX_LISTED = 10_000


class _Mark:
    """Compares the digits read so far with those of one number. A state is (digits read, -1, 0 or 1)."""

    def __init__(self, value: Decimal) -> None:
        self._sign = (value > 0) - (value < 0)
        self._whole, _, fraction = format(value.copy_abs(), "f").partition(".")
        self._fraction = fraction.rstrip("0")

    def begin(self, negative: bool) -> tuple[int, int]:
        # A number of the other sign is settled at once; -1 digits marks that.
        return (0, 0) if self._sign in ((-1, 0) if negative else (0, 1)) else (-1, 1)

    def next_digit(self, state: tuple[int, int], in_fraction: bool) -> str:
        return (self._fraction if in_fraction else self._whole)[state[0] : state[0] + 1] or "0"

    def digit(self, state: tuple[int, int], digit: str, in_fraction: bool) -> tuple[int, int]:
        read, order = state
        digits = self._fraction if in_fraction else self._whole
        if read < 0 or (read == len(digits) and not in_fraction):
            return -1, order if read < 0 else 1
        other = self.next_digit(state, in_fraction)
        order = order or (digit > other) - (digit < other)
        return (-1, order) if in_fraction and order else (min(read + 1, len(digits)), order)

    def point(self, state: tuple[int, int]) -> tuple[int, int]:
        order = -1 if 0 <= state[0] < len(self._whole) else state[1]
        return (-1, order) if order else (0, 0)

    def compare(self, state: tuple[int, int], in_fraction: bool, negative: bool) -> int:
        read, order = state if in_fraction else self.point(state)
        magnitude = -1 if 0 <= read < len(self._fraction) else order
        return -magnitude if negative else magnitude


class _Step:
    """Tracks divisibility. A state is (remainder, fraction digits read), with a remainder of -1 for never."""

    def __init__(self, step: Decimal) -> None:
        whole, _, fraction = format(step, "f").partition(".")
        self.places = len(fraction.rstrip("0"))
        self.modulus = int(Decimal(whole + fraction.rstrip("0")))

    def digit(self, state: tuple[int, int], digit: str, in_fraction: bool) -> tuple[int, int]:
        remainder, places = state
        if remainder < 0 or (in_fraction and places == self.places):
            return state if digit == "0" else (-1, 0)
        return (remainder * 10 + int(digit)) % self.modulus, places + in_fraction

    def divides(self, state: tuple[int, int]) -> bool:
        return state[0] >= 0 and state[0] * pow(10, self.places - state[1], self.modulus) % self.modulus == 0


class _Reading(NamedTuple):
    phase: str  # start, sign, zero, whole, point or fraction
    negative: bool
    owes_digit: bool  # negative, and all zeros so far
    marks: tuple[tuple[int, int], ...]
    steps: tuple[tuple[int, int], ...]


class _Decimals:
    """The automaton of a shape's numbers in plain decimal notation."""

    def __init__(self, shape: Numbers) -> None:
        self._shape = shape
        tests = [(value, (-1, 1)) for value in shape.never]
        for bound, side in ((shape.low, 1), (shape.high, -1)):
            if bound:
                tests.append((bound.value, (side, side if bound.exclusive else 0)))
        self._marks = [_Mark(value) for value, _ in tests]
        self._orders = [orders for _, orders in tests]
        self._steps = [_Step(step) for step, _ in shape.steps]

    def dfa(self) -> Dfa:
        return explore(self._begin("start", negative=False), self._moves, self._is_final)

    def _begin(self, phase: str, negative: bool) -> _Reading:
        marks = tuple(mark.begin(negative) for mark in self._marks)
        return _Reading(phase, negative, negative, marks, ((0, 0),) * len(self._steps))

    def _moves(self, now: _Reading) -> Iterator[tuple[CharSet, _Reading]]:
        if now.phase == "start":
            yield _SYMBOLS["-"], self._begin("sign", negative=True)
        if now.phase in ("zero", "whole") and not self._shape.integer:
            marks = tuple(mark.point(state) for mark, state in zip(self._marks, now.marks))
            yield _SYMBOLS["."], now._replace(phase="point", marks=marks)
        if now.phase == "zero":
            return
        in_fraction = now.phase in ("point", "fraction")
        for digit, alike in alike_digits(None if self._steps else self._next_digits(now, in_fraction)):
            phase = "fraction" if in_fraction else "zero" if digit == "0" and now.phase != "whole" else "whole"
            marks = tuple([mark.digit(state, digit, in_fraction) for mark, state in zip(self._marks, now.marks)])
            steps = tuple([step.digit(state, digit, in_fraction) for step, state in zip(self._steps, now.steps)])
            yield alike, _Reading(phase, now.negative, now.owes_digit and digit == "0", marks, steps)

    def _next_digits(self, now: _Reading, in_fraction: bool) -> str:
        undecided = [(mark, state) for mark, state in zip(self._marks, now.marks) if state[1] == 0]
        return "".join([mark.next_digit(state, in_fraction) for mark, state in undecided])

    def _is_final(self, now: _Reading) -> bool:
        if now.phase not in ("zero", "whole", "fraction") or now.owes_digit:
            return False
        return all(
            mark.compare(state, now.phase == "fraction", now.negative) in orders
            for mark, state, orders in zip(self._marks, now.marks, self._orders)
        ) and all(
            step.divides(state) == wanted for step, state, (_, wanted) in zip(self._steps, now.steps, self._shape.steps)
        )


@lru_cache(maxsize=2)
def _few_zeros(most: int) -> Dfa:
    """Return the automaton of the decimals that have at most so many zeros at the end of a fraction."""
    return Nfa(read_regex(rf"-?[0-9]+(?:\.(?:[0-9]*[1-9])?0{{0,{most}}})?")).dfa()


def _plain(shape: Numbers) -> Dfa:
    if len(shape.never) > MAX_CASES:
        raise ConstraintError(f"a negated `enum` has over {MAX_CASES} numbers, which is the limit")
    try:
        return _Decimals(shape).dfa()
    except ConstraintError as error:
        raise ConstraintError(f"{'`multipleOf`' if shape.steps else '`minimum` or `maximum`'}: {error}") from None


def _common_step(shape: Numbers) -> Fraction | None:
    """Return the least step of which all the shape's numbers are multiples, if it has one and remainders are many."""
    steps = [Fraction(step) for step, wanted in shape.steps if wanted] + [Fraction(1)] * shape.integer
    if not steps or lcm(*(_Step(step).modulus for step, _ in shape.steps)) <= _MAX_REMAINDERS:
        return None
    return Fraction(lcm(*(step.numerator for step in steps)), gcd(*(step.denominator for step in steps)))


def _few_multiples(shape: Numbers) -> list[Decimal] | None:
    """Return the numbers of a shape with a large step, if its bounds leave few."""
    step = _common_step(shape)
    if step is None or shape.low is None or shape.high is None:
        return None
    first, last = ceil(Fraction(shape.low.value) / step), floor(Fraction(shape.high.value) / step)
    if last - first >= _MAX_LISTED:
        return None
    places, found = max(_Step(each).places for each, _ in shape.steps), []
    for times in range(first, last + 1):
        spend(10)
        found.append(Decimal(f"{int(times * step * 10**places)}e-{places}"))
    return list(filter(shape.admits, found))


def _endless_multiples(shape: Numbers) -> Expr | None:
    """Return the integers of a shape with a large whole step, if more digits can always make up any remainder."""
    step, low, high = _common_step(shape), shape.low, shape.high
    if step is None or step.denominator > 1 or (low and (high or low.value < 0)) or (high and high.value > 0):
        return None
    unwanted = [Fraction(each).numerator for each, wanted in shape.steps if not wanted]
    if any(step % divisor == 0 for divisor in unwanted):
        return NOTHING
    if lcm(step.numerator, *unwanted) >= UNBOUNDED:
        return None
    never = shape.never | ({Decimal(0)} if unwanted else set())
    divisors = ((step.numerator, True), *((divisor, False) for divisor in unwanted))
    return Multiples(_plain(Numbers(low, high, integer=True, never=never)), divisors)


def count(shape: Numbers) -> int:
    """Count the numbers of a shape that has no `only`, up to UNBOUNDED."""
    if (few := _few_multiples(shape)) is not None:
        return len(few)
    if endless := _endless_multiples(shape):
        return 0 if endless is NOTHING else UNBOUNDED
    return combine([_plain(shape), _few_zeros(0)]).count(0, UNBOUNDED)


def _zeros(is_signed: bool, integer: bool) -> Expr:
    """Return the spellings of zero but for the plain ones. A minus sign is for where another number starts with one."""
    negative = [seq(Text("-"), Text("0") if integer else alt(seq(Text("0"), POINT_ZEROS), ZERO))] if is_signed else []
    return alt(*negative, *([] if integer else [ZERO]))


def _listed(values: Sequence[Decimal], integer: bool, canonical: bool) -> Expr:
    """Return the spellings of some numbers."""
    options, shifts = [], SHIFTS if len(values) <= _MAX_SHIFTED else SHIFTS[:1]
    after_fraction, after_whole = (_FEW_ZEROS, _FEW_POINT_ZEROS) if canonical else (ZEROS, POINT_ZEROS)
    for value in values:
        spend(25)
        whole, _, fraction = format(value if value else value.copy_abs(), "f").partition(".")
        if fraction := fraction.rstrip("0"):
            options.append(seq(Text(f"{whole}.{fraction}"), after_fraction))
        else:
            options.append(seq(Text(whole), EMPTY if integer else after_whole))
        if not (canonical or value):
            options.append(_zeros(min(values) < 0, integer))
        elif not (canonical or integer):
            options += of_value(value, shifts)
    return alt(*options)


def _has_short_bounds(shape: Numbers) -> bool:
    values = (*(bound.value for bound in (shape.low, shape.high) if bound), *(step for step, _ in shape.steps))
    return all(len(format(value, "f")) < 25 for value in values)


def _integers(shape: Numbers) -> Expr:
    """Return the integers within a shape's bounds."""
    low, high = shape.low, shape.high
    first = None if low is None else floor(low.value) + 1 if low.exclusive else ceil(low.value)
    last = None if high is None else ceil(high.value) - 1 if high.exclusive else floor(high.value)
    negative = whole_numbers(max(-(last or 0), 1), first and -first)
    return alt(whole_numbers(max(first or 0, 0), last), *([] if negative is NOTHING else [seq(Text("-"), negative)]))


def _unlisted(shape: Numbers, canonical: bool) -> Expr:
    if (few := _few_multiples(shape)) is not None:
        return _listed(few, shape.integer, canonical)
    if shape == Numbers(integer=shape.integer) and not canonical:
        return _INTEGER if shape.integer else _NUMBER
    if endless := _endless_multiples(shape):
        plain = endless if shape.integer else seq(endless, _FEW_POINT_ZEROS if canonical else POINT_ZEROS)
    elif shape.integer and not shape.steps and not shape.never and _has_short_bounds(shape):
        plain = _integers(shape)
    else:
        plain = Automaton(combine([_plain(shape), _few_zeros(_MOST_ZEROS)]) if canonical else _plain(shape))
    if canonical:
        return plain
    zeros = [_zeros(not shape.low or shape.low.value < 0, shape.integer)] if shape.admits(Decimal(0)) else []
    return alt(plain, *zeros, *(() if shape.integer else of_shape(shape)))


_common_range = lru_cache(maxsize=256)(_unlisted)


def number_texts(shape: Numbers, canonical: bool) -> Expr:
    """Return the expression of a shape's numbers. `canonical`: with one spelling for each, but for final zeros."""
    if shape.only is not None:
        return _listed(shape.only, shape.integer, canonical)
    small = _has_short_bounds(shape) and all(_Step(step).modulus < 10 for step, _ in shape.steps)
    return (_common_range if small and not shape.never else _unlisted)(shape, canonical)
