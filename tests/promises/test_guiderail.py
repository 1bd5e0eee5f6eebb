"""Programs written against the guiderail that release 0.1.0 documented. Add to these tests, and never loosen one."""

import inspect

import pytest

import guiderail
from guiderail import cli

TOKENS = [b'{"', b"n", b'":', b"0", b"4", b"42", b"2}", b"}", b"}}", None]
STOP = 9
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"], "additionalProperties": False}
SOURCES = {
    "json_schema": {"type": "integer", "minimum": 42, "maximum": 42},
    "regex": "42",
    "grammar": 'root ::= "42"',
    "choice": ["42"],
    "structural_tag": {"type": "structural_tag", "format": {"type": "const_string", "value": "42"}},
}


@pytest.fixture(scope="module")
def vocabulary():
    return guiderail.Vocabulary(TOKENS, stop_tokens=[STOP], special_tokens=None)


def test_the_worked_masks(vocabulary):
    guide = guiderail.Guide(guiderail.Constraint.json_schema(SCHEMA, compact=True), vocabulary)
    matcher, mask, masks = guide.matcher(), vocabulary.new_mask(), []
    for token in (0, 1, 2, 4, 7, STOP):
        matcher.fill_mask(mask)
        masks.append(f"{mask[0]:010b}")
        assert matcher.advance(token)
    assert masks == ["0000000001", "0000000010", "0000000100", "0001111000", "0011111000", "1000000000"]
    assert matcher.is_stopped and guide.nbytes > 0 and matcher.steps >= 0


@pytest.mark.parametrize("name", SOURCES)
def test_each_kind_with_a_vocabulary_and_without(vocabulary, name):
    constraint = getattr(guiderail.Constraint, name)(SOURCES[name])
    assert "ACCEPT" in str(constraint.program())
    for guide in (getattr(guiderail, name)(SOURCES[name], vocabulary), guiderail.Guide(constraint, vocabulary)):
        matcher = guide.matcher()
        assert (matcher.advance(TOKENS.index(b"n")), matcher.advance(TOKENS.index(b"42"))) == (False, True)
        fork = matcher.copy()
        matcher.rollback(1)
        assert (fork.is_accepting, matcher.is_accepting) == (True, False)


@pytest.mark.parametrize(("key_order", "allowed"), [("schema", False), ("any", True)])
def test_key_order(key_order, allowed):
    vocabulary = guiderail.Vocabulary([b'{"b":1,"a":1}', None], [1])
    schema = {"type": "object", "properties": {"a": {}, "b": {}}}
    assert guiderail.json_schema(schema, vocabulary, compact=False, key_order=key_order).matcher().advance(0) == allowed


def test_a_refusal_is_a_value_error(vocabulary):
    with pytest.raises(ValueError, match="backreference") as refusal:
        guiderail.regex(r"(a)\1", vocabulary)
    assert isinstance(refusal.value, guiderail.ConstraintError)


@pytest.mark.parametrize(
    ("function", "arguments", "options"),
    [
        (guiderail.Vocabulary.from_tokenizer, ["tokenizer"], {"stop_tokens": None}),
        (guiderail.TransformersProcessor, ["guide"], {"prompt_length": 1}),
        (guiderail.GuidedLLM, ["model"], {"enforce_all": True, "max_model_len": 64}),
        (guiderail.GuidedLLM.generate, ["self", "prompt", "constraint"], {"max_tokens": 5}),
        (guiderail.GuidedLLM.sampling_params, ["self", None], {}),
    ],
)
def test_the_calls_that_need_a_model_keep_their_arguments(function, arguments, options):
    assert inspect.signature(function).bind(*arguments, **options)


@pytest.mark.parametrize("kind", ["json", "compact-json", "any-order-json", "compact-any-order-json"])
def test_show(tmp_path, capsys, kind):
    (tmp_path / "schema").write_text('{"type": "boolean"}')
    cli.main(["show", kind, str(tmp_path / "schema")])
    assert "ACCEPT" in capsys.readouterr().out
