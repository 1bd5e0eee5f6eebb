"""The committed logs and outcomes, against the rules and the shipped digest."""

from pathlib import Path

import pytest

from guidecheck.diagnose import diagnose_files, known_failures
from guidecheck.diagnose.refresh import read_outcomes
from guidecheck.reproduce import scenarios

CAPTURED = Path(__file__).parents[2] / "reports" / "reproduce"
SCENARIOS = scenarios.load()


@pytest.mark.parametrize("name", SCENARIOS)
def test_each_captured_log_is_diagnosed_with_the_fix_that_mended_it(name):
    outcome = read_outcomes(CAPTURED)[name]
    log = CAPTURED / outcome["failing"]["log"]
    assert SCENARIOS[name].signature in log.read_text(encoding="utf-8")
    assert (outcome["outcome"], outcome["remedy"]) == ("reproduced", SCENARIOS[name].rule.remedy)
    assert [(finding.id, finding.confidence) for finding in diagnose_files([log]).findings] == [(name, "reproduced")]


def test_no_other_fix_is_called_reproduced():
    assert {known.id for known in known_failures() if known.confidence == "reproduced"} == set(SCENARIOS)
