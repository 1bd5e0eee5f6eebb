"""Outside test data, where a checkout has it beside it."""

import json
from collections import Counter
from pathlib import Path

import pytest

import guiderail

from .helpers import BYTES, accepts

SHARED = Path(__file__).parents[2] / "../shared"


def rows(name):
    if not (SHARED / name).exists():
        pytest.skip(f"no {name} beside this checkout")
    return [json.loads(line) for line in (SHARED / name).read_text(encoding="utf-8").split("\n") if line]


def outcome(case):
    try:
        guide = guiderail.json_schema(case["schema"], BYTES)
    except guiderail.ConstraintError:
        return "refused"
    wrong = set()
    for test in case["tests"]:
        spellings = (json.dumps(test["data"], ensure_ascii=False, separators=s) for s in ((", ", ": "), (",", ":")))
        if any(accepts(guide, text) for text in spellings) != test["valid"]:
            wrong.add("too-strict" if test["valid"] else "leaks")
    return min(wrong, default="exact")


@pytest.mark.parametrize(("name", "least"), [("json-schema-suite", 303), ("real-schemas", 588)])
def test_nothing_leaks_and_coverage_holds(name, least):
    outcomes = Counter(map(outcome, rows(f"data/{name}.jsonl")))
    assert outcomes["leaks"] == 0
    assert outcomes["exact"] >= least, outcomes


def test_reported_inputs():
    for case in rows("reported-inputs.jsonl"):
        make = {"json": guiderail.json_schema, "regex": guiderail.regex}.get(case["kind"], guiderail.grammar)
        guide = make(case["constraint"], BYTES)
        assert [text for text in case["valid"] + case["invalid"] if accepts(guide, text)] == case["valid"], case["id"]
