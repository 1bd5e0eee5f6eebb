"""The flags, exit codes and JSON fields that release 0.1.0 documented. Add to these tests, and never loosen one."""

import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
import typer

from guidecheck.cli import build_app

HERE = Path(__file__).parent
FLAGS = json.loads((HERE / "flags.json").read_text())
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 5}}, "required": ["n"]}
TRY_FIELDS = {
    "file", "name", "kind", "probe", "vllm", "engine", "backend", "outcome", "detail", "evidence", "tried", "notes",
    "enforced_by", "mended_by", "also_tried", "answered_by", "request_field", "replacement", "started", "cached", "log",
    "counterexample", "keyword", "pointer", "format_only", "faults",
}  # fmt: skip
DIAGNOSIS_FIELDS = {"findings", "facts", "notes", "data_date"}


def own_build(pretend):
    return "--python", pretend / "env", "--model", pretend / "model"


@pytest.mark.parametrize("name", FLAGS)
def test_flags(name):
    parameters = typer.main.get_command(build_app()).commands[name].params
    taken = {
        flag: "switch" if getattr(item, "is_flag", False) else "values" if item.multiple else "value"
        for item in parameters
        for flag in (*item.opts, *item.secondary_opts)
    }
    assert FLAGS[name].items() <= taken.items()


@pytest.mark.parametrize("name", FLAGS)
def test_bad_usage_exits_2(guidecheck, name):
    assert (guidecheck(name, "--no-such-flag").code, guidecheck(name, "--help").code) == (2, 0)


def test_version(guidecheck):
    assert guidecheck("--version").out.startswith("guidecheck 0.")


def test_list(guidecheck):
    fields = {"id", "vllm", "vendor", "gpu_arch", "cpu_arch", "python", "select"}
    assert fields <= guidecheck("list", "--json", "--jobs").json["cells"][0].keys()


def test_run(guidecheck, pretend):
    run = ("run", *own_build(pretend), "--backend", "outlines", "--probe", "regex", "--out", "out")
    assert guidecheck(*run).code == 0
    assert [guidecheck(*run, "--fail-on", name).code for name in ("failure", "ignored", "crash")] == [1, 1, 0]
    assert guidecheck(*run, "--require", "hardware").code == 1
    record = json.loads(Path("out/results.jsonl").read_text().splitlines()[-2])
    assert {"field", "endpoint", "request", "model", "seconds", "counterexample"} <= record["data"].keys()


def test_try(guidecheck, pretend):
    files = {"choice.json": ["on", "off"], "a.regex": "a[0-9]"}
    flags = (*own_build(pretend), "--no-suggest", "--json", "--junit", "try.xml")
    passed = guidecheck("try", "choice.json", *flags, files=files)
    (result,) = passed.json["results"]
    assert (passed.code, TRY_FIELDS - result.keys()) == (0, set())
    assert [result[name] for name in ("file", "probe", "outcome", "evidence")] == [
        "choice.json", "choice", "pass", "served",
    ]  # fmt: skip
    assert result["tried"].keys() >= {"valid", "invalid", "wandered"}
    ignored = guidecheck("try", "a.regex", *flags)
    assert (ignored.code, ignored.json["results"][0]["outcome"]) == (1, "ignored")
    assert ElementTree.parse("try.xml").getroot().get("failures") == "1"
    assert guidecheck("try", "missing.json").code == 2


