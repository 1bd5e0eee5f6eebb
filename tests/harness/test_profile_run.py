"""Scheduling profiles: what is recorded, what is run again, and servers side by side."""

import threading
from contextlib import nullcontext
from dataclasses import replace

import pytest

from guidecheck import records
from guidecheck.checks import features
from guidecheck.constraints import Verdict
from guidecheck.deployment import Frontend, Profile, Setup
from guidecheck.errors import HarnessError
from guidecheck.install import folders
from guidecheck.outcomes import Evidence, Outcome
from guidecheck.probe_table import Probe
from guidecheck.records import Record
from guidecheck.run import Plan
from guidecheck.run.lanes import Lane, spread
from guidecheck.run.profile_run import ProfileRun
from guidecheck.run.progress import Progress
from guidecheck.run.recorder import Recorder
from guidecheck.store import Store

from ..fake_cell import FakeCell, exact
from .test_run import arguments, status

PASS = Verdict(Outcome.PASS)


def profile(name, *flags, **fields):
    return Profile(name=name, models=(f"a/{name}",), flags=(*Setup().calling("hermes").words(), *flags), **fields)


@pytest.fixture
def sweep(pretend, tmp_path, monkeypatch):
    """Runs profiles whose one case is ``case``, and returns the records and the names of the profiles served."""

    def folder(one, **_):
        if one.name == "gated":
            raise HarnessError("the hub keeps it")
        return folders.Folder(tmp_path / (one.template or "first"), True, "a/base", "a package")

    for name in ("first", "second"):
        (tmp_path / name).symlink_to(pretend / "model")
    monkeypatch.setattr(folders, "profile_folder", folder)
    monkeypatch.delenv(folders.SURROGATES, raising=False)

    def run(*profiles, case=lambda server: PASS, no_start=None, **plan):
        served = []

        def noted(server):
            served.append(server.setup.profile)
            return case(server)

        def lane():
            return Lane(lambda: nullcontext(FakeCell({"auto": exact}, no_start=no_start).agent))

        monkeypatch.setattr(features, "of_profile", lambda it, _: features.Feature(Probe.EVERYDAY, it, {"a": noted}))
        blank = Record(vllm="1.0", vendor="cuda", probe="", outcome=Outcome.NOT_RUN, evidence=Evidence.SERVED)
        recorder = Recorder(Store(tmp_path / "out"), Progress(), blank)
        offers = {Probe.TOOLS: ["hermes"]}
        ProfileRun(recorder, [Setup("V1", "auto")], offers, Plan(profiles=["*"], **plan)).run(profiles, lane(), lane)
        return {(it.profile, it.frontend): it for it in recorder.seen.values()}, served

    return run


def test_a_record_for_each_profile_and_front_end_says_what_it_stands_for(sweep):
    one = profile("one", frontend=Frontend.RUST, template="second", replaces_template=True, popular=True)
    found, served = sweep(one, profile("two"), frontends=list(Frontend))
    assert sorted(served) == ["one", "one", "two", "two"]
    assert {it.outcome for it in found.values()} == {"pass"} and len(found) == 4
    record = found["one", "rust"]
    assert (record.model, record.tool_parser, record.data["surrogate"]) == ("a/base", "hermes", "a/base")
    assert record.data["models"] == record.data["rust_models"] == ["a/one"]
    assert "--chat-template" in record.data["serve_flags"] and "--chat-template" not in record.flags


def test_only_a_profile_whose_folder_changed_runs_again(sweep):
    sweep(profile("one"), profile("two"))
    assert sweep(profile("one"), profile("two"))[1] == []
    found, served = sweep(profile("one"), profile("two", template="second"))
    assert (served, len(found)) == (["two"], 2)


