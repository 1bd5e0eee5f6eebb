"""The texts of a set of arrays."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

from ..limits import UNBOUNDED, ConstraintError
from ..syntax.expr import NOTHING, Expr, seq
from . import strings
from .algebra import item_term
from .keys import Rivals
from .punctuation import paths
from .shapes import FALSE, KINDS, Arrays, Term
from .style import EXTRA_KEYS, ExtraKeys
from .values import Values
from .variety import Variety

MAX_UNIQUE_VALUES = 12
_LITERALS = {"null": None, "true": True, "false": False}


class _Progress(NamedTuple):
    written: int
    tallies: tuple[int, ...]
    used: frozenset[Term]  # under `uniqueItems`, the values so far


class ArrayWriter:
    """Writes one array shape as a graph over what has been written so far."""

    def __init__(self, writer: Values, shape: Arrays, rivals: Rivals) -> None:
        self._rivals = rivals
        self._writer, self._shape, self._terms = writer, shape, writer.algebra.terms
        self._most = min(shape.most, len(shape.prefix)) if shape.rest is FALSE else shape.most
        self._width = max([len(shape.prefix), *(tally.start for tally in shape.tallies)])
        self._unique = shape.unique is not None and self._most > 1
        self._marks = writer.punctuation

    def texts(self) -> Expr:
        """Return the expression of the shape's arrays."""
        if self._shape.unique is False:
            if self._unique:
                raise ConstraintError("`uniqueItems` is not supported under `not`, `oneOf` or `if`")
            return NOTHING
        for extra_keys in EXTRA_KEYS[EXTRA_KEYS.index(self._writer.style.extra_keys) :]:
            if self._unique and self._never_runs_out(
                extra_keys
            ):  # items get other keys only if they need them to differ
                self._unique, self._marks = False, self._marks.distinct()
                self._writer = self._writer.canonical(extra_keys)
        start = _Progress(0, (0,) * len(self._shape.tallies), frozenset())
        items = paths(start, self._moves, "`contains` or `uniqueItems` with these lengths")
        return seq(self._marks.bracket("["), items)

    def _never_runs_out(self, extra_keys: ExtraKeys) -> bool:
        """Tell whether any distinct items can go on to a whole array, so that the matcher need only watch one item.

        Otherwise the items must be few enough for the graph to hold each set of them.
        """
        shape, tallies = self._shape, self._shape.tallies
        # If no item so far meets a plain `contains`, then one that does is new.
        if tallies and (len(tallies) > 1 or self._width or tallies[0].least > 1 or tallies[0].most < UNBOUNDED):
            return False
        if tallies and tallies[0].least and self._may_waste(item_term(shape, 0), tallies[0].term, extra_keys):
            return False
        variety = Variety(self._writer.algebra, shape.least, extra_keys)
        places = {*range(1, min(shape.least, self._width)), shape.least - 1}
        return all(variety.of(item_term(shape, index)) > index for index in places if index > 0)

    def _may_waste(self, item: Term, wanted: Term, extra_keys: ExtraKeys) -> bool:
        """Tell whether the items could use up what `contains` wants, in spellings that don't count, such as `1.0`."""
        algebra, both = self._writer.algebra, self._terms.all_of(item, wanted)
        whole = [[shape.integer for shape in algebra.cases(term, "number")] for term in (item, both)]
        respelt = (any(whole[1]) and not all(whole[0])) or algebra.cases(both, "array") or algebra.cases(both, "object")
        return bool(respelt) and Variety(algebra, UNBOUNDED, extra_keys).of(both) < UNBOUNDED

    def _moves(self, now: _Progress) -> Iterator[tuple[Expr, _Progress | None]]:
        shape, marks = self._shape, self._marks
        term = item_term(shape, now.written)
        enough = all(count >= tally.least for count, tally in zip(now.tallies, shape.tallies))
        if (
            enough
            and now.written >= self._width
            and not self._unique
            and all(t.most == UNBOUNDED for t in shape.tallies)
        ):
            yield (
                marks.remainder(self._writer.value(term, self._rivals), now.written, shape.least, self._most, "]"),
                None,
            )
            return
        if enough and now.written >= shape.least:
            yield marks.closing(now.written, "]"), None
        if now.written >= self._most:
            return
        written = now.written + 1
        if self._most == UNBOUNDED:
            written = min(written, max(self._width, shape.least, 1))
        for value in self._values(term) if self._unique else [term]:
            if value not in now.used:
                used = now.used | {value} if self._unique else now.used
                for choice in product(*(self._counts(now, index) for index in range(len(shape.tallies)))):
                    item = self._writer.value(
                        self._terms.all_of(term, value, *(extra for extra, _ in choice)), self._rivals
                    )
                    after = _Progress(written, tuple(count for _, count in choice), used)
                    yield seq(marks.before(now.written), item), after

    def _counts(self, now: _Progress, index: int) -> list[tuple[Term, int]]:
        """Return the conditions that the next item may meet for one tally, each with the new count."""
        tally, count, anything = self._shape.tallies[index], now.tallies[index], self._terms.all_of()
        if now.written < tally.start or (tally.most == UNBOUNDED and count >= tally.least):
            return [(anything, count)]
        uncounted = (anything if tally.most == UNBOUNDED else self._terms.negation(tally.term), count)
        return [uncounted, (tally.term, count + 1)] if count < tally.most else [uncounted]

    def _values(self, term: Term) -> list[Term]:
        """Return a formula for each value that an item can take, if they are few scalars."""
        values: list[Any] = []
        for kind in KINDS:
            for shape in self._writer.algebra.cases(term, kind):
                if kind in ("null", "boolean"):
                    values += (_LITERALS[text] for text in shape.texts)
                elif kind in ("array", "object") or shape.only is None:
                    values += [None] * (MAX_UNIQUE_VALUES + 1)
                else:
                    values += strings.listed(shape) if kind == "string" else shape.only
        if len(values) > MAX_UNIQUE_VALUES:
            raise ConstraintError(
                "`uniqueItems` beside counted `contains`, or beside a `contains` or a `minItems` that the items may be "
                f"too few for, is supported only over an `enum` of up to {MAX_UNIQUE_VALUES} scalars"
            )
        return list(dict.fromkeys(self._terms.values([value], term.where) for value in values))
