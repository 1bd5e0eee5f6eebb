"""guiderail inside the newest release's engine: under load, offline, behind several servers, and beside xgrammar."""

import json
from collections import Counter
from pathlib import Path
from random import Random

import pytest

from guidecheck.agent import overlay, serve
from guidecheck.agent.protocol import Order, marker, new_order_name
from guidecheck.constraints import Constraint, Kind, Request, Route, ToolChoice, read_answers, rule
from guidecheck.deployment import Setup

from .in_cell import opened, post, with_parser

pytestmark = pytest.mark.real
BAD = [
    Constraint(Kind.JSON, {"$ref": "#/nowhere"}),
    Constraint(Kind.JSON, {"type": "integer", "minimum": 2, "maximum": 1}),
    Constraint(Kind.REGEX, "(a)\\1"),
    Constraint(Kind.LARK, "start: missing"),
]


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


def largest_descendant(process="self"):
    """The resident megabytes of the largest process that this one has started, directly or not."""
    children = " ".join(path.read_text() for path in Path("/proc", process).glob("task/*/children")).split()
    own = 0 if process == "self" else int(Path("/proc", process, "statm").read_text().split()[1]) // 256
    return max([own, *map(largest_descendant, children)])


def mixed(server, random):
    """A kind of request and one of that kind, whose constraint no other has."""
    key, kind = f"k{random.getrandbits(32)}", random.choice(("json", "regex", "tool", "bad", "free"))
    value = {"type": "array", "items": {"type": "integer", "minimum": 0, "maximum": random.randrange(2, 999)}}
    schema = {"type": "object", "properties": {key: {**value, "uniqueItems": True}}, "required": [key]}
    schema["additionalProperties"] = False
    if kind == "tool":
        tools = Constraint(Kind.TOOLS, {"f": schema}, None, ToolChoice.REQUIRED, ("f",))
        return kind, Request(Route.CHAT).offering(tools).setting(parallel_tool_calls=False)
    constraints = {"json": Constraint(Kind.JSON, schema), "regex": Constraint(Kind.REGEX, key + "-[a-f]{2,9}")}
    constraint = random.choice(BAD) if kind == "bad" else constraints.get(kind)
    return kind, server.request(constraint, Route.CHAT) if constraint else Request(Route.CHAT)


def test_a_thousand_mixed_requests(agent):
    random, counts, sizes = Random(0), Counter(), []
    with serve(agent, with_parser("hermes")) as server:
        # A cancelled request may outlive its order, and the stand-in then loads the real model: have that done first.
        assert not server.answer(Request(Route.CHAT).asking("Go.").limited(1), 120).failure
        for batch in range(25):
            orders = {new_order_name(): Order("wander", seed=random.getrandbits(30)) for _ in range(40)}
            kinds, requests = zip(*(mixed(server, random) for _ in orders), strict=True)
            requests = [
                request.asking(marker(name)).limited(200).setting(stream=random.random() < 0.3)
                for name, request in zip(orders, requests, strict=True)
            ]
            # Every fourth batch hangs up early, on requests that are being read, compiled or written.
            patience = 120 if batch % 4 != 3 else random.uniform(0.05, 1)
            replies = server.exchange(requests, orders, patience).replies
            for kind, request, reply in zip(kinds, requests, replies, strict=True):
                if reply.timed_out and patience < 120:
                    counts["cancelled"] += 1
                    continue
                assert reply.status == (400 if kind == "bad" else 200), reply.body
                if kind not in ("bad", "free"):
                    verdict = rule(request, read_answers(reply.status, reply.body)[0], steered=True)
                    assert verdict.passed, (verdict, reply.body)
                counts[kind] += 1
            sizes.append(largest_descendant())
        log = agent.channel.call("examine", dict, 60, log_start=0, seconds=0)
    print(counts, sizes)
    assert (log["ended"], "Traceback" in log["log"]) == (None, False)
    assert counts.total() == 1000 and len(counts) == 6
    assert sizes[-1] - sizes[4] < 200


def test_several_api_servers_all_enforce(agent):
    body = {"prompt": "Go.", "max_tokens": 5, "guided_regex": "[0-9]"}
    with serve(agent, Setup("V1", "guiderail", ("--api-server-count", "2"))) as server:
        assert server.started.passed, server.started
        texts = {
            json.loads(post(server, "/v1/completions", body, "a")[0].body)["choices"][0]["text"] for _ in range(20)
        }
        assert "ApiServer_1" in agent.channel.call("examine", dict, 60, log_start=0, seconds=0)["log"]
    assert texts and all(map(str.isdigit, texts))


GUIDED = """
import logging, guiderail, vllm
from vllm.sampling_params import StructuredOutputsParams
from probes.exchange import Exchange

warnings = []
logging.getLogger("guiderail").addFilter(lambda record: warnings.append(record.getMessage()))
guided = guiderail.GuidedLLM(MODEL, enforce_all=%s, **ENGINE_ARGUMENTS)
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
    "warnings": warnings,
}
"""


@pytest.mark.parametrize("enforce_all", [False, True])
def test_what_guiderail_refuses_goes_to_vllm_with_a_warning_unless_all_must_be_enforced(agent, enforce_all):
    found = offline(agent, GUIDED % enforce_all)
    assert found["ours"] == found["native"] == "[7,8]"
    assert "divisibleBy" in (found["beyond us"] if enforce_all else found["warnings"][0])
    assert enforce_all or found["beyond us"].startswith('{"a":')


def test_masks_agree_with_xgrammars_on_each_parsers_tag(agent):
    found = offline(agent, Path(__file__).with_name("beside_xgrammar.py").read_text(encoding="utf-8"))
    print(found)
    assert len(found["compared"]) >= 15
    assert found["only ours"] == found["only theirs"] == []
