"""Which keys an object is given, and in what order: `extra_keys` and `key_order`."""

import itertools
import json
import re
from random import Random

import pytest

import guiderail
from benchmarks import generators, oracles
from guidecheck.constraints.spelling import SPACED
from guidecheck.constraints.syntax import NOTATIONS
from guiderail.schema import keys, parameters

from .helpers import BYTES, SMALL, accepts, after, assert_masks_list

ONE, STRING = {"const": 1}, {"type": "string"}


def having(names, required="", **more):
    """An object whose keys are letters. A key is required if `required` has it, and its value is 1 unless given."""
    properties = {name: more.pop(name, ONE) for name in names}
    return {"type": "object", "properties": properties, "required": list(required), **more}


def closed(names, required="", **more):
    return having(names, required, additionalProperties=False, **more)


def ones(names):
    return dict.fromkeys(names, 1)


def written(schema, values, **options):
    guide = guiderail.json_schema(schema, BYTES, **options)
    return [value for value in values if accepts(guide, json.dumps(value))]


@pytest.mark.parametrize(
    ("options", "passing"),
    [
        ({}, "abc bac acb"),
        ({"key_order": "schema"}, "abc"),
        ({"key_order": "any"}, "abc bac acb cab"),
        ({"extra_keys": "any"}, "abc bac acb abcx xac"),
        ({"key_order": "schema", "extra_keys": "any"}, "abc abcx"),
        ({"key_order": "any", "extra_keys": "any"}, "abc bac acb cab abcx xac"),
    ],
)
def test_each_setting_in_a_schema_and_in_a_tag(options, passing):
    schema, orders = having("abc", "ca"), ["abc", "bac", "acb", "cab", "abcx", "xac", "ab"]
    assert ["".join(each) for each in written(schema, map(ones, orders), **options)] == passing.split()
    for style in ("json", *parameters.NOTATIONS):
        node = {"type": "json_schema", "json_schema": schema, "style": style}
        guide = guiderail.structural_tag({"format": node}, BYTES, **options)
        for spell in NOTATIONS.get(style) or [lambda value, _: json.dumps(value)]:
            assert [each for each in orders if accepts(guide, spell(ones(each), SPACED))] == passing.split(), style


@pytest.mark.parametrize("option", ["key_order", "extra_keys"])
def test_an_unknown_setting_is_named(option):
    with pytest.raises(guiderail.ConstraintError, match=f"`{option}` must be one of .*, not 'sorted'"):
        guiderail.json_schema({}, BYTES, **{option: "sorted"})


@pytest.mark.parametrize("most", [2, 3, 4])
def test_masks_equal_brute_force(most):
    schema = closed("abcd", "db", maxProperties=most, **{name: {"type": "null"} for name in "abcd"})
    orders = (order for size in range(most + 1) for order in itertools.permutations("abcd", size))
    texts = [
        json.dumps(dict.fromkeys(order), separators=(",", ":")) for order in orders if re.search("b.*d", "".join(order))
    ]
    assert_masks_list(guiderail.json_schema(schema, SMALL, compact=True), texts)


def test_required_keys_wait_beyond_one_word_of_a_roll():
    names = [f"k{number}" for number in range(70)]
    orders = [
        [*names[:40], "x", *names[40:]],
        [*names[:28], *names[29:], names[28]],
        [names[35], *names[:35], *names[36:]],
    ]
    assert [list(each) for each in written(having(["x", *names], names), map(ones, orders))] == orders[:1]


@pytest.mark.parametrize(
    ("schema", "passing", "blocked"),
    [
        ({"allOf": [having("a"), {"$ref": "#/$defs/b"}], "$defs": {"b": having("b")}}, "ab ba", "ax"),
        (having("a", "ab"), "ab", "abx"),
        (having("a", dependentRequired={"a": ["b"]}), "ab ba b", "a x"),
        (having("a", **{"if": {"required": ["a"]}, "then": having("b")}), "ab b", "x"),
        ({"anyOf": [having("a", "a"), having("b", "b")]}, "ab ba", "ax"),
        ({"oneOf": [having("a", "a"), having("b", "b")]}, "a b", "ab ax"),
        (having("a", patternProperties={"^b": {}}), "ab ba", "ax"),
        (having("ab", minProperties=2), "ab", "ax"),
        (having("ab", minProperties=3), "abx", "ab"),
        (having("a", **{"not": closed("a")}), "ax", "a"),
        (having("a", **{"not": {"required": ["b"]}}), "a", "ab ax"),
        (having("a", additionalProperties=True), "ax", ""),
        (having("a", additionalProperties={}), "ax", ""),
        (having("a", unevaluatedProperties=ONE), "ax", ""),
        (having("a", propertyNames={"maxLength": 1}), "ax", ""),
        (having("a", discriminator="a"), "ax", ""),
        ({"oneOf": [having("a", "a"), having("b", "b")], "discriminator": {"propertyName": "a"}}, "ax", "ab"),
        (having(""), "x", ""),
        ({"if": having("a", "a"), "then": {"required": ["b"]}}, "abx x", "a"),
    ],
)
def test_the_keys_that_are_invited(schema, passing, blocked):
    values = [ones(each) for each in (*passing.split(), *blocked.split())]
    assert [list(each) for each in written(schema, values)] == [list(each) for each in passing.split()]


