"""Strings that a regex or a grammar probably allows, and strings that miss them narrowly. A judge sorts them."""

import importlib
import re
import warnings
from collections.abc import Iterator
from random import Random
from typing import Any

import regex

from ..judges.grammars import Grammar
from ..judges.patterns import ranges, tokens

MAX_LENGTH = 2100
"""No longer string is written, so a larger bound goes untested."""

_PARSER: Any = importlib.import_module("re._parser")
_POOL = "abzAZ0159_ -.,:/@é"
_CATEGORIES = {"DIGIT": r"\d", "WORD": r"\w", "SPACE": r"\s"}
_STRAYS = "x0 -A\n"


def _for_python(pattern: str) -> str:
    """The pattern without the syntax that Python's parser lacks."""

    def respell(token: str) -> str:
        inside = re.sub(r"\\\\|(\\[pP]\{[^}]*\})", lambda found: ranges(found[1]) if found[1] else found[0], token)
        inside = re.sub(r"\\[xu]\{([0-9a-fA-F]{1,6})\}", lambda found: rf"\U{int(found[1], 16):08x}", inside)
        return f"[{inside}]" if token[:2].lower() == r"\p" else r"\Z" if token == r"\z" else inside

    return re.sub(r"\(\?<(?=\w)", "(?P<", "".join(map(respell, tokens(pattern))))


def _in_set(character: str, members: list[tuple[Any, Any]]) -> bool:
    def holds(operation: str, value: Any) -> bool:
        if operation == "CATEGORY":
            return bool(re.match(_CATEGORIES[value.name.rpartition("_")[2]], character)) != ("NOT" in value.name)
        low, high = value if operation == "RANGE" else (value, value)
        return bool(operation != "NEGATE" and low <= ord(character) <= high)

    return any(holds(operation.name, value) for operation, value in members) != bool(members[0][0].name == "NEGATE")


class _Writer:
    """Writes one match. ``repeats`` is the count that every repeat aims for, or None for a small random one."""

    def __init__(self, random: Random, repeats: int | None) -> None:
        self.random, self.repeats = random, repeats
        self.groups: dict[int, str] = {}
        self.steps = 8 * MAX_LENGTH

    def write(self, nodes: Any) -> str:
        self.steps -= 1 + len(nodes)
        if self.steps < 0:
            raise OverflowError
        return "".join(self.node(operation.name, value) for operation, value in nodes)

    def pick(self, options: Any) -> Any:
        return self.random.choice(options) if self.repeats is None else options[0]

    def node(self, operation: str, value: Any) -> str:
        match operation:
            case "LITERAL":
                return chr(value)
            case "ANY" | "NOT_LITERAL":
                return str(self.pick([character for character in _POOL if ord(character) != value]))
            case "IN":
                spans = [inner if name.name == "RANGE" else [inner] for name, inner in value[:20]]
                edges = [chr(code) for span in spans for code in span if isinstance(code, int) and code < 0xD800]
                allowed = [character for character in (*_POOL, *edges) if _in_set(character, value)]
                return str(self.pick([each for each in allowed if each.isprintable()] or allowed or "~"))
            case "BRANCH":
                return self.write(self.pick(value[1]))
            case "SUBPATTERN":
                return self.group(value)
            case "ATOMIC_GROUP":
                return self.write(value)
            case "GROUPREF":
                return self.groups.get(value, "")
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                return self.repeat(*value)
        return ""  # anchors and lookaround, which the judge checks afterwards

    def group(self, value: Any) -> str:
        text = self.groups[value[0]] = self.write(value[3])
        return text

    def repeat(self, least: int, most: int, nodes: Any) -> str:
        wanted = least + self.random.randrange(3) if self.repeats is None else self.repeats
        if wanted < 0:
            wanted = most if most < MAX_LENGTH else least + 2
        if least > MAX_LENGTH:
            raise OverflowError
        return "".join(self.write(nodes) for _ in range(max(least, min(most, wanted))))


def matches(pattern: str, random: Random, count: int, lengths: tuple[int, ...] = ()) -> list[str]:
    """The shortest and the longest likely match, some aimed at ``lengths``, and ``count`` random ones."""
    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = _PARSER.parse(_for_python(pattern))
    except (re.error, OverflowError, RecursionError, ValueError, regex.error):
        return []
    found = []

    def add(repeats: int | None) -> str:
        try:
            found.append(_Writer(random, repeats).write(parsed))
        except (OverflowError, RecursionError):
            return ""
        return found[-1]

    fixed = len(add(0))
    for repeats in (
        1,
        -1,
        *(max(length - less, 0) for length in lengths for less in (0, fixed, fixed - 1)),
        *[None] * count,
    ):
        add(repeats)
    return [text for text in dict.fromkeys(found) if len(text) <= MAX_LENGTH]


def derivations(grammar: Grammar, random: Random, count: int) -> list[str]:
    """Texts that the grammar probably derives, from shallow to deeper."""
    heights = dict.fromkeys(grammar.terminals, 0)
    for height in range(1, 100):
        reached = [
            name
            for name, bodies in grammar.rules.items()
            if name not in heights and any(all(symbol in heights for symbol in body) for body in bodies)
        ]
        if not reached:
            break
        heights.update(dict.fromkeys(reached, height))
    words = {
        name: [terminal] if isinstance(terminal, str) else matches(terminal.source, random, 4) or [""]
        for name, terminal in grammar.terminals.items()
    }

    def derive(freedom: int) -> Iterator[str]:
        todo = [grammar.start]
        for _ in range(4 * MAX_LENGTH):
            if not todo:
                return
            if (symbol := todo.pop()) in words:
                yield random.choice(words[symbol])
                continue
            limit = heights[symbol] if (freedom := freedom - 1) < 0 else 100
            bodies = [body for body in grammar.rules[symbol] if all(heights.get(s, 100) < limit for s in body)]
            todo += reversed(random.choice(bodies))

    if grammar.start not in heights:
        return []
    gaps = ["", *(words[name][0] for name in grammar.ignored[:1])]
    texts = [gaps[number % len(gaps)].join(derive(number)) for number in range(count)]
    return [text for text in dict.fromkeys(texts) if len(text) <= MAX_LENGTH]


def near_misses(text: str, random: Random) -> list[str]:
    """``text`` with one small change: at its ends, and at a few places in between."""
    found = [text[:-1], text + text[-1:], text + "x", text[1:], "x" + text, text + text]
    for at in sorted(random.sample(range(len(text)), min(len(text), 4))):
        head, character, tail = text[:at], text[at], text[at + 1 :]
        changes = ("", character * 2, chr(ord(character) ^ 1), character.swapcase(), random.choice(_STRAYS))
        found += [head + change + tail for change in changes if change.isprintable() or change == "\n"]
    return [miss for miss in dict.fromkeys(found) if miss != text]
