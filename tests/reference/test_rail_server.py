"""The middleware, around a small ASGI app that answers as vLLM's routes do."""

import asyncio
import json
import threading
from types import SimpleNamespace

import httpx
import numpy as np
import pytest

from guiderail.serving import guides
from guiderail.serving.http import delivery
from guiderail.serving.http.middleware import Middleware

from .helpers import BYTES


class Routes:
    """Checks the key before it reads the body, adds a header to every response, and records what it was asked."""

    def __init__(self, on_body=None):
        self.bodies, self.on_body = [], on_body

    async def __call__(self, scope, receive, send):
        status, chunks = await self.answer(scope, receive)
        await send({"type": "http.response.start", "status": status, "headers": [(b"x-cors", b"yes")]})
        for index, chunk in enumerate(chunks, 1):
            await send({"type": "http.response.body", "body": chunk.encode(), "more_body": index < len(chunks)})

    async def answer(self, scope, receive):
        if scope["path"].startswith("/v1") and (b"authorization", b"Bearer key") not in scope["headers"]:
            return 401, ["{}"]
        if scope["path"] == "/v1/models":
            return 200, ['{"data": [{"id": "served"}]}']
        try:
            body = json.loads((await receive())["body"])
        except ValueError:
            return 422, ["{}"]
        body.get("cache_salt")  # as 0.10.2 does, with no check that it is an object
        self.bodies.append(body)
        if self.on_body:
            self.on_body(body)
        if not body.get("stream"):
            return 200, ['{"choices": [{"index": 0, "text": "42",', ' "finish_reason": "stop"}]}']
        events = [{"index": 0, "text": "4"}, {"index": 0, "text": "2", "finish_reason": "stop"}]
        text = "".join(f"data: {json.dumps({'choices': [event]})}\n\n" for event in events) + "data: [DONE]\n\n"
        return 200, [text[:20], text[20:]]


def client(routes, way=None, key="key"):
    transport = httpx.ASGITransport(Middleware(routes, way or delivery.ByExtraArgument()))
    return httpx.AsyncClient(transport=transport, base_url="http://test", headers={"Authorization": f"Bearer {key}"})


def post(routes, body, path="/v1/completions", **options):
    content = body if isinstance(body, str) else json.dumps(body)
    return asyncio.run(client(routes, **options).post(path, content=content))


@pytest.mark.parametrize(
    ("fields", "encoded"),
    [
        ({"guided_regex": "a+", "guided_json": None, "guided_decoding_backend": "outlines"}, "regex:a+"),
        ({"guided_regex": ""}, "regex:"),
        ({"guided_json": {}}, "json:{}"),
        ({"guided_json": '{"type": "null"}', "guided_whitespace_pattern": ""}, 'compact-json:{"type": "null"}'),
        ({"guided_choice": ["a", "b"]}, 'choice:["a", "b"]'),
        ({"guided_grammar": 'root ::= "a"'}, 'gbnf:root ::= "a"'),
        ({"structured_outputs": {"grammar": 'start: "a"', "json": None}}, 'lark:start: "a"'),
        ({"structured_outputs": {"json_object": True}}, 'json:{"type":"object"}'),
        ({"structured_outputs": {"regex": "a"}, "guided_regex": "a", "response_format": {"type": "text"}}, "regex:a"),
        ({"response_format": {"type": "json_object"}}, 'json:{"type":"object"}'),
        (
            {"response_format": {"type": "json_schema", "json_schema": {"schema": {"maximum": 1.5}}}},
            'json:{"maximum":1.5}',
        ),
    ],
)
@pytest.mark.parametrize("path", ["/v1/completions", "/v1/chat/completions"])
def test_the_fields_of_every_era_reach_the_processor_and_not_vllm(fields, encoded, path):
    routes = Routes()
    assert post(routes, {"temperature": 0.5, "vllm_xargs": {"other": 1}, **fields}, path).status_code == 200
    assert routes.bodies == [{"temperature": 0.5, "vllm_xargs": {"other": 1, "guiderail": encoded}}]


def test_a_schemas_numbers_are_not_rounded():
    routes = Routes()
    post(routes, '{"guided_json": {"maximum": 0.30000000000000000001}}')
    assert "0.30000000000000000001" in routes.bodies[0]["vllm_xargs"]["guiderail"]


def test_min_tokens_goes_to_the_processor_in_vllms_place():
    routes = Routes()
    post(routes, {"guided_regex": "a", "min_tokens": 5, "bad_words": ["b"]})
    assert routes.bodies == [{"bad_words": ["b"], "vllm_xargs": {"guiderail": "regex:a", "guiderail_min_tokens": 5}}]


