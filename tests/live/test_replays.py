"""``try --url`` on a user's own requests: what is sent, how often, and what it takes to pass."""

import json

import pytest

from guidecheck.constraints import Request, Route
from guidecheck.live import Connection
from guidecheck.live.client import Client
from guidecheck.trial import remote
from guidecheck.trial.search import Effort
from guidecheck.trial.subject import Subject

from ..constraints.streams import chat_stream, sse
from .fakes import PROSE, completion, instance

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
FORMAT = {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}}


def tools(*names, **more):
    return [{"type": "function", "function": {"name": name, "parameters": SCHEMA, **more}} for name in names]


def asking(words="Go.", **fields):
    return {"messages": [{"role": "user", "content": words}], **fields}


def tried(server, *bodies):
    subjects = [Subject("log", None, f":{n}", Request(Route.of(it), it)) for n, it in enumerate(bodies)]
    return [row.verdict for row in remote.run(subjects, Connection(server.url), Effort())]


def model(*, obeys=True, knows_subsets=True, arguments=None):
    """Calls the tool that it is asked for if it ``obeys``, and otherwise the first when it must call one."""

    def answer(body):
        functions = {tool["function"]["name"]: tool["function"] for tool in body.get("tools", ())}
        choice, words = body.get("tool_choice", "auto"), body["messages"][-1]["content"]
        if isinstance(choice, dict) and "allowed_tools" in choice:
            choice = choice["allowed_tools"]["mode"] if knows_subsets else "auto"
        asked = [name for name in functions if obeys and f"tool {name}," in words]
        for name in asked or (functions if choice != "auto" else ()):
            written = (arguments or {}).get(name) or json.dumps(instance(functions[name]["parameters"], ()))
            return completion(
                None, "tool_calls", tool_calls=[{"id": "call_1", "function": {"name": name, "arguments": written}}]
            )
        return functions and completion('{"n": 1}' if "response_format" in body else PROSE)

    return answer


def test_a_stream_that_the_client_garbles_fails_and_shows_no_secret(serve, guidecheck, monkeypatch):
    monkeypatch.setenv("GUIDECHECK_API_KEY", secret := "made-up-key-0123456789")
    events, forced = chat_stream("f", json.dumps({"n": secret}), again={"name": "f"}), model()
    server = serve(intercept=lambda body: (200, sse(events)) if body.get("stream") else forced(body))
    files = {"request.json": asking(tools=tools("f"), tool_choice="required", stream=True)}
    run = guidecheck("try", "request.json", "--url", server.url, "--json", files=files)
    assert (run.code, json.loads(run.out)["results"][0]["faults"][0]["cause_id"]) == (1, "name-repeated")
    assert secret not in run.out


def test_a_forced_call_is_sent_with_its_tools_and_passes_once_each_has_arrived(serve):
    server, body = serve(intercept=model()), asking(tools=tools("f", "g"), tool_choice="required", stream=True)
    assert tried(server, body)[0].outcome == "pass"
    assert {**body, "model": "tiny", "max_tokens": 256} in server.model.bodies
    assert tried(serve(intercept=model(arguments={"g": '{"n": "x"}'})), body)[0].outcome == "leaks"
    (stubborn,) = tried(serve(intercept=model(obeys=False)), body)
    assert (stubborn.outcome, "no valid call of g" in stubborn.detail) == ("inconclusive", True)


def test_a_server_that_forces_only_plain_schemas_does_not_pass_a_forced_call(serve):
    server = serve(intercept=lambda body: "tools" in body and completion(PROSE))
    assert tried(server, asking(tools=tools("f"), tool_choice="required"))[0].outcome == "ignored"


def test_the_canary_forces_its_call_as_the_request_does(serve):
    subset = {"mode": "required", "tools": [{"type": "function", "function": {"name": "f"}}]}
    body = asking("Call the tool f, please.", tools=tools("f", "g"))
    body["tool_choice"] = {"type": "allowed_tools", "allowed_tools": subset}
    outcomes = [tried(serve(intercept=model(knows_subsets=it)), body)[0].outcome for it in (True, False)]
    assert outcomes == ["pass", "ignored"]


@pytest.mark.parametrize(
    ("behaviour", "more", "outcome"),
    [
        (model(), {}, "absent"),
        (model(obeys=False), {}, "inconclusive"),
        (model(arguments={"f": '{"n": "1"}'}), {}, "inconclusive"),
        (model(arguments={"f": '{"n": "1"}'}), {"strict": True}, "leaks"),
        (model(), {"strict": True}, "inconclusive"),
    ],
)
def test_free_tools_are_absent_only_if_their_calls_arrive_whole(serve, behaviour, more, outcome):
    assert tried(serve(intercept=behaviour), asking(tools=tools("f", **more)))[0].outcome == outcome


def test_tools_beside_a_format_must_be_seen_to_be_called(serve):
    body = asking(tools=tools("f"), response_format=FORMAT)
    assert [tried(serve(intercept=model(obeys=it)), body)[0].outcome for it in (True, False)] == [
        "pass",
        "inconclusive",
    ]


def test_a_tool_that_the_server_might_run_itself_is_not_sent(serve):
    server = serve()
    (verdict,) = tried(server, {"input": "Go.", "tools": [{"type": "function", "name": "f"}, {"type": "mcp"}]})
    assert (verdict.outcome, "'mcp'" in verdict.detail) == ("inconclusive", True)
    assert not any("tools" in body for body in server.model.bodies)


def test_a_response_is_neither_stored_nor_left_running(serve):
    server = serve()
    tried(server, {"input": "Go.", "background": True, "text": {"format": {"type": "json_schema", "schema": SCHEMA}}})
    assert (server.model.bodies[-1]["store"], "background" in server.model.bodies[-1]) == (False, False)


def test_requests_that_differ_only_in_their_words_share_their_samples(serve):
    log = [asking(f"Ticket {n}", response_format=FORMAT, user=f"u{n}", max_tokens=2000 + n) for n in range(50)]
    one, many = serve(), serve()
    tried(one, log[0])
    assert [verdict.outcome for verdict in tried(many, *log)] == ["pass"] * 50
    assert len(many.seen) == len(one.seen)
    assert many.model.bodies[-1]["user"] == "u5"


def test_a_request_that_differs_in_what_ends_its_answer_is_tried_by_itself(serve):
    body = asking(response_format=FORMAT)
    verdicts = tried(serve(), body, {**body, "max_tokens": 2}, body)
    assert [verdict.outcome for verdict in verdicts] == ["pass", "inconclusive", "pass"]


@pytest.mark.parametrize(
    ("variable", "host", "is_sent"),
    [
        ("OPENAI_API_KEY", "localhost", False),
        ("VLLM_API_KEY", "localhost", True),
        ("VLLM_API_KEY", "server.invalid", False),
        ("GUIDECHECK_API_KEY", "server.invalid", True),
    ],
)
def test_a_key_that_was_set_for_another_server_is_not_used(monkeypatch, variable, host, is_sent):
    monkeypatch.setenv(variable, "made-up-0123")
    client = Client(Connection(f"http://{host}"))  # it connects only to send
    client.close()
    assert client.has_credentials == is_sent


def test_check_needs_a_verdict_on_each_family_that_was_named(serve, check):
    url = serve("0.20.0").url
    run = check(url, "--field", "response_format", "--field", "tools")
    assert (run.code, "no verdict on tools" in run.err) == (2, True)
    assert check(url, "--field", "response_format").code == 0
