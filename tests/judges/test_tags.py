"""The judge of structural tags, and the strings that `try` makes for one."""

import json

import pytest

from guidecheck.judges import verdict
from guidecheck.schemas import plan

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer", "maximum": 5}}, "required": ["n"]}
LEGACY = {"structures": [{"begin": "<f>", "schema": SCHEMA, "end": "</f>"}], "triggers": ["<f"]}
TAG = {"begin": "<f>", "content": {"type": "json_schema", "json_schema": SCHEMA}, "end": "</f>"}
THINK = {"type": "tag", "begin": "<t>", "content": {"type": "any_text"}, "end": ["</t>"]}
CALL = '<f>{"n": 1}</f>'


def of(kind, **fields):
    return {"format": {"type": kind, **fields}}


TAGS = [
    (LEGACY, ["", "Hi <", f"a{CALL}b{CALL}"], ['<f>{"n": 6}</f>', "<f", "<fx", CALL[:-1]]),
    (json.dumps(LEGACY), [CALL], ["<f>{}</f>"]),
    (of("triggered_tags", triggers=["<f"], tags=[TAG], at_least_one=True), [CALL + "b"], ["", "a" + CALL]),
    (of("triggered_tags", triggers=["<f"], tags=[TAG], stop_after_first=True), ["a", "a" + CALL], [CALL + "b"]),
    (of("tags_with_separator", tags=[TAG], separator=","), ["", f"{CALL},{CALL}"], [CALL * 2, CALL + ",", "a"]),
    (
        of("sequence", elements=[THINK, {"type": "regex", "pattern": "[0-9]+"}]),
        ["<t>a</t>12"],
        ["<t></t></t>1", "<t>a</t>"],
    ),
    (
        of("or", elements=[{"type": "optional", "content": {"type": "const_string", "value": "a"}}, THINK]),
        ["", "a"],
        ["b"],
    ),
]


@pytest.mark.parametrize(("tag", "valid", "invalid"), TAGS)
def test_texts(tag, valid, invalid):
    seen = {text: verdict("structural_tag", tag, text).valid for text in (*valid, *invalid)}
    assert seen == dict.fromkeys(valid, True) | dict.fromkeys(invalid, False)


@pytest.mark.parametrize("tag", [tag for tag, _, _ in TAGS])
def test_a_plan_has_strings_on_both_sides(tag):
    made = plan.make("structural_tag", tag)
    assert (bool(made.valid), bool(made.invalid), made.notes) == (True, True, [])


@pytest.mark.parametrize(
    "tag",
    [
        {},
        "[",
        of("dispatch"),
        of("json_schema", json_schema={}, style="qwen_xml"),
        of("const_string", value=1),
        of("tag"),
        of("any_text", excludes="a"),
    ],
)
def test_what_is_not_understood_is_undecided(tag):
    assert verdict("structural_tag", tag, "{}").valid is None
