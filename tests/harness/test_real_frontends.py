"""Another model's folder on a real vLLM, under both front ends: its prompt, its stop tokens, and its streams."""

import json
import os
import shutil
from dataclasses import replace

import pytest

from guidecheck import axes
from guidecheck.agent import serve
from guidecheck.agent.protocol import Order, marker, new_order_name
from guidecheck.checks import everyday
from guidecheck.constraints import Cause, Request, Route
from guidecheck.deployment import Frontend, Setup, profile_named
from guidecheck.install import folders, models
from guidecheck.install.opening import Options, open_agent, release_target
from guidecheck.steering import writing

pytestmark = pytest.mark.real

WORDS = [" one", " two", " three", " four", " five", " six", " seven", " eight", " nine", " ten"] * 3
TEXT, SECOND_STOP = "".join(WORDS), "<|endoftext|>"
SAMPLES = os.environ.get("FRESH_SAMPLE", "deepseek-v3:python:answer/json,auto/null").split()
"""Each is a profile, a front end and some cases, or N for every Nth case."""


@pytest.fixture(scope="module")
def agent():
    known = axes.load()
    with open_agent(release_target(known, "0.36.0"), Options(known, "venv", weights=False)) as opened:
        yield opened.agent


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The default tokenizer, with a second stop token and a template that puts a special token before the marker."""
    made = tmp_path_factory.mktemp("model")
    for path in models.fetch(axes.load().model, weights=False).glob("*.json"):
        shutil.copyfile(path, made / path.name)
    template = "{% for it in messages %}<|im_start|>{{ it.content }}<|im_end|>{% endfor %}"
    settings = json.loads((made / "tokenizer_config.json").read_text())
    (made / "tokenizer_config.json").write_text(json.dumps({**settings, "chat_template": template}))
    (made / "generation_config.json").write_text(json.dumps({"eos_token_id": [2, 0]}))
    return made


def streamed(server, orders):
    """Each order's name, the pieces of its stream, and the notes on it. They are all sent at once."""
    placed = {new_order_name(): order for order in orders}
    request = Request(Route.CHAT, {"stream": True})
    done = server.exchange([request.asking(marker(name)).limited(64) for name in placed], placed, 120)
    for name, reply in zip(placed, done.replies, strict=True):
        events = [json.loads(line[5:]) for line in reply.body.splitlines() if line.startswith("data: {")]
        yield name, [text for it in events if (text := it["choices"][0]["delta"].get("content"))], done.notes[name]


def cut(size):
    return [WORDS[0], *("".join(WORDS[start : start + size]) for start in range(1, len(WORDS), size))]


@pytest.mark.parametrize("frontend", list(Frontend))
def test_three_runs_cut_a_stream_the_same_way_among_many(agent, folder, frontend):
    with serve(agent, Setup(frontend=frontend), folder=folder) as server:
        assert (server.started.outcome, server.stops) == ("pass", ["<|im_end|>", SECOND_STOP])
        sizes = server.piece_sizes * 8
        for _ in range(3):
            seen = list(streamed(server, [Order(text=TEXT + SECOND_STOP, call=True, piece=size) for size in sizes]))
            assert [pieces for _, pieces, _ in seen] == list(map(cut, sizes))
            assert {(notes.completed, notes.stop) for *_, notes in seen} == {(True, SECOND_STOP)}
        ((name, _, notes),) = streamed(server, [Order(echo=True)])
        assert notes.prompt == f"<|im_start|>{marker(name)}<|im_end|>"


@pytest.mark.parametrize("frontend", list(Frontend))
def test_the_users_stream_interval_cuts_the_stream(agent, folder, frontend):
    with serve(agent, Setup(flags=("--stream-interval", "5"), frontend=frontend), folder=folder) as server:
        seen = streamed(server, [Order(text=TEXT, call=True, piece=size) for size in (1, 8)])
        assert [(pieces, notes.piece) for _, pieces, notes in seen] == [(cut(5), 5), (cut(8), 8)]


def test_a_parser_that_only_python_has_is_absent_under_rust(agent, folder):
    with serve(agent, replace(Setup().calling("xlam"), frontend=Frontend.RUST), folder=folder) as server:
        assert server.started.outcome == "absent"
        assert "`xlam` is not registered" in server.started.detail


def gist(verdict):
    """Its faults, or its outcome. Blocked layout is left out, since it is reported for only one case of a group."""
    faults = [(it.outcome, it.cause_id, it.text) for it in verdict.faults if it.cause != Cause.LAYOUT_BLOCKED]
    return faults or ("pass" if verdict.faults else verdict.outcome)


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_shared_server_gives_a_fresh_ones_verdicts(agent, monkeypatch, sample):
    name, frontend, chosen = sample.split(":")
    profile = profile_named(name)
    setup = profile.on(Setup(frontend=Frontend(frontend)))
    folder = folders.profile_folder(profile, surrogates=True).path
    groups = everyday._groups(setup)

    def verdicts(*wanted):
        cases = everyday.cases(setup, profile.kwargs)
        with serve(agent, setup, folder=folder) as server:
            return {case: gist(cases[case](server)) for case in wanted}

    every = list(everyday.cases(setup, profile.kwargs))
    wanted = every[:: int(chosen)] if chosen.isdecimal() else chosen.split(",")
    shared, fresh = verdicts(*(every if chosen.isdecimal() else wanted)), {}
    monkeypatch.setattr(writing, "AT_ONCE", 1)
    for case in wanted:
        group, _, own = case.partition("/")
        alone = {group: {own: groups[group][own]}} if group in groups else {}
        monkeypatch.setattr(everyday, "_groups", lambda _, alone=alone: alone)
        fresh |= verdicts(case)
    print(*fresh.items(), sep="\n")
    assert fresh == {case: shared[case] for case in wanted}
    assert any(found == "pass" or isinstance(found, list) for found in fresh.values())
