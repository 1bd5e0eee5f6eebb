"""Rewrites: each rule, and that none accepts what the original rejects."""

import datetime
import json
import re
from random import Random

import pytest

from guidecheck.judges import verdict
from guidecheck.schemas import rewriting
from guidecheck.schemas.rewriting import tidying

INTEGER, BOOLEAN = {"type": "integer"}, {"type": "boolean"}
CAT, DOG = ({"type": "object", "properties": {"kind": {"const": it}}, "required": ["kind"]} for it in ("cat", "dog"))
PETS = [{"$ref": "#/$defs/Cat"}, {"$ref": "#/$defs/Dog"}]


@pytest.mark.parametrize(
    ("schema", "expected", "narrows"),
    [
        ({"minimum": 5, "title": "N"}, {"type": "number", "minimum": 5, "title": "N"}, ("# takes only numbers",)),
        ({"type": "array", "uniqueItems": False}, {"type": "array"}, ()),
        ({"type": "string", "format": "password"}, {"type": "string"}, ()),
        ({"allOf": [INTEGER, {"minimum": 1}, {"minimum": 2}]}, {"type": "integer", "minimum": 2}, ()),
        (
            {"type": "string", "pattern": "^A-[0-9]+$", "maxLength": 5},
            {"type": "string", "pattern": "^A-[0-9]{1,3}$"},
            (),
        ),
        ({**INTEGER, "minimum": 1, "maximum": 15, "multipleOf": 5}, {**INTEGER, "enum": [5, 10, 15]}, ()),
        (
            {"type": "array", "items": {"enum": [1, 2]}, "uniqueItems": True, "minItems": 1},
            {"type": "array", "enum": [[1], [2], [1, 2], [2, 1]]},
            (),
        ),
        ({"oneOf": [{"enum": [1, 2]}, {"enum": [2, 3]}]}, {**INTEGER, "enum": [1, 3]}, ()),
        (
            {"oneOf": PETS, "$defs": {"Cat": CAT, "Dog": DOG}},
            {"anyOf": PETS, "$defs": {"Cat": CAT, "Dog": DOG}},
            (),
        ),
        (
            {**INTEGER, "not": {"const": 3}},
            {"anyOf": [{**INTEGER, "exclusiveMaximum": 3}, {**INTEGER, "exclusiveMinimum": 3}]},
            (),
        ),
        (
            {"type": "object", "required": ["id"]},
            {"type": "object", "properties": {"id": True}, "additionalProperties": True, "required": ["id"]},
            (),
        ),
        (
            {"$ref": "#x", "$defs": {"a": {"$anchor": "x", **BOOLEAN}}},
            {"$ref": "#/$defs/x", "$defs": {"x": BOOLEAN}},
            (),
        ),
    ],
)
def test_each_rule(schema, expected, narrows):
    before = json.dumps(schema)
    *_, last = rewriting.rewrites(schema)
    assert (last.schema, last.narrows, json.dumps(schema)) == (expected, narrows, before)


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "string", "pattern": "^a+b+$", "maxLength": 3},
        {"type": "string", "pattern": "a+", "maxLength": 3},
        {"type": "array", "items": {"type": "string"}, "uniqueItems": True},
        {"type": "string", "not": {"$ref": "#/$defs/a"}, "$defs": {"a": {"pattern": "a"}}},
        {"allOf": [{"properties": {"a": True}}], "unevaluatedProperties": False},
        {"type": "text"},
        {
            "$schema": "http://json-schema.org/draft-07/schema#",
            "not": {"$ref": "#/$defs/a", "maximum": 1},
            "$defs": {"a": INTEGER},
        },
    ],
)
def test_what_no_rule_covers_gets_no_rewrite(schema):
    assert list(rewriting.unchecked(schema)) == []


def every(schema):
    found = list(rewriting.rewrites(schema))
    assert found
    return found


@pytest.mark.parametrize(
    "dialect",
    [
        {"$schema": "http://json-schema.org/draft-07/schema#"},
        {"$schema": "http://json-schema.org/draft-04/schema#"},
        {"items": [BOOLEAN]},
    ],
)
def test_a_keyword_beside_a_reference_is_kept_in_an_old_draft_and_the_fix_says_so(dialect):
    members = {"b": {"$ref": "#/definitions/n", "maximum": 3}, "c": {"minLength": 1}}
    for rewrite in every({**dialect, "type": "object", "properties": members, "definitions": {"n": INTEGER}}):
        assert [verdict("json", rewrite.schema, f'{{"b": {n}}}').valid for n in (3, 4, 1.5)] == [True, False, False]
        assert "#/properties/b keeps to its maximum" in rewrite.narrows[0]


SET = {"type": "array", "uniqueItems": True}
ONE, TWO = {"const": 1, "description": "is low"}, {"const": 2, "title": "is high"}
WORDED = {"$defs": {"n": {**INTEGER, "enum": [1, 2], "description": "is a level", "examples": [1]}}}


