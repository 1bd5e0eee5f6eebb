"""Seeded requests of each kind, each with an answer. Another seed gives other names, bounds and sets of characters."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from random import Random
from typing import Any

from .corpus import Case
from .grammars import WORDS

_FORMATS = {
    "date-time": "2031-04-17T09:26:53Z",
    "email": "orders.north@example.com",
    "uuid": "3f2b8c1e-9a47-4d06-b5e3-7c10d2a9f864",
    "uri": "https://example.com/reports/annual?page=2",
    "date": "2029-11-30",
    "ipv4": "192.0.2.146",
    "hostname": "mail.east.example.org",
    "time": "14:05:09+02:00",
    "duration": "P3DT12H30M",
    "ipv6": "2001:db8::8a2e:370:7334",
}


class _Maker:
    """Has one method for each kind of request. It takes a scale, and returns a kind, a constraint and an answer."""

    def __init__(self, seed: int) -> None:
        self._random = Random(seed)

    def _words(self, count: int, between: str = " ") -> str:
        return between.join(self._random.choices(WORDS.split(), k=count))

    def _names(self, count: int, between: str = "_") -> list[str]:
        names: dict[str, None] = {}
        while len(names) < count:
            names[self._words(self._random.randint(2, 3), between)] = None
        return list(names)

    def _patterns(self, count: int) -> list[tuple[str, str]]:
        """Return regexes, each with a text that matches it."""
        random = self._random
        found: list[tuple[str, str]] = []
        while len(found) < count:
            marks, most = re.escape("".join(random.sample("!#%*+,/:;=?", 2))), random.randint(40, 90)
            digits = random.randint(3, 6)
            batch = [
                (f"[A-Z]{{2,{digits}}}-[0-9]{{{digits}}}", "QX-" + "804172"[:digits]),
                (f"[a-z][a-z0-9_{marks}]{{2,{most}}}", self._words(3, "_")),
                (f"[A-Za-z .{marks}]{{1,{most}}}", self._words(4).capitalize()),
                ("[a-z0-9]+(-[a-z0-9]+)*", self._words(3, "-")),
                (rf"[\w.{marks}]+@[a-z0-9-]+\.[a-z]{{2,{digits}}}", f"{self._words(2, '.')}@example.com"),
                (rf"v?\d+\.\d+\.\d{{1,{digits}}}(-[a-z]+)?", "v2.14.0-beta"),
                (f"[A-Z][a-z]+( [A-Z][a-z]+){{0,{digits}}}", self._words(3).title()),
                (f"#[0-9a-fA-F]{{{digits}}}", "#" + "c0ffee"[:digits]),
                (f"({self._words(3, '|')}|other): [^{marks}\\n]+", f"other: {self._words(5)}"),
            ]
            found += random.sample(batch, len(batch))
        return found[:count]

    def _object(self, members: list[tuple[Any, Any]], optional: float = 0) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the schema of an object and an instance, given those of its members."""
        named = dict(zip(self._names(len(members)), members, strict=True))
        required = [name for name in named if self._random.random() >= optional]
        properties = {name: schema for name, (schema, _) in named.items()}
        schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
        return schema, {name: named[name][1] for name in named if name in required or self._random.random() < 0.5}

    def _member(self) -> tuple[Any, Any]:
        options = self._names(4)
        schema: Any
        schema, value = self._random.choice(
            [
                ({"type": "string"}, self._words(4)),
                ({"type": "string", "maxLength": self._random.randint(30, 200)}, self._words(3)),
                ({"type": "integer"}, 4096),
                ({"type": "integer", "minimum": 0, "maximum": self._random.randint(50, 5000)}, 42),
                ({"type": "number"}, 17.25),
                ({"type": "boolean"}, True),
                ({"type": "string", "enum": options}, options[2]),
                ({"type": "array", "items": {"type": "string"}}, options[:2]),
            ]
        )
        return {**schema, "description": self._words(6)}, value

    def formats(self, scale: int) -> tuple[str, Any, Any]:
        listed = (list(_FORMATS.items()) * scale)[: 4 * scale]
        return "schema", *self._object([({"type": "string", "format": name}, text) for name, text in listed])

    def patterns(self, scale: int) -> tuple[str, Any, Any]:
        members = [({"type": "string", "pattern": f"^{regex}$"}, text) for regex, text in self._patterns(3 * scale)]
        return "schema", *self._object(members)

    def regex(self, scale: int) -> tuple[str, Any, Any]:
        fields = list(zip(self._names(3 * scale), self._patterns(3 * scale), strict=True))
        source = r"\n".join(f"{name}: {regex}" for name, (regex, _) in fields)
        return "regex", source, "\n".join(f"{name}: {text}" for name, (_, text) in fields)

    def _commands(self, verbs: list[str]) -> str:
        lines = [
            f'{self._random.choice(verbs)} {self._words(2, "_")} = ({self._words(1)} + {n * 37}) * "{self._words(3)}";'
            for n in range(12)
        ]
        return "\n".join(lines)

    def lark(self, scale: int) -> tuple[str, Any, Any]:
        verbs = self._names(7 * scale - 6)
        lines = [
            f"start: ({' | '.join(verbs)})+",
            *(f'{verb}: "{verb}" NAME "=" sum ";"' for verb in verbs),
            'sum: atom (("+" | "-" | "*") atom)*',
            r'atom: NAME | /[0-9]+/ | /"[^"\n]*"/ | "(" sum ")"',
            f"NAME: /[a-z_][a-z0-9_{self._random.choice('$@.')}]*/",
            "%import common.WS",
            "%ignore WS",
        ]
        return "grammar", "\n".join(lines), self._commands(verbs)

    def gbnf(self, scale: int) -> tuple[str, Any, Any]:
        verbs = self._names(7 * scale - 6, "-")
        lines = [
            r'root ::= line ("\n" line)*',
            f"line ::= {' | '.join(verbs)}",
            *(f'{verb} ::= "{verb} " name " = " sum ";"' for verb in verbs),
            'sum ::= atom (" " [-+*] " " atom)*',
            'atom ::= name | [0-9]+ | text | "(" sum ")"',
            r'text ::= "\"" [^"\n]* "\""',
            f"name ::= [a-z_] [a-z0-9_{self._random.choice('$@.')}]*",
        ]
        return "grammar", "\n".join(lines), self._commands(verbs)

    def enum(self, scale: int) -> tuple[str, Any, Any]:
        values = self._names(200 * scale, " ")
        several = {"type": "array", "items": {"enum": values}}, self._random.sample(values, 5)
        return "schema", *self._object([several, ({"type": "number"}, 0.75)])

    def choice(self, scale: int) -> tuple[str, Any, Any]:
        options = self._names(200 * scale, " ")
        return "choice", options, self._random.choice(options)

    def wide_object(self, scale: int) -> tuple[str, Any, Any]:
        return "schema", *self._object([self._member() for _ in range(20 * scale)], optional=0.5)

    def tool_tag(self, scale: int) -> tuple[str, Any, Any]:
        tools = {name: self._object([self._member() for _ in range(4)], 0.3) for name in self._names(4 * scale)}
        begins = {name: f"<function={name}>" for name in tools}
        structures = [{"begin": begins[name], "schema": tools[name][0], "end": "</function>"} for name in tools]
        calls = [
            f"{begins[name]}{json.dumps(tools[name][1])}</function>" for name in self._random.sample(list(tools), 2)
        ]
        answer = f"I will look up the {self._words(5)}.\n" + "\n".join(calls)
        return "tag", {"structures": structures, "triggers": ["<function="]}, answer


KINDS: dict[str, Callable[[_Maker, int], tuple[str, Any, Any]]] = {
    name.replace("_", " "): method for name, method in vars(_Maker).items() if not name.startswith("_")
}
SCALES = (1, 10)


def request(name: str, scale: int, seed: int) -> Case:
    """Return a request of one of the KINDS."""
    kind, constraint, answer = KINDS[name](_Maker(seed), scale)
    source, text = (each if isinstance(each, str) else json.dumps(each) for each in (constraint, answer))
    return Case(f"{name} x{scale}", kind, source, ((text, True),))
