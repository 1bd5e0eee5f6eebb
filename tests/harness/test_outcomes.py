"""Each way that a server can be broken must get its own outcome, and must not cost the next case its verdict."""

import pytest

from guidecheck.agent import OverBudget, serve
from guidecheck.checks.basic import malformed
from guidecheck.constraints import Case, Route
from guidecheck.deployment import Setup
from guidecheck.errors import HarnessError
from guidecheck.steering import Delivery, steer, wander


def case(**changes):
    usual = {"kind": "choice", "constraint": ["on", "off", "é"], "valid": ["on", "off", "é"], "invalid": ["o", "oof"]}
    return Case.from_dict(usual | changes)


CASE, DEADLY = case(), case(constraint=["boom"], valid=["boom"], invalid=[])


def judged(agent, fault, case=CASE, endpoint="completions"):
    with serve(agent, Setup("V0", fault)) as server:
        assert server.started.passed, server.started
        return steer(server, case, 30, Delivery(server.request(case.constraint, Route(endpoint))))


@pytest.mark.parametrize("endpoint", ["completions", "chat"])
def test_a_sound_server_passes(agent, endpoint):
    verdict = judged(agent, "sound", endpoint=endpoint)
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
def test_wrong_masks(agent, fault, outcome, counterexample, words):
    verdict = judged(agent, fault)
    assert (verdict.outcome, verdict.counterexample) == (outcome, counterexample)
    assert words in verdict.detail


def test_a_leak_that_only_short_tokens_reach(agent):
    assert judged(agent, "short-leak", case(invalid=["of!"])).counterexample == "of!"


def test_output_that_left_its_target_is_judged_too(agent):
    verdict = judged(agent, "stray", case(invalid=["ofx"]))
    assert (verdict.outcome, verdict.counterexample) == ("leaks", "of")


@pytest.mark.parametrize("part", ["valid", "invalid"])
def test_a_string_that_the_vocabulary_cannot_write_proves_nothing(agent, part):
    assert judged(agent, "sound", case(**{part: ["~"]})).outcome == "inconclusive"


def test_a_string_that_dialects_differ_on_is_no_fault(agent):
    assert judged(agent, "sound", case(unsure=["ON"])).outcome == "inconclusive"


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
def test_failures_and_the_case_after_them(agent, fault, outcome, words):
    with serve(agent, Setup("V0", fault)) as server:
        assert steer(server, case(valid=["boom"], constraint=["on"]), 30).outcome == "too-strict"
        verdict = steer(server, DEADLY, 1 if fault == "hang" else 30)
        assert verdict.outcome == outcome
        assert words in verdict.detail
        assert steer(server, CASE, 30).outcome == "pass"


@pytest.mark.parametrize(
    ("fault", "words"), [("stand-in-fault", "our side of the worker failed"), ("full-disk", "No space")]
)
def test_our_faults_are_never_verdicts(agent, fault, words):
    with pytest.raises(HarnessError, match=words):
        judged(agent, fault, DEADLY)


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
def test_servers_that_do_not_come_up(agent, setup, outcome, words):
    with serve(agent, setup) as server:
        assert server.started.outcome == outcome
        assert words in server.started.detail


@pytest.mark.parametrize(
    ("fault", "outcome"), [("refuse", "pass"), ("five-hundred", "error"), ("exit-zero", "crash"), ("ignore", "ignored")]
)
def test_malformed_constraints(agent, fault, outcome):
    with serve(agent, Setup("V0", fault)) as server:
        assert malformed(DEADLY.constraint, server).outcome == outcome


@pytest.mark.parametrize(("fault", "outcome"), [("sound", {"on", "off", "é"}), ("leak", {"on", "off", "é", "oof"})])
def test_wandering_is_seeded_and_reaches_every_output(agent, fault, outcome):
    with serve(agent, Setup("V0", fault)) as server:
        first, second = (
            [it.answers[0].text for it in wander(server, Delivery(server.request(CASE.constraint)), range(40), 200, 30)]
            for _ in range(2)
        )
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
def test_imports(agent, name, outcome, words):
    assert name in (*agent.facts.libraries, *agent.facts.modules)
    verdict = agent.try_import(name)
    assert verdict.outcome == outcome
    assert words in verdict.detail


def test_an_environment_that_is_deleted_under_a_run_is_no_verdict(agent, pretend):
    marker = next(pretend.glob("env/lib/*/site-packages/vllm/__init__.py"))
    with serve(agent, Setup("V0", "five-hundred")) as server:
        marker.unlink()
        try:
            with pytest.raises(HarnessError, match="deleted during the run"):
                steer(server, DEADLY, 30)
        finally:
            marker.touch()


def test_a_request_over_its_budget_is_no_verdict_and_costs_the_next_nothing(agent):
    with serve(agent, Setup("V0", "hang")) as server:
        with server.budget(1), pytest.raises(OverBudget):
            steer(server, DEADLY, 30)
        assert steer(server, CASE, 30).passed


def test_one_deadline_bounds_a_reply_that_drips(agent):
    with serve(agent, Setup("V0", "drip")) as server:
        assert steer(server, DEADLY, 1).outcome == "timeout"
