"""Templates that are broken on purpose, and their sound twins, through a real vLLM 0.36.0."""

import json
import shutil

import pytest

from guidecheck import axes
from guidecheck.agent import serve
from guidecheck.checks import everyday
from guidecheck.checks.tools import SECONDS, taking
from guidecheck.constraints import Constraint, Kind, Request, Route, ToolChoice, Verdict
from guidecheck.constraints.syntax import Call
from guidecheck.deployment import Setup, profile_named
from guidecheck.install.folders import profile_folder
from guidecheck.install.opening import Options, open_agent, release_target
from guidecheck.probe_table import sets_grade
from guidecheck.steering import Calls, Intent, lead_for, steer_calls, turns

from ..own_templates import CALL, THINKING, template

pytestmark = pytest.mark.real

PARIS = Call("f", {"city": "Paris", "days": 2})
TOOLS = Constraint(Kind.TOOLS, {"f": taking(city={"type": "string"}, days={"type": "integer"})}, None, ToolChoice.AUTO)
AS_JSON = "{{ it.arguments | tojson }}"
EACH = "{ {%% for key in it.arguments %%}{{ ', ' if not loop.first }}\"{{ key }}\": %s{%% endfor %%} }"
PAIRS = {
    "another marker": (
        {"call": CALL.replace("tool_call", "function_call")},
        {"call": CALL.replace("\n", "")},
        "template-not-read",
    ),
    "another key": (
        {"call": CALL.replace('"name"', '"tool"')},
        {"call": CALL.replace('": ', '":')},
        "template-not-read",
    ),
    "Python's quotes": (
        {"call": CALL.replace(AS_JSON, "{{ it.arguments }}")},
        {"call": CALL.replace(AS_JSON, "{{ it.arguments | tojson(indent=2) }}")},
        "template-not-read",
    ),
    "every value quoted": (
        {"call": CALL.replace(AS_JSON, EACH % '"{{ it.arguments[key] }}"')},
        {"call": CALL.replace(AS_JSON, EACH % "{{ it.arguments[key] | tojson }}")},
        "template-quotes-values",
    ),
    "reasoning never closed": (
        {"thinking": THINKING.replace("</think>", "</thought>"), "prompted": "<think>\n"},
        {"prompted": "<think>\n"},
        None,
    ),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, known = tmp_path_factory.mktemp("model"), axes.load()
    with open_agent(release_target(known, "0.36.0"), Options(known, "venv", weights=False)) as opened:
        shutil.copytree(profile_folder(profile_named("smollm2")).path, folder, dirs_exist_ok=True)
        add_tokens(folder, "<think>", "</think>", "<tool_call>", "</tool_call>")
        (folder / "own.jinja").write_text(template())
        flags = ("--trust-request-chat-template", "--chat-template", str(folder / "own.jinja"))
        setup = Setup("V1", "auto", flags, reasoning_parser="qwen3").calling("hermes")
        with serve(opened.agent, setup, folder=folder) as running:
            assert running.started.passed, running.started.detail
            yield running


def add_tokens(folder, *texts):
    tokenizer, config = (json.loads((folder / name).read_text()) for name in ("tokenizer.json", "config.json"))
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    first = config["vocab_size"]
    tokenizer["added_tokens"] += [{"id": first + place, "content": text, **flags} for place, text in enumerate(texts)]
    for name, value in (("tokenizer.json", tokenizer), ("config.json", {**config, "vocab_size": first + len(texts)})):
        (folder / name).unlink()
        (folder / name).write_text(json.dumps(value))


def as_a_profile(server, request):
    return turns.steer_turns(server, [(request, Intent((PARIS,)))], SECONDS)[0]


def as_try_does(server, request):
    lead = lead_for(server, request, SECONDS)
    calls = Calls("f", [[PARIS]])
    return lead if isinstance(lead, Verdict) else steer_calls(server, request, calls, SECONDS, lead=lead)


@pytest.mark.parametrize("judged", [as_a_profile, as_try_does])
@pytest.mark.parametrize("flaw", PAIRS)
def test_a_broken_template_breaks_and_its_twin_does_not(server, flaw, judged):
    *parts, cause = PAIRS[flaw]
    requests = (Request(Route.CHAT, {"chat_template": template(**it)}).offering(TOOLS).asking("Go.") for it in parts)
    broken, sound = (judged(server, request) for request in requests)
    assert (broken.grade, broken.cause_id) == ("breaks", cause or broken.cause_id)
    assert (sound.grade, sound.outcome.is_verdict, sound.data["syntax"]) == (None, True, "template")


@pytest.mark.parametrize(
    ("parts", "cause"), [({}, None), ({"result": ""}, "template-fails"), ({"result": "{{ m.a.b }}"}, "template-fails")]
)
def test_the_next_prompt_must_have_a_calls_result(server, parts, cause):
    request = Request(Route.CHAT, {"chat_template": template(**parts)}).offering(TOOLS)
    assert turns.steer_history(server, request, Intent((PARIS,)), SECONDS).cause_id == cause


def test_the_everyday_cases_find_only_lesser_faults_in_a_sound_template(server):
    verdicts = {name: case(server) for name, case in everyday.cases(server.setup, {}).items()}
    assert [name for name, it in verdicts.items() if not it.outcome.is_verdict] == []
    assert {it.grade for name, it in verdicts.items() if sets_grade(name)} == {None, "rare"}
    assert verdicts["auto/text-after"].cause_id == "text-after-call-lost"
    assert verdicts["forced/two-calls"].cause_id == "space-between-calls-blocked"
    assert verdicts["beside-format/auto"].cause_id == "format-blocks-call"
    assert all(verdicts[name].passed for name in ("auto/code", "forced/ref", "promise/json", "cut/auto"))
