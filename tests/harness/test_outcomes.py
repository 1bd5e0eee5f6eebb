"""Each way that a server can be broken must get its own outcome, and must not cost the next case its verdict."""

import pytest

from guidecheck.agent.client import Setup
from guidecheck.errors import HarnessError

CASE = {"kind": "choice", "constraint": ["on", "off", "é"], "valid": ["on", "off", "é"], "invalid": ["o", "oof"]}
DEADLY = {"kind": "choice", "constraint": ["boom"], "valid": ["boom"]}


def judged(lab, fault, case=CASE, **options):
    with lab.serve(Setup("V0", fault)) as started:
        assert started.outcome == "pass", started
        return lab.judge(case, **options)


@pytest.mark.parametrize("endpoint", ["completions", "chat"])
def test_a_sound_server_passes(lab, endpoint):
    verdict = judged(lab, "sound", endpoint=endpoint)
    assert (verdict.outcome, verdict.data["field"]) == ("pass", "guided_choice")


@pytest.mark.parametrize(
    ("fault", "outcome", "counterexample", "words"),
    [
        ("ignore", "ignored", "o", "no constraint"),
        ("leak", "leaks", "oof", "got through"),
        ("strict", "too-strict", "off", "blocked after 'o'"),
        ("no-stop", "too-strict", "on", "cannot stop"),
    ],
)
def test_wrong_masks(lab, fault, outcome, counterexample, words):
    verdict = judged(lab, fault)
    assert (verdict.outcome, verdict.data["counterexample"]) == (outcome, counterexample)
    assert words in verdict.detail


def test_a_leak_that_only_short_tokens_reach(lab):
    assert judged(lab, "short-leak", {**CASE, "invalid": ["of!"]}).data["counterexample"] == "of!"


def test_output_that_left_its_target_is_judged_too(lab):
    verdict = judged(lab, "stray", {**CASE, "invalid": ["ofx"]})
    assert (verdict.outcome, verdict.data["counterexample"]) == ("leaks", "of")


@pytest.mark.parametrize("part", ["valid", "invalid"])
def test_a_string_that_the_vocabulary_cannot_write_proves_nothing(lab, part):
    assert judged(lab, "sound", {**CASE, part: ["~"]}).outcome == "inconclusive"


def test_a_string_that_dialects_differ_on_is_no_fault(lab):
    assert judged(lab, "sound", {**CASE, "unsure": ["ON"]}).outcome == "inconclusive"


@pytest.mark.parametrize(
    ("fault", "outcome", "words"),
    [
        ("refuse", "refused", "not for us"),
        ("give-up", "timeout", "timed out"),
        ("give-up-in-log", "timeout", "timed out"),
        ("needs-compiler", "refused", "ran uncompiled"),
        ("five-hundred", "error", "HTTP 500"),
        ("garbage", "error", "HTTP 200"),
        ("stream-error", "error", "late"),
        ("exit-zero", "crash", "exited with status 0"),
        ("segfault", "crash", "SIGSEGV"),
        ("wedge", "crash", "stopped serving"),
        ("hang", "timeout", "no answer"),
        ("lost-request", "timeout", "never answered, though the server lives (KeyError: 1)"),
        ("dead-thread", "crash", "stopped serving: KeyError: 1"),
    ],
)
def test_failures_and_the_case_after_them(lab, fault, outcome, words):
    with lab.serve(Setup("V0", fault)):
        assert lab.judge({**CASE, "valid": ["boom"], "constraint": ["on"]}).outcome == "too-strict"
        verdict = lab.judge(DEADLY, timeout=1 if fault == "hang" else 30)
        assert verdict.outcome == outcome
        assert words in verdict.detail
        assert lab.judge(CASE).outcome == "pass"


@pytest.mark.parametrize(("fault", "words"), [("stand-in-fault", "the stand-in failed"), ("full-disk", "No space")])
def test_our_faults_are_never_verdicts(lab, fault, words):
    with pytest.raises(HarnessError, match=words):
        judged(lab, fault, DEADLY)


@pytest.mark.parametrize(
    ("setup", "outcome", "words"),
    [
        (Setup("V0", "no-start"), "broken", "a_missing_dependency"),
        (Setup("V0", "healthy-but-500"), "broken", "fails a plain request"),
        (Setup("V0", "needs-gpu"), "harness-error", "libcuda"),
        (Setup("V0", "sound", ("--no-such-flag",)), "refused", "--no-such-flag"),
        (Setup("V1", "sound"), "harness-error", "on V0"),
    ],
)
def test_servers_that_do_not_come_up(lab, setup, outcome, words):
    with lab.serve(setup) as started:
        assert started.outcome == outcome
        assert words in started.detail


@pytest.mark.parametrize(
    ("fault", "outcome"), [("refuse", "pass"), ("five-hundred", "error"), ("exit-zero", "crash"), ("ignore", "ignored")]
)
def test_malformed_constraints(lab, fault, outcome):
    with lab.serve(Setup("V0", fault)):
        assert lab.verdict("malformed", 120, case=DEADLY, seconds=30).outcome == outcome


@pytest.mark.parametrize(("fault", "outcome"), [("sound", {"on", "off", "é"}), ("leak", {"on", "off", "é", "oof"})])
def test_wandering_is_seeded_and_reaches_every_output(lab, fault, outcome):
    with lab.serve(Setup("V0", fault)):
        first, second = ([reply.texts[0] for reply in lab.wander(CASE, range(40))] for _ in range(2))
    assert first == second
    assert set(first) == outcome


@pytest.mark.parametrize(
    ("name", "outcome", "words"),
    [
        ("vllm.model_executor.guided_decoding.good_decoding", "pass", ""),
        ("vllm.model_executor.guided_decoding.segfault_decoding", "broken", "SIGSEGV"),
        ("xgrammar", "broken", "not installed"),
        ("llguidance", "absent", "does not bring"),
    ],
)
def test_imports(lab, name, outcome, words):
    assert name in lab.facts()["imports"]
    verdict = lab.verdict("try_import", 120, name=name)
    assert verdict.outcome == outcome
    assert words in verdict.detail


def test_an_environment_that_is_deleted_under_a_run_is_no_verdict(lab, pretend):
    marker = next(pretend.glob("env/lib/*/site-packages/vllm/__init__.py"))
    with lab.serve(Setup("V0", "five-hundred")):
        marker.unlink()
        try:
            with pytest.raises(HarnessError, match="deleted during the run"):
                lab.judge(DEADLY)
        finally:
            marker.touch()
