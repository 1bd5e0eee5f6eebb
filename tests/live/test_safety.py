"""What reaches a production server, and what does not."""

import json
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.version import Version

from guidecheck.constraints import Constraint, Kind, Request, Route, canaries
from guidecheck.live.features import features, request_features
from guidecheck.live.safety import objection

from .fakes import guided


def kinds(server):
    return {kind for _, kind, _ in server.constraints}


def holding(schema):
    return {"type": "object", "properties": {"a": schema}}


@pytest.mark.parametrize("version", [None, "dev", "0.1.dev9+gabc"])
def test_an_unknown_release_gets_nothing_and_with_its_backend_only_the_plainest(serve, check, version):
    server = serve(version)
    unnamed = check(server.url)
    assert (unnamed.code, kinds(server)) == (2, set())
    assert "--backend or --assume-version" in unnamed.err
    run = check(server.url, "--backend", "auto")
    assert (run.code, kinds(server)) == (0, {"regex", "json", "choice"})
    for _, kind, schema in server.constraints:
        assert kind != "json" or list(schema["properties"].values()) == [{"type": "boolean"}]
    assert all(item["left_out"] for item in run.report["results"] if item["outcome"] == "not-run")


def test_a_gateways_own_version_is_not_taken_for_vllms(serve, check):
    server = serve("1.80.0", pages={"/v1/models": (200, {"data": [{"id": "tiny", "owned_by": "openai"}]})})
    assert check(server.url).report["vllm"] is None
    assert "lark" not in kinds(server)
    check(server.url, "--assume-version", "0.35.0")
    assert "lark" in kinds(server)


@pytest.mark.parametrize("version", ["0.6.0", "0.8.2", "0.25.1", "0.26.0.dev5"])
def test_grammars_need_destructive_where_they_can_kill(serve, check, version):
    server = serve(version, intercept=lambda body: "guided_grammar" in body and "die")
    run = check(server.url, as_json=False)
    assert run.code == 0
    assert not kinds(server) & {"lark", "gbnf", "json_object"}
    assert "guided_grammar" in run.out.partition("--destructive sends them")[2]
    run = check(server.url, "--destructive")
    assert run.code == 1
    assert [item["outcome"] for item in run.report["results"] if item.get("field") == "guided_grammar"] == [
        "crash",
        "not-run",
    ]


def test_nothing_that_auto_gives_to_another_backend_is_sent_before_0_35(serve, check):
    server = serve("0.34.0")
    run = check(server.url)
    assert not any(
        word in json.dumps(server.constraints) for word in ("multipleOf", "uniqueItems", "contains", "allOf")
    )
    assert "first guided request" in " ".join(run.report["notes"])
    run = check(server.url, "--backend", "guidance")
    assert (run.outcomes["multipleOf"], run.report["notes"]) == ("pass", [])
    assert run.report["results"][0]["backend"] == "guidance"


@pytest.mark.parametrize("flags", [(), ("--destructive",)])
@pytest.mark.parametrize(
    ("answer", "outcome", "code"),
    [
        ((500, "Internal Server Error"), "error", 1),
        ((200, {"error": {"code": 500, "message": "engine dead"}}), "error", 1),
        ((503, "no healthy upstream"), "inconclusive", 2),
    ],
)
def test_nothing_follows_the_first_5xx(serve, check, flags, answer, outcome, code):
    server = serve(intercept=lambda body: "guided_json" in body and answer)
    run = check(server.url, *flags)
    assert (run.code, run.outcomes["guided_json"], run.outcomes["guided_choice"]) == (code, outcome, "not-run")
    assert [guided(body)[0] for _, _, body in server.seen[-1:]] == ["guided_json"]


def test_a_server_that_is_already_failing_gets_no_constraint(serve, check):
    server = serve(intercept=lambda body: (500, "Internal Server Error"))
    run = check(server.url)
    assert (run.code, run.report["results"], len(server.model.bodies)) == (2, [], 1)
    assert "a request with no constraint failed: HTTP 500" in run.err


RECURSIVE = {"$ref": "#/$defs/a", "$defs": {"a": holding({"$ref": "#/$defs/a"})}}
NOTES = {"type": "array", "maxItems": 12, "items": {"type": "string", "maxLength": 120}}


