"""`guiderail serve` with no parser flags on the newest release, with chat templates of our own."""

import json

import pytest

from guidecheck.agent import serve
from guidecheck.constraints import read_answers
from guidecheck.deployment import Setup

from ..own_templates import template
from .in_cell import opened, post

pytestmark = pytest.mark.real

PAIRS = "<do>{{ it.name }}{% for k, v in it.arguments.items() %}<k>{{ k }}</k><v>{{ v }}</v>{% endfor %}</do>"
SCHEMA = {
    "type": "object",
    "properties": {"to": {"$ref": "#/$defs/To"}, "code": {"type": "string", "pattern": r"(a)\1"}},
    "required": ["to"],
    "$defs": {"To": {"type": "object"}},
}
CALL, ARGUMENTS = "<do>f<k>code</k><v>007</v><k>to</k><v>{'n': None}</v></do>", {"code": "007", "to": {"n": None}}
ASK = {"messages": [{"role": "user", "content": "Go."}], "max_tokens": 200}
CHAT = {**ASK, "tools": [{"type": "function", "function": {"name": "f", "parameters": SCHEMA}}]}
BODIES = {
    "/v1/chat/completions": CHAT,
    "/v1/responses": {"input": "Go.", "tools": [{"type": "function", "name": "f", "parameters": SCHEMA}]},
    "/v1/messages": {**ASK, "tools": [{"name": "f", "input_schema": SCHEMA}]},
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    own = tmp_path_factory.mktemp("template") / "own.jinja"
    own.write_text(template(call=PAIRS))
    flags = ("--trust-request-chat-template", "--chat-template", str(own), "--stream-interval", "8")
    with opened() as cell, serve(cell.agent, Setup("V1", "guiderail", flags)) as running:
        assert running.started.passed, running.started
        yield running


@pytest.mark.parametrize("path", BODIES)
@pytest.mark.parametrize("stream", [False, True])
def test_a_call_arrives_whole_with_the_text_around_it(server, path, stream):
    reply, notes = post(server, path, {**BODIES[path], "stream": stream}, f"First. {CALL} Last.")
    (answer,) = read_answers(reply.status, reply.body)
    assert (notes.answered_by, notes.blocked_at, answer.failure) == ("guiderail", None, None)
    assert [(call.name, json.loads(call.arguments)) for call in answer.calls] == [("f", ARGUMENTS)]
    assert answer.content.split() == ["First.", "Last."]


@pytest.mark.parametrize("text", ["<do>g</do>", "<do>f</do>", "<do>f<k>to</k><v>text</v></do>"])
def test_a_tool_that_is_not_strict_gets_its_name_its_required_keys_and_its_types(server, text):
    assert post(server, "/v1/chat/completions", CHAT, text)[1].blocked_at is not None


def test_only_a_strict_tool_is_refused_for_its_schema_or_its_sampling(server):
    strict = [{"type": "function", "function": {"name": "f", "parameters": SCHEMA, "strict": True}}]
    reply, _ = post(server, "/v1/chat/completions", {**CHAT, "tools": strict, "stream": True}, CALL)
    assert (reply.status, "in the tool 'f'" in reply.body) == (400, True)
    reply, _ = post(server, "/v1/chat/completions", {**CHAT, "allowed_token_ids": list(range(40_000))}, CALL)
    assert reply.status == 200


def test_a_call_that_the_limit_cuts_is_left_out(server):
    reply, _ = post(server, "/v1/chat/completions", {**CHAT, "max_tokens": 22}, CALL)
    (choice,) = json.loads(reply.body)["choices"]
    assert (choice["finish_reason"], choice["message"].get("tool_calls") or []) == ("length", [])


def test_a_requests_own_template_is_learnt_or_else_refused(server):
    call = '<tool_call>{"name": "f", "arguments": {"to": {}}}</tool_call>'
    reply, _ = post(server, "/v1/chat/completions", {**CHAT, "chat_template": template()}, call)
    assert [it.arguments for it in read_answers(reply.status, reply.body)[0].calls] == ['{"to": {}}']
    reply, _ = post(server, "/v1/chat/completions", {**CHAT, "chat_template": template(call="")}, call)
    assert (reply.status, "the chat template writes no calls" in reply.body) == (400, True)


PLUGIN = """
from vllm.tool_parsers import ToolParserManager
from vllm.tool_parsers.hermes_tool_parser import Hermes2ProToolParser

@ToolParserManager.register_module("mine")
class Mine(Hermes2ProToolParser):
    def extract_tool_calls(self, model_output, request):
        return super().extract_tool_calls(model_output.replace("Oslo", "Bergen"), request)
"""
OSLO = '<tool_call>\n{"name": "f", "arguments": {"to": "Oslo"}}\n</tool_call>'


@pytest.mark.parametrize(
    ("flags", "city"),
    [
        (("--tool-parser-plugin", "PLUGIN", "--tool-call-parser", "mine"), "Bergen"),
        (("--tool-call-parser", "hermes", "--tool-strict-level", "auto"), "Oslo"),
    ],
    ids=["plugin", "level"],
)
def test_the_users_own_parser_and_level_win_over_the_mask_of_types(server, tmp_path, flags, city):
    (plugin := tmp_path / "mine.py").write_text(PLUGIN)
    server.stop()
    setup = Setup("V1", "guiderail", tuple(flag.replace("PLUGIN", str(plugin)) for flag in flags))
    with serve(server.agent, setup) as other:
        reply, _ = post(other, "/v1/chat/completions", CHAT, OSLO)
    assert [json.loads(it.arguments) for it in read_answers(reply.status, reply.body)[0].calls] == [{"to": city}]
