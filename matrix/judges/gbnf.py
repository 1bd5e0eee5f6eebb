"""GBNF, the grammar notation of llama.cpp and xgrammar."""

import re

from .base import Deadline, Undecided
from .grammars import Grammar
from .patterns import Pattern

MAX_SYMBOLS = 200_000

_TOKEN = re.compile(
    r"""(?P<skip>\s+|\#[^\n]*)
    |(?P<head>[\w.-]+)\s*::=
    |(?P<name>[\w-][\w.-]*)
    |"(?P<literal>(?:[^"\\]|\\.)*+)"
    |\[(?P<set>(?:[^\]\\]|\\.)*+)\]
    |\{(?P<count>\s*\d{1,9}\s*(?:,\s*\d{0,9}\s*)?)\}
    |(?P<mark>[()|*+?.])
    |(?P<stray>.)""",
    re.VERBOSE | re.DOTALL,
)
_CHARACTER = re.compile(r"\\x[0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|\\.|.", re.DOTALL)
_NAMED = dict(zip("abefnrtv0", "\a\b\x1b\f\n\r\t\v\0", strict=True))
_REPEATS = {"*": "0,", "+": "1,", "?": "0,1"}


def _character(written: str) -> str:
    if len(written) > 2:
        return chr(int(written[2:], 16))
    if len(written) == 2 and written[1].isalnum() and written[1] not in _NAMED:
        raise Undecided(f"not a GBNF grammar: it has no escape {written}")
    return _NAMED.get(written[1], written[1]) if len(written) == 2 else written


def _set(inside: str) -> Pattern:
    parts = _CHARACTER.findall(inside.removeprefix("^"))
    spelled = "".join(part if part == "-" else rf"\U{ord(_character(part)):08x}" for part in parts)
    negated = inside.startswith("^")
    if not spelled:
        return Pattern(r"[\s\S]" if negated else r"[^\s\S]")
    return Pattern(f"[{'^' if negated else ''}{spelled}]")


class _Reader:
    """Recursive descent. Groups and repeats become rules, and literals and sets become terminals."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.tokens = [token for token in _TOKEN.finditer(source) if token.lastgroup != "skip"][::-1]
        self.grammar = Grammar("gbnf", "root", {}, {})
        self.used = {"root"}
        self.symbols = 0
        self.deadline = Deadline()

    def take(self, *wanted: str) -> str | None:
        """The next token's value, if it is one of these kinds or marks."""
        if self.tokens and (kind := self.tokens[-1].lastgroup) and (kind in wanted or self.tokens[-1][0] in wanted):
            return self.tokens.pop()[kind]
        return None

    def fault(self, expected: str) -> Undecided:
        line = self.source.count("\n", 0, self.tokens[-1].start() if self.tokens else None) + 1
        return Undecided(f"not a GBNF grammar: expected {expected} on line {line}")

    def rule(self, bodies: list[tuple[str, ...]]) -> str:
        name = f"<{len(self.grammar.rules)}>"
        self.grammar.rules[name] = bodies
        return name

    def alternatives(self) -> list[tuple[str, ...]]:
        bodies = [self.sequence()]
        while self.take("|"):
            bodies.append(self.sequence())
        return bodies

    def sequence(self) -> tuple[str, ...]:
        symbols = []
        while (symbol := self.atom()) is not None:
            while count := self.take("count", *_REPEATS):
                symbol = self.repeat(symbol, _REPEATS.get(count, count))
            symbols.append(symbol)
        return tuple(symbols)

    def atom(self) -> str | None:
        self.deadline.left()
        terminals = self.grammar.terminals
        if name := self.take("name"):
            self.used.add(name)
        elif (literal := self.take("literal")) is not None:
            terminals[name := f'"{literal}"'] = "".join(map(_character, _CHARACTER.findall(literal)))
        elif (inside := self.take("set")) is not None:
            terminals[name := f"[{inside}]"] = _set(inside)
        elif name := self.take("."):
            terminals[name] = _set("^")
        elif self.take("("):
            name = self.rule(self.alternatives())
            if not self.take(")"):
                raise self.fault("a closing bracket")
        return name

    def repeat(self, symbol: str, count: str) -> str:
        first, comma, second = (part.strip() for part in count.partition(","))
        least, most = int(first), int(second or first)
        self.symbols += most
        if most < least:
            raise Undecided(f"not a GBNF grammar: the repeat {{{count}}} runs backwards")
        if self.symbols > MAX_SYMBOLS:
            raise Undecided(f"the grammar's repeats come to more than the limit of {MAX_SYMBOLS:,} symbols")
        rest = self.rule([()])
        if comma and not second:
            self.grammar.rules[rest].append((rest, symbol))
        for _ in range(most - least):
            rest = self.rule([(), (symbol, rest)])
        return self.rule([(*[symbol] * least, rest)])


def read(source: str) -> Grammar:
    """The rules and terminals of a GBNF grammar."""
    reader = _Reader(source)
    rules = reader.grammar.rules
    while reader.tokens:
        name = reader.take("head")
        if name is None:
            raise reader.fault("a rule such as name ::= ...")
        if name in rules:
            raise Undecided(f"not a GBNF grammar: the rule {name} is defined twice")
        rules[name] = reader.alternatives()
    if missing := reader.used - rules.keys():
        raise Undecided(f"not a GBNF grammar: there is no rule named {min(missing)}")
    return reader.grammar
