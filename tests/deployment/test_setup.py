import json
import shlex
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.version import Version

from guidecheck.deployment import BackendOption, Setup, profile_of

CONFIG = "--structured-outputs-config"


def read(line):
    return Setup(flags=tuple(shlex.split(line)))


@pytest.mark.parametrize(
    ("line", "field", "value"),
    [
        ("--tool-call-parser hermes", "tool_parser", "hermes"),
        ("--tool_call_parser=hermes", "tool_parser", "hermes"),
        ("--tool-call-parser mistral --tool-call-parser hermes", "tool_parser", "hermes"),
        ("--tool-call-pars hermes", "tool_parser", "hermes"),
        ("--tool-parser-plugin hermes", "tool_parser", None),
        ("--reasoning-parser-plugin a.py", "reasoning_parser", None),
        (f"{CONFIG}.reasoning_parser=qwen3", "reasoning_parser", "qwen3"),
        (f"""{CONFIG} '{{"disable_any_whitespace": true, "backend": "guidance"}}'""", "backend", "guidance"),
        ("--structured_outputs_config.backend outlines", "backend", "outlines"),
        (f"""{CONFIG} '{{"backend": "guidance"}}' {CONFIG}.disable_any_whitespace true""", "backend", ""),
        (f"{CONFIG} '{{not json'", "backend", ""),
        ("--guided-decoding-backend xgrammar:disable-any-whitespace", "backend", "xgrammar"),
        ("--no-async-scheduling", "async_scheduling", False),
        ("--enable_auto_tool_choice --seed -1", "auto_tools", True),
        ("""-sc '{"method": "ngram"}'""", "speculation", '{"method": "ngram"}'),
        ("--speculative-config.method ngram", "speculation", '{"method": "ngram"}'),
        ("--spec-method mtp --spec-tokens 2", "speculation", '{"method": "mtp", "num_speculative_tokens": 2}'),
    ],
)
def test_each_spelling_is_read(line, field, value):
    assert getattr(read(line), field) == value


@pytest.mark.parametrize(
    "line", ["--guided-decoding-backend guidance", f"{CONFIG}.backend=guidance", "-sc '{}'", "--tool-call-parser"]
)
def test_a_spelling_that_a_release_may_refuse_reaches_it_as_given(line):
    setup = replace(read(line), backend="guidance" if "guidance" in line else "")
    assert setup.words(BackendOption.STRUCTURED) == tuple(shlex.split(line))


@pytest.mark.parametrize("given", [f"{CONFIG} '{{\"a\": true}}'", f"{CONFIG}='{{\"a\": true}}'"])
def test_a_users_configuration_does_not_hide_the_chosen_backend(given):
    flag, value, *rest = replace(read(f"{given} --seed 1"), backend="guidance").words(BackendOption.STRUCTURED)
    assert (flag, json.loads(value), rest) == (CONFIG, {"backend": "guidance", "a": True}, ["--seed", "1"])


def test_nor_do_their_dotted_keys():
    words = replace(read(f"{CONFIG}.a true"), backend="guidance").words(BackendOption.STRUCTURED)
    assert words == (f"{CONFIG}.backend", "guidance", f"{CONFIG}.a", "true")


@pytest.mark.parametrize(
    ("backend", "release", "command"),
    [
        ("guidance", "0.36.0", f"""vllm serve MODEL {CONFIG} '{{"backend": "guidance"}}'"""),
        ("guidance", "0.11.0rc1", f"""vllm serve MODEL {CONFIG} '{{"backend": "guidance"}}'"""),
        ("guidance", "0.10.2", "vllm serve MODEL --guided-decoding-backend guidance"),
        ("guiderail", "0.36.0", "guiderail serve MODEL"),
        ("", "0.4.0", "python -m vllm.entrypoints.openai.api_server --model MODEL"),
    ],
)
def test_the_command_is_in_the_releases_own_words(backend, release, command):
    assert Setup(backend=backend).command(Version(release)) == command


NAMES = st.none() | st.sampled_from(["hermes", "a b", "it's", "$(x)"])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.builds(
        Setup,
        backend=st.sampled_from(["", "auto", "guidance"]),
        flags=st.sampled_from([(), ("--seed", "1"), ("-tp", "2", "--enforce-eager")]),
        tool_parser=NAMES,
        reasoning_parser=NAMES,
        auto_tools=st.booleans(),
        async_scheduling=st.none() | st.booleans(),
    ),
    st.sampled_from(["0.8.2", "0.36.0"]),
)
def test_a_command_reads_back_as_its_setup(setup, release):
    again = Setup(flags=tuple(shlex.split(setup.command(Version(release)))[3:]))
    assert replace(again, flags=setup.flags) == setup


def test_a_cut_vocabulary_keeps_its_models_profile():
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    assert [profile_of(name) for name in (model, f"{model}:2000", "org/other", None)] == [*["smollm2"] * 2, None, None]


@pytest.mark.parametrize(("backend", "fixed"), [("guidance", "guidance"), ("auto", "xgrammar"), ("", "xgrammar")])
def test_fixing_white_space_keeps_a_backend_that_can(backend, fixed):
    name, value = Setup(backend=backend).without_free_white_space().words(BackendOption.STRUCTURED)
    assert (name, json.loads(value)) == (CONFIG, {"backend": fixed, "disable_any_whitespace": True})
