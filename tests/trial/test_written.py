"""`try --model-writes`, on servers whose parsers are sound, or broken in one way."""

import json
import re
from pathlib import Path

import pytest

from guidecheck.constraints import Answer, Request, Route, ToolCall
from guidecheck.steering.spotting import calls_in
from guidecheck.steering.written import Reading

from ..fake_cell import FakeCell, exact
from ..fake_tools import CALL, ToolCell, valid
from .test_command import ORDER, run  # noqa: F401
from .test_tools import FLAGS

TEXT = {"type": "string"}
GOOD = '<call>{"name": "f", "arguments": {"a": "x"}}</call>'


def request(choice="auto", strict=False, argument=TEXT, **fields):
    parameters = {"type": "object", "properties": {"a": argument}, "required": ["a"], "$defs": {"N": {"type": "array"}}}
    tools = [{"type": "function", "function": {"name": "f", "parameters": parameters, "strict": strict}}]
    return {"messages": [{"role": "user", "content": "Go."}], "tools": tools, "tool_choice": choice, **fields}


class Streaming(ToolCell):
    """``cut(message, piece)`` is what a stream makes of the message that a whole reply has."""

    def __init__(self, cut=lambda message, piece: message, **parts):
        super().__init__(**parts)
        self.cut, self.pieces = cut, set()

    def reply(self, body, orders, notes, seconds):
        reply = super().reply(body, orders, notes, seconds)
        if not body.get("stream") or reply["status"] != 200:
            return reply
        piece = orders[next(iter(re.findall(r"gcx([a-p]{8})xcg", json.dumps(body))), "unmarked")]["piece"]
        self.pieces.add(piece)
        (choice,) = json.loads(reply["body"])["choices"]
        message = self.cut(choice.get("message") or {"content": choice["text"]}, piece)
        calls = [
            {"index": place, "id": call["id"], "type": "function",
             "function": {name: call["function"][name] for name in ("name", "arguments")}}
            for place, call in enumerate(message.get("tool_calls", ()))
        ]  # fmt: skip
        delta = {"role": "assistant", "content": message["content"], "tool_calls": calls}
        chunk = {"index": 0, "delta": delta, "finish_reason": choice["finish_reason"]}
        event = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [chunk]}
        return {**reply, "body": f"data: {json.dumps(event)}\n\ndata: [DONE]\n\n"}


@pytest.fixture
def writes(run):  # noqa: F811
    def write(cell, text, given=None, *options, flags=FLAGS):
        Path("out.txt").write_text(text)
        code, said = run(cell, "--model-writes", "out.txt", "--again", *options, "--", *flags, given=given or request())
        return code, said[0] if "--json" in options else said

    return write


def causes(writes, *arguments):
    code, result = writes(*arguments, "--json")
    return code, [fault["cause_id"] for fault in result["faults"]]


def test_a_sound_call_is_shown_as_the_client_gets_it(writes):
    cell = Streaming()
    code, result = writes(cell, GOOD + "\n", request(), "--json")
    assert (code, result["outcome"], result["grade"], result["allowed"]) == (0, "pass", None, True)
    assert result["received"]["calls"] == [{"name": "f", "arguments": '{"a": "x"}'}]
    assert cell.pieces == {1, 2, 3, 4, 8}
    assert 'not streamed and streamed (tokens a piece: 1, 2, 3, 4, 8): the call f({"a": "x"})' in writes(cell, GOOD)[1]


def test_a_stream_interval_is_the_only_size_of_piece(writes):
    cell = Streaming()
    assert writes(cell, GOOD, flags=(*FLAGS, "--stream-interval", "5"))[0] == 0
    assert cell.pieces == {5}


def without_calls_at(size):
    return lambda message, piece: {"content": ""} if piece == size else message


@pytest.mark.parametrize(
    ("cell", "text", "cause"),
    [
        (Streaming(without_calls_at(4)), GOOD, "call-lost-in-stream"),
        (Streaming(lambda message, _: {**message, "content": "<call>"}), GOOD, "stream-differs"),
        (Streaming(lambda message, _: {"content": "Hi"}), "Hi there.", "stream-differs"),
        (Streaming(), GOOD.replace("}}", "}"), "tool-not-strict"),
        (Streaming(), GOOD.replace('"x"', "5"), "tool-not-strict"),
        (Streaming(), GOOD.replace("</call>", ""), "call-left-in-content"),
        (Streaming(), "<tool_call>\n<function=f>\n</function>\n</tool_call>", "call-left-in-content"),
        (Streaming(parse=lambda text: CALL.findall(text)[:1]), GOOD * 2, "one-of-several-calls-lost"),
    ],
)
def test_each_way_to_lose_a_call_is_a_fault(writes, cell, text, cause):
    assert causes(writes, cell, text, request()) == (1, [cause])


def test_received_is_for_the_request_as_it_was_sent(writes):
    cell = Streaming(without_calls_at(1))
    got = [writes(cell, GOOD, request(stream=it), "--json")[1]["received"]["calls"] for it in (False, True)]
    assert list(map(len, got)) == [1, 0]


def test_a_value_that_only_the_parser_made_a_string_is_the_parsers_fault(writes):
    cell = Streaming(parse=lambda text: [("f", '{"a": "[1]"}')])
    given = request(argument={"$ref": "#/$defs/N"})
    assert causes(writes, cell, GOOD.replace('"x"', "[1]"), given) == (1, ["type-behind-ref"])
    assert causes(writes, cell, GOOD.replace('"x"', '"[1]"'), given) == (1, ["tool-not-strict"])


def test_text_lost_after_a_call_is_rare(writes):
    cell = Streaming(parse=lambda text: CALL.findall(text.removesuffix(" Done.")))
    assert causes(writes, cell, GOOD + " Done.", request()) == (0, ["text-after-call-lost"])


