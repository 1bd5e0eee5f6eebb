"""The mask of the values that have no quotes of their own, and end where `arguments` finds their end."""

from __future__ import annotations

from functools import cache, lru_cache

from ..schema.keys import Rivals
from ..schema.literals import LiteralMembers, LiteralWriter
from ..schema.members import MemberWriter, regex_dfa, regex_expr, unnamed_key
from ..schema.parameters import CDATA, Layout, Notation, bare_key, bare_language, look_alikes
from ..schema.shapes import EVERYTHING, KINDS, Strings, Term
from ..syntax import dfa as automata
from ..syntax.expr import EMPTY, Automaton, Expr, Rule, Text, alt, optional, seq
from . import frames
from .frames import ENDLESS_GAP, MASKED_GAP
from .syntax import Syntax

GAP = Rule(regex_expr(MASKED_GAP))
WIDE_GAP = Rule(regex_expr(r"[ \t\r\n]{0,32}"))
"""What may follow a call. Some templates leave their own indentation there."""
_LINE_FEED = Text("\n")
_STATED = {
    True: {"string": "true", "kind": "(?:string|str)"},
    False: {"string": "false", "kind": r"(?:number|integer|boolean|null|array|object|any)(?:[\[|][\w\[\]|]{1,60})?"},
}


@lru_cache(maxsize=1024)
def frame(text: str, **slots: str) -> Expr:
    """Return the expression of a frame."""
    return Rule(regex_expr("(?a)" + frames.pattern(text, MASKED_GAP, **slots))) if text else EMPTY


@lru_cache(maxsize=256)
def _string(shape: Strings, unlike: tuple[str, ...], banned: str, is_trimmed: bool = False) -> Rule:
    dfa, least, most = bare_language(shape, unlike, is_trimmed)
    return Rule(Automaton(automata.combine([dfa], [regex_dfa(f"(?s){banned}")]), least, most))


def _strings(writer: LiteralWriter, term: Term, banned: str, line_feeds: bool = False) -> Expr:
    """Return a formula's strings that match no `banned` regex. With `line_feeds`, one on each side is no part."""
    unlike, edge, options = look_alikes(writer, term), optional(_LINE_FEED), list[Expr]()
    for shape in writer.algebra.cases(term, "string"):
        whole = _string(shape, unlike, banned)
        if line_feeds and shape != EVERYTHING["string"]:
            options += (seq(_LINE_FEED, whole, _LINE_FEED), seq(edge, _string(shape, unlike, banned, True), edge))
        else:
            options.append(whole)
    return alt(*options)


def _others(writer: LiteralWriter, term: Term, rivals: Rivals) -> Expr:
    """Return a formula's values that are not strings."""
    shapes = {kind: own for kind in KINDS if kind != "string" and (own := writer.algebra.cases(term, kind))}
    return writer.value(writer.algebra.terms.only(shapes, term.where), rivals) if shapes else alt()


def _is_any_string(writer: LiteralWriter, term: Term) -> bool:
    return EVERYTHING["string"] in writer.algebra.cases(term, "string") and not look_alikes(writer, term)


class QuotedMembers(LiteralMembers):
    """Members whose values, of any type, may stand between the markers that are meant for strings."""

    def __init__(self, writer: LiteralWriter, inner: LiteralWriter) -> None:
        super().__init__(writer)
        self._own, self._inner = writer, inner

    def argument(self, term: Term, rivals: Rivals, is_named: bool) -> Expr:
        """Return a value, between the markers or as a literal."""
        quote = self._own.quote
        text = _strings(self._inner, term, f".*{frames.literal(quote)}.*")
        quoted = seq(Text(quote), alt(text, _others(self._inner, term, rivals)), Text(quote))
        return alt(quoted, _others(self._own, term, rivals))


class BareParameters(MemberWriter):
    """One parameter after another. With `is_lenient`, a line feed may do for a closing marker."""

    def __init__(self, syntax: Syntax, writer: LiteralWriter, is_lenient: bool) -> None:
        super().__init__(writer, Layout(writer.punctuation.indent, seq(optional(_LINE_FEED), GAP)))
        notation = syntax.arguments
        assert isinstance(notation, Notation)
        self._notation, self._literals, self._opening = notation, writer, frame(notation.opening)
        self._closing: Expr = Text(notation.closing)
        if is_lenient and notation.line_feeds:
            self._closing = alt(self._closing, _LINE_FEED)
        ends = "|".join(end + after for end, after in syntax.ends_of_value(ENDLESS_GAP))
        self._banned = f".*(?:{ends}).*" + (f"|{frames.literal(CDATA[0])}.*" if notation.cdata else "")
        self._arguments = cache(self._argument)

    def named_key(self, name: str) -> Expr:
        """Return a parameter up to the one character that ends its key."""
        plain = [name] if '"' not in name and self._notation.key_of(name) == name else []
        return seq(self._opening, alt(*(bare_key(self._notation, it) for it in {*plain, self._notation.escaped(name)})))

    def other_key(self, shape: Strings) -> Expr:
        """Return the same for keys that the schema does not name."""
        end = self._notation.between[0]
        if shape == Strings(never=shape.never):
            shape = Strings(never=shape.never | set(map(self._notation.escaped, shape.never)))
        edge = rf"[^\s{frames.literal(end)}]"
        return seq(self._opening, unnamed_key(shape, rf"{edge}(?:[^\n{frames.literal(end)}]*{edge})?", end))

    def argument(self, term: Term, rivals: Rivals, is_named: bool) -> Expr:
        """Return the rest of a parameter."""
        return self._arguments(term, rivals)

    def _argument(self, term: Term, rivals: Rivals) -> Rule:
        notation, writer = self._notation, self._literals
        before_string, before_other = (frame(notation.between[1:], **_STATED[it]) for it in (True, False))
        text = _strings(writer, term, self._banned, notation.line_feeds)
        if notation.cdata:
            inside = _strings(writer, term, f".*{frames.literal(CDATA[1] + notation.closing)}.*")
            text = alt(text, seq(Text(CDATA[0]), inside, Text(CDATA[1])))
        options = [seq(before_string, text)]
        if notation.states_types or not _is_any_string(writer, term):
            options.append(seq(before_other, GAP, _others(writer, term, rivals), GAP))
        return Rule(seq(alt(*options), self._closing))
