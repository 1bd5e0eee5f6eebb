"""The real collector, in a real interpreter whose packages are small fakes."""

import json
import subprocess
import sys
import venv
from dataclasses import replace
from pathlib import Path

import pytest

from guidecheck import cli, doctor
from guidecheck.doctor import render
from guidecheck.doctor.collected import Cache, Check, Gpu
from guidecheck.errors import HarnessError, UsageError

from .helpers import DIGEST

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the fakes use POSIX signals and paths")

TOKEN = "not-a-real-token-0123456789"
GUIDE = """
class Vocabulary:
    def __init__(self, *arguments): pass
Index = Vocabulary
class Guide(Vocabulary):
    def get_tokens(self): return {}
"""
PACKAGES = {
    "numba-0.54.1": "raise SystemError('initialization of _internal failed without raising an exception')",
    "xgrammar-0.1.17": "import os, signal; os.kill(os.getpid(), signal.SIGSEGV)",
    "llguidance-9.0.0": "",
    "outlines_core-0.2.0": GUIDE.format([0, 1, 2, 3]),
    "vllm-0.8.2": "from os import environ as e; raise OSError(f\"{e['HOME']}/x /scratch/someone {e['MY_TOKEN']} ```\")",
}


def make_environment(folder, packages):
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/*/site-packages")
    for package, source in packages.items():
        name, version = package.split("-")
        for path, text in {
            f"{name}/__init__.py": source,
            f"{package}.dist-info/METADATA": f"Name: {name}\nVersion: {version}\nRequires-Dist: lark==1.2.2\n",
        }.items():
            (site / path).parent.mkdir()
            (site / path).write_text(text)
    return folder


@pytest.fixture(scope="module")
def broken(tmp_path_factory):
    folder = make_environment(tmp_path_factory.mktemp("env"), PACKAGES)
    before = set(folder.rglob("*"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MY_TOKEN", TOKEN)
        patch.setenv("HOME", "/home/someone")
        patch.setenv("LOGNAME", "someone")
        found = doctor.in_interpreter(str(folder))
    assert set(folder.rglob("*")) == before
    return replace(found, gpus=[], driver="")


def test_each_library_is_tried_by_itself(broken):
    assert {check.module: (check.step, check.outcome) for check in broken.checks} == {
        "numba": ("import", "broken"),
        "xgrammar": ("import", "crash"),
        "llguidance": ("mask", "not-run"),
        "outlines_core": ("mask", "broken"),
        "vllm": ("import", "broken"),
    }


def test_every_fault_is_a_finding_and_an_unknown_interface_is_none(broken):
    assert [finding.id for finding in doctor.assess(broken, DIGEST).findings] == [
        "numba-older-than-numpy", "broken-xgrammar", "broken-outlines-core", "broken-vllm", "missing-lark",
    ]  # fmt: skip


def test_caches_and_the_gpu(broken):
    caches = [
        Cache("outlines", "/c", "is damaged"),
        Cache("numba", "/n", ""),
        Cache("triton", "/t", "cannot be written"),
    ]
    found = replace(
        broken, checks=[], requires=[], packages={"vllm": "0.20.0"}, caches=caches, gpus=[Gpu("V100", "sm70")]
    )
    found = replace(found, cpu_arch="x86_64")
    assert [finding.id for finding in doctor.assess(found, DIGEST).findings] == [
        "gpu-not-in-wheel", "outlines-cache-unusable", "triton-cache-unusable",
    ]  # fmt: skip


def test_the_bug_report_has_nothing_private_and_its_code_blocks_hold(broken):
    log = "OSError: bob@gpu7.corp.example 10.1.2.3 node1.cluster.local C:\\Users\\bob\\a hf_" + "a" * 30
    found = replace(broken, checks=[*broken.checks, Check("lark", "lark", "import", "broken", log)])
    found = replace(found, packages={**found.packages, "nvidia-cublas-cu12": "12.4.5.8"})
    report = render.as_markdown(found, doctor.assess(found, DIGEST))
    for private in (TOKEN, "someone", "bob", "gpu7", "10.1.2.3", "node1", "hf_aaa"):
        assert private not in report
    assert "nvidia-cublas-cu12==12.4.5.8" in report
    assert "````text\nvllm:" in report


def test_the_collector_can_be_piped(tmp_path, capsys):
    python = make_environment(tmp_path / "env", {"outlines_core-0.2.0": GUIDE.format([2, 1, 0])}) / "bin/python"
    output = subprocess.run([python, "-"], input=doctor.collector(), capture_output=True, text=True, check=True).stdout
    (tmp_path / "out").write_text(f"Welcome {{user}}\n{output}Connection closed.\n", encoding="utf-16")
    with pytest.raises(SystemExit) as exit_:
        cli.main(["doctor", "--from", str(tmp_path / "out"), "--json"])
    answer = json.loads(capsys.readouterr().out)
    assert (exit_.value.code, answer["findings"]) == (0, [])
    assert [(check["step"], check["outcome"]) for check in answer["environment"]["checks"]] == [("mask", "pass")]
    with pytest.raises(UsageError, match="cut short"):
        doctor.parse(output[:-20], "it")
    with pytest.raises(UsageError, match=r"in it: Expected `str`, got `int` - at `\$.checks\[0\].step`"):
        doctor.parse(output.replace('"step": "mask"', '"step": 1'), "it")


def test_an_environment_with_nothing_to_examine_is_not_called_healthy(broken):
    assert not doctor.assess(replace(broken, checks=[], packages={}), DIGEST).judged


def test_what_is_not_an_interpreter(tmp_path):
    with pytest.raises(UsageError, match="neither an interpreter"):
        doctor.in_interpreter(str(tmp_path))
    Path(tmp_path, "python").write_text("#!/bin/sh\necho SyntaxError >&2\n")
    Path(tmp_path, "python").chmod(0o755)
    with pytest.raises(HarnessError, match=r"did not run.*SyntaxError"):
        doctor.in_interpreter(str(tmp_path / "python"))