@pytest.mark.parametrize(
    ("schema", "description"),
    [
        ({**SET, "items": {"$ref": "#/$defs/n"}, "description": "are many", **WORDED}, "are many\nis a level"),
        ({"$ref": "#/$defs/n", "maximum": 1, "description": "is own", **WORDED}, "is own\nis a level"),
        ({**INTEGER, "anyOf": [ONE, TWO]}, "1: is low\n2: is high"),
        ({"allOf": [{**INTEGER, "description": "is"}, {"minimum": 1, "description": "is more"}]}, "is\nis more"),
        ({**INTEGER, "enum": [1, 2], "not": ONE}, None),
    ],
)
def test_the_descriptions_of_merged_parts_are_kept_and_other_losses_are_named(schema, description):
    rewrite = every(schema)[-1]
    assert rewrite.schema.get("description") == description
    assert ("leave out the examples of the parts of #" in rewrite.steps) == ("items" in schema)


@pytest.mark.parametrize(
    "node",
    [
        {**SET, "items": {"enum": ["a", "b"]}},
        {**INTEGER, "minimum": 0, "maximum": 10, "multipleOf": 5},
        {**INTEGER, "allOf": [{"minimum": 1}]},
        {"type": "string"},
    ],
)
def test_a_rewrite_keeps_the_null_that_nullable_allows(node):
    for rewrite in every({"type": "object", "properties": {"a": {**node, "nullable": True}}}):
        assert verdict("json", rewrite.schema, '{"a": null}').valid is True
        assert "nullable" not in json.dumps(rewrite.schema)


def test_the_judges_stop_a_rule_that_widens_or_loses_values(monkeypatch):
    schema = {**INTEGER, "minimum": 3}
    wrong = [rewriting.Rewrite({**INTEGER, "minimum": least}, ("",), ()) for least in (2, 4)]
    monkeypatch.setattr(rewriting, "unchecked", lambda _: wrong)
    assert list(rewriting.rewrites(schema)) == []


def test_the_pattern_for_dates_is_the_calendar():
    pattern = re.compile(tidying.with_format_as_pattern({"format": "date"})["pattern"])
    for year in (1, 4, 100, 400, 1900, 2000, 2023, 2024):
        days = {day for n in range(366) if (day := datetime.date(year, 1, 1) + datetime.timedelta(n)).year == year}
        texts = (f"{year:04}-{month:02}-{day:02}" for month in range(14) for day in range(33))
        assert set(filter(pattern.search, texts)) == set(map(str, days))


SCALARS = [None, True, False, -1, 0, 1, 2, 3, 4, 6, 1.5, "", "a", "b", "ab", "abb", "aaaa"]
VALUES = [
    *SCALARS,
    *([], [1], [1, 1], [1, 2], [True, False], ["a", 1], [[]]),
    *({}, {"c": 1}, {"a": 1, "b": 2}, {"a": "a", "b": None}, {"a": {"a": 1}}, {"a": 2, "c": "b"}),
    *({key: value} for key in "ab" for value in (0, 3, "ab", None)),
]
TYPES = ["integer", "number", "string", "object", "array", "boolean", "null"]


def generated(random, depth, may_refer=True):
    def inner():
        return generated(random, depth - 1, may_refer) if random.random() < 0.9 else random.random() < 0.5

    def keys():
        return random.sample("abc", random.randint(1, 2))

    flat = {
        "type": lambda: random.choice([*TYPES, random.sample(TYPES, 2)]),
        "enum": lambda: random.sample(VALUES, 4),
        "const": lambda: random.choice(SCALARS),
        "multipleOf": lambda: random.choice([1, 2, 1.5]),
        "pattern": lambda: random.choice(["^a+$", "^ab*$", "^[ab]{1,3}$", "b", "^a?b$"]),
        "required": keys,
        "uniqueItems": lambda: random.random() < 0.7,
        "dependentRequired": lambda: {"a": keys()},
        **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), lambda: random.randint(-1, 4)),
        **dict.fromkeys(
            ("minLength", "maxLength", "minItems", "maxItems", "maxProperties"), lambda: random.randint(0, 3)
        ),
        **({"$ref": lambda: "#/$defs/d"} if may_refer else {}),
    }
    nested = {
        **dict.fromkeys(("allOf", "anyOf", "oneOf"), lambda: [inner(), inner()]),
        **dict.fromkeys(("not", "if", "then", "else", "items", "additionalProperties", "contains"), inner),
        **dict.fromkeys(("properties", "dependentSchemas"), lambda: {key: inner() for key in keys()}),
        "patternProperties": lambda: {random.choice(["^a$", "[ab]"]): inner()},
    }
    names = random.sample(list(flat), random.randint(0, 2)) + ["type"] * (random.random() < 0.4)
    names += random.sample(list(nested), random.randint(0, 2) if depth else 0)
    return {name: (flat | nested)[name]() for name in names}


def check_seed(seed):
    """How many rewrites were compared. The judges' own check is left out, so that it hides no faulty rule."""
    random = Random(seed)
    schema = {**generated(random, 2), "$defs": {"d": generated(random, 1, False)}}
    schema |= {"$schema": "http://json-schema.org/draft-07/schema#"} if seed % 7 == 0 else {}
    found = list(rewriting.unchecked(schema))
    for rewrite in found:
        for text in map(json.dumps, VALUES):
            old, new = (verdict("json", each, text).valid for each in (schema, rewrite.schema))
            assert new is not None and not (new and not old), (seed, schema, rewrite, text)
            assert new == old or rewrite.narrows, (seed, schema, rewrite, text)
    return len(found)


def test_no_rewrite_widens_and_none_narrows_without_saying_so():
    assert sum(map(check_seed, range(150))) > 100
