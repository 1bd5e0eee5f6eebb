import json

import pytest

from guidecheck.constraints import Verdict, corpus
from guidecheck.judges import verdict
from guidecheck.outcomes import Outcome
from guidecheck.schemas import plan
from tests.trial.models import EVERYDAY, Owner


def texts(examples):
    return [example.spellings[0] for example in examples]


@pytest.mark.parametrize("model", EVERYDAY, ids=lambda model: model.__name__)
def test_pydantic_agrees_with_the_valid_strings(model):
    made = plan.make("json", model.model_json_schema())
    assert made.valid and made.invalid and not made.notes
    for text in texts(made.valid):
        # A Decimal's schema allows strings that Decimal itself does not.
        if model.__name__ != "Invoice" or not any(isinstance(value, str) for value in json.loads(text).values()):
            model.model_validate_json(text)


@pytest.mark.parametrize("case", [case for case in corpus.load()[::7] if case.valid], ids=lambda case: case.id)
def test_the_walk_breaks_each_keyword_that_the_corpus_does(case):
    made = plan.make(case.constraint.kind, case.constraint.value)
    wanted = {case.constraint.judge(text).keyword for text in case.invalid}
    assert made.valid
    assert wanted <= {case.constraint.judge(text).keyword for text in texts(made.invalid)}


def test_bounds_are_probed_from_both_sides():
    made = plan.make("json", {"type": "integer", "minimum": 3, "exclusiveMaximum": 30_000_000_000})
    assert {"3", "29999999999"} <= set(texts(made.valid))
    assert {"2", "30000000000"} <= set(texts(made.invalid))


def test_undeclared_keys_are_asked_for_only_where_the_schema_invites_them():
    schema = {"type": "object", "properties": {"a": {"const": 1}}, "required": ["a"]}
    assert texts(plan.make("json", schema).valid) == ['{"a":1}']
    assert '{"a":1,"k0":"a"}' in texts(plan.make("json", {**schema, "additionalProperties": True}).valid)
    assert '{"a":1,"k0":1.5}' in texts(plan.make("json", {**schema, "additionalProperties": False}).invalid)


def taking(**properties):
    return {"type": "object", "properties": properties}


def without(schema, marked):
    """The schema as a backend reads it that forgets the keywords in ``marked``, in the one node that has them all."""
    if isinstance(schema, list):
        return [without(inner, marked) for inner in schema]
    if not isinstance(schema, dict):
        return schema
    forgotten = marked if all(schema.get(key) == value for key, value in marked.items()) else ()
    return {key: without(inner, marked) for key, inner in schema.items() if key not in forgotten}


COUNT, DATE = {"type": "integer", "maximum": 9}, {"type": "string", "format": "date"}
LATE = {"type": "integer", "maximum": 7}
WIDE = {f"p{number}": COUNT for number in range(70)}
BRANCHES = [{**taking(kind={"const": n}, size=LATE if n == 29 else COUNT), "required": ["kind"]} for n in range(30)]
LINKED = {
    f"d{n}": taking(a={"$ref": f"#/$defs/d{n + 1}"}, b={"$ref": f"#/$defs/d{n + 1}"}, c=COUNT) for n in range(9)
} | {"d9": taking(last=LATE)}


@pytest.mark.parametrize(
    ("schema", "forgotten"),
    [
        (taking(**WIDE, last=LATE), {"maximum": 7}),
        (taking(**WIDE, last=taking(inner={"type": "array", "items": LATE})), {"maximum": 7}),
        ({"anyOf": BRANCHES}, {"maximum": 7}),
        ({"$ref": "#/$defs/d0", "$defs": LINKED}, {"maximum": 7}),
        ({**taking(**WIDE), "required": ["p1", "p2"], "allOf": [{"required": ["p69"]}]}, {"required": ["p69"]}),
    ],
    ids=["wide", "wide-and-deep", "many-branches", "linked", "required-apart"],
)
def test_a_keyword_that_is_forgotten_at_any_one_place_lets_a_near_miss_through(schema, forgotten):
    made = plan.make("json", schema)
    assert any(verdict("json", without(schema, forgotten), text).valid for text in texts(made.invalid))
    assert not made.left_out


def test_a_late_field_gets_the_strings_that_it_would_get_alone():
    made = plan.make("json", taking(**WIDE, day=DATE, low={"type": "integer", "minimum": -5}))
    assert '{"day":"2023-02-30"}' in texts(made.invalid)
    assert '{"low":-5}' in texts(made.valid)


def test_each_place_of_each_schema_in_a_structural_tag_gets_a_near_miss():
    wide = taking(**dict(list(WIDE.items())[:12]), last=LATE)
    structures = [{"begin": f"<f{n}>", "schema": wide, "end": "</f>"} for n in range(3)]
    made = plan.make("structural_tag", {"type": "structural_tag", "structures": structures, "triggers": ["<f"]})
    assert '<f2>{"last": 8}</f>' in texts(made.invalid)


def test_a_place_that_gets_no_string_is_owned_up_to(monkeypatch):
    assert "other.json" in plan.make("json", taking(a=COUNT, b={"$ref": "other.json"})).left_out
    assert "not a JSON Schema" in plan.make("json", {"type": "int"}).left_out
    assert not plan.make("json", taking(a={"type": "string", "pattern": r"^\w+$", "nullable": True})).left_out
    monkeypatch.setattr(plan, "MAX_STRINGS", 4)
    assert "raise --effort" in plan.make("json", taking(a=COUNT, b=COUNT)).left_out
    monkeypatch.setattr(plan, "SECONDS", 0)
    assert "stopped early" in plan.make("json", COUNT).left_out


def test_null_is_demanded_where_nullable_allows_it_and_noted_elsewhere():
    schema = taking(**dict(list(WIDE.items())[:20]), a={"type": "string", "nullable": True})
    openapi, plain = plan.make("json", schema, nullable=True), plan.make("json", schema)
    assert [(it.value, it.pointer) for it in openapi.valid if it.keyword == "nullable"] == [({"a": None}, "/a")]
    assert '{"a":null}' not in texts(plain.valid + plain.invalid)
    assert (openapi.notes, "null was not tried at #/properties/a" in plain.notes[0]) == ([], True)


def test_a_limit_beside_a_reference_may_be_enforced_though_an_old_draft_ignores_it():
    schema = taking(a={"$ref": "#/definitions/n", "maximum": 3}) | {"definitions": {"n": {"type": "integer"}}}
    made = plan.make("json", {"$schema": "http://json-schema.org/draft-07/schema#", **schema})
    assert max(it.value.get("a", 0) for it in made.valid) == 3


def test_a_bound_too_large_to_test_is_named():
    limited = plan.make("json", {"type": "string", "maxLength": 100_000}).limiting(Verdict(Outcome.PASS))
    assert (limited.outcome, "maxLength 100000 is beyond the limit" in limited.detail) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("kind", "constraint"),
    [
        ("json", {"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]}),
        ("json", {"type": "array", "minItems": 10**9}),
        ("json", {"$ref": "#/required", "required": ["a"]}),
        ("regex", "((a{50}){50}){50}"),
        ("gbnf", 'root ::= "a" root'),
        ("lark", "start: oops"),
    ],
)
def test_a_constraint_with_no_short_match_gives_no_valid_string(kind, constraint):
    assert plan.make(kind, constraint).valid == []


def test_a_value_made_to_fit_two_branches_is_never_demanded():
    assert not any(
        "lives" in text and "good" in text for text in texts(plan.make("json", Owner.model_json_schema()).valid)
    )
