"""Random constraints and values, for the fuzzer and the property tests."""

from __future__ import annotations

import json
from collections.abc import Callable
from random import Random
from typing import Any

_ATOMS = ["a", "b", "c", "é", "ab", ".", "[ab]", "[^a]", r"\w", r"\W", r"\s", r"\n", "(?i:A)", "(?s:.)"]
_ASSERTIONS = ["^", "$", r"\Z", r"\b", r"\B", "(?m:^)", "(?m:$)", "(?<=a)", "(?<!b)", "(?<![ab]c)"]
_RUNS = [("/[bc]+/", "[bc]+"), ("/ ?[b-z]+/", '(" "? [b-z]+)')]
_REPEATS = ["*", "+", "?", "*?", "{2}", "{0,2}", "{1,4}", "{4,}", "{2,5}"]


def regex(random: Random, depth: int = 3) -> str:
    """Return a pattern that `re` compiles."""
    roll = random.random()
    if depth == 0 or roll < 0.15:
        return random.choice(_ASSERTIONS if random.random() < 0.12 else _ATOMS)
    left, right = regex(random, depth - 1), regex(random, depth - 1)
    if roll < 0.45:
        return left + right
    if roll < 0.65:
        return f"({left}|{right if random.random() < 0.9 else ''})"
    if roll < 0.93:
        return f"(?:{left}){random.choice(_REPEATS)}"
    return f"(?{random.choice('=!')}{left}){right}"


def lazy_regex(random: Random) -> str:
    """Return a pattern that holds a lazy repeat."""
    return f"{regex(random, 2)}(?:{regex(random, 1)}){random.choice(['*?', '+?', '??', '{1,3}?'])}{regex(random, 2)}"


def runs(random: Random, depth: int = 2) -> str:
    """Return a pattern of long runs of large classes, on which a mask takes its shortcuts."""
    if depth == 0 or random.random() < 0.2:
        count = random.choice(["*", "+", "{0,3}", "{2,18}", "{5}", "{4,}", "{0,40}", "{30,90}", ""])
        return (
            random.choice(["[a-z]", "[a-y0-9]", '[^"]', r"\w", "[0-9]", "[a-z ]", "[a-zé]", *'" a', r"\.", r"\n"])
            + count
        )
    left, right = runs(random, depth - 1), runs(random, depth - 1)
    return random.choice([left + right, left + right, f"(?:{left}|{right})", f"(?:{left}{right}){{1,5}}"])


