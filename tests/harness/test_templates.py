"""Finding what a model writes from its chat template, on a server that does nothing but render."""

import json
import re

import pytest
from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from guidecheck.agent.protocol import Notes, Parsers
from guidecheck.constraints import Answer, Request, Route
from guidecheck.constraints.spelling import Raw
from guidecheck.constraints.syntax import Call
from guidecheck.deployment import Setup
from guidecheck.outcomes import Outcome
from guidecheck.steering import Intent
from guidecheck.steering.scripts import THOUGHT
from guidecheck.steering.template import template_for

from ..own_templates import template

ONE, TWO = Call("f", {"a": 1}), Call("g", {"b": None, "c": "None or True"})
WRITTEN = '<tool_call>\n{"name": "f", "arguments": {"a": 1}}\n</tool_call>'
CLOSED = "<think>\n\n</think>\n\n"


class Renderer:
    def __init__(self, source, **setup):
        environment = ImmutableSandboxedEnvironment(trim_blocks=True)
        environment.filters["tojson"] = json.dumps
        self.template, self.setup = environment.from_string(source), Setup(**setup)
        self.stops, self.learnt, self.parsers = ["<|im_end|>"], {}, Parsers()

    def send(self, requests, seconds, orders):
        replies, notes = [], dict.fromkeys(orders, Notes())
        for name, request in zip(orders, requests, strict=True):
            body = json.loads(json.dumps({"add_generation_prompt": True, **request.body}))
            for call in (call for turn in body["messages"] for call in turn.get("tool_calls", ())):
                call["function"]["arguments"] = json.loads(call["function"]["arguments"])
            try:
                notes[name] = Notes(prompt=self.template.render(**body, **body.get("chat_template_kwargs", {})))
                replies.append([Answer()])
            except TemplateError as error:
                replies.append([Answer.failed(400, Outcome.REFUSED, str(error))])
        return replies, notes


def found(source, body=None, **setup):
    return template_for(Renderer(source, **setup), Request(Route.CHAT, body or {}), 1)


def script(source, *calls, body=None, text="", after="", **setup):
    return found(source, body, **setup).scripts([Intent(calls, text, after)])[0]


@pytest.mark.parametrize(
    ("parts", "parser", "lead"),
    [
        ({}, None, ""),
        ({}, "qwen3", f"<think>\n{THOUGHT}\n</think>\n\n"),
        ({"prompted": "<think>\n"}, "qwen3", f"{THOUGHT}\n</think>\n\n"),
        ({"prompted": "<think>\n"}, None, f"{THOUGHT}\n</think>\n\n"),
        ({"prompted": "<think>\n", "thinking": ""}, "qwen3", f"{THOUGHT}</think>"),
        ({"prompted": "<think>", "thinking": "</think>"}, "qwen3", f"{THOUGHT}</think>"),
        ({"prompted": CLOSED}, "qwen3", ""),
        ({"prompted": "</think>", "thinking": "<think></think>"}, "qwen3", ""),
    ],
)
def test_a_turn_goes_on_from_the_prompt_whatever_the_history_has(parts, parser, lead):
    written = script(template(**parts), ONE, reasoning_parser=parser)
    assert (written.lead, written.body, written.stop) == (lead, WRITTEN, "<|im_end|>")


def test_the_requests_own_switches_and_history_count():
    source = template(prompted="{% if quick or messages | length > 1 %}" + CLOSED + "{% endif %}")
    earlier = [{"role": "system", "content": "Hi."}, {"role": "user", "content": [{"type": "text", "text": "Go."}]}]
    bodies = ({}, {"chat_template_kwargs": {"quick": True}}, {"messages": earlier})
    assert [found(source, body, reasoning_parser="qwen3").thinks for body in bodies] == [True, False, False]


def test_a_template_that_leaves_calls_out_is_not_taken_to_write_them():
    assert found(template()).writes_calls
    assert not found(template(call="")).writes_calls


def test_an_id_that_stands_for_the_name_is_given_the_name():
    written = script(template(call="<call>{{ call.id }}|{{ it.arguments | tojson }}</call>"), ONE, ONE)
    assert re.findall(r"<call>(.*?)\|", written.body) == ["functions.f:0", "functions.f:1"]


@pytest.mark.parametrize("text", ["", "First."])
@pytest.mark.parametrize(
    "parts", ["{{ [{'type': 'text', 'text': m.content}] }}", '[{"type": "text", "text": "{{ m.content }}"}]']
)
def test_a_list_of_parts_that_a_template_prints_is_not_the_models(text, parts):
    source = template().replace("{{ m.content or '' }}", parts)
    assert script(source, ONE, text=text).body == f"{text}\n{WRITTEN}".lstrip()


def test_a_turn_that_may_not_be_last_is_followed_by_its_results():
    refusing = "{% if messages[-1].role == 'assistant' %}{{ refuse() }}{% endif %}"
    assert script(refusing + template(), ONE).text == WRITTEN + "<|im_end|>"


def test_what_a_template_cannot_write_has_no_script():
    assert script(template(calls="(m.tool_calls or [])[:1]"), ONE, ONE) is None
    assert script(template().replace("{{ m.content or '' }}", ""), ONE, text="First.") is None
    assert script(template(call="{{ it.name }}({{ it.arguments }})"), ONE, after="Then.") is None
    assert script(template(), ONE, text="First.", after="Then.").body == f"First.\n{WRITTEN}\nThen."


def test_arguments_that_are_no_json_are_written_only_in_a_syntax_of_json():
    broken = Call("f", Raw('{"a": 01}'))
    assert script(template(), broken).body == WRITTEN.replace("1", "01")
    assert script(template(call="<{{ it.name }}>{{ it.arguments }}"), broken) is None


def test_pythons_spellings_have_jsons_to_fall_back_on_but_strings_stay():
    each = "<{{ it.name }}>{% for key in it.arguments %}<{{ key }}>{{ it.arguments[key] }}{% endfor %}"
    written = script(template(call=each), TWO)
    assert (written.body, written.others[0]) == ("<g><b>None<c>None or True", "<g><b>null<c>None or True")


def test_a_profiles_hint_wins_over_its_templates_history():
    own = found(template(), profile="llama-4-pythonic")
    assert own.scripts([Intent((ONE, TWO))])[0].body == "[f(a=1), g(b=None, c='None or True')]"
    assert (own.source, found(template()).source) == ("hint", "template")
