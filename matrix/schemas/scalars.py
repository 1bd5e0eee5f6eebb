"""Numbers and strings at, just inside and just outside a shape's limits."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from random import Random
from typing import Any

from ..constraints.spelling import Raw
from . import strings
from .shapes import Shape

# For each format, a valid string and then some that are nearly valid.
_FORMATS = {
    "date": ("2024-01-15", "2024-13-15", "2023-02-30", "2023-02-29"),
    "date-time": ("2024-01-15T09:30:00Z", "2024-01-15T25:30:00Z", "2024-01-15T09:30:00", "2023-02-29T09:30:00Z"),
    "time": ("09:30:00Z", "25:30:00Z", "09:30:00"),
    "duration": ("P3D", "3D", "P"),
    "email": ("a@example.com", "example.com"),
    "idn-email": ("a@example.com", "example.com"),
    "hostname": ("example.com", "-a.com"),
    "idn-hostname": ("example.com",),
    "ipv4": ("192.0.2.1", "192.0.2.256"),
    "ipv6": ("2001:db8::1", "2001:::1"),
    "uri": ("https://example.com/a", "example"),
    "iri": ("https://example.com/a", "example"),
    "uri-reference": ("/a",),
    "uuid": ("123e4567-e89b-42d3-a456-426614174000", "123e4567-e89b-42d3-a456"),
    "uuid4": ("123e4567-e89b-42d3-a456-426614174000",),
    "json-pointer": ("/a", "a"),
    "relative-json-pointer": ("0/a",),
}
_BOUNDS = {"minimum": 1, "exclusiveMinimum": 1, "maximum": -1, "exclusiveMaximum": -1}


@dataclass(frozen=True)
class Candidate:
    """A value worth judging, with the keyword that it probes and the path to the part that does so.

    Only an ``ordinary`` value can show a backend to be too strict. Nobody misses an undeclared key, or a number where
    the schema describes a string but forgot ``type``, so those are tried only when they are invalid.
    """

    value: Any
    keyword: str | None = None
    ordinary: bool = True
    path: tuple[str | int, ...] = ()
    site: tuple[int, ...] = ()
    """Tells apart the parts of the constraint that it may probe, such as two branches of a union."""


def numbers(shape: Shape, whole: bool) -> Iterator[Candidate]:
    """Integers if ``whole``, and otherwise floats."""
    bounds = [(word, Fraction(str(bound))) for word in _BOUNDS for bound in shape.numbers(word)]
    multiples = [Fraction(str(step)) for step in shape.numbers("multipleOf") if step > 0]
    step = multiples[0] if multiples else Fraction(1 if whole else "0.01")
    points: list[tuple[str | None, Fraction]] = [(None, step if multiples or whole else Fraction(3, 2))]
    for word, bound in bounds:
        near = math.floor(bound / step) * step
        points += [(word, point) for point in (near, near + step, near - step, bound, bound - 10 * _BOUNDS[word])]
    if len(bounds) > 1 and not whole and not multiples:
        points.append((None, (bounds[0][1] + bounds[-1][1]) / 2))
    if multiples:
        anchor = math.ceil(bounds[0][1] / step) * step if bounds else step
        offsets = (1, -1) if whole else (step / 2, -step / 2)
        points += [("multipleOf", anchor + offset) for offset in (*offsets, math.prod(multiples))]
    points += [("multipleOf" if multiples else "type", point) for point in (Fraction(0), -12 * step)]
    for keyword, point in points:
        if abs(point) < 10**300:
            value = int(point) if whole and point.denominator == 1 else float(point)
            yield Candidate(
                value, keyword, "e" not in repr(value) and (whole or len(repr(value).partition(".")[2]) < 7)
            )
    if bounds and not whole:
        yield from (Candidate(Raw(text), ordinary=False) for text in ("9e99", "-9e99", "1e-99"))


def texts(shape: Shape, random: Random) -> Iterator[Candidate]:
    """Strings."""
    least = min(max(shape.counts("minLength"), default=0), strings.MAX_LENGTH)
    lengths = {
        length: word
        for word, beyond in (("minLength", -1), ("maxLength", 1))
        for bound in shape.counts(word)
        for length in (bound, bound + beyond)
        if 0 <= length <= strings.MAX_LENGTH
    }
    patterns, formats = shape.all("pattern", of=str), shape.all("format", of=str)
    for name in formats:
        for number, text in enumerate(_FORMATS.get(name, ("a" * max(least, 1),))):
            yield Candidate(text, "format", number == 0 and name in _FORMATS)
    for pattern in patterns:
        found = strings.matches(pattern, random, 4, tuple(lengths))
        found.sort(key=lambda text: not text)
        yield from (Candidate(text, lengths.get(len(text), "pattern"), not formats) for text in found)
        for text in found[:3]:
            yield from (Candidate(miss, "pattern", False) for miss in strings.near_misses(text, random)[:10])
    free = not patterns and not any(name in _FORMATS for name in formats)
    yield Candidate("a" * max(least, 1), None, free)
    yield from (Candidate("a" * length, word, free) for length, word in lengths.items())
    yield Candidate("a b", "type", False)
    for special in '"\né':
        yield Candidate(special.ljust(least, "a"), next(iter(lengths.values()), "type"), free and not formats)
    if least > 1:
        yield Candidate("\n".ljust(least - 1, "a"), "minLength", False)
    for written in '\t"\\' if patterns or lengths else "\t":  # each needs an escape that it does not get
        yield Candidate(Raw(f'"{written.rjust(least, "a")}"'), ordinary=False)