def test_a_key_is_invited_by_any_case_of_the_object_around_it():
    schema = having("an", n=having("p"), **{"if": {"required": ["a"]}, "then": having("n", n=having("q"))})
    assert written(schema, [{"n": ones("pq")}, {"n": ones("px")}]) == [{"n": ones("pq")}]


def test_a_test_of_an_item_declares_nothing():
    assert written({"contains": having("a", "a")}, [[ones("ax")], [ones("x")]]) == [[ones("ax")]]


def test_items_get_other_keys_only_if_they_need_them_to_differ():
    items = [ones("a"), ones("ax")]
    assert written({"items": having("a", "a"), "uniqueItems": True, "minItems": 2}, [items]) == [items]
    assert not written({"items": having("ab", "a"), "uniqueItems": True, "minItems": 2}, [items])


def test_the_schema_key_is_allowed_and_never_forced():
    values = [{"$schema": "s", "a": 1, "b": 1}, {"a": 1, "$schema": "s", "b": 1}]
    assert written(having("ab", "ab"), values) == values
    assert written(having("ab", "ab"), values, key_order="schema") == values[:1]
    assert not written(closed("ab", "ab"), values)
    assert after(guiderail.json_schema(having("ab", "a"), BYTES), '{"a":1,"b":1,') is None


@pytest.mark.parametrize(
    ("cases", "passing", "blocked"),
    [
        ([closed("ab", "ab"), closed("ac", "ac")], "ab ac", "ba ca"),
        ([closed("abc", "abc"), closed("ab", "a")], "bac ba", "cab acb"),
        ([closed("abc", "abc", c=STRING), closed("bac", "abc")], "abc bac", "cab"),
    ],
)
def test_a_key_waits_only_if_it_does_in_every_case(cases, passing, blocked):
    values = [ones(each) for each in (*passing.split(), *blocked.split())]
    assert [list(each) for each in written({"anyOf": cases}, values)] == [list(each) for each in passing.split()]


@pytest.mark.parametrize("wrap", [lambda inner: inner, lambda inner: [inner]])
def test_a_nested_object_is_free_until_its_case_is_known(wrap):
    def union(order):
        inner = [having("pq", required) for required in ("pq", "")]
        inner = inner if wrap(0) == 0 else [{"items": each} for each in inner]
        return {"anyOf": [closed(order, order, t={"const": tag}, n=each) for tag, each in enumerate(inner)]}

    backwards = wrap(ones("qp"))
    assert written(union("nt"), [{"n": backwards, "t": 0}])
    assert written(union("tn"), [{"t": tag, "n": backwards} for tag in (0, 1)]) == [{"t": 1, "n": backwards}]


def test_one_tools_arguments_invite_nothing_into_anothers():
    calls = [having("tn", "tn", t={"enum": [name]}, n=having(name)) for name in "ab"]
    assert written({"anyOf": calls}, [{"t": "a", "n": ones(names)} for names in ("a", "b")]) == [
        {"t": "a", "n": {"a": 1}}
    ]


def test_a_wide_union_shares_keys_within_each_tag_or_stays_open(monkeypatch):
    monkeypatch.setattr(keys, "MAX_BORROWED", 3)
    tagged = [having(f"t{name}", "t", t={"const": tag}) for tag, name in zip((1, 1, 2), "abc", strict=True)]
    assert written({"anyOf": tagged}, map(ones, ["tab", "tc", "tx"])) == [ones("tab")]
    assert written({"anyOf": [having(name, name) for name in "abc"]}, [ones("ax")])


@pytest.mark.parametrize("extra_keys", ["invited", "any"])
def test_no_order_that_can_be_begun_loses_a_value_of_a_random_union(extra_keys):
    verdicts = []
    for random in map(Random, range(30)):
        schema = generators.nested_union(random)
        verdicts += oracles.check_schema(schema, random, "auto", extra_keys, generators.nested_value)
    assert min(verdicts.count(True), verdicts.count(False)) > 50
