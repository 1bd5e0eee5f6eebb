import itertools
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from guidecheck.errors import UsageError
from guidecheck.judges import base, unreadable, verdict

DRAFT7 = "http://json-schema.org/draft-07/schema#"


@pytest.mark.parametrize(
    ("schema", "text", "expected"),
    [
        ({"multipleOf": 0.01}, "19.99", True),
        ({"multipleOf": 0.01}, "19.991", False),
        ({"maximum": 1}, "1.00000000000000000001", False),
        ({"type": "integer"}, "1e400", True),
        ({"type": "integer"}, "9" * 5000, True),
        ({"const": 0.1}, "0.10", True),
        ({}, "NaN", False),
        ({}, '{"a": 1, "a": 1}', False),
        ({}, '"a\tb"', False),
        ('{"type": "integer"}', "1", True),
        ({"pattern": r"^\p{L}+$"}, '"é"', True),
        ({"pattern": r"^\p{L}+$"}, '"1"', False),
        ({"pattern": r"^\w$"}, '"é"', None),
        ({"pattern": r"^\w$", "maxLength": 0}, '"é"', False),
        ({"oneOf": [{"pattern": r"^\w$"}, {"pattern": r"^\W$"}]}, '"é"', None),
        ({"patternProperties": {r"^\p{Lu}": {}}, "additionalProperties": False}, '{"É": 1}', True),
        ({"patternProperties": {r"^\p{Lu}": {}}, "unevaluatedProperties": False}, '{"é": 1}', False),
        ({"$schema": DRAFT7, "items": {"$ref": "#"}, "multipleOf": 0.01, "pattern": r"\p{L}"}, '[[19.99, "a"]]', True),
        ({"items": [{"type": "null"}]}, "[1]", False),
        ({"minimum": 1, "exclusiveMinimum": True}, "1", False),
        ({"type": "string", "nullable": True}, "null", None),
        ({"dependencies": {"a": ["b"]}}, '{"a": 1}', None),
        ({"format": "date-time"}, '"banana"', False),
        ({"format": "date-time"}, '"1998-12-31T23:59:60Z"', None),
        ({"format": "date"}, '"0000-01-01"', None),
        ({"format": "email"}, '"@"', False),
        ({"format": "email"}, '"a b@c"', None),
        ({"format": "duration"}, '"PT1.5S"', None),
        ({"format": "colour"}, '"x"', True),
    ],
)
def test_json_at_the_edges(schema, text, expected):
    assert verdict("json", schema, text).valid is expected


def test_the_keyword_inside_a_union_is_named():
    schema = {"properties": {"a/b": {"items": {"anyOf": [{"type": "integer", "minimum": 0}, {"type": "null"}]}}}}
    judged = verdict("json", schema, '{"a/b": [null, -1]}')
    assert (judged.keyword, judged.pointer, judged.format_only) == ("minimum", "/a~1b/1", False)


def test_a_format_miss_is_told_apart():
    schema = {"format": "date", "maxLength": 5}
    assert verdict("json", schema, '"soon"').format_only
    judged = verdict("json", schema, '"very soon"')
    assert (judged.keyword, judged.format_only) == ("maxLength", False)


@pytest.mark.parametrize(
    ("kind", "constraint", "text", "expected"),
    [
        ("json_object", None, "{}", True),
        ("json_object", None, "[]", False),
        ("regex", "a|ab", "ab", True),
        ("regex", "a$", "a\n", False),
        ("regex", r"\d", "٣", None),
        ("regex", r"\w", "²", None),
        ("regex", r"[^\W]", "-", False),
        ("regex", ".", "\r", None),
        ("regex", "a{e<=1}", "b", False),
        ("regex", r"\x{41}", "A", True),
        ("lark", "start: /a|ab/", "ab", True),
        ("lark", "start: INT INT\n%import common.INT", "12", None),
        ("lark", "start: INT INT\n%import common.INT", "1", False),
        ("lark", 'start: "a" /b*/ "c"', "ac", True),
        ("lark", 'start: "a" "b"\n%ignore " "', " ab", None),
        ("lark", "start: C_COMMENT\n%import common.C_COMMENT", "/* a */ */", False),
        ("lark", "start: ESCAPED_STRING\n%import common.ESCAPED_STRING", '"a"b"', False),
        ("gbnf", 'root ::= a a "x"\na ::= "" | "y"', "yx", True),
        ("gbnf", r"root ::= [\]a-]", "-", True),
        ("gbnf", 'root ::= "#" # note', "#", True),
        ("choice", ["a"], "a ", False),
    ],
)
def test_other_kinds_at_the_edges(kind, constraint, text, expected):
    assert verdict(kind, constraint, text).valid is expected


