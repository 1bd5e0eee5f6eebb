"""The backend's parts that need no vLLM: its grammar, its way with each route, and its mending of parsers' tags."""

import asyncio
import json
from types import SimpleNamespace

import httpx
import numpy as np
import pytest

import guiderail
from guiderail.sequences import Follower
from guiderail.serving import fields, release
from guiderail.serving.backend import tool_tags
from guiderail.serving.backend.grammar import AfterReasoning, Grammar
from guiderail.serving.http import delivery
from guiderail.serving.http.middleware import Middleware
from guiderail.serving.settings import Settings

from .helpers import SMALL, SPECIAL, STOP, accepts
from .test_rail_server import Routes

A, B, C = b"abc"
UNSUPPORTED = {"type": "json_schema", "json_schema": {"schema": {"divisibleBy": 2}}}
STRICT = [{"type": "function", "function": {"name": "f", "strict": True}}]


def follower(pattern):
    return Follower(pattern and guiderail.regex(pattern, SMALL), SMALL)


def mask_of(grammar):
    rows = np.zeros((2, SMALL.mask_words), np.int32)
    grammar.fill_bitmask(SimpleNamespace(numpy=lambda: rows), 1)
    assert not rows[0].any()
    return np.flatnonzero(np.unpackbits(rows[1].view(np.uint8), bitorder="little")).tolist()


def test_drafts_are_read_whole_or_not_at_all_and_can_be_taken_back():
    grammar = Grammar(follower("cb"))
    assert grammar.validate_tokens([C, B, A]) == [C, B]
    assert not grammar.accept_tokens("id", [C, A])
    assert mask_of(grammar) == [C]
    assert grammar.accept_tokens("id", [C, B, STOP])
    grammar.rollback(2)
    assert mask_of(grammar) == [B]


def test_a_constraint_that_did_not_compile_fails_its_request_without_an_exception():
    grammar = Grammar(follower(None))
    assert mask_of(grammar) == [SPECIAL]
    assert not grammar.accept_tokens("id", [SPECIAL])


def test_the_end_of_reasoning_among_drafts_starts_the_mask_and_can_be_taken_back():
    reasoner = SimpleNamespace(is_reasoning_end_streaming=lambda tokens, new: new == [SPECIAL])
    grammar = AfterReasoning(follower("cb"), reasoner, [A])
    assert grammar.validate_tokens([A, SPECIAL, C, A]) == [A, SPECIAL, C]
    assert A in mask_of(grammar)
    assert grammar.accept_tokens("id", [SPECIAL])
    assert mask_of(grammar) == [C]


def post(path, body, engine=release.BACKEND, **options):
    routes, settings = Routes(), Settings(engine, **options)
    transport = httpx.ASGITransport(Middleware(routes, delivery.for_settings(settings), settings))
    client = httpx.AsyncClient(transport=transport, base_url="http://test", headers={"Authorization": "Bearer key"})
    return asyncio.run(client.post(path, json=body)), routes.bodies


@pytest.mark.parametrize("path", ["/invocations", "/v1/chat/completions/batch", "/v1/completions/render"])
def test_an_old_field_is_moved_to_where_the_backend_reads_it(path):
    _, bodies = post(path, {"guided_regex": "a+"})
    assert bodies == [{"structured_outputs": {"regex": "a+", "disable_any_whitespace": False}}]


def test_a_route_that_is_not_listed_refuses_a_constraint():
    response, bodies = post("/v9/new", {"guided_regex": "a+"})
    assert (response.status_code, bodies) == (400, [])
    assert "does not read `guided_regex`" in response.json()["message"]


