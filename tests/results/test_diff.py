"""guidecheck diff."""

import json

import pytest

from ..report.samples import conformance, record, run, write


@pytest.fixture
def diff(tmp_path):
    return lambda old, new, *flags: run("diff", write(tmp_path / "old", old), write(tmp_path / "new", new), *flags)


@pytest.mark.parametrize(
    ("old", "new", "status", "heading"),
    [
        ("pass", "leaks", 1, "Regressions:"),
        ("pass", "absent", 1, "Regressions:"),
        ("refused", "crash", 1, "Regressions:"),
        ("too-strict", "leaks", 1, "Regressions:"),
        ("error", "ignored", 1, "Regressions:"),
        ("leaks", "pass", 0, "Fixes:"),
        ("crash", "refused", 0, "Other changes:"),
        ("pass", "pass", 0, "Verdicts compared: 1;"),
    ],
)
def test_kinds_of_change(diff, capsys, old, new, status, heading):
    assert diff([record(outcome=old)], [record(outcome=new)]) == status
    assert capsys.readouterr().out.startswith(heading)


@pytest.mark.parametrize("outcome", ["not-run", "harness-error", "inconclusive"])
def test_a_cell_without_a_verdict_is_no_regression(diff, capsys, outcome):
    other = record(probe="json")
    assert diff([record(), other, record(probe="cfg")], [record(outcome=outcome), other]) == 0
    assert "for want of a verdict: 2" in capsys.readouterr().out
    assert diff([record()], [record(outcome=outcome)]) == 2


@pytest.mark.parametrize("new", [[], [record(vllm="0.1")], [record(evidence="hardware")], [record(build="mine")]])
def test_nothing_to_compare(diff, capsys, new):
    assert diff([record()], new) == 2
    assert "nothing to compare" in capsys.readouterr().err


def test_a_case_that_regressed_is_found_though_the_record_failed_before(diff, capsys):
    old, new = conformance(["a"], {"b": "leaks"}), conformance(["b"], {"a": "leaks"})
    assert diff([old], [new], "--json") == 1
    found = json.loads(capsys.readouterr().out)["changes"]
    assert [(item["case"], item["kind"]) for item in found] == [("a", "regression"), ("b", "fix")]


def test_running_more_cases_is_no_regression(diff):
    assert diff([conformance(["a"])], [conformance(["a"], {"b": "leaks"})]) == 0


def test_markdown_keeps_details_as_text(diff, capsys):
    assert diff([record()], [record(outcome="crash", detail="<b>|\x1b[2J")], "--markdown") == 1
    assert "| pass | crash | &lt;b&gt;\\|" in capsys.readouterr().out


def test_a_release_that_the_earlier_results_lack_is_called_untested(diff, capsys):
    assert diff([record()], [record(vllm="0.99.0")]) == 2
    assert "Test it with `guidecheck run --select 0.99.0`" in capsys.readouterr().err
