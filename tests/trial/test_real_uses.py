"""`try` on a real vLLM 0.36.0 with parsers and speculation, sound and broken on purpose."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.real

ENUM, CODE = {"enum": ["north", "south"]}, {"type": "string", "pattern": "^[A-Z]+$", "maxLength": 2}
NAMED = {"type": "function", "function": {"name": "f"}}
BROKEN = ("--tool-parser-plugin", Path(__file__).with_name("broken_plugin.py"))
SPECULATION = ("--speculative-config", '{"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_max": 3}')


def calling(argument, choice="required"):
    parameters = {"type": "object", "properties": {"a": argument}, "required": ["a"], "additionalProperties": False}
    tools = [{"type": "function", "function": {"name": "f", "parameters": parameters, "strict": True}}]
    return {"messages": [{"role": "user", "content": "Go."}], "tools": tools, "tool_choice": choice}


def parser(name):
    return "--enable-auto-tool-choice", "--tool-call-parser", name


@pytest.fixture
def tried(guidecheck):
    def run(inputs, *flags):
        options = ("--vllm", "0.36.0", "--runner", "venv", "--no-suggest", "--again", "--json")
        return guidecheck("try", "in.json", *options, "--", *flags, files={"in.json": inputs}).json["results"]

    return run


def outcomes(results):
    return [result["outcome"] for result in results]


def test_hermes(tried):
    results = tried([calling(ENUM), calling(CODE), calling({"type": "string"})], *parser("hermes"))
    assert outcomes(results) == ["pass", "leaks", "garbled"]
    assert (results[1]["keyword"], results[2]["counterexample"]) == ("maxLength", '{"a": "</tool_call>"}')


@pytest.mark.parametrize(
    ("flags", "outcome"),
    [
        ((*parser("hermes"), "--structured-outputs-config", '{"backend": "guidance"}'), "refused"),
        (parser("gemma4"), "ignored"),
    ],
)
def test_forced_calls_that_fail(tried, flags, outcome):
    assert outcomes(tried([calling(ENUM), calling(ENUM, NAMED)], *flags)) == [outcome] * 2


def test_speculation_after_reasoning(tried):
    (result,) = tried(calling(ENUM), *parser("hermes"), "--reasoning-parser", "qwen3", *SPECULATION)
    assert result["outcome"] == "pass"
    assert min(result["drafts"].values()) > 0


def test_a_parser_that_mangles_one_value_is_caught(tried):
    (result,) = tried(calling({"enum": ["007", "7"]}), *BROKEN, *parser("mangling"))
    assert (result["outcome"], result["faults"][0]["received"]) == ("garbled", 'f({"a": "7"})')


def test_a_rollback_that_falls_short_is_caught(tried):
    schema = calling(ENUM)["tools"][0]["function"]["parameters"]
    assert outcomes(tried(schema, *BROKEN, *parser("hermes"), *SPECULATION))[0] in ("error", "too-strict", "leaks")
