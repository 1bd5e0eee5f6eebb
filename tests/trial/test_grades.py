"""What fails a run, what is printed once, and what a baseline waives."""

import json
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from xml.etree import ElementTree

import pytest

from guidecheck import api
from guidecheck.constraints import Constraint, Kind
from guidecheck.constraints.spelling import COMPACT
from guidecheck.install.opening import Opened
from guidecheck.schemas import plan
from guidecheck.schemas.everyday import Everyday
from guidecheck.steering.scripts import CODE
from guidecheck.trial import session

from ..fake_cell import FakeCell, exact
from ..fake_tools import ToolCell, careful, hasty, valid
from .test_command import ORDER, run  # noqa: F401
from .test_tools import FLAGS
from .test_written import TEXT, Streaming, request, without_calls_at

PET = {"type": "object", "properties": {"age": {"type": "integer"}, "name": TEXT}, "required": ["age"]}
STRICT = request("required", strict=True)


def adopting(*arguments):
    properties = {"note": TEXT, "days": {"type": "integer"}, **{it: {"$ref": "#/$defs/Pet"} for it in arguments}}
    given = request()
    given["tools"][0]["function"]["parameters"] = {"type": "object", "properties": properties, "$defs": {"Pet": PET}}
    return given


class BlindToRefs(ToolCell):
    """Hands on an argument behind ``$ref`` as a string, and ends a call at the first closing marker."""

    def reply(self, body, orders, notes, seconds):
        schemas = [it["function"]["parameters"]["properties"] for it in body.get("tools", ())]
        behind = {key for own in schemas for key, it in own.items() if "$ref" in it}
        self.parse = lambda text: [
            (name, json.dumps({key: json.dumps(it) if key in behind else it for key, it in json.loads(given).items()}))
            for name, given in hasty(text)
            if valid({"type": "object"}, given)
        ]
        return super().reply(body, orders, notes, seconds)


@pytest.fixture
def tried(run):  # noqa: F811
    return lambda cell, given, *options: run(cell, *options, "--", *FLAGS, given=given)


def test_an_argument_behind_a_ref_is_one_entry_with_the_smallest_call_and_a_fix(tried):
    code, (result,) = tried(BlindToRefs(), adopting("pet"), "--json")
    worst, rare = result["faults"]
    assert (code, result["grade"], rare["grade"], rare["cause_id"]) == (1, "breaks", "rare", "marker-in-value")
    assert (worst["cause_id"], worst["pointer"], worst["at_fault"]) == ("type-behind-ref", "/pet", "parser")
    assert json.loads(worst["text"]) in ({"pet": {"age": 0}}, {"pet": {"age": 1}})
    assert "$ref" not in json.dumps(result["fixes"][0]["schema"])
    text = tried(BlindToRefs(), adopting("pet"))[1]
    assert (text.count("breaks: "), text.count("rare: "), "/pet, behind $ref" in text) == (1, 1, True)
    assert "at fault: the parser (type-behind-ref, https://github.com/vllm-project/vllm/issues/" in text


def test_a_strict_tool_is_not_also_said_to_leak_the_string_that_the_parser_made(tried):
    given = adopting("pet")
    given["tools"][0]["function"]["strict"] = True
    cell = BlindToRefs(admits=lambda schema, text: valid({**schema, "$defs": {"Pet": {}}}, text))
    faults = tried(cell, given, "--json", "--no-suggest")[1][0]["faults"]
    assert [it["cause_id"] for it in faults if it["pointer"] == "/pet"] == ["type-behind-ref"]


def test_a_call_is_shrunk(tried):
    cell = ToolCell(parse=lambda text: careful(text.replace(': "  ', ': "')))
    (fault,) = tried(cell, adopting(), "--json")[1][0]["faults"]
    assert (fault["cause_id"], list(json.loads(fault["text"]))) == ("white-space-changed", ["note"])
    assert len(fault["text"]) < len(CODE) / 2


@pytest.mark.parametrize(
    ("gate", "code"),
    [
        (None, 0),
        ("breaks", 0),
        ("unenforced", 0),
        ("leaks", 0),
        ("rare", 1),
        ("garbled", 1),
        ("silent", 1),
        ("failure", 1),
    ],
)
def test_a_rare_fault_fails_only_when_asked(tried, gate, code):
    found, text = tried(ToolCell(parse=hasty), STRICT, "--junit", "out.xml", *(("--fail-on", gate) if gate else ()))
    assert (found, ElementTree.parse("out.xml").getroot().get("failures")) == (code, str(code))
    assert (text.count("markers ends the call"), "written: " in text) == (1, bool(code))


@pytest.mark.parametrize(
    ("gate", "code"), [("rare", 1), ("unenforced", 1), ("breaks", 0), ("breaks,leaks", 1), ("rar", 2)]
)
def test_a_grade_stands_for_the_worse_ones(run, gate, code):  # noqa: F811
    assert run(FakeCell({"auto": lambda *_: True}), "--no-suggest", "--fail-on", gate)[0] == code


def test_a_rare_fault_hides_no_doubt(tried):
    code, text = tried(ToolCell(parse=hasty), {**STRICT, "max_tokens": 3})
    assert (code, "limit of 3 tokens" in text) == (2, True)


def test_a_streamed_request_is_tried_at_each_size_of_piece(tried):
    assert tried(Streaming(), {**STRICT, "stream": True})[0] == 0
    code, text = tried(Streaming(without_calls_at(8)), {**STRICT, "stream": True}, "--again")
    assert (code, "in a stream of 8 tokens a piece" in text) == (1, True)


