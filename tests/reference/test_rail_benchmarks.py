"""The benchmark judges and compares what it says it does."""

import json

import pytest

import guiderail
from benchmarks import corpus, engines, requests, summary, worker

from .helpers import BYTES


@pytest.fixture
def engine(monkeypatch):
    monkeypatch.setattr(guiderail.Vocabulary, "from_tokenizer", lambda tokenizer: BYTES)
    return engines.Guiderail(None)


def measure(engine, case):
    return worker.measure(engine, case, [(list(text.encode()), valid) for text, valid in case.texts], 256)


def test_the_default_corpus_is_labelled_as_guiderail_finds_it(engine):
    assert {measure(engine, case).outcome for case in corpus.load(corpus.DEFAULT)} == {"exact"}


@pytest.mark.parametrize(
    ("pattern", "outcome", "timed"),
    [("ab", "exact", 2), ("ab?", "leaks", 2), ("abc", "too-strict", 2), ("(", "refused", 0)],
)
def test_outcomes(engine, pattern, outcome, timed):
    result = measure(engine, corpus.Case("x", "regex", pattern, (("a", False), ("ab", True))))
    assert (result.outcome, len(result.masks)) == (outcome, timed)


@pytest.mark.parametrize("kind", requests.KINDS)
def test_each_new_request_takes_its_answer_and_differs_by_seed(engine, kind):
    cases = [requests.request(kind, scale, seed) for scale in requests.SCALES for seed in range(2)]
    assert len({case.source for case in cases}) == len(cases)
    assert {measure(engine, case).outcome for case in cases} == {"exact"}


def test_the_whole_cost_counts_only_if_every_mask_allows_the_answer(engine):
    results = [
        worker.whole_cost(engine, corpus.Case("x", "regex", each, ()), list(b"ab")) for each in ("abc", "ac", "(")
    ]
    assert [(result.outcome, result.whole > 0) for result in results] == [
        ("exact", True),
        ("too-strict", False),
        ("refused", False),
    ]


def test_engines_are_compared_only_where_both_are_exact():
    ours = {0: worker.Result("exact", 10**6, [1000]), 1: worker.Result("exact", 10**6, [9000])}
    theirs = {0: worker.Result("exact", 10**6, [2000]), 1: worker.Result("timeout")}
    pair = summary.summarise({"guiderail": ours, "xgrammar": theirs})["versus"]["xgrammar"]
    assert (pair["cases"], pair["guiderail"]["mask_us"]["mean"], pair["peer"]["mask_us"]["mean"]) == (1, 1, 2)


def test_a_maskbench_folder_is_a_corpus(tmp_path):
    (tmp_path / "one.json").write_text(json.dumps({"schema": {}, "tests": [{"data": "é", "valid": True}]}))
    assert corpus.load(tmp_path) == [corpus.Case("one", "schema", "{}", (('"é"', True),))]
    (tmp_path / "two.json").write_text("{}")
    with pytest.raises(ValueError, match="two: expected one of"):
        corpus.load(tmp_path)


def test_no_corpus_replaces_another_of_the_same_stem(tmp_path):
    path = tmp_path / "grammars.jsonl"
    path.write_text(json.dumps({"grammar": 'start: "a"', "text": "a"}))
    assert list(corpus.labelled([corpus.GRAMMARS, path, corpus.DEFAULT])) == ["grammars", "grammars.jsonl", "corpus"]
    with pytest.raises(ValueError, match="the same name"):
        corpus.labelled([path, path])


def test_figures_are_added_only_to_those_of_the_same_machine_and_versions():
    new = {"format": 1, "date": "2", "machine": "m", "python": "3", "versions": {"numba": "1"}, "caps": {"seconds": 5}}
    new |= {"runs": [], "scaling": {}}
    old = new | {"date": "1", "versions": {"numba": "1", "xgrammar": "2"}, "caps": {"seconds": 9}, "runs": [{}]}
    assert summary.continued(old, new) == old | {"date": "2"}
    for other, named in (
        (old | {"machine": "n"}, "machine"),
        (old | {"versions": {"numba": "0"}}, "numba"),
        ([], "file"),
    ):
        with pytest.raises(ValueError, match=named):
            summary.continued(other, new)
