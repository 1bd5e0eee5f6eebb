"""Lower bounds on the number of values that a formula has, for an array that needs several distinct items."""

from __future__ import annotations

from math import prod

from ..limits import UNBOUNDED, spend
from . import numbers, strings
from .algebra import Algebra, item_term
from .keys import is_closed
from .shapes import KINDS, TRUE, Arrays, Literals, Numbers, Objects, Shape, Strings, Term
from .style import ExtraKeys


class Variety:
    """Counts values that guiderail surely writes, up to `enough`. What is hard to count is left out."""

    def __init__(self, algebra: Algebra, enough: int, extra_keys: ExtraKeys) -> None:
        self._algebra, self._enough, self._is_invited = algebra, enough, extra_keys == "invited"
        self._known: dict[Term, int] = {TRUE: enough}

    def of(self, term: Term) -> int:
        """Return a lower bound for a formula."""
        if term not in self._known:
            spend(20)
            self._known[term] = total = 0  # for a formula within itself
            for kind in KINDS:
                if total < self._enough:
                    total += self._of_union(self._algebra.cases(term, kind))
            self._known[term] = min(total, self._enough)
        return self._known[term]

    def _of_union(self, shapes: tuple[Shape, ...]) -> int:
        listed: set[object] = set()
        best = 0
        for shape in shapes:
            if isinstance(shape, Literals):
                listed.update(shape.texts)
            elif isinstance(shape, (Strings, Numbers)) and shape.only is not None:
                listed.update(strings.listed(shape) if isinstance(shape, Strings) else shape.only)
            elif isinstance(shape, (Strings, Numbers)):
                best = max(best, strings.count([shape]) if isinstance(shape, Strings) else numbers.count(shape))
            else:
                best = max(best, self._of_arrays(shape) if isinstance(shape, Arrays) else self._of_objects(shape))
        return max(best, len(listed))

    def _of_arrays(self, shape: Arrays) -> int:
        if shape.tallies or shape.unique is False or shape.least > shape.most:
            return 0
        total, ways = int(shape.least == 0), 1
        for index in range(min(shape.most, shape.least + self._enough, 1000)):
            ways = min(ways * max(self.of(item_term(shape, index)) - (index if shape.unique else 0), 0), UNBOUNDED)
            total += ways if index + 1 >= shape.least else 0
        return total

    def _of_objects(self, shape: Objects) -> int:
        if shape.some or not shape.least <= len(shape.required) <= shape.most:
            return 0
        own = dict(shape.properties)

        def values(name: str) -> int:
            term = self._algebra.value_term(shape, name, own.get(name, TRUE), in_doubt=True)
            return self.of(term) if strings.is_writable(name) else 0

        ways = prod(map(values, shape.required))
        if shape.most > len(shape.required) and ways < self._enough:
            one_more = sum(values(name) for name in own if name not in shape.required)
            ways *= 1 + (one_more if shape.every or (self._is_invited and is_closed(shape)) else UNBOUNDED)
        return ways
