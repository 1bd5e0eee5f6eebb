"""Every piece of advice, held against the published records as they are stored."""

import shlex
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest

from guidecheck import axes, records
from guidecheck.deployment import REFERENCE, Setup
from guidecheck.diagnose import diagnosis_of, refresh
from guidecheck.recommend import Need, recommend
from guidecheck.report.search import advice, picker
from guidecheck.results.digest import Digest
from guidecheck.results.release import newest
from guidecheck.util.grouping import grouped

REPORTS = Path(__file__).parents[2] / "reports"
NEEDS = [("regex", "json", "cfg"), ("json",), ("gbnf",), ("json", "tools"), ("reasoning", "tools"), ("speculation",)]
MAIN_CASES = {"tools": {"required", "named"}, "reasoning": {"regex", "json"}, "speculation": {"regex", "json"}}


@cache
def digest():
    return refresh.build(REPORTS)


@cache
def stored():
    """The stand-in's records of official releases on the usual model, by release, engine and backend."""
    model = axes.load().model
    found = (it for it in records.read(REPORTS) if it.evidence == "served" and not it.build and it.model == model)
    return grouped(found, lambda it: (it.vllm, it.engine, it.backend))


def served():
    return [name for name, release in digest().releases.items() if release.servers]


def setup_of(command):
    """What a printed command starts."""
    words = shlex.split(command)
    return Setup(backend=REFERENCE if REFERENCE in words else "", flags=tuple(words[words.index("MODEL") + 1 :]))


def outcomes(own, feature, setup):
    """The stored outcomes that bear on a need, with the parser that the command names."""
    if feature in ("lark", "gbnf"):
        return {it.outcome for it in own if it.probe == "cfg" and it.variant.startswith(f"{feature}/")}
    if feature not in MAIN_CASES:
        return {it.outcome for it in own if it.probe == feature}
    wanted = {
        "tools": lambda it: it.tool_parser == setup.tool_parser,
        "reasoning": lambda it: it.reasoning_parser == setup.reasoning_parser and not it.variant,
        "speculation": lambda it: it.variant == "sync",
    }[feature]
    ran = (it for it in own if it.probe == feature and wanted(it))
    return {case["outcome"] for it in ran for name, case in it.cases.items() if name in MAIN_CASES[feature]}


def meets(own, features, setup):
    dialects = {"cfg": ("lark", "gbnf")}
    return all(any(outcomes(own, it, setup) == {"pass"} for it in dialects.get(name, [name])) for name in features)


def json_cases(own):
    found = [case["outcome"] for it in own if it.probe == "conformance" for case in it.cases.values()]
    return found.count("pass"), sum(it.is_silent for it in found)


def every_advice():
    for name in served():
        for features in NEEDS:
            for only in (False, True):
                need = Need(features=features, only=only, vllm=name)
                yield need, recommend(digest().releases, need)


def test_each_command_starts_a_server_that_was_seen_to_meet_the_need():
    checked = 0
    for need, given in every_advice():
        for choice in filter(None, (given.choice, *given.alternatives)):
            own, setup = stored()[choice.vllm, choice.engine, choice.backend], setup_of(choice.serve)
            is_default = any(it.data.get("default") for it in own)
            assert setup.backend == ("" if is_default else choice.backend), choice
            assert meets(own, need.features, setup), choice
            assert f"vllm=={choice.vllm}" in choice.install
            checked += 1
    assert checked > 100


def test_no_release_is_passed_over_that_one_of_its_backends_meets():
    usual = Setup(tool_parser="hermes", reasoning_parser="qwen3")
    for need, given in every_advice():
        if given.choice is None and len(need.features) == 1 and need.features != ("speculation",):
            own = (it for (name, _, backend), it in stored().items() if name == need.vllm and backend != REFERENCE)
            assert not any(meets(it, need.features, usual) for it in own), need


def test_the_front_page_and_a_bare_recommend_never_lose_forced_tool_calls():
    hermes = Setup(tool_parser="hermes")
    for name in served():
        own = [it for key, it in stored().items() if key[0] == name and any(r.data.get("default") for r in it)]
        if own and meets(own[0], ["tools"], hermes):
            servers = [advice.answer(digest().releases[name], "", need).get("server") for need in picker.NEEDS]
            choice = recommend(digest().releases, Need(vllm=name)).choice
            for server in filter(None, (*servers, f"{choice.engine} {choice.backend}")):
                assert meets(stored()[name, *server.split()], ["tools"], hermes), (name, server)


def test_with_tools_the_advice_passes_the_most_cases_and_guiderail_is_named_where_it_leaks_less():
    given = recommend(digest().releases, Need(features=("json", "tools"), only=True))
    choice, setup = given.choice, setup_of(given.choice.serve)
    able = {key[2]: it for key, it in stored().items() if key[0] == choice.vllm and meets(it, ("json", "tools"), setup)}
    reference = json_cases(able.pop(REFERENCE))
    assert choice.backend == max(able, key=lambda backend: json_cases(able[backend])[0])
    assert reference[1] < json_cases(able[choice.backend])[1]
    assert [it.serve for it in given.alternatives] == [f"guiderail serve MODEL {' '.join(choice.flags)}"]


def test_the_newest_release_that_was_served_is_the_advice():
    latest = max((key[0] for key in stored()), key=records.version_order)
    assert newest(digest().releases).name == recommend(digest().releases, Need()).choice.vllm == latest


def test_diagnose_passes_each_advised_deployment():
    choices = {(it.vllm, it.serve) for _, given in every_advice() if (it := given.choice)}
    for name, command in sorted(choices):
        assert diagnosis_of(f"{command}\nvllm=={name}\n", digest()).findings == [], (name, command)


def test_diagnose_faults_each_backend_that_was_seen_to_fail_forced_calls():
    hermes, checked = Setup(tool_parser="hermes"), 0
    for (name, _, backend), own in stored().items():
        if backend != REFERENCE and any(it.is_fault for it in outcomes(own, "tools", hermes)):
            command = Setup(backend=backend).calling("hermes").command(records.version_order(name)[0])
            found = diagnosis_of(f"{command}\nvllm=={name}\n", digest()).findings
            assert [it.id for it in found] == ["parser-fails-on-backend"], command
            checked += 1
    assert checked


@pytest.mark.parametrize("gpu", [None, "sm70", "gfx942"])
def test_the_shipped_form_gives_the_advice_that_the_records_give(gpu):
    shipped = Digest.from_text(digest().to_text()).releases
    for name in served():
        for features in NEEDS:
            need = Need(features=features, only=True, vllm=name, gpu_arch=gpu, python="3.12" if gpu else None)
            for asked in {need, replace(need, python=None)}:
                assert recommend(shipped, asked) == recommend(digest().releases, asked), asked


def test_the_shipped_form_has_what_diagnose_and_check_read():
    def facts(release):
        servers = [(it.name, it.install, it.risks, it.faults, it.ignored_fields) for it in release.working()]
        return release.requires, release.pins, release.crashes, servers

    shipped = Digest.from_text(digest().to_text()).releases
    assert {name: facts(it) for name, it in shipped.items()} == {
        it.name: facts(it) for it in digest().releases.values()
    }