@pytest.mark.parametrize(
    ("engine", "path", "body", "cause"),
    [
        ("V1", "/invocations", {"response_format": UNSUPPORTED}, "divisibleBy"),
        ("V1", "/v1/chat/completions", {"tools": STRICT}, "tool calls"),
        (release.BACKEND, "/v1/chat/completions", {"tools": STRICT}, "no tool parser"),
        (release.BACKEND, "/v1/responses", {"tools": [{"type": "namespace", "tools": STRICT}]}, "no tool parser"),
        (release.BACKEND, "/v1/responses", {"input": [{"type": "additional_tools", "tools": STRICT}]}, "no tool"),
        (release.BACKEND, "/v1/responses", {"tools": [{"type": "custom", "format": {"type": "grammar"}}]}, "no tool"),
    ],
)
def test_what_cannot_be_enforced_is_warned_of_or_refused(engine, path, body, cause, caplog):
    response, bodies = post(path, body, engine, enforce_all=False)
    assert (response.status_code, bodies) == (200, [body])
    assert cause in caplog.text
    response, _ = post(path, body, engine)
    assert response.status_code == 400
    assert cause in response.json()["message"]


def test_with_no_hook_for_tools_they_stay_with_vllm(caplog):
    response, bodies = post("/v1/chat/completions", {"tools": STRICT}, "V1", leaves_tools=True)
    assert (response.status_code, bodies) == (200, [{"tools": STRICT}])
    assert "cannot enforce tool calls" in caplog.text


@pytest.mark.parametrize("choice", [{"mode": "auto", "tools": []}, {"mode": "any", "tools": [{}]}, {"mode": "auto"}])
def test_a_malformed_list_of_allowed_tools_is_refused(choice):
    response, bodies = post("/v1/responses", {"tools": STRICT, "tool_choice": {"type": "allowed_tools", **choice}})
    assert (response.status_code, bodies) == (400, [])
    assert "`allowed_tools` needs" in response.json()["message"]


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ({"guided_json": {}}, "schema-order-open-json"),
        ({"structured_outputs": {"json": {}, "disable_any_whitespace": True}}, "compact-schema-order-open-json"),
        ({"structural_tag": {"format": {"type": "any_text"}}}, "schema-order-open-structural-tag"),
        ({"vllm_xargs": {"guiderail": "json:{}"}}, "schema-order-open-json"),
        ({"vllm_xargs": {"guiderail": "any-order-json:{}"}}, "any-order-open-json"),
    ],
)
def test_the_servers_style_reaches_a_processor_and_the_backend(body, kind):
    style = {"key_order": "schema", "extra_keys": "any"}
    (sent,) = post("/v1/completions", body, "V1", **style)[1]
    assert fields.decode(sent["vllm_xargs"]["guiderail"]).kind == kind
    (sent,) = post("/v1/completions", body, **style)[1]
    assert fields.find_constraint(sent, Settings(release.BACKEND, **style)).kind == kind


SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"], "additionalProperties": False}


def call_tag(schema):
    content = {"type": "json_schema", "json_schema": schema}
    return json.dumps(
        {"type": "structural_tag", "format": {"type": "tag", "begin": "f", "content": content, "end": ""}}
    )


def test_a_parsers_markers_are_kept_out_of_its_strings():
    guide = guiderail.structural_tag(tool_tags.stricter_tag(call_tag(SCHEMA), {"f": SCHEMA}, ["<x>"]), SMALL)
    assert [accepts(guide, f'f{{"a":"{text}"}}') for text in ("<x>", "<x\\u003e")] == [False, True]


def test_a_tag_that_lacks_a_strict_tools_schema_is_refused():
    with pytest.raises(guiderail.ConstraintError, match="strict tool 'f'"):
        tool_tags.stricter_tag(call_tag(True), {"f": SCHEMA}, [])


def test_a_recursive_tool_keeps_its_own_root_in_a_list_of_calls():
    own = {"type": "object", "properties": {"next": {"$ref": "#"}}, "additionalProperties": False}
    schema = {"type": "array", "items": {"anyOf": [{"type": "object", "properties": {"parameters": own}}]}}
    tool_tags.stricter_list(schema)
    guide = guiderail.json_schema(schema, SMALL)
    texts = ('[{"parameters":{"next":{}}}]', '[{"parameters":{"next":[]}}]', '[{"other":1}]')
    assert [accepts(guide, text) for text in texts] == [True, False, False]
