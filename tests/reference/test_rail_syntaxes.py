"""The syntax of calls is learnt from a chat template and from a parser's tag, or else left to vLLM."""

import json

import pytest

from guiderail.calls import choosing, families, learning
from guiderail.calls.templates import Template
from guiderail.serving.backend.grammar import last_turn

from .call_fuzz import mask, whole_calls
from .helpers import accepts
from .writers import WRITERS, dumps, each, named, run, syntax_of, template_of

CALLS = [("f", {"a": "x y"}), ("f", {"a": [1]})]
NO_CALLS = template_of(lambda calls: "")
NESTED_TAGS = run(lambda n, a: f"<call {n}>{each('<{key}>{value}</{key}>', a)}</call>")


def reads(syntaxes, text):
    return whole_calls(syntaxes, {"f": {}}, text) == CALLS


@pytest.mark.parametrize("notation", WRITERS)
@pytest.mark.parametrize("lead", ["", "<think>\n\n</think>\n\n"])
def test_a_template_teaches_its_syntax(notation, lead):
    syntaxes = choosing.syntaxes_for(template_of(WRITERS[notation], lead=lead), None)
    assert reads(syntaxes, WRITERS[notation](CALLS))
    assert "think" not in syntaxes[0].start


def test_a_template_may_take_one_call_only_and_need_its_result_after_it():
    inner = template_of(WRITERS["tagged-json"])._render

    def render(messages, tools, goes_on):
        if messages[-1]["role"] == "assistant" or len(messages) > 3:
            raise ValueError("no")
        return inner(messages, tools, goes_on)

    assert reads(choosing.syntaxes_for(Template(render, ["<|end|>"]), None), WRITERS["tagged-json"](CALLS))


def test_a_template_that_sorts_keys_is_not_held_to_the_schemas_order():
    schema = {"properties": {"z": {}, "a": {}}, "required": ["z", "a"]}
    for notation, is_allowed in (("marked", True), ("keywords", False)):
        answer = WRITERS[notation]([("f", {"a": 1, "z": 2})])
        assert accepts(mask([syntax_of(notation)], {"f": schema}), answer) == is_allowed


@pytest.mark.parametrize("spell", [str, lambda value: f'"{value}"'])
def test_a_history_that_quotes_badly_still_teaches_pythons_literals(spell):
    history = run(lambda n, a: f"{n}({each('{key}={value}', a, spell, ', ')})", "[", ", ", "]")
    syntaxes = choosing.syntaxes_for(template_of(history), named("pythonic"))
    for answer in (WRITERS["keywords"](CALLS), '<|python_start|>[f(a="x y"),f(a=[1])]<|python_end|>'):
        assert reads(syntaxes, answer)
        assert accepts(mask(syntaxes, {"f": {}}, strict=False), answer)


def tag_of(begin, end, style):
    content = {"type": "json_schema", "json_schema": learning.SCHEMA, "style": style}
    tags = [{"type": "tag", "begin": begin % name, "content": content, "end": end} for name in learning.NAMES]
    calls = {"type": "tags_with_separator", "tags": tags, "separator": "\n", "at_least_one": True}
    return {"format": {"type": "tag", "begin": "<all>", "content": calls, "end": ["</all>"]}}


def test_a_named_parsers_tag_is_taken_beside_the_template():
    parser = named("other", tag=tag_of('<invoke name="%s">', "</invoke>", "minimax_xml"))
    write = run(
        lambda n, a: f'<invoke name="{n}">' + each('<parameter name="{key}">{value}</parameter>', a) + "</invoke>"
    )
    syntaxes = choosing.syntaxes_for(template_of(WRITERS["tagged-json"]), parser)
    assert reads(syntaxes, f"<all>{write(CALLS)}</all>") and reads(syntaxes, WRITERS["tagged-json"](CALLS))


def test_a_prompt_may_describe_what_no_history_shows():
    template = template_of(lambda calls: "", prompt="Answer with functools[...]")
    assert choosing.syntaxes_for(template, None) == families.BY_PARSER["phi4_mini_json"]


@pytest.mark.parametrize(
    ("template", "parser", "cause"),
    [
        (NO_CALLS, None, "writes no calls"),
        (NO_CALLS, named("other", reads=False, tag=tag_of("<c %s>", "</c>", "json")), "writes no calls"),
        (template_of(NESTED_TAGS), named("hermes"), "a notation that guiderail does not know"),
        (
            template_of(lambda calls: WRITERS["pairs"](json.loads(dumps(calls).replace("<", "&lt;")))),
            None,
            "a notation that guiderail does not know",
        ),
        (template_of(WRITERS["pairs"]), named("other", reads=False), "reads another syntax"),
    ],
)
def test_what_cannot_be_learnt_is_named(template, parser, cause):
    with pytest.raises(choosing.Unlearnt, match=cause):
        choosing.syntaxes_for(template, parser)


def test_an_earlier_turn_says_nothing_of_this_ones_reasoning():
    assert last_turn([1, 2, 9, 3, 9, 4], {9}) == [9, 4]
    assert last_turn([1, 2], {9}) == [1, 2]
