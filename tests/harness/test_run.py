"""`guidecheck run`, end to end, on the pretend vLLM."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import jsonschema
import pytest

from guidecheck import records
from guidecheck.checks import basic
from guidecheck.cli import main
from guidecheck.errors import HarnessError


def arguments(pretend, out, *more):
    return ["run", "--python", str(pretend / "env"), "--model", str(pretend / "model"), "--out", str(out), *more]


def status(argv):
    with pytest.raises(SystemExit) as stop:
        main(argv)
    return stop.value.code


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if not path.is_symlink()}


def test_records_resume_and_an_untouched_environment(pretend, tmp_path):
    before = snapshot(pretend / "env")
    argv = arguments(pretend, tmp_path, "--probe", "choice", "--probe", "regex")
    assert status(argv) == 0
    text = (tmp_path / "results.jsonl").read_text()
    for line in text.splitlines():
        jsonschema.validate(json.loads(line), records.SCHEMA)
    found = {(item.backend, item.probe, item.variant): item for item in records.read(tmp_path)}
    assert found["outlines", "choice", "chat"].outcome == "pass"
    ignored = found["lm-format-enforcer", "regex", "completions"]
    assert (ignored.outcome, ignored.evidence, ignored.build) == ("ignored", "served", "python env")
    assert (
        json.loads((tmp_path / f"environments/{ignored.environment}.json").read_text())["packages"]["vllm"] == "0.0.1"
    )
    assert str(pretend) not in text
    assert snapshot(pretend / "env") == before

    assert status([*argv, "--fail-on", "failure"]) == 1
    assert status([*argv, "--fail-on", "crash"]) == 0
    assert status([*argv, "--require", "hardware"]) == 1
    assert (tmp_path / "results.jsonl").read_text() == text
    assert status([*argv, "--again", "--backend", "outlines"]) == 0
    assert len(records.read(tmp_path)) == len(found)
    assert (tmp_path / "results.jsonl").read_text() != text


def test_one_case_joins_the_cases_already_run(pretend, tmp_path):
    for case in ("json-enum", "json-pattern"):
        assert status(arguments(pretend, tmp_path, "--backend", "outlines", "--case", case)) == 0
    (record,) = [item for item in records.read(tmp_path) if item.probe == "conformance"]
    assert {name: case["outcome"] for name, case in record.cases.items()} == {
        "json-enum": "ignored",
        "json-pattern": "ignored",
    }


def processes_of(pretend):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if path.read_bytes().startswith(os.fsencode(pretend / "env")):
                found.append(path.parent.name)
        except OSError:
            continue
    return set(found)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_keeps_its_records_and_leaves_no_server(pretend, tmp_path, stop):
    others, results = processes_of(pretend), tmp_path / "results.jsonl"
    argv = arguments(pretend, tmp_path, "--backend", "outlines", "--probe", "regex", "--probe", "conformance", "--full")
    with subprocess.Popen(
        [sys.executable, "-m", "guidecheck", *argv],
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_for(lambda: results.exists() and '"chat"' in results.read_text())
        assert processes_of(pretend) - others
        process.send_signal(stop)
    wait_for(lambda: not processes_of(pretend) - others)
    kept = [item for item in records.read(tmp_path) if item.probe == "regex"]
    assert status(arguments(pretend, tmp_path, "--backend", "outlines", "--probe", "regex")) == 0
    assert records.merge(item for item in records.read(tmp_path) if item.probe == "regex") == records.merge(kept)
    assert len(kept) == 2


@pytest.mark.parametrize(
    ("argv", "words"),
    [
        (["--select", "0.35.0-cuda-sm91"], ["'sm91' is on no axis", "'sm90'"]),
        (["--backend", "xgramar"], ["'xgrammar'"]),
        (["--runner", "podman"], ["no runner 'podman'"]),
        (["--shard", "3/2"], ["I from 1 to N"]),
        (["--case", "json-enm"], ["'json-enum'"]),
        (["--fail-on", "leak"], ["'leaks'"]),
        (["--with", "a b"], ["not a requirement"]),
        (["--python", "/no/such/python", "--model", "."], ["has no config.json"]),
        (["--image", "a", "--python", "b"], ["only one of"]),
        (["--python", "b", "--runner", "docker"], ["needs the venv runner"]),
    ],
)
def test_bad_usage_exits_2_with_the_cause(tmp_path, capsys, argv, words):
    assert status(["run", "--out", str(tmp_path), *argv]) == 2
    error = capsys.readouterr().err
    assert all(word in error for word in words), error


def test_a_run_with_a_harness_error_is_not_green_and_the_next_retries_it(pretend, tmp_path, monkeypatch, capsys):
    def failing(case, route, family, server):
        if route == "chat":
            raise HarnessError("the disk is full")
        return steered(case, route, family, server)

    argv, steered = arguments(pretend, tmp_path, "--probe", "choice", "--backend", "outlines"), basic.steered
    with monkeypatch.context() as patch:
        patch.setattr(basic, "steered", failing)
        assert status(argv) == 2
    assert "1 records could not be judged in full. The first, choice: the disk is full" in capsys.readouterr().err
    assert status(argv) == 0
