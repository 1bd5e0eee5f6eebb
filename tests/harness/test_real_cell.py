"""One real release, installed from the index and served on the stand-in."""

import pytest

from guidecheck import records
from guidecheck.cli import main


@pytest.mark.real
def test_the_newest_default_release(tmp_path):
    backends = ["--backend", "auto", "--backend", "guiderail"]
    with pytest.raises(SystemExit) as stop:
        main(["run", "--select", "0.35.0", "--runner", "venv", "--device", "none", "--out", str(tmp_path), *backends])
    assert stop.value.code == 0
    found = records.read(tmp_path)
    assert [item for item in found if item.outcome == "harness-error"] == []
    for backend in ("auto", "guiderail"):
        served = [item for item in found if item.backend == backend]
        assert {(item.probe, item.outcome) for item in served if item.probe in ("regex", "json", "cfg", "choice")} == {
            (probe, "pass") for probe in ("regex", "json", "cfg", "choice")
        }
    auto = {(item.probe, item.variant): item for item in found if item.backend == "auto"}
    assert auto["other-fields", "guided_regex"].outcome == "ignored"
    assert auto["regex", "chat"].data["field"] == "structured_outputs.regex"
    assert auto["offline", None].outcome == auto["logits-processor", None].outcome == "pass"
    assert auto["sample", "regex"].data["output"]
