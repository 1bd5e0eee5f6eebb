"""Reading a reply from any route, streamed or not."""

import json

import pytest

from guidecheck.constraints import ToolCall, read_answers

CALL = {"type": "function_call", "name": "f", "arguments": '{"n": 1}'}


def stream(*events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"


def delta(index=0, finish=None, **fields):
    return {"object": "chat.completion.chunk", "choices": [{"index": index, "delta": fields, "finish_reason": finish}]}


@pytest.mark.parametrize(
    "body",
    [
        json.dumps({"status": "completed", "output": [CALL]}),
        stream(
            {"type": "response.created", "response": {"status": "in_progress", "output": []}},
            {"type": "response.completed", "response": {"status": "completed", "output": [CALL]}},
        ),
        json.dumps({"choices": [{"message": {"tool_calls": [{"function": CALL}]}, "finish_reason": "tool_calls"}]}),
        stream(
            delta(tool_calls=[{"index": 0, "function": {"name": "f"}}]),
            delta(tool_calls=[{"index": 0, "function": {"arguments": '{"n"'}}]),
            delta(finish="tool_calls", tool_calls=[{"index": 0, "function": {"arguments": ": 1}"}}]),
        ),
    ],
    ids=["responses", "responses streamed", "chat", "chat streamed"],
)
def test_a_call_has_its_name_and_arguments(body):
    (answer,) = read_answers(200, body)
    assert (answer.calls, answer.content, answer.finished) == ((ToolCall("f", '{"n": 1}'),), None, True)


def test_interleaved_choices_keep_their_own_text_and_reasoning():
    body = stream(
        delta(reasoning="Hm"), delta(1, content="b"), delta(1, "length", content="c"), delta(0, "stop", content="a")
    )
    found = [(answer.text, answer.reasoning, answer.finish) for answer in read_answers(200, body)]
    assert found == [("a", "Hm", "stop"), ("bc", "", "length")]


@pytest.mark.parametrize(
    ("status", "body", "outcome"),
    [
        (400, '{"error": {"message": "no such keyword"}}', "refused"),
        (400, '{"message": "over the maximum context length"}', "inconclusive"),
        (400, '{"message": "Regex compilation timed out"}', "timeout"),
        (500, "oops", "error"),
        (503, "oops", "inconclusive"),
        (200, stream(delta(content="a"), {"error": {"message": "late", "code": 400}}), "refused"),
        (200, stream(delta(finish="error")), "error"),
        (200, stream(delta(finish="abort")), "inconclusive"),
        (200, "<html>", "inconclusive"),
        (200, '{"choices": [1], "output": 2}', "inconclusive"),
    ],
)
def test_failures(status, body, outcome):
    assert [answer.failure.outcome for answer in read_answers(status, body)] == [outcome]
