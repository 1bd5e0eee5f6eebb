"""The mask of an answer that may call tools."""

from __future__ import annotations

from functools import cache, lru_cache

from ..engine.layout import KEYS_FIXED
from ..limits import ConstraintError, spend
from ..schema.algebra import Algebra
from ..schema.document import Document, schema_text
from ..schema.literals import LiteralMembers, LiteralWriter
from ..schema.members import MemberWriter
from ..schema.parameters import Notation
from ..schema.punctuation import MAX_INDENT
from ..schema.reader import Reader
from ..schema.shapes import Objects, Term
from ..schema.style import Style
from ..schema.terms import Terms
from ..schema.writer import Writer, common_writer
from ..syntax import dfa as automata
from ..syntax.determinize import Nfa
from ..syntax.expr import EMPTY, Automaton, Expr, JsonValue, Rule, SharedRules, Text, alt, optional, repeat, seq
from ..syntax.markers import NO_MARKERS, markers_of
from ..syntax.regex import read_regex
from . import frames
from .bare_values import GAP, WIDE_GAP, BareParameters, QuotedMembers, frame
from .frames import ANY_NAME
from .offer import Offer, Tool
from .syntax import JSON, Syntax
from .types import types_of

_LEAD = Rule(read_regex(r"\n{0,2} ?"))
_REASONING = markers_of(("<think>", "</think>"))
"""A reasoning parser sees the text first. A strict tool's JSON strings hold its markers only with an escape."""


class _Arguments:
    """The arguments of an offer's tools, which share their formulas and their rules."""

    def __init__(self, style: Style) -> None:
        self._algebra, self._strict_style = Algebra(Terms()), style
        self.writers: list[Writer] = []
        self._json, self._literals = cache(self._new_json), cache(self._new_literals)
        self._members, self.of = cache(self._new_members), cache(self._texts)

    def _style(self, is_strict: bool) -> Style:
        return self._strict_style if is_strict else Style(self._strict_style.compact, "any", "any")

    def _new_json(self, is_strict: bool) -> Writer:
        style, markers = self._style(is_strict), _REASONING if is_strict else NO_MARKERS
        self.writers.append(
            common_writer(None if style.compact else MAX_INDENT, markers).successor(self._algebra, style)
        )
        return self.writers[-1]

    def _new_literals(self, is_strict: bool, quote: str) -> LiteralWriter:
        return LiteralWriter(self._json(is_strict), quote)

    def _new_members(self, syntax: Syntax, is_strict: bool) -> MemberWriter:
        if isinstance(own := syntax.arguments, Notation):
            return BareParameters(syntax, self._literals(is_strict, ""), not is_strict)
        if own.quotes_all:
            return QuotedMembers(self._literals(is_strict, own.quote), self._literals(is_strict, ""))
        return LiteralMembers(self._literals(is_strict, own.quote), own.brackets)

    def _term(self, text: str, is_strict: bool) -> Term:
        terms = self._algebra.terms
        root = Reader(Document(schema_text(text)), terms, self._style(is_strict).extra_keys).root()
        return terms.all_of(root, terms.only({"object": (Objects(),)}))

    def _texts(self, text: str, is_strict: bool, syntax: Syntax) -> Rule:
        term = self._term(text, is_strict)
        if syntax.arguments == JSON:
            body: Expr = JsonValue(self._json(is_strict).value(term))
            self._json(is_strict).finish()
        else:
            if is_strict and syntax.hides_types and (in_doubt := types_of(text).in_doubt):
                raise ConstraintError(
                    f"the type of {in_doubt[0]!r} can't be told, since it is a string in one case of its schema "
                    "and not in another"
                )
            body = (members := self._members(syntax, is_strict)).texts(term)
            members.writer.finish()
            self._literals(is_strict, "").finish()
        return Rule(body, if_empty=f"no arguments can satisfy the schema {text[:80]}")


@lru_cache(maxsize=256)
def _around_name(text: str) -> list[Expr]:
    """Return what stands before, between and after the names in a frame. All tools share it."""
    return [Rule(read_regex(f"(?a){part}")) for part in frames.pattern(text, frames.MASKED_GAP, name="\0").split("\0")]


