"""One description of a syntax makes the mask and the reader, and they agree with how calls are really written."""

import json
import random

import pytest

from benchmarks.coverage import BYTES
from guiderail import Constraint, ConstraintError, structural_tag
from guiderail.calls import families
from guiderail.calls.reader import CallReader
from guiderail.calls.types import types_of

from .call_fuzz import calls_and_schemas, check_damaged, check_walks, cuts, mask, read, whole_calls
from .helpers import accepts
from .writers import WRITERS, syntax_of

every_notation = pytest.mark.parametrize("notation", WRITERS)
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
STRICT = {
    "type": "object",
    "properties": {
        "a": {"type": "string", "pattern": "^[a-z' \n]+$", "minLength": 2, "maxLength": 6},
        "n": {"anyOf": [{"type": "integer", "maximum": 5}, TEXT]},
        "o": {
            "properties": {"k": {"enum": ["x", "it's"]}, "b": {"type": "boolean"}},
            "required": ["k"],
            "type": "object",
        },
        "u": {"type": "array", "items": NUMBER, "uniqueItems": True},
    },
    "required": ["a"],
    "additionalProperties": False,
}
VALID = {"a": " ab\n", "n": 5, "o": {"b": True, "k": "it's"}, "u": [1, 2]}


def one(notation, schema, arguments):
    """What is read of one call, as JSON, so that 1 and True differ."""
    ((_, found),) = whole_calls([syntax_of(notation)], {"f": schema}, WRITERS[notation]([("f", arguments)]))
    return json.dumps(found, sort_keys=True)


@every_notation
def test_random_calls_are_allowed_and_come_back_equal_however_they_are_cut(notation):
    chance, syntaxes = random.Random(notation), [syntax_of(notation)]
    for number in range(60):
        calls, schemas = calls_and_schemas(chance)
        before, after = chance.choice([("", ""), ("I will look.\n", ""), ("a < b", " Done [1].")])
        answer = before + WRITERS[notation](calls) + after
        text, found = read(syntaxes, schemas, cuts(chance, answer))
        assert text == before + after, answer
        assert json.dumps([(name, json.loads(own)) for name, own, _ in found], sort_keys=True) == json.dumps(
            calls, sort_keys=True
        )
        assert number > 14 or accepts(mask(syntaxes, schemas, strict=number % 2), answer), answer


@every_notation
def test_damage_never_raises_or_passes_for_a_whole_call(notation):
    chance = random.Random(notation)
    for _ in range(40):
        check_damaged(chance, notation)


@every_notation
def test_a_call_that_is_cut_inside_its_arguments_is_not_whole(notation):
    answer = WRITERS[notation]([("f", {"a": "x </call> }", "z": 12})])
    for end in range(answer.index("12") + 3):
        assert not whole_calls([syntax_of(notation)], {"f": {}}, answer[:end]), answer[:end]


@every_notation
def test_whatever_a_strict_mask_allows_is_read_as_valid_calls(notation):
    valid = WRITERS[notation]([("f", VALID), ("g", {})])
    schemas = {"f": STRICT, "g": {"type": "object", "additionalProperties": NUMBER}}
    assert check_walks(random.Random(notation), [syntax_of(notation)], schemas, valid, 40) > 5


@pytest.mark.parametrize("parser", ["llama3_json", "mistral", "xlam", "granite"])
def test_a_familys_syntaxes_open_no_way_round_each_other(parser):
    valid = '<|python_tag|>[TOOL_CALLS][{"name": "f", "arguments": {"a": "ab"}}; {"name": "f", "arguments": {"a": 1}}]'
    assert check_walks(random.Random(parser), families.BY_PARSER[parser], {"f": STRICT}, valid, 60) > 5


@pytest.mark.parametrize(
    ("parser", "answer"),
    [
        ("llama3_json", '{"name": "f", "parameters": {"name": "f", "parameters": {"a": "ab"}}}'),
        ("mistral", '[TOOL_CALLS]{"name": "f", "arguments": {"a": "ab"}} {"name": "f", "arguments": {}}'),
    ],
)
def test_free_text_cannot_begin_a_call_that_the_mask_does_not_see(parser, answer):
    syntaxes = families.BY_PARSER[parser]
    assert whole_calls(syntaxes, {"f": STRICT}, answer)[-1][1].get("a") is None
    assert not accepts(mask(syntaxes, {"f": STRICT}), answer)


