"""Reading a constraint out of a request, and writing one into it."""

import json

import pytest
from packaging.version import Version

from guidecheck.constraints import Constraint, Kind, Request, Route
from guidecheck.constraints.fields import RESPONSES_SCHEMA, Family, in_other_era, is_read_by

SCHEMA = {"type": "string", "enum": ["no", "é"]}
TAG = {"type": "structural_tag"}
TOOL = {"type": "function", "function": {"name": "f", "parameters": SCHEMA}}
FORMAT = {"type": "json_schema", "json_schema": {"schema": SCHEMA}}
VALUES = {
    "json": SCHEMA,
    "json_object": None,
    "regex": "a",
    "choice": ["a"],
    "lark": 'start: "a"',
    "gbnf": "root ::= a",
}


def read(body, release=None):
    found = Request(Route.CHAT, body).constraint(release and Version(release))
    return found and (found.kind, found.value, found.field)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"guided_json": json.dumps(SCHEMA)}, ("json", SCHEMA, "guided_json")),
        ({"guided_json": {}}, ("json", {}, "guided_json")),
        ({"guided_decoding_backend": "xgrammar", "guided_regex": "a"}, ("regex", "a", "guided_regex")),
        ({"structured_outputs": {"whitespace_pattern": " ", "json": {}}}, ("json", {}, "structured_outputs.json")),
        ({"guided_grammar": 'start: "::="'}, ("lark", 'start: "::="', "guided_grammar")),
        ({"structured_outputs": {"grammar": "root ::= x"}}, ("gbnf", "root ::= x", "structured_outputs.grammar")),
        ({"structured_outputs": {"json": None, "choice": ["a"]}}, ("choice", ["a"], "structured_outputs.choice")),
        ({"response_format": {"type": "json_object"}}, ("json_object", None, "response_format.json_object")),
        ({"guided_regex": "a", "response_format": FORMAT}, ("json", SCHEMA, "response_format.json_schema")),
        ({"text": {"format": {"type": "json_schema", "schema": SCHEMA}}}, ("json", SCHEMA, RESPONSES_SCHEMA)),
        ({"tools": [TOOL], "tool_choice": {"function": {"name": "f"}}}, ("tools", {"f": SCHEMA}, "tool_choice")),
        ({"tools": [TOOL], "tool_choice": "required", "guided_regex": "a"}, ("tools", {"f": SCHEMA}, "tool_choice")),
        ({"tools": [TOOL], "guided_regex": "a"}, ("regex", "a", "guided_regex")),
        ({"response_format": TAG, "guided_regex": "a"}, ("structural_tag", TAG, "response_format.structural_tag")),
        ({"tools": [TOOL], "tool_choice": "auto"}, None),
        ({"response_format": {"type": "text"}, "structured_outputs": {}, "tools": [], "tool_choice": "none"}, None),
    ],
)
def test_the_constraint_of_a_body_whatever_the_order_of_its_keys(body, expected):
    assert read(body) == read(dict(reversed(body.items()))) == expected


def test_of_both_eras_fields_the_releases_own_counts():
    body = {"guided_regex": "old", "structured_outputs": {"regex": "new"}}
    assert [read(body, release)[1] for release in ("0.10.2", "0.11.2", "0.35.0", None)] == ["old", "new", "new", "new"]


@pytest.mark.parametrize("kind", VALUES)
@pytest.mark.parametrize("family", [Family.GUIDED, Family.STRUCTURED_OUTPUTS])
def test_what_is_written_is_read_back(kind, family):
    field = family.usual_field(Kind(kind))
    request = Request(Route.CHAT).asking("Hi").carrying(Constraint(Kind(kind), VALUES[kind]), field)
    assert read(request.body) == (kind, VALUES[kind], field)
    assert request.unconstrained() == Request(Route.CHAT).asking("Hi")


def test_a_replacement_is_offered_only_where_the_field_is_gone():
    assert [is_read_by("guided_regex", Version(name)) for name in ("0.11.2", "0.12.0.dev1")] == [True, False]
    assert [is_read_by("structured_outputs.json", Version(name)) for name in ("0.10.2", "0.11.0")] == [False, True]
    assert in_other_era(Constraint(Kind.LARK, "", "guided_grammar")) == '"structured_outputs": {"grammar": ...}'
    assert in_other_era(Constraint(Kind.JSON, {}, "structured_outputs.json")) == '"guided_json": ...'
