"""Structural tags: each kind of node, each notation, markers in strings, and special tokens."""

import json
import pickle
from random import Random

import pytest

import guiderail
from benchmarks.oracles import allowed
from guidecheck.constraints.spelling import SPACED, UNMARKED
from guidecheck.constraints.syntax import NOTATIONS
from guidecheck.judges import verdict
from guiderail.schema import parameters

from .helpers import BYTES, SMALL, accepts, after, assert_masks_list, wander

NAMES = ["<|call|>", "<|end|>", "<|other|>"]
CALL, END, OTHER, STOP = range(257, 261)
SPECIAL = guiderail.Vocabulary(
    [*BYTES.tokens[:256], b"ab", None, None, None, None], [STOP], dict(enumerate(NAMES, CALL))
)
STRING = {"type": "string"}


def node(kind, **fields):
    return {"type": kind, **fields}


def text(value):
    return node("const_string", value=value)


def schema(value, **more):
    return node("json_schema", json_schema=value, **more)


def tag(begin, content, end):
    return node("tag", begin=begin, content=content, end=end)


def compiled(root, vocabulary=SMALL):
    return guiderail.structural_tag({"type": "structural_tag", "format": root}, vocabulary)


def taking(required=True, **properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties) * required,
        "additionalProperties": False,
    }


def reads(guide, *tokens):
    matcher = guide.matcher()
    flat = [each for token in tokens for each in (token.encode() if isinstance(token, str) else [token])]
    return all(token in allowed(matcher) and matcher.advance(token) for token in flat) and matcher.is_accepting


AB = [tag("<a", text("1"), ">"), tag("<b", text("2"), [">", "]"])]


@pytest.mark.parametrize(
    ("root", "language"),
    [
        (node("sequence", elements=[text("a"), node("or", elements=[text("b"), text("")])]), ["a", "ab"]),
        (node("optional", content=node("regex", pattern="a[bc]")), ["", "ab", "ac"]),
        (node("repeat", min=1, max=4, content=text("ab")), ["ab" * count for count in range(1, 5)]),
        (node("grammar", grammar='root ::= "a" | "bc"'), ["a", "bc"]),
        (node("grammar", grammar='start: "a" | "bc"', syntax="lark"), ["a", "bc"]),
        (node("tags_with_separator", tags=AB, separator=",", stop_after_first=True), ["", "<a1>", "<b2>", "<b2]"]),
        (node("triggered_tags", triggers=["<"], tags=AB[:1], at_least_one=True, stop_after_first=True), ["<a1>"]),
        (schema(taking(a={"enum": [True, None]}), max_whitespace_cnt=0), ['{"a":true}', '{"a":null}']),
    ],
)
def test_the_masks_of_a_finite_tag(root, language):
    assert_masks_list(compiled(root), language)


@pytest.mark.parametrize(
    ("root", "good", "bad"),
    [
        (node("plus", content=text("ab")), ["ab", "abab"], ["", "aba"]),
        (node("star", content=node("optional", content=text("a"))), ["", "aa"], ["b"]),
        (node("repeat", min=2, max=-1, content=text("a")), ["aa", "aaaaa"], ["a"]),
        (node("any_text", excludes=["aab", "é"], max_chars=4), ["", "aa😀b", "abab"], ["aaab", "é", "bbbbb"]),
        (tag("(", node("any_text"), "))"), ["())", "()a))"], ["())a))", "(a"]),
        (node("tags_with_separator", tags=AB, separator=",", at_least_one=True), ["<a1>,<b2]"], ["", "<a1><a1>"]),
        (node("triggered_tags", triggers=["<a", "<b"], tags=AB, excludes=["!"]), ["x<<a1>y<b2><"], ["<a2>", "<a", "!"]),
        (node("triggered_tags", triggers=["<a"], tags=AB[:1], stop_after_first=True), ["x", "x<a1>"], ["<a1>x"]),
        (node("triggered_tags", triggers=["<a"], tags=AB[:1], at_least_one=True), ["<a1>x<a1>"], ["x<a1>", ""]),
        (node("triggered_tags", triggers=["aa"], tags=[tag("aab", text(""), ".")]), ["baab."], ["aaab."]),
        (node("dispatch", rules=[["x=", node("regex", pattern="[0-9]")]]), ["a x=1 x=2.", "x"], ["x=a"]),
        (node("dispatch", rules=[["x=", text("1")]], loop=False), ["a x=1", "a"], ["x=1."]),
        (schema(taking(a=True, b=True), any_order=True), ['{"b":1,"a":2}'], ['{"b":1,"b":2}', '{"b":1}']),
    ],
)
def test_what_a_node_takes(root, good, bad):
    guide = compiled(root)
    assert [each for each in (*good, *bad) if accepts(guide, each)] == good


