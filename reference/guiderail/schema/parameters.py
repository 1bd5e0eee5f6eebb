"""A tool's arguments in the notations that are not JSON: one parameter after another, with strings as they are."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

from ..limits import UNBOUNDED, ConstraintError
from ..syntax import dfa as automata
from ..syntax.determinize import Nfa
from ..syntax.dfa import Dfa
from ..syntax.expr import EMPTY, Automaton, Expr, JsonValue, OtherKey, Rule, Text, alt, optional, repeat, seq
from ..syntax.markers import Escapes, Markers, markers_of
from ..syntax.regex import read_regex
from . import strings
from .any_order import AnyOrderWriter
from .keys import Case, Rivals
from .objects import ObjectWriter
from .punctuation import Punctuation
from .shapes import EVERYTHING, KINDS, TRUE, Members, Objects, Shape, Strings, Term
from .writer import Writer


class Notation(NamedTuple):
    """A parameter is `opening`, its key, `between`, its value and `closing`."""

    opening: str
    between: str
    """`{kind}` is the value's JSON type, `{string}` whether that is a string, and `{gap}` any layout."""
    closing: str
    line_feeds: bool = False
    """A line feed may stand on each side of the value."""


NOTATIONS = {
    "qwen_xml": Notation("<parameter=", ">", "</parameter>", line_feeds=True),
    "minimax_xml": Notation('<parameter name="', '">', "</parameter>"),
    "deepseek_xml": Notation('<｜DSML｜parameter name="', '" string="{string}">', "</｜DSML｜parameter>"),
    "deepseek_v4_1_xml": Notation('<｜DSML｜ parameter name="', '" string="{string}">', "</｜DSML｜ parameter>"),
    "glm_xml": Notation("<arg_key>", "</arg_key>{gap}<arg_value>", "</arg_value>"),
    "kimi_k3_xml": Notation('<|open|>argument key="', '" type="{kind}"<|sep|>', "<|close|>argument<|sep|>"),
}
_NAME = r"[A-Za-z_][A-Za-z0-9_.-]*"
_TRIMMED = r"(?s)(\S(.*\S)?)?"
_LOOK_ALIKES = {
    "number": r"\s*[-+]?[\d_.]+([eE][-+]?[\d_]+)?\s*",
    "boolean": r"(?i)\s*(true|false|0|1)\s*",
    "array": r"(?s)\s*\[.*",
    "object": r"(?s)\s*\{.*",
}
"""The strings that a parser may take for a value of another type, if the schema has that type too."""
_LINE_FEED = optional(Text("\n"))
_regex = cache(read_regex)


@cache
def _dfa(pattern: str) -> Dfa:
    return Nfa(_regex(pattern)).dfa()


@lru_cache(maxsize=256)
def _raw_string(shape: Strings, unlike: tuple[str, ...], markers: Markers, line_feeds: bool) -> Rule:
    """Parsers trim a value. So one that has any condition on it neither starts nor ends with white space."""
    is_free = shape == EVERYTHING["string"]
    dfa, least, most = strings.counted_language(shape)
    wanted = [dfa] if is_free or shape.only is not None else [dfa, _dfa(_TRIMMED)]
    dfa = automata.combine(wanted, [_dfa(_LOOK_ALIKES[kind]) for kind in unlike])
    edge = _LINE_FEED if line_feeds and not is_free else EMPTY
    return Rule(seq(edge, Automaton(markers.kept_out_of(dfa, Escapes.NOWHERE), least, most), edge))


def _is_all_or_none(shapes: tuple[Shape, ...], kind: str) -> bool:
    return all((shape.bare() if isinstance(shape, Objects) else shape) == EVERYTHING[kind] for shape in shapes)


class _Layout(Punctuation):
    """No braces, commas or quotes: only a gap around each parameter."""

    def __init__(self, indent: int | None) -> None:
        super().__init__(indent)
        gap = Rule(self.gap)
        self.object_start, self.before_key, self.object_end = EMPTY, (gap, gap), (gap, gap)

    def more_members(self, member: Expr, written: int, least: int, most: int) -> Expr:
        further = most if most == UNBOUNDED else most - written
        return seq(repeat(seq(self.gap, member), max(least - written, 0), further), self.gap)


