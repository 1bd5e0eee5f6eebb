"""`check`'s canaries for tools and reasoning, against servers that are each wrong in one way."""

import pytest

from ..constraints.streams import chat_stream, sse
from .fakes import PROSE, completion, guided


def of(run, probe):
    return {item["variant"]: item["outcome"] for item in run.report["results"] if item["probe"] == probe}


def calling(arguments):
    def answer(body):
        call = {"id": "call_1", "function": {"name": body["tools"][0]["function"]["name"], "arguments": arguments}}
        return completion(None, "tool_calls", tool_calls=[call])

    return answer


@pytest.mark.parametrize(
    ("behaviour", "outcome", "code"),
    [
        (lambda body: None, "pass", 0),
        (lambda body: completion("Hello."), "ignored", 1),
        (calling('{"unknown": 1}'), "leaks", 1),
        (lambda body: (400, {"message": "'triggers'"}), "refused", 1),
        (lambda body: (400, {"message": "requires --tool-call-parser to be set"}), "absent", 2),
    ],
)
def test_forced_calls(serve, check, behaviour, outcome, code):
    run = check(serve(intercept=lambda body: "tools" in body and behaviour(body)).url, "--field", "tools")
    assert (of(run, "tools"), run.code) == ({"named": outcome, "required": outcome}, code)


@pytest.mark.parametrize(("repeats", "outcome", "code"), [(False, "pass", 0), (True, "garbled", 1)])
def test_the_named_call_must_survive_a_stream(serve, check, repeats, outcome, code):
    def streaming(body):
        name, arguments = body["tools"][0]["function"]["name"], server.model.text(body)
        return 200, sse(chat_stream(name, arguments, again={"name": name} if repeats else {}))

    server = serve(intercept=lambda body: body.get("stream") and streaming(body))
    run = check(server.url, "--field", "tools")
    assert (of(run, "tools"), run.code) == ({"named": outcome, "required": "pass"}, code)
    assert [it["cause_id"] for it in run.report["results"] if "grade" in it] == (["name-repeated"] if repeats else [])


def test_a_model_that_calls_the_tool_unaided_proves_nothing(serve, check):
    server = serve(intercept=lambda body: body.get("tool_choice") == "auto" and calling("{}")(body))
    assert set(of(check(server.url, "--field", "tools"), "tools").values()) == {"inconclusive"}


def test_no_tool_is_sent_to_a_release_that_a_grammar_can_kill(serve, check):
    server = serve("0.20.0")
    assert set(of(check(server.url), "tools").values()) == {"not-run"}
    assert not any("tools" in body for body in server.model.bodies)


def test_a_constraint_that_is_lost_when_thinking_is_off(serve, check):
    def only_after_thinking(body):
        return guided(body) and body.get("chat_template_kwargs", {}).get("thinking") is False and completion(PROSE)

    assert of(check(serve(thinking=5).url), "reasoning") == {"on": "pass", "off": "pass"}
    run = check(serve(thinking=5, intercept=only_after_thinking).url)
    assert (of(run, "reasoning"), run.code) == ({"on": "pass", "off": "ignored"}, 1)
