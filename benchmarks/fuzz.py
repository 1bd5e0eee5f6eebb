"""`python -m benchmarks.fuzz`: feed damaged constraints to each parser. Only ConstraintError may come out."""

from __future__ import annotations

import argparse
import json
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable
from random import Random
from typing import Any

import numpy as np

import guiderail

from . import generators

_NOISE = [
    *"()[]{}|*+?\\/\"'^$.,:-~#%=<>! \n\0é\ud800",
    "{9999999999}",
    "~99999",
    "::=",
    "(?",
    r"\x",
    r"\u12",
    "..",
    "->",
]
_LARK_LINES = [
    *("%import common.WS", "%ignore WS", '%ignore " "', "%import common (INT, ESCAPED_STRING)", "%import .other.X"),
    *("%declare X", "%override one: INT", '%extend two: "z"i', 'pair{x, y}: x "," y', "%extend one: pair{two, /b/i}"),
    *('X.2: "a".."f" /(?!b)./s', "%extend start: X -> named", "%extend two: [pair{pair{one, X}, one}]", "// note"),
]
_ODD_VALUES: list[Any] = [
    None,
    True,
    -1,
    1.5,
    1e308,
    10**40,
    10**9,
    "",
    "#",
    "#/x",
    "//[",
    "(",
    "date",
    [],
    [[]],
    {},
    {"a": 1},
]
_ODD_KEYWORDS = [
    *("$ref", "$id", "$schema", "$anchor", "$dynamicRef", "$dynamicAnchor", "$recursiveRef", "$defs", "format"),
    *("uniqueItems", "additionalItems", "dependencies", "items", "type", "enum", "pattern", "multipleOf", "maxLength"),
]


def _damaged(random: Random, text: str) -> str:
    for _ in range(random.choice([0, 1, 1, 2, 4])):
        start = random.randint(0, len(text))
        end = min(start + random.choice([0, 0, 1, 3]), len(text))
        text = text[:start] + random.choice([*_NOISE, "", text[start : end + 4] * random.choice([2, 200])]) + text[end:]
    return text


def _odd_schema(random: Random, value: Any) -> Any:
    if random.random() < 0.02:
        return random.choice(_ODD_VALUES)
    if isinstance(value, list):
        return [_odd_schema(random, item) for item in value]
    if not isinstance(value, dict):
        return value
    extra = {random.choice(_ODD_KEYWORDS): random.choice(_ODD_VALUES)} if random.random() < 0.1 else {}
    return {**{key: _odd_schema(random, member) for key, member in value.items()}, **extra}


def _schema(random: Random) -> str:
    if random.random() < 0.15:
        return json.dumps({"pattern": _damaged(random, generators.regex(random)), "maxLength": random.randint(0, 9)})
    text = json.dumps(_odd_schema(random, generators.schema(random)))
    return _damaged(random, text) if random.random() < 0.1 else text


def _lark(random: Random) -> str:
    return _damaged(random, generators.grammar(random)[0] + "\n".join(random.sample(_LARK_LINES, random.randint(0, 6))))


SOURCES: dict[str, Callable[[Random], str]] = {
    "regex": lambda random: _damaged(random, generators.regex(random)),
    "lark": _lark,
    "gbnf": lambda random: _damaged(random, generators.grammar(random)[1]),
    "json": _schema,
}
_VOCABULARY = guiderail.Vocabulary([*(bytes([byte]) for byte in range(256)), b"ab", b'":', b'","', None], [259])


def try_one(kind: str, seed: int) -> str:
    """Compile one input and, if it is accepted, walk some way through it. Raises on any fault."""
    random = Random(seed)
    try:
        matcher = guiderail.Guide(guiderail.Constraint(kind, SOURCES[kind](random)), _VOCABULARY).matcher()
        mask = _VOCABULARY.new_mask()
        for _ in range(12):
            matcher.fill_mask(mask)
            allowed = np.flatnonzero(np.unpackbits(mask.view(np.uint8), bitorder="little")).tolist()
            if not allowed or not matcher.advance(random.choice(allowed)):
                raise AssertionError("a dead end, or a token that the mask allows and the matcher does not")
    except guiderail.ConstraintError:
        return "refused"
    return "accepted"


def main() -> int:
    """Fuzz, and return 1 if anything went wrong."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fuzz", description=__doc__)
    parser.add_argument("--parser", choices=list(SOURCES), action="append", help="default: each in turn")
    parser.add_argument("--seconds", type=float, default=600, help="wall-clock time for each parser (default: 600)")
    parser.add_argument("--seed", type=int, default=0, help="the first input's; each input takes the next")
    options = parser.parse_args()
    faults = 0
    for kind in options.parser or SOURCES:
        guiderail.regex("a", _VOCABULARY)
        counts: Counter[str] = Counter()
        seed, slowest, end, began = options.seed, 0.0, time.monotonic() + options.seconds, time.thread_time()
        while time.monotonic() < end:
            before = time.thread_time()
            try:
                counts[try_one(kind, seed)] += 1
            except Exception:
                counts["faults"] += 1
                print(f"{kind}, seed {seed}: {SOURCES[kind](Random(seed))[:500]!a}\n{traceback.format_exc(-2)}")
            slowest = max(slowest, time.thread_time() - before)
            seed += 1
        print(
            f"{kind}: {dict(counts)} in {time.thread_time() - began:.0f} s of CPU, slowest {slowest:.2f} s", flush=True
        )
        faults += counts["faults"]
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
