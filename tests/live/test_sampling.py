"""A user's own constraint on a live server."""

import pytest

from guidecheck.errors import UsageError
from guidecheck.live import Connection, connect, sample_constraint

from .fakes import completion, guided

SCHEMA = {"type": "object", "properties": {"age": {"type": "integer", "minimum": 18}}, "required": ["age"]}
CASE = {"kind": "json", "constraint": SCHEMA}
CHAT = {"model": "theirs", "messages": [{"role": "user", "content": "Who?"}], "stream": True, "seed": 4}


def sample(server, case=CASE, **settings):
    with connect(Connection(server.url, **settings)) as session:
        return sample_constraint(session, case, samples=3)


def replayed(path="/v1/chat/completions", **fields):
    return {**CASE, "request": {"path": path, "body": fields}}


def test_a_pass_says_how_much_was_tried(serve):
    result = sample(serve())
    assert (result.outcome, result.field) == ("pass", "structured_outputs.json")
    assert result.detail == "no leak in 3 finished outputs (1 distinct) of 3 requests"


def test_a_leak_has_its_keyword_and_text(serve):
    result = sample(serve(skipped=("minimum",)))
    assert (result.outcome, result.counterexample) == ("leaks", '{"age": 1}')
    assert "minimum at /age" in result.detail


def test_the_field_that_works_is_found(serve):
    result = sample(serve(fields=("response_format",)))
    assert (result.outcome, result.field) == ("pass", "response_format.json_schema")


def test_a_well_behaved_model_does_not_hide_an_ignored_field(serve):
    server = serve(intercept=lambda body: completion('{"age": 30}'))
    assert sample(server).outcome == "ignored"
    assert sample(server, replayed(**CHAT, guided_json=SCHEMA)).outcome == "ignored"


@pytest.mark.parametrize("version", ["0.8.2", None])
def test_an_unsafe_constraint_needs_destructive(serve, version):
    server = serve(version)
    for case in (CASE, replayed(**CHAT, guided_json=SCHEMA)):
        result = sample(server, case)
        assert (result.outcome, result.left_out, server.constraints) == ("not-run", True, [])
        assert "minimum" in result.detail and "--destructive" in result.detail
    assert sample(server, destructive=True).outcome == "pass"


def test_a_5xx_ends_the_session_for_later_constraints_too(serve):
    server = serve(intercept=lambda body: guided(body) and guided(body)[2] == SCHEMA and (500, "oops"))
    with connect(Connection(server.url)) as session:
        assert sample_constraint(session, CASE).outcome == "error"
        count = len(server.seen)
        assert sample_constraint(session, CASE).outcome == "not-run"
        assert sample_constraint(session, {"kind": "regex", "constraint": "a"}).outcome == "not-run"
    assert len(server.seen) == count


def test_a_request_is_replayed_with_only_its_model_and_limit_changed(serve):
    server = serve()
    assert sample(server, replayed(**CHAT, guided_json=SCHEMA)).outcome == "pass"
    expected = {**CHAT, "model": "tiny", "guided_json": SCHEMA, "max_tokens": 256}
    assert server.model.bodies[-1] == expected


def test_the_responses_api(serve):
    case = replayed("/v1/responses", input="Who?", text={"format": {"type": "json_schema", "schema": SCHEMA}})
    assert sample(serve(), case).outcome == "pass"
    assert sample(serve(skipped=("minimum",)), case).outcome == "leaks"


@pytest.mark.parametrize(("arguments", "outcome"), [('{"age": 3}', "leaks"), ('{"age": 30}', "inconclusive")])
def test_a_forced_tool_call_can_leak_but_has_no_canary(serve, arguments, outcome):
    call = completion(
        None, "tool_calls", tool_calls=[{"id": "call_1", "function": {"name": "f", "arguments": arguments}}]
    )
    tools = [{"type": "function", "function": {"name": "f", "parameters": SCHEMA}}]
    server = serve(intercept=lambda body: "tools" in body and call)
    assert sample(server, replayed(**CHAT, tools=tools, tool_choice="required")).outcome == outcome


def test_cut_text_is_no_leak(serve):
    assert sample(serve(), replayed(**CHAT, guided_json=SCHEMA, max_tokens=2)).outcome == "inconclusive"
    server = serve(intercept=lambda body: "stop" in body and completion('{"age": 30'))
    assert sample(server, replayed(**CHAT, guided_json=SCHEMA, stop=["}"])).outcome == "inconclusive"


def test_only_generating_paths_and_readable_constraints_are_sent(serve):
    server = serve()
    with pytest.raises(UsageError, match="/sleep"):
        sample(server, replayed("/sleep", level=2))
    assert sample(server, {"kind": "regex", "constraint": "("}).outcome == "inconclusive"
    assert server.constraints == []
