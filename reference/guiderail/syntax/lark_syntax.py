"""Parse Lark's notation into definitions. lark's own loader takes ten times as long, and its work has no bound."""

from __future__ import annotations

import pkgutil
import re
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any, NoReturn

from ..limits import UNBOUNDED, ConstraintError, check_nesting, check_source

Tree = tuple[Any, ...]
"""One of ("options", trees), ("sequence", trees), ("repeat", tree, least, most, operator), ("literal", token),
("range", token, token), ("name", name) and ("template", name, trees)."""

_LIBRARIES = ("common", "unicode")
_TOKEN = re.compile(
    r"""_?[a-z][_a-z0-9]*|_?[A-Z][_A-Z0-9]*|"(?:\\.|[^"\\\n])*"i?|\r?\n\s*|/(?:\\[\s\S]|[^/\\])+/[imslux]*"""
    r"|(?:!\??|\?!?)(?=[_a-z])|[+-]?[0-9]+|->|\.\.|[()\[\]{}|:,.~+*?]|%(?:ignore|override|declare|extend|import)"
)
# What is no token takes the rest of the text, so that no part is searched twice.
_SCANNER = re.compile(rf"[ \t]+|\\ *\n|(?://|#)[^\n]*|({_TOKEN.pattern}|[\s\S]+)")
_SUFFIXES = {"*": (0, UNBOUNDED), "+": (1, UNBOUNDED), "?": (0, 1)}
_ENDS_SEQUENCE = {"\n", "|", ")", "]", "->"}
_MODIFIERS = {"?", "!", "?!", "!?"}


@dataclass(eq=False)
class Definition:
    """A rule or a terminal. One that is only declared has no tree."""

    is_terminal: bool
    tree: Tree | None
    parameters: tuple[str, ...] = ()


def malformed(problem: str) -> ConstraintError:
    """Return the refusal of a grammar that lark would not load."""
    return ConstraintError(f"malformed Lark grammar: {problem}")


def _is_name(token: str) -> bool:
    return token[0].isalpha() or token[0] == "_"


def _noun(name: str) -> str:
    return "terminal" if name.isupper() else "rule"


