"""Turn a schema's formula into the expression of the JSON texts that satisfy it."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple, Union

from ..engine.layout import KEYS_FIXED, KEYS_OPEN
from ..limits import ConstraintError, spend
from ..syntax.expr import NOTHING, Expr, OneOf, Rule, SharedRules, alt
from ..syntax.markers import NO_MARKERS, Markers
from .algebra import Algebra
from .any_order import AnyOrderWriter
from .arrays import ArrayWriter
from .document import Document
from .keys import Case, Keys, Rivals
from .numbers import number_texts
from .objects import ObjectWriter
from .punctuation import MAX_INDENT, Punctuation
from .reader import Reader
from .shapes import SCALAR_KINDS, TRUE, Arrays, Literals, Numbers, Objects, Strings, Term
from .strings import string_texts
from .style import ExtraKeys, Style
from .terms import Terms


class Items(NamedTuple):
    """An array shape as it is written."""

    shape: Arrays
    rivals: Rivals = ()


Written = Union[Literals, Numbers, Strings, Items, Case]
_MOST_SHARED_FORMATS = 3
_FREE_CONTAINERS = frozenset((("array", Items(Arrays())), ("object", Case(Objects()))))


class Writer:
    """Gives each formula one rule, so that recursion in the schema is recursion in the grammar."""

    def __init__(self, algebra: Algebra, punctuation: Punctuation, style: Style, canonical: bool = False) -> None:
        self.algebra, self.punctuation, self.style = algebra, punctuation, style
        self.keys = Keys(algebra, style)
        self.key_check = KEYS_FIXED
        self._formats: dict[Strings, Rule] = {}
        self._inherited: tuple[Rule, ...] = ()
        self._is_canonical = canonical
        self._canonical: dict[ExtraKeys, Writer] = {}
        self._rules: dict[tuple[Term, Rivals], Rule] = {}
        self._pending: list[tuple[Term, Rivals]] = []
        self._shapes: dict[tuple[str, Written], Expr] = {}

    def successor(self, algebra: Algebra, style: Style) -> Writer:
        """Return a writer for another schema that uses the rules which this one has finished."""
        writer = Writer(algebra, self.punctuation, style)
        writer._rules, writer._shapes = {(TRUE, ()): self._rules[TRUE, ()]}, self._shapes.copy()
        marks = self.punctuation
        scalars = [rule for (kind, _), rule in self._shapes.items() if kind in SCALAR_KINDS and isinstance(rule, Rule)]
        writer._inherited = (*scalars, marks.colon, *marks.before_key, *marks.object_end)
        return writer

    def shared_rules(self) -> SharedRules:
        """Return the rules that other schemas have too."""
        largest_first = sorted(self._formats, key=lambda shape: (-shape.patterns[0][0].size, id(self._formats[shape])))
        formats = [(self._formats[shape],) for shape in largest_first[:_MOST_SHARED_FORMATS]]
        free_value = [] if self.key_check == KEYS_FIXED else [(self._rules[TRUE, ()],)]
        return (self._inherited, *formats, *free_value)

    def canonical(self, extra_keys: ExtraKeys) -> Writer:
        """Return the writer for the items of an array under `uniqueItems`, which spells equal scalars alike."""
        if self._is_canonical and extra_keys == self.style.extra_keys:
            return self
        if extra_keys not in self._canonical:
            style = self.style._replace(extra_keys=extra_keys)
            self._canonical[extra_keys] = Writer(self.algebra, self.punctuation, style, canonical=True)
        return self._canonical[extra_keys]

    def require_key_check(self, level: int) -> None:
        """Note that some object needs the matcher to keep its keys distinct."""
        self.key_check = max(self.key_check, level)

    def value(self, term: Term, rivals: Rivals = ()) -> Rule:
        """Return the rule of a formula. `finish` writes its body."""
        if term is TRUE:
            self.require_key_check(KEYS_OPEN)
            rivals = ()
        rule = self._rules.get((term, rivals))
        if rule is None:
            rule = self._rules[term, rivals] = Rule(NOTHING)
            self._pending.append((term, rivals))
        return rule

    def finish(self) -> None:
        """Write the body of every rule."""
        while self._pending:
            term, rivals = key = self._pending.pop()
            cases = self._cases(term, rivals)
            if not _FREE_CONTAINERS.isdisjoint(cases):
                self.require_key_check(KEYS_OPEN)
            options = []
            for case in cases:
                if (texts := self._shapes.get(case)) is None:
                    try:
                        texts = self._shapes[case] = self._texts(case[1])
                    except ConstraintError as error:
                        raise ConstraintError(f"at {term.where or '#'}: {error}") from None
                options.append(texts)
            self._rules[key].body = alt(*options)
        for writer in self._canonical.values():
            writer.finish()
            self.require_key_check(writer.key_check)

    def _cases(self, term: Term, rivals: Rivals) -> list[tuple[str, Written]]:
        found: list[tuple[str, Written]] = [
            (kind, shape) for kind in SCALAR_KINDS for shape in self.algebra.cases(term, kind)
        ]
        if arrays := self.algebra.cases(term, "array"):
            of_items = self.keys.item_rivals(term, rivals)
            found += (("array", Items(shape, () if shape == Arrays() else of_items)) for shape in arrays)
        return found + [("object", case) for case in self.keys.objects(term, rivals)]

    def _texts(self, shape: Written) -> Expr:
        spend(20)
        if isinstance(shape, Literals):
            return OneOf(shape.texts)
        if isinstance(shape, Numbers):
            return Rule(number_texts(shape, self._is_canonical))
        if isinstance(shape, Strings):
            if len(shape.patterns) == 1 and shape.patterns[0][0].is_format and not (shape.only or shape.never):
                self._formats[shape] = _format_rule(shape, self._is_canonical, self.punctuation.markers)
            return self._formats.get(shape) or Rule(string_texts(shape, self._is_canonical, self.punctuation.markers))
        if isinstance(shape, Items):
            return Rule(ArrayWriter(self, *shape).texts())
        return Rule((ObjectWriter if self.style.key_order == "schema" else AnyOrderWriter)(self, shape).texts())


@lru_cache(maxsize=64)
def _format_rule(shape: Strings, canonical: bool, markers: Markers) -> Rule:
    return Rule(string_texts(shape, canonical, markers))


@lru_cache(maxsize=16)
def common_writer(indent: int | None, markers: Markers) -> Writer:
    """Return a writer that has written any value, and any integer. Nearly every schema needs some of their rules."""
    terms = Terms()
    writer = Writer(Algebra(terms), Punctuation(indent, markers), Style())
    writer.value(TRUE)
    writer.value(terms.only({"number": (Numbers(integer=True),)}))
    writer.finish()
    return writer


def read_schema(text: str, style: Style) -> tuple[Expr, int, SharedRules]:
    """Return the expression of a schema's instances, how to check their keys, and the rules that all schemas share."""
    terms = Terms()
    writer = common_writer(None if style.compact else MAX_INDENT, NO_MARKERS).successor(Algebra(terms), style)
    root = writer.value(Reader(Document(text), terms, style.extra_keys).root())
    writer.finish()
    return root, writer.key_check, writer.shared_rules()
