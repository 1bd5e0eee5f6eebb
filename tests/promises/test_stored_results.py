"""Results that a release stored open whole in every later one."""

import json
import shutil
from pathlib import Path

import pytest

from guidecheck import records


def assert_whole(stored, opened):
    """Every field, case, log and environment of the folder ``stored`` is there in ``opened``."""
    lines = [json.loads(line) for line in (stored / "results.jsonl").read_bytes().splitlines()]
    found = {(item.date, item.probe, item.variant, item.gpu_arch): item for item in records.read(opened)}
    assert len(found) == len(lines) > 0
    for line in lines:
        record = found[line["date"], line["probe"], line.get("variant"), line["gpu_arch"]]
        assert {name: getattr(record, name) for name in line if name != "format"} | {"format": 1} == line
        for name in filter(None, (record.log, record.environment and f"environments/{record.environment}.json")):
            assert (opened / name).read_bytes() == (stored / name).read_bytes()


def test_format_1_opens_whole_and_reading_changes_nothing(guidecheck, format1):
    copy = Path(shutil.copytree(format1, "copy"))
    assert_whole(format1, copy)
    for command in (("diff", copy, copy), ("recommend", "--results", copy), ("report", copy, "--out", "site")):
        assert guidecheck(*command).code == 0
    assert (copy / "results.jsonl").read_bytes() == (format1 / "results.jsonl").read_bytes()


@pytest.mark.parametrize("command", ["merge", "report"])
def test_format_1_is_whole_once_it_has_been_written_again(guidecheck, format1, command):
    assert guidecheck(command, format1, "--out", "out").code == 0
    assert_whole(format1, Path("out"))
