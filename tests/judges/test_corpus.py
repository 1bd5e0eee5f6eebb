import json

import pytest
from jsonschema import Draft202012Validator

from guidecheck.checks import basic
from guidecheck.constraints import corpus
from guidecheck.judges import KINDS

CASES = corpus.load()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.id)
def test_the_judges_agree_with_every_expected_verdict(case):
    valid = [text for entry in case.valid for text in entry]
    assert case.invalid and (valid or case.unsure)
    for texts, expected in ((valid, True), (case.invalid, False), (case.unsure, None)):
        for text in texts:
            assert case.constraint.judge(text).valid is expected, text
            assert all(character >= " " or character in "\t\n" for character in text)


def test_keys_are_in_one_order_whether_a_release_sorts_them_or_not():
    def in_order(pairs):
        assert [key for key, _ in pairs] == sorted(key for key, _ in pairs)

    for case in (basic.JSON, *(case for case in CASES if case.constraint.kind == "json")):
        for entry in case.valid:
            json.loads(entry[0], object_pairs_hook=in_order)


def test_ids_are_unique_and_every_kind_is_covered():
    assert len(corpus.features()) == len(CASES) >= 200
    assert {case.constraint.kind for case in CASES} == set(KINDS) - {"structural_tag"}


def test_the_core_is_small_and_light():
    core = [case for case in CASES if case.core]
    assert len(core) == 12
    assert not any(case.heavy for case in core)


def test_every_keyword_is_tested_with_and_without_a_type():
    features = set(corpus.features().values())
    keywords = set(Draft202012Validator.VALIDATORS)
    assert keywords <= features
    assert {f"{keyword} without type" for keyword in keywords - {"type", "$dynamicRef"}} <= features


def test_spellings_change_only_the_space_between_tokens():
    assert corpus.spellings('{\n "a, b":[1.0 ,"\\": "]}') == ['{"a, b": [1.0, "\\": "]}', '{"a, b":[1.0,"\\": "]}']
    assert corpus.spellings(json.dumps("a")) == ['"a"']
