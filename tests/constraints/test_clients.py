"""A reply passes only if the official client gets it whole."""

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from guidecheck.agent import serve
from guidecheck.constraints import (
    Constraint,
    Kind,
    Request,
    Route,
    ToolCall,
    ToolChoice,
    Turn,
    on_turn,
    read_answers,
    rule,
)
from guidecheck.deployment import Setup

from ..fake_cell import FakeCell, exact
from .streams import ARGUMENTS, NAME, chat_stream, messages_stream, responses_stream, sse

TOOLS = Constraint(Kind.TOOLS, {NAME: {"type": "object"}}, tool_choice=ToolChoice.REQUIRED)
SOUND = {Route.CHAT: chat_stream(), Route.RESPONSES: responses_stream(), Route.MESSAGES: messages_stream()}
BROKEN = [
    (Route.CHAT, chat_stream(again={"name": NAME}), "name-repeated", "'lookuplookuplookup'"),
    (Route.CHAT, chat_stream(first={"index": 0}), "call-id-missing", "no id"),
    (Route.CHAT, chat_stream(first={"id": "call_a"}, later={}), "client-cannot-read", "openai raises"),
    (Route.CHAT, chat_stream(later={"index": 0, "type": None}), "client-cannot-read", "AssertionError at `assert"),
    (Route.CHAT, chat_stream(later={"index": 0, "id": "call_b"}), "call-id-repeated", "'call_acall_bcall_b'"),
    (Route.RESPONSES, responses_stream(announced=False), "client-cannot-read", "openai raises RuntimeError"),
    (Route.RESPONSES, responses_stream(deltas=ARGUMENTS[:-3]), "stream-differs", "the last event"),
    (Route.MESSAGES, messages_stream(index=1), "client-cannot-read", "anthropic raises IndexError"),
]


def asked(route):
    return Request(route).offering(TOOLS).asking("Go.").setting(stream=True)


def read(events):
    (answer,) = read_answers(200, sse(events))
    return answer


@pytest.mark.parametrize("route", SOUND)
def test_a_sound_stream_passes_and_opens_no_socket(route, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://proxy.invalid")
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a socket was opened"))
    answer = read(SOUND[route])
    assert answer.calls == (ToolCall(NAME, ARGUMENTS),)
    assert rule(asked(route), answer).passed
    assert on_turn(asked(route), answer, Turn(answer.calls, content="")).passed


@pytest.mark.parametrize(("route", "events", "cause", "said"), BROKEN)
def test_a_stream_that_the_client_breaks_on_fails(route, events, cause, said):
    turn = Turn([ToolCall(NAME, ARGUMENTS)], written="<call>", piece=3)
    unknown, known = rule(asked(route), read(events)), on_turn(asked(route), read(events), turn)
    for verdict in (unknown, known):
        assert (verdict.outcome, verdict.grade, verdict.causes) == ("garbled", "breaks", [cause])
        assert said in verdict.detail
    assert (known.faults[0].written, known.faults[0].piece, known.faults[0].streamed) == ("<call>", 3, True)


@pytest.mark.parametrize(
    ("route", "events", "cause"), [row[:3] for row in BROKEN] + [(*it, None) for it in SOUND.items()]
)
def test_diagnose_reads_a_saved_stream_as_the_client_does(guidecheck, route, events, cause):
    files = {"request.json": asked(route).body, "reply.txt": sse(events)}
    run = guidecheck("diagnose", "request.json", "reply.txt", "--json", files=files)
    found = [finding["id"] for finding in json.loads(run.out)["findings"]]
    assert (run.code, found) == ((1, [cause]) if cause else (0, []))


@pytest.mark.parametrize(
    ("route", "events", "code"),
    [(Route.CHAT, chat_stream()[2:], 2), (Route.RESPONSES, responses_stream()[:1] + responses_stream()[2:], 0)],
)
def test_a_log_that_lacks_some_events_is_not_blamed_for_that(guidecheck, route, events, code):
    files = {"request.json": asked(route).body, "reply.txt": sse(events)}
    assert guidecheck("diagnose", "request.json", "reply.txt", files=files).code == code


class Repeating(FakeCell):
    def reply(self, body, orders, notes, seconds):
        if not body.get("stream"):
            return super().reply(body, orders, notes, seconds)
        return {"status": 200, "body": sse(chat_stream(again={"name": NAME}))}


def test_a_server_whose_stream_the_client_garbles_is_not_said_to_have_failed():
    with serve(Repeating({"auto": exact}).agent, Setup("V1", "auto")) as server:
        failure = server.answer(asked(Route.CHAT), 5).failure
    assert (failure.outcome, failure.cause_id) == ("garbled", "name-repeated")


def test_arguments_that_anthropic_cannot_parse_are_blamed_on_the_parser_and_not_the_stream():
    answer = read(messages_stream(arguments="}" + ARGUMENTS))
    verdict = on_turn(asked(Route.MESSAGES), answer, Turn([ToolCall(NAME, ARGUMENTS)]))
    assert [cause.part for cause in verdict.causes] == ["parser"]


def test_a_stream_that_reaches_its_limit_is_no_failure():
    cut = chat_stream()
    cut[-1]["choices"][0]["finish_reason"] = "length"
    answers = [read(cut), read(responses_stream(status="incomplete"))]
    assert [(answer.failure, answer.finish) for answer in answers] == [(None, "length")] * 2


def test_threads_get_their_own_replies():
    texts = [json.dumps({"word": str(number)}) for number in range(24)]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda text: read(chat_stream(arguments=text)).output, texts)) == texts


def test_the_clients_load_only_when_a_reply_needs_them():
    script = """
import sys, guidecheck.api, guidecheck.cli
(answer,) = guidecheck.constraints.read_answers(200, '{"choices": [{"message": {"content": "Hi."}}]}')
print(answer.text, {"openai", "anthropic", "httpx2"} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "Hi. set()\n"
