"""Which keys an object is given, and which of them wait for others: what `extra_keys` and `key_order` decide.

Both are settled on finished shapes, and only take texts away, so neither can make an invalid value pass. Both look at
all the cases that a value may turn out to be. A key that one case lets in, or lets in early, must not rule out another.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from ..limits import spend
from .algebra import Algebra
from .shapes import FALSE, KINDS, TRUE, Arrays, Literals, Objects, Strings, Term
from .style import Style

SCHEMA_KEY = "$schema"
MAX_BORROWED = 2_000
"""The most keys that the cases of one value take from each other, all together."""

Rivals = tuple[Term, ...]
"""The formulas that the cases around a value give it, if they differ. With TRUE among them, no key in it waits."""
_UNORDERED: Rivals = (TRUE,)


class Case(NamedTuple):
    """An object shape as it is written."""

    shape: Objects
    others: Term = TRUE
    """The keys that may be written though the shape does not name them."""
    takes_schema_key: bool = False
    """`SCHEMA_KEY` was added to the shape's properties."""
    waiting: frozenset[str] = frozenset()
    """The required keys that come only after all the required keys before them."""
    rivals: tuple[tuple[str, Rivals], ...] = ()
    other_rivals: Rivals = ()


def names_of(shape: Objects) -> tuple[str, ...]:
    """Return the keys that a shape names, in the schema's order."""
    return tuple(dict.fromkeys((*shape.order, *shape.required, *dict(shape.properties))))


def is_closed(shape: Objects) -> bool:
    """Tell whether `extra_keys="invited"` may take away the keys that the schema does not name."""
    return shape.declares and not shape.some and TRUE not in shape.invites