@every_notation
def test_a_strict_tool_gets_its_whole_schema_and_any_other_only_its_types(notation):
    strict, loose = (mask([syntax_of(notation)], {"f": STRICT}, strict=it) for it in (True, False))
    for change, is_valid, is_typed in [
        ({}, True, True),
        ({"n": "many"}, True, True),
        ({"a": "a"}, False, True),
        ({"a": "abcdefg"}, False, True),
        ({"a": "AB"}, False, True),
        ({"n": 6}, False, True),
        ({"o": {"k": "y"}}, False, True),
        ({"u": [1, 1]}, False, True),
        ({"other key": 1}, False, True),
        ({"u": 3}, False, False),
        ({"o": "text"}, False, False),
    ]:
        answer = WRITERS[notation]([("f", {**VALID, **change})])
        assert (accepts(strict, answer), accepts(loose, answer)) == (is_valid, is_typed), answer
    for calls in ([("f", {"n": 1})], [("f", VALID), ("unknown", {})]):
        answer = WRITERS[notation](calls)
        assert not accepts(loose, answer) or whole_calls([syntax_of(notation)], {"f": STRICT}, answer) == calls[:1]
    assert not accepts(loose, WRITERS[notation]([("f", {"n": 1})]))


@every_notation
def test_the_choice_to_call_is_the_models_unless_the_request_makes_it(notation):
    call, syntaxes = WRITERS[notation]([("f", {})]), [syntax_of(notation)]
    two, answer = WRITERS[notation]([("f", {})] * 2), ("json", json.dumps({"type": "array", "items": NUMBER}))
    for options, allowed in [
        ({}, [call, two, "[1]", "Hello", f"So:\n{call}"]),
        ({"is_forced": True}, [call, two]),
        ({"is_forced": True, "is_single": True}, [call]),
        ({"answer": answer}, [call, two, "[1]"]),
    ]:
        guide = mask(syntaxes, {"f": {}}, **options)
        assert [it for it in (call, two, "[1]", "Hello", f"So:\n{call}") if accepts(guide, it)] == allowed


@pytest.mark.parametrize(
    ("schema", "text", "expected"),
    [
        (TEXT, "null", "null"),
        (TEXT, '{"a": 1}', '{"a": 1}'),
        ({"type": ["string", "null"]}, "None", None),
        ({"type": ["string", "null"]}, "none", "none"),
        ({"type": ["string", "integer"]}, "007", "007"),
        ({"type": ["string", "integer"]}, "2.5", "2.5"),
        ({"type": ["string", "array"]}, "[draft] one", "[draft] one"),
        ({"type": ["string", "array"]}, "['a', True]", ["a", True]),
        ({"allOf": [{"const": 3}]}, "3", 3),
        ({"enum": ["1", "2"]}, "1", "1"),
        ({}, '{"a": (1, .5)}', {"a": [1, 0.5]}),
        (NUMBER, "many", "many"),
    ],
)
def test_a_bare_value_has_the_type_that_its_schema_gives(schema, text, expected):
    for whole in ({"properties": {"k": schema}}, {"additionalProperties": schema}):
        assert one("lines", whole, {"k": text}) == json.dumps({"k": expected})


def test_types_are_found_in_a_schema_that_cannot_be_enforced():
    odd = {"a": {"type": "string", "pattern": r"(a)\1"}, "b": {"$ref": "#/$defs/B"}, "c": {"$ref": "#/nowhere"}}
    schema = {"properties": {**odd, "d": {"type": "float"}}, "required": ["b"], "$defs": {"B": {"type": "array"}}}
    with pytest.raises(ConstraintError, match="in the tool 'f'"):
        mask([syntax_of("lines")], {"f": schema})
    loose = types_of(json.dumps(schema)).loose_schema()
    assert (loose["properties"], loose["required"]) == ({"a": {"type": ["string"]}, "b": {"type": ["array"]}}, ["b"])


def test_a_strict_tool_is_refused_where_only_its_case_tells_an_arguments_type():
    cases = [{"properties": {"t": {"const": n}, "v": it}, "required": ["t"]} for n, it in enumerate((TEXT, NUMBER))]
    with pytest.raises(ConstraintError, match="the type of 'v' can't be told"):
        mask([syntax_of("lines")], {"f": {"anyOf": cases}})
    assert accepts(mask([syntax_of("typed")], {"f": {"anyOf": cases}}), WRITERS["typed"]([("f", {"t": 0, "v": "5"})]))