@pytest.mark.parametrize(
    ("text", "given"),
    [
        ("I could call f, but there is no need.", request()),
        ("Calls go in <call> tags, as in f(a='x').", request()),
        ('Send {"name": "f", "arguments": {"a": "x"}} to use it.', request()),
        (GOOD, request("none")),
        ("Hello.", {"messages": [{"role": "user", "content": "Hi."}]}),
    ],
)
def test_text_that_is_no_call_is_not_blamed(writes, text, given):
    code, result = writes(Streaming(), text, given, "--json")
    assert (code, result["faults"], result["received"]["content"]) == (0, [], text)


def test_the_mask_may_stop_an_invalid_text_but_not_a_valid_one(writes):
    strict = request("required", strict=True)
    code, result = writes(Streaming(), GOOD.replace('"x"', "5"), strict, "--json")
    assert (code, result["allowed"], "as it should" in result["detail"]) == (0, False, True)
    picky = Streaming(admits=lambda schema, given: valid(schema, given) and '"x"' not in given)
    assert causes(writes, picky, GOOD, strict) == (1, ["valid-text-blocked"])


def test_a_mask_that_wants_another_spelling_is_not_blamed(writes):
    cell = FakeCell({"auto": lambda *asked: exact(*asked) and not re.search('"count".*"id"', asked[-1])})
    cell.choice = lambda order, notes, constraint: (
        notes.update(masked_out=True) or FakeCell.choice(cell, order, notes, constraint)
    )
    code, text = writes(cell, '{"count": 1, "id": "a"}', ORDER, flags=())
    assert (code, "allows the same value spelt otherwise" in text) == (0, True)


def test_a_text_that_the_request_cuts_short_is_not_judged(writes):
    code, text = writes(Streaming(), GOOD, request(stop=["}"]))
    assert (code, "own stop '}'" in text) == (2, True)


def test_each_text_has_its_own_place_in_the_cache(run):  # noqa: F811
    cell, found = Streaming(), []
    for text in (GOOD, GOOD, GOOD[:-1]):
        Path("out.txt").write_text(text)
        code, (result,) = run(cell, "--model-writes", "out.txt", "--json", "--", *FLAGS, given=request())
        found.append((code, result["cached"], len(result["received"]["calls"])))
    assert found == [(0, False, 1), (0, True, 1), (1, False, 0)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(run, encoding):  # noqa: F811
    Path("out.txt").write_bytes("One é.\r\n\x1b[1mTwo.\x1b[0m\r\n".encode(encoding))
    (result,) = run(Streaming(), "--model-writes", "out.txt", "--json", "--", *FLAGS, given=request())[1]
    assert result["received"]["content"] == "One é.\nTwo."


@pytest.mark.parametrize(("text", "message"), [(" \n", "is empty"), ("a" * 100_000, "limit of")], ids=["empty", "long"])
def test_a_text_that_cannot_be_tried_is_refused(writes, text, message):
    code, said = writes(Streaming(), text)
    assert (code, message in said) == (2, True)


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ('Sure.\n<tool_call>\n{"name": "get", "arguments": {}}\n</tool_call>', 1),
        ('<tool_call>{"arguments": {"a": {}}, "name": "get"}</tool_call>', 1),
        ("<tool_call>get\n<arg_key>a</arg_key></tool_call><tool_call>get_all<arg_key>a</arg_key></tool_call>", 2),
        ('<minimax:tool_call>\n<invoke name="get">\n</invoke>', 1),
        ("<｜tool▁call▁begin｜>get<｜tool▁sep｜>{}<｜tool▁call▁end｜>", 1),
        ("<|tool_call_begin|>functions.get:0<|tool_call_argument_begin|>{}", 1),
        ("<|tool_call>call:get{a:1}<tool_call|>", 1),
        ("[TOOL_CALLS]get[ARGS]{}[TOOL_CALLS]get{}", 2),
        ("<|channel|>commentary to=functions.get <|constrain|>json<|message|>{}", 1),
        ('{"name": "get", "parameters": {}}; {"name": "get", "parameters": {}}', 2),
        ('<think>Hm.</think>\n```json\n{"name": "get", "arguments": {}}\n```', 1),
        ("[get(a=1), get_all()]", 2),
        ("get(a=1) would do it.", 0),
        ("[get](https://example.org) is a link.", 0),
        ("Write `<function=get>` to call it.", 0),
        ('{"name": "get", "age": 3}', 0),
        ("<tool_call> get is the tool.", 0),
        ('<tool_call>{"name": "getter", "arguments": {}}</tool_call>', 0),
    ],
)
def test_calls_are_found_in_each_familys_syntax(text, count):
    assert len(calls_in(text, ["get", "get_all"])) == count


@pytest.mark.parametrize(
    ("written", "arrives", "found"),
    [
        ("  x = 1\n", "x = 1", ["white-space-changed"]),
        ("\n\tif x:\n\t\ty()\n", "if x:\n\t\ty()", ["white-space-changed"]),
        ("  x = 1\n", "  x = 1\n", []),
        ("\n  x = 1\n", "  x = 1", []),
        (" Paris ", "Paris", []),
        ("\n    Paris\n  ", "Paris", []),
    ],
)
def test_a_string_must_keep_its_indent(written, arrives, found):
    answer = Answer(calls=(ToolCall("f", json.dumps({"a": arrives}), id="1"),), finish="tool_calls")
    text = f"<function=f><parameter=a>{written}</parameter></function>"
    assert [it.cause_id for it in Reading(Request(Route.CHAT, request()), text, answer).faults()] == found
