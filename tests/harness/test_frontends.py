"""Choosing a front end and a model's folder, on a made-up cell."""

import base64
from pathlib import Path

import pytest

from guidecheck.agent import serve
from guidecheck.deployment import Frontend, Setup, given
from guidecheck.errors import UsageError

from ..fake_cell import FakeCell, exact

RUST = Setup("V1", "auto", frontend=Frontend.RUST)


def started(cell, setup, **options):
    with serve(cell.agent, setup, **options) as server:
        return server.started


def test_a_release_without_rust_is_absent_and_starts_nothing():
    cell = FakeCell({"auto": exact})
    cell.facts = lambda facts=cell.facts: {**facts(), "frontends": ["python"]}
    assert (started(cell, RUST).outcome, cell.started) == ("absent", [])


def test_python_answering_in_place_of_rust_is_no_pass():
    cell = FakeCell({"auto": exact})
    assert started(cell, RUST).passed
    cell.start = lambda start=cell.start, **setup: {**start(**setup), "frontend": "python"}
    assert started(cell, RUST).outcome == "harness-error"


@pytest.mark.parametrize(
    ("said", "outcome", "reason"),
    [
        ("invalid OpenAI frontend configuration\n\nCaused by:\n  no `a` (choose from: b)\n\nx", "absent", "no `a`"),
        ("--a: argument is not implemented in Rust frontend yet", "absent", "in Rust frontend yet"),
        ("failed to connect to engine core\n\nCaused by:\n  0: x\n  1: closed", "harness-error", "closed"),
    ],
)
def test_what_rust_declines_is_absent_and_nothing_else_is(said, outcome, reason):
    verdict = started(FakeCell({"auto": exact}, no_start=lambda flags: f"process failed with error: {said}"), RUST)
    assert (verdict.outcome, verdict.detail[-len(reason) :]) == (outcome, reason)


@pytest.mark.parametrize(
    ("words", "variable", "frontend", "idle"),
    [
        ([], "", "python", ()),
        ([], "1", "rust", ()),
        (["VLLM_USE_RUST_FRONTEND=1", "org/a"], "0", "rust", ()),
        ([], "auto", "python", ("VLLM_USE_RUST_FRONTEND=auto",)),
    ],
)
def test_the_users_variable_chooses_the_front_end(monkeypatch, words, variable, frontend, idle):
    monkeypatch.setenv("VLLM_USE_RUST_FRONTEND", variable)
    found = given.read(words)
    assert (found.setup.frontend, found.idle) == (frontend, idle)
    assert found.setup.command(None).startswith("VLLM_USE_RUST_FRONTEND=1 vllm serve") == (frontend == "rust")


def test_a_value_that_vllm_would_refuse_is_named():
    with pytest.raises(UsageError, match="not 'yes'"):
        given.read(["VLLM_USE_RUST_FRONTEND=yes"])


@pytest.mark.parametrize(("flags", "sizes"), [((), (1, 2, 3, 4, 8)), (("--stream_interval=3",), (3, 4, 8))])
def test_no_piece_is_smaller_than_the_stream_interval(flags, sizes):
    with serve(FakeCell({"auto": exact}).agent, Setup("V1", "auto", flags)) as server:
        assert server.piece_sizes == sizes


def test_a_folder_that_the_cell_cannot_see_is_copied_once_without_its_weights(tmp_path):
    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).write_text(name)
    cell, copies = FakeCell({"auto": exact}), []
    cell.sees, cell.place_folder = lambda **_: False, lambda files: copies.append(files) or "/cell/model"
    for _ in range(2):
        assert started(cell, Setup("V1", "auto", tool_parser="hermes"), folder=tmp_path, add_markers=True).passed
    assert copies == [{"config.json": base64.b64encode(b"config.json").decode()}]
    assert [setup["model"] for setup in cell.started] == ["/cell/model"] * 2


def test_a_folder_that_is_no_model_is_named():
    with pytest.raises(UsageError, match=r"has no config\.json"):
        started(FakeCell({"auto": exact}), Setup("V1", "auto"), folder=Path(__file__).parent)
