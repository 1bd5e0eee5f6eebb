"""A real release's own worker, emulated: whole, and with one line of it broken on purpose."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from guidecheck import axes, records
from guidecheck.agent import serve
from guidecheck.checks.own_worker import WAYS
from guidecheck.deployment import Setup, Worker
from guidecheck.install import models
from guidecheck.install.candidates import candidates
from guidecheck.install.opening import Options, open_agent, release_target
from guidecheck.install.runners.venv import VenvRunner
from guidecheck.install.target import Target
from guidecheck.records.calibration import pairs

pytestmark = pytest.mark.real
AXES = axes.load()
SMALL = models.small(AXES.model)
KERNEL, SCHEDULER = "v1/worker/gpu/structured_outputs.py", "v1/core/sched/scheduler.py"
MASKED = "req.use_structured_output and not req.is_prefill_chunk"
LAST_CHUNK = "16 < req.num_prompt_tokens == req.num_computed_tokens"
SAMPLER, SCALED = "v1/worker/gpu/sample/gumbel.py", "= logits / temperature\n    tl.store"


@pytest.fixture
def broken(tmp_path):
    """Makes an interpreter whose packages are links to the release's, but for one changed file."""

    def make(file, old, new):
        runner = VenvRunner()
        python = Path(runner.install(next(candidates(release_target(AXES, "0.36.0"), AXES, runner)).recipe).location)
        subprocess.run([python, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
        real, own = (next(root.glob("lib/*/site-packages")) for root in (python.parents[1], tmp_path / "env"))
        shutil.copytree(real / "vllm", own / "vllm", copy_function=os.symlink)
        for path in (path for path in real.iterdir() if path.name != "vllm"):
            (own / path.name).symlink_to(path)
        source = (own / "vllm" / file).read_text()
        assert source.count(old) == 1
        (own / "vllm" / file).unlink()
        (own / "vllm" / file).write_text(source.replace(old, new))
        return str(tmp_path / "env/bin/python")

    return make


def test_the_short_list_passes_and_names_the_kernel(guidecheck):
    done = guidecheck("run", "--select", "0.36.0", "--runner", "venv", "--device", "none", "--worker", "own")
    found = [it for it in records.read(Path("reports")) if it.evidence == "emulated" and it.probe != "serve"]
    assert done.code == 0
    assert {it.probe for it in found} == {"regex", "json", "cfg", "choice", "speculation", "worker"}
    assert {(it.outcome, it.data["mask_by"]) for it in found} == {("pass", "vllm._apply_grammar_bitmask_kernel")}
    assert {it.variant for it in found if it.probe == "worker"} == set(WAYS)


def test_a_broken_mask_kernel_passes_on_the_stand_in_and_fails_here(guidecheck, broken):
    python = broken(KERNEL, ">> (tl.arange(0, 32)[None, :])", ">> (31 - tl.arange(0, 32)[None, :])")
    for worker in ("standin", "own"):
        guidecheck(
            "run", "--python", python, "--worker", worker, "--model", SMALL, "--probe", "regex", "--backend", "auto"
        )
    found = [(it.stand_in, it.own.is_fault) for it in pairs(records.read(Path("reports")))]
    assert found == [("pass", True)] * 2


@pytest.mark.parametrize(
    ("way", "case", "file", "old", "new"),
    [
        ("async", "mixed-batches", KERNEL, "req_id_to_idx[req_id] *", "grammar_req_ids.index(req_id) *"),
        ("sync", "sampling", SAMPLER, SCALED, SCALED.replace("logits /", "tl.maximum(logits, -99.0) /")),
        ("wide-logits", "mixed-batches", KERNEL, 'triton.cdiv(vocab_size, meta["BLOCK_SIZE"])', "1"),
        ("preemption", "mixed-batches", SCHEDULER, MASKED, f"{MASKED} and not req.num_preemptions"),
        ("chunked-prefill", "mixed-batches", SCHEDULER, MASKED, f"{MASKED} and not ({LAST_CHUNK})"),
    ],
)  # fmt: skip
def test_each_case_fails_where_its_part_is_broken(broken, way, case, file, old, new):
    with open_agent(Target(None, python=broken(file, old, new)), Options(AXES).emulating()) as opened:
        setup = Setup("V1", "auto", WAYS[way].setup.words(), worker=Worker.EMULATED)
        with serve(opened.agent, setup, padding=WAYS[way].padding) as server:
            assert server.started.passed
            assert WAYS[way].cases[case](server).outcome.is_fault


def test_try_gives_the_same_verdicts_on_both_workers(guidecheck):
    files = {"unique.json": {"type": "array", "items": {"enum": [1, 2]}, "uniqueItems": True}, "id.regex": "[0-9]{3}"}
    common = ("try", *files, "--runner", "venv", "--backend", "xgrammar", "--json", "--again", "--worker")
    served, own = (guidecheck(*common, worker, files=files).json["results"] for worker in ("standin", "own"))
    assert [it["outcome"] for it in own] == [it["outcome"] for it in served] == ["refused", "pass"]
    assert (served[1]["evidence"], own[1]["evidence"]) == ("served", "emulated")
    assert own[1]["mask_by"] == "vllm._apply_grammar_bitmask_kernel"
