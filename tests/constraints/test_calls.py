"""Tool calls: their syntax in a structural tag, their fields on each route, and the ruling on what came back."""

import json
from dataclasses import replace

import pytest

from guidecheck.constraints import Answer, Constraint, Kind, Request, Route, ToolCall, ToolChoice, read_answers, rule
from guidecheck.constraints.spelling import COMPACT, SPACED
from guidecheck.constraints.syntax import JSON_LIST, NAME, Call, from_tag

SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}}
TOOLS = Constraint(Kind.TOOLS, {"f": SCHEMA}, "tool_choice", ToolChoice.REQUIRED, ("f",))


def const(text):
    return {"type": "const_string", "value": text}


def sequence(*parts):
    return {"type": "sequence", "elements": parts}


def tag(style="json", schema=SCHEMA, **listing):
    arguments = {"type": "json_schema", "json_schema": schema, "style": style}
    content = sequence({"type": "regex", "pattern": r"\d+"}, const(">"), arguments)
    call = {"type": "tag", "begin": f"<c {NAME}:", "content": content, "end": ["</c>", "</d>"]}
    calls = {"type": "tags_with_separator", "tags": [call], "separator": "\n", "at_least_one": True, **listing}
    thinking = {"type": "optional", "content": const("<think/>")}
    whole = sequence(thinking, {"type": "any_text"}, const("<all>"), calls, const("</all>"))
    return json.dumps({"format": {"type": "or", "elements": [{"type": "grammar", "grammar": "?"}, whole]}})


def test_calls_are_spelt_as_the_tag_spells_its_one_tool():
    syntax = from_tag(tag())
    text = '<all><c f:0>{"a": 1}</c>\n<c g:0>{}</c></all>'
    assert syntax.spellings([Call("f", {"a": 1}), Call("g", {})], SPACED) == [text]
    assert (syntax.several, syntax.free, syntax.markers) == (True, False, ["</c>", "</all>", "<all>"])
    assert (from_tag(tag(stop_after_first=True)).several, from_tag(tag(schema=True)).free) == (False, True)


def test_arguments_outside_json_keep_strings_bare():
    syntax = from_tag(tag("glm_xml"))
    arguments = '<arg_key>a</arg_key><arg_value>"x"</arg_value><arg_key>b</arg_key><arg_value>[null]</arg_value>'
    assert syntax.spellings([Call("f", {"a": '"x"', "b": [None]})], SPACED) == [f"<all><c f:0>{arguments}</c></all>"]
    assert [syntax.can_spell(value) for value in ({"a": "x y"}, {"a": " x"}, [1])] == [True, False, False]


def test_a_tag_with_a_part_for_each_parameter_shows_its_notation():
    def part(key, kind):
        begin = f'<|open|>argument key="{key}" type="{kind}"<|sep|>'
        return {"type": "tag", "begin": begin, "content": {"type": "json_schema", "json_schema": {}}, "end": "."}

    parts = {"type": "plus", "content": {"type": "or", "elements": [part("city", "string"), part("days", "number")]}}
    syntax = from_tag(json.dumps({"format": {"type": "tag", "begin": f"<{NAME}>", "content": parts, "end": "</>"}}))
    assert syntax.spellings([Call("f", {"a": 1})], SPACED) == [
        '<f><|open|>argument key="a" type="number"<|sep|>1<|close|>argument<|sep|></>'
    ]
    assert not syntax.free
    pairs = [
        sequence(const("<arg_key>"), const(key), const("</arg_key>"), {"type": "any_text"}) for key in ("city", "days")
    ]
    assert from_tag(json.dumps({"format": sequence(const(NAME), sequence(*pairs))})).notation == "glm_xml"


@pytest.mark.parametrize("text", [tag("not-yet-invented"), '{"format": {"type": "new"}}', "{}", "["])
def test_a_tag_that_cannot_be_written_gives_no_syntax(text):
    assert from_tag(text) is None


def test_plain_json_follows_the_spacing_of_its_arguments():
    assert JSON_LIST.spellings([Call("f", {"a": 1})] * 2, COMPACT) == [
        json.dumps([{"name": "f", "parameters": {"a": 1}}] * 2).replace(" ", "")
    ]


@pytest.mark.parametrize("route", [Route.CHAT, Route.RESPONSES, Route.MESSAGES])
@pytest.mark.parametrize("choice", [ToolChoice.AUTO, ToolChoice.REQUIRED, ToolChoice.NAMED])
def test_tools_read_back_from_each_route(route, choice):
    body = json.loads(json.dumps(Request(route).offering(replace(TOOLS, tool_choice=choice)).asking("Go.").body))
    assert (Route.of(body), Request(route, body).tools) == (route, replace(TOOLS, tool_choice=choice))


def test_a_messages_reply_reads_the_same_whole_and_streamed():
    use = {"type": "tool_use", "name": "f", "input": {"a": 1}}
    whole = {"type": "message", "content": [{"type": "thinking", "thinking": "Hm."}, use], "stop_reason": "tool_use"}
    events = [
        {"type": "message_start", "message": {"content": [], "usage": {}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": "Hm."}},
        {"type": "content_block_start", "index": 1, "content_block": {**use, "input": {}}},
        *(
            {"type": "content_block_delta", "index": 1, "delta": {"type": "input_json_delta", "partial_json": part}}
            for part in ('{"a"', ": 1}")
        ),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {}},
    ]
    stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    expected = [Answer(finish="tool_use", reasoning="Hm.", calls=(ToolCall("f", '{"a": 1}'),))]
    assert read_answers(200, json.dumps(whole)) == read_answers(200, stream) == expected


@pytest.mark.parametrize(
    ("got", "outcome"),
    [
        (['{"a":1.0}'], "pass"),
        (['{"a": true}'], "garbled"),
        (['{"a": "1"}'], "garbled"),
        ([], "garbled"),
        (['{"a": 1}'] * 2, "garbled"),
    ],
)
def test_a_written_call_must_come_back_with_the_same_meaning(got, outcome):
    answer = Answer(finish="stop", calls=tuple(ToolCall("f", text) for text in got))
    assert rule(Request(Route.CHAT).offering(TOOLS), answer, written=[ToolCall("f", '{"a": 1}')]).outcome == outcome


@pytest.mark.parametrize(
    ("choice", "calls", "outcome"),
    [("auto", 0, "pass"), ("required", 0, "ignored"), ("none", 1, "leaks"), ("auto", 1, "pass"), ("auto", 2, "leaks")],
)
def test_each_tool_choice_has_its_own_rule(choice, calls, outcome):
    request = Request(Route.CHAT).offering(TOOLS).setting(tool_choice=choice, parallel_tool_calls=False)
    answer = Answer(content="Sure.", finish="stop", calls=(ToolCall("f", "{}"),) * calls)
    assert rule(replace(request, carried=request.tools), answer).outcome == outcome
