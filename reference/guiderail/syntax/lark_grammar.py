"""Turn a Lark grammar into an expression."""

from __future__ import annotations

import re
from typing import Any, Union

from ..limits import ConstraintError, check_nesting, check_source, spend
from . import charset
from .expr import EMPTY, NOTHING, Automaton, Chars, Expr, Rule, Text, alt, merged_alt, repeat, seq
from .first_match import first_matches
from .lark_syntax import Definition, Tree, malformed, parse
from .regex import RegexReader, resolved, whole

_FLAGS = {"i": re.I, "m": re.M, "s": re.S, "l": re.L, "u": re.U, "x": re.X}

_Argument = Union[Expr, str]
"""What a template is given: an expression, or the name of another template."""


def _unquoted(token: str) -> tuple[str, str]:
    """Return the text of a string or the source of a regex, as lark reads its escapes, and its flags."""
    body, _, flags = token[1:].rpartition(token[0])
    if "\n" in body and "x" not in flags:
        raise malformed(f"the regex {token[:100]!r} has a line feed, which needs the flag x")
    if "\\" in body or not body.isprintable():
        from lark.load_grammar import eval_escaping

        try:
            body = eval_escaping(body)  # type: ignore[no-untyped-call]
        except Exception as error:  # it lets through whatever Python's own parser raises
            raise malformed(f"bad literal {token[:100]!r}: {str(error)[:200]}") from None
    if not body:
        raise malformed(f"the literal {token} is empty")
    return body.replace("\\\\", "\\") if token[0] == '"' else body, flags


def _range(first: str, last: str) -> tuple[str, str]:
    (low, low_flags), (high, high_flags) = _unquoted(first), _unquoted(last)
    if len(low) != 1 or len(high) != 1 or low > high or low_flags or high_flags:
        raise malformed(f"{first}..{last} is not a range of characters")
    return low, high


class _Terminals:
    """Reads the trees of terminals, each named one once."""

    def __init__(self, definitions: dict[str, Definition]) -> None:
        self._definitions = definitions
        self._reader = RegexReader()
        self._pieces: dict[str, tuple[Expr, bool] | None] = {}  # with whether it has a lazy repeat; None while open
        self._patterns: dict[str, Any] = {}

    def read(self, tree: Tree, what: str) -> Expr:
        """Return the expression of a whole terminal."""
        self._reader.saw_lazy = False
        body = self._translate(tree)
        if not self._reader.saw_lazy:
            return body if isinstance(body, Text) else resolved(whole(body), what)
        try:
            return Automaton(first_matches(self._pattern(tree).to_regexp()))
        except RecursionError:
            raise
        except Exception as error:  # lark reports some mistakes with assertions and lookup errors
            spend(0)  # if it was the limit, say only that
            raise ConstraintError(f"{what} has a lazy repeat, and {' '.join(str(error).split())[:300]}") from None

    def _tree(self, name: str) -> Tree:
        if (tree := self._definitions[name].tree) is None:
            raise ConstraintError(f"%declare is not supported: the terminal {name} has no pattern")
        return tree

    def _named(self, name: str) -> Expr:
        reader, before = self._reader, self._reader.saw_lazy
        if name not in self._pieces:
            self._pieces[name], reader.saw_lazy = None, False
            self._pieces[name] = self._translate(self._tree(name)), reader.saw_lazy
        if (piece := self._pieces[name]) is None:
            raise malformed(f"the terminal {name} refers to itself, which only a rule may")
        reader.saw_lazy = before or piece[1]
        return piece[0]

    def _translate(self, tree: Tree) -> Expr:
        spend(5)
        kind = tree[0]
        if kind == "literal":
            body, letters = _unquoted(tree[1])
            if tree[1][0] == '"' and not letters:
                return Text(body)
            flags = sum(map(_FLAGS.__getitem__, set(letters)))
            return self._reader.read(re.escape(body) if tree[1][0] == '"' else body, flags)
        if kind == "range":
            return Chars(charset.between(*map(ord, _range(*tree[1:]))))
        if kind == "repeat":
            return repeat(self._translate(tree[1]), *tree[2:4])
        if kind == "name":
            return self._named(tree[1])
        return (merged_alt if kind == "options" else seq)(*map(self._translate, tree[1]))

    def _pattern(self, tree: Tree) -> Any:
        """Return the regex that lark makes of a terminal. With a lazy repeat, the order of its options matters."""
        from lark.lexer import PatternRE, PatternStr
        from lark.load_grammar import TerminalTreeToPattern

        kind = tree[0]
        joiner: Any = TerminalTreeToPattern()
        if kind == "name":
            if tree[1] not in self._patterns:
                self._patterns[tree[1]] = self._pattern(self._tree(tree[1]))
            pattern = self._patterns[tree[1]]
        elif kind == "literal":
            pattern = (PatternStr if tree[1][0] == '"' else PatternRE)(*_unquoted(tree[1]))
        elif kind == "range":
            pattern = PatternRE(f"[{'-'.join(map(re.escape, _range(*tree[1:])))}]")
        elif kind == "repeat":
            pattern = joiner.expr([self._pattern(tree[1]), tree[4], *(tree[2:4] if tree[4] == "~" else ())])
        else:
            pattern = (joiner.expansions if kind == "options" else joiner.expansion)([*map(self._pattern, tree[1])])
        check_source(pattern.value, "regex")
        spend(20 + len(pattern.value) * (4 if kind == "options" else 1))
        return pattern


