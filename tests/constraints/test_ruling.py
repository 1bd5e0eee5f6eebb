"""The one ruling, and that every command gives it."""

import json

import pytest

from guidecheck.constraints import Answer, Doubt, Request, Route, ToolCall, rule

from ..live.fakes import completion, guided

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}, "d": {"format": "date"}}, "required": ["n"]}
JSON, REGEX = {"structured_outputs": {"json": SCHEMA}}, {"guided_regex": "[a-z]+"}
FORCED = {"tools": [{"type": "function", "function": {"name": "f", "parameters": SCHEMA}}], "tool_choice": "required"}


def ruled(body, content=None, finish="stop", options=(), **answer):
    verdict = rule(Request(Route.CHAT, body), Answer(content=content, finish=finish, **answer), **dict(options))
    return verdict.data.get("doubt") or verdict.outcome


@pytest.mark.parametrize(
    ("body", "answer", "expected"),
    [
        (JSON, {"content": '{"n": 1}'}, "pass"),
        (JSON, {"content": '{"n": "x"}'}, "leaks"),
        (JSON, {"content": '{"n": 1, "n": 1}'}, "pass"),
        (JSON, {"content": '{"n": 1, "n": "x"}'}, "leaks"),
        (JSON, {"content": None}, Doubt.EMPTY),
        (JSON, {"content": ""}, "leaks"),
        (JSON, {"content": "", "reasoning": "Hm"}, Doubt.ONLY_REASONING),
        (JSON, {"content": "<think>Hm", "finish": "length"}, Doubt.STILL_REASONING),
        (JSON, {"content": '{"n": ', "finish": "length"}, Doubt.CUT_SHORT),
        (JSON, {"content": "Sure! Here", "finish": "length"}, "leaks"),
        (JSON, {"content": '{"n"', "stop": ":"}, Doubt.STOP_STRING),
        (JSON, {"content": '<think>Hm</think>{"n": 1}'}, Doubt.WRAPPED),
        (JSON, {"content": '<think>Hm</think>{"n": "x"}'}, "leaks"),
        (JSON, {"content": '{"n": "\ufffd"}'}, Doubt.NOT_UTF8),
        (JSON, {"content": '{"n": 1, "d": "x"}'}, "leaks"),
        (JSON, {"content": '{"n": 1, "d": "x"}', "options": {"formats": False}}, "pass"),
        (JSON, {"calls": (ToolCall("f", "{}"),)}, Doubt.UNCOVERED),
        (JSON | {"echo": True}, {"content": 'Hi{"n": 1}'}, Doubt.ALTERED),
        (REGEX, {"content": " a"}, Doubt.WRAPPED),
        (REGEX, {"content": " a", "options": {"steered": True}}, "leaks"),
        (REGEX, {"content": "a", "finish": "length"}, Doubt.VALID_SO_FAR),
        (REGEX, {"content": "1", "finish": None}, Doubt.CUT_SHORT),
        (REGEX | {"stop": "x"}, {"content": "1"}, Doubt.ALTERED),
        (REGEX | {"stop": "x"}, {"content": "1", "stop": ""}, "leaks"),
        (FORCED, {"calls": (ToolCall("f", '{"n": 1}'),)}, "pass"),
        (FORCED, {"calls": (ToolCall("f", '{"n": 1}'), ToolCall("f", "{}"))}, "leaks"),
        (FORCED, {"calls": (ToolCall("g", '{"n": 1}'),)}, "leaks"),
        (FORCED, {"content": "Sure."}, "ignored"),
        (FORCED, {"content": "Let me", "finish": "length"}, Doubt.CUT_SHORT),
        (FORCED | {"tool_choice": "auto"}, {"content": "Sure."}, Doubt.UNCOVERED),
    ],
)
def test_rulings(body, answer, expected):
    assert ruled(body, **answer) == expected


BOTH = {
    "structured_outputs": {"json": {"type": "integer"}},
    "response_format": {"type": "json_schema", "json_schema": {"name": "x", "schema": {"type": "string"}}},
}


@pytest.mark.parametrize(
    ("fields", "content", "code"),
    [
        (BOTH, '"a"', 0),
        (BOTH, "1", 1),
        ({"structured_outputs": {"disable_any_whitespace": True, "json": SCHEMA}}, '{"n": 1}', 0),
        ({"structured_outputs": {"grammar": 'start: "::="'}}, "::=", 0),
        ({"structured_outputs": {"grammar": 'start: "::="'}}, "x", 1),
        (JSON, '{"n": 1, "n": 1}', 0),
        (JSON, None, 2),
    ],
)
def test_try_and_diagnose_agree(guidecheck, serve, fields, content, code):
    request, reply = {"messages": [{"role": "user", "content": "Mine"}], **fields}, completion(content)
    server = serve(intercept=lambda body: guided(body) and "Mine" in json.dumps(body) and reply)
    tried = guidecheck("try", "request.json", "--url", server.url, files={"request.json": request, "reply": reply[1]})
    assert (tried.code, guidecheck("diagnose", "request.json", "reply").code) == (code, code)
