"""One real release, installed from the index and served on the stand-in."""

import pytest

from guidecheck import records
from guidecheck.cli import main


@pytest.mark.real
def test_the_newest_default_release(tmp_path):
    backends = ["--backend", "auto", "--backend", "guiderail"]
    with pytest.raises(SystemExit) as stop:
        main(["run", "--select", "0.36.0", "--runner", "venv", "--device", "none", "--out", str(tmp_path), *backends])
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


@pytest.mark.real
def test_the_v0_engine(tmp_path):
    narrowing = ["--backend", "outlines", "--probe", "json", "--probe", "other-fields", "--probe", "offline"]
    with pytest.raises(SystemExit) as stop:
        main(["run", "--select", "0.6.0", "--runner", "venv", "--device", "none", "--out", str(tmp_path), *narrowing])
    found = {(item.probe, item.variant): item for item in records.read(tmp_path) if item.engine == "V0"}
    assert stop.value.code == 0
    assert found["json", "chat"].outcome == found["offline", None].outcome == "pass"
    assert found["json", "chat"].data["mask_by"] == "vllm._apply_logits_processors"
    assert found["other-fields", "structured_outputs.regex"].outcome == "refused"
