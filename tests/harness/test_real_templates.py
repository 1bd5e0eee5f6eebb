"""Templates that are broken on purpose, and their sound twins, through a real vLLM 0.36.0."""

import pytest

from guidecheck import axes
from guidecheck.agent import serve
from guidecheck.checks import everyday
from guidecheck.checks.tools import SECONDS, taking
from guidecheck.constraints import Constraint, Kind, Request, Route, ToolChoice, Verdict
from guidecheck.constraints.syntax import Call
from guidecheck.deployment import Setup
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
    "a brace short": (
        {"call": CALL.replace("}}}", "}}"), "prompted": "<think>\n"},
        {"prompted": "<think>\n"},
        "template-not-read",
    ),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    own, known = tmp_path_factory.mktemp("template") / "own.jinja", axes.load()
    own.write_text(template())
    flags = ("--trust-request-chat-template", "--chat-template", str(own))
    setup = Setup("V1", "auto", flags, reasoning_parser="qwen3").calling("hermes")
    with (
        open_agent(release_target(known, "0.36.0"), Options(known, "venv", weights=False)) as opened,
        serve(opened.agent, setup, add_markers=True) as running,
    ):
        assert running.started.passed, running.started.detail
        yield running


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
    assert (broken.grade, broken.cause_id) == ("breaks", cause)
    assert (sound.grade, sound.outcome.is_verdict, sound.data["syntax"]) == (None, True, "template")


@pytest.mark.parametrize(("closing", "cause"), [("</think>", None), ("</thought>", "answer-in-reasoning")])
def test_reasoning_must_end_where_the_parser_thinks_it_does(server, closing, cause):
    own = template(thinking=THINKING.replace("</think>", closing), prompted="<think>\n")
    request = Request(Route.CHAT, {"chat_template": own})
    assert turns.steer_turns(server, [(request, Intent(text="Mild."))], SECONDS)[0].cause_id == cause
    assert getattr(lead_for(server, request, SECONDS), "cause_id", None) == cause


@pytest.mark.parametrize(
    ("parts", "cause"), [({}, None), ({"result": ""}, "template-fails"), ({"result": "{{ m.a.b }}"}, "template-fails")]
)
def test_the_next_prompt_must_have_a_calls_result(server, parts, cause):
    request = Request(Route.CHAT, {"chat_template": template(**parts)}).offering(TOOLS)
    assert turns.steer_history(server, request, Intent((PARIS,)), SECONDS).cause_id == cause


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        ("{% if tools and tools | length %}{% endif %}", None),
        ("{% if tools | length %}{% endif %}", "template-fails"),
        ("{{ raise_exception('One turn only.') if messages | length > 1 }}", "template-fails"),
    ],
)
def test_a_template_that_fails_a_chat_with_no_tools_gets_the_blame(server, check, cause):
    said = [{"role": role, "content": "Hello."} for role in ("user", "assistant", "user")]
    request = Request(Route.CHAT, {"chat_template": check + template(), "messages": said})
    verdict = turns.steer_turns(server, [(request, Intent(text="Mild."))], SECONDS)[0]
    assert (verdict.cause_id, verdict.passed) == (cause, cause is None)


def test_the_everyday_cases_find_only_lesser_faults_in_a_sound_template(server):
    verdicts = {name: case(server) for name, case in everyday.cases(server.setup, {}).items()}
    assert [name for name, it in verdicts.items() if not it.outcome.is_verdict] == []
    assert [name for name, it in verdicts.items() if sets_grade(name) and it.grade not in (None, "rare")] == []
    assert verdicts["auto/text-after"].cause_id == "text-after-call-lost"
    assert verdicts["forced/two-calls"].cause_id == "space-between-calls-blocked"
    assert verdicts["beside-format/auto"].cause_id == "format-blocks-call"
    assert all(verdicts[name].passed for name in ("auto/code", "forced/ref", "promise/json", "cut/auto"))
