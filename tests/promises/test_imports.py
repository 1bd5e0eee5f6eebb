"""Programs written against release 0.1.0's documented imports. Add to these tests, and never loosen one."""

import subprocess
import sys
from dataclasses import replace

import pytest

from ..survey.conftest import index  # noqa: F401


def test_records(format1):
    from guidecheck import records

    found = records.read(format1)
    record = next(item for item in found if (item.backend, item.probe, item.variant) == ("auto", "regex", "chat"))
    assert f"{record.vllm} {record.backend} {record.outcome} {record.evidence}" == "0.35.0 auto pass served"
    assert records.from_dict(record.to_dict(), "here") == record
    assert records.read(records.results_file(format1), warn=print) == found

    newer = replace(record, detail="again", date=records.now())
    assert newer.key == record.key
    assert records.merge([newer, record]) == [newer]
    assert records.version_order("0.9.0") < records.version_order("0.10.0")
    assert (records.RESULTS_NAME, records.FORMAT >= 1, "properties" in records.SCHEMA) == ("results.jsonl", True, True)


def test_judges():
    from guidecheck.judges import verdict

    judged = verdict("json", {"items": {"minimum": 0}}, "[1, -1]")
    assert (judged.valid, judged.keyword, judged.pointer, judged.format_only) == (False, "minimum", "/1", False)
    assert judged.reason == "-1 is less than the minimum of 0"
    assert verdict(kind="regex", constraint="(", text="a").valid is None
    others = {"json_object": None, "regex": r"\{\}", "choice": ["{}"], "lark": 'start: "{}"', "gbnf": 'root ::= "{}"'}
    assert all(verdict(kind, constraint, "{}").valid for kind, constraint in others.items())


@pytest.mark.parametrize(("skipped", "outcome", "text"), [((), "pass", None), (("minimum",), "leaks", '{"n": 1}')])
def test_live(serve, skipped, outcome, text):
    from guidecheck.live import Connection, connect, sample_constraint

    schema = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 5}}, "required": ["n"]}
    request = {"path": "/v1/completions", "body": {"prompt": "Hi", "guided_json": schema}}
    settings = {"model": "tiny", "headers": ("A: b",), "ca_bundle": None, "api_key_env": None, "version": "0.35.0"}
    settings |= {"backend": "auto", "timeout": 30, "max_tokens": None, "destructive": False}
    with connect(Connection(serve(skipped=skipped).url, **settings)) as session:
        result = sample_constraint(session, {"kind": "json", "constraint": schema})
        replayed = sample_constraint(session, {"kind": "json", "constraint": schema, "request": request}, samples=2)
    assert (result.outcome, result.counterexample, result.field) == (outcome, text, "structured_outputs.json")
    assert (result.probe, result.endpoint, result.backend, result.left_out) == ("json", "chat", "auto", False)
    assert result.to_dict()["detail"] == result.detail != ""
    assert (replayed.outcome, replayed.field, replayed.endpoint) == (outcome, "guided_json", "completions")


def test_survey(index, tmp_path):  # noqa: F811
    from guidecheck import axes, cells, records
    from guidecheck.store import Store
    from guidecheck.survey import survey

    index.wheel("vllm", "0.35.0", [], "cp38-abi3-manylinux1_x86_64")
    loaded, store, seen = axes.load(), Store(tmp_path / "out"), []
    chosen = cells.select(loaded, ["0.35.0-cuda-sm90-x86_64-py3.11"])
    assert chosen == [cells.Cell("0.35.0", "cuda", "sm90", "x86_64", "3.11")]
    assert {*chosen, *cells.default(loaded)} <= set(cells.every(loaded))
    found = survey(loaded, chosen, store, only=["resolve"], shard="1/1", again=False, on_record=seen.append)
    assert [(item.install, item.outcome) for item in found] == [("release-day", "pass"), ("today", "pass")]
    assert found == seen == store.all() == records.read(tmp_path / "out")
    assert store.get(found[0].key) == found[0]


def test_refresh(format1):
    command = [sys.executable, "-m", "guidecheck.diagnose.refresh", "--check"]
    assert subprocess.run([*command, format1], capture_output=True).returncode == 1
    assert subprocess.run([*command, format1 / "missing"], capture_output=True).returncode == 2


def test_api(pretend, tmp_path):
    from guidecheck.api import HarnessError, Trial, UsageError, describe

    (tmp_path / "a.regex").write_text("a[0-9]")
    settings = {"backend": None, "flags": "", "image": None, "runner": "auto", "worker": "standin", "effort": 1}
    settings |= {"ignore_format": False, "suggest": False, "baseline": None, "app_python": None}
    with Trial(None, python=str(pretend / "env"), model=str(pretend / "model"), **settings) as trial:
        summary = trial.run(["on", "off"], tmp_path / "a.regex", tmp_path / "missing.json", fail_on="failure")
        assert trial.assert_enforced(["on", "off"]).passed
        with pytest.raises(AssertionError, match="ignored"):
            trial.assert_enforced(tmp_path / "a.regex")
    assert (summary.passed, summary.exit_code, summary.best, len(summary.results)) == (False, 1, None, 2)
    (result,), (unread,) = summary.failing, summary.unread
    assert (result.outcome, result.evidence, list(result.fixes)) == ("ignored", "served", [])
    assert result.name in describe(summary)
    assert result.to_dict().keys() >= {"source", "enforced_by", "fixes"}
    assert len(result.verdict.faults) == len(result.to_dict()["faults"])
    assert isinstance(unread, UsageError) and not isinstance(unread, HarnessError)


@pytest.mark.parametrize("name", ["vllm", "backend", "flags", "model", "python", "image", "runner", "baseline"])
def test_pytest_settings(pytestconfig, name):
    assert (pytestconfig.getoption(f"--guidecheck-{name}"), pytestconfig.getini(f"guidecheck_{name}")) == (None, "")