def test_an_unconstrained_request_is_left_alone():
    routes = Routes()
    assert post(routes, {"prompt": "hi", "min_tokens": 2}).json()["choices"][0]["text"] == "42"
    assert routes.bodies == [{"prompt": "hi", "min_tokens": 2}]


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"guided_regex": "("}, "malformed regex"),
        ({"vllm_xargs": {"guiderail": "regex:("}}, "malformed regex"),
        ({"guided_regex": "a", "guided_choice": ["b"]}, "more than one"),
        ({"guided_regex": "a", "min_tokens": 5, "stop": ["b"]}, "`min_tokens` and `stop`"),
        ({"guided_regex": "a", "min_tokens": "5"}, "whole number"),
        ({"guided_regex": "a", "allowed_token_ids": [5]}, "allowed_token_ids"),
        ({"guided_regex": "a", "tool_choice": "required"}, "tool_choice"),
        ({"guided_json": {}, "guided_whitespace_pattern": " *"}, "whitespace_pattern"),
        ({"structured_outputs": {"regexp": "a"}}, "structured_outputs.regexp"),
        ({"structured_outputs": {}}, "holds no constraint"),
        ({"structured_outputs": "a"}, "must be an object"),
        ({"response_format": {"type": "structural_tag"}}, "structural tag must be an object with a `format`"),
        ({"response_format": {"type": "json_schema", "json_schema": {"name": "x"}}}, "schema` is missing"),
        ("[" * 100_000, "not JSON"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_gets_400_with_its_cause(body, named):
    routes = Routes()
    response = post(routes, body)
    assert (response.status_code, response.headers["x-cors"], routes.bodies) == (400, "yes", [])
    assert named in response.json()["error"]["message"]


@pytest.mark.parametrize(("path", "field"), [("/v1/completions", "guided_regex"), ("/generate", "regex")])
def test_nothing_is_compiled_for_a_client_without_the_key(path, field, monkeypatch):
    compiled = []
    monkeypatch.setattr(guides, "check", compiled.append)
    assert post(Routes(), {"prompt": "", field: "unseen"}, path, key="wrong").status_code == 401
    assert compiled == []


def test_other_requests_flow_while_one_compiles(monkeypatch):
    answered, seen = threading.Event(), []
    monkeypatch.setattr(guides, "check", lambda constraint: seen.append(answered.wait(30)))

    async def both():
        session = client(Routes())
        slow = asyncio.create_task(session.post("/v1/completions", json={"guided_regex": "slow"}))
        await asyncio.sleep(0.01)
        await session.post("/v1/completions", json={"prompt": "quick"})
        answered.set()
        await slow

    asyncio.run(both())
    assert seen == [True]


def test_generate():
    routes = Routes()
    whole = post(routes, {"prompt": "n=", "regex": "[0-9]+", "max_tokens": 5}, "/generate").json()
    assert whole == {"text": ["n=42"], "output": ["42"], "finish_reason": ["stop"]}
    streamed = post(routes, {"prompt": "n=", "stream": True}, "/generate").content.split(b"\0")
    assert [json.loads(part)["text"] for part in streamed[:-1]] == [["n=4"], ["n=42"]]
    assert [(body["model"], body.get("vllm_xargs")) for body in routes.bodies] == [
        ("served", {"guiderail": "regex:[0-9]+"}),
        ("served", None),
    ]
    assert "unknown field 'json'" in post(routes, {"prompt": "", "json": {}}, "/generate").json()["message"]


def test_v0_attaches_a_processor_or_fails_the_request():
    class Request:
        def to_sampling_params(self):
            return SimpleNamespace(logits_processors=None, stop_token_ids=[])

    way, made = delivery.ByRequestProcessor([Request], BYTES, [], prompt_logprobs=False), []
    routes = Routes(lambda body: made.append(Request().to_sampling_params().logits_processors))
    assert [post(routes, body, way=way).status_code for body in ({"guided_regex": "a"}, {})] == [200, 200]
    assert np.flatnonzero(np.isfinite(made[0][0]([], np.zeros(257)))).tolist() == [97]
    assert made[1] is None
    assert post(Routes(), {"guided_regex": "a"}, way=way).status_code == 500
    assert post(routes, {"guided_regex": "a", "echo": True, "logprobs": 0}, way=way).status_code == 400
