"""Keys in any order, and `uniqueItems`: nothing twice, nothing missing and no dead end."""

import json
from itertools import permutations, product
from random import Random

import pytest

import guiderail
from benchmarks import generators, oracles

from .helpers import BYTES, SMALL, accepts, after, allowed, assert_masks_list

BIT = {"type": "integer", "minimum": 0, "maximum": 1}
CLOSED = {"type": "object", "additionalProperties": False}


def compact(value):
    return json.dumps(value, separators=(",", ":"))


def objects(keys, values=(0, 1)):
    """Every object over some keys, in every order."""
    return [
        dict(zip(order, picked, strict=True))
        for size in range(len(keys) + 1)
        for order in permutations(keys, size)
        for picked in product(values, repeat=size)
    ]


def distinct_lists(values, least=0, most=3):
    lists = (list(items) for size in range(least, most + 1) for items in product(values, repeat=size))
    return [items for items in lists if all(item not in items[:index] for index, item in enumerate(items))]


@pytest.mark.parametrize(
    ("extra", "valid"),
    [
        ({}, lambda value: True),
        ({"required": ["ab", "c"]}, lambda value: "ab" in value and "c" in value),
        ({"required": ["c"], "maxProperties": 2}, lambda value: "c" in value and len(value) <= 2),
        ({"minProperties": 2}, lambda value: len(value) >= 2),
        ({"not": {"additionalProperties": {"const": 0}}}, lambda value: 1 in value.values()),
        ({"not": {"propertyNames": {"const": "a"}}, "maxProperties": 1}, lambda value: list(value) in (["ab"], ["c"])),
    ],
)
def test_masks_for_keys_in_any_order_equal_brute_force(extra, valid):
    never = {"type": "array", "minItems": 1, "items": {"$ref": "#/properties/never"}}
    schema = {**CLOSED, "properties": {"a": BIT, "ab": BIT, "never": never, "c": BIT}, **extra}
    guide = guiderail.json_schema(schema, SMALL, compact=True, key_order="any")
    assert_masks_list(guide, map(compact, filter(valid, objects(["a", "ab", "c"]))))


def test_hundreds_of_keys_come_in_any_order():
    names = [f"key{number}" for number in range(300)]
    schema = {**CLOSED, "properties": dict.fromkeys(names, BIT), "required": names[::2]}
    guide = guiderail.json_schema(schema, BYTES, key_order="any")
    shuffled = Random(0).sample(names, len(names))
    assert accepts(guide, json.dumps(dict.fromkeys(shuffled, 0)))
    assert not accepts(guide, json.dumps({name: 0 for name in shuffled if name != "key298"}))


