"""Lark grammars, read by lark itself."""

import re

from lark.exceptions import LarkError
from lark.lexer import PatternStr
from lark.load_grammar import load_grammar

from .base import Deadline, Undecided
from .grammars import Grammar
from .patterns import Pattern

# Two of lark's common terminals rely on lazy matching. These say the same without it.
_WITHOUT_LAZINESS = {
    r".*?(?<!\\)(\\\\)*?": r'(?:[^"\\]|\\.)*',
    "/\\*(.|\n)*?\\*/": r"/\*(?:[^*]|\*+[^*/])*\*+/",
}


def read(source: str) -> Grammar:
    """The rules and terminals of a Lark grammar."""
    if re.search(r"^[ \t]*%import[\s\\]*+(?!(?:common|unicode)\b)", source, re.MULTILINE):
        raise Undecided("the grammar imports a file, which a request cannot carry: only common and unicode are read")
    try:
        with Deadline().enforced():
            loaded, _ = load_grammar(source, "<grammar>", [], False)  # type: ignore[no-untyped-call]
            definitions, compiled, ignored = loaded.compile(["start"], set())
    except (LarkError, OSError, ImportError, AssertionError, ValueError, re.error) as error:
        raise Undecided(f"not a Lark grammar: {str(error).strip().partition(chr(10))[0]}") from None
    rules: dict[str, list[tuple[str, ...]]] = {}
    for rule in compiled:
        rules.setdefault(str(rule.origin.name), []).append(tuple(str(symbol.name) for symbol in rule.expansion))
    if "start" not in rules:
        raise Undecided("not a Lark grammar: there is no rule named start")
    terminals: dict[str, str | Pattern] = {}
    for definition in definitions:
        if isinstance(definition.pattern, PatternStr) and not definition.pattern.flags:
            terminals[str(definition.name)] = definition.pattern.value
            continue
        expression = definition.pattern.to_regexp()
        for lazy, plain in _WITHOUT_LAZINESS.items():
            expression = expression.replace(lazy, plain)
        terminals[str(definition.name)] = Pattern(expression)
    used = {symbol for bodies in rules.values() for body in bodies for symbol in body}
    if declared := used - rules.keys() - terminals.keys():
        raise Undecided(f"the terminal {min(declared)} is declared but has no pattern")
    return Grammar("lark", "start", rules, terminals, [str(name) for name in ignored])
