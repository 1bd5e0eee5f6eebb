"""The one language that regexes, grammars and schemas all compile to. Expressions compare by identity."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from ..limits import UNBOUNDED, ConstraintError
from .charset import ANY, CharSet, of, union

if TYPE_CHECKING:
    from .dfa import Dfa


class Spelling(Enum):
    """How a character becomes bytes."""

    UTF8 = "as itself"
    JSON = "in any way that a JSON string may hold it"
    JSON_PATTERN = "the same, but printable ASCII is never written by number"
    JSON_KEY = "in the one way that json.dumps(ensure_ascii=False) writes it"

    __hash__ = object.__hash__  # an Enum's own is written in Python, and this is hashed for every node


class Expr:
    """A set of strings."""


@dataclass(eq=False)
class Text(Expr):
    """Exactly this text."""

    text: str


@dataclass(eq=False)
class OneOf(Expr):
    """Any one of some texts. For many, it is far quicker than an Alt to assemble and to run."""

    texts: Sequence[str]


@dataclass(eq=False)
class Chars(Expr):
    """One character of a set."""

    chars: CharSet


@dataclass(eq=False)
class Seq(Expr):
    """Each part in turn."""

    parts: tuple[Expr, ...]


@dataclass(eq=False)
class Alt(Expr):
    """Any one option."""

    options: tuple[Expr, ...]


@dataclass(eq=False)
class Repeat(Expr):
    """From `least` to `most` rounds of a body."""

    body: Expr
    least: int
    most: int


@dataclass(eq=False)
class Rule(Expr):
    """A body that is assembled once and may refer to itself."""

    body: Expr
    if_empty: str = ""
    """If set, the reason for refusing the whole constraint when the body turns out to match nothing."""


@dataclass(eq=False)
class Spelled(Expr):
    """A body whose characters are written in a given way."""

    body: Expr
    spelling: Spelling


@dataclass(eq=False)
class Graph(Expr):
    """The paths from state 0 to the exit, None. Each state lists its edges."""

    edges: list[list[tuple[Expr, int | None]]]


@dataclass(eq=False)
class Automaton(Expr):
    """The strings of a finite automaton that have from `least` to `most` characters."""

    dfa: Dfa
    least: int = 0
    most: int = UNBOUNDED


@dataclass(eq=False)
class OtherKey(Expr):
    """Any key of `body` but those taken, which are given as they are spelt, and then the character that ends it.

    The body must match each taken key, and a longer key that starts with it and is not taken. Or else the way to a
    taken key would be a dead end.
    """

    taken: tuple[str, ...]
    body: Expr
    end: str = '"'


@dataclass(eq=False)
class JsonValue(Expr):
    """A JSON value amid other text. The matcher keeps keys and items distinct only inside one."""

    rule: Rule


@dataclass(eq=False)
class Multiples(Expr):
    """The integers of an automaton that each divisor divides, or does not. Each start of one must lead to some."""

    dfa: Dfa
    divisors: tuple[tuple[int, bool], ...]


class Plan(NamedTuple):
    """One way to fill an AnyOrder: which members must come, which may, and how many in all."""

    required: frozenset[int]
    optional: frozenset[int]
    others: int  # how often the last member may come
    least: int
    most: int
    witness: Expr
    """Matches something exactly if the plan can be carried out. It is never read."""


@dataclass(eq=False)
class AnyOrder(Expr):
    """Members in any order as one of the plans permits, each once at most, but for the last."""

    members: tuple[Expr, ...]
    plans: tuple[Plan, ...]
    first: tuple[Expr, Expr]  # what stands before a member, and what closes, when no member has come
    later: tuple[Expr, Expr]  # the same, after one
    waiting: frozenset[int] = frozenset()
    """The members that come only once no member before them is owed."""
    aside: bool = False
    """Member 0 may follow another only where some third could too, so that going on never forces it."""


class Distinct(Expr):
    """Stands right after each bracket and comma of a JSON array whose items must be distinct."""


@dataclass(eq=False)
class Look(Expr):
    """A regex assertion on what comes before or after. `regex.resolved` replaces these with an automaton."""

    body: Expr
    ahead: bool
    positive: bool


@dataclass(eq=False)
class Anchor(Expr):
    """The assertion that the text starts, or ends, here."""

    at_start: bool
    before_newline: bool = False
    """Whether an end may also lie before one last line feed, as Python's `$` does."""


SharedRules = tuple[tuple[Rule, ...], ...]
"""Groups of rules that many constraints have."""

EMPTY = Seq(())
DISTINCT = Distinct()
NOTHING = Alt(())
ANY_CHAR = Chars(ANY)
ANYTHING = Repeat(ANY_CHAR, 0, UNBOUNDED)


def parts_of(expr: Expr) -> tuple[Expr, ...]:
    """Return what a Seq, an Alt or a Repeat is made of. Anything else has no parts."""
    if isinstance(expr, Seq):
        return expr.parts
    if isinstance(expr, Alt):
        return expr.options
    return (expr.body,) if isinstance(expr, Repeat) else ()


def lengths(root: Expr) -> tuple[int, int]:
    """Return bounds on the number of characters in an expression's strings. It does not look into rules."""

    @cache
    def visit(expr: Expr) -> tuple[int, int]:
        if isinstance(expr, (Text, Chars)):
            return (len(expr.text),) * 2 if isinstance(expr, Text) else (1, 1)
        if not (parts := parts_of(expr)):
            return (0, 0) if isinstance(expr, Seq) else (0, UNBOUNDED)
        shortest, longest = zip(*map(visit, parts))
        if isinstance(expr, Alt):
            return min(shortest), max(longest)
        least, most = (expr.least, expr.most) if isinstance(expr, Repeat) else (1, 1)
        return min(sum(shortest) * least, UNBOUNDED), min(sum(longest) * most, UNBOUNDED)

    return visit(root)


def seq(*parts: Expr) -> Expr:
    """Return a Seq, or its only part."""
    kept = tuple([part for part in parts if part is not EMPTY]) if EMPTY in parts else parts
    return EMPTY if not kept else kept[0] if len(kept) == 1 else Seq(kept)


def alt(*options: Expr) -> Expr:
    """Return an Alt, or its only option."""
    return NOTHING if not options else options[0] if len(options) == 1 else Alt(options)


def merged_alt(*options: Expr) -> Expr:
    """Return the same with its single characters as one set, which a repeat can read as a run."""
    single = [each for each in options if isinstance(each, Chars) or (isinstance(each, Text) and len(each.text) == 1)]
    if len(single) < 2:
        return alt(*options)
    merged = Chars(union(*(each.chars if isinstance(each, Chars) else of(each.text) for each in single)))
    taken = set(single)
    return alt(merged, *(each for each in options if each not in taken))


def repeat(body: Expr, least: int, most: int = UNBOUNDED) -> Expr:
    """Return a Repeat, or something simpler that means the same."""
    if least >= UNBOUNDED:
        raise ConstraintError(f"a repeat count of {least:,} is too large: the limit is {UNBOUNDED - 1:,}")
    if least > most:
        return NOTHING
    if most == 0:
        return EMPTY
    # Nested counts are ambiguous. Where the totals that they allow have no gap, they are one count.
    if isinstance(body, Repeat) and (least == most or (least + 1) * body.least <= least * body.most + 1):
        return repeat(body.body, least * body.least, most * body.most)
    return body if least == most == 1 else Repeat(body, least, min(most, UNBOUNDED))


def optional(body: Expr) -> Expr:
    """Return the body or nothing."""
    return Repeat(body, 0, 1)
