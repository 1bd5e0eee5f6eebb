"""Unions and negations that multiply out to too many cases unless they are split with care."""

import json
import re
from random import Random

import pytest

import guiderail
from benchmarks import generators, oracles
from guiderail.schema import algebra
from guiderail.schema.patterns import read_pattern

from .helpers import BYTES, accepts

NAMES = [f"k{number}" for number in range(12)]


def tagged(tag, required=()):
    return [
        {"properties": {"tag": tag(name), name: {"type": "integer"}}, "required": [name, *required]} for name in NAMES
    ]


@pytest.mark.parametrize("key_order", ["schema", "any"])
@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        (
            {"not": {"oneOf": tagged(lambda name: {"const": name}, required=["tag"])}},
            [{}, {"tag": "k3"}, {"tag": "k3", "k3": None}, {"tag": "other"}],
            [{"tag": "k3", "k3": 1}, {"k3": 1, "tag": "k3"}, {"k11": 1, "tag": "k11"}],
        ),
        (
            {"required": ["tag"], "oneOf": tagged(lambda name: {"const": name})},
            [{"tag": "k3", "k3": 1}, {"tag": "k3", "k3": 1, "k4": 1}],
            [{"k3": 1}, {"tag": "k3", "k4": 1}, {"tag": "k3", "k3": None}],
        ),
        (
            {"oneOf": tagged(lambda name: {"type": "string", "pattern": f"^{name}$"}, required=["tag"])},
            [{"tag": "k1", "k1": 1}, {"tag": "k11", "k11": 1}],
            [{"tag": "k1", "k11": 1}, {"tag": "k1\n", "k1": 1}],
        ),
        (
            {"oneOf": [{"properties": {name: {"type": "integer"}}, "required": [name]} for name in NAMES]},
            [{"k0": 1}, {"k0": 1, "k7": None}],
            [{}, {"k0": None}, {"k0": 1, "k7": 1}],
        ),
    ],
    ids=["negated", "tag required outside", "tags by pattern", "one key of many"],
)
def test_a_wide_union_of_objects_is_exact(schema, valid, invalid, key_order):
    guide = guiderail.Guide(guiderail.Constraint.json_schema(schema, key_order=key_order), BYTES, limited=False)
    assert [value for value in valid + invalid if accepts(guide, json.dumps(value))] == valid


def test_independent_choices_are_still_refused_by_the_limit():
    either = [{"anyOf": [{"required": [name]}, {"required": [name.upper()]}]} for name in NAMES]
    with pytest.raises(guiderail.ConstraintError, match="splits into over 512 cases"):
        guiderail.json_schema({"allOf": either}, BYTES)


@pytest.mark.parametrize(("batch", "key_order"), [(4, "schema"), (5, "any")])
def test_random_schemas_split_with_care_agree_with_the_judge(monkeypatch, batch, key_order):
    monkeypatch.setattr(algebra, "PLAIN_CASES", 0)
    verdicts = []
    for random in map(Random, range(30 * batch, 30 * (batch + 1))):
        try:
            verdicts += oracles.check_schema(generators.union(random), random, key_order)
        except guiderail.ConstraintError as error:
            assert re.search("limit|too complex|`uniqueItems`|`multipleOf`", str(error))
    assert min(verdicts.count(True), verdicts.count(False)) > 100


def test_a_search_that_has_succeeded_forgets_its_other_words():
    words = ["list", "date", "time", "string", "enum", "int", "double", "long", "boolean", "number"]
    assert len(read_pattern("|".join(words) + "|^x$").wide.dfa.edges) < 100
    guide = guiderail.json_schema({"type": "string", "not": {"pattern": "|".join(words) + "|^x$"}}, BYTES)
    assert [text for text in ("x", "xx", "dat", "a date!", "in t") if accepts(guide, f'"{text}"')] == [
        "xx",
        "dat",
        "in t",
    ]