@every_notation
def test_arguments_are_streamed_as_they_are_written(notation):
    answer = WRITERS[notation]([("f", {"a": "word " * 40})])
    reader = CallReader([syntax_of(notation)], ["f"], lambda name, key: frozenset(["string"]))
    reader.feed(answer[: answer.index("word") + 100])
    assert [call.arguments.count("word") for call in reader.calls] == ([] if notation == "list-name-last" else [20])


@pytest.mark.parametrize(
    ("notation", "answer", "text", "arguments"),
    [
        ("tagged-json", '<call>{"arguments": {"a": "x"}, "name": "f"}</call>', "", {"a": "x"}),
        ("tagged-json", '<call>{"type": "function", "name": "f", "parameters": {}, "id": "c1"}</call>', "", {}),
        ("tagged-json", '<call>{"name": "f", "arguments": "{\\"a\\": \\"x\\"}"}</call>', "", {"a": "x"}),
        ("tagged-json", '<call>{"name": "f", "arguments": {"a": "x\ny"}}', "", {"a": "x\ny"}),
        ("tagged-json", "Use <call> to call.", "Use <call> to call.", None),
        ("tagged-json", 'So <call>{"name": "f', "So ", None),
        ("tagged-json", '<call>{"name": "f", "arguments": {"a" 1}}</call>', None, None),
        ("bare-json", '{"name": "Ada", "parameters": {}}', None, None),
        ("keywords", "[f(a='''x'y''', )]", "", {"a": "x'y"}),
        ("keywords", "[f(a='\\d\\x41')]", "", {"a": "\\dA"}),
        ("keywords", "[see(1)]", None, None),
        ("lines", "<call><function=f><parameter=a>\nx\n<parameter=b>y\n</function></call>", "", {"a": "x", "b": "y"}),
        ("typed", '<calls><i name="f"><p name="q&amp;a" string="true">1</p></i></calls>', "", {"q&a": "1"}),
        ("typed", " \n", " \n", None),
    ],
)
def test_what_models_write_beside_their_templates_spelling(notation, answer, text, arguments):
    syntaxes, schemas = [syntax_of(notation)], {"f": {}}
    assert read(syntaxes, schemas, answer)[0] == (answer if text is None else text)
    assert whole_calls(syntaxes, schemas, answer) == ([] if arguments is None else [("f", arguments)])


def test_a_forced_call_leaves_no_room_to_dawdle():
    guide, call = (
        mask([syntax_of("tagged-json")], {"f": {}}, is_forced=True),
        '<call>{"name": "f", "arguments": {}%s}</call>',
    )
    assert accepts(guide, "\n\n" + call % "")
    assert not any(accepts(guide, it) for it in ("\t" + call % "", "\n" * 3 + call % "", call % ', "id": "1"'))


def test_white_space_may_follow_the_last_parameter_of_a_structural_tag():
    schema = {"type": "json_schema", "json_schema": {"properties": {"a": NUMBER, "b": NUMBER}}, "style": "minimax_xml"}
    guide = structural_tag({"format": {"type": "tag", "begin": "<f>", "content": schema, "end": "</f>"}}, BYTES)
    assert accepts(guide, '<f><parameter name="a">1</parameter>\n    </f>')


def test_a_format_may_hold_what_looks_like_a_call():
    answer = json.dumps(["<call>f</call>"])
    assert read([syntax_of("pairs")], {"f": {}}, answer, calls_come_first=True) == (answer, [])


def test_the_frames_of_messages_are_no_part_of_the_text():
    (muse,), call = (
        families.IN_MESSAGES[1],
        '<atem:function_calls><atem:invoke name="f"></atem:invoke></atem:function_calls>',
    )
    answer = f" to=user<|message|>I go to town.<|eom|><|start|>assistant to=f<|message|>{call}"
    assert read([muse], {"f": {}}, answer) == ("I go to town.", [("f", "{}", True)])
    forced = mask([muse], {"f": {}}, is_forced=True)
    assert accepts(forced, f" to=self<|message|>Hm.<|eom|><|start|>assistant to=f<|message|>{call}")
    assert not accepts(forced, answer)


@pytest.mark.parametrize("source", ["", "[1]", '[[["", "", ["{}", "", 0], "", "", "", [], [], 0]], [], 0, 0, null]'])
def test_a_made_up_description_is_refused(source):
    with pytest.raises(ConstraintError, match="no description of calls"):
        Constraint("calls", source).program()
