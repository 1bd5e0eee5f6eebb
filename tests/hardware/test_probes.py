"""The canary path, against cells whose workers are wrong on purpose."""

import json
from random import Random

import pytest

from guidecheck.deployment import Setup
from guidecheck.hardware import Device, mask_kernel, probe

from ..fake_cell import FakeCell
from ..live.fakes import Model, completion, guided

H100 = Device("cuda", "sm90", 0, "H100", driver="580.65")
OPEN_ANSWERS = {"[0-9]{3}": "123-ab", "'red'": "red", "item": "((a))"}


def sampled(body):
    if body["temperature"]:
        return next((completion(text) for part, text in OPEN_ANSWERS.items() if part in str(guided(body)[2])), None)


class FakeGpu(FakeCell):
    """A model answers, and ``shuffle(bodies, flags)`` may give a batch's requests the wrong masks."""

    def __init__(self, archs=("sm90",), no_start=None, shuffle=None, field="structured_outputs", **behaviour):
        super().__init__({"auto": "the model"}, no_start=no_start, structured=field != "guided")
        self.model = Model(**{"fields": (field,), "intercept": sampled, **behaviour})
        self.archs, self.shuffle, self.batches = list(archs), shuffle, []

    def run(self, module, arguments, seconds, worker):
        said = {"outcome": "pass", "detail": "", "data": {"gpu_archs": self.archs}}
        return {"status": 0, "ended": "exited with status 0", "log": json.dumps(said)}

    def send(self, requests, orders, seconds, log_start):
        bodies = [request["body"] for request in requests]
        if len(bodies) > 1:
            self.batches.append(bodies)
            bodies = self.shuffle(bodies, self.started[-1]["flags"]) if self.shuffle else bodies
        replies = [
            {"status": status, "body": json.dumps(payload)} for status, payload in map(self.model.answer, bodies)
        ]
        self.log = "Fatal Python error" if any(reply["status"] == 0 for reply in replies) else self.log
        return {"replies": replies, "notes": {name: {} for name in orders}, "log_start": 0}


def run(cell, devices=(H100,)):
    return {
        (name, variant): found for name, variant, found in probe(cell.agent, Setup("V1", "auto"), devices, Random(1))
    }


def failures(found):
    return {key: verdict.outcome for key, verdict in found.items() if verdict.outcome != "pass"}


@pytest.mark.parametrize("field", ["structured_outputs", "guided"])
def test_a_sound_worker_on_two_devices(field):
    cell = FakeGpu(["sm90", "sm90"], field=field)
    found = run(cell, [H100, H100])
    assert (len(found), failures(found)) == (14, {})
    assert found["cfg", "lark/chat"].data["device"] == "H100"
    assert {setup["worker"] for setup in cell.started} == {"model"}
    assert [tuple(setup["flags"][:1]) for setup in cell.started] == [
        (),
        ("--enable-chunked-prefill",),
        ("--tensor-parallel-size",),
    ]
    assert {guided(body) and guided(body)[1] for body in cell.batches[0]} == {
        None,
        "regex",
        "json",
        "choice",
        "gbnf",
        "lark",
    }
    assert min(len(body["prompt"].split()) for body in cell.batches[1]) > 2 * 64


def test_one_device_does_not_pass_tensor_parallel():
    assert failures(run(FakeGpu())) == {("serving", "tensor-parallel"): "not-run"}


def test_a_mask_that_is_never_applied():
    found = failures(run(FakeGpu(fields=())))
    assert (found["regex", "chat"], found["cfg", "gbnf/completions"]) == ("ignored", "ignored")
    assert found["serving", "concurrent"] == found["serving", "chunked-prefill"] == "inconclusive"


def test_a_leak_that_only_sampling_shows():
    def loose(body):
        return completion("123-az") if body["temperature"] and guided(body)[1] == "regex" else sampled(body)

    found = run(FakeGpu(intercept=loose))["regex", "chat"]
    assert (found.outcome, found.counterexample) == ("leaks", "123-az")


def test_masks_on_the_wrong_rows_only_under_chunked_prefill():
    cell = FakeGpu(shuffle=lambda bodies, flags: bodies[2:] + bodies[:2] if flags else bodies)
    found = run(cell)
    assert found["serving", "concurrent"].outcome == "pass"
    assert found["serving", "chunked-prefill"].outcome in ("ignored", "leaks")


def test_a_mask_that_spills_onto_an_unconstrained_request():
    found = run(FakeGpu(shuffle=lambda bodies, flags: [bodies[1], *bodies[1:]]))
    assert found["serving", "concurrent"].outcome == "too-strict"


def test_a_kind_that_fails_alone_is_kept_out_of_batches():
    cell = FakeGpu(intercept=lambda body: (0, "crash") if guided(body) and guided(body)[1] == "lark" else sampled(body))
    found = run(cell)
    assert (found["cfg", "lark/chat"].outcome, found["cfg", "lark/chat"].log) == ("crash", "Fatal Python error")
    assert found["serving", "concurrent"].data["kinds"] == ["regex", "json", "choice", "gbnf"]


@pytest.mark.parametrize(
    ("flag", "log", "variant", "outcome"),
    [
        ("--enable-chunked-prefill", "unrecognized arguments: --enable-chunked-prefill", "chunked-prefill", "absent"),
        ("--enable-chunked-prefill", "mma -> mma layout conversion", "chunked-prefill", "broken"),
        ("--tensor-parallel-size", "9 must be divisible by tensor parallel size", "tensor-parallel", "not-run"),
        ("--tensor-parallel-size", "torch.OutOfMemoryError: CUDA out of memory.", "tensor-parallel", "harness-error"),
    ],
)  # fmt: skip
def test_who_is_blamed_for_a_server_that_does_not_start(flag, log, variant, outcome):
    cell = FakeGpu(["sm90"] * 2, no_start=lambda flags: log if flag in flags else None)
    assert failures(run(cell, [H100, H100])) == {("serving", variant): outcome}


@pytest.mark.parametrize("seen", [[], ["sm80"], ["sm90", "sm90"]])
def test_nothing_is_recorded_for_a_device_that_the_cell_does_not_have(seen):
    cell = FakeGpu(seen)
    assert (failures(run(cell)), cell.started) == ({("serve", None): "harness-error"}, [])
    assert mask_kernel(cell.agent, [H100]).outcome == "harness-error"


def test_a_gpu_without_bfloat16_gets_half():
    cell = FakeGpu(["sm75"])
    run(cell, [Device("cuda", "sm75", 0)])
    assert {tuple(setup["flags"][:2]) for setup in cell.started} == {("--dtype", "half")}
