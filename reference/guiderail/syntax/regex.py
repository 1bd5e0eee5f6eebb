"""Read a regex with Python's own parser."""

from __future__ import annotations

import importlib
import re
import sys
import warnings
from itertools import groupby, starmap
from typing import Any

from ..limits import UNBOUNDED, ConstraintError, check_nesting, check_source, spend
from . import charset, classes
from .charset import CharSet
from .determinize import Nfa
from .expr import (
    ANY_CHAR,
    ANYTHING,
    EMPTY,
    Alt,
    Anchor,
    Automaton,
    Chars,
    Expr,
    Look,
    Repeat,
    Seq,
    Text,
    alt,
    parts_of,
    repeat,
    seq,
)

_parser: Any = importlib.import_module("re._parser" if sys.version_info >= (3, 11) else "sre_parse")

_REFUSED = {
    "GROUPREF": "a backreference",
    "GROUPREF_EXISTS": "a conditional group",
    "ATOMIC_GROUP": "an atomic group",
    "POSSESSIVE_REPEAT": "a possessive repeat",
}
_SHORTHANDS = {"DIGIT": "d", "SPACE": "s", "WORD": "w"}
_NEWLINE = charset.of("\n")
_PLAIN = frozenset(range(0x20, 0x7F)).difference(b'"\\/')
"""The characters that are written one way only, even in JSON, and so can be joined into a Text."""
_IGNORECASE, _ASCII, _UNICODE = int(re.I), int(re.A), int(re.U)  # arithmetic on an enum is slow


def _shorthand_letter(category: Any) -> str:
    letter = _SHORTHANDS[category.name.rpartition("_")[2]]
    return letter.upper() if "_NOT_" in category.name else letter


def _member_source(kind: str, value: Any) -> str:
    if kind == "CATEGORY":
        return "\\" + _shorthand_letter(value)
    return "-".join(f"\\U{end:08x}" for end in (value if kind == "RANGE" else (value,)))


class RegexReader:
    """Turns a pattern into an expression with the meaning that `re` gives it. Other dialects override the classes."""

    def __init__(self) -> None:
        self.saw_lazy = False
        self._depth = 0
        self._word: dict[CharSet, Chars] = {}

    def read(self, pattern: str, flags: int = 0) -> Expr:
        """Return the expression, which may hold assertions."""
        check_source(pattern, "regex")
        spend(10 + len(pattern))
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = _parser.parse(pattern, flags)
        except (re.error, OverflowError, ValueError) as error:
            raise ConstraintError(f"malformed regex: {error}") from None
        return self.sequence(tree, int(tree.state.flags))

    def sequence(self, items: Any, flags: int) -> Expr:
        """Translate a list of the parser's (operation, argument) pairs."""
        self._depth += 1
        check_nesting(self._depth, "the regex")
        spend(2 + 2 * len(items))
        parts: list[Expr] = []
        plain = () if flags & _IGNORECASE else _PLAIN
        for is_plain, group in groupby(items, lambda item: item[0] is _parser.LITERAL and item[1] in plain):
            run = list(group)
            if is_plain and len(run) > 1:
                parts.append(Text("".join([chr(code) for _, code in run])))
            else:
                parts += [self._item(operation.name, argument, flags) for operation, argument in run]
        self._depth -= 1
        return seq(*parts)

    def _item(self, operation: str, argument: Any, flags: int) -> Expr:
        if operation in ("LITERAL", "NOT_LITERAL"):
            return Chars(self._class([("LITERAL", argument)], operation == "NOT_LITERAL", flags))
        if operation == "IN":
            members = [(kind.name, value) for kind, value in argument]
            negated = members[0][0] == "NEGATE"
            return Chars(self._class(members[negated:], negated, flags))
        if operation == "ANY":
            return ANY_CHAR if flags & re.S else Chars(self.dot())
        if operation == "BRANCH":
            return alt(*(self.sequence(option, flags) for option in argument[1]))
        if operation == "SUBPATTERN":
            _, added, removed, body = argument
            return self.sequence(body, (flags & ~(_ASCII if added & _UNICODE else 0) | added) & ~removed)
        if operation in ("MAX_REPEAT", "MIN_REPEAT"):
            least, most, body = argument
            self.saw_lazy |= operation == "MIN_REPEAT" and least != most
            return self.repeat(body, flags, int(least), min(int(most), UNBOUNDED), operation == "MIN_REPEAT")
        if operation in ("ASSERT", "ASSERT_NOT"):
            direction, body = argument
            if direction < 0 and len(set(body.getwidth())) > 1:
                raise ConstraintError("malformed regex: look-behind requires fixed-width pattern")
            return self.look(body, flags, direction > 0, operation == "ASSERT")
        if operation == "AT":
            return self._anchor(str(argument), flags)
        if operation == "FAILURE":
            return alt()
        raise ConstraintError(f"{_REFUSED.get(operation, operation)} is not supported in a regex")

    def repeat(self, items: Any, flags: int, least: int, most: int, lazy: bool) -> Expr:
        """Translate a repeat. To a whole match, a lazy one is no different from a greedy one."""
        return repeat(self.sequence(items, flags), least, most)

    def look(self, body: Any, flags: int, ahead: bool, positive: bool) -> Expr:
        """Translate a lookaround."""
        return Look(self.sequence(body, flags), ahead, positive)

    def dot(self) -> CharSet:
        """Return the set of `.`."""
        return charset.complement(_NEWLINE)

    def dollar(self) -> Expr:
        """Return the meaning of `$` outside multi-line mode."""
        return Anchor(at_start=False, before_newline=True)

    def shorthand(self, letter: str, flags: int, inverted: bool) -> CharSet:
        r"""Return the set of `\d`, `\s` or `\w`. `inverted` says that the class will hold what is outside it."""
        return classes.shorthand(letter, bool(flags & re.A))

    def _class(self, members: list[tuple[str, Any]], negated: bool, flags: int) -> CharSet:
        sets = []
        for kind, value in members:
            if kind == "CATEGORY":
                letter = _shorthand_letter(value)
                chars = self.shorthand(letter.lower(), flags, letter.isupper() != negated)
                sets.append(charset.complement(chars) if letter.isupper() else chars)
            else:
                sets.append(charset.between(*value) if kind == "RANGE" else charset.between(value, value))
        chars = charset.complement(charset.union(*sets)) if negated else charset.union(*sets)
        if flags & _IGNORECASE:
            source = f"[{'^' if negated else ''}{''.join(starmap(_member_source, members))}]"
            return classes.ignoring_case(chars, source, bool(flags & re.A))
        return chars

    def _anchor(self, name: str, flags: int) -> Expr:
        if name.endswith("BOUNDARY"):
            return self.boundary(name == "AT_BOUNDARY", flags)
        at_start = "BEGINNING" in name
        if flags & re.M and not name.endswith("STRING"):
            return Look(Chars(charset.complement(_NEWLINE)), ahead=not at_start, positive=False)
        return self.dollar() if name == "AT_END" else Anchor(at_start)

    def boundary(self, wanted: bool, flags: int) -> Expr:
        r"""Return the meaning of `\b`, or of `\B` if a boundary is not `wanted`."""
        return self.boundary_of(classes.shorthand("w", bool(flags & re.A)), wanted)

    def boundary_of(self, word: CharSet, wanted: bool) -> Expr:
        """Return the assertion that a run of `word` characters starts or ends here, or that none does."""
        char = self._word.setdefault(word, Chars(word))
        either = alt(*(seq(Look(char, False, before), Look(char, True, before != wanted)) for before in (True, False)))
        if wanted or re.fullmatch(r"\B", ""):  # before Python 3.14, `\B` fails on the empty text
            return either
        return seq(Look(seq(Anchor(True), Anchor(False)), ahead=True, positive=False), either)


