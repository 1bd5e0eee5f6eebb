"""What a server gets within `--budget` and `--corpus-minutes`, on a clock that only the requests move."""

from types import SimpleNamespace

import pytest

from guidecheck.constraints import corpus
from guidecheck.constraints.fields import Family
from guidecheck.deployment import Setup
from guidecheck.run import batches, budget, progress, recorder
from guidecheck.run.backend_run import BackendRun
from guidecheck.run.plan import Plan
from guidecheck.run.progress import Progress
from guidecheck.run.recorder import Recorder
from guidecheck.store import Store
from tests.made_records import built

from ..fake_cell import IGNORE, FakeCell
from ..live.fakes import guided

DEFAULT, OTHER = Setup("V1", "auto"), Setup("V1", "outlines")
CORE = sum(case.core for case in corpus.load())
HEAVY = [case.constraint.value for case in corpus.load() if case.heavy]


def cell(seconds):
    """Each case takes one guided request here, since the first one shows that the constraint is ignored."""
    return FakeCell({"auto": IGNORE, "outlines": IGNORE}, seconds=lambda body: seconds(*guided(body)[1:]))


def slow(kind, seconds, others=0):
    return cell(lambda used, _: seconds if used == kind else others)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("GUIDECHECK_CACHE", str(tmp_path / "cache"))

    def serve(fake, setup=OTHER, again=False, install="one", probes=("cfg", "conformance"), **options):
        for module in (batches, budget, recorder):
            monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: fake.now))
        blank = built(vllm="0.8.2", vendor="cuda", probe="", outcome="not-run", evidence="served")
        writer = Recorder(Store(tmp_path / "out"), Progress(), blank, again).within(install)
        plan = Plan(probes=probes, **options)
        BackendRun(writer, setup, [DEFAULT, OTHER], Family.STRUCTURED_OUTPUTS, plan).run(lambda: fake.agent)
        stored, seen = (
            {item.variant or item.probe: item for item in found if item.probe in ("cfg", "conformance")}
            for found in (writer.store.all(), writer.seen.values())
        )
        return SimpleNamespace(stored=stored, seen=seen, corpus=stored["conformance"])

    return serve


def test_a_quick_server_gets_the_whole_corpus_only_when_asked(run):
    assert run(slow(None, 0)).corpus.data["scope"] == "core"
    assert run(slow(None, 0, 0.5), corpus_minutes=5).corpus.data["scope"] == "full"


@pytest.mark.parametrize("grammar, others", [(2, 2), (19, 0.1)])
def test_a_slow_server_keeps_to_the_core_even_if_only_its_grammars_are_slow(run, grammar, others):
    record = run(slow("lark", grammar, others), corpus_minutes=5).corpus
    assert (record.data["scope"], len(record.cases)) == ("core", CORE)


def test_a_slow_first_request_does_not_cost_a_server_its_corpus(run):
    costs = iter([19])
    record = run(cell(lambda *_: next(costs, 0.5)), probes=["conformance"], corpus_minutes=5).corpus
    assert record.data["scope"] == "full"


def test_running_again_counts_the_time_afresh(run):
    first, second = (run(slow(None, 0, 1), again=again, full=True).corpus for again in (False, True))
    assert (first.data["seconds"], second.data["seconds"], second.data["scope"]) == (278, 278, "full")


def test_a_corpus_that_overruns_is_stopped_and_stays_so_until_it_gets_more_time(run):
    fake = cell(lambda _, constraint: 19 if constraint in HEAVY else 0.1)
    record = run(fake, corpus_minutes=2).corpus
    assert record.data["scope"] == "partial"
    assert 120 < record.data["seconds"] <= 140
    assert (run(fake, corpus_minutes=2).corpus, len(fake.started)) == (record, 1)
    assert run(fake, full=True).corpus.data["scope"] == "full"


def outcomes(found):
    return {name: item.outcome for name, item in found.items() if name != "conformance"}


def test_a_grammar_over_the_budget_is_not_run_and_spares_the_others_in_its_notation(run):
    fake = slow("lark", 1000)
    found = run(fake, probes=()).stored
    assert outcomes(found) == {
        "lark/completions": "not-run", "lark/chat": "not-run", "lark-imports/completions": "not-run",
        "gbnf/completions": "ignored", "gbnf/chat": "ignored",
    }  # fmt: skip
    assert "budget of 15 s; --full runs it" in found["lark/chat"].detail
    assert fake.now == 15


def test_what_was_cut_is_not_tried_again_until_it_is_asked_for(run):
    fake = slow("lark", 1000)
    run(fake, probes=())
    starts = len(fake.started)
    assert (run(fake, probes=()).seen["lark/chat"].outcome, len(fake.started)) == ("not-run", starts)
    assert run(fake, probes=["cfg"]).stored["lark/chat"].outcome == "timeout"


def test_the_default_servers_plain_grammars_have_no_budget(run):
    found = outcomes(run(slow("lark", 40), DEFAULT, probes=()).stored)
    assert (found["lark/chat"], found["lark-imports/completions"]) == ("ignored", "not-run")


def test_a_server_that_is_slow_at_everything_is_left_after_two_budgets(run):
    fake = slow(None, 0, 8)
    found = run(fake, probes=())
    assert fake.now == 30
    assert {case["outcome"] for case in found.corpus.cases.values()} == {"not-run"}
    assert "this server's probes take more than the budget of 30 s" in found.stored["gbnf/chat"].detail


def test_a_case_over_the_budget_is_never_a_timeout(run):
    record = run(slow("json", 17), probes=()).corpus
    assert {case["outcome"] for name, case in record.cases.items() if name.startswith("json-")} == {"not-run"}
    assert record.outcome != "timeout"


def test_a_narrow_run_on_another_install_keeps_every_earlier_result(run):
    wide = run(slow(None, 0), probes=["cfg", "conformance"], full=True)
    fake = cell(lambda kind, _: 1000 if kind in ("lark", "json") else 0)
    narrow = run(fake, install="two", probes=())
    assert (narrow.corpus.cases, narrow.corpus.data["scope"]) == (wide.corpus.cases, "full")
    assert narrow.stored["lark/chat"] == wide.stored["lark/chat"]
    assert (narrow.seen["lark/chat"].outcome, len(narrow.seen["conformance"].cases)) == ("not-run", CORE)
    starts = len(fake.started)
    run(fake, install="two", probes=())
    assert len(fake.started) == starts


def test_the_time_left_follows_the_pace_of_the_servers(monkeypatch, capsys):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(progress, "time", clock)
    shown = Progress()
    shown.begin_cell(0, 2)
    for number, now in ((1, 200), (2, 260)):
        assert shown.standing == "cell 1 of 2"
        clock.monotonic = lambda now=now: now
        shown.end_server(number, 4)
    with shown.step("serve", long=True):
        assert capsys.readouterr().err == "serve ... (cell 1 of 2, about 6 min left at this pace)\n"