def tokens(random: Random) -> list[bytes]:
    """Return every byte, and tokens made of short and long runs of what `runs` reads. Some split a character."""
    longest, found = random.choice([5, 12, 18, 24, 40]), set()
    marks = random.sample(['"', " ", "\n", ".", "1", ' "', '":', "\n\n"], 4)

    def run() -> str:
        chars = random.choice(["abcdefgyz", "abcdefgyz", "a", "01234567", " ", "\n", "a b", "aé", "z0_", '".,'])
        return "".join(random.choices(chars, k=random.choice([1, 1, 2, 3, 4, 6, longest // 2, longest])))

    for _ in range(random.choice([60, 600])):
        start = random.choice([*marks, "", "", run()])
        found.add((start + run() + random.choice(["", "", run(), *marks[:2]])).encode()[:longest])
    return [*(bytes([byte]) for byte in range(256)), *sorted(found)]


def runs_in_context(random: Random) -> tuple[str, str]:
    """Return the kind and the source of a constraint that holds long runs."""
    first, second, short = runs(random, 1), runs(random, 1), runs(random, 0) + random.choice(["", "a", "[0-9]+"])
    string = {"type": "string", "minLength": random.choice([0, 2, 20]), "maxLength": random.choice([20, 30, 70])}
    strings = [string, {**string, "pattern": f"^{short}$"}, {"type": "string", "pattern": f"^{short}"}]
    strings += [{**string, "minLength": random.choice([0, 1]), "pattern": f"^{first}$"}, {"format": "hostname"}]
    keys = {"properties": {"ab": random.choice(strings)}, "propertyNames": random.choice(strings)}
    return random.choice(
        [
            *[("regex", runs(random, random.randint(2, 3)))] * 4,
            ("regex", f"(?!{runs(random, 0)}a){short}"),
            ("lark", f'start: (/a|{first}/ | "." start ".")+ /1|{second}/\n%ignore " "'),
            (
                "json",
                json.dumps({"type": "array", "items": random.choice(strings), "uniqueItems": random.random() < 0.3}),
            ),
            ("any-order-open-json", json.dumps({"type": "object", **keys})),
        ]
    )


def grammar(random: Random) -> tuple[str, str]:
    """Return one grammar in Lark and in GBNF. It is often ambiguous, left-recursive, nullable or partly useless."""

    def item(depth: int) -> tuple[str, str]:
        roll = random.random()
        if roll < 0.35:
            name = random.choice(["start", "one", "two"])
            return name, name.replace("start", "root")
        if depth == 0 or roll < 0.75:
            return random.choice([('"a"', '"a"'), ('"b"', '"b"'), ('"ab"', '"ab"'), *_RUNS])
        lark, gbnf = options(depth - 1)
        suffixes = random.choice([("*", "*"), ("+", "+"), ("?", "?"), ("~2", "{2}"), ("~0..4", "{0,4}"), ("~4", "{4}")])
        return f"({lark}){suffixes[0]}", f"({gbnf}){suffixes[1]}"

    def options(depth: int) -> tuple[str, str]:
        rows = [[item(depth) for _ in range(random.choice([0, 1, 1, 2, 2, 3]))] for _ in range(random.randint(1, 3))]
        lark = " | ".join(" ".join(each[0] for each in row) for row in rows)
        return lark, " | ".join(" ".join(each[1] for each in row) or '""' for row in rows)

    rules = {name: options(1) for name in ("start", "one", "two")}
    return (
        "".join(f"{name}: {body[0]}\n" for name, body in rules.items()),
        "".join(f"{name.replace('start', 'root')} ::= {body[1]}\n" for name, body in rules.items()),
    )


KEYS = ["a", "b", "ab", "c"]
_NUMBERS = [-12, -1, 0, 1, 2, 3, 10, 25, -0.5, 0.25, 1.5, 9.99]
_SCALARS = [None, True, False, "", "a", "b", "ab", "abc", "ba", "é\n", *_NUMBERS]
_PATTERNS = ["^a", "b$", "^[ab]$", "^(ab)*$", "^[a-c]{1,2}$", "a|c", "^.{2,}$", "^[ab]+$"]
_TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]


def value(random: Random, depth: int = 2) -> Any:
    """Return a small JSON value."""
    roll = random.random()
    if depth == 0 or roll < 0.4:
        return random.choice(_SCALARS)
    if roll < 0.65:
        return [value(random, depth - 1) for _ in range(random.randint(0, 3))]
    return {key: value(random, depth - 1) for key in random.sample(KEYS, random.randint(0, 2))}


def schema(random: Random, depth: int = 2, inside: bool = False) -> Any:
    """Return a schema of draft 2020-12. One that is `inside` a value may refer to the root."""
    if random.random() < 0.08:
        return {"$ref": "#"} if inside and random.random() < 0.6 else random.random() < 0.7

    def part() -> Any:
        return schema(random, depth - 1, inside=True)

    def same() -> Any:
        return schema(random, depth - 1, inside)

    def some(most: int) -> list[str]:
        return random.sample(KEYS, random.randint(1, most))

    makers: dict[str, Callable[[], Any]] = {
        "type": lambda: random.sample(_TYPES, random.randint(1, 3)),
        "enum": lambda: [value(random, 1) for _ in range(3)],
        "const": lambda: value(random, 1),
        "multipleOf": lambda: random.choice([2, 3, 0.5, 0.25, 1.5, 1001]),
        "pattern": lambda: random.choice(_PATTERNS),
        "required": lambda: some(2),
        "uniqueItems": lambda: True,
        "dependentRequired": lambda: {random.choice(KEYS): some(1)},
    }
    for keyword in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"):
        makers[keyword] = lambda: random.choice(_NUMBERS)
    for noun in ("Length", "Items", "Properties", "Contains"):
        makers[f"min{noun}"] = makers[f"max{noun}"] = lambda: random.randint(0, 4)
    nested: dict[str, Callable[[], Any]] = {
        **dict.fromkeys(("items", "contains", "additionalProperties", "propertyNames"), part),
        **dict.fromkeys(("unevaluatedProperties", "unevaluatedItems"), part),
        **dict.fromkeys(("not", "if", "then", "else"), same),
        **dict.fromkeys(("allOf", "anyOf", "oneOf"), lambda: [same(), same()]),
        "properties": lambda: {key: part() for key in some(3)},
        "patternProperties": lambda: {random.choice(_PATTERNS): part()},
        "prefixItems": lambda: [part() for _ in range(random.randint(1, 2))],
        "dependentSchemas": lambda: {random.choice(KEYS): same()},
    }
    chosen = random.sample(list(makers), random.randint(0 if depth else 1, 2))
    chosen += random.sample(list(nested), random.randint(1, 3)) if depth else []
    return {keyword: {**makers, **nested}[keyword]() for keyword in chosen}


def union(random: Random) -> Any:
    """Return a schema that combines or negates several kinds of object, of which some have a tag."""

    def member() -> Any:
        if random.random() < 0.2:
            return schema(random, 1)
        word = random.choice(["a", "b", "ab"])
        tags = [{"const": word}, {"pattern": f"^{word}$"}, {"type": "string", "pattern": f"^{word}$"}]
        properties = {key: random.choice([*tags, schema(random, 0)]) for key in random.sample(KEYS, 2)}
        closed = {"additionalProperties": schema(random, 0)} if random.random() < 0.2 else {}
        return {"properties": properties, "required": random.sample(KEYS, random.randint(0, 1)), **closed}

    whole = {random.choice(["oneOf", "oneOf", "anyOf", "allOf"]): [member() for _ in range(random.randint(2, 3))]}
    return random.choice([whole, {"not": whole}, {"allOf": [member(), whole]}, {"if": whole, "then": member()}])


def nested_union(random: Random) -> Any:
    """Return a schema whose cases require different keys, in different orders, also of the objects inside them."""

    def member(depth: int) -> Any:
        keys = random.sample(KEYS[:3], random.randint(1, 3))
        found = {
            "properties": {key: part(depth) for key in keys},
            "required": random.sample(keys, random.randint(len(keys) // 2, len(keys))),
        }
        rule = random.choice([False, False, None, None, None, part(0), part(depth)])
        return found if rule is None else {**found, "additionalProperties": rule}

    def part(depth: int) -> Any:
        if depth == 0 or random.random() < 0.4:
            return random.choice([{"const": 0}, {"const": 1}, {}, {"enum": [0, 1]}])
        inner = member(depth - 1)
        return random.choice([inner, inner, {"items": inner}, {"items": inner, "contains": member(0)}])

    cases = [member(1) for _ in range(random.randint(2, 3))]
    if random.random() < 0.4:
        for tag, case in enumerate(cases):
            rest = {key: each for key, each in case["properties"].items() if key != "a"}
            order = random.choice([{"a": None, **rest}, rest])
            case.update(
                properties={**order, "a": {"const": tag % 2}}, required=[*{"a": 0, **dict.fromkeys(case["required"])}]
            )
    conditional = dict(zip(("if", "then", "else"), cases, strict=False))
    return random.choice([{"anyOf": cases}, {"anyOf": cases}, {"oneOf": cases}, conditional])


def nested_value(random: Random, depth: int = 2) -> Any:
    """Return a value that has a fair chance under `nested_union`."""
    if depth == 0 or (depth == 1 and random.random() < 0.6):
        return random.randint(0, 1)
    found = {key: nested_value(random, depth - 1) for key in random.sample(KEYS[:3], random.randint(2, 1 + depth))}
    return [found] if depth == 1 and random.random() < 0.3 else found


def unique_items(random: Random) -> Any:
    """Return a schema with `uniqueItems` over items that have few values, so that they run out."""

    def item(depth: int) -> Any:
        roll = random.random()
        if depth == 0 or roll < 0.3:
            small = [{"type": "boolean"}, {"type": "integer", "minimum": 0, "maximum": 2}, {"enum": [1, "a", "ab"]}]
            return random.choice([*small, {"type": "string", "pattern": "^[ab]$"}, {"const": 0}, {"multipleOf": 0.5}])
        if roll < 0.65:
            keys = random.sample(KEYS, 2)
            members = {"properties": {key: item(depth - 1) for key in keys}, "required": keys[: random.randint(0, 2)]}
            return {"type": "object", **members, "additionalProperties": random.random() < 0.2}
        return array(depth - 1, random.random() < 0.5) | {"maxItems": random.randint(1, 3)}

    def array(depth: int, unique: bool) -> Any:
        extra: Any = random.choice([{}, {}, {"minItems": 2}, {"minItems": 3}, {"prefixItems": [item(0)]}])
        extra = {"contains": item(0)} if random.random() < 0.1 else extra
        return {"type": "array", "items": item(depth), "uniqueItems": unique, **extra}

    return {"anyOf": [array(2, True), array(1, False)]} if random.random() < 0.2 else array(2, True)
