"""A tool's arguments in the notations that are not JSON: one parameter after another, with strings as they are."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from ..limits import UNBOUNDED, ConstraintError
from ..syntax import dfa as automata
from ..syntax.dfa import Dfa
from ..syntax.expr import EMPTY, Automaton, Expr, JsonValue, Rule, Text, alt, optional, repeat, seq
from ..syntax.markers import Escapes, Markers, markers_of
from . import strings
from .keys import Rivals
from .members import MemberWriter, regex_dfa, unnamed_key
from .punctuation import Punctuation
from .shapes import EVERYTHING, KINDS, TRUE, Objects, Shape, Strings, Term
from .writer import Writer


class Notation(NamedTuple):
    """A parameter is `opening`, its key, `between`, its value and `closing`."""

    opening: str
    between: str
    """`{kind}` is the value's JSON type, `{string}` whether that is a string, and `{gap}` any layout."""
    closing: str
    line_feeds: bool = False
    """A line feed may stand on each side of the value."""
    cdata: bool = False
    """The value may stand in a CDATA section."""

    @property
    def states_types(self) -> bool:
        """Whether the text says which values are strings."""
        return "{string}" in self.between or "{kind}" in self.between

    def key_of(self, text: str) -> str:
        """Return the key that a text stands for. Between quotes, it may have XML's escapes."""
        return text.replace("&quot;", '"').replace("&amp;", "&") if self.between[0] == '"' else text

    def escaped(self, key: str) -> str:
        """Return a key with those escapes."""
        return key.replace("&", "&amp;").replace('"', "&quot;") if self.between[0] == '"' else key


CDATA = ("<![CDATA[", "]]>")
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


def bare_language(shape: Strings, unlike: tuple[str, ...], is_trimmed: bool) -> tuple[Dfa, int, int]:
    """Return a shape's strings that look like no value of the types in `unlike`, and the bounds on their length."""
    dfa, least, most = strings.counted_language(shape)
    wanted = [dfa, regex_dfa(_TRIMMED)] if is_trimmed else [dfa]
    return automata.combine(wanted, [regex_dfa(_LOOK_ALIKES[kind]) for kind in unlike]), least, most


@lru_cache(maxsize=256)
def _raw_string(shape: Strings, unlike: tuple[str, ...], markers: Markers, line_feeds: bool) -> Rule:
    """Parsers trim a value. So one that has any condition on it neither starts nor ends with white space."""
    is_free = shape == EVERYTHING["string"]
    dfa, least, most = bare_language(shape, unlike, not is_free and shape.only is None)
    edge = _LINE_FEED if line_feeds and not is_free else EMPTY
    return Rule(seq(edge, Automaton(markers.kept_out_of(dfa, Escapes.NOWHERE), least, most), edge))


def _is_all_or_none(shapes: tuple[Shape, ...], kind: str) -> bool:
    return all((shape.bare() if isinstance(shape, Objects) else shape) == EVERYTHING[kind] for shape in shapes)


def look_alikes(writer: Writer, term: Term) -> tuple[str, ...]:
    """Return the types of which a formula allows only some values, so that no string may pass for one."""
    return tuple(kind for kind in _LOOK_ALIKES if not _is_all_or_none(writer.algebra.cases(term, kind), kind))


def bare_key(notation: Notation, name: str) -> Text:
    """Return a key with the one character that ends it."""
    if notation.between[0] in name or "\n" in name or name != name.strip():
        raise ConstraintError(f"the key {name!r} cannot be written after {notation.opening!r}")
    return Text(name + notation.between[0])


class Layout(Punctuation):
    """No braces, commas or quotes: only a gap around each parameter."""

    def __init__(self, indent: int | None, wider: Expr | None = None) -> None:
        super().__init__(indent)
        self.gap = gap = Rule(wider or self.gap)
        self.object_start, self.before_key, self.object_end = EMPTY, (gap, gap), (gap, gap)

    def more_members(self, member: Expr, written: int, least: int, most: int) -> Expr:
        further = most if most == UNBOUNDED else most - written
        return seq(repeat(seq(self.gap, member), max(least - written, 0), further), self.gap)


class Parameters(MemberWriter):
    """Writes the objects of formulas in one notation. What is inside a parameter's array or object is JSON."""

    def __init__(self, notation: Notation, writer: Writer, literal: Callable[[str], Expr]) -> None:
        """`literal` gives the expression of a fixed text, which may name special tokens."""
        super().__init__(writer, Layout(writer.punctuation.indent))
        self.notation, self.literal, self._opening = notation, literal, literal(notation.opening)
        self._markers = markers_of(writer.punctuation.markers.words, loose=True)
        self._arguments: dict[tuple[Term, Rivals, bool], Rule] = {}

    def named_key(self, name: str) -> Expr:
        """Return a parameter up to the one character that ends its key."""
        return seq(self._opening, bare_key(self.notation, name))

    def other_key(self, shape: Strings) -> Expr:
        """Return the same for keys that the schema does not name."""
        return seq(self._opening, unnamed_key(shape, _NAME, self.notation.between[0]))

    def _between(self, kind: str) -> str:
        text = self.notation.between[1:].replace("{kind}", kind)
        return text.replace("{string}", str(kind == "string").lower())

    def _value(self, term: Term, rivals: Rivals, kinds: list[str]) -> Expr:
        algebra, edge = self.writer.algebra, _LINE_FEED if self.notation.line_feeds else EMPTY
        options: list[Expr] = []
        if "string" in kinds:
            unlike = look_alikes(self.writer, term)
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
            if not self.notation.states_types and (term is TRUE or not is_named):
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
