"""The texts of a set of strings."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from json.encoder import encode_basestring

from ..limits import UNBOUNDED, ConstraintError, spend
from ..syntax import charset
from ..syntax import dfa as automata
from ..syntax.charset import CharSet
from ..syntax.dfa import Dfa
from ..syntax.expr import (
    ANY_CHAR,
    ANYTHING,
    Automaton,
    Chars,
    Expr,
    OneOf,
    Repeat,
    Rule,
    Spelled,
    Spelling,
    Text,
    repeat,
    seq,
)
from ..syntax.markers import Escapes, Markers
from .grammars import recursive_text
from .shapes import Strings

QUOTE = Text('"')


def spelt(value: str, markers: Markers) -> str:
    """Return the one spelling of a string or a key that a schema names, without its quotes."""
    text = encode_basestring(value)[1:-1]
    return markers.escape(text) if markers.words else text


def is_writable(value: str) -> bool:
    """Tell whether a string is free of lone surrogates, which UTF-8 lacks."""
    return value.isascii() or not any("\ud800" <= char <= "\udfff" for char in value)


def listed(shape: Strings) -> list[str]:
    """Return the strings of a shape that has `only`."""
    values = shape.only or ()
    if shape == Strings(only=values) and is_writable("".join(values)):
        return list(values)
    return [value for value in values if shape.admits(value) and is_writable(value)]


def _spelt_list(shape: Strings, markers: Markers) -> list[str]:
    values = listed(shape)
    together = " ".join(values)  # most lists need no escape, which one look at them all shows
    return values if spelt(together, markers) == together else [spelt(value, markers) for value in values]


_excluded = lru_cache(maxsize=4)(automata.of_strings)
"""Each class of an object's keys leaves out the same names."""


@lru_cache(maxsize=16)
def language(shape: Strings) -> Dfa:
    """Return the automaton of a shape's strings, leaving their lengths aside."""
    if shape.only is not None:
        return automata.of_strings(listed(shape))
    try:
        wanted = [pattern.narrow.dfa for pattern, matches in shape.patterns if matches]
        unwanted = [pattern.wide.dfa for pattern, matches in shape.patterns if not matches]
        return automata.combine(wanted, [*unwanted, _excluded(shape.never)] if shape.never else unwanted)
    except ConstraintError as error:
        labels = " with ".join(pattern.label for pattern, _ in shape.patterns) or "a list of excluded strings"
        raise ConstraintError(f"{labels}: {error}") from None


def _is_long_run(shape: Strings) -> bool:
    """Tell, with no automaton, that a shape is a run with more strings than can be counted."""
    run = as_run(shape._replace(never=frozenset()))
    return bool(run and isinstance(run.body, Chars) and charset.size(run.body.chars) > 1 and run.most >= 32)


def is_endless(shape: Strings) -> bool:
    """Tell whether each start of a string has endlessly many completions, so that taken keys never use them up."""
    if run := as_run(shape._replace(never=frozenset())):
        return run.most == UNBOUNDED
    return shape.most == UNBOUNDED and all(language(shape).edges)


def count(shapes: Sequence[Strings]) -> int:
    """Count the strings in a union of shapes, up to UNBOUNDED."""
    if any(map(_is_long_run, shapes)):
        return UNBOUNDED
    counts = [language(shape).count(shape.least, shape.most) for shape in shapes]
    if len(shapes) < 2 or UNBOUNDED in counts:
        return max(counts, default=0)
    parts = [automata.combine([language(shape), automata.of_lengths(shape.least, shape.most)]) for shape in shapes]
    return min(sum(automata.combine([p], parts[:i]).count(0, UNBOUNDED) for i, p in enumerate(parts)), UNBOUNDED)


def every(shape: Strings) -> list[str]:
    """Return the strings of a shape that has few."""
    dfa = automata.combine([language(shape), automata.of_lengths(shape.least, shape.most)])
    paths = [("", 0)] if dfa.edges else []
    for text, state in paths:
        spend(1 + sum(charset.size(chars) for chars, _ in dfa.edges[state]))
        for chars, target in dfa.edges[state]:
            paths += ((text + chr(code), target) for low, end in charset.spans(chars) for code in range(low, end))
    return [text for text, state in paths if dfa.final[state]]


def as_run(shape: Strings) -> Repeat | None:
    """Return a shape's strings as a repeat of one set of characters, if that is what they are."""
    if shape.only is not None or shape.never or [wanted for _, wanted in shape.patterns] not in ([], [True]):
        return None
    expr = shape.patterns[0][0].narrow.expr if shape.patterns else ANYTHING
    if not isinstance(expr, Repeat) or not isinstance(expr.body, Chars):
        return None
    run = repeat(expr.body, max(expr.least, shape.least), min(expr.most, shape.most))
    return run if isinstance(run, Repeat) else None


def characters(shape: Strings) -> Expr:
    """Return the expression of the strings of a shape that lists none, as characters and without quotes."""
    if not shape.patterns and not shape.never:
        return repeat(ANY_CHAR, shape.least, shape.most)
    if run := as_run(shape):
        return run
    if not shape.never and [wanted for _, wanted in shape.patterns] == [True]:
        reading = shape.patterns[0][0].narrow
        if not reading.has_assertions and reading.lies_within(shape.least, shape.most):
            return reading.expr
    return Automaton(language(shape), shape.least, shape.most)


@lru_cache(maxsize=64)
def _loop(chars: CharSet) -> Dfa:
    return Dfa([[(chars, 0)]], [True])


def counted_language(shape: Strings) -> tuple[Dfa, int, int]:
    """Return the automaton of a shape's strings and the bounds on their length. A long run is counted, not unrolled."""
    if run := as_run(shape):
        assert isinstance(run.body, Chars)
        return _loop(run.body.chars), run.least, run.most
    return language(shape), shape.least, shape.most


_kept_out = lru_cache(maxsize=64)(Markers.kept_out_of)


@lru_cache(maxsize=256)
def _unmarked(shape: Strings, spelling: Spelling, markers: Markers) -> Rule:
    if spelling is not Spelling.JSON_KEY and (text := recursive_text(shape, markers)):
        return Rule(Spelled(text, spelling))
    dfa, least, most = counted_language(shape)
    escapes = Escapes.AT_THE_END if spelling is Spelling.JSON_KEY else Escapes.ANYWHERE
    return Rule(Spelled(Automaton(_kept_out(markers, dfa, escapes), least, most), spelling))


def inside_quotes(shape: Strings, canonical: bool, markers: Markers) -> Expr:
    """Return the expression of a shape's strings as JSON spells them. `canonical`: with one spelling for each."""
    if shape.only is not None:
        return OneOf(_spelt_list(shape, markers))
    spelling = Spelling.JSON_KEY if canonical else Spelling.JSON_PATTERN if shape.patterns else Spelling.JSON
    wanted = (pattern.narrow.expr for pattern, matches in shape.patterns if matches)
    if markers.words and all(map(markers.may_occur_in, wanted)):
        return _unmarked(shape, spelling, markers)
    return Spelled(characters(shape), spelling)


def string_texts(shape: Strings, canonical: bool, markers: Markers) -> Expr:
    """Return the expression of a shape's strings as JSON."""
    if shape.only is not None:
        return OneOf([f'"{text}"' for text in _spelt_list(shape, markers)])
    return seq(QUOTE, inside_quotes(shape, canonical, markers), QUOTE)
