"""The canary path, against labs whose workers are wrong on purpose."""

import json
from contextlib import contextmanager
from random import Random

import pytest

from guidecheck.agent.client import Reply, Setup, Verdict
from guidecheck.hardware import Device, mask_kernel, probe

from ..live.fakes import Model, completion, guided

H100 = Device("cuda", "sm90", 0, "H100", driver="580.65")
OPEN_ANSWERS = {"[0-9]{3}": "123-ab", "'red'": "red", "item": "((a))"}


def sampled(body):
    if body["temperature"]:
        return next((completion(text) for part, text in OPEN_ANSWERS.items() if part in str(guided(body)[2])), None)


class FakeLab:
    """``start(setup)`` may fail a start, and ``shuffle(bodies, setup)`` may give requests the wrong masks."""

    def __init__(self, archs=("sm90",), start=None, shuffle=None, field="structured_outputs", **behaviour):
        self.model = Model(**{"fields": (field,), "intercept": sampled, **behaviour})
        self.archs, self.start, self.shuffle, self.field = list(archs), start, shuffle, field
        self.setups, self.batches = [], []

    def verdict(self, op, timeout, **arguments):
        return Verdict("pass", data={"gpu_archs": self.archs})

    def call(self, op, timeout, **arguments):
        return {self.field: "a"}

    @contextmanager
    def serve(self, setup):
        self.setups.append(setup)
        yield (self.start and self.start(setup)) or Verdict("pass")

    def request(self, path, body, timeout):
        status, payload = self.model.answer(body)
        return Reply(
            status, json.dumps(payload), [], True, None if status == 200 else Verdict(payload, "no", log="log")
        )

    def together(self, requests, timeout):
        bodies = [body for _, body in requests]
        self.batches.append(bodies)
        return [
            self.request("", body, timeout) for body in (self.shuffle or (lambda *_: bodies))(bodies, self.setups[-1])
        ]


def run(lab, devices=(H100,)):
    return {(name, variant): found for name, variant, found in probe(lab, Setup("V1", "auto"), devices, Random(1))}


def failures(found):
    return {key: verdict.outcome for key, verdict in found.items() if verdict.outcome != "pass"}


@pytest.mark.parametrize("field", ["structured_outputs", "guided"])
def test_a_sound_worker_on_two_devices(field):
    lab = FakeLab(["sm90", "sm90"], field=field)
    found = run(lab, [H100, H100])
    assert (len(found), failures(found)) == (14, {})
    assert found["cfg", "lark/chat"].data["device"] == "H100"
    assert all(setup.hardware for setup in lab.setups)
    assert [setup.flags[:1] for setup in lab.setups] == [(), ("--enable-chunked-prefill",), ("--tensor-parallel-size",)]
    assert {guided(body) and guided(body)[1] for body in lab.batches[0]} == {
        None,
        "regex",
        "json",
        "choice",
        "gbnf",
        "lark",
    }
    assert min(len(body["prompt"].split()) for body in lab.batches[1]) > 2 * 64


def test_one_device_does_not_pass_tensor_parallel():
    assert failures(run(FakeLab())) == {("serving", "tensor-parallel"): "not-run"}


def test_a_mask_that_is_never_applied():
    found = failures(run(FakeLab(fields=())))
    assert (found["regex", "chat"], found["cfg", "gbnf/completions"]) == ("ignored", "ignored")
    assert found["serving", "concurrent"] == found["serving", "chunked-prefill"] == "inconclusive"


def test_a_leak_that_only_sampling_shows():
    def loose(body):
        return completion("123-az") if body["temperature"] and guided(body)[1] == "regex" else sampled(body)

    found = run(FakeLab(intercept=loose))["regex", "chat"]
    assert (found.outcome, found.data["counterexample"]) == ("leaks", "123-az")


def test_masks_on_the_wrong_rows_only_under_chunked_prefill():
    lab = FakeLab(shuffle=lambda bodies, setup: bodies[2:] + bodies[:2] if setup.flags else bodies)
    found = run(lab)
    assert found["serving", "concurrent"].outcome == "pass"
    assert found["serving", "chunked-prefill"].outcome in ("ignored", "leaks")


def test_a_mask_that_spills_onto_an_unconstrained_request():
    found = run(FakeLab(shuffle=lambda bodies, setup: [bodies[1], *bodies[1:]]))
    assert found["serving", "concurrent"].outcome == "too-strict"


def test_a_kind_that_fails_alone_is_kept_out_of_batches():
    lab = FakeLab(intercept=lambda body: (0, "crash") if guided(body) and guided(body)[1] == "lark" else sampled(body))
    found = run(lab)
    assert (found["cfg", "lark/chat"].outcome, found["cfg", "lark/chat"].log) == ("crash", "log")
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
    lab = FakeLab(["sm90"] * 2, start=lambda setup: flag in setup.flags and Verdict("broken", "it exited", log=log))
    assert failures(run(lab, [H100, H100])) == {("serving", variant): outcome}


@pytest.mark.parametrize("seen", [[], ["sm80"], ["sm90", "sm90"]])
def test_nothing_is_recorded_for_a_device_that_the_cell_does_not_have(seen):
    lab = FakeLab(seen)
    assert (failures(run(lab)), lab.setups) == ({("serve", None): "harness-error"}, [])
    assert mask_kernel(lab, [H100]).outcome == "harness-error"


def test_a_gpu_without_bfloat16_gets_half():
    lab = FakeLab(["sm75"])
    run(lab, [Device("cuda", "sm75", 0)])
    assert {setup.flags[:2] for setup in lab.setups} == {("--dtype", "half")}
