"""`python -m benchmarks.scheduler`: guiderail and xgrammar under one release's own scheduler, with tool calls."""

from __future__ import annotations

import argparse
import json
from random import Random
from statistics import median
from typing import Any

from .beside_vllm import measured

_WORDS = [
    *("order", "city", "user", "ticket", "invoice", "flight", "file", "event", "price", "note", "route", "stock"),
    *("album", "patient", "device", "region", "task", "report", "coupon", "branch", "query", "seat", "meal", "alert"),
]


def _parameter(random: Random, may_nest: bool = True) -> tuple[dict[str, Any], Any]:
    """A schema that both engines enforce, and a value of it."""
    words, most = random.sample(_WORDS, 4), random.randrange(10, 1000)
    kinds: list[tuple[dict[str, Any], Any]] = [
        ({"type": "string"}, " ".join(words)),
        ({"type": "string"}, words[0]),
        ({"type": "string", "enum": words}, words[0]),
        ({"type": "integer", "minimum": 0, "maximum": most}, most // 2),
        ({"type": "number"}, most / 4),
        ({"type": "boolean"}, True),
        ({"type": "array", "items": {"type": "string"}}, words[:2]),
    ]
    return _object(random, False) if may_nest and random.random() < 0.1 else random.choice(kinds)


def _object(random: Random, may_nest: bool = True) -> tuple[dict[str, Any], Any]:
    members = {name: _parameter(random, may_nest) for name in random.sample(_WORDS, random.randint(2, 5))}
    properties = {name: schema for name, (schema, _) in members.items()}
    schema = {"type": "object", "properties": properties, "required": list(members)[:2], "additionalProperties": False}
    return schema, {name: value for name, (_, value) in members.items()}


def tool_set(seed: int, count: int) -> dict[str, Any]:
    """That many strict tools, and valid calls of the last four in hermes' syntax."""
    random, tools, calls = Random(seed), [], []
    for number in range(count):
        name, (schema, value) = "_".join((*random.sample(_WORDS, 2), str(number))), _object(random)
        tools.append({"type": "function", "function": {"name": name, "parameters": schema, "strict": True}})
        calls.append(f"<tool_call>\n{json.dumps({'name': name, 'arguments': value})}\n</tool_call>")
    return {"tools": tools, "call": "".join(calls[-4:])}


def main() -> None:
    """Print each backend's figures as JSON: the median of the rounds, each of which has new tools."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scheduler", description=__doc__)
    parser.add_argument("--vllm", default="0.36.0")
    parser.add_argument("--requests", type=int, default=64)
    parser.add_argument("--tools", type=int, default=8, help="in each request (default: 8)")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    rounds = [
        [tool_set(number * options.requests + place, options.tools) for place in range(options.requests)]
        for number in range(options.rounds)
    ]
    given = {"warm_up": [tool_set(10**6, 2)], "rounds": rounds, "large": [tool_set(10**7 + n, 100) for n in range(5)]}
    for backend, figures in measured(
        options.vllm, "scheduler_cell.py", given, ("xgrammar", "guiderail-tag", "guiderail")
    ):
        print(json.dumps({"backend": backend, **{name: round(median(it), 2) for name, it in figures.items()}}))


if __name__ == "__main__":
    main()
