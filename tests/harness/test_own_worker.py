"""The parts of steering a release's own worker that need no vLLM."""

import json
from pathlib import Path

import numpy as np
import pytest

from guidecheck import records
from guidecheck.agent import blame, serve
from guidecheck.agent.protocol import Order, Process
from guidecheck.checks import own_worker
from guidecheck.deployment import Setup, Worker
from guidecheck.errors import HarnessError, UsageError
from guidecheck.install import models
from probes.exchange import Exchange
from probes.own.rows import Inputs, Rows
from probes.standin.picker import TokenPicker
from probes.standin.vocabulary import Vocabulary

from ..fake_cell import HANG, FakeCell, exact

TEXTS = [*(bytes([byte]) for byte in range(128)), b"ab", b"abc", b"bc"]
VOCABULARY = Vocabulary(dict(enumerate(TEXTS)), len(TEXTS))
WIDTH = len(TEXTS) + 9
EMULATED = Setup("V1", "auto", worker=Worker.EMULATED)


def picker(exchange, **order):
    name = exchange.place({"mode": "steer", **order})
    return name, TokenPicker(VOCABULARY, exchange, exchange.prompt(name).encode(), "")


@pytest.mark.parametrize("order", [{}, {"shortest": True}, {"decoys": True}, {"mode": "wander", "seed": 1}])
def test_the_best_logit_under_any_mask_is_the_stand_ins_choice(tmp_path, order):
    rng = np.random.default_rng(0)
    for share in (0.02, 0.3, 0.9) * 10:
        (_, own), output = picker(Exchange(tmp_path), text="abcab", **order), []
        while len(output) < 8 and not own.is_done(output):
            mask = np.where((rng.random(WIDTH) < share) | (np.arange(WIDTH) == 72), 0, -np.inf)
            best = (own.logits(output, WIDTH) + mask).argmax()
            output.append(own.choose(output, mask))
            assert best == output[-1]


def test_rows_follow_the_drafts_and_count_what_became_of_them(tmp_path):
    exchange = Exchange(tmp_path)
    name, own = picker(exchange, text="xyz")
    start, x, y = len(own.prompt), ord("x"), ord("y")
    fed = {"r": dict(enumerate(own.prompt))}
    rows = Rows(Inputs(["r"], [0, 3], [x, y, ord("!")], range(start, start + 3), [0, 1, 2]), {"r": own}, fed)
    assert rows.logits(WIDTH).argmax(1)[:2].tolist() == [y, ord("z")]
    assert rows.observe("r", [y, ord("z")]) == [x, y, ord("z")]
    assert exchange.collect(name) == {"accepted": 1, "rejected": 1}


@pytest.mark.parametrize("way", ["async", "chunked-prefill", "preemption", "wide-logits"])
def test_a_case_whose_event_never_happened_does_not_pass(way):
    with serve(FakeCell({"auto": exact}).agent, EMULATED) as server:
        verdict = own_worker.WAYS[way].cases["mixed-batches"](server)
    assert verdict.outcome == "inconclusive" and verdict.detail.startswith("no constrained request")


def test_a_hang_under_emulation_is_never_vllms():
    with serve(FakeCell({"auto": HANG}).agent, EMULATED) as server, pytest.raises(HarnessError, match="emulation"):
        own_worker.WAYS["sync"].cases["mixed-batches"](server)


@pytest.mark.parametrize(
    ("worker", "outcome"),
    [("standin", "broken"), ("model", "broken"), ("emulated", "harness-error"), ("own", "harness-error")],
)
def test_a_steered_worker_that_does_not_start_is_never_blamed(worker, outcome):
    log = 'File "/x/vllm/v1/worker/gpu_worker.py", line 1\nValueError: no\n'
    assert blame.start_failure("it ended", log, Worker(worker)).outcome == outcome


def test_a_gpus_lack_of_memory_is_the_hosts_fault():
    process = Process(ended="exited", log="torch.OutOfMemoryError: CUDA out of memory")
    with pytest.raises(HarnessError, match="the host"):
        blame.check_harness(process, Worker.OWN)


@pytest.mark.parametrize(("worker", "hint"), [("standin", ""), ("emulated", "\nabcd~f\n")])
def test_the_releases_own_proposer_gets_the_answer_with_one_fault(worker, hint):
    setup = Setup("V1", "auto", ("--speculative-config", "{}"), worker=Worker(worker))
    with serve(FakeCell({"auto": exact}).agent, setup) as server:
        assert server.hint(Order(text="é</think>abcdef", lead=10)) == hint


@pytest.fixture
def model(tmp_path):
    vocabulary = {piece: token for token, piece in enumerate(["a", "b", "c", "ab", "bc", "abc"])}
    tokenizer = {"added_tokens": [], "model": {"vocab": vocabulary, "merges": ["a b", ["b", "c"], "ab c"]}}
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    (tmp_path / "config.json").write_text(json.dumps({"vocab_size": 6}))
    return tmp_path


def test_a_cut_vocabulary_keeps_the_merges_that_it_can_make(model):
    folder = models.fetch(f"{model}:4", weights=False)
    tokenizer, config = (json.loads((folder / name).read_text()) for name in ("tokenizer.json", "config.json"))
    assert tokenizer["model"] == {"vocab": {"a": 0, "b": 1, "c": 2, "ab": 3}, "merges": ["a b"]}
    assert (config["vocab_size"], models.label(f"{model}:4")) == (4, f"folder {model.name}:4")


@pytest.mark.parametrize(("size", "weights", "said"), [(2, False, "lack 'c'"), (4, True, "has no weights")])
def test_a_cut_that_cannot_serve_is_refused(model, size, weights, said):
    with pytest.raises(UsageError, match=said):
        models.fetch(f"{model}:{size}", weights=weights)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--probe", "worker"], "Add --worker own"),
        (["--worker", "own", "--probe", "sample"], "needs a real model"),
        (["--worker", "standin", "--require", "hardware"], "uses no GPU"),
        (["--worker", "gpu"], "'gpu'"),
    ],
)
def test_bad_usage(guidecheck, arguments, said):
    done = guidecheck("run", "--runner", "venv", *arguments)
    assert done.code == 2 and said in done.err


def test_a_release_whose_worker_cannot_be_steered_gets_no_verdict(guidecheck, pretend):
    done = guidecheck("run", "--python", pretend / "env/bin/python", "--model", pretend / "model", "--worker", "own")
    assert "serve not-run: this release's own V0 worker cannot be steered" in done.err
    assert [it.outcome for it in records.read(Path("reports")) if it.evidence == "emulated"] == ["not-run"]
