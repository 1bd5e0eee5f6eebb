"""`guiderail serve` on the newest release: no route drops a constraint, and the docs' example runs."""

import json
import re
from pathlib import Path

import pytest

from guidecheck.agent import serve
from guiderail.serving.http import routes

from .in_cell import opened, post, run, with_parser

pytestmark = pytest.mark.real

GENERATING_NOTHING = """
/abort_requests /checkpoint/prepare /checkpoint/restore /classify /collective_rpc /finish_weight_update
/generative_scoring /init_weight_transfer_engine /is_scaling_elastic_ep /pause /ping /pooling /release_kv_cache_memory
/rerank /reset_encoder_cache /reset_mm_cache /reset_prefix_cache /resume /scale_elastic_ep /score
/shutdown_weight_transfer_engine /sleep /start_draft_weight_update /start_profile /start_weight_update /stop_profile
/update_weight_version /update_weights /v1/decisions /v1/embeddings /v1/fault_tolerance/apply /v1/load_lora_adapter
/v1/rerank /v1/responses/{response_id}/cancel /v1/score /v1/systemone /v1/unload_lora_adapter /v2/embed /v2/rerank
/wake_up /weight_checker
"""
WITH_NO_FIELD = "/v1/audio/transcriptions /v1/audio/translations /v1/realtime"
BY_SAMPLING_PARAMS = "/inference/v1/generate"
LIST_ROUTES = r"""
import re
from probes import release
sources = (path.read_text() for path in (release.root() / "entrypoints").rglob("*.py"))
decorator = r'@(?:router|app)\.(?:post|put|api_route|websocket)\(\s*"([^"]+)"'
RESULT = sorted({path for source in sources for path in re.findall(decorator, source)})
"""

# xgrammar ignores uniqueItems, so only guiderail's mask stops the second 7.
SCHEMA = {"type": "array", "items": {"enum": [7, 8]}, "uniqueItems": True}
WRONG = "[7,7]"
CHAT = {"messages": [{"role": "user", "content": "Go."}], "max_tokens": 12}
NAMED = {"name": "answer", "schema": SCHEMA}
FIELDS = {
    "structured_outputs": {"structured_outputs": {"json": SCHEMA}},
    "guided_json": {"guided_json": SCHEMA},
    "response_format": {"response_format": {"type": "json_schema", "json_schema": NAMED}},
    "vllm_xargs": {"vllm_xargs": {"guiderail": f"json:{json.dumps(SCHEMA)}"}},
    "text": {"text": {"format": {"type": "json_schema", **NAMED}}},
    "output_config": {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}},
    "sampling_params": {"sampling_params": {"max_tokens": 12, "structured_outputs": {"json": SCHEMA}}},
}
USUAL = {"structured_outputs", "guided_json", "response_format", "vllm_xargs"}
ENFORCED = {
    "/v1/completions": ({"prompt": "Go.", "max_tokens": 12}, USUAL),
    "/v1/chat/completions": (CHAT, USUAL),
    "/invocations": (CHAT, USUAL),
    "/v1/chat/completions/batch": ({**CHAT, "messages": [CHAT["messages"]]}, USUAL),
    "/v1/responses": ({"input": "Go.", "max_output_tokens": 12}, {*USUAL, "text"}),
    "/v1/messages": (CHAT, {*USUAL, "output_config"}),
    BY_SAMPLING_PARAMS: ({"token_ids": [100], "sampling_params": {"max_tokens": 12}}, {"sampling_params"}),
}


@pytest.fixture(scope="module")
def server():
    with opened() as cell, serve(cell.agent, with_parser("hermes", "--enable-scale-out")) as running:
        assert running.started.passed, running.started
        yield running


def test_every_route_of_the_release_has_been_looked_at(server):
    known = {*routes.ROUTES, *routes.PASSED_OVER, *f"{GENERATING_NOTHING} {WITH_NO_FIELD}".split()}
    assert set(run(server.agent, LIST_ROUTES).result) == known - {routes.GENERATE}


@pytest.mark.parametrize("path", ENFORCED)
def test_each_field_is_enforced_or_refused(server, path):
    body, expected = ENFORCED[path]
    assert post(server, path, body, WRONG)[1].completed
    enforced = set()
    for name, field in FIELDS.items():
        reply, notes = post(server, path, {**body, **field}, WRONG)
        if reply.status != 400:
            assert (name, reply.status, notes.answered_by, notes.blocked_at) == (name, 200, "guiderail", 3)
            enforced.add(name)
    assert enforced == expected


@pytest.mark.parametrize("path", [path for path in routes.ROUTES if path.endswith("/render")])
def test_a_rendered_request_keeps_its_constraint(server, path):
    body, expected = ENFORCED[path.removesuffix("/render")]
    for name in expected:
        reply, _ = post(server, path, {**body, **FIELDS[name]}, "")
        assert reply.status == 200, (name, reply.body)
        rendered = json.loads(reply.body)
        _, notes = post(server, BY_SAMPLING_PARAMS, rendered[0] if isinstance(rendered, list) else rendered, WRONG)
        assert (name, notes.answered_by, notes.blocked_at) == (name, "guiderail", 3)


def test_two_different_constraints_are_refused(server):
    reply, _ = post(server, "/v1/chat/completions", {**CHAT, **FIELDS["vllm_xargs"], "guided_regex": "a"}, "a")
    assert (reply.status, "more than one" in reply.body) == (400, True)


def test_each_of_several_outputs_is_constrained(server):
    reply, _ = post(server, "/v1/chat/completions", {**CHAT, **FIELDS["guided_json"], "n": 3}, WRONG)
    assert [json.loads(choice["message"]["content"]) for choice in json.loads(reply.body)["choices"]] == [[7, 8]] * 3


def test_the_openai_client_holds_the_conversation_in_the_docs(server):
    page = (Path(__file__).parents[2] / "docs/guiderail-tools.md").read_text(encoding="utf-8")
    example = re.search(r"```python\n(import json\n.*?)```", page, re.DOTALL)[1]
    result = "\nRESULT = [name, json.loads(arguments), answer]"
    done = run(server.agent, example.replace(":8000", f":{server.port}") + result)
    name, arguments, answer = done.result
    assert (name, list(arguments)) == ("get_weather", ["city"])
    assert arguments["city"] in ("Paris", "Oslo")
    assert answer.strip() and answer in done.log
