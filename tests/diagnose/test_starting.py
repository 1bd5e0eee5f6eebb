"""A pasted command that cannot start a server."""

import pytest

from guidecheck.diagnose import rules
from guidecheck.diagnose.catalogue.messages import Option, shipped

from .helpers import diagnose, first

TOOLS = "--enable-auto-tool-choice --tool-call-parser"
FORMS = [
    f"$ vllm serve m {TOOLS} NAME 2>&1 | tee log",
    "python -m vllm.entrypoints.openai.api_server \\\n  --enable_auto_tool_choice \\\n  --tool_call_parser=NAME",
    f"docker run --gpus all \\\n  vllm/vllm-openai:latest \\\n  --model m {TOOLS} 'NAME'",
    f"I start it with `vllm serve m {TOOLS} NAME`, and it's gone.",
    'CMD ["vllm", "serve", "m", "--enable-auto-tool-choice", "--tool-call-parser", "NAME"]',
    f"services:\n  a:\n    image: vllm/vllm-openai:latest\n    command: >\n      m\n      {TOOLS} NAME\n    ipc: host",
    "- name: a\n  image: vllm/vllm-openai\n  args:\n  - --enable-auto-tool-choice\n  - --tool-call-parser\n  - NAME\n",
    'command: ["vllm", "serve"]\nargs: [\n  "--enable-auto-tool-choice",\n  "--tool-call-parser", "NAME"\n]',
    f'guiderail serve m --speculative-config \'{{\n  "method": "ngram"\n}}\' {TOOLS} NAME',
]


def result(command, version="0.35.0"):
    diagnosis = diagnose(f"{command}\n\nvllm=={version}\n")
    return [finding.id for finding in diagnosis.findings if finding.id != "no-known-cause"] or diagnosis.judged


@pytest.mark.parametrize("form", FORMS)
def test_a_misspelt_parser_is_found_in_every_form_of_command(form):
    finding = first(form.replace("NAME", "qwen3-coder") + "\n\nvllm==0.35.0")
    assert (finding.id, finding.fix.splitlines()[-1].strip()) == ("parser-unknown", "--tool-call-parser qwen3_coder")
    assert result(form.replace("NAME", "qwen3_coder")) is True


@pytest.mark.parametrize(
    ("flags", "version", "expected", "said"),
    [
        (f"{TOOLS} qwen3_coder", "0.9.2", "parser-unknown", "It is in vLLM 0.10.0 to"),
        (f"{TOOLS} jamba", "0.35.0", "parser-unknown", "It is in vLLM 0.6.4 to 0.34.0"),
        (f"{TOOLS} Hermes", "9.0.0", "parser-unknown", "--tool-call-parser hermes"),
        ("--reasoning-parser deepseek-r1", "0.35.0", "parser-unknown", "--reasoning-parser deepseek_r1"),
        ("--structured-outputs-config.backend llguidance", "0.35.0", "backend-name-unknown", '"backend": "guidance"'),
        ("--guided-decoding-backend guidance", "0.7.3", "backend-name-unknown", "one of lm-format-enforcer, outlines"),
        ("--guided-decoding-backend outlines", "0.12.0", "flag-unknown", """config '{"backend": "outlines"}'"""),
        ("--structured-outputs-config.backend outlines", "0.10.2", "flag-unknown", "decoding-backend outlines"),
        ("--enable-reasoning --reasoning-parser qwen3", "0.35.0", "flag-unknown", "leave it out"),
        ("--enable-auto-tool-call", "0.35.0", "flag-unknown", "--enable-auto-tool-choice"),
        ("--enable-auto-tool-choice", "0.35.0", "tool-parsing-not-enabled", f"{TOOLS} PARSER"),
        ("""--speculative-config "{'method': 'ngram'}" """, "0.35.0", "flag-not-json", "double quotes"),
        ("--structured-outputs-config.disable_any_whitespace true", "0.35.0", "option-needs-backend", '"xgrammar"'),
    ],
)
def test_what_stops_a_start(flags, version, expected, said):
    finding = first(f"vllm serve m {flags}\nvllm=={version}")
    assert finding.id == expected
    assert said in f"{finding.cause} {finding.fix}"


@pytest.mark.parametrize(
    "text",
    [
        f"vllm serve m {TOOLS} mine --tool-parser-plugin mine.py",
        f"vllm serve m {TOOLS} $PARSER",
        f"vllm serve m {TOOLS} PARSER",
        f"vllm serve m {TOOLS} hermes.",
        "vllm serve m --enable-auto-tool-choice --config a.yaml",
        "vllm serve m --enable-auto-tool-choice --port 1 ...",
        "vllm serve m --enable-auto-tool-choice --port 1 $MORE",
        "vllm serve m --no-enable-auto-tool-choice --tool-call hermes",
        "vllm serve m --speculative-config {method:ngram}",
        """vllm serve m --structured-outputs-config '{"backend": "guidance", "disable_any_whitespace": true}'""",
        "vllm serve m && other --tool-call-parser x --guided-decoding-backend y",
        "# vllm serve m --enable-reasoning",
        "usage: vllm serve [-h] [--enable-auto-tool-choice]",
        "We tried vllm serve with --enable-auto-tool-choice",
        f"python -m sglang.launch_server {TOOLS} qwen25",
        f"image: lmsysorg/sglang\ncommand: {TOOLS} qwen25",
        f"vllm serve m {TOOLS} mine\nINFO Initializing a V1 LLM engine (v0.35.0) with config: model='m'",
    ],
)
def test_what_may_well_start_is_not_blamed(text):
    assert result(text) is True


def test_a_name_that_a_later_release_may_have_is_neither_blamed_nor_passed():
    assert result(f"vllm serve m {TOOLS} qwen9", "9.0.0") is False


def test_the_error_itself_and_its_command_are_one_finding():
    assert result(f"vllm serve m {TOOLS} openai\n{rules.load()['parser-unknown'].error}", "0.9.2") == ["parser-unknown"]


def test_a_fix_for_a_renamed_flag_keeps_the_backend():
    assert first("vllm: error: unrecognized arguments: --guided-decoding-backend outlines").fix.endswith(
        '"outlines"}\''
    )


def test_the_newest_release_has_names_of_every_kind():
    """A release that registers them in a new way would otherwise seem to have lost them all."""
    newest = shipped().releases["vllm"][-1]
    for kind, usual in zip(Option, ("tool-call-parser", "xgrammar", "hermes", "qwen3"), strict=True):
        assert shipped().options[kind][usual][-1][1] == newest


@pytest.mark.parametrize(
    ("version", "step"),
    [("0.36.7", "run --select 0.36.7`"), ("0.8.3", "run --select 0.8.3`"), ("0.37.0.dev1+g1", "run --python")],
)
def test_a_release_with_no_records_is_called_untested(version, step):
    (note,) = diagnose(f"vllm=={version}").notes
    assert f"vLLM {version} is untested" in note and step in note


@pytest.mark.parametrize("written", [' {"backend":"NAME"}', '={"backend":"NAME"}', ' {"backend": "NAME"}'])
def test_json_is_read_as_a_list_of_processes_prints_it(written):
    command = f"vllm serve m --structured-outputs-config{written} {TOOLS} hermes"
    assert result(command.replace("NAME", "xgramar")) == ["backend-name-unknown"]
    assert result(command.replace("NAME", "xgrammar")) is True
    assert result(command.replace("NAME", "xgrammar") + "s") == ["parser-unknown"]