def has_assertions(expr: Expr) -> bool:
    """Tell whether an expression must go through `Nfa` before assembly."""

    todo, seen = [expr], {expr}
    for each in todo:
        spend(1)
        if isinstance(each, (Look, Anchor)):
            return True
        for part in parts_of(each):
            if part not in seen:
                seen.add(part)
                todo.append(part)
    return False


def _trim(expr: Expr, at_start: bool, padding: Expr) -> Expr:
    """Drop the anchors at one end of an expression, and put `padding` there wherever there is none."""
    spend(2 + len(parts_of(expr)) // 8)
    if isinstance(expr, Anchor) and expr.at_start == at_start and not (expr.before_newline and padding is ANYTHING):
        return EMPTY
    if isinstance(expr, Alt) and has_assertions(expr):
        return alt(*(_trim(option, at_start, padding) for option in expr.options))
    if isinstance(expr, Seq) and expr.parts:
        if at_start:
            return seq(_trim(expr.parts[0], at_start, padding), *expr.parts[1:])
        return seq(*expr.parts[:-1], _trim(expr.parts[-1], at_start, padding))
    if isinstance(expr, Repeat) and padding is ANYTHING:  # the padding can read the optional rounds
        expr = repeat(expr.body, expr.least, expr.least)
    return seq(padding, expr) if at_start else seq(expr, padding)


def whole(expr: Expr) -> Expr:
    """Return the expression of the texts that `expr` matches from start to end."""
    return _trim(_trim(expr, True, EMPTY), False, EMPTY)


def anywhere(expr: Expr) -> Expr:
    """Return the expression of the texts in which a search finds `expr`."""
    return _trim(_trim(expr, True, ANYTHING), False, ANYTHING)


def resolved(expr: Expr, what: str) -> Expr:
    """Return an equal expression that is free of assertions."""
    if not has_assertions(expr):
        return expr
    try:
        return Automaton(Nfa(expr).dfa())
    except ConstraintError as error:
        raise ConstraintError(f"{what} has a lookaround or an inner anchor, and {error}") from None


def read_regex(pattern: str) -> Expr:
    """Return the language of `re.fullmatch(pattern, text)`."""
    return resolved(whole(RegexReader().read(pattern)), "the regex")
