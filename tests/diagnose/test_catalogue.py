"""Errors that no rule knows, placed by the shipped catalogue."""

import json
import re

import pytest

from guidecheck.diagnose import rules
from guidecheck.diagnose.catalogue import advice, messages
from guidecheck.diagnose.catalogue.placing import Clues, is_distinctive, place
from guidecheck.diagnose.harvest.sources import PROJECTS
from guidecheck.diagnose.logs.facts import Facts
from guidecheck.diagnose.rules import causes

from .helpers import diagnose, first, ids, traceback

NO_TOOLS = "When using `tool_choice`, `tools` must be set."
BOTH_FLAGS = "TypeError: Error: --enable-auto-tool-choice and --enable-reasoning cannot be enabled at the same time"


def test_the_catalogue_is_small_credited_and_has_no_address():
    shipped, text = messages.shipped(), messages.PATH.read_text(encoding="utf-8")
    assert {item.package for item in shipped.messages} == set(shipped.credit) == {item.name for item in PROJECTS}
    assert len(text.encode()) < 500_000
    assert not re.search(r"https?://\w|site-packages|/home/|/tmp/", text.partition("\n")[2])


def test_every_distinctive_message_is_placed_in_its_own_package():
    distinctive = [item for item in messages.shipped().messages if is_distinctive(" ".join(item.parts))]
    assert len(distinctive) > 500
    for item in distinctive:
        placed = place(f"ValueError: {item.text.replace('{}', '7')}", Clues("ValueError", (), "", (), Facts()))
        assert placed is not None and item.package in placed.packages, item


@pytest.mark.parametrize(
    "text",
    [
        f"ValueError: {NO_TOOLS}",
        json.dumps({"object": "error", "message": json.dumps(NO_TOOLS), "code": 400}),
        traceback(f"openai.BadRequestError: Error code: 400 - {NO_TOOLS}", "openai/_client.py"),
        NO_TOOLS.removesuffix("."),
        f'Why do I get "{NO_TOOLS}"?',
    ],
)
def test_a_message_is_found_however_it_is_quoted(text):
    finding = first(text)
    assert finding.packages == ("vllm",)
    assert "protocol.py gives it when" in finding.cause
    assert "omit both fields" in finding.fix


def test_the_condition_and_the_releases_are_given():
    cause = first(BOTH_FLAGS).cause
    assert "vLLM 0.7.1 to 0.8.1: `validate_parsed_serve_args` of entrypoints/openai/cli_args.py" in cause
    assert "when `args.enable_auto_tool_choice and args.enable_reasoning`" in cause


def test_a_release_without_the_message_is_offered_only_as_an_upgrade():
    assert "From 0.8.2 on, vLLM no longer has this message" in first(f"vllm==0.7.3\n{BOTH_FLAGS}").fix
    assert "no longer has" not in first(f"vllm==0.20.0\n{BOTH_FLAGS}").fix
    assert "no longer has" not in first(f"ValueError: {NO_TOOLS}").fix


def test_of_a_message_that_quotes_another_the_inner_one_is_placed():
    finding = first("ValueError: Failed to transform json schema into a grammar: maxLength must be an integer")
    assert finding.packages[0] == "xgrammar"
    assert "json_schema_converter.cc" in finding.cause


@pytest.mark.parametrize(
    "text",
    [
        "ValueError: enum must be an array",
        "ValueError: Unsupported tokenizer type: <class 'Mine'>",
        "RuntimeError: schema must be an object or boolean",
        "RuntimeError: Invalid escape sequence",
        "ImportError: Triton is not installed",
        "AssertionError: Batch size mismatch",
        "TypeError: name must be None, an instance of str, or a sequence of str, but got int",
        traceback(f"ValueError: {NO_TOOLS}", "another_engine/protocol.py"),
        traceback("ModuleNotFoundError: No module named 'cv2'", "vllm/reasoning/__init__.py:<module>"),
    ],
)
def test_words_that_other_software_prints_blame_nothing(text):
    assert [finding.packages for finding in diagnose(text).findings] == [()]


def test_common_words_count_once_a_frame_bears_them_out():
    error = "ValueError: Unsupported tokenizer type: <class 'Mine'>"
    assert "Other software may say the same" in first(error).cause
    finding = first(traceback(error, "xgrammar/tokenizer_info.py"))
    assert finding.packages == ("xgrammar",)
    assert "`from_huggingface` of tokenizer_info.py" in finding.cause
    assert "--tokenizer-mode" in finding.fix


def test_a_warning_in_a_healthy_log_is_no_finding():
    warning = "WARNING [serving.py:1] For gpt-oss, we ignore --enable-auto-tool-choice and always enable tool use.\n"
    assert ids("INFO [launcher.py:1] Route: /health\n" * 9 + warning) == []
    assert first(warning).fix == "It is harmless."


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            "RuntimeError: Qwen3 reasoning parser could not locate think start/end tokens in the tokenizer!",
            "--reasoning-parser",
        ),
        ("ERROR [hermes_tool_parser.py:368] Error trying to handle streaming tool call.", "--chat-template"),
        (traceback("IndexError: 1", "vllm/tool_parsers/new_tool_parser.py:extract_tool_calls"), "tool_choice"),
        ("ValueError: Outlines structured outputs backend does not support grammar specifications", "xgrammar backend"),
        ("ValueError: Failed to build DFA number of DFA states exceeds limit of 2147483647", "Simplify"),
        ("RuntimeError: Cannot find field $defs in #/$defs/Item", "Inline the definitions"),
        (
            "ValueError: disable_any_whitespace is only supported for xgrammar and guidance backends.",
            "`disable_any_whitespace`",
        ),
    ],
)
def test_the_advice_fits_the_kind_of_message(text, said):
    assert said in first(text).fix


def test_every_kind_of_advice_is_reached_and_every_list_of_causes_is_used():
    reached = {advice.for_message(item, "").id for item in messages.shipped().messages}
    reached.add(advice.fitting("vllm ", "1 validation error for DeltaFunctionCall").id)
    assert reached == {kind.id for kind in advice.load()}
    assert {item.causes for item in (*advice.load(), *rules.load().values())} - {""} == set(causes.load())
