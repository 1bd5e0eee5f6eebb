"""A baseline waives only the faults that it holds."""

import json
from pathlib import Path

import pytest
from packaging.version import Version

from guidecheck.constraints import Cause, Constraint, Fault, Kind, Verdict
from guidecheck.outcomes import Outcome
from guidecheck.trial import baseline, inputs
from guidecheck.trial.baseline import Baseline
from guidecheck.trial.results import Row
from guidecheck.trial.subject import Subject

RELEASED = Path(__file__).with_name("released")
SCHEMA, EDITED = (Constraint(Kind.JSON, {"properties": {"n": {"maximum": 1}}, "title": it}) for it in "ab")
REGEX, OTHER_REGEX = Constraint(Kind.REGEX, "a"), Constraint(Kind.REGEX, "b")
AT_N = Fault(Outcome.LEAKS, "", "maximum", "/n")
AT_M = Fault(Outcome.LEAKS, "", "maximum", "/m")
WANDERED = Fault(Outcome.LEAKS, "", "maximum", "/m", wandered=True)
NO_MATCH = Fault(Outcome.LEAKS, "", "regex")
REFUSED = Outcome.REFUSED


def row(constraint, found, place="", backend="auto", **fields):
    verdict = Verdict(found) if isinstance(found, Outcome) else Verdict(found.outcome, faults=(found,))
    return Row(Subject("f", constraint, place), verdict, backend=backend, **fields)


@pytest.fixture
def known(tmp_path):
    def known(*rows):
        (tmp_path / "known.json").write_text(baseline.text_of(rows))
        return Baseline.read(tmp_path / "known.json")

    return known


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (row(REGEX, NO_MATCH, ":1"), row(REGEX, NO_MATCH, ":7")),
        (row(SCHEMA, REFUSED, "[0]"), row(SCHEMA, REFUSED, "[1]")),
        (row(SCHEMA, AT_N), row(EDITED, AT_N)),
        (row(SCHEMA, AT_N, ":Order2"), row(EDITED, AT_N, ":Order2")),
        (row(SCHEMA, AT_N), row(SCHEMA, WANDERED)),
    ],
)
def test_the_same_fault_stays_waived_when_its_constraint_moves_or_is_edited_elsewhere(known, old, new):
    assert known(old).new(new) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *((row(SCHEMA, AT_N, at), row(EDITED, AT_N, at)) for at in (":1", "[0]", ":2[1]", " (parameters of tool 0)")),
        (row(REGEX, NO_MATCH), row(OTHER_REGEX, NO_MATCH)),
        (row(SCHEMA, REFUSED), row(EDITED, REFUSED)),
        (row(SCHEMA, AT_N), row(SCHEMA, AT_M)),
        (row(SCHEMA, AT_N), row(EDITED, WANDERED)),
        (row(SCHEMA, AT_N), row(SCHEMA, Fault(Outcome.LEAKS, ""))),
        (row(SCHEMA, AT_N), row(SCHEMA, AT_N, backend="guidance")),
        (row(SCHEMA, REFUSED), row(SCHEMA, Outcome.CRASH)),
        (row(SCHEMA, Outcome.CRASH), row(SCHEMA, Outcome.CRASH, started=False)),
    ],
)
def test_another_fault_is_not_waived(known, old, new):
    assert known(old).new(new) == new.findings


def test_a_server_that_did_not_start_waives_nothing(tmp_path):
    printed = row(SCHEMA, Outcome.CRASH, started=False).to_dict()
    (tmp_path / "out.json").write_text(json.dumps({"results": [printed]}))
    assert Baseline.read(tmp_path / "out.json").new(row(SCHEMA, Outcome.CRASH))


def test_a_row_is_digested_once_however_long_the_baseline(known, monkeypatch):
    rows = [row(Constraint(Kind.REGEX, str(number)), NO_MATCH, f":{number}") for number in range(50)]
    held, digested, digest = known(*rows), [], Row.digest.fget
    monkeypatch.setattr(Row, "digest", property(lambda it: digested.append(it) or digest(it)))
    assert not any(map(held.new, rows))
    assert digested == rows


def test_a_baseline_of_the_released_version_still_waives_its_faults(monkeypatch):
    """It holds a refusal, which only a constraint's content can match, for each input beside it."""
    monkeypatch.chdir(RELEASED)
    found = inputs.read([path.name for path in RELEASED.iterdir() if path.name != "baseline.json"]).subjects
    subjects = [it.on(Version("0.35.0")) for it in (*found, *(it.as_call() for it in found if it.tool))]
    held = Baseline.read(Path("baseline.json"))
    assert len(subjects) == 25
    assert [it.name for it in subjects if held.new(Row(it, Verdict(REFUSED), backend="auto"))] == []


def call_fault(cause, pointer, text="{}", outcome=Outcome.GARBLED):
    return Fault(outcome, text, pointer=pointer, tool="f", shows=cause)


@pytest.mark.parametrize(
    ("name", "fault", "is_waived"),
    [
        ("nested.json", call_fault(Cause.TYPE_BEHIND_REF, "/pet"), True),
        ("text.json", call_fault(Cause.MARKER_IN_VALUE, None), True),
        ("text.json", call_fault(Cause.CALL_LOST, None, '{"text": "a} b]"}'), True),
        ("sku.json", Fault(Outcome.LEAKS, "", "maxLength", "/sku", tool="f", shows=Cause.LENGTH_BESIDE_PATTERN), True),
        ("tag.json", Fault(Outcome.LEAKS, "", "pattern", "/tag"), True),
        ("text.json", call_fault(Cause.TEMPLATE_NOT_READ, None, '{"text": "a"}'), False),
        ("text.json", call_fault(Cause.TYPE_LOST, "/other"), False),
        ("nested.json", call_fault(Cause.TEMPLATE_BLOCKED, None, outcome=Outcome.TOO_STRICT), False),
        ("sku.json", call_fault(Cause.VALUE_ALTERED, "/sku"), False),
    ],
)
def test_a_baseline_with_no_causes_waives_a_calls_fault_by_its_argument(monkeypatch, name, fault, is_waived):
    """The released version wrote it, for vLLM 0.36.0 with qwen3_coder and the inputs beside it."""
    monkeypatch.chdir(RELEASED.with_name("released-calls"))
    (subject,) = inputs.read([name]).subjects
    new = Baseline.read(Path("baseline.json")).new(Row(subject, Verdict.of([fault]), backend="auto"))
    assert any(it.fault for it in new) != is_waived
