"""No merge loses evidence, or touches a file that is not guidecheck's."""

import json
import random
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest

from guidecheck import records
from guidecheck.deployment import Setup
from guidecheck.outcomes import Outcome
from guidecheck.records.merging import summed
from guidecheck.store import Store

from ..report.samples import record, run, write

LOG = "logs/0123456789abcdef.log"


def day(number):
    return f"2026-01-{number:02}T00:00:00Z"


def corpus(date, scope, total=4, **outcomes):
    results = {case: {"outcome": Outcome(name)} for case, name in outcomes.items()}
    outcome, detail, data = summed(results, scope, total)
    stamps = {"date": day(date), "probes_version": f"v{date}"}
    return record(probe="conformance", outcome=outcome, detail=detail, data={**data, "seconds": 1}, **stamps)


WIDE = corpus(1, "full", a="pass", b="leaks", c="crash", d="pass")
NARROW = corpus(2, "core", a="refused", b="pass")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def test_the_key_holds_the_whole_setup():
    flags = [(), ("--tool-call-parser", "a"), ("--reasoning_parser=a",), ("--speculative-config", "a"), ("--seed", "a")]
    setups = [Setup("V1", "auto", each, model) for each in flags for model in ("org/one", "org/two")]
    found = [record(**setup.record_fields()) for setup in setups]
    assert (found[2].tool_parser, found[4].reasoning_parser, found[6].speculation) == ("a", "a", "a")
    assert run("merge", write(Path("in"), found), "--out", "out") == 0
    assert sorted(records.read(Path("out")), key=found.index) == found


def test_format_1_records_of_two_models_both_stay_and_get_a_table_each(capsys):
    for name, outcome in (("one", "pass"), ("two", "leaks")):
        line = {**record(outcome=outcome).to_dict(), "format": 1, "data": {"model": f"org/{name}"}}
        put(f"{name}/results.jsonl", json.dumps({key: value for key, value in line.items() if key != "model"}))
    assert run("merge", "one", "two", "--out", "out") == run("report", "--out", "out") == 0
    assert [(item.model, item.outcome) for item in records.read(Path("out"))] == [
        ("org/one", "pass"),
        ("org/two", "leaks"),
    ]
    cells = json.loads(Path("out/support.json").read_text())["cells"]
    found = [(cell["model"], cell["servers"][0]["probes"]["regex"]["completions"]) for cell in cells]
    assert found == [("org/one", "pass"), ("org/two", "leaks")]


def test_a_format_1_serving_case_gets_the_parser_that_it_ran_with():
    old = record(probe="serving", data={"flags": ["--enable-auto-tool-choice", "--tool-call-parser", "hermes"]})
    new = records.from_dict({**old.to_dict(), "format": 1}, "here")
    assert (new.tool_parser, new.flags, new.data) == ("hermes", ("--enable-auto-tool-choice",), old.data)


def test_a_narrow_record_adds_to_a_wide_one_and_each_case_keeps_its_run():
    (merged,) = records.merge([NARROW, WIDE])
    assert {case: result["outcome"] for case, result in merged.cases.items()} == {
        "a": "refused", "b": "pass", "c": "crash", "d": "pass",
    }  # fmt: skip
    assert (merged.outcome, merged.data["scope"], merged.date) == ("crash", "full", day(2))
    assert merged.detail.startswith("4 of 4 cases run")
    assert {case: (run["date"], run["probes_version"]) for case, run in merged.case_origins.items()} == {
        **dict.fromkeys("ab", (day(2), "v2")),
        **dict.fromkeys("cd", (day(1), "v1")),
    }
    jsonschema.validate(json.loads(merged.to_line()), records.SCHEMA)


@pytest.mark.parametrize("outcome", ["not-run", "harness-error"])
def test_a_case_that_did_not_run_replaces_none_that_did(outcome):
    assert records.merge([WIDE, corpus(3, "partial", b=outcome)]) == [WIDE]


@pytest.mark.parametrize("seed", range(20))
def test_order_grouping_and_repeats_make_no_difference(seed):
    rng = random.Random(seed)
    choices = ("pass", "leaks", "not-run", "refused")
    found = [
        corpus(date, "partial", 7, **{case: rng.choice(choices) for case in rng.sample("abcdef", rng.randint(1, 4))})
        for date in range(1, 6)
    ]
    whole = records.merge(found)
    rng.shuffle(found)
    stored = [records.from_dict(json.loads(item.to_line()), "here") for item in records.merge(found[:3])]
    assert records.merge([*found[3:], *stored]) == records.merge([*whole, *found]) == whole