def test_the_legacy_form():
    given = {"structures": [{"begin": "<f>", "schema": {"type": "null"}, "end": "</f>"}], "triggers": ["<f"]}
    guide = guiderail.structural_tag(json.dumps(given), SMALL)
    assert [accepts(guide, each) for each in ("a<f>null</f>b", "<f>1</f>")] == [True, False]


def test_keys_and_items_stay_distinct_whatever_the_text_around_them_holds():
    content = schema({"type": "object", "additionalProperties": {"type": "array", "uniqueItems": True}})
    guide = compiled(node("triggered_tags", triggers=["<f>"], tags=[tag('<f>{"', content, "</f>")]))
    prose = 'say {"a":1,"a":[1,1]} "['
    assert accepts(guide, prose + '<f>{"{"a":[1,2]}</f>"<f>{"{"a":[1],"b":[1]}</f>' + prose)
    assert not after(guide, prose + '<f>{"{"a":[],"a"') and not after(guide, prose + '<f>{"{"a":[1,1]')


@pytest.mark.parametrize(
    "value",
    [
        STRING,
        {**STRING, "maxLength": 8},
        {"pattern": "^x.*y$"},
        {"const": "x</f>y"},
        {"items": STRING, "uniqueItems": True},
    ],
)
def test_a_marker_gets_into_a_json_string_only_escaped(value):
    guide = compiled(tag("<f>", schema(taking(a=value)), "</f>"))
    call = {"a": ["x</f>y"] if "items" in value else "x</f>y"}
    assert not accepts(guide, f"<f>{SPACED.spell(call)}</f>")
    assert accepts(guide, f"<f>{UNMARKED[1].spell(call)}</f>")


def test_any_escape_breaks_a_marker_up_and_counts_as_one_character():
    guide = compiled(tag("<f>", schema({**STRING, "maxLength": 4}), "</f>"))
    texts = [r'"<\/f>"', r'"\u003C/f>"', '"</g>"', '"<f"', r'"<\/f>x"', '"<f>"']
    assert [accepts(guide, f"<f>{each}</f>") for each in texts] == [True] * 4 + [False] * 2


def test_a_marker_in_a_key_has_one_spelling():
    guide = compiled(
        tag("<f>", schema({"properties": {"<f>": {"type": "null"}}, "additionalProperties": True}), "</f>")
    )
    texts = [r'{"<f\u003e":null}', r'{"</f\u003e":1}', r'{"<f\u003e":1}', '{"</f>":1}']
    assert [accepts(guide, f"<f>{each}</f>") for each in texts] == [True, True, False, False]


def test_random_outputs_satisfy_the_judge_and_hold_no_stray_marker():
    arguments = {"type": "object", "properties": {"a": {"maxLength": 5}, "b": {"uniqueItems": True}}}
    root = node("triggered_tags", triggers=["<a"], tags=[tag("<a>", schema(arguments), "</a>")], at_least_one=True)
    outputs = [wander(compiled(root), Random(seed), 300, b'"]},<a/>') for seed in range(30)]
    assert sum(map(bool, outputs)) > 15
    for output in filter(None, outputs):
        assert verdict("structural_tag", {"format": root}, output).valid is not False, output
        assert json.loads(output[3:].partition("</a>")[0]) is not ...


ARGUMENTS = {
    **taking(city={"pattern": "^[A-Z ]+$", "maxLength": 3, **STRING}, days={"type": ["integer", "null"], "minimum": 1}),
    "additionalProperties": {"type": ["string", "array"]},
}
ARGUMENTS["properties"] |= {"note": STRING, "tags": {"type": "array", "uniqueItems": True}}


