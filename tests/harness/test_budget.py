"""How much of the corpus a server gets within `--corpus-minutes`, on a clock that only the cases move."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from guidecheck.agent.client import Setup, Verdict
from guidecheck.constraints import corpus
from guidecheck.records import Record
from guidecheck.run import batches, recorder
from guidecheck.run.plan import Plan
from guidecheck.run.recorder import Progress, Recorder
from guidecheck.run.served import Served
from guidecheck.store import Store

SETUP = Setup("V0", "outlines")
CORE = sum(bool(case.get("core")) for case in corpus.load())


class TimedLab:
    def __init__(self, seconds):
        self.seconds, self.now, self.starts = seconds, 0, 0

    @contextmanager
    def serve(self, setup):
        self.starts += 1
        yield Verdict("pass")

    def judge(self, case, **_):
        self.now += self.seconds(case)
        return Verdict("pass")

    def call(self, *_, **__):
        return {}


@pytest.fixture
def run(tmp_path, monkeypatch):
    def conformance(lab, again=False, **options):
        for module in (batches, recorder):
            monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: lab.now))
        store = Store(tmp_path)
        blank = Record(vllm="0.8.2", vendor="cuda", probe="", outcome="not-run", evidence="served")
        plan = Plan(probes=["cfg", "conformance"], **options)
        Served(Recorder(store, Progress(), blank, again), SETUP, [SETUP], False, plan).run(lambda: lab)
        return next(record for record in store.all() if record.probe == "conformance")

    return conformance


def test_a_quick_server_gets_the_whole_corpus_only_when_asked(run):
    assert run(TimedLab(lambda case: 0)).data["scope"] == "core"
    assert run(TimedLab(lambda case: 0.5), corpus_minutes=5).data["scope"] == "full"


@pytest.mark.parametrize("seconds", [lambda case: 2, lambda case: 40 if case["kind"] == "lark" else 0.1])
def test_a_slow_server_keeps_to_the_core_even_if_only_its_grammars_are_slow(run, seconds):
    record = run(TimedLab(seconds), corpus_minutes=5)
    assert (record.data["scope"], len(record.cases)) == ("core", CORE)


def test_a_slow_first_request_does_not_cost_a_server_its_corpus(run):
    costs = iter([30])
    record = run(TimedLab(lambda case: next(costs, 0.5) if "id" in case else 0), corpus_minutes=5)
    assert record.data["scope"] == "full"


def test_running_again_counts_the_time_afresh(run):
    first, second = (run(TimedLab(lambda case: 1), again=again, corpus_minutes=5) for again in (False, True))
    assert (first.data["seconds"], second.data["seconds"], second.data["scope"]) == (278, 278, "full")


def test_a_corpus_that_overruns_is_stopped_and_stays_so_until_it_gets_more_time(run):
    lab = TimedLab(lambda case: 20 if case.get("heavy") else 0.1)
    record = run(lab, corpus_minutes=5)
    assert record.data["scope"] == "partial"
    assert 300 < record.data["seconds"] <= 320
    assert (run(lab, corpus_minutes=5), lab.starts) == (record, 1)
    assert run(lab, full=True).data["scope"] == "full"
