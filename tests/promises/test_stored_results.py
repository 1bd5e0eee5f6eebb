"""Results that a release stored open whole in every later one. Each folder is cut unchanged from published ones."""

import json
import shutil
from pathlib import Path

import pytest

from guidecheck import records

IDENTITY = ("date", "probe", "variant", "gpu_arch", "python", "install")


@pytest.fixture(params=[1, 2])
def stored(request):
    return Path(__file__).parent / f"format{request.param}"


def cases_of(line):
    others = line.get("data", {}).get("others", {})
    shared = {name: {"detail": others[case["like"]]["detail"]} for name, case in others.items() if "like" in case}
    failed = {name: {key: case[key] for key in case.keys() - {"like"}} for name, case in others.items()}
    passed = {name: {"outcome": "pass"} for name in line.get("data", {}).get("passed", ())}
    return passed | {name: case | shared.get(name, {}) for name, case in failed.items()}


def assert_whole(stored, opened):
    """Every field, case, log and environment of the folder ``stored`` is there in ``opened``."""
    lines = [json.loads(line) for line in (stored / "results.jsonl").read_bytes().splitlines()]
    found = {tuple(getattr(item, name) for name in IDENTITY): item for item in records.read(opened)}
    assert len(found) == len(lines) > 0
    for line in lines:
        record = found[tuple(map(line.get, IDENTITY))]
        assert record.cases == cases_of(line)
        kept = record.to_dict()
        assert all(kept[name] == line[name] for name in line.keys() - {"format", "data"})
        assert all(kept["data"][name] == line["data"][name] for name in line.get("data", {}).keys() - {"others"})
        assert (record.frontend, record.profile) == ("python", "smollm2" if "SmolLM2" in (record.model or "") else None)
        for name in (*record.files("log"), *(f"environments/{it}.json" for it in record.files("environment"))):
            assert (opened / name).read_bytes() == (stored / name).read_bytes()


def test_it_opens_whole_and_reading_changes_nothing(guidecheck, stored):
    copy = Path(shutil.copytree(stored, "copy"))
    assert_whole(stored, copy)
    for command in (("diff", copy, copy), ("recommend", "--results", copy), ("report", copy, "--out", "site")):
        assert guidecheck(*command).code == 0
    assert (copy / "results.jsonl").read_bytes() == (stored / "results.jsonl").read_bytes()


@pytest.mark.parametrize("command", ["merge", "report"])
def test_it_is_whole_once_it_has_been_written_again(guidecheck, stored, command):
    assert guidecheck(command, stored, "--out", "out").code == 0
    assert_whole(stored, Path("out"))


def test_a_new_run_finds_an_old_record_under_the_same_key(stored):
    served = [record for record in records.read(stored) if record.evidence in ("served", "emulated") and record.model]
    assert served
    for record in served:
        fields = record.setup.record_fields()
        assert fields == {name: getattr(record, name) for name in fields}
