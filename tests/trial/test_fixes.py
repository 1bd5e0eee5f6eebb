"""From a fault to a fix: rewrites, the best backend, baselines, gates, the API and the pytest fixture."""

import json
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
from pydantic import BaseModel, Field

from guidecheck import api
from guidecheck.constraints import Constraint, Kind, Verdict
from guidecheck.install.opening import Opened
from guidecheck.outcomes import Outcome
from guidecheck.schemas import plan
from guidecheck.trial import fixes, session
from guidecheck.trial.results import Fix, Row
from guidecheck.trial.subject import Subject

from ..fake_cell import FakeCell, exact, forgetting
from .test_command import ORDER, REFUSED, UPGRADE, run  # noqa: F401

# ruff: noqa: F811
STEPS = {"type": "integer", "minimum": 0, "maximum": 10, "multipleOf": 5}
LISTED = {"type": "integer", "enum": [0, 5, 10]}


def test_a_rewrite_is_verified_on_the_same_server_and_written_apart(run):
    cell = FakeCell({"auto": forgetting("multipleOf")})
    code, (result,) = run(cell, "--json", "--backend", "auto", "--fix", "out", given=STEPS)
    (fix,) = result["fixes"]
    assert (code, fix["kind"], fix["verified"], fix["schema"], fix["narrows"]) == (1, "schema", True, LISTED, [])
    assert [json.loads(Path(name).read_text()) for name in (fix["path"], "a.json")] == [LISTED, STEPS]
    assert len(cell.started) == 1


def test_a_rewrite_that_the_server_does_not_enforce_is_no_fix(run):
    cell = FakeCell({"auto": lambda *asked: exact(*asked) or asked[-1] == "1"})
    code, (result,) = run(cell, "--json", "--backend", "auto", "--fix", "out", given=STEPS)
    assert (code, result["fixes"], Path("out").exists()) == (1, [], False)


def test_a_request_is_written_whole(run):
    body = {"prompt": "hi", "seed": 1, "structured_outputs": {"json": STEPS}}
    run(FakeCell({"auto": forgetting("multipleOf")}), "--fix", "out", given=body)
    assert json.loads(Path("out/a-json.fixed.json").read_text()) == {**body, "structured_outputs": {"json": LISTED}}


def test_a_fix_replaces_only_the_fix_of_its_own_file(tmp_path, monkeypatch):
    def path_for(name, inside="."):
        monkeypatch.chdir(tmp_path / inside)
        row = Row(Subject(name, Constraint(Kind.JSON, STEPS)), Verdict(Outcome.LEAKS))
        row.fixes = [Fix("schema", "", True, LISTED)]
        (path,) = fixes.files_for([row], tmp_path / "out")
        assert path.parent == tmp_path / "out"
        return path.name

    (tmp_path / "a").mkdir()
    names = ["b.json", "a/b.json", "c/b.json", "a-b.json", "a.b.json", "a b.json", "a--b.json", "../b.json"]
    names += ["é.json", "è.json", f"a/{'b' * 200}.json", f"c/{'b' * 200}.json"]
    assert len({path_for(name) for name in names}) == len(names)
    assert path_for("b.json", inside="a") == path_for("a/b.json") == "a--b-json.fixed.json"


def test_a_nullable_that_the_server_blocks_is_too_strict_and_has_a_fix(run):
    cell = FakeCell({"auto": forgetting("nullable")})
    given = {"openapi": "3.0.3", "components": {"schemas": {"A": {"type": "boolean", "nullable": True}}}}
    code, (result,) = run(cell, "--json", "--backend", "auto", given=given)
    assert (code, result["outcome"], result["keyword"]) == (1, "too-strict", "nullable")
    assert result["fixes"][0]["schema"] == {"type": ["boolean", "null"]}
    code, (result,) = run(cell, "--json", "--backend", "auto", given={**given, "openapi": "3.1.0"})
    assert (code, "null was not tried" in result["notes"][0]) == (0, True)


def test_a_schema_with_a_place_left_out_is_not_enforced(run, monkeypatch):
    monkeypatch.setattr(plan, "MAX_STRINGS", 3)
    code, (result,) = run(FakeCell({"auto": exact}), "--json")
    assert (code, result["outcome"], "raise --effort" in result["detail"]) == (2, "inconclusive", True)


def test_the_best_backend_is_tried_on_the_whole_set_and_says_what_it_breaks(run):
    given = [ORDER, {"type": "integer", "maximum": 3}, {"type": "integer", "minimum": 3}]
    cell = FakeCell({"auto": forgetting("maximum"), "guidance": forgetting("minimum")})
    text = run(cell, given=given)[1]
    assert "best for the whole set: guidance, with 2 of 3 enforced (1 now)" in text
    assert """serve with:  --structured-outputs-config '{"backend": "guidance"}'""" in text
    assert "it breaks: a.json[2] (leaks)" in text


