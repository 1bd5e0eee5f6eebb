"""guiderail's own keyword, which holds a string to a regex or a Lark grammar, as a custom tool's `format` does."""

from __future__ import annotations

from functools import cached_property, lru_cache
from typing import Any

from ..limits import ConstraintError, check_source
from ..syntax.determinize import Nfa
from ..syntax.expr import NOTHING, Alt, Automaton, Expr, Repeat, Rule, Seq
from ..syntax.lark_grammar import read_lark
from ..syntax.markers import Escapes, Markers
from ..syntax.regex import RegexReader, whole
from .patterns import Pattern, Reading
from .shapes import Strings

KEYWORD = "x-guiderail-grammar"


def _parts(expr: Expr) -> tuple[Expr, ...]:
    if isinstance(expr, (Rule, Repeat)):
        return (expr.body,)
    return expr.parts if isinstance(expr, Seq) else expr.options if isinstance(expr, Alt) else ()


def _rebuilt(expr: Expr, parts: list[Expr]) -> Expr:
    """Return an expression with other parts. A rule becomes its body."""
    if isinstance(expr, Repeat):
        return Repeat(parts[0], expr.least, expr.most)
    if isinstance(expr, (Seq, Alt)):
        return type(expr)(tuple(parts))
    return parts[0] if parts else expr


class _Language(Reading):
    """The one reading of a grammar. It has an automaton unless it is recursive."""

    def __init__(self, expr: Expr) -> None:
        self.expr = expr
        self._flat: dict[Expr, Expr | None] = {}
        self.is_regular = self._without_rules(expr) is not None

    def _without_rules(self, expr: Expr) -> Expr | None:
        """Return an equal expression that `Nfa` can read, if there is one."""
        if expr not in self._flat:
            self._flat[expr] = None  # for a rule that leads back to itself
            parts = list(filter(None, map(self._without_rules, _parts(expr))))
            if len(parts) == len(_parts(expr)) and not isinstance(expr, Automaton):
                self._flat[expr] = _rebuilt(expr, parts)
        return self._flat[expr]

    @cached_property
    def nfa(self) -> Nfa:
        """The unrolled expression."""
        if (flat := self._flat[self.expr]) is None:
            raise ConstraintError(
                "it is recursive or has a lazy or lookaround terminal, which is supported only for a JSON string "
                "with no other condition"
            )
        return Nfa(flat)

    def unmarked(self, markers: Markers) -> Expr:
        """Return the JSON string's characters, with markers kept out of each part that is not recursive."""
        done: dict[Expr, Rule] = {}

        def visit(expr: Expr) -> Rule:
            if expr not in done:
                rule = done[expr] = Rule(NOTHING)
                flat = self._flat[expr]
                dfa = expr.dfa if isinstance(expr, Automaton) else flat and Nfa(flat).dfa()
                if dfa:
                    rule.body = Automaton(markers.kept_out_of(dfa, Escapes.ANYWHERE))
                else:
                    rule.body = _rebuilt(expr, list(map(visit, _parts(expr))))
            return done[expr]

        return visit(self.expr)


class _Grammar(Pattern):
    """A pattern on which validators cannot disagree."""

    def __init__(self, label: str, expr: Expr) -> None:
        self.label, self.is_format, self.word = label, False, ""
        self.narrow = self.wide = _Language(expr)


@lru_cache(maxsize=32)
def _read(syntax: str, source: str) -> Pattern:
    expr = Rule(read_lark(source)) if syntax == "lark" else whole(RegexReader().read(source))
    return _Grammar(f"the {syntax} grammar {source[:80]!r}", expr)


def read_grammar(given: dict[str, Any]) -> Pattern:
    """Return the pattern of the keyword's value: a `syntax`, which is `regex` or `lark`, and a `definition`."""
    if given.get("syntax") not in ("regex", "lark"):
        raise ConstraintError("its `syntax` must be `regex` or `lark`")
    return _read(given["syntax"], check_source(given.get("definition"), "grammar"))


def recursive_text(shape: Strings, markers: Markers) -> Expr | None:
    """Return the characters of a shape that is a recursive grammar and nothing else, without the markers."""
    for pattern, _ in shape.patterns:
        reading, is_alone = pattern.narrow, shape == Strings(patterns=((pattern, True),))
        if isinstance(reading, _Language) and not reading.is_regular and is_alone:
            return reading.unmarked(markers)
    return None
