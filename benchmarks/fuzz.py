"""`python -m benchmarks.fuzz`: feed damaged constraints to each parser, and compare sound ones with the judges."""

from __future__ import annotations

import argparse
import json
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from random import Random
from typing import Any
from unittest import mock

import guiderail
from guiderail.engine import machine
from guiderail.schema import algebra
from guiderail.schema.style import EXTRA_KEYS, KEY_ORDERS

from . import generators, oracles

_SLOW_MASK = 1.0
"""CPU seconds, several times what the limit on steps takes. A slower mask has done work that no step counts."""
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


def _damaged_input(kind: str) -> Callable[[Random], object]:
    def check(random: Random) -> object:
        guide = guiderail.Guide(guiderail.Constraint(kind, SOURCES[kind](random)), oracles.VOCABULARY)
        return oracles.write(guide, random, steps=12, compared=0.05)

    return check


def _sound_grammar(random: Random) -> object:
    lark, gbnf = generators.grammar(random)
    return oracles.check_grammar(random.choice([lark, gbnf]), gbnf, random)


def _long_output(random: Random) -> None:
    """Never stop, so that an ambiguous grammar's work has room to grow."""
    matcher = guiderail.grammar(generators.grammar(random)[0], oracles.VOCABULARY).matcher()
    while len(matcher) < 100 and (options := sorted({*oracles.allowed(matcher)} - {*oracles.VOCABULARY.stop_tokens})):
        if not matcher.advance(token := random.choice(options)):
            raise oracles.Disagreement(f"the mask allows token {token}, and the matcher does not")


def _sound_schema(
    make: Callable[[Random], Any], make_value: Callable[[Random], Any] = generators.value
) -> Callable[[Random], object]:
    return lambda random: oracles.check_schema(
        make(random), random, random.choice(KEY_ORDERS), random.choice(EXTRA_KEYS), make_value
    )


def _sound_union(random: Random) -> object:
    with mock.patch.object(algebra, "PLAIN_CASES", random.choice([0, 4])):  # as if these small ones were too large
        return _sound_schema(generators.union)(random)


CHECKS: dict[str, Callable[[Random], object]] = {
    **{kind: _damaged_input(kind) for kind in SOURCES},
    "sound-regex": lambda random: oracles.check_regex(generators.regex(random), random),
    "sound-runs": lambda random: oracles.check_regex(generators.runs(random), random),
    "sound-masks": oracles.check_masks,
    "sound-lazy": lambda random: oracles.check_regex(generators.lazy_regex(random), random, lazy_terminal=True),
    "sound-grammar": _sound_grammar,
    "long-output": _long_output,
    "sound-json": _sound_schema(generators.schema),
    "sound-union": _sound_union,
    "sound-nested": _sound_schema(generators.nested_union, generators.nested_value),
    "sound-unique": _sound_schema(generators.unique_items),
}


def try_one(kind: str, seed: int) -> str:
    """Run one check. It ends as accepted, refused or stopped by a limit on an output; any fault is raised."""
    tiny_caches = mock.patch.multiple(machine, FIRST_SIZE=1 << 8, CACHE_SIZE=1 << 10)
    try:
        with tiny_caches if seed % 4 == 0 else nullcontext():  # these fill, grow and are left all the time
            CHECKS[kind](Random(seed))
    except guiderail.ConstraintError as error:
        return "stopped" if "too ambiguous" in str(error) else "refused"
    return "accepted"


class _Meter:
    """Stands in for `Matcher.fill_mask`, and keeps the most that one mask took."""

    def __init__(self) -> None:
        self.seconds, self.steps = 0.0, 0
        self._fill = guiderail.Matcher.fill_mask

    def fill_mask(self, matcher: guiderail.Matcher, mask: Any) -> None:
        """Fill the mask, and raise if that is slow, even where a limit ends it."""
        before = time.thread_time()
        try:
            self._fill(matcher, mask)
            self.steps = max(self.steps, matcher.steps)
        finally:
            self.seconds = max(self.seconds, spent := time.thread_time() - before)
            if spent > _SLOW_MASK:
                raise oracles.Disagreement(f"a mask took {spent:.1f} s, and counted {matcher.steps:,} steps")


def _fuzz(kind: str, seed: int, seconds: float) -> int:
    """Run one check on seed after seed, print what came of it, and return the number of faults."""
    counts: Counter[str] = Counter()
    meter, slowest, end = _Meter(), (0.0, 0), time.monotonic() + seconds
    with mock.patch.object(guiderail.Matcher, "fill_mask", lambda matcher, mask: meter.fill_mask(matcher, mask)):
        while time.monotonic() < end:
            before = time.thread_time()
            try:
                counts[try_one(kind, seed)] += 1
            except Exception:
                counts["faults"] += 1
                print(f"{kind}, seed {seed}:\n{traceback.format_exc(-2)}")
            slowest = max(slowest, (time.thread_time() - before, seed))
            seed += 1
    print(f"{kind}: {dict(counts)}; the slowest, seed {slowest[1]}, took {slowest[0]:.2f} s of CPU")
    print(f"    a mask took at most {meter.seconds:.3f} s, and a finished one {meter.steps:,} steps", flush=True)
    return counts["faults"]


def main() -> int:
    """Fuzz, and return 1 if anything went wrong."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fuzz", description=__doc__)
    parser.add_argument("--parser", choices=list(CHECKS), action="append", help="default: each in turn")
    parser.add_argument("--seconds", type=float, help="wall-clock time for each (default: its share of ten minutes)")
    parser.add_argument("--seed", type=int, default=0, help="the first input's; each input takes the next")
    options = parser.parse_args()
    guiderail.regex("a", oracles.VOCABULARY)
    kinds = options.parser or CHECKS
    faults = sum(_fuzz(kind, options.seed, options.seconds or 600 / len(kinds)) for kind in kinds)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