class Keys:
    """Settles the objects of one schema in one style."""

    def __init__(self, algebra: Algebra, style: Style) -> None:
        self._algebra, self._terms = algebra, algebra.terms
        self._is_ordered, self._is_invited = style.key_order == "auto", style.extra_keys == "invited"
        self._settled: dict[tuple[Objects, ...], dict[Objects, Case]] = {}

    @cached_property
    def _any_string(self) -> Term:
        return self._terms.only({"string": (Strings(),)})

    def objects(self, term: Term, rivals: Rivals = ()) -> list[Case]:
        """Return the cases of a formula's objects."""
        own = self._algebra.cases(term, "object")
        if not own or not (self._is_ordered or self._is_invited):
            return [Case(shape) for shape in own]
        family = self._family(term, rivals, "object")
        if family not in self._settled:
            self._settled[family] = dict(zip(family, self._settle(family)))
        return list(map(self._settled[family].__getitem__, own))

    def item_rivals(self, term: Term, rivals: Rivals) -> Rivals:
        """Return the rivals of the items of a formula's arrays."""
        if not (self._is_ordered or self._is_invited):
            return ()
        family: tuple[Arrays, ...] = self._family(term, rivals, "array")
        items = [item for shape in family for item in (*shape.prefix, shape.rest or TRUE)] if len(family) > 1 else []
        is_split = self._is_ordered and any(shape.tallies for shape in family)  # `contains` gives each item cases
        return self._rivals(self._differing(items), is_split)

    def _family(self, term: Term, rivals: Rivals, kind: str) -> tuple[Any, ...]:
        if not rivals and len(own := self._algebra.cases(term, kind)) == 1:
            return own
        return tuple(dict.fromkeys(shape for each in (*rivals, term) for shape in self._algebra.cases(each, kind)))

    def _differing(self, terms: Iterable[Term]) -> Rivals:
        """Return the formulas that can hold an object, if there are several."""
        cases, distinct = self._algebra.cases, dict.fromkeys(terms)
        kept = [term for term in distinct if len(distinct) > 1 and (cases(term, "object") or cases(term, "array"))]
        return tuple(kept) if len(kept) > 1 else ()

    def _rivals(self, differing: Rivals, is_unordered: bool) -> Rivals:
        """Return only the rivals that bear on a value, since each set of them gives it rules of its own."""
        if not (is_unordered or TRUE in differing):
            return differing
        inviting = list(filter(self._may_invite, differing)) if self._is_invited else []
        return (*(inviting if len(inviting) > 1 else ()), *(_UNORDERED if self._is_ordered else ()))

    def _may_invite(self, term: Term) -> bool:
        return any(shape.order or shape.invites for shape in self._algebra.cases(term, "object")) or any(
            shape.prefix or shape.rest for shape in self._algebra.cases(term, "array")
        )

    def _settle(self, family: Sequence[Objects]) -> list[Case]:
        cases = self._narrowed(family) if self._is_invited else [Case(shape) for shape in family]
        if len(cases) > 1 or cases[0].shape.some:
            cases = self._among_others(cases)
        elif self._is_ordered:
            cases = [cases[0]._replace(waiting=frozenset(cases[0].shape.required))]
        return [case if case.shape.properties or case.shape.bare() != Objects() else Case(Objects()) for case in cases]

    def _values(self, shape: Objects) -> dict[str, Term]:
        """Return the formula of each key that a shape names and does not plainly forbid."""
        spend(3 + len(shape.properties))
        own = dict(shape.properties)
        found = {name: self._algebra.value_term(shape, name, own.get(name, TRUE), False) for name in names_of(shape)}
        return {name: term for name, term in found.items() if term is not FALSE}

    def _is_sealed(self, shape: Objects) -> bool:
        """Tell whether the schema itself forbids every key that `properties` lacks."""
        return any(
            rule.values is FALSE and rule.keys is self._terms.keys_other_than(shape.order) for rule in shape.every
        )

    def _is_narrowed(self, shape: Objects) -> bool:
        if not is_closed(shape) or self._is_sealed(shape):
            return False
        if shape.least <= len(shape.required):
            return True
        return shape.least <= sum(not self._algebra.is_empty(term) for term in self._values(shape).values())

    def _narrowed(self, family: Sequence[Objects]) -> list[Case]:
        """Give each case that declares properties only the keys that some case names, or matches with a pattern."""
        names = {shape: names_of(shape) for shape in family if self._is_narrowed(shape)}
        offered = self._offered(family) if names and len(family) > 1 else {}
        spend(len(names) * len(offered) // 50)
        if offered and sum(len(offered.keys() - own) for own in names.values()) > MAX_BORROWED:
            groups = self._by_tag(family)[1]
            found = {
                family[index]: case
                for group in (groups if len(groups) > 1 else ())
                for index, case in zip(group, self._narrowed([family[index] for index in group]))
            }
            return [found.get(shape) or Case(shape) for shape in family]
        patterns = self._terms.any_of(*(keys for shape in family for keys in shape.invites if keys is not TRUE))
        return [
            self._closed(shape, set(names[shape]), offered, patterns) if shape in names else Case(shape)
            for shape in family
        ]

    def _offered(self, family: Sequence[Objects]) -> dict[str, Term]:
        """Return the keys that the cases name, each with the values that those which declare it take."""
        declared: dict[str, list[Term]] = {}
        for shape in family:
            spend(1 + len(shape.properties))
            own = dict(shape.properties)
            for name in shape.order:
                declared.setdefault(name, []).append(own[name])
        required = dict.fromkeys((name for shape in family for name in shape.required), TRUE)
        return {**required, **{name: self._terms.any_of(*terms) for name, terms in declared.items()}}

    def _closed(self, shape: Objects, own: set[str], offered: dict[str, Term], patterns: Term) -> Case:
        added = {name: term for name, term in offered.items() if name not in own}
        takes_schema_key = SCHEMA_KEY not in own and SCHEMA_KEY not in added
        if takes_schema_key:
            added[SCHEMA_KEY] = self._any_string
        order = (SCHEMA_KEY, *shape.order) if takes_schema_key else shape.order
        shape = shape._replace(properties=(*shape.properties, *added.items()), order=order)
        return Case(shape, patterns, takes_schema_key)

    def _among_others(self, cases: list[Case]) -> list[Case]:
        """Give each of a value's cases the keys that wait, and the rivals of its members."""
        values = [self._values(case.shape) for case in cases]
        holders: dict[str, dict[int, Term]] = {}
        for index, own in enumerate(values):
            for name, term in own.items():
                holders.setdefault(name, {})[index] = term
        loose = self._loose(cases, holders) if self._is_ordered else set()
        waiting = self._waiting(cases, holders, loose) if self._is_ordered else {}
        is_split = self._is_ordered and any(wish.values is not TRUE for case in cases for wish in case.shape.some)
        differing = {name for name, terms in holders.items() if self._differing(terms.values())}
        tag, groups = self._by_tag([case.shape for case in cases]) if differing else ("", [list(range(len(cases)))])
        found = list(cases)
        for group in groups:
            rivals: dict[str, Rivals] = {}
            for name in dict.fromkeys(name for index in group for name in values[index]):
                near = (values[index].get(name, FALSE) for index in group)
                # The cases of another group are out of the way only once the tag has been written.
                is_early = name in differing and len(groups) > 1 and tag not in waiting.get(name, ())
                is_unordered = is_split or name in loose or is_early
                rivals[name] = self._rivals(self._differing(near) if name in differing else (), is_unordered)
            for index in group:
                found[index] = cases[index]._replace(
                    waiting=frozenset(filter(waiting.__contains__, values[index])),
                    rivals=tuple((name, rivals[name]) for name in values[index] if rivals[name]),
                    other_rivals=_UNORDERED if self._is_ordered else (),
                )
        return found

    def _loose(self, cases: list[Case], names: Collection[str]) -> set[str]:
        """Return those of the names that some case lets in without naming them."""
        algebra, found = self._algebra, set[str]()
        for case in cases:
            if case.others is not FALSE and not self._is_sealed(case.shape):
                spend(5 + len(names) // 25)
                for name in set(names).difference(found, names_of(case.shape)):
                    is_forbidden = algebra.value_term(case.shape, name, TRUE, False) is FALSE
                    if not is_forbidden and algebra.holds(case.others, name) is not False:
                        found.add(name)
        return found

    def _waiting(
        self, cases: list[Case], holders: dict[str, dict[int, Term]], loose: set[str]
    ) -> dict[str, frozenset[str]]:
        """Return each key that every case which allows it requires after the same keys, with those keys."""
        before: list[dict[str, frozenset[str]]] = []
        chains: dict[tuple[str, ...], dict[str, frozenset[str]]] = {}
        for case in cases:
            chain = tuple(filter(set(case.shape.required).__contains__, names_of(case.shape)))
            if chain not in chains:
                chains[chain], earlier = {}, frozenset[str]()
                for name in chain:
                    spend(1 + len(earlier) // 50)
                    chains[chain][name], earlier = earlier, earlier | {name}
            before.append(chains[chain])
        found = {}
        for name, indices in holders.items():
            ways = {before[index].get(name) for index in indices}
            if len(ways) == 1 and name not in loose and (way := ways.pop()) is not None:
                found[name] = way
        return found

    def _by_tag(self, family: Sequence[Objects]) -> tuple[str, list[list[int]]]:
        """Return the required key whose value sorts the cases into the most groups, and the groups."""
        best = "", [list(range(len(family)))]
        shared = set(family[0].required).intersection(*(shape.required for shape in family))
        properties = [dict(shape.properties) for shape in family]
        for name in filter(shared.__contains__, names_of(family[0])):
            spend(3 * len(family))
            groups: dict[frozenset[object] | None, list[int]] = {}
            for index, own in enumerate(properties):
                groups.setdefault(self._listed(own.get(name, TRUE)), []).append(index)
            listed = [value for values in groups for value in values or ()]
            if None not in groups and len(listed) == len(set(listed)) and len(groups) > len(best[1]):
                best = name, list(groups.values())
        return best

    def _listed(self, term: Term) -> frozenset[object] | None:
        """Return a formula's values, if they are scalars from an `enum` or a `const`."""
        found: set[object] = set()
        for kind in KINDS:
            for shape in self._algebra.cases(term, kind):
                values = shape.texts if isinstance(shape, Literals) else getattr(shape, "only", None)
                if values is None:
                    return None
                found.update((kind, value) for value in values)
        return frozenset(found)
