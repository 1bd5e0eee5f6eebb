"""Safe mode, held against every crash in the published results."""

from dataclasses import replace
from pathlib import Path
from random import Random

import pytest
from packaging.version import Version

from guidecheck import records
from guidecheck.checks import basic
from guidecheck.constraints import Constraint, Kind, Request, Route, ToolChoice, canaries, corpus
from guidecheck.live import crashes
from guidecheck.live.features import features, request_features
from guidecheck.live.safety import objection
from guidecheck.results.digest import shipped
from guidecheck.results.release import by_release

from ..report import samples

PLAIN = (Kind.REGEX, Kind.JSON, Kind.CHOICE)
CASES = {case.id: case.constraint for case in corpus.load()}


def used_by(record, case):
    """The features of what was sent: the stored request, or else the probe's own constraint."""
    if record.probe == "conformance":
        return features(CASES[case])
    if record.probe == "tools" and case.endswith("beside-format"):  # its mildest form, with a named tool and a schema
        tool = replace(canaries.tool(Random(0)), tool_choice=ToolChoice.NAMED)
        schema = canaries.plain(Kind.JSON, Random(0)).constraint
        return request_features(Request(Route.CHAT).offering(tool).carrying(schema, "response_format.json_schema"))
    if body := record.cases.get(case, record.data).get("request"):
        return request_features(Request(Route.CHAT, body))
    if record.probe == "malformed":
        return features(next(it for it in basic.MALFORMED if it.kind.probe == record.variant))
    return features(canaries.plain(Kind.REGEX, Random(0)).constraint)  # unknown, so even the plainest must stay away


def test_no_published_crash_can_be_repeated():
    killed = [
        (record, case)
        for record in records.read(Path(__file__).parents[2] / "reports")
        if record.backend not in (None, "guiderail") and record.probe not in ("serve", "offline", "logits-processor")
        for case, result in (record.cases or {"": {"outcome": record.outcome}}).items()
        if result["outcome"] == "crash"
    ]
    sent = {
        (record.vllm, record.backend, record.probe, record.variant, case, str(version), backend)
        for record, case in killed
        for version, backend in (
            (Version(record.vllm), record.backend),
            (Version(record.vllm), None),
            (None, record.backend),
        )
        if not objection(used_by(record, case), version, backend)
    }
    assert len(killed) > 100
    assert sent == set()


def test_the_plainest_canaries_reach_every_release_under_its_default_backend():
    left_out = [
        (release.name, kind)
        for release in shipped().releases.values()
        for server in release.servers
        for kind in (Kind.REGEX, Kind.JSON)
        if server.is_default
        and objection(features(canaries.plain(kind, Random(0)).constraint), Version(release.name), server.backend)
    ]
    assert left_out == []


@pytest.mark.parametrize("version", ["0.12.0", "0.13.0+cu129", "0.12.1.dev3", "0.14.0"])
@pytest.mark.parametrize("flags", [(), ("--backend", "lm-format-enforcer")])
def test_a_server_that_any_constraint_could_kill_gets_none(serve, check, version, flags):
    server = serve(version)
    run = check(server.url, *flags, as_json=False)
    assert (run.code, server.constraints) == (2, [])
    assert not any("tools" in body for body in server.model.bodies)
    assert "under lm-format-enforcer" in run.out
    assert ("--backend may rule that server out" in run.out) == (not flags)
    check(server.url, "--backend", "xgrammar")
    assert {kind for _, kind, _ in server.constraints} >= set(PLAIN)


@pytest.mark.parametrize(
    ("kind", "constraint", "version", "is_sent"),
    [
        ("regex", "ab", "0.11.2", True),
        ("regex", "^ab$", "0.11.2", False),
        ("regex", "^ab$", "0.11.0", False),
        ("regex", "^ab$", "0.14.1", True),
        ("regex", "a{0,9}", "0.25.1", True),
        ("regex", "a{0,400}", "0.25.1", False),
        ("json", {"type": "object", "properties": {"a": {"type": "null"}}}, "0.8.2", True),
        ("json", {"type": "object", "properties": {'a"': {"type": "null"}}}, "0.8.2", False),
    ],
)
def test_only_what_is_like_a_crash_is_left_out(kind, constraint, version, is_sent):
    assert (objection(features(Constraint(Kind(kind), constraint)), Version(version)) is None) == is_sent


def test_a_crash_of_an_unknown_probe_counts_against_every_request(monkeypatch):
    killed = samples.record(backend="outlines", probe="new-probe", variant="case", outcome="crash")
    releases = by_release([*samples.server("0.35.0", default=True), killed])
    monkeypatch.setattr(crashes, "shipped", lambda: replace(shipped(), releases=releases))
    used = features(Constraint(Kind.REGEX, "a"))
    assert [bool(objection(used, Version("0.40.0"), name)) for name in (None, "outlines", "auto")] == [
        True,
        True,
        False,
    ]
