import json

import pytest

from guidecheck.constraints import corpus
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


def test_a_rare_keyword_in_a_wide_schema_is_reached_and_the_rest_is_owned_up_to():
    properties = {f"p{number}": {"type": "boolean"} for number in range(60)} | {
        "last": {"type": "integer", "maximum": 5}
    }
    made = plan.make("json", {"type": "object", "properties": properties})
    assert '{"last":6}' in texts(made.invalid)
    assert "raise --effort" in made.notes[0]


def test_a_bound_too_large_to_test_is_named():
    assert "maxLength 100000 was not tested" in plan.make("json", {"type": "string", "maxLength": 100_000}).notes[0]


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
