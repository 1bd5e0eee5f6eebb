"""Make formulas over JSON values. Equal formulas are one object, so results about them can be cached."""

from __future__ import annotations

from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from ..limits import spend
from .shapes import FALSE, KINDS, TRUE, Arrays, Literals, Members, Numbers, Objects, Shape, Strings, Term


class Terms:
    """Makes the formulas of one schema."""

    def __init__(self) -> None:
        self._known: dict[object, Term] = {}

    def _intern(self, operator: str, parts: tuple[Term, ...]) -> Term:
        key = (operator, parts)
        if key not in self._known:
            spend(2 + len(parts) // 4)
            self._known[key] = Term(operator, parts, where=next((p.where for p in parts if p.where), ""))
        return self._known[key]

    def _join(self, terms: tuple[Term, ...], unit: Term, zero: Term) -> Term:
        if len(terms) == 1:
            return terms[0]
        parts: dict[Term, None] = {}
        for term in terms:
            if term is zero:
                return zero
            if term.operator == unit.operator:
                parts.update(dict.fromkeys(term.parts))
            else:
                parts[term] = None
        spend(1 + len(parts) // 8)
        if len(parts) <= 1:
            return next(iter(parts), unit)
        return self._intern(unit.operator, tuple(parts))

    def all_of(self, *terms: Term) -> Term:
        """Return the conjunction."""
        return self._join(terms, TRUE, FALSE)

    def any_of(self, *terms: Term) -> Term:
        """Return the disjunction."""
        return self._join(terms, FALSE, TRUE)

    def negation(self, term: Term) -> Term:
        """Return the negation."""
        if term is TRUE or term is FALSE:
            return FALSE if term is TRUE else TRUE
        return term.parts[0] if term.operator == "not" else self._intern("not", (term,))

    def leaf(self, shapes: dict[str, tuple[Shape, ...]], where: str = "") -> Term:
        """Return the formula that holds, for each kind listed, of the values in its shapes."""
        if not shapes:
            return TRUE
        key = tuple(shapes.items())
        if key not in self._known:
            self._known[key] = Term("leaf", shapes=shapes, where=where)
        return self._known[key]

    def only(self, shapes: dict[str, tuple[Shape, ...]], where: str = "") -> Term:
        """Return the formula of just the values in these shapes."""
        return self.leaf({**dict.fromkeys(KINDS, ()), **shapes}, where)

    def keys_other_than(self, names: Iterable[str], keys: Iterable[Term] = ()) -> Term:
        """Return the formula of the keys that are none of `names` and satisfy none of `keys`."""
        unnamed = self.leaf({"string": (Strings(never=frozenset(names)),)})
        return self.all_of(unnamed, *map(self.negation, keys))

    def values(self, values: Iterable[Any], where: str) -> Term:
        """Return the formula of exactly these JSON values."""
        found: dict[str, list[Any]] = {kind: [] for kind in KINDS}
        spend(15)
        for value in values:
            if isinstance(value, (str, Decimal)):
                found["string" if isinstance(value, str) else "number"].append(value)
            elif value is None or isinstance(value, bool):
                found["null" if value is None else "boolean"].append(
                    {None: "null", True: "true", False: "false"}[value]
                )
            elif isinstance(value, list):
                found["array"].append(Arrays(len(value), len(value), tuple(self.values([v], where) for v in value)))
            else:
                properties = tuple((name, self.values([each], where)) for name, each in value.items())
                closed = (Members(self.keys_other_than(value), FALSE),)
                found["object"].append(
                    Objects(properties=properties, required=(*value,), every=closed, order=(*value,))
                )
        shapes: dict[str, tuple[Shape, ...]] = {}
        for kind, members in found.items():
            distinct = tuple(dict.fromkeys(members)) if members else ()
            if kind in ("array", "object") or not distinct:
                shapes[kind] = distinct
            elif kind in ("null", "boolean"):
                shapes[kind] = (Literals(distinct),)
            else:
                shapes[kind] = (Strings(only=distinct) if kind == "string" else Numbers(only=distinct),)
        return self.leaf(shapes, where)
