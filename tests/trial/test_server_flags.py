"""``try`` takes the flags that a real deployment has."""

import json
from pathlib import Path

import pytest

from guidecheck.deployment import given
from guidecheck.errors import UsageError
from probes.agent import Agent
from probes.exchange import Exchange
from probes.workspace import Workspace

from ..fake_cell import FakeCell, exact
from .test_command import run  # noqa: F401

CONFIG = "enable_auto_tool_choice: yes\r\ntool-call-parser: hermes\r\nenforce-eager: false\r\nasync-scheduling: off\r\n"


@pytest.fixture
def sent(run):  # noqa: F811
    """The flags with which the server is started, and what is printed."""

    def start(*flags, code=0):
        cell = FakeCell({"auto": exact})
        found, text = run(cell, "--no-suggest", "--", *flags)
        assert found == code, text
        return cell.started[0]["flags"] if cell.started else None, text

    return start


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_configuration_file_is_the_same_as_its_flags(tmp_path, encoding):
    (tmp_path / "a.yaml").write_bytes(CONFIG.encode(encoding))
    flags = ["--enable-auto-tool-choice", "--tool-call-parser", "hermes", "--no-async-scheduling"]
    assert given.read(["--config", str(tmp_path / "a.yaml")]).setup == given.read(flags).setup


def test_the_command_line_overrides_the_file_wherever_it_stands(tmp_path):
    (tmp_path / "a.yml").write_text(f"{CONFIG}model: org/a\nstructured-outputs-config:\n  backend: guidance\n")
    found = given.read(["org/b", "--tool-call-parser", "mistral", f"--config={tmp_path / 'a.yml'}"])
    assert (found.setup.tool_parser, found.setup.backend, found.model) == ("mistral", "guidance", "org/b")
    assert given.read(["--tokenizer", "org/c", "--model", "org/d"]).model == "org/c"


@pytest.mark.parametrize(
    ("words", "content", "message"),
    [
        (["--config", "a.yaml"], "- a\n", "one mapping"),
        (["--config", "a.yaml"], "a: [\n", "a.yaml"),
        (["--config", "b.yaml"], "", "b.yaml"),
        (["--config", "a.json"], "", "only a .yaml"),
        (["--config"], "", "one file"),
        (["vllm", "serve", "org/a"], "", "only the model"),
    ],
)
def test_bad_flags_are_named(tmp_path, monkeypatch, words, content, message):
    monkeypatch.chdir(tmp_path)
    Path("a.yaml").write_text(content)
    with pytest.raises(UsageError, match=message):
        given.read(words)


def test_keys_and_gpus_reach_no_server_and_are_counted_in_one_line(sent):
    flags, text = sent("--api-key", "s3cret", "--hf-token=s3cret", "-tp", "8", "--max-model-len", "32768")
    assert flags == ["--max-model-len", "32768"]
    assert text.count("not exercised") == 1
    assert "flags that were not exercised (3): --api-key, --hf-token, -tp" in text
    assert "s3cret" not in text


def test_a_gpu_flag_that_the_release_lacks_is_left_for_it_to_refuse(sent):
    assert sent("--swap-space", "4", "--tensor-paralel-size", "2")[0][::2] == ["--swap-space", "--tensor-paralel-size"]


def test_a_draft_model_gives_way_to_ngrams(sent):
    config = json.dumps({"method": "eagle3", "model": "org/draft", "num_speculative_tokens": 5})
    (flag, value), text = sent("--speculative-config", config, code=2)  # this cell makes no drafts
    assert (flag, json.loads(value)["method"]) == ("--speculative-config", "ngram_gpu")
    assert json.loads(value)["num_speculative_tokens"] == 5
    assert "n-gram drafts" in text


def test_files_are_carried_into_the_cell_and_an_edit_is_tried_again(sent):
    Path("chat.jinja").write_text("one")
    assert sent("--chat-template=./chat.jinja")[0] == ["--chat-template", "/cell/chat.jinja"]
    assert sent("--chat-template=./chat.jinja")[0] is None
    Path("chat.jinja").write_text("two")
    assert sent("--chat-template=./chat.jinja")[0] is not None
    inline = "{{ messages }}" * 400
    assert sent("--chat-template", inline)[0] == ["--chat-template", inline]


def test_a_cell_copies_only_a_file_that_it_cannot_see(tmp_path):
    workspace, data = Workspace("", ""), "é\r\n".encode("utf-16")
    try:
        (tmp_path / "a.py").write_bytes(data)
        seen, unseen = (Agent(workspace).place(str(tmp_path / it), data.decode("latin-1")) for it in ("a.py", "b.py"))
        assert seen == str(tmp_path / "a.py")
        assert (Path(unseen).name, Path(unseen).read_bytes()) == ("b.py", data)
        assert not (tmp_path / "b.py").exists()
    finally:
        workspace.close()


def test_an_order_is_found_right_after_a_templates_own_word(tmp_path):
    exchange = Exchange(tmp_path)
    name = exchange.place({"text": "a"})
    assert exchange.find(f"user{exchange.prompt(name)}assistant") == (name, {"text": "a"})
