"""What a tool's arguments need beyond their schema: a grammar for a string, and types that a parser can find."""

import json
from types import SimpleNamespace as Entry

import pytest

import guiderail
from guiderail.schema.grammars import KEYWORD
from guiderail.serving.backend import tools
from guiderail.serving.backend.argument_types import with_types

from .helpers import SMALL, accepts

SUMS = 'start: term ("+" term)*\nterm: /[0-9]+/ | "(" start ")" | /"[^"]*"/\n%ignore " "'
PATCH = 'start: "Begin" LF line+ "End" LF?\nline: "+" /.*/ LF\n%import common.LF'
INTEGER, STRING = {"type": "integer"}, {"type": "string"}


def taking(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def call(syntax, definition, style):
    schema = taking(input={**STRING, KEYWORD: {"syntax": syntax, "definition": definition}})
    if style is None:
        return guiderail.json_schema(schema, SMALL)
    content = {"type": "json_schema", "json_schema": schema, "style": style, "excludes": ["</call>"]}
    return guiderail.structural_tag({"format": content}, SMALL)


def written(value, style):
    return f"<parameter=input>\n{value}\n</parameter>" if style == "qwen_xml" else json.dumps({"input": value})


@pytest.mark.parametrize(
    ("syntax", "definition", "styles", "valid", "near_misses"),
    [
        ("regex", "^[0-9]{3}$", [None, "json", "qwen_xml"], "123", ["12", "1234", "hello"]),
        ("lark", PATCH, [None, "json", "qwen_xml"], 'Begin\n+if a < "é":\nEnd', ["Begin\nEnd", "Begin\n+a\nb\nEnd"]),
        ("lark", SUMS, [None, "json"], '(1 + ("a<b"))+2', ["(1 + 2", "1 +", "1 2"]),
    ],
)
def test_a_string_is_held_to_its_grammar(syntax, definition, styles, valid, near_misses):
    for style in styles:
        guide = call(syntax, definition, style)
        assert [text for text in (valid, *near_misses) if accepts(guide, written(text, style))] == [valid]


@pytest.mark.parametrize(("definition", "value"), [(PATCH, "Begin\n+</call>\nEnd"), (SUMS, '("</call>")')])
def test_a_marker_in_it_must_be_escaped(definition, value):
    guide, text = call("lark", definition, "json"), written(value, "json")
    assert [accepts(guide, each) for each in (text, text.replace(">", "\\u003e"))] == [False, True]


@pytest.mark.parametrize(
    ("syntax", "definition", "style", "cause"),
    [
        ("lark", SUMS, "qwen_xml", "it is recursive"),
        ("lark", "start: missing", None, "malformed Lark"),
        ("gbnf", "", None, "`regex` or `lark`"),
        ("regex", 5, None, "must be a string"),
    ],
)
def test_a_grammar_that_cannot_be_enforced_is_refused(syntax, definition, style, cause):
    with pytest.raises(guiderail.ConstraintError, match=cause):
        call(syntax, definition, style)


@pytest.mark.parametrize(
    ("schema", "shown"),
    [
        (taking(n=INTEGER), INTEGER),
        (taking(n={"const": 2}), {"const": 2, "type": "number"}),
        ({"allOf": [taking(n=INTEGER)]}, {"type": "number"}),
        ({"$ref": "#/$defs/A", "$defs": {"A": taking(n={"type": "boolean"})}}, {"type": "boolean"}),
        ({"required": ["n"], "additionalProperties": INTEGER}, {"type": "number"}),
        (
            {"anyOf": [taking(n={"type": "null"}), taking(n={"type": "array"})]},
            {"anyOf": [{"type": "null"}, {"type": "array"}]},
        ),
        (
            taking(n={"type": "array", "items": taking(m={"const": 2})}),
            {"type": "array", "items": taking(m={"const": 2, "type": "number"})},
        ),
        (taking(n={"divisibleBy": 2}), {"divisibleBy": 2}),
    ],
)
def test_a_parser_is_shown_each_arguments_type(schema, shown):
    before = json.dumps(schema)
    found, in_doubt = with_types(schema)
    assert (found["properties"], in_doubt, json.dumps(schema)) == ({"n": shown}, (), before)


def test_an_argument_that_is_a_string_in_only_one_case_is_in_doubt():
    assert with_types({"anyOf": [taking(n=STRING), taking(n=INTEGER)]})[1] == ("n",)
    assert with_types(taking(n={"anyOf": [STRING, INTEGER]}))[1] == ()


def test_only_the_allowed_tools_are_in_the_grammar():
    first, second = (Entry(type="function", function=Entry(name=name)) for name in "ab")
    offered = [first, second, Entry(type="mcp", server_label="wiki")]
    for reference in ({"type": "function", "name": "b"}, {"type": "function", "function": {"name": "b"}}):
        assert tools.for_the_grammar(offered, [reference, {"type": "mcp", "server_label": "wiki"}]) == offered[1:]
    with pytest.raises(guiderail.ConstraintError, match="not among the request's tools"):
        tools.for_the_grammar(offered, [{"type": "function", "name": "c"}])
