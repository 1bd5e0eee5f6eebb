import json

import pytest

from guidecheck.constraints import Case, Constraint, Kind, suite
from guidecheck.errors import UsageError

GROUP = {"schema": {"maxItems": 2}, "tests": [{"data": [1, 2], "valid": True}, {"data": [1, 2, 3], "valid": False}]}


def test_a_checkout_gives_cases_in_both_spellings(tmp_path):
    folder = tmp_path / "tests" / "draft2020-12"
    folder.mkdir(parents=True)
    groups = [{**GROUP, "schema": True}, {**GROUP, "schema": {"$ref": "http://localhost:1234/a.json"}}, GROUP]
    (folder / "maxItems.json").write_text(json.dumps(groups), encoding="utf-16")
    valid, invalid = [["[1, 2]", "[1,2]"]], ["[1, 2, 3]", "[1,2,3]"]
    expected = Case(Constraint(Kind.JSON, {"maxItems": 2}), valid, invalid, id="maxItems/2", feature="maxItems")
    assert suite.load(tmp_path) == suite.load(folder) == [expected]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([], "no schema to run"),
        (["[]"], ":1: there is no schema"),
        ([json.dumps(GROUP), "{"], ":2:2: not JSON"),
        ([json.dumps({**GROUP, "tests": [{"data": 1, "valid": "yes"}]})], "not true or false"),
        ([json.dumps({**GROUP, "id": "a"})] * 2, ":2: the id 'a' is used twice"),
    ],
)
def test_bad_lines_are_named(tmp_path, lines, message):
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    with pytest.raises(UsageError, match=message):
        suite.load(tmp_path / "a.jsonl")


def test_another_folder_is_refused(tmp_path):
    with pytest.raises(UsageError, match="draft2020-12"):
        suite.load(tmp_path)


@pytest.mark.outside
def test_the_judge_agrees_with_the_test_suite(outside_data):
    cases = suite.load(outside_data / "data" / "json-schema-suite.jsonl")
    assert len(cases) == 355
    for case in cases:
        if case.feature != "format":  # the suite takes it as an annotation
            assert all(case.constraint.judge(texts[0]).valid for texts in case.valid), case.id
            assert all(case.constraint.judge(text).valid is False for text in case.invalid), case.id
