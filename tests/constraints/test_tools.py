"""Every kind of tool, ``tool_choice`` and format is either read rightly or named as not understood."""

import json
from itertools import count
from random import Random

import pytest

from guidecheck.constraints import Answer, Doubt, Request, Route, ToolCall, read_answers, rule

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
GOOD, BAD = '{"n": 1}', '{"n": "x"}'
F, G = ({"type": "function", "name": name, "parameters": SCHEMA} for name in "fg")
REGEX = {"syntax": "regex", "definition": "[0-9]{3}"}
LARK = {"syntax": "lark", "definition": 'start: "1" "2"+ "3"'}
IDS = count()
ASK = {"messages": [{"role": "user", "content": "Go."}]}


def custom(grammar=None):
    return {"type": "custom", "name": "c", **({"format": {"type": "grammar", **grammar}} if grammar else {})}


def namespace(name, *tools):
    return {"type": "namespace", "name": name, "description": "", "tools": list(tools)}


def nested(tool):
    return {"type": tool["type"], tool["type"]: {key: value for key, value in tool.items() if key != "type"}}


def call(name, arguments=GOOD, **more):
    return {"type": "function_call", "call_id": f"call_{next(IDS)}", "name": name, "arguments": arguments, **more}


def custom_call(text, **more):
    return {"type": "custom_tool_call", "call_id": f"call_{next(IDS)}", "name": "c", "input": text, **more}


def message(*parts):
    return {"type": "message", "content": list(parts)}


PROSE = message({"type": "output_text", "text": "Sure."})


def ruled(body, reply):
    return rule(Request(Route.of(body), body), read_answers(200, json.dumps(reply))[0])


def responded(tools, choice, *output, **fields):
    body = {"input": "Go.", "tools": tools, "tool_choice": choice, **fields}
    return ruled(body, {"status": "completed", "output": output})


def chatted(body, **said):
    said["tool_calls"] = [{"id": f"call_{next(IDS)}", **it} for it in said.get("tool_calls", ())]
    return ruled({**ASK, **body}, {"choices": [{"message": said, "finish_reason": "stop"}]})


@pytest.mark.parametrize("choice", ["required", "auto", {"type": "custom", "name": "c"}])
@pytest.mark.parametrize("grammar", [REGEX, LARK])
def test_a_custom_tools_input_is_held_to_its_grammar(grammar, choice):
    good, bad = (responded([custom(grammar)], choice, custom_call(text)) for text in ("123", "hello"))
    assert (good.outcome, bad.outcome, bad.faults[0].keyword) == ("pass", "leaks", grammar["syntax"])


def test_chat_nests_a_custom_tool_its_grammar_and_its_call():
    tool = nested({**custom(), "format": {"type": "grammar", "grammar": REGEX}})
    body = {"tools": [tool], "tool_choice": {"type": "custom", "custom": {"name": "c"}}}
    outcomes = [chatted(body, tool_calls=[nested({**custom(), "input": text})]).outcome for text in ("123", "12")]
    assert outcomes == ["pass", "leaks"]


def test_a_custom_tool_with_no_grammar_takes_any_text_but_not_a_function_call():
    assert [responded([custom()], "required", custom_call(text)).outcome for text in ("", "a\nb")] == ["pass"] * 2
    assert responded([custom()], "required", call("c", '{"input": "a"}')).outcome == "leaks"
    assert not ToolCall("c", "a", custom=True).means(ToolCall("c", "b", custom=True))


def test_a_call_is_held_to_the_tool_of_its_own_namespace():
    other = {**F, "parameters": {"type": "object", "properties": {"n": {"type": "string"}}}}
    tools = [namespace("a", F, custom(REGEX)), namespace("b", other)]
    calls = [call("f", namespace="a"), call("f", BAD, namespace="b"), custom_call("123", namespace="a")]
    assert responded(tools, "required", *calls).passed
    assert responded(tools, "required", call("f", BAD, namespace="a")).faults[0].keyword == "type"
    for unrunnable in (call("f"), call("a__f"), call("f", namespace="z")):
        assert responded(tools, "required", unrunnable).faults[0].keyword == "tool_choice"