def test_a_listed_tool_is_also_tried_as_most_clients_offer_it(tried):
    class OnlyForced(ToolCell):
        def reply(self, body, orders, notes, seconds):
            is_free = body.get("tool_choice") == "auto"
            self.parse = lambda text: careful(text.replace("007", "7") if is_free else text)
            return super().reply(body, orders, notes, seconds)

    assert [tried(cell, STRICT["tools"], "--again")[0] for cell in (ToolCell(), OnlyForced())] == [0, 1]


def test_a_note_is_said_once(run):  # noqa: F811
    Path("b.json").write_text(json.dumps({**ORDER, "required": []}))
    text = run(FakeCell({"auto": exact}), "b.json", "--", *FLAGS)[1]
    assert (text.count("enforced      "), text.count("--tool-call-parser was not exercised")) == (2, 1)


def test_a_baseline_waives_a_cause_at_its_own_argument_and_never_in_silence(tried):
    assert tried(BlindToRefs(), adopting("pet"), "--baseline", "known.json")[0] == 1
    code, text = tried(BlindToRefs(), adopting("pet"), "--baseline", "known.json")
    assert (code, "breaks (waived): the parser does not follow `$ref`" in text) == (0, True)
    code, text = tried(BlindToRefs(), adopting("pet", "other"), "--baseline", "known.json")
    assert (code, text.count("breaks (waived): "), text.count("breaks: ")) == (1, 1, 1)


def test_a_known_rare_fault_waives_no_worse_one_at_its_argument(tried):
    assert tried(ToolCell(parse=hasty), STRICT, "--baseline", "known.json")[0] == 0
    worse = ToolCell(parse=lambda text: hasty(text.replace("007", "7")))
    assert tried(worse, STRICT, "--baseline", "known.json", "--again")[0] == 1


def test_an_upgrade_prints_what_still_breaks_and_passes_a_rare_regression(run):  # noqa: F811
    both = ("--vllm", "0.10.2", "--vllm", "0.35.0", "--again", "--", *FLAGS)
    code, text = run(BlindToRefs(), *both, given=adopting("pet"), old=BlindToRefs())
    assert (code, "waived, but it breaks: a.json: the parser does not follow" in text) == (0, True)
    assert run(ToolCell(parse=hasty), *both, given=STRICT, old=ToolCell())[0] == 0
    assert run(BlindToRefs(), *both, given=adopting("pet"), old=ToolCell(parse=hasty))[0] == 1


def test_the_api_passes_a_rare_fault_but_not_a_tool_that_nothing_enforces(monkeypatch, tmp_path):
    monkeypatch.setenv("GUIDECHECK_CACHE", str(tmp_path))
    agent = Streaming(parse=hasty).agent
    monkeypatch.setattr(session, "open_agent", lambda *_: nullcontext(Opened(agent, "0.35.0", "", agent.setups)))
    with api.Trial(flags=FLAGS) as trial:
        assert trial.assert_enforced(STRICT).results[0].grade == api.Grade.RARE
        assert not trial.run(STRICT, fail_on="rare").passed
        assert trial.run(request()).passed
        with pytest.raises(AssertionError, match="does not constrain"):
            trial.assert_enforced(request())
        assert trial.run(request(), model_writes="Hi.").results[0].to_dict()["received"]["content"] == "Hi."


def test_pytest_shows_a_waived_break_though_every_test_passes(tried, tmp_path):
    tried(BlindToRefs(), adopting("pet"), "--baseline", "known.json")
    (tmp_path / "test_it.py").write_text(
        f"import sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r})\n"
        "from tests.trial.test_grades import BlindToRefs, Opened, nullcontext, session\n"
        "agent = BlindToRefs().agent\n"
        "session.open_agent = lambda *_: nullcontext(Opened(agent, '0.35.0', '', agent.setups))\n"
        "def test(guidecheck): assert guidecheck.run('a.json').passed\n"
    )
    options = ("--guidecheck-baseline=known.json", f"--guidecheck-flags={' '.join(FLAGS)}")
    done = subprocess.run([sys.executable, "-m", "pytest", "-q", *options], capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("waived, but it breaks: a.json")) == (0, 1), done.stdout


def test_everyday_values_reach_every_place_that_takes_them():
    properties = {
        "code": {**TEXT, "maxLength": 3}, "body": {"anyOf": [TEXT, {"type": "null"}]}, "extra": {"type": "object"},
        "pets": {"type": "array", "items": {"$ref": "#/$defs/Pet"}}, "share": {"type": "number", "minimum": 0},
    }  # fmt: skip
    own = Constraint(Kind.JSON, {"type": "object", "properties": properties, "$defs": {"Pet": PET}})
    values = [it.value for it in Everyday(own, plan.make("json", own.value).valid).values([CODE, "007"])]
    assert all(own.judge(COMPACT.spell(value)).valid for value in values)
    assert all(list(value) == [key for key in properties if key in value] for value in values)

    def seen(key):
        return [value[key] for value in values if key in value]

    assert (CODE in seen("body"), CODE in seen("code"), "007" in seen("code")) == (True, False, True)
    assert CODE in [pet.get("name") for pets in seen("pets") for pet in pets]
    assert any(None in extra.values() for extra in seen("extra"))
    assert 2.5 in seen("share")