@pytest.mark.parametrize("style", parameters.NOTATIONS)
@pytest.mark.parametrize("any_order", [False, True])
def test_each_notation_holds_the_whole_schema(style, any_order):
    guide = compiled(tag("<f>", schema(ARGUMENTS, style=style, any_order=any_order), "</f>"))
    plain, closing = {"city": "A B", "days": 2}, parameters.NOTATIONS[style].closing
    good = [plain, {**plain, "days": None, "note": 'a < "b"\n{', "tags": [1, {"k": "v"}], "more": "x"}]
    good += [{"days": 2, "city": "A"}] * any_order
    bad = [{**plain, **change} for change in ({"city": "ABCD"}, {"city": "a"}, {"city": "A "}, {"days": 0})]
    bad += [{**plain, **more} for more in ({"note": "</f>"}, {"note": closing}, {"tags": [1, 1]}, {"tags": ["</f>"]})]
    bad += [{"city": "A"}]
    for spell in NOTATIONS[style]:
        assert [each for each in (*good, *bad) if accepts(guide, f"<f>{spell(each, SPACED)}</f>")] == good
        assert not accepts(guide, f"<f>{spell(plain, SPACED)}{spell({'days': 'x'}, SPACED)}</f>")
    assert all(wander(guide, Random(seed), 60) != "" for seed in range(3))  # it meets no dead end


def test_a_bare_string_cannot_pass_for_another_type_or_hide_a_marker():
    guide = compiled(schema(taking(a={"type": ["string", "integer"], "minimum": 10}), style="qwen_xml"))
    values = ["12", "5 cats", "5", "\n5\n", "a</ parameter >b"]
    assert [accepts(guide, f"<parameter=a>{each}</parameter>") for each in values] == [True, True, False, False, False]


def test_a_special_token_is_a_terminal_where_the_tag_names_it():
    guide = compiled(tag("<|call|>f", schema(STRING), "<|end|>"), SPECIAL)
    assert allowed(guide.matcher()) == [CALL]
    assert reads(guide, CALL, 'f"x"', END) and not reads(guide, '<|call|>f"x"', END)
    assert not reads(guide, CALL, 'f"', OTHER, '"', END) and not reads(guide, 0xF5)
    assert reads(pickle.loads(pickle.dumps(guide)), CALL, 'f""', END)
    assert allowed(guiderail.regex(".*", SPECIAL).matcher())[-2:] == [256, STOP]


def test_a_trigger_cannot_be_slipped_past_as_tokens_and_text():
    guide = compiled(node("triggered_tags", triggers=["<|call|>f"], tags=[tag("<|call|>f", text("1"), ".")]), SPECIAL)
    assert reads(guide, OTHER, CALL, "g", CALL, "f1.", END)
    assert not reads(guide, CALL, "f2") and not reads(guide, "<|call|>f2")


def test_the_nodes_that_name_tokens():
    begin, end = node("token", token="<|call|>"), node("token", token=END)
    tags = [tag(begin, node("any_tokens", exclude_tokens=[OTHER]), end)]
    guide = compiled(node("token_triggered_tags", trigger_tokens=[CALL], tags=tags), SPECIAL)
    assert reads(guide, "x", OTHER, CALL, "y", END, "z")
    assert not reads(guide, CALL, OTHER, END) and not reads(guide, "<|call|>y", END) and not reads(guide, CALL, "y")
    guide = compiled(node("token_dispatch", rules=[[CALL, node("token", token=256)]]), SPECIAL)
    assert reads(guide, CALL, 256, "x") and not reads(guide, CALL, "x")


@pytest.mark.parametrize(
    ("root", "named"),
    [
        (node("exclude_token"), "'exclude_token'"),
        (node("any_text", max_tokens=5), "`max_tokens`"),
        (schema(True, style="cohere_xml"), "'cohere_xml'"),
        (schema(True, excludes=["bad"]), "'bad'"),
        (schema({"minProperties": 2}, style="glm_xml"), "`minProperties`"),
        (schema(taking(**{"a>b": True}), style="qwen_xml"), "'a>b'"),
        (tag("<f=get>", schema({"format": "idn-email"}), ""), "after '<f=get>'.*idn-email"),
        (node("or", elements=[text("a"), schema(False)]), "no output can satisfy"),
        (node("token", token="<|absent|>"), "absent"),
        (node("triggered_tags", triggers=["["], tags=AB), "none of the `triggers`"),
        (node("repeat", min=2, max=1, content=text("a")), "from 2 to 1"),
        (node("sequence", elements="ab"), "`elements`"),
        (node("tags_with_separator", tags=[text("a")], separator=""), "'const_string'"),
        (None, "None"),
    ],
)
def test_what_cannot_be_enforced_is_refused_by_name(root, named):
    with pytest.raises(guiderail.ConstraintError, match=named):
        compiled(root)


def test_deep_nesting_is_refused():
    root = text("a")
    for _ in range(120):
        root = node("optional", content=root)
    with pytest.raises(guiderail.ConstraintError, match="nested too deeply"):
        compiled(root)
