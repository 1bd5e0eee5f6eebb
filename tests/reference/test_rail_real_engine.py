"""guiderail inside the newest release's engine: offline, behind several servers, and beside xgrammar."""

import json
from pathlib import Path

import pytest

from guidecheck.agent import overlay, serve
from guidecheck.deployment import Setup

from .in_cell import opened, post

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def agent():
    with opened() as cell:
        yield cell.agent


def offline(agent, script):
    place = f"import os, sys\nsys.path.insert(0, {str(overlay.folder() / 'reference')!r})\n"
    place += "os.environ['NUMBA_CACHE_DIR'] = os.environ['GUIDECHECK_KERNELS']\n"
    done = agent.offline(Setup("V1", "xgrammar"), place + script)
    assert done.passed, done.log
    return done.data


def test_several_api_servers_all_enforce_under_the_options_given(agent):
    schema = {"properties": {"a": {"const": 1}, "b": {"const": 2}}, "additionalProperties": False}
    flags = ("--api-server-count", "2", "--key-order", "schema", "--no-enforce-all")
    with serve(agent, Setup("V1", "guiderail", flags)) as server:
        assert server.started.passed, server.started
        body = {"prompt": "Go.", "max_tokens": 20, "guided_json": schema}
        replies = [post(server, "/v1/completions", body, '{"b":2,"a":1}')[0] for _ in range(20)]
        beyond_us = {"type": "json_schema", "name": "a", "schema": {"type": "integer", "divisibleBy": 1}}
        reply, _ = post(server, "/v1/responses", {"input": "Go.", "text": {"format": beyond_us}}, "5")
        log = agent.channel.call("examine", dict, 60, log_start=0, seconds=0)["log"]
    assert [json.loads(json.loads(each.body)["choices"][0]["text"]) for each in replies] == [{"b": 2}] * 20
    assert (reply.status, "ApiServer_1" in log, "guiderail does not enforce this request" in log) == (200, True, True)


GUIDED = """
import guiderail, vllm
from vllm.sampling_params import StructuredOutputsParams
from probes.exchange import Exchange

guided = guiderail.GuidedLLM(MODEL, **ENGINE_ARGUMENTS)
unique = {"type": "array", "items": {"enum": [7, 8]}, "uniqueItems": True}
native = lambda schema: vllm.SamplingParams(max_tokens=12, structured_outputs=StructuredOutputsParams(json=schema))

def write(text, params):
    prompt = Exchange.prompt(Exchange().place({"mode": "steer", "text": text}))
    try:
        return guided.llm.generate(prompt, params, use_tqdm=False)[0].outputs[0].text
    except Exception as error:
        return str(error)

RESULT = {
    "ours": write("[7,7]", guided.sampling_params(guiderail.Constraint.json_schema(unique), max_tokens=12)),
    "native": write("[7,7]", native(unique)),
    "beyond us": write('{"a":1}', native({"type": "object", "properties": {"a": {"divisibleBy": 1}}})),
}
"""


def test_offline_a_constraint_is_enforced_or_refused(agent):
    found = offline(agent, GUIDED)
    assert found["ours"] == found["native"] == "[7,8]"
    assert "divisibleBy" in found["beyond us"]


BOTH_LIBRARIES = """
import numpy, torch
from guiderail.sequences import apply_masks

masks = numpy.random.default_rng(0).integers(-(2**31), 2**31, (3, 8)).astype(numpy.int32)
allowed = lambda logits: numpy.flatnonzero(numpy.isfinite(apply_masks(logits, masks).tolist())).tolist()
RESULT = [[allowed(torch.ones(3, n, dtype=torch.float16)), allowed(numpy.ones((3, n)))] for n in (33, 64, 250)]
"""


def test_torch_and_numpy_apply_the_same_masks(agent):
    by_torch, by_numpy = zip(*offline(agent, BOTH_LIBRARIES), strict=True)
    assert by_torch == by_numpy
    assert 0 < len(by_torch[0]) < 3 * 33


def test_masks_agree_with_xgrammars_on_each_parsers_tag(agent):
    found = offline(agent, Path(__file__).with_name("beside_xgrammar.py").read_text(encoding="utf-8"))
    print(found)
    assert len(found["compared"]) >= 15
    assert found["only ours"] == found["only theirs"] == []
