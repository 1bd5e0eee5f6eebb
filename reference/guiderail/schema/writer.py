"""Turn a schema's formula into the expression of the JSON texts that satisfy it."""

from __future__ import annotations

from functools import lru_cache

from ..engine.layout import KEYS_FIXED, KEYS_OPEN
from ..limits import ConstraintError, check_time
from ..syntax.expr import NOTHING, Expr, Rule, Text, alt
from ..syntax.markers import NO_MARKERS, Markers
from .algebra import Algebra
from .any_order import AnyOrderWriter
from .arrays import ArrayWriter
from .document import Document
from .numbers import number_texts
from .objects import ObjectWriter
from .punctuation import MAX_INDENT, Punctuation
from .reader import Reader
from .shapes import EVERYTHING, KINDS, Arrays, Literals, Numbers, Shape, Strings
from .strings import string_texts
from .style import Style
from .terms import TRUE, Term, Terms

_FREE_CONTAINERS = frozenset((kind, EVERYTHING[kind]) for kind in ("array", "object"))


class Writer:
    """Gives each formula one rule, so that recursion in the schema is recursion in the grammar."""

    def __init__(self, algebra: Algebra, punctuation: Punctuation, any_order: bool, canonical: bool = False) -> None:
        self.algebra = algebra
        self.punctuation = punctuation
        self.key_check = KEYS_FIXED
        self._formats: dict[Strings, Rule] = {}
        self._inherited: tuple[Rule, ...] = ()
        self.any_order, self._is_canonical = any_order, canonical
        self._canonical: Writer | None = None
        self._rules: dict[Term, Rule] = {}
        self._pending: list[Term] = []
        self._shapes: dict[tuple[str, Shape], Expr] = {}

    def successor(self, algebra: Algebra, any_order: bool) -> Writer:
        """Return a writer for another schema that uses the rules which this one has finished."""
        writer = Writer(algebra, self.punctuation, any_order)
        writer._rules, writer._shapes = {TRUE: self._rules[TRUE]}, self._shapes.copy()
        marks = self.punctuation
        writer._inherited = (*self._rules.values(), marks.colon, *marks.before_key, *marks.object_end)
        return writer

    def shared_rules(self) -> tuple[Rule, ...]:
        """Return the rules that other schemas have too."""
        return (*self._inherited, *sorted(self._formats.values(), key=id))

    def canonical(self) -> Writer:
        """Return the writer for the items of an array under `uniqueItems`, which spells equal scalars alike."""
        if self._canonical is None and not self._is_canonical:
            self._canonical = Writer(self.algebra, self.punctuation, self.any_order, canonical=True)
        return self._canonical or self

    def require_key_check(self, level: int) -> None:
        """Note that some object needs the matcher to keep its keys distinct."""
        self.key_check = max(self.key_check, level)

    def value(self, term: Term) -> Rule:
        """Return the rule of a formula. `finish` writes its body."""
        if term is TRUE:
            self.require_key_check(KEYS_OPEN)
        if term not in self._rules:
            self._rules[term] = Rule(NOTHING)
            self._pending.append(term)
        return self._rules[term]

    def finish(self) -> None:
        """Write the body of every rule."""
        while self._pending:
            term = self._pending.pop()
            cases = [(kind, shape) for kind in KINDS for shape in self.algebra.cases(term, kind)]
            if not _FREE_CONTAINERS.isdisjoint(cases):
                self.require_key_check(KEYS_OPEN)
            for case in cases:
                if case not in self._shapes:
                    try:
                        self._shapes[case] = self._texts(case[1])
                    except ConstraintError as error:
                        raise ConstraintError(f"at {term.where or '#'}: {error}") from None
            self._rules[term].body = alt(*(self._shapes[case] for case in cases))
        if self._canonical:
            self._canonical.finish()
            self.require_key_check(self._canonical.key_check)

    def _texts(self, shape: Shape) -> Expr:
        check_time()
        if isinstance(shape, Literals):
            return alt(*map(Text, shape.texts))
        if isinstance(shape, Numbers):
            return Rule(number_texts(shape, self._is_canonical))
        if isinstance(shape, Strings):
            if len(shape.patterns) == 1 and shape.patterns[0][0].is_format and not (shape.only or shape.never):
                self._formats[shape] = _format_rule(shape, self._is_canonical, self.punctuation.markers)
            return self._formats.get(shape) or Rule(string_texts(shape, self._is_canonical, self.punctuation.markers))
        if isinstance(shape, Arrays):
            return Rule(ArrayWriter(self, shape).texts())
        return Rule((AnyOrderWriter if self.any_order else ObjectWriter)(self, shape).texts())


@lru_cache(maxsize=64)
def _format_rule(shape: Strings, canonical: bool, markers: Markers) -> Rule:
    return Rule(string_texts(shape, canonical, markers))


@lru_cache(maxsize=16)
def common_writer(indent: int | None, markers: Markers) -> Writer:
    """Return a writer that has written any value, and any integer. Nearly every schema needs some of their rules."""
    terms = Terms()
    writer = Writer(Algebra(terms), Punctuation(indent, markers), any_order=False)
    writer.value(TRUE)
    writer.value(terms.only({"number": (Numbers(integer=True),)}))
    writer.finish()
    return writer


def read_schema(text: str, style: Style) -> tuple[Expr, int, tuple[Rule, ...]]:
    """Return the expression of a schema's instances, how to check their keys, and the rules that all schemas share."""
    terms = Terms()
    writer = common_writer(None if style.compact else MAX_INDENT, NO_MARKERS).successor(
        Algebra(terms), style.key_order == "any"
    )
    root = writer.value(Reader(Document(text), terms).root())
    writer.finish()
    return root, writer.key_check, writer.shared_rules()
