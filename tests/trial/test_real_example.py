"""The example application goes from faults to a green pytest run by following what `try` prints."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.real
EXAMPLE = Path(__file__).parents[2] / "examples/shop"
FLAGS = ("--runner", "venv", "--", "--enable-auto-tool-choice", "--tool-call-parser", "hermes")


def python(*arguments):
    return subprocess.run([sys.executable, "-B", "-m", *arguments], cwd=EXAMPLE, capture_output=True, text=True)


def test_from_faults_to_green(tmp_path):
    suite = ("pytest", "-p", "no:cacheprovider", "--guidecheck-runner", "venv")
    tried = python("guidecheck", "try", "shop", "--fix", tmp_path, *FLAGS)
    assert (tried.returncode, "2 enforced, 2 leaks, 1 refused, 1 too strict" in tried.stdout) == (1, True)
    order = tried.stdout.partition("shop/models.py:Order")[2].partition("shop/models.py:Delivery")[0]
    assert "answered by guidance" in order and '{"backend": "guidance", "disable_any_whitespace": true}' in order
    red = python(*suite)
    assert (red.returncode, "maxLength is not enforced at /sku" in red.stdout) == (1, True)

    green = python(*suite, *shlex.split(re.search("pytest with: (.*)", tried.stdout)[1]))
    assert (green.returncode, "2 passed" in green.stdout) == (0, True)

    rewritten = python("guidecheck", "try", tmp_path, *FLAGS)
    assert (rewritten.returncode, "4 enforced" in rewritten.stdout) == (0, True)


@pytest.mark.outside
def test_each_reported_leak_gets_a_verified_fix(guidecheck, outside_data):
    results = guidecheck("try", outside_data / "reported-inputs.jsonl", "--runner", "venv", "--json").json["results"]
    leaking = [result for result in results if result["outcome"] == "leaks"]
    assert len(leaking) >= 4
    assert all(any(fix["verified"] for fix in result["fixes"]) for result in leaking)