class _Rules:
    """Reads the rules that `start` can reach. A scope binds a template's parameters."""

    def __init__(self, definitions: dict[str, Definition], ignored: list[Tree]) -> None:
        self._definitions, self._terminals = definitions, _Terminals(definitions)
        self._tokens: dict[Tree, Expr] = {}
        self._rules: dict[tuple[str, tuple[_Argument, ...]], Rule] = {}
        self._pending: list[tuple[Rule, Tree, dict[str, _Argument], int]] = []
        self._instantiation_depth = 0
        skipped = [self._terminals.read(tree, "an ignored terminal") for tree in ignored]
        self._ignored: Expr = Rule(repeat(alt(*skipped), 0)) if skipped else EMPTY

    def language(self) -> Expr:
        if "start" not in self._definitions:
            raise malformed("it has no rule named `start`")
        start = self._rule("start", ())
        while self._pending:
            rule, tree, scope, self._instantiation_depth = self._pending.pop()
            rule.body = self._translate(tree, scope)
        return seq(self._ignored, start)

    def _rule(self, name: str, arguments: tuple[_Argument, ...]) -> Rule:
        if (name, arguments) not in self._rules:
            definition = self._definitions[name]
            if definition.tree is None:
                raise ConstraintError(f"%declare is not supported: the rule {name} has no body")
            if len(definition.parameters) != len(arguments):
                raise malformed(f"{name!r} takes {len(definition.parameters)} template arguments")
            depth = self._instantiation_depth + 1 if arguments else 0
            check_nesting(depth, f"the template {name!r}")
            rule = self._rules[name, arguments] = Rule(NOTHING)
            self._pending.append((rule, definition.tree, dict(zip(definition.parameters, arguments)), depth))
        return self._rules[name, arguments]

    def _token(self, tree: Tree) -> Expr:
        if tree not in self._tokens:
            body = self._terminals.read(tree, f"the terminal {tree[1]}")
            token = seq(body, self._ignored)
            self._tokens[tree] = token if isinstance(body, (Text, Chars)) else Rule(token)
        return self._tokens[tree]

    def _value(self, tree: Tree, scope: dict[str, _Argument]) -> _Argument:
        if tree[0] == "template":
            template = self._value(("name", tree[1]), scope)
            if not isinstance(template, str):
                raise malformed(f"{tree[1]!r} is not a template")
            return self._rule(template, tuple(self._value(each, scope) for each in tree[2]))
        if tree[0] == "name":
            if tree[1] in scope:
                return scope[tree[1]]
            if not (definition := self._definitions[tree[1]]).is_terminal:
                return str(tree[1]) if definition.parameters else self._rule(tree[1], ())
        return self._token(tree)

    def _translate(self, tree: Tree, scope: dict[str, _Argument]) -> Expr:
        kind = tree[0]
        if kind in ("options", "sequence"):
            spend(2 + len(tree[1]))
            return (alt if kind == "options" else seq)(*[self._translate(each, scope) for each in tree[1]])
        if kind == "repeat":
            return repeat(self._translate(tree[1], scope), *tree[2:4])
        value = self._value(tree, scope)
        return self._rule(value, ()) if isinstance(value, str) else value


def read_lark(source: str) -> Expr:
    """Return the language of the rule `start`."""
    return _Rules(*parse(source)).language()
