import json
from contextlib import nullcontext
from pathlib import Path
from xml.etree import ElementTree

import pytest

from guidecheck.agent.client import Verdict
from guidecheck.cli import main
from guidecheck.trial import session

from .fakes import FakeLab, exact, forgetting

ORDER = {
    "type": "object",
    "properties": {"id": {"type": "string"}, "count": {"type": "integer", "maximum": 9}},
    "required": ["count"],
}
UPGRADE = ("--vllm", "0.10.2", "--vllm", "0.35.0")
REFUSED = Verdict("refused", "HTTP 400: no")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("GUIDECHECK_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)

    def run(lab, *arguments, given=ORDER, old=None):
        labs = {"0.35.0": lab, "0.10.2": old}
        opened = lambda target, options: nullcontext(labs[target.cell.vllm].opened(target.cell.vllm))  # noqa: E731
        monkeypatch.setattr(session, "open_lab", opened)
        Path("a.json").write_text(json.dumps(given))
        with pytest.raises(SystemExit) as stop:
            main(["try", "a.json", *(() if old or "--vllm" in arguments else ("--vllm", "0.35.0")), *arguments])
        out, err = capsys.readouterr()
        return stop.value.code, json.loads(out)["results"] if "--json" in arguments else out + err

    return run


def test_an_exact_backend_passes_and_says_how_much_was_tried(run):
    lab = FakeLab({"auto": exact, "guidance": exact}, walks=['{"count": 1}'])
    code, text = run(lab)
    assert code == 0
    assert "enforced      a.json" in text
    assert "near misses and 1 random outputs" in text
    assert len(lab.started) == 1


def test_a_leak_names_the_keyword_and_a_backend_that_enforces_it(run):
    lab = FakeLab({"auto": forgetting("maximum"), "outlines": exact, "guidance": exact})
    code, (result,) = run(lab, "--json")
    assert code == 1
    assert (result["probe"], result["backend"], result["outcome"], result["file"]) == (
        "json",
        "auto",
        "leaks",
        "a.json",
    )
    assert (result["counterexample"], result["keyword"], result["pointer"]) == ('{"count":10}', "maximum", "/count")
    assert result["enforced_by"] == ["guidance"]
    assert [setup.backend for setup in lab.started] == ["auto", "guidance"]


def test_a_leak_is_not_hidden_by_the_backends_spacing(run):
    lab = FakeLab({"auto": lambda case, text: '": ' in text and forgetting("maximum")(case, text)})
    assert run(lab, "--json")[1][0]["counterexample"] == '{"count": 10}'


def lets_777_through(case, text):
    return exact(case, text) or "777" in text


WALK = '{"id": "some long text",  "count": 777123}'


def test_a_leak_found_by_chance_is_shrunk(run):
    assert run(FakeLab({"auto": lets_777_through}, walks=[WALK]), "--json")[1][0]["counterexample"] == '{"count":777}'


def test_an_output_that_cannot_be_steered_again_is_neither_a_leak_nor_a_pass(run):
    code, (result,) = run(FakeLab({"auto": exact}, walks=[WALK]), "--json")
    assert (code, result["outcome"]) == (2, "inconclusive")


def test_too_strict(run):
    code, (result,) = run(FakeLab({"auto": lambda case, text: exact(case, text) and "9" not in text}), "--json")
    assert (code, result["outcome"], result["keyword"]) == (1, "too-strict", "maximum")


def test_a_missed_format_is_told_apart_and_can_be_waived(run):
    lab, date = FakeLab({"auto": forgetting("format")}), {"type": "string", "format": "date"}
    code, text = run(lab, given=date)
    assert code == 1
    assert "leaks format  a.json" in text
    assert run(lab, "--ignore-format", given=date)[0] == 0


def test_a_refusal_gives_the_servers_reason_as_plain_text(run):
    code, text = run(FakeLab({"auto": Verdict("refused", "[red]no\x1b[2J")}))
    assert code == 1
    assert r"[red]no\u001b[2J" in text


def test_a_schema_that_no_judge_can_read_never_passes(run):
    code, text = run(FakeLab({"auto": lambda case, text: True}, walks=["1"]), given={"type": "text"})
    assert code == 2
    assert "not a JSON Schema" in text


def test_a_server_that_does_not_start_judges_nothing(run):
    code, text = run(FakeLab({"auto": exact}, start=Verdict("refused", "bad flag", log="usage: vllm")), "--", "--oops")
    assert code == 2
    assert "bad flag" in text
    assert "usage: vllm" in text


def test_results_are_cached_by_schema_and_flags(run):
    lab = FakeLab({"auto": forgetting("maximum")})
    first, second = (run(lab, "--no-suggest", "--json")[1][0] for _ in range(2))
    assert second == {**first, "cached": True}
    assert len(lab.started) == 1
    run(lab, "--no-suggest", "--again")
    run(lab, "--no-suggest", given={**ORDER, "required": []})
    run(lab, "--no-suggest", "--", "--seed", "1")
    assert len(lab.started) == 4
    assert lab.started[-1].flags == ("--seed", "1")


def test_a_time_out_is_not_cached(run):
    lab = FakeLab({"auto": Verdict("timeout", "slow")})
    assert [run(lab, "--no-suggest")[0], run(lab, "--no-suggest")[0], len(lab.started)] == [1, 1, 2]


def test_a_request_is_sent_unchanged_and_then_with_room_for_the_strings(run):
    lab, body = FakeLab({"auto": exact}), {"prompt": "hi", "max_tokens": 1, "stop": "}", "guided_json": ORDER}
    assert run(lab, given=body)[0] == 0
    first, later = (case["request"]["body"] for case in lab.cases[:2])
    assert first == body
    assert later["max_tokens"] > 20
    assert "stop" not in later


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        (exact, forgetting("maximum"), 1),
        (forgetting("maximum"), forgetting("maximum"), 0),
        (forgetting("maximum"), forgetting("required"), 1),
        (forgetting("maximum"), exact, 0),
        (forgetting("maximum"), REFUSED, 1),
        (REFUSED, REFUSED, 0),
        (REFUSED, forgetting("maximum"), 1),
        (Verdict("ignored"), forgetting("maximum"), 0),
        (Verdict("inconclusive"), exact, 2),
    ],
)
def test_an_upgrade_fails_only_on_a_regression(run, old, new, code):
    assert run(FakeLab({"auto": new}), *UPGRADE, "--junit", "out.xml", old=FakeLab({"auto": old}))[0] == code
    assert ElementTree.parse("out.xml").getroot().get("failures") == str(int(code == 1))