@pytest.mark.parametrize(
    "schema",
    [
        {**CLOSED, "properties": {"a": {}}, "minProperties": 2},
        {"type": "object", "properties": {"a": {}}, "minProperties": 3, "maxProperties": 2},
        {"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]},
    ],
)
def test_an_object_that_no_order_can_finish_is_refused(schema):
    with pytest.raises(guiderail.ConstraintError, match="no output"):
        guiderail.json_schema(schema, BYTES, key_order="any")


PAIRS = {"type": "array", "items": BIT, "maxItems": 2}


@pytest.mark.parametrize(
    ("schema", "language"),
    [
        ({"items": {"type": "boolean"}}, distinct_lists([True, False])),
        ({"items": {"enum": ["a", "ab", "abc", ""]}, "minItems": 2}, distinct_lists(["a", "ab", "abc", ""], 2, 4)),
        ({"items": {"type": "integer", "enum": [1, 12, -1]}}, distinct_lists([1, 12, -1])),
        ({"items": {"type": "string", "pattern": "^[ab]$"}}, distinct_lists("ab")),
        ({"items": {**PAIRS, "uniqueItems": True}, "maxItems": 3}, distinct_lists(distinct_lists([0, 1]))),
        (
            {"items": {**CLOSED, "properties": {"a": BIT, "b": BIT}, "required": ["a"]}, "maxItems": 2},
            distinct_lists([each for each in objects("ab") if "a" in each], most=2),
        ),
        ({"prefixItems": [{"type": "boolean"}, {"const": True}], "items": False, "minItems": 2}, [[False, True]]),
        (
            {"items": {"enum": ["a", "b", "c"]}, "contains": {"const": "c"}, "maxItems": 2},
            [items for items in distinct_lists("abc", most=2) if "c" in items],
        ),
    ],
    ids=lambda value: str(value)[:40],
)
def test_masks_under_unique_items_equal_brute_force(schema, language):
    schema = {"type": "array", "uniqueItems": True, **schema}
    assert_masks_list(guiderail.json_schema(schema, SMALL, compact=True, key_order="any"), map(compact, language))


def test_a_repeat_leaves_the_alternatives_without_unique_items():
    unique = {"type": "array", "items": BIT, "uniqueItems": True}
    zeros = {"type": "array", "items": {"type": "integer", "const": 0}, "maxItems": 3}
    guide = guiderail.json_schema({"anyOf": [unique, zeros]}, SMALL, compact=True)
    assert_masks_list(guide, map(compact, [*distinct_lists([0, 1]), [0, 0], [0, 0, 0]]))


@pytest.mark.parametrize(
    ("one", "other", "equal"),
    [
        ("1", "1.0", True),
        ("1.0", "1", True),
        ("1", "1.00", True),
        ("10", "1e1", True),
        ("0", "-0", True),
        ('"a"', r'"\u0061"', True),
        ('"/"', r'"\/"', True),
        ('{"a":1,"b":[2]}', '{ "b": [ 2.0 ], "a": 1 }', True),
        ("1", "1.01", False),
        ("1", "true", False),
        ('"1"', '"1.0"', False),
        ('"a b"', '"ab"', False),
        ("[1,2]", "[2,1]", False),
        ("[[]]", "[]", False),
        ("[[],1]", "[[1]]", False),
        ('{"a":1,"b":2}', '{"a":1}', False),
        ('{"a":{}}', '{"a":[]}', False),
    ],
)
def test_items_are_compared_as_values(one, other, equal):
    assert accepts(guiderail.json_schema({"uniqueItems": True}, BYTES), f"[{one}, null, {other}]") != equal


def test_a_number_that_can_only_repeat_is_never_started():
    guide = guiderail.json_schema({"items": {"minimum": 1, "maximum": 2}, "uniqueItems": True}, BYTES, compact=True)
    assert not {*b"2"} & {*allowed(after(guide, "[2.0,"))}
    assert bytes(allowed(after(guide, "[1,1"))) == b"."
    assert bytes(allowed(after(guide, "[1,1.0"))) == b"0123456789"


def test_rollback_and_copies_forget_items():
    matcher = after(guiderail.json_schema({"uniqueItems": True}, BYTES), '["a","b",')
    copy = matcher.copy()
    matcher.rollback(4)
    assert [all(map(each.advance, b'"b"]')) for each in (matcher, copy)] == [True, False]


def test_a_long_array_and_a_deep_one_stay_exact():
    guide = guiderail.json_schema({"uniqueItems": True, "items": {"$ref": "#"}}, BYTES)
    items = [{"id": number, "tags": [number % 7, "x"]} for number in range(400)]
    assert [accepts(guide, json.dumps(each)) for each in (items, [*items, items[123]])] == [True, False]
    assert [accepts(guide, "[" * 60 + inner + "]" * 60) for inner in ("1,2", "1,1")] == [True, False]


@pytest.mark.parametrize(("key_order", "extra_keys"), [("schema", "any"), ("any", "any"), ("auto", "invited")])
def test_random_arrays_that_run_out_of_items_agree_with_the_judge(key_order, extra_keys):
    verdicts = []
    for random in map(Random, range(30)):
        try:
            verdicts += oracles.check_schema(generators.unique_items(random), random, key_order, extra_keys)
        except guiderail.ConstraintError as error:
            assert "may be too few" in str(error)
    assert min(verdicts.count(True), verdicts.count(False)) > 20


def test_the_one_value_that_contains_wants_is_not_used_up_as_a_fraction():
    schema = {"items": {"enum": [1, "a"]}, "uniqueItems": True, "contains": {"type": "integer"}}
    guide = guiderail.json_schema(schema, BYTES)
    assert after(guide, "[1.") is None
    assert after(guide, '["a",1]').is_accepting
    with pytest.raises(guiderail.ConstraintError, match="`uniqueItems` beside"):
        guiderail.json_schema({"uniqueItems": True, "contains": {"type": "integer", "enum": [1]}}, BYTES)
