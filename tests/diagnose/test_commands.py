import io
import json
import subprocess
import sys

import pytest
import typer

from guidecheck import cli
from guidecheck.diagnose import refresh

from .helpers import ENVIRONMENTS, RECORDS

NUMBA = "SystemError: initialization of _internal failed without raising an exception\n"


@pytest.fixture
def run(capsys, monkeypatch):
    def run(*arguments, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as exit_:
            cli.main([str(argument) for argument in arguments])
        return (exit_.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def results(tmp_path):
    (tmp_path / "environments").mkdir()
    lines = "".join(record.to_line() for record in RECORDS)
    for name, environment in ENVIRONMENTS.items():
        lines = lines.replace(f'"environment":"{name}"', f'"environment":"e{len(name)}"')
        (tmp_path / f"environments/e{len(name)}.json").write_text(json.dumps(environment))
    (tmp_path / "results.jsonl").write_text(lines)
    return tmp_path


def test_diagnose_reads_several_files_and_standard_input(run, tmp_path):
    (tmp_path / "freeze.txt").write_text("numba==0.54.1\n")
    status, out, _ = run("diagnose", tmp_path / "freeze.txt", "-", "--json", stdin=NUMBA)
    (finding,) = json.loads(out)["findings"]
    assert status == 1
    assert list(finding) == ["id", "packages", "cause", "fix", "evidence", "confidence"]
    assert finding["evidence"] == [NUMBA.strip(), "numba==0.54.1"]


@pytest.mark.parametrize(
    ("text", "status", "said"),
    [
        ("INFO:     Application startup complete.\n", 0, "Nothing wrong found"),
        ("Dear diary\n", 2, "nothing could be judged"),
        ("", 2, "standard input is empty"),
        ("KeyError: 'a\x07\x9b2J'\n", 1, "KeyError: 'a\\u0007\\u009b2J'"),
    ],
)
def test_diagnose_exit_status(run, text, status, said):
    found, out, err = run("diagnose", stdin=text)
    assert found == status
    assert said in out + err


def test_diagnose_names_a_file_that_it_cannot_read(run, tmp_path):
    assert run("diagnose", tmp_path / "absent") == (
        2,
        "",
        f"error: cannot read {tmp_path}/absent: No such file or directory\n",
    )


def test_diagnose_and_recommend_need_no_network_library_and_nothing_of_linux(tmp_path):
    (tmp_path / "log").write_text(NUMBA)
    program = """
import contextlib, sys
sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "termios", "docker", "httpx", "requests", "uv"]))
from guidecheck.cli import main
for arguments in (["diagnose", sys.argv[1]], ["recommend", "--json"]):
    with contextlib.suppress(SystemExit):
        main(arguments)
"""
    done = subprocess.run([sys.executable, "-c", program, tmp_path / "log"], capture_output=True, text=True, check=True)
    assert "numba-older-than-numpy" in done.stdout
    assert '"recommendation"' in done.stdout


def test_recommend(run, results):
    status, out, _ = run("recommend", "--results", results, "--gpu", "V100", "--need", "JSON, cfg")
    assert status == 0
    assert out.startswith("vLLM 0.8.2, engine V0, backend outlines. Evidence: inspected.")
    assert out.endswith("Matrix results of 2026-01-02.\n")
    status, out, _ = run("recommend", "--results", results, "--gpu", "P40", "--json")
    assert (status, json.loads(out)["recommendation"]) == (2, None)


@pytest.mark.parametrize(
    "arguments", ["--gpu=X9", "--need=,", "--need=xml", "--python-version=3", "--cpu-arch=z80", "--vllm=9"]
)
def test_recommend_refuses_bad_arguments(run, results, arguments):
    status, out, err = run("recommend", "--results", results, arguments)
    assert (status, out) == (2, "")
    assert err.startswith("error: ")


def test_refresh_writes_the_digest_and_notices_a_stale_one(results, monkeypatch):
    monkeypatch.setattr(refresh, "PATH", results / "digest.jsonl")
    refresh.main(results)
    refresh.main(results, check=True)
    (results / "reproduce").mkdir()
    outcomes = {"a": {"outcome": "reproduced", "remedy": "x"}, "b": {"outcome": "not-mended", "remedy": "y"}}
    (results / "reproduce/outcomes.json").write_text(json.dumps(outcomes))
    with pytest.raises(typer.Exit) as stale:
        refresh.main(results, check=True)
    assert stale.value.exit_code == 1
    assert refresh.build(results).reproduced == {"a": "x"}