@pytest.mark.parametrize("named", [{"name": "f"}, {"name": "a__f"}, {"name": "f", "namespace": "a"}])
def test_a_namespaces_tool_can_be_named(named):
    tools, choice = [namespace("a", F, G)], {"type": "function", **named}
    assert [responded(tools, choice, call(name, namespace="a")).outcome for name in "fg"] == ["pass", "leaks"]


@pytest.mark.parametrize(("mode", "prose"), [("required", "ignored"), ("auto", "inconclusive")])
def test_allowed_tools_bars_the_others(mode, prose):
    choice = {"type": "allowed_tools", "mode": mode, "tools": [{"type": "function", "name": "f"}]}
    assert [responded([F, G], choice, it).outcome for it in (call("f"), call("g"), PROSE)] == ["pass", "leaks", prose]
    body = {"tools": [nested(F), nested(G)], "tool_choice": nested({**choice, "tools": [nested(choice["tools"][0])]})}
    calls = [[{"function": {"name": name, "arguments": GOOD}}] for name in "fg"]
    assert [chatted(body, tool_calls=it).outcome for it in calls] == ["pass", "leaks"]


def test_tools_in_the_input_are_offered_and_replace_those_of_their_name():
    prompt = [{"type": "additional_tools", "role": "developer", "tools": [F]}, {"role": "user", "content": "Go."}]
    for tools in (None, [{**F, "parameters": {}}]):
        assert responded(tools, "required", call("f", BAD), input=prompt).outcome == "leaks"
    assert Request(Route.RESPONSES, {"input": prompt}).unconstrained().body == {"input": prompt[1:]}


def test_a_free_call_is_a_fault_only_if_its_tool_is_strict():
    assert responded([{**F, "strict": True}], "auto", call("f", BAD)).outcome == "leaks"
    assert responded([F], "auto", call("f", BAD)).data["doubt"] == Doubt.NOT_STRICT
    assert responded([F], "auto", call("f"), text={"format": {"type": "json_object"}}).passed
    assert responded([F], "none", call("f")).outcome == "leaks"


def test_a_refusal_breaks_no_constraint():
    text = {"format": {"type": "json_schema", "schema": SCHEMA}}
    refused = message({"type": "refusal", "refusal": "No."})
    verdicts = [
        responded(None, None, refused, text=text),
        responded([F], "required", refused),
        chatted({"guided_regex": "a+"}, content="", refusal="No."),
    ]
    assert [verdict.data["doubt"] for verdict in verdicts] == [Doubt.REFUSAL] * 3


def said(body, block, reason="end_turn", **more):
    return ruled({**ASK, **body}, {"type": "message", "content": [block], "stop_reason": reason, **more})


@pytest.mark.parametrize("field", ["output_config", "output_format"])
def test_a_messages_format_is_a_constraint(field):
    wrapper = {"type": "json_schema", "schema": SCHEMA}
    body = {field: {"format": wrapper, "effort": "low"} if field == "output_config" else wrapper}
    assert [said(body, {"type": "text", "text": text}).outcome for text in (GOOD, BAD)] == ["pass", "leaks"]
    assert Request(Route.MESSAGES, body).unconstrained().constraints == []


def test_a_messages_tool_of_type_custom_is_a_function():
    body = {"tools": [{"type": "custom", "name": "f", "input_schema": SCHEMA}], "tool_choice": {"type": "any"}}
    uses = [{"type": "tool_use", "id": "toolu_1", "name": "f", "input": {"n": n}} for n in (1, "x")]
    assert [said(body, use, "tool_use").outcome for use in uses] == ["pass", "leaks"]


def test_a_call_that_a_stop_sequence_cut_is_not_blamed_on_the_server():
    forced = {"tools": [{"name": "f", "input_schema": SCHEMA}], "tool_choice": {"type": "any"}}
    cut, stopping = {"type": "text", "text": '<call>{"n": 1'}, {**forced, "stop_sequences": ["}"]}
    assert said(stopping, cut, "stop_sequence", stop_sequence="}").data["doubt"] == Doubt.STOP_STRING
    assert said(stopping, cut).data["doubt"] == Doubt.ALTERED
    assert said(forced, cut).outcome == "ignored"