def test_try_on_a_live_server(guidecheck, serve):
    body = {"messages": [], "response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}}
    assert guidecheck("try", "a.json", "--url", serve().url, files={"a.json": body}).code == 0
    run = guidecheck("try", "a.json", "--url", serve(skipped=("minimum",)).url, "--json")
    (result,) = run.json["results"]
    assert (run.code, TRY_FIELDS - result.keys()) == (1, set())
    assert [result[name] for name in ("outcome", "counterexample", "keyword", "pointer", "request_field", "kind")] == [
        "leaks", '{"n": 1}', "minimum", "/n", "response_format", "json",
    ]  # fmt: skip
    assert result["faults"][0].keys() >= {"outcome", "text", "keyword", "pointer", "reason", "format_only", "wandered"}


def test_check(guidecheck, serve):
    assert guidecheck("check", "--url", serve().url).code == 0
    assert guidecheck("check", "--url", serve(intercept=lambda body: (503, "")).url).code == 2
    run = guidecheck("check", "--url", serve(skipped=("minLength",)).url, "--json")
    assert (run.code, {"url", "model", "vllm", "requests", "stopped", "notes", "results"} - run.json.keys()) == (
        1,
        set(),
    )
    (leak,) = (result for result in run.json["results"] if result["outcome"] == "leaks")
    always = {"probe", "outcome", "detail", "backend", "left_out"}
    assert leak.keys() >= always | {"variant", "field", "endpoint", "request", "counterexample"}
    assert all(result.keys() >= always for result in run.json["results"])


def test_diagnose(guidecheck):
    files = {
        "bad.log": "ImportError: Numba needs NumPy 2.2 or less.",
        "good.log": "INFO 01-02 03:04:05 Up",
        "empty": "",
    }
    run = guidecheck("diagnose", "bad.log", "--json", files=files)
    assert (run.code, DIAGNOSIS_FIELDS - run.json.keys()) == (1, set())
    assert run.json["findings"][0].keys() >= {"id", "packages", "cause", "fix", "evidence", "confidence"}
    assert [guidecheck("diagnose", name).code for name in ("good.log", "empty")] == [0, 2]


def test_doctor(guidecheck, pretend):
    run = guidecheck("doctor", "--python", pretend / "env", "--json")
    assert (run.code, {*DIAGNOSIS_FIELDS, "environment"} - run.json.keys()) == (1, set())
    assert guidecheck("doctor", "--python", sys.executable, "--image", "a").code == 2
    assert "guidecheck_collector" in guidecheck("doctor", "--collector").out


def test_recommend(guidecheck, format1):
    run = guidecheck("recommend", "--results", format1, "--gpu", "H100", "--json")
    assert (run.code, {"need", "recommendation", "passed_over", "data_date"} - run.json.keys()) == (0, set())
    assert run.json["recommendation"].keys() >= {
        "vllm", "engine", "backend", "evidence", "python", "install", "serve", "flags", "request_field", "notes",
    }  # fmt: skip
    none = guidecheck("recommend", "--results", format1, "--gpu", "V100", "--json")
    assert (none.code, none.json["recommendation"], none.json["passed_over"][0].keys()) == (2, None, {"vllm", "why"})


def test_diff(guidecheck, format1):
    text = (format1 / "results.jsonl").read_text()
    line = next(line for line in text.splitlines() if '"probe":"regex"' in line)
    files = {"worse.jsonl": line.replace('"pass"', '"leaks"'), "other.jsonl": line.replace("0.35.0", "0.34.0")}
    run = guidecheck("diff", format1, "worse.jsonl", "--json", files=files)
    assert (run.code, run.json["compared"], run.json["not_compared"]) == (1, 1, text.count("\n") - 1)
    assert run.json["changes"][0].keys() >= {
        "kind", "vllm", "vendor", "cpu_arch", "python", "gpu_arch", "build", "install", "engine", "backend", "probe",
        "variant", "evidence", "case", "old", "new", "detail",
    }  # fmt: skip
    assert [guidecheck("diff", format1, other).code for other in (format1, "other.jsonl")] == [0, 2]


def test_report(guidecheck, format1):
    report = ("report", format1, "--out", "site")
    assert [guidecheck(*report, *more).code for more in (["--check"], [], ["--check"])] == [1, 0, 0]
    names = {"README.md", "index.html", "junit.xml", "results.jsonl", "record.schema.json", "support.schema.json"}
    assert names <= {path.name for path in Path("site").iterdir()}
    support = json.loads(Path("site/support.json").read_text())
    jsonschema.validate(support, json.loads((HERE / "support.schema.json").read_text()))
    (server,) = support["cells"][0]["servers"]
    assert (server["probes"]["regex"]["chat"], server["features"]["enum"], server["default"]) == ("pass", "leaks", True)