class Parameters:
    """Writes the objects of formulas in one notation. What is inside a parameter's array or object is JSON."""

    def __init__(self, notation: Notation, writer: Writer, literal: Callable[[str], Expr]) -> None:
        """`literal` gives the expression of a fixed text, which may name special tokens."""
        self.notation, self.writer, self.literal = notation, writer, literal
        self.layout = _Layout(writer.punctuation.indent)
        self._markers = markers_of(writer.punctuation.markers.words, loose=True)
        self._arguments: dict[tuple[Term, Rivals, bool], Rule] = {}

    def texts(self, term: Term) -> Expr:
        """Return the expression of a formula's objects."""
        kind = _InOrder if self.writer.style.key_order == "schema" else _InAnyOrder
        return alt(*(kind(self, case).texts() for case in self.writer.keys.objects(term)))

    def _between(self, kind: str) -> str:
        text = self.notation.between[1:].replace("{kind}", kind)
        return text.replace("{string}", str(kind == "string").lower())

    def _value(self, term: Term, rivals: Rivals, kinds: list[str]) -> Expr:
        algebra, edge = self.writer.algebra, _LINE_FEED if self.notation.line_feeds else EMPTY
        options: list[Expr] = []
        if "string" in kinds:
            unlike = tuple(kind for kind in _LOOK_ALIKES if not _is_all_or_none(algebra.cases(term, kind), kind))
            shapes = algebra.cases(term, "string")
            options += (_raw_string(shape, unlike, self._markers, self.notation.line_feeds) for shape in shapes)
        if others := {kind: algebra.cases(term, kind) for kind in kinds if kind != "string"}:
            options.append(
                seq(edge, JsonValue(self.writer.value(algebra.terms.only(others, term.where), rivals)), edge)
            )
        return alt(*options)

    def argument(self, term: Term, rivals: Rivals, is_named: bool) -> Rule:
        """Return the rule of a parameter, from after the one character that ends its key."""
        if (term, rivals, is_named) not in self._arguments:
            kinds = [kind for kind in KINDS if self.writer.algebra.cases(term, kind)]
            if self._between("string") == self._between("null") and (term is TRUE or not is_named):
                kinds = ["string"]  # with no type in the text or in `properties`, a parser returns a string
            alike: dict[str, list[str]] = {}
            for kind in kinds:
                alike.setdefault(self._between(kind), []).append(kind)
            options = (seq(self._laid_out(between), self._value(term, rivals, own)) for between, own in alike.items())
            self._arguments[term, rivals, is_named] = Rule(seq(alt(*options), self.literal(self.notation.closing)))
        return self._arguments[term, rivals, is_named]

    def _laid_out(self, text: str) -> Expr:
        before, has_gap, after = text.partition("{gap}")
        return seq(self.literal(before), self.layout.gap if has_gap else EMPTY, self.literal(after))


class _InOrder(ObjectWriter):
    """One object shape. A key that the schema does not name may come twice, and then a parser keeps the last."""

    def __init__(self, parameters: Parameters, case: Case) -> None:
        super().__init__(parameters.writer, case)
        self._parameters, self._marks = parameters, parameters.layout
        self._opening, self._key_end = parameters.literal(parameters.notation.opening), parameters.notation.between[0]
        if self._classes and (case.shape.some or case.shape.least > len(self._required)):
            raise ConstraintError(
                "outside JSON, `minProperties` and a negation are not supported beside keys that `properties` lacks"
            )

    def _named_member(self, position: int, met: tuple[Members, ...]) -> Expr:
        name = self._names[position]
        if self._key_end in name or name != name.strip():
            raise ConstraintError(f"the key {name!r} cannot be written after {self._parameters.notation.opening!r}")
        term, rivals = self._named_term(position, met)
        return seq(self._opening, Text(name + self._key_end), self._parameters.argument(term, rivals, True))

    def _named_value(self, position: int, met: tuple[Members, ...]) -> Expr:
        return self._named_member(position, met)

    def _key(self, shape: Strings) -> Expr:
        if shape == Strings(never=shape.never):
            return OtherKey(tuple(sorted(shape.never)), _regex(_NAME), self._key_end)
        dfa = automata.combine([strings.language(shape), _dfa(_NAME)])
        return seq(Automaton(dfa, shape.least, shape.most), Text(self._key_end))

    def _other_member(self, met: tuple[Members, ...]) -> Expr:
        options = (
            seq(
                alt(*map(self._key, self._algebra.cases(each.keys, "string"))),
                self._parameters.argument(each.values, self._case.other_rivals, False),
            )
            for each in self._classes
        )
        return seq(self._opening, alt(*options))


class _InAnyOrder(_InOrder, AnyOrderWriter):
    """The same, with keys in any order but for those that wait."""
