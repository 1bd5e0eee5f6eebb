"""Writing results or a report destroys nothing: not when it is killed, and not what others keep in the folder."""

import itertools
import json
import os
import shutil
import signal
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from guidecheck import records
from guidecheck.cli import main
from guidecheck.store import Store

from .test_results import ONE


def folder_with(name, *probes):
    store = Store(Path(name))
    for probe in probes:
        store.add(replace(ONE, probe=probe), f"the log of {probe}")


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def was_killed(moment, *arguments):
    """Run a command in a process that gets SIGKILL just before one of its changes to a folder."""
    if child := os.fork():
        return os.WIFSIGNALED(os.waitpid(child, 0)[1])
    count = itertools.count()

    def kill(event, _):
        if event in ("os.rename", "os.link", "os.remove") and next(count) == moment:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        sys.addaudithook(kill)
        main(list(arguments))
    finally:
        os._exit(0)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_merge_that_is_killed_at_any_moment_loses_nothing(guidecheck):
    folder_with("new", "json")
    folder_with("own", "regex")
    shutil.copytree("own", "whole")
    assert guidecheck("merge", "new", "--out", "whole").code == 0
    for moment in itertools.count():
        out = shutil.copytree("own", f"out{moment}")
        if not was_killed(moment, "merge", "new", "--out", out):
            break
        held = records.read(Path(out))
        assert "regex" in [it.probe for it in held] and all(Path(out, it.log).exists() for it in held)
        assert guidecheck("merge", "new", "--out", out).code == 0
        assert contents(out) == contents("whole")
    assert moment > 3


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("moment", [0, 1, 3, 12])
def test_a_report_that_was_killed_can_be_written_again(guidecheck, moment):
    folder_with("a", "regex")
    folder_with("b", "regex", "json")
    assert was_killed(moment, "report", "a", "--out", "site")
    assert guidecheck("report", "b", "--out", "site").code == 0


@pytest.mark.parametrize(
    "name", ["junit.xml", "support.json", "record.schema.json", "site/style.css", "site/manifest.txt", "results.jsonl"]
)
@pytest.mark.parametrize("text", ['<testsuites name="pytest tests"/>', "{'theirs': 1}"])
def test_a_report_replaces_no_file_of_another_program(guidecheck, name, text):
    folder_with("own", "regex")
    done = guidecheck("report", "own", "--out", "build", files={f"build/{name}": text})
    assert (done.code, contents("build")) == (2, {name: text.encode()})
    assert name in done.err


def test_nor_one_that_has_replaced_its_own(guidecheck):
    folder_with("own", "regex")
    assert guidecheck("report", "--out", "own").code == 0
    assert guidecheck("report", "--out", "own", files={"own/junit.xml": "<testsuites/>"}).code == 2


def test_a_report_replaces_a_benchmark_only_if_it_copied_it(guidecheck):
    bench = json.loads((Path(__file__).parents[2] / "reports/bench.json").read_text())
    folder_with("own", "regex")
    for number in (1, 2):
        assert guidecheck("report", "own", "--out", "site", files={"own/bench.json": bench | {"n": number}}).code == 0
    done = guidecheck("report", "own", "--out", "site", files={"site/bench.json": bench | {"n": 3}})
    assert (done.code, json.loads(Path("site/bench.json").read_text())["n"]) == (2, 3)


@pytest.mark.parametrize("command", ["merge", "report"])
def test_results_behind_a_link_in_their_folder_are_written_through(guidecheck, command):
    folder_with("new", "json")
    folder_with("own", "regex")
    Path("own/results.jsonl").rename("own/today.jsonl")
    Path("own/results.jsonl").symlink_to("today.jsonl")
    assert guidecheck(command, "new", "own", "--out", "own").code == 0
    assert Path("own/results.jsonl").is_symlink() and len(records.read(Path("own/today.jsonl"))) == 2


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: Path(path).write_text("{'theirs': 1}")])
def test_a_merge_replaces_nothing_but_results(guidecheck, make):
    folder_with("new", "json")
    os.mkdir("out")
    make("out/results.jsonl")
    before = os.stat("out/results.jsonl")
    assert guidecheck("merge", "new", "--out", "out").code == 2
    assert os.path.samestat(before, os.stat("out/results.jsonl"))


def test_a_log_stays_while_a_copy_of_older_results_names_it(guidecheck):
    folder_with("own", "regex")
    shutil.copy("own/results.jsonl", "own/before.jsonl")
    Store(Path("new")).add(replace(ONE, date="2026-02-01T00:00:00Z"), "another log")
    assert guidecheck("merge", "new", "--out", "own").code == 0
    assert Path("own", records.read(Path("own/before.jsonl"))[0].log).exists()


def test_the_headline_keeps_a_readmes_link_line_ends_and_escapes(guidecheck):
    folder_with("own", "regex")
    Path("real.md").write_bytes(b"\x1b[1m\r\n<!-- headline:start -->\r\n<!-- headline:end -->\r\n")
    Path("README.md").symlink_to("real.md")
    assert guidecheck("report", "--out", "own", "--readme", "README.md").code == 0
    held = Path("real.md").read_bytes()
    assert held.startswith(b"\x1b[1m\r\n") and b"0.35.0" in held and held.count(b"\n") == held.count(b"\r\n")
