"""JSON Schema."""

import json
import re
from decimal import Decimal
from fractions import Fraction
from random import Random

import pytest

import guiderail
from benchmarks import generators, oracles
from guidecheck import judges

from .helpers import BYTES, accepts, after, allowed, compiled, strings, wander

DRAFT_4 = "http://json-schema.org/draft-04/schema#"


@pytest.mark.parametrize(
    ("batch", "key_order", "extra_keys"),
    [(0, "schema", "any"), (1, "auto", "invited"), (2, "any", "any"), (3, "auto", "any")],
)
def test_random_schemas_agree_with_the_judge(batch, key_order, extra_keys):
    verdicts = []
    for random in map(Random, range(40 * batch, 40 * (batch + 1))):
        try:
            verdicts += oracles.check_schema(generators.schema(random), random, key_order, extra_keys)
        except guiderail.ConstraintError as error:
            assert re.search("limit|too complex|`uniqueItems`|`multipleOf`", str(error))
    assert min(verdicts.count(True), verdicts.count(False)) > 150


@pytest.mark.parametrize("seed", range(30))
def test_numeric_bounds_and_steps_are_exact(seed):
    random = Random(seed)

    def number():
        return Decimal(random.randint(-1200, 1200)).scaleb(random.choice([-3, -2, -1, 0, 0, 1]))

    low, high = sorted([number(), number()])
    step = random.choice([None, None, Decimal("0.01"), Decimal(7), Decimal("2.5"), Decimal("1.001")])
    strict = random.random() < 0.5
    schema = {"type": "number", "exclusiveMinimum" if strict else "minimum": low, "maximum": high}
    guide = compiled(guiderail.json_schema, {**schema, "multipleOf": step} if step else schema)

    def valid(value):
        return (
            (low < value if strict else low <= value)
            and value <= high
            and not (step and Fraction(value) % Fraction(step))
        )

    nudges = [Decimal(text) for text in ("0", "0.0001", "-0.0001", "1", "-1", "0.010")]
    for value in [number() for _ in range(100)] + [bound + nudge for bound in (low, high) for nudge in nudges]:
        assert (guide is not None and accepts(guide, format(value, "f"))) == valid(value), (schema, step, value)
    for _ in range(20 if guide else 0):
        if (text := wander(guide, random, favourites=b"e.")) is not None:
            assert valid(Decimal(text)), (schema, step, text)


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        ({"type": "integer", "maximum": 10**400}, [str(10**400), "-5"], [str(10**400 + 1), "1.5"]),
        ('{"maximum": 0.10000000000000000000001}', ["0.10000000000000000000001"], ["0.10000000000000000000002"]),
        ({"type": "number", "minimum": 0, "maximum": 1}, ["1e-05", "1.0", "0"], ["1e1", "-0", "1.01", "00"]),
        ({"multipleOf": 0.01}, ["19.99", "19.990"], ["19.991"]),
        ({"$schema": DRAFT_4, "minimum": 1, "exclusiveMinimum": True}, ["1.1"], ["1"]),
        ({"$schema": DRAFT_4, "items": [{"type": "null"}], "additionalItems": False}, ["[null]"], ["[null,1]", "[1]"]),
        ({"$schema": DRAFT_4, "$ref": "#/definitions/a", "maximum": 0, "definitions": {"a": {}}}, ["5"], []),
        ({"$ref": "#/$defs/a", "maximum": 0, "$defs": {"a": {}}}, ["0"], ["5"]),
        ({"maxLength": 1}, ['"😀"', r'"\ud83d\uDE00"', r'"\u0041"', r'"\/"'], [r'"\ud83d"', '"ab"', '"\n"', r'"\x"']),
        ({"pattern": "^(ab)+$", "minLength": 3, "maxLength": 7}, ['"abab"', '"ababab"'], ['"ab"', '"abababab"']),
        ({"pattern": r"^\p{Lu}\d$"}, ['"É1"'], ['"é1"', '"É٣"', r'"É1\n"']),
        ({"type": "string", "not": {"pattern": r"^\d$"}}, ['"x"', '"12"'], ['"1"', '"٣"', r'"1\n"']),
        ({"format": "date"}, ['"2024-02-29"', '"2000-02-29"'], ['"1900-02-29"', '"2023-04-31"', '"0000-01-01"']),
        ({"unevaluatedItems": {"$ref": "#", "unevaluatedProperties": False}}, ["[[{}]]"], ['[[{"a":1}]]']),
        ({"multipleOf": 86_400}, ["0", "-172800", "86400.00"], ["86401", "86400.5", "8640"]),
        ({"type": "integer", "multipleOf": 0.123456789, "minimum": 1}, ["246913578"], ["0", "246913579"]),
        ({"multipleOf": 1001, "not": {"multipleOf": 2}}, ["3003"], ["0", "2002"]),
        ({"multipleOf": 1_048_576, "minimum": 1, "maximum": 2**32}, [str(2**32)], ["0", str(2**32 + 2**20)]),
        ({"const": 1}, ["1", "1.0"], ["1.1"]),
        ({"type": "integer", "const": 1}, ["1"], ["1.0"]),
        ({"format": "regex"}, [r'"^(a|[b-d]{2,3})+\\.$"'], ['"(a"', '"[d-b]"', '"a{3,2}"', '"*"', '"a**"']),
        ({"format": "uri"}, ['"a://u:p@h:1/x"', '"a://u@[::1]"', '"a://h:1"'], ['"a://h:p"', '"a://u@h@h"']),
        ({"not": {"patternProperties": {"^[0-9]$": {"type": "null"}}}}, ['{"3":null,"5":1}'], ['{"3":null,"a":1}']),
        ({"format": "int32"}, ['"anything"'], []),
        ({"items": {"enum": [1, "a", None]}, "uniqueItems": True}, ['["a",1,null]'], ['[1,"a",1]']),
        ({"properties": {"a": {"type": "null"}}}, ['{"a":null,"aa":1}'], ['{"a":1}', r'{"\u0061":1}']),
        ({"minProperties": 2}, ['{"a":{"a":1},"b":["a","a"]}'], ['{"a":1,"a":2}', '{"a":{"b":1,"b":2},"c":1}']),
        ({}, ['{\n  "a": [\n\t1\n  ]\n}', "[ 1 ]"], [" 1", "1 ", "[  1]", "[\n\n1]", "[\n" + " " * 33 + "1]", "NaN"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_keywords(schema, valid, invalid):
    guide = guiderail.json_schema(schema, BYTES, extra_keys="any")
    assert [text for text in valid + invalid if accepts(guide, text)] == valid


def test_compact_forbids_whitespace():
    guide = guiderail.json_schema({}, BYTES, compact=True)
    assert [accepts(guide, text) for text in ('{"a":[1,2]}', '{"a": 1}', "[1, 2]")] == [True, False, False]


def test_a_pydantic_model_is_a_schema():
    pydantic = pytest.importorskip("pydantic")
    guide = guiderail.json_schema(pydantic.create_model("Pet", legs=(int, pydantic.Field(ge=0, le=8))), BYTES)
    assert [accepts(guide, f'{{"legs": {legs}}}') for legs in (8, 9)] == [True, False]


@pytest.mark.parametrize("name", guiderail.schema.formats._FORMATS)
def test_what_a_format_writes_is_valid_and_within_its_wide_reading(name):
    schema = {"type": "string", "format": name}
    guide, random = guiderail.json_schema(schema, BYTES), Random(0)
    texts = [wander(guide, random, favourites=b'"@:/.-{}TZ1a') for _ in range(25)]
    assert any(texts)
    for text in filter(None, texts):
        assert judges.verdict("json", schema, text).valid is not False, text
        assert guiderail.schema.formats.read_format(name).wide.nfa.matches(json.loads(text))


def test_running_out_of_keys_is_no_dead_end():
    guide = guiderail.json_schema({"propertyNames": {"pattern": "^(ab|ac|d)$"}}, BYTES, compact=True)
    assert bytes(allowed(after(guide, '{"ab":0,"a'))) == b"c"
    assert bytes(allowed(after(guide, '{"ab":0,"ac":0,"'))) == b"d"
    assert bytes(allowed(after(guide, '{"ab":0,"ac":0,"d":[]'))) == b"}"


def test_a_property_that_can_never_be_finished_is_never_started():
    endless = {"type": "object", "properties": {"again": {"$ref": "#/properties/a"}}, "required": ["again"]}
    guide = guiderail.json_schema({"properties": {"a": endless, "b": {}}, "additionalProperties": False}, BYTES)
    assert bytes(allowed(after(guide, '{"'))) == b"b"


def test_large_bounds_are_not_unrolled():
    guide = guiderail.json_schema({"maxItems": 1000, "items": {"type": "string", "maxLength": 10_000}}, BYTES)
    assert guide.nbytes < 500_000
    assert [accepts(guide, json.dumps(["a" * size])) for size in (10_000, 10_001)] == [True, False]
    assert [accepts(guide, json.dumps([""] * size)) for size in (1000, 1001)] == [True, False]


def nested(depth):
    schema = {}
    for _ in range(depth):
        schema = {"properties": {"a": schema}}
    return schema


def test_nesting_is_limited_where_the_manual_says():
    assert accepts(guiderail.json_schema(nested(99), BYTES), "1")
    for depth in (101, 5000):
        with pytest.raises(guiderail.ConstraintError, match="nested too deeply"):
            guiderail.json_schema(nested(depth), BYTES)


@pytest.mark.parametrize(
    ("schema", "named"),
    [
        ({"properties": {"a/b": {"not": {"uniqueItems": True}}}}, "at #/properties/a~1b/not: `uniqueItems`"),
        ({"uniqueItems": True, "contains": {"type": "string"}, "minContains": 2}, "beside counted `contains`"),
        ({"items": {"$ref": "https://example.invalid/a.json"}}, r"`\$ref` at #/items/\$ref: .* never fetched"),
        ({"$ref": "file:///etc/hostname"}, "never fetched"),
        ({"$ref": "#/nowhere"}, "leads nowhere"),
        ({"anyOf": [{"$ref": "#"}]}, "refers to itself"),
        ({"format": "idn-email"}, "`format` at #/format"),
        ({"items": {"pattern": r"(a)\1"}}, "`pattern` at #/items/pattern: a backreference"),
        ({"minLength": "3"}, "`minLength` at #/minLength: must be a number"),
        ({"type": "text"}, "'text' is not a JSON type"),
        ({"items": {"multipleOf": 0.123456789}}, "at #/items: `multipleOf`"),
        ({"multipleOf": 0}, "must be above 0"),
        ({"$schema": DRAFT_4, "not": {"const": 1}}, "`const` at #/not/const: is not in the draft"),
        ({"$schema": DRAFT_4.replace("4", "3"), "extends": {}}, "draft 3"),
        ({"divisibleBy": 2}, "`divisibleBy` at #/divisibleBy: is a keyword of draft 3"),
        ({"$schema": DRAFT_4, "items": {"type": "string", "disallow": "string"}}, "`disallow` at #/items/disallow"),
        ({"not": {"extends": {"type": "integer"}}}, "`extends` at #/not/extends"),
        ({"properties": {"a": {"type": "string", "required": True}}}, "`required` at #/properties/a/required"),
        ({"type": "integer", "minimum": 0.1, "maximum": 0.9}, "no output"),
        ({"maximum": float("nan")}, "NaN"),
        ('{"maximum": 1e999999}', "digits"),
        ({"const": {1, 2}}, "holds a set"),
        ("{", "not JSON"),
        ([], "must be an object or a boolean"),
        ({"title": "a" * 2_000_000}, "limit is 2,000,000"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals_name_the_keyword_and_its_place(schema, named):
    with pytest.raises(guiderail.ConstraintError, match=named):
        guiderail.json_schema(schema, BYTES)


@pytest.mark.parametrize("seed", range(4))
def test_integer_bounds_hold_at_every_edge(seed):
    random = Random(seed)
    for _ in range(25):
        low, high = sorted(random.choice([-1, 1, 1]) * random.randrange(10 ** random.randint(1, 7)) for _ in range(2))
        bounds = dict(random.sample([("minimum", low), ("exclusiveMaximum", high + 0.5)], random.randint(1, 2)))
        guide = guiderail.json_schema({"type": "integer", **bounds}, BYTES)
        near = [edge + sign * 10**n for edge in (0, low, high) for sign in (-1, 0, 1) for n in range(9)]
        for value in {number + step for number in near for step in (-1, 0, 1)}:
            expected = bounds.get("minimum", value) <= value < bounds.get("exclusiveMaximum", value + 1)
            assert accepts(guide, str(value)) == expected, (bounds, value)
            assert not accepts(guide, f"0{value}")


@pytest.mark.parametrize("pattern", ["a*", "a+", "^a*", "a{2,3}b+", "a+$", "^(ab){1,2}", "(^a|b){2,}", "b*(?<!b)a?a"])
def test_a_pattern_with_a_repeat_at_an_open_end_matches_as_a_search_does(pattern):
    matching, others = (
        guiderail.json_schema({"type": "string", **keywords}, BYTES)
        for keywords in ({"pattern": pattern}, {"anyOf": [{"not": {"pattern": pattern}}, {"const": "x"}]})
    )
    for text in strings("abc", 4):
        found = re.search(pattern, text) is not None
        assert (accepts(matching, f'"{text}"'), accepts(others, f'"{text}"')) == (found, not found), text