def test_what_a_release_lacks_is_absent_and_what_the_hub_keeps_is_not_run(sweep):
    found, served = sweep(
        profile("newer", "--reasoning-parser", "new"),
        profile("plugged", "--tool-parser-plugin", "own.py"),
        profile("moded", "--tokenizer-mode", "new"),
        profile("gated", listed=False),
        no_start=lambda flags: "ValueError: No tokenizer registered for tokenizer_mode='new'.",
    )
    outcomes = {name: it.outcome for (name, _), it in found.items()}
    assert (outcomes, served) == ({**dict.fromkeys(("newer", "plugged", "moded"), "absent"), "gated": "not-run"}, [])
    assert found["newer", "python"].detail == "this release has no reasoning parser new"


def test_a_token_that_the_surrogate_lacks_does_not_make_rust_absent(sweep):
    log = "process failed with error: failed to create chat/text backends\n\nCaused by:\n  tokenizer lacks <x>"
    found, _ = sweep(profile("one"), no_start=lambda flags: log, frontends=[Frontend.RUST])
    assert [(it.outcome, it.detail) for it in found.values()] == [
        ("inconclusive", "the surrogate's tokenizer lacks <x>")
    ]


def test_with_surrogates_a_recipes_own_model_is_left_out(sweep):
    assert list(sweep(profile("one"), profile("gated", listed=False), surrogates=True)[0]) == [("one", "python")]


def test_a_time_out_beside_another_server_stands_only_if_it_comes_again_alone(sweep):
    together, seen = threading.Barrier(2, timeout=30), set()

    def case(server):
        name = server.setup.profile
        if name in seen:
            return PASS if name == "quick" else Verdict(Outcome.TIMEOUT, "alone")
        seen.add(name)
        together.wait()
        return Verdict(Outcome.TIMEOUT, "crowded")

    found, _ = sweep(profile("quick"), profile("slow"), case=case, servers=2)
    assert found["quick", "python"].outcome == "pass"
    assert found["slow", "python"].cases["a"]["detail"] == "alone"


def test_a_bug_that_one_profile_meets_costs_no_other_its_record(sweep):
    found, _ = sweep(profile("bad"), profile("good"), case=lambda server: {"good": PASS}[server.setup.profile])
    assert [it.outcome for it in found.values()] == ["harness-error", "pass"]


def test_a_job_that_raises_ends_the_rest():
    begun = []
    with pytest.raises(ZeroDivisionError):
        list(spread([1, 0, 2], lambda job, lane: begun.append(job) or 1 / job, [None]))
    assert begun == [1, 0]


def test_the_time_left_is_estimated_anew_for_each_round_of_servers():
    progress = Progress()
    for number, count in ((1, 1), (1, 1), (1, 3)):
        progress.end_server(number, count)
        assert progress.standing == "cell 1 of 1"
    progress.end_server(2, 3)
    assert "left at this pace" in progress.standing


def test_profiles_alone_want_no_other_probe():
    plan = Plan(profiles=["qwen3"])
    assert [probe for probe in Probe if plan.wants(probe)] == [Probe.EVERYDAY] and plan.only_profiles
    assert [probe for probe in Probe if replace(plan, probes=["json"]).wants(probe)] == [Probe.JSON, Probe.EVERYDAY]
    assert not Plan().wants(Probe.EVERYDAY) and not Plan(full=True).wants(Probe.EVERYDAY)


def test_a_release_without_rust_is_absent_there_and_keeps_its_python_verdicts(pretend, tmp_path):
    both = ("--frontend", "rust", "--frontend", "python")
    assert status(arguments(pretend, tmp_path, "--probe", "choice", "--backend", "outlines", *both)) == 0
    found = {(it.frontend, it.probe, it.outcome) for it in records.read(tmp_path) if it.backend}
    assert found == {("rust", "serve", "absent"), ("python", "serve", "pass"), ("python", "choice", "pass")}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--frontend", "go"], "--frontend 'go' is unknown"),
        (["--surrogates"], "are for profiles"),
        (["--profile", "qwen3", "--surrogates"], "leave out --surrogates"),
        (["--profile", "qwen3", "--worker", "own"], "profiles run on the stand-in"),
    ],
)
def test_options_that_cannot_be_met_are_refused(pretend, tmp_path, guidecheck, words, cause):
    done = guidecheck(*arguments(pretend, tmp_path, *words))
    assert done.code == 2 and cause in done.err