def _call(syntax: Syntax, tools: tuple[Tool, ...], arguments: _Arguments) -> Rule:
    is_bare = isinstance(syntax.arguments, Notation)
    gap, notation = EMPTY if is_bare else GAP, Syntax("", syntax.tail if is_bare else "", syntax.arguments)
    forms = []
    for head, tail in syntax.forms:
        (start, *heads), (*tails, end), options = _around_name(head), _around_name(tail), []
        for tool in tools:
            spend(10)
            try:
                own = arguments.of(tool.schema, tool.is_strict, notation)
            except ConstraintError as error:
                raise ConstraintError(f"in the tool {tool.name!r}: {error}") from None
            before = (part for around in heads for part in (Text(tool.name), around))
            after = (part for around in tails for part in (around, Text(tool.name)))
            options.append(seq(*before, gap, own, gap, *after))
        forms.append(seq(start, alt(*options), end))
    return Rule(alt(*forms))


def _run(syntax: Syntax, offer: Offer, arguments: _Arguments) -> Expr:
    call = _call(syntax, offer.tools, arguments)
    separator = optional(seq(frame(syntax.separator), GAP)) if syntax.separator else EMPTY
    more = EMPTY if offer.is_single else repeat(seq(WIDE_GAP, separator, call), 0)
    opening = seq(frame(syntax.opening), GAP) if syntax.opening else EMPTY
    return seq(opening, call, more, seq(WIDE_GAP, frame(syntax.closing)) if syntax.closing else EMPTY)


@lru_cache(maxsize=64)
def _text_without(patterns: tuple[str, ...]) -> Rule:
    holding = Nfa(read_regex(f"(?sa).*(?:{'|'.join(patterns)}).*")).dfa()
    return Rule(Automaton(automata.combine([], [holding])))


def _free_text(offer: Offer, *, is_after_a_call: bool = False, end: str = "") -> Rule:
    """Return the texts in which no call begins, and which do not hold `end`."""
    names = f"(?:{'|'.join(sorted(frames.literal(tool.name) for tool in offer.tools))})"
    further = filter(None, (syntax.after_a_call for syntax in offer.syntaxes if is_after_a_call))
    starts = {syntax.trigger(names) for syntax in (*offer.syntaxes, *further)}
    return _text_without(tuple(sorted(filter(None, {*starts, frames.literal(end)}))))


def _only_calls_or(offer: Offer, run: Expr, answer: Expr | None) -> Expr:
    """Return calls with no text beside them, or else an answer."""
    asides = [frame(aside, name=ANY_NAME) for aside in dict.fromkeys(it for own in offer.syntaxes for it in own.asides)]
    thoughts = [
        seq(frame(start), _free_text(offer, end=end), Text(end))
        for start, end in dict.fromkeys(syntax.thought for syntax in offer.syntaxes if syntax.thought)
    ]
    lead = Rule(repeat(seq(_LEAD, alt(*asides, *thoughts)), 0)) if asides else EMPTY
    between = Rule(seq(lead, _LEAD))
    calls = seq(between, run, between, EMPTY if offer.is_single else repeat(seq(run, between), 0))
    return alt(calls, seq(lead, answer, repeat(alt(*asides), 0) if asides else EMPTY)) if answer else calls


def read_calls(offer: Offer, style: Style, answer: tuple[Expr, int] | None) -> tuple[Expr, int, SharedRules]:
    """Return the expression of what an offer allows, how to check its keys, and the rules that it shares with others.

    `answer` is the expression of the offer's own, and how to check its keys.
    """
    arguments = _Arguments(style._replace(key_order="any") if any(it.sorts_keys for it in offer.syntaxes) else style)
    run = Rule(alt(*(_run(syntax, offer, arguments) for syntax in offer.syntaxes)))
    if offer.is_forced or answer:
        whole = _only_calls_or(offer, run, answer[0] if answer else None)
    else:
        later = seq(run, _free_text(offer, is_after_a_call=True))
        whole = seq(_free_text(offer), optional(later) if offer.is_single else repeat(later, 0))
    key_check = max(
        answer[1] if answer else KEYS_FIXED, *(writer.key_check for writer in arguments.writers), KEYS_FIXED
    )
    return whole, key_check, arguments.writers[0].shared_rules() if arguments.writers else ()