def test_an_old_leak_that_only_the_new_release_showed_by_chance_is_no_regression(run):
    new, old = FakeLab({"auto": lets_777_through}, walks=[WALK]), FakeLab({"auto": lets_777_through})
    assert run(new, *UPGRADE, old=old)[0] == 0


def test_regressions_are_grouped_with_the_replacement_for_a_removed_field(run):
    bodies = [{"prompt": "hi", "guided_regex": pattern} for pattern in ("a", "b")]
    code, text = run(FakeLab({"auto": Verdict("ignored")}), *UPGRADE, given=bodies, old=FakeLab({"auto": exact}))
    assert code == 1
    assert 'send "structured_outputs": {"regex": ...} instead\n  a.json[0] (was enforced)\n  a.json[1]' in text


def test_a_backend_that_was_removed_is_a_regression(run):
    code, text = run(FakeLab({"auto": exact}), *UPGRADE, "--backend", "gone", old=FakeLab({"gone": exact}))
    assert code == 1
    assert "vLLM 0.35.0 has no backend gone" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--backend", "guidence"), "'guidance'"),
        (("--engine", "V0"), "no engine"),
        (("--image", "x"), "only one of"),
        (("--destructive",), "need --url"),
        (("--junit", "a.json"), "overwrite"),
        (("--timeout", "0"), "--timeout"),
    ],
)
def test_bad_usage(run, arguments, message):
    code, text = run(FakeLab({"auto": exact, "guidance": exact}), *arguments)
    assert code == 2
    assert message in text