class _Parser:
    """Reads statements by recursive descent. A library's names all get a `prefix` that no other name can have."""

    def __init__(self, source: str, prefix: str = "") -> None:
        self._source, self._prefix = source + "\n", prefix
        self._tokens: list[str] = []
        self._places: list[int] = []  # each token's number among the scanner's matches
        self._position = 0
        self._in_terminal = False
        self._parameters: tuple[str, ...] = ()
        self.used: dict[str, None] = {}
        self.statements: list[tuple[str, str, Definition]] = []
        self.imports: dict[str, str] = {}
        self.ignored: list[Tree] = []
        self._scan()
        while self._position < len(self._tokens):
            if not self._take("\n"):
                self._statement()
                self._expect("\n")

    def _scan(self) -> None:
        tokens, places, found = self._tokens, self._places, _SCANNER.findall(self._source)
        for place, token in enumerate(found):
            if token:
                token = "\n" if token[0] in "\r\n" and token.isspace() else token
                if token in ("|", "\n") and tokens and tokens[-1] == "\n":  # an option may start a line
                    del tokens[-1], places[-1]
                tokens.append(token)
                places.append(place)
        if not _TOKEN.fullmatch(last := found[-1]) and last:
            self._position = len(tokens) - 1
            self._fail(f"this {last[0]} is not closed" if last[0] in '"/' else f"unexpected {last[0]!r}")
        tokens.append("\n")
        places.append(len(found) - 1)

    def _fail(self, problem: str) -> NoReturn:
        match = next(islice(_SCANNER.finditer(self._source), self._places[self._position], None))
        line = self._source.count("\n", 0, match.start()) + 1
        raise ConstraintError(f"malformed Lark grammar, line {line}: {problem}")

    def _unexpected(self, wanted: str) -> NoReturn:
        token = self._tokens[self._position]
        self._fail(f"expected {wanted}, found {'the end of the line' if token.isspace() else repr(token[:40])}")

    def _take(self, token: str) -> bool:
        if self._tokens[self._position] != token:
            return False
        self._position += 1
        return True

    def _expect(self, token: str) -> None:
        if not self._take(token):
            self._unexpected("the end of the line" if token == "\n" else f"`{token}`")

    def _name(self) -> str:
        if not _is_name(name := self._tokens[self._position]):
            self._unexpected("a name")
        self._position += 1
        return name

    def _names(self, between: str) -> list[str]:
        names = [self._name()]
        while self._take(between):
            names.append(self._name())
        return names

    def _number(self) -> int:
        token = self._tokens[self._position]
        if not token.lstrip("+-").isdigit() or len(token) > 18:
            self._unexpected("a number of at most 18 digits")
        self._position += 1
        return int(token)

    def _statement(self) -> None:
        if self._take("%import"):
            self._import()
        elif self._take("%ignore"):
            self._in_terminal, self._parameters = True, ()
            self.ignored.append(self._options(1))
        elif self._take("%declare"):
            while self._tokens[self._position] != "\n":
                name = self._name()
                self.statements.append(("", name, Definition(name.isupper(), None)))
        else:
            self._definition(next((verb for verb in ("%override", "%extend") if self._take(verb)), ""))

    def _import(self) -> None:
        start = "." if self._take(".") else ""
        path = self._names(".")
        if self._take("("):
            aliases = {name: name for name in self._names(",")}
            self._expect(")")
        else:
            name = path.pop()
            aliases = {self._name() if self._take("->") else name: name}
        library = start + ".".join(path)
        if library not in _LIBRARIES:
            name = library or next(iter(aliases.values()))
            raise ConstraintError(f"%import of {name!r} is not supported: a grammar may import only common and unicode")
        self.imports.update({alias: f"{library}.{name}" for alias, name in aliases.items()})

    def _definition(self, verb: str) -> None:
        if self._tokens[self._position] in _MODIFIERS:  # these shape only the parse tree
            self._position += 1
        name = self._name()
        self._in_terminal, self._parameters = name.isupper(), ()
        if not self._in_terminal and self._take("{"):
            self._parameters = tuple(self._names(","))
            if len(set(self._parameters)) < len(self._parameters):
                self._fail(f"the template {name!r} has a parameter twice")
            self._expect("}")
        if self._take("."):
            self._number()  # a priority chooses among parses, and leaves the language as it is
        self._expect(":")
        definition = Definition(self._in_terminal, self._options(1), self._parameters)
        self.statements.append((verb, self._prefix + name, definition))

    def _options(self, depth: int) -> Tree:
        check_nesting(depth, "the grammar")
        options = [self._sequence(depth)]
        while self._take("|"):
            options.append(self._sequence(depth))
        return ("options", options) if len(options) > 1 else options[0]

    def _sequence(self, depth: int) -> Tree:
        tokens, parts = self._tokens, []
        while tokens[self._position] not in _ENDS_SEQUENCE:
            part = self._atom(depth)
            if (operator := tokens[self._position]) in _SUFFIXES or operator == "~":
                self._position += 1
                part = ("repeat", part, *(self._counts() if operator == "~" else _SUFFIXES[operator]), operator)
            parts.append(part)
        if tokens[self._position] == "->" and not self._in_terminal:
            self._position += 1
            self._name()
        return parts[0] if len(parts) == 1 else ("sequence", parts)

    def _counts(self) -> tuple[int, int]:
        least = self._number()
        most = self._number() if self._take("..") else least
        if not 0 <= least <= most:
            self._fail(f"bad repeat count {least}..{most}")
        return least, most

    def _atom(self, depth: int) -> Tree:
        bracket = self._tokens[self._position]
        if bracket not in ("(", "["):
            return self._value(depth)
        self._position += 1
        inner = self._options(depth + 1)
        self._expect(")" if bracket == "(" else "]")
        return inner if bracket == "(" else ("repeat", inner, 0, 1, "?")

    def _value(self, depth: int) -> Tree:
        token = self._tokens[self._position]
        if token[0] in '"/':
            self._position += 1
            if token[0] == "/" or not self._take(".."):
                return "literal", token
            if self._tokens[self._position][0] != '"':
                self._unexpected("a string")
            self._position += 1
            return "range", token, self._tokens[self._position - 1]
        if not _is_name(token):
            self._unexpected("a value")
        if self._in_terminal and not token.isupper():
            self._fail(f"a terminal cannot hold the rule {token!r}")
        self._position += 1
        if token not in self._parameters:
            self.used[token] = None
        if not self._take("{"):
            return "name", self._prefix + token
        if self._in_terminal:
            self._fail("a terminal cannot hold a template")
        check_nesting(depth + 1, "the grammar")
        arguments = [self._value(depth + 1)]
        while self._take(","):
            arguments.append(self._value(depth + 1))
        self._expect("}")
        return "template", token, arguments


@cache
def _library(name: str) -> dict[str, Tree | None]:
    """Return the terminals of one of lark's own grammars."""
    source = (pkgutil.get_data("lark", f"grammars/{name}.lark") or b"").decode()
    return {name: definition.tree for _, name, definition in _Parser(source, f"{name}.").statements}


def _apply(verb: str, name: str, new: Definition, definitions: dict[str, Definition]) -> None:
    old = definitions.get(name)
    if old and not verb:
        raise malformed(f"the {_noun(name)} {name!r} is defined more than once")
    if verb and not old:
        raise malformed(f"{verb} of the {_noun(name)} {name!r}, which is not defined before it")
    if old and verb == "%extend":
        if old.tree is None or old.parameters != new.parameters:
            raise malformed(f"%extend of the {_noun(name)} {name!r}, which has no body or has other parameters")
        old.tree = "options", [new.tree, *(old.tree[1] if old.tree[0] == "options" else [old.tree])]
    else:
        definitions[name] = new


def parse(source: str) -> tuple[dict[str, Definition], list[Tree]]:
    """Return a grammar's definitions by name, and the terminals that it ignores."""
    parsed, definitions = _Parser(check_source(source, "grammar")), {}
    for library in {name.partition(".")[0] for name in parsed.imports.values()}:
        definitions.update({name: Definition(True, tree) for name, tree in _library(library).items()})
    definitions.update({alias: definitions[name] for alias, name in parsed.imports.items() if name in definitions})
    for statement in parsed.statements:
        _apply(*statement, definitions)
    for name in parsed.used:
        if name not in definitions:
            raise malformed(f"{_noun(name)} {name!r} used but not defined")
    return definitions, parsed.ignored
