"""Read a Lark grammar with lark's own loader."""

from __future__ import annotations

import pkgutil
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from ..limits import UNBOUNDED, ConstraintError, check_nesting, check_source, check_time
from . import charset
from .expr import EMPTY, NOTHING, Automaton, Chars, Expr, Rule, Text, alt, optional, repeat, seq
from .first_match import first_matches
from .regex import RegexReader, resolved, whole

_LIBRARIES = ("common.lark", "unicode.lark")

_LEXEME = re.compile(r"""(?://|#)[^\n]*|"(?:\\.|[^"\\\n])*"|/(?:\\[\s\S]|[^/\\])*/|(["/])""")
_LONG_BLANK = re.compile(r"(?<!\s)\s{1000}")
_SUFFIXES = {"*": (0, UNBOUNDED), "+": (1, UNBOUNDED), "?": (0, 1)}
_FLAGS = {"i": re.I, "m": re.M, "s": re.S, "l": re.L, "u": re.U, "x": re.X}


def _library(base: object, path: str) -> tuple[str, str]:
    """Serve an %import. It raises no OSError, so lark never goes on to the file system."""
    if base is not None or path not in _LIBRARIES:
        name = path.removesuffix(".lark").replace("/", ".")
        raise ConstraintError(f"%import of {name!r} is not supported: a grammar may import only common and unicode")
    return path, (pkgutil.get_data("lark", f"grammars/{path}") or b"").decode()


def _check_lexemes(source: str) -> None:
    """Refuse what would make lark's own lexer backtrack without bound."""
    for match in _LEXEME.finditer(source):
        if match[1]:
            line = source.count("\n", 0, match.start()) + 1
            raise ConstraintError(f"malformed Lark grammar, line {line}: this {match[1]} is not closed")
    if _LONG_BLANK.search(source):
        raise ConstraintError("the grammar has 1,000 blank characters in a row, which is over the limit")


@contextmanager
def _interruptible() -> Iterator[None]:
    """Apply the time limit inside lark, which takes quadratic time over chains of terminals."""
    if sys.gettrace() is not None:
        yield
        return
    sys.settrace(lambda frame, event, argument: check_time())
    try:
        yield
    finally:
        sys.settrace(None)


def _load(source: str) -> Any:
    from lark.load_grammar import load_grammar

    _check_lexemes(check_source(source, "grammar"))
    try:
        with _interruptible():
            return load_grammar(source, "<grammar>", [_library], False)[0]  # type: ignore[no-untyped-call]
    except (ConstraintError, RecursionError):
        raise
    except Exception as error:  # lark reports some mistakes with assertions and lookup errors
        check_time()
        reason = " ".join(str(error).split()) or type(error).__name__
        raise ConstraintError(f"malformed Lark grammar: {reason[:300]}") from None