@pytest.mark.parametrize(
    ("kind", "constraint", "safe", "unsafe"),
    [
        ("json", holding({"type": "integer", "maximum": 9}), "0.6.0 0.9.2 0.35.0", "0.7.3 0.8.2"),
        ("json", holding({"type": "integer", "maximum": 30_000_000_000}), "0.35.0", "0.8.5.post1 0.34.0"),
        ("json", holding({"type": "integer", "minimum": 9, "maximum": 1}), "0.35.0", "0.6.0 0.20.2"),
        ("json", holding(NOTES), "0.35.0", "0.6.0 0.20.2"),
        ("json", holding({"type": "string", "maxLength": 10**9}), "", "0.35.0"),
        ("json", holding({"type": "string", "pattern": "^(?=a)a$"}), "0.35.0", "0.6.0 0.20.2"),
        ("json", {"type": "object", "properties": {"enum": {"type": "string"}}}, "0.9.2", "0.8.2"),
        ("json", {"type": "object", "properties": {"multipleOf": {"type": "string"}}}, "0.8.2", ""),
        ("json", RECURSIVE, "0.35.0 0.40.1", "0.6.0 0.34.0 0.35.0rc1"),
        ("regex", r"\d{3}-(a|b)+", "0.3.3 0.8.2 0.35.0", ""),
        ("regex", "[\x00-z]{1,4}", "0.35.0", "0.8.2"),
        ("regex", r"(a)\1", "0.35.0", "0.20.2"),
        ("regex", "((a{99}){99}){99}", "", "0.35.0"),
        ("regex", "(" * 5000, "", "0.20.2"),
        ("lark", "start: word WS word\nword: /[a-z]+/\n%import common.WS", "0.35.0", "0.6.0 0.8.2 0.34.0"),
        ("gbnf", 'root ::= "a"{999999}', "", "0.35.0"),
        ("choice", ["a", "b"], "0.8.2 0.26.0", "0.14.1"),
        ("choice", [], "0.35.0", "0.8.2"),
    ],
    ids=range(18),
)
def test_users_constraints(kind, constraint, safe, unsafe):
    used = features(Constraint(Kind(kind), constraint))
    assert [name for name in safe.split() if objection(used, Version(name))] == []
    assert [name for name in unsafe.split() if not objection(used, Version(name))] == []


def test_every_part_of_a_request_is_weighed():
    tool = {"type": "function", "function": {"name": "f", "parameters": holding({"type": "number", "multipleOf": 2})}}
    body = {"guided_regex": "a", "guided_decoding_backend": "outlines", "tools": [tool], "tool_choice": "required"}
    body |= {"n": 2, "guided_json": json.dumps(RECURSIVE)}
    expected = {"decoding_backend", "multipleOf", "a choice among tools", "several outputs", "recursion", "$ref"}
    expected |= {"a regex", "a JSON Schema", "tools", "a format beside tools"}
    assert request_features(Request(Route.CHAT, body)) == expected


def test_a_schema_that_doubles_at_each_reference_is_weighed_quickly():
    step = [{"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 50} for n in range(10)]
    schema = {"$ref": "#/$defs/0", "$defs": {**{str(n): part for n, part in enumerate(step)}, "10": {"const": 1}}}
    assert "a huge constraint" in features(Constraint(Kind.JSON, schema))


NAMES = st.sampled_from(["type", "properties", "required", "items", "$ref", "$defs", "pattern", "maxItems", "minLength",
                         "minimum", "enum", "anyOf", "format", "tools", "tool_choice", "function", "guided_json",
                         "guided_regex", "guided_choice", "response_format", "structured_outputs", "json"])  # fmt: skip
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | NAMES | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.dictionaries(NAMES, VALUES, max_size=4))
def test_malformed_input_is_weighed_without_a_traceback(value):
    assert all(
        isinstance(name, str)
        for name in features(Constraint(Kind.JSON, value)) | request_features(Request(Route.CHAT, value))
    )


def test_no_prompt_gives_an_answer_away_and_no_two_runs_share_one():
    first, second = (canaries.plain("regex", Random(seed)) for seed in (1, 2))
    assert first.marker != second.marker
    prompts = [[canary.prompt for canary in canaries.keywords(Random(seed))] for seed in (1, 2)]
    assert prompts[0] == prompts[1]
