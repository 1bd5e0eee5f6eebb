"""Public test data that the project does not carry. `pytest --outside-data DIR` runs these."""

import json
from collections import Counter

import pytest

import guiderail
from benchmarks import corpus, coverage

from .helpers import BYTES, accepts

pytestmark = pytest.mark.outside


@pytest.mark.parametrize(
    ("name", "key_order", "extra_keys", "least"),
    [
        ("json-schema-suite", "schema", "any", 313),
        ("json-schema-suite", "any", "any", 323),
        ("real-schemas", "schema", "any", 589),
        ("real-schemas", "any", "any", 600),
        ("json-schema-suite", "auto", "invited", 313),
        ("real-schemas", "auto", "invited", 566),
    ],
)
def test_nothing_leaks_and_coverage_holds(outside_data, name, key_order, extra_keys, least):
    cases = corpus.load(outside_data / "data" / f"{name}.jsonl")
    outcomes = Counter(coverage.outcome(case, key_order, extra_keys) for case in cases)
    assert outcomes["leaks"] == 0
    assert outcomes["exact"] >= least, outcomes


def test_reported_inputs(outside_data):
    lines = (outside_data / "reported-inputs.jsonl").read_text(encoding="utf-8").split("\n")
    for case in map(json.loads, filter(None, lines)):
        make = {"json": guiderail.json_schema, "regex": guiderail.regex}.get(case["kind"], guiderail.grammar)
        guide = make(case["constraint"], BYTES)
        assert [text for text in case["valid"] + case["invalid"] if accepts(guide, text)] == case["valid"], case["id"]
