"""The texts of a set of objects whose keys may come in any order, but for those that wait."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ..limits import MAX_CASES, UNBOUNDED, ConstraintError, spend
from ..syntax.expr import EMPTY, AnyOrder, Expr, Plan, repeat, seq
from .objects import ObjectWriter
from .punctuation import paths
from .shapes import FALSE, TRUE, Members
from .strings import is_writable


class _Member(NamedTuple):
    """A named property, or with a `position` of -1 any other key, with the wishes that it must meet."""

    position: int
    met: frozenset[Members] = frozenset()


_named = lru_cache(maxsize=1024)(_Member)


class AnyOrderWriter(ObjectWriter):
    """Writes one object shape as plans, each of which settles from the start the members that meet its wishes.

    So what a plan still owes is always a set of members, and no choice of a key or a value leads to a dead end.
    """

    def texts(self) -> Expr:
        """Return the expression of the shape's objects."""
        named = [_named(position) for position, value in enumerate(self._values) if value is not FALSE]
        if not self._names or self._has_one_order([self._names[member.position] for member in named]):
            return super().texts()
        aside = self._case.takes_schema_key and self._values[0] is not FALSE
        choices = [owed for owed in self._choices() if max(len(owed), self._shape.least) <= self._shape.most]
        members = sorted(dict.fromkeys([*named, *(member for owed in choices for member in owed)]), key=self._rank)
        numbers = {member: number for number, member in enumerate(members)}
        plans = []
        for owed in choices:
            taken = {member.position for member in owed}
            free = [member for member in named if member.position not in taken]
            required, optional = (frozenset(map(numbers.__getitem__, each)) for each in (owed, free))
            counted = free[1:] if aside else free
            witness = seq(*map(self._witness, owed), self._enough(counted, self._shape.least - len(owed)))
            plans.append(Plan(required, optional, self._supply, self._shape.least, self._shape.most, witness))
        first, later = zip(self._marks.before_key, self._marks.object_end)
        texts = (*map(self._text, members), self._other_member(()))
        waiting = frozenset([n for n, member in enumerate(members) if self._name(member) in self._case.waiting])
        return seq(self._marks.object_start, AnyOrder(texts, tuple(plans), first, later, waiting, aside))

    def _has_one_order(self, names: list[str]) -> bool:
        return not self._classes and self._required.issuperset(names) and self._case.waiting.issuperset(names[1:])

    def _name(self, member: _Member) -> str | None:
        return self._names[member.position] if member.position >= 0 else None

    def _rank(self, member: _Member) -> tuple[int, int]:
        """`$schema` stands first. A member waits for all owed ones before it, so the required ones stand next."""
        if member.position == 0 and self._case.takes_schema_key:
            return 0, 0
        return (1, member.position) if self._name(member) in self._required else (2, 0)

    def _wishes(self, member: _Member) -> tuple[Members, ...]:
        return tuple(wish for wish in self._shape.some if wish in member.met)

    def _text(self, member: _Member) -> Expr:
        wishes = self._wishes(member) if member.met else ()
        return self._other_member(wishes) if member.position < 0 else self._named_member(member.position, wishes)

    def _witness(self, member: _Member) -> Expr:
        """Return an expression that matches something exactly if the member can be written."""
        if member.position < 0 or not is_writable(self._names[member.position]):
            return self._text(member)
        return self._named_value(member.position, self._wishes(member) if member.met else ())

    def _choices(self) -> list[tuple[_Member, ...]]:
        """Return each set of members that holds the required keys and meets every wish."""
        choices = [tuple([_named(position) for position, name in enumerate(self._names) if name in self._required])]
        for wish in self._shape.some:
            able = [
                position
                for position, name in enumerate(self._names)
                if self._algebra.holds(wish.keys, name)
                and not self._algebra.is_empty(self._terms.all_of(self._values[position], wish.values))
            ]
            grown = {frozenset(more): more for owed in choices for more in self._meeting(owed, wish, able)}
            choices = list(grown.values())
            if len(choices) > MAX_CASES:
                raise ConstraintError(f"with keys in any order, a negation splits into over {MAX_CASES} cases")
        return choices

    def _meeting(self, owed: tuple[_Member, ...], wish: Members, able: list[int]) -> Iterator[tuple[_Member, ...]]:
        """Yield the ways to meet one more wish: with a member that is owed already, or with a new one."""
        spend(5 + (len(owed) + 2) * (len(able) + len(owed)) // 4)
        taken = {member.position for member in owed}
        if wish.values is TRUE and not taken.isdisjoint(able):
            yield owed
            return
        by_others = any(self._count(self._terms.all_of(each.keys, wish.keys)) for each in self._classes)
        for index, member in enumerate(owed):
            if member.position in able or (member.position < 0 and by_others):
                yield (*owed[:index], member._replace(met=member.met | {wish}), *owed[index + 1 :])
        met = frozenset() if wish.values is TRUE else frozenset([wish])
        yield from ((*owed, _Member(position, met)) for position in able if position not in taken)
        if by_others:
            yield (*owed, _Member(-1, frozenset([wish])))

    def _enough(self, free: list[_Member], lacking: int) -> Expr:
        """Return an expression that matches something exactly if `lacking` more members can be written."""

        def moves(now: tuple[int, int]) -> Iterator[tuple[Expr, tuple[int, int] | None]]:
            index, left = now
            if left and index < len(free):
                yield EMPTY, (index + 1, left)
                yield self._witness(free[index]), (index + 1, left - 1)
            elif left <= self._supply or self._supply == UNBOUNDED:
                yield repeat(self._other_member(()), min(left, 1), min(left, 1)), None

        return paths((0, lacking), moves, "counting these `properties`") if lacking > 0 else EMPTY