@pytest.mark.parametrize(("reference", "kinds"), [(exact, ["guiderail"]), (forgetting("required"), []), (None, [])])
def test_guiderail_is_offered_only_where_it_ran_and_passed(run, reference, kinds):
    cell = FakeCell({"auto": forgetting("maximum")} | ({"guiderail": reference} if reference else {}))
    assert [fix["kind"] for fix in run(cell, "--json")[1][0]["fixes"]] == kinds


def test_a_release_that_was_tried_and_passed_is_a_verified_fix(run):
    old, new = FakeCell({"auto": forgetting("maximum")}), FakeCell({"auto": exact})
    (fix,) = run(new, *UPGRADE, "--json", old=old)[1][0]["fixes"]
    assert (fix["kind"], fix["text"], fix["verified"]) == ("upgrade", "use vLLM 0.35.0", True)


def test_the_nearest_release_that_the_matrix_saw_pass_is_not_called_verified(run, monkeypatch):
    def release(*faults):
        return SimpleNamespace(working=lambda: [SimpleNamespace(backend="auto", whole_corpus=True, faults=faults)])

    releases = {"0.9.0": release(), "0.35.0": release("maximum"), "0.36.0": release("maximum"), "0.37.0": release()}
    monkeypatch.setattr(fixes, "shipped", lambda: SimpleNamespace(releases={**releases, "0.38.0": release()}))
    (fix,) = run(FakeCell({"auto": forgetting("maximum")}), "--json")[1][0]["fixes"]
    assert (fix["kind"], "--vllm 0.37.0" in fix["text"], fix["verified"]) == ("upgrade", True, False)


def test_only_new_faults_fail_against_a_baseline(run):
    known, arguments = FakeCell({"auto": forgetting("maximum")}), ("--baseline", "base.json", "--again", "--no-suggest")
    assert run(known, *arguments)[0] == 1
    before = Path("base.json").read_text()
    code, text = run(known, *arguments)
    assert (code, "a.json (waived)" in text) == (0, True)
    assert run(known, *arguments, given=[{"type": "null"}, ORDER])[0] == 0
    elsewhere = {**ORDER, "properties": {**ORDER["properties"], "more": {"type": "integer", "maximum": 1}}}
    assert run(known, *arguments, given=elsewhere)[0] == 1
    assert run(FakeCell({"auto": REFUSED}), *arguments)[0] == 1
    assert Path("base.json").read_text() == before


def test_the_json_output_serves_as_a_baseline_however_it_was_saved(run):
    cell = FakeCell({"auto": forgetting("maximum")})
    Path("base.json").write_text(json.dumps({"results": run(cell, "--json")[1]}), encoding="utf-16")
    assert run(cell, "--baseline", "base.json")[0] == 0
    Path("base.json").write_text('{"results": [3]}')
    code, text = run(cell, "--baseline", "base.json")
    assert (code, "base.json is not a baseline" in text) == (2, True)


@pytest.mark.parametrize(
    ("backend", "gate", "code"),
    [(REFUSED, "silent", 0), (REFUSED, "leaks,refused", 1), (forgetting("maximum"), "silent", 1), (exact, "leak", 2)],
)
def test_fail_on(run, backend, gate, code):
    assert run(FakeCell({"auto": backend}), "--fail-on", gate)[0] == code


def test_fail_on_for_a_live_server(guidecheck, serve):
    check = ("check", "--url", serve(skipped=("minimum",)).url, "--field", "structured_outputs")
    assert [guidecheck(*check, *gate).code for gate in ((), ("--fail-on", "crash"), ("--fail-on", "silent"))] == [
        1,
        0,
        1,
    ]


class Counted(BaseModel):
    count: int = Field(le=9)


def test_the_api_keeps_one_server_and_asserts_only_what_it_saw(monkeypatch, tmp_path):
    monkeypatch.setenv("GUIDECHECK_CACHE", str(tmp_path))
    cell = FakeCell({"auto": forgetting("maximum")})
    monkeypatch.setattr(
        session, "open_agent", lambda *_: nullcontext(Opened(cell.agent, "0.35.0", "", cell.agent.setups))
    )
    with api.Trial() as trial:
        assert trial.assert_enforced({"type": "boolean"}, list[bool]).passed
        with pytest.raises(AssertionError, match="maximum is not enforced at /count"):
            trial.assert_enforced(Counted)
        with pytest.raises(AssertionError, match="inconclusive"):
            trial.assert_enforced({"type": "boolean"}, {"type": "text"})
        with pytest.raises(api.UsageError, match=r"missing\.json"):
            trial.run("missing.json")
    assert (len(cell.started), cell.backend) == (1, None)


def test_the_plugin_is_inert_unless_its_fixture_is_used(tmp_path):
    test = "import sys\ndef test(pytestconfig):\n  assert pytestconfig.getini('guidecheck_vllm') == ''\n"
    test += "  assert [it for it in sys.modules if 'guidecheck' in it and 'editable' not in it] == "
    (tmp_path / "test_it.py").write_text(test + "['guidecheck', 'guidecheck.pytest_plugin']")
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