def test_a_narrow_run_keeps_a_wide_ones_log_and_environment():
    store = Store(Path("a"))
    store.add(replace(WIDE, environment=store.add_environment({"packages": {"old": "1"}})), "the wide run's crash")
    store.add(replace(NARROW, environment=store.add_environment({"packages": {"new": "1"}})), "the narrow run's")
    store.compact()
    assert run("merge", "a", "--out", "b") == run("report", "b", "--out", "c") == 0
    for folder in map(Path, "abc"):
        (merged,) = records.read(folder)
        origin = merged.case_origins["c"]
        assert (folder / origin["log"]).read_text() == "the wide run's crash\n"
        assert "old" in (folder / f"environments/{origin['environment']}.json").read_text()


def test_a_repeated_detail_is_stored_once():
    others = {f"case-{number}": {"outcome": "refused", "detail": "HTTP 400: not supported"} for number in range(3)}
    many = record(data={"passed": [], "others": others})
    assert many.to_line().count("not supported") == 1
    assert records.from_dict(json.loads(many.to_line()), "here") == many


@pytest.mark.parametrize("later", ["2026-01-01T04:00:00Z", "2026-01-01T04:00:00", "2025-12-31T23:00:00.001-04:00"])
def test_the_later_instant_wins(later):
    found = [record(date="2026-01-01T12:00:00+09:00", outcome="leaks"), record(date=later)]
    assert records.merge(found) == found[1:]


def test_opening_a_folder_or_failing_to_merge_changes_nothing(format1):
    put("out/results.jsonl", before := (format1 / "results.jsonl").read_text())
    put("bad/results.jsonl", "[]\n")
    Store(Path("out")).compact()
    assert run("merge", format1, "bad", "--out", "out") == 2
    assert (Path("out/results.jsonl").read_text(), Path("out/logs").exists()) == (before, False)


@pytest.mark.parametrize("command", [("merge",), ("report", "out")])
@pytest.mark.parametrize("name", ["results.jsonl", "notes.txt", "logs/mine.log", LOG, "link/notes.txt"])
def test_a_logs_name_cannot_overwrite_a_file(command, name):
    put(f"source/{name}", "theirs")
    write(Path("source"), [record(log=name)])
    put("outside/notes.txt", "mine")
    Path(write(Path("out"), [record(probe="json", log=LOG)]), "link").symlink_to("../outside")
    mine = ["out/notes.txt", "out/logs/mine.log", f"out/{LOG}", "outside/notes.txt"]
    for path in mine:
        put(path, "mine")
    assert run(*command, "source", "--out", "out") == 0
    assert [Path(path).read_text() for path in mine] == ["mine"] * 4
    logs = {item.probe: Path("out", item.log).read_text() for item in records.read(Path("out"))}
    assert logs == {"json": "mine", "regex": Path("source", name).read_text()}


@pytest.mark.parametrize("command", ["merge", "report"])
@pytest.mark.parametrize("link", ["logs", "environments", LOG])
def test_nothing_is_read_through_a_link(command, link):
    put(f"outside/{LOG}", "private")
    put("outside/environments/e1.json", '{"private": 1}')
    path = write(Path("source"), [record(log=LOG, environment="e1")]) / link
    path.parent.mkdir(exist_ok=True)
    path.symlink_to(Path("outside", link).absolute())
    assert run(command, "source", "--out", "out") == 0
    assert not [path for path in Path("out").glob("[le]*/*") if "private" in path.read_text()]


@pytest.mark.parametrize(("command", "link"), [("merge", "logs"), ("merge", "results.jsonl"), ("report", "site")])
def test_nothing_is_written_through_a_link(command, link, capsys):
    put(f"source/{LOG}", "a log")
    write(Path("source"), [record(log=LOG)])
    for folder in ("out", "outside/logs", "outside/site"):
        Path(folder).mkdir(parents=True)
    Path("out", link).symlink_to(Path("outside", link).absolute())
    assert run(command, "source", "--out", "out") == 2
    assert "leads out of out" in capsys.readouterr().err
    assert not [path for path in Path("outside").rglob("*") if path.is_file()]


def test_two_environments_under_one_name_both_stay():
    for name in ("one", "two"):
        put(f"{name}/environments/e1.json", json.dumps({"packages": {name: "1"}}))
        write(Path(name), [record(variant=name, environment="e1")])
    assert run("merge", "one", "--out", "two") == 0
    for item in records.read(Path("two")):
        assert item.variant in Path(f"two/environments/{item.environment}.json").read_text()
