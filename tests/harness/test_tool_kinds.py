"""The cases for custom tools, namespaces, ``allowed_tools`` and hidden reasoning, on sound and broken servers."""

import ast
import json

import pytest

from guidecheck.agent import serve
from guidecheck.checks import reasoning, tools
from guidecheck.deployment import Setup
from guidecheck.paths import PACKAGE
from guidecheck.util.json_data import loads

from ..fake_cell import FakeCell, exact
from ..fake_tools import ToolCell, careful
from ..live.fakes import guided

FLAWS = {
    "named": {"subset widened": "leaks"},
    "custom-regex": {"format dropped": "leaks", "functions only": "absent"},
    "custom-lark": {"format dropped": "leaks", "functions only": "absent"},
    "namespace": {"namespace not strict": "leaks", "namespace left in the name": "garbled", "functions only": "absent"},
    "allowed-tools": {"subset ignored": "ignored", "subset widened": "leaks"},
    "allowed-tools-responses": {"subset ignored": "ignored", "subset widened": "leaks"},
}


def outcome(cell, case):
    with serve(cell.agent, Setup("V1", "auto").calling("made-up")) as server:
        return tools.CASES[case](server).outcome


@pytest.mark.parametrize("case", FLAWS)
def test_a_case_passes_a_sound_server_and_fails_each_broken_one(case):
    assert outcome(ToolCell(), case) == "pass"
    assert {flaw: outcome(ToolCell(flaw=flaw), case) for flaw in FLAWS[case]} == FLAWS[case]


@pytest.mark.parametrize("case", FLAWS)
def test_a_backend_that_refuses_every_tool_is_not_excused(case):
    assert outcome(ToolCell(refusal="'triggers'"), case) == "refused"


class ForcingJson(ToolCell):
    """A forced call is a JSON list that the server reads itself. Its parser reads only free calls."""

    def reply(self, body, orders, notes, seconds):
        if body.get("tool_choice") != "required":
            return super().reply(body, orders, notes, seconds)
        name = next(name for name in orders if name in json.dumps(body))
        listed = loads(orders[name]["text"])
        if not (isinstance(listed, list) and all("parameters" in it for it in listed)):
            notes[name] |= {"masked": True, "masked_out": True, "blocked_at": 0}
            return self.answer(body, None, [], "length")
        notes[name] |= {"masked": True, "completed": True, "stopped": True}
        calls = [({"own_name": it["name"]}, json.dumps(it["parameters"])) for it in listed]
        return self.answer(body, None, calls, "tool_calls")


def reads_hermes(text):
    return careful(text.replace("tool_call>", "call>").replace("\n", ""))


@pytest.mark.parametrize(("parse", "expected"), [(careful, "inconclusive"), (reads_hermes, "pass")])
def test_a_value_passes_only_in_the_parsers_own_syntax(parse, expected):
    cases = ("several-calls", "value-ref")
    assert [outcome(ForcingJson(parse=parse), case) for case in cases] == ["pass", expected]


class Thinking(FakeCell):
    """If it is ``hasty``, hiding the reasoning starts the mask at the first token."""

    def __init__(self, hasty):
        super().__init__({"auto": exact})
        self.hasty = hasty

    def reply(self, body, orders, notes, seconds):
        name = next(name for name in orders if name in json.dumps(body))
        order, hidden = orders[name], body.get("include_reasoning") is False
        if "messages" not in body or order["text"] == "hello":
            return super().reply(body, orders, notes, seconds)
        thought, _, text = order["text"].rpartition("</think>")
        masked = order["text"] if hidden and self.hasty and guided(body) else text
        choice = self.choice({**order, "text": masked}, notes[name], guided(body))
        message = {"content": choice["text"], "reasoning": None if hidden else thought.removeprefix("<think>")}
        return {"status": 200, "body": json.dumps({"choices": [{**choice, "message": message}]})}


@pytest.mark.parametrize(("hasty", "expected"), [(False, "pass"), (True, "too-strict")])
def test_reasoning_that_is_hidden_must_still_be_left_alone(hasty, expected):
    with serve(Thinking(hasty).agent, Setup("V1", "auto", reasoning_parser="made-up")) as server:
        assert [reasoning.CASES[case](server).outcome for case in ("regex", "hidden")] == ["pass", expected]


def test_only_the_ruling_and_steering_call_an_answer_a_fault():
    def names_a_fault(node):
        given = ast.unparse(node.func).partition(".")[0] in ("Verdict", "Fault") and map(ast.unparse, node.args)
        return given and {"Outcome.LEAKS", "Outcome.IGNORED", "Outcome.GARBLED", "Outcome.TOO_STRICT"} & set(given)

    homes = {
        file.parent.name if file.parent.name == "steering" else file.name
        for file in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Call) and names_a_fault(node)
    }
    assert homes == {"replies.py", "ruling.py", "steering"}