class _Translator:
    """Turns lark's trees into expressions. Inside a terminal, `scope` is None; in a rule it binds the parameters."""

    def __init__(self, grammar: Any) -> None:
        self._rule_trees = {str(name): (parameters, tree) for name, parameters, tree, _ in grammar.rule_defs}
        self._terminal_trees = {str(name): tree for name, (tree, _) in grammar.term_defs}
        self._pieces: dict[int, Expr] = {}
        self._lazy: set[int] = set()  # the trees that hold a lazy repeat
        self._tokens: dict[object, Expr] = {}
        self._rules: dict[tuple[str, tuple[Any, ...]], Rule] = {}
        self._pending: list[tuple[Rule, Any, dict[str, Any], int]] = []
        self._instantiation_depth = 0
        self._ignored: Expr = EMPTY
        ignored = [self._terminal(str(name)) for name in grammar.ignore]
        if ignored:
            self._tokens.clear()
            self._ignored = Rule(repeat(alt(*ignored), 0))

    def language(self) -> Expr:
        if "start" not in self._rule_trees:
            raise ConstraintError("malformed Lark grammar: it has no rule named `start`")
        start = self._rule("start", ())
        while self._pending:
            rule, tree, scope, self._instantiation_depth = self._pending.pop()
            rule.body = self._translate(tree, scope, 0)
        return seq(self._ignored, start)

    def _rule(self, name: str, arguments: tuple[Any, ...]) -> Rule:
        if (name, arguments) not in self._rules:
            parameters, tree = self._rule_trees[name]
            if len(parameters) != len(arguments):
                raise ConstraintError(f"malformed Lark grammar: {name!r} takes {len(parameters)} template arguments")
            depth = self._instantiation_depth + 1 if arguments else 0
            check_nesting(depth, f"the template {name!r}")
            rule = self._rules[name, arguments] = Rule(NOTHING)
            self._pending.append((rule, tree, dict(zip(parameters, arguments)), depth))
        return self._rules[name, arguments]

    def _token(self, key: object, tree: Any, what: str) -> Expr:
        if key not in self._tokens:
            body = self._translate(tree, None, 0)
            body = _lazy_terminal(tree, what) if id(tree) in self._lazy else resolved(whole(body), what)
            self._tokens[key] = seq(body, self._ignored)
            if not isinstance(body, (Text, Chars)):
                self._tokens[key] = Rule(self._tokens[key])
        return self._tokens[key]

    def _terminal(self, name: str) -> Expr:
        if self._terminal_trees[name] is None:
            raise ConstraintError(f"%declare is not supported: the terminal {name} has no pattern")
        return self._token(name, self._terminal_trees[name], f"the terminal {name}")

    def _argument(self, tree: Any, scope: dict[str, Any], depth: int) -> Expr | str:
        """Return the expression of a value, or the name of a template that is passed as one."""
        value = tree.children[0] if getattr(tree, "data", "") == "value" else tree
        if not hasattr(value, "data"):
            name = str(value.name)
            if name in scope:
                bound: Expr | str = scope[name]
                return bound
            if value.is_term:
                return self._terminal(name)
            if name not in self._rule_trees:
                raise ConstraintError(f"%declare is not supported: the rule {name} has no body")
            return name if self._rule_trees[name][0] else self._rule(name, ())
        if value.data != "template_usage":
            return self._token(tuple(map(str, value.children)), value, f"the terminal {value.children[0]}")
        check_nesting(depth, "the grammar")
        template, *arguments = (self._argument(child, scope, depth + 1) for child in value.children)
        if not isinstance(template, str):
            raise ConstraintError(f"malformed Lark grammar: {value.children[0].name!r} is not a template")
        return self._rule(template, tuple(arguments))

    def _translate(self, tree: Any, scope: dict[str, Any] | None, depth: int) -> Expr:
        check_time()
        if scope is not None:
            return self._node(tree, scope, depth)
        if id(tree) not in self._pieces:  # lark has already put each terminal's tree wherever it is used
            self._pieces[id(tree)] = self._node(tree, None, depth)
            if any(id(child) in self._lazy for child in tree.children):
                self._lazy.add(id(tree))
        return self._pieces[id(tree)]

    def _node(self, tree: Any, scope: dict[str, Any] | None, depth: int) -> Expr:
        kind, children = str(tree.data), tree.children
        if kind == "expansions":
            check_nesting(depth + 1, "the grammar")
            return alt(*[self._translate(child, scope, depth + 1) for child in children])
        if kind == "expansion":
            return seq(*[self._translate(child, scope, depth) for child in children])
        if kind == "maybe":
            return optional(self._translate(children[0], scope, depth))
        if kind == "expr":
            return repeat(self._translate(children[0], scope, depth), *_counts(children[1:]))
        if kind == "value" and scope is not None:
            value = self._argument(tree, scope, depth)
            return self._rule(value, ()) if isinstance(value, str) else value
        if kind == "value" or (kind == "alias" and scope is not None):
            return self._translate(children[0], scope, depth)
        if kind == "literal":
            reader = RegexReader()
            literal = _literal(children[0], reader)
            if reader.saw_lazy:
                self._lazy.add(id(tree))
            return literal
        if kind == "range":
            return _range(*children)
        raise ConstraintError(f"malformed Lark grammar: a terminal cannot hold a {kind.replace('_', ' ')}")


def _counts(operator: list[str]) -> tuple[int, int]:
    if operator[0] in _SUFFIXES:
        return _SUFFIXES[operator[0]]
    if max(map(len, operator)) > 18:
        raise ConstraintError("malformed Lark grammar: a repeat count has over 18 digits")
    least, most = int(operator[1]), int(operator[-1])
    if not 0 <= least <= most:
        raise ConstraintError(f"malformed Lark grammar: bad repeat count {least}..{most}")
    return least, most


def _pattern(token: Any) -> Any:
    from lark.load_grammar import _literal_to_pattern

    try:
        return _literal_to_pattern(token)  # type: ignore[no-untyped-call]
    except Exception as error:  # as in `_load`
        raise ConstraintError(f"malformed Lark grammar: bad literal {str(token)[:100]!r}: {error}") from None


def _literal(token: Any, reader: RegexReader) -> Expr:
    pattern = _pattern(token)
    flags = sum(_FLAGS[flag] for flag in set(pattern.flags))
    if token.type == "STRING":
        return reader.read(re.escape(pattern.value), flags) if flags else Text(pattern.value)
    return reader.read(pattern.value, flags)


def _lazy_terminal(tree: Any, what: str) -> Expr:
    """Read a terminal from the regex that lark makes of it, since here the order of its options matters."""
    from lark.load_grammar import PrepareLiterals, TerminalTreeToPattern

    try:
        with _interruptible():
            pattern = TerminalTreeToPattern().transform(PrepareLiterals().transform(deepcopy(tree))).to_regexp()
        return Automaton(first_matches(pattern))
    except RecursionError:
        raise
    except Exception as error:  # as in `_load`
        check_time()
        raise ConstraintError(f"{what} has a lazy repeat, and {' '.join(str(error).split())[:300]}") from None


def _range(first: Any, last: Any) -> Expr:
    low, high = _pattern(first), _pattern(last)
    if len(low.value) != 1 or len(high.value) != 1 or low.value > high.value or low.flags or high.flags:
        raise ConstraintError(f"malformed Lark grammar: {first}..{last} is not a range of characters")
    return Chars(charset.between(ord(low.value), ord(high.value)))


def read_lark(source: str) -> Expr:
    """Return the language of the rule `start`."""
    return _Translator(_load(source)).language()
