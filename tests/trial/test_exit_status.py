"""A run is green only if every constraint was judged."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from guidecheck.constraints import Constraint, Kind, Verdict
from guidecheck.outcomes import NO_VERDICT, Outcome
from guidecheck.trial import render
from guidecheck.trial.results import Row
from guidecheck.trial.subject import Subject
from guidecheck.trial.summary import Summary

from ..fake_cell import FakeCell, exact
from .test_command import ORDER, run  # noqa: F401


def row(name, outcome, kind=Kind.JSON, **fields):
    return Row(Subject(name, kind and Constraint(kind, {})), Verdict(Outcome(outcome)), **fields)


def errors(summary):
    return int(ElementTree.fromstring(render.as_junit(summary)).get("errors"))


UNJUDGED = [
    *(row("b", outcome) for outcome in NO_VERDICT),
    row("b", "absent"),
    row("b", "absent", Kind.TOOLS, started=False),
    row("b", "broken", started=False),
]


@pytest.mark.parametrize("other", UNJUDGED)
def test_a_pass_does_not_carry_what_was_not_judged(other):
    summary = Summary([[row("a", "pass"), other]])
    assert (summary.exit_code, summary.shortfall, errors(summary)) == (2, "not every constraint was judged: b", 1)
    assert Summary([[row("a", "leaks"), other]]).exit_code == 1


@pytest.mark.parametrize("outcome", NO_VERDICT)
@pytest.mark.parametrize("order", [1, -1])
def test_nor_does_it_on_either_side_of_an_upgrade(outcome, order):
    releases = [[row("a", "pass"), row("b", "pass")], [row("a", "pass"), row("b", outcome)]]
    assert Summary(releases[::order]).exit_code == 2


def test_what_asks_nothing_is_counted_in_one_line():
    rows = [row("a", "pass"), row("b", "not-run", None), row("c", "absent", Kind.TOOLS)]
    summary = Summary([rows], skipped=["d"], idle_flags=["-tp"])
    assert (summary.exit_code, errors(summary)) == (0, 0)
    *_, last = lines = render.text(summary)
    assert [part.rpartition(": ")[2] for part in last.split("; ")] == ["d", "b", "c", "-tp"]
    assert not any(line.endswith((" b", " c")) for line in lines[:-1])


def test_a_cached_pass_does_not_hide_a_server_that_no_longer_starts(run):  # noqa: F811
    assert run(FakeCell({"auto": exact}))[0] == 0
    Path("b.json").write_text(json.dumps({**ORDER, "required": []}))
    code, results = run(FakeCell({"auto": exact}, no_start=lambda flags: "vllm: error: no"), "b.json", "--json")
    assert (code, [result["cached"] for result in results]) == (2, [True, False])