@pytest.mark.parametrize(
    ("body", "route"),
    [
        ({"output_config": {"effort": "low"}}, "messages"),
        ({"stop_sequences": ["x"]}, "messages"),
        ({"system": "Be brief."}, "messages"),
        ({"messages": [{"role": "user", "content": [{"type": "tool_result"}]}]}, "messages"),
        ({"system": "Be brief.", "guided_regex": "a"}, "chat"),
        ({"max_tokens": 5}, "chat"),
    ],
)
def test_messages_is_told_from_chat(body, route):
    assert Route.of({**ASK, **body}) == route


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"tools": [{"type": "web_search"}]}, "a tool of type 'web_search'"),
        ({"tools": [F, {"type": "Function", "name": "g"}]}, "a tool of type 'Function'"),
        ({"tools": [F, namespace("a", {"type": "shell"})], "tool_choice": "required"}, "a tool of type 'shell'"),
        ({"tools": [F, custom({"syntax": "peg"})]}, "the format 'peg' of the tool c"),
        ({"tools": [1]}, "a tool with no name"),
        ({"tools": F}, "not a list"),
        ({"tools": [F], "tool_choice": {"type": "mcp", "name": "f"}}, "the tool_choice 'mcp'"),
        ({"tools": [F], "tool_choice": "Required"}, "the tool_choice 'Required'"),
        ({"tools": [F], "tool_choice": [2]}, "the tool_choice [2]"),
        ({"tools": [F], "tool_choice": {"type": "function", "name": "g"}}, "which tool"),
        ({"tools": [namespace("a", F), namespace("b", F)], "tool_choice": {"name": "f"}}, "which tool"),
        ({"tool_choice": "required"}, "which tool"),
        ({"functions": [F]}, "'functions'"),
        ({"response_format": {"type": "yaml"}, "guided_json": SCHEMA}, "a response_format of type 'yaml'"),
        ({"response_format": SCHEMA["properties"]}, "a response_format with no type"),
        ({"text": {"format": {"type": "grammar"}}}, "a text.format of type 'grammar'"),
        ({"structured_outputs": {"schema": SCHEMA}}, "structured_outputs.schema"),
        ({"structured_outputs": 3}, "what structured_outputs holds"),
        ({"structured_output": {"json": SCHEMA}}, "may be meant for structured_outputs"),
        ({"guided_json": SCHEMA, "tool_choise": "required"}, "may be meant for tool_choice"),
    ],
)
def test_what_is_not_understood_is_named_and_does_not_pass(fields, named):
    request = Request(Route.RESPONSES, fields)
    for answer in (Answer(content=GOOD, finish="stop"), Answer(calls=(ToolCall("f", GOOD),), finish="stop")):
        verdict = rule(request, answer)
        assert verdict.outcome == "inconclusive"
        assert named in verdict.detail


def test_an_unknown_tool_hides_no_fault_of_another():
    assert responded([F, {"type": "web_search"}], "required", call("f", BAD)).outcome == "leaks"


def damaged(value, random):
    """The value, with about one part in twelve swapped for something of another shape."""
    if random.random() < 1 / 12:
        return random.choice([None, 0, True, "", "x", [], [[]], {}, {"type": {}}, {"type": []}, [{"name": 1}]])
    if isinstance(value, dict):
        return {key: damaged(inner, random) for key, inner in value.items()}
    return [damaged(inner, random) for inner in value] if isinstance(value, list) else value


def test_a_request_or_reply_of_any_shape_gets_a_verdict():
    subset = {"type": "allowed_tools", "mode": "required", "tools": [F, namespace("a"), custom()]}
    prompt = [{"type": "additional_tools", "tools": [G]}, {"role": "user", "content": [{"type": "input_text"}]}]
    formats = {"text": {"format": {"type": "json_schema", "schema": SCHEMA}}, "output_config": {"format": {}}}
    body = {"input": prompt, **ASK, "tools": [F, namespace("a", G), custom(REGEX)], "tool_choice": subset, **formats}
    reply = {"status": "completed", "output": [call("g", namespace="a"), custom_call("123"), PROSE]}
    random, outcomes = Random(0), set()
    for _ in range(400):
        fields = {key: damaged(value, random) for key, value in {**body, "stop": ["x"], "max_tokens": 9}.items()}
        request = Request(Route.of(fields), fields)
        assert request.essence != request.unconstrained().essence or not request.constraints
        outcomes.add(rule(request, read_answers(200, json.dumps(damaged(reply, random)))[0]).outcome)
    assert outcomes >= {"pass", "leaks", "inconclusive"}
