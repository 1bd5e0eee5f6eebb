"""The verdict on a pair, from real environments that need no package."""

import dataclasses
import json
import sys
from datetime import date

import pytest
from msgspec.structs import replace

from guidecheck.errors import UsageError
from guidecheck.reproduce import environment, reproduce, scenarios

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reproduce needs Linux")

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
NEEDS_CACHE = "import os\nassert os.path.isdir(os.environ.get('OUTLINES_CACHE_DIR', '')), 'no' + ' cache'"


def load(tmp_path, text):
    (tmp_path / "scenarios.toml").write_text(text)
    return scenarios.load(tmp_path / "scenarios.toml")


@pytest.fixture
def scenario(tmp_path, monkeypatch):
    monkeypatch.setenv("GUIDECHECK_CACHE", str(tmp_path / "cache"))
    text = f'[outlines-cache-unusable]\npython = "{PYTHON}"\nsignature = "no cache"\nscript = {json.dumps(NEEDS_CACHE)}'
    return load(tmp_path, text)["outlines-cache-unusable"]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("pass", "did-not-fail"),
        ("1 / 0", "failed-otherwise"),
        ("raise OSError('no cache')", "not-mended"),
    ],
)
def test_a_pair_that_does_not_behave(scenario, tmp_path, script, expected):
    assert reproduce(replace(scenario, script=script), tmp_path)["outcome"] == expected


def test_the_rules_own_fix_mends_and_a_fault_of_ours_loses_no_verdict(scenario, tmp_path):
    out = tmp_path / "out"
    outcome = reproduce(scenario, out)
    assert (outcome["outcome"], outcome["remedy"]) == ("reproduced", 'export OUTLINES_CACHE_DIR="$(mktemp -d)"')
    assert reproduce(replace(scenario, prepare="false"), out)["outcome"] == "harness-error"
    assert json.loads((out / "outcomes.json").read_text()) == {scenario.rule.id: outcome}
    log = (out / outcome["failing"]["log"]).read_text()
    assert "AssertionError: no cache" in log
    assert str(tmp_path) not in log
    assert not list((tmp_path / "cache/guidecheck/reproduce").iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[nope]\nsignature = 'x'", "no rule has this name"),
        ("[numba-refuses-numpy]\nscript = 'x'", "signature"),
        ("[numba-refuses-numpy]\nsignature = 'x'\nscrpt = 'x'", r"numpy\]: .*unknown field `scrpt`"),
        ("[numba-refuses-numpy]\nsignature = 'x'\ninstall = 'numba'", "`array`, got `str`.*install"),
        ("[numba-refuses-numpy]\nsignature = 'x'", "either a script"),
        ("[xgrammar-regex-nul]\nsignature = 'x'\nscript = 'x'", "must be mended"),
        ("[", "not valid TOML"),
    ],
)
def test_mistakes_in_a_scenarios_file(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        load(tmp_path, text)


def test_selection():
    shipped = scenarios.load()
    assert [item.founding for item in scenarios.select(shipped, ["founding", "1"])] == [1, 2, 3, 4, 5]
    with pytest.raises(UsageError, match="no scenario"):
        scenarios.select(shipped, ["0"])


def test_a_release_that_is_not_listed_is_looked_for_on_the_index(scenario, tmp_path, monkeypatch):
    def newer(known):
        return dataclasses.replace(known, releases={**known.releases, "0.99.0": date(2030, 1, 1)})

    monkeypatch.setattr(environment, "with_newer", newer)
    assert environment.Environment(replace(scenario, vllm="0.99.0"), tmp_path)._wish().requirements[0] == "vllm==0.99.0"
    assert reproduce(replace(scenario, vllm="0.99.1"), tmp_path)["detail"] == "the package index has no vLLM 0.99.1"