@pytest.mark.parametrize(
    ("kind", "constraint", "reason"),
    [
        ("json", {"type": "text"}, "not a JSON Schema: at /type"),
        ("json", "{", "not JSON"),
        ("regex", "(", "not a regular expression"),
        ("regex", "[[:alpha:]]", "dialects differ"),
        ("regex", "((a{1000}){1000}){1000}", "limit"),
        ("regex", "(" * 5000 + ")" * 5000, "nested too deeply"),
        ("lark", "start: missing", "not a Lark grammar"),
        ("lark", 'other: "a"', "start"),
        ("lark", "start: A\n%import .secrets.A", "imports a file"),
        ("gbnf", "root ::= missing", "no rule named missing"),
        ("gbnf", 'root ::= "a"\nb ::= ("a"', "line 2"),
        ("gbnf", 'root ::= "a"{999999999}', "limit"),
        ("choice", "a", "list of strings"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_unreadable_constraint_judges_nothing(kind, constraint, reason):
    assert reason in unreadable(kind, constraint)
    assert verdict(kind, constraint, "a").valid is None


FAN = {str(n): {"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)} | {"40": False}


@pytest.mark.parametrize(
    ("kind", "constraint", "text"),
    [
        ("regex", r"(a|aa)+(?<!a)", "a" * 80),
        ("json", {"patternProperties": {r"^(a|aa)+(?<!a)": {}}}, json.dumps({"a" * 80: 1})),
        ("json", {"$ref": "#/$defs/0", "$defs": FAN}, "1"),
        ("json", {"$ref": "#"}, "1"),
        ("json", {"$ref": "urn:example:elsewhere"}, "1"),
        ("json", {"multipleOf": 3}, "1e999999999"),
        ("json", {}, "[" * 500_000),
        ("lark", "start: " + " ".join(f'"{n}"?' for n in range(40)), "1"),
        ("gbnf", 'root ::= root root | "a"', "a" * 5000),
    ],
    ids=lambda value: str(value)[:30],
)
def test_hostile_input_ends_undecided(kind, constraint, text, monkeypatch):
    monkeypatch.setattr(base, "SECONDS", 0.1)
    judged = verdict(kind, constraint, text)
    assert judged.valid is None
    assert judged.reason


def test_an_unknown_kind_is_a_usage_error():
    with pytest.raises(UsageError, match="unknown kind"):
        verdict("yaml", "", "")


EXPRESSIONS = st.recursive(
    st.sampled_from(['"a"', '"b"', '""', "[ab]"]),
    lambda inner: (
        st.builds("({} {})".format, inner, inner)
        | st.builds("({} | {})".format, inner, inner)
        | st.builds("({}){}".format, inner, st.sampled_from(["*", "+", "?", "{2}", "{1,3}", "{2,}"]))
    ),
    max_leaves=5,
)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(EXPRESSIONS)
def test_the_recogniser_agrees_with_re_on_regular_grammars(expression):
    pattern = re.compile(re.sub('[" ]', "", expression))
    for text in ("".join(letters) for size in range(4) for letters in itertools.product("ab", repeat=size)):
        assert verdict("gbnf", f"root ::= {expression}", text).valid is bool(pattern.fullmatch(text))
