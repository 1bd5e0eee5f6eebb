"""`guiderail serve` chooses a hook from the release's files, or says why it has none."""

import ast
import os
import re
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import pytest

from guiderail import cli
from guiderail.serving import launch, release, seams, settings

OLD = {"sampling_params.py": "    logits_processors: list\n    def bad_words_token_ids("}
V0 = OLD | {"model_executor/layers/logits_processor.py": "def _apply_logits_processors", "worker/worker.py": "class W"}
SWITCH = {"envs.py": '"VLLM_USE_V1"'}
BATCH = OLD | {"v1/worker/gpu_model_runner.py": "build_logitsprocs("}


def newest():
    """The files of a release that has every name."""
    files = defaultdict(str)
    for seam in seams.SEAMS[release.BACKEND]:
        files[seam.modules.replace(".", "/") + ".py"] += f"    def {seam.names.split()[0]}(self): ...\n"
        if seam.since:
            files[seam.since[0].replace(".", "/") + ".py"] += f"# {seam.since[1]}()\n"
    return dict(files)


NEW = newest()


@pytest.fixture
def install(tmp_path, monkeypatch):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    monkeypatch.setattr(release, "root", lambda: tmp_path)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    return write


@pytest.mark.parametrize(
    ("files", "environment", "expected"),
    [
        (V0, {"VLLM_USE_V1": "1"}, ("V0", {})),
        (V0 | SWITCH, {}, ("V0", {"VLLM_USE_V1": "0"})),
        (V0 | SWITCH | BATCH, {}, ("V1", {"VLLM_USE_V1": "1"})),
        (V0 | SWITCH | BATCH, {"VLLM_USE_V1": "0"}, ("V0", {"VLLM_USE_V1": "0"})),
        (BATCH | NEW, {}, ("backend", {})),
        (BATCH | {"sampling_params.py": "def _renamed_validator("}, {}, ("backend", {})),
    ],
)
def test_the_engine_with_a_hook_is_chosen_and_pinned(install, files, environment, expected):
    install(files)
    assert release.choose_engine(environment) == expected


@pytest.mark.parametrize(
    ("files", "environment", "flags", "named"),
    [
        (OLD, {}, [], "`_apply_logits_processors`"),
        (V0 | SWITCH, {"VLLM_USE_V1": "1"}, [], "V1 engine"),
        (BATCH, {"VLLM_USE_V2_MODEL_RUNNER": "1"}, [], "Model Runner V2"),
        (BATCH, {}, ["--speculative-config.method=ngram"], "speculative"),
        (V0, {}, ["--speculative_model", "[ngram]"], "speculative"),
        (BATCH, {}, ["--reasoning-parser", "qwen3"], "reasoning parser"),
        (V0, {}, ["--num-scheduler-steps", "8"], "multi-step"),
        (NEW, {}, ["--headless"], "--headless"),
        (NEW, {}, ["--grpc"], "--grpc"),
        (NEW, {"VLLM_USE_RUST_FRONTEND": "1"}, [], "Rust front end"),
    ],
)
def test_serve_refuses_in_one_line(install, monkeypatch, capsys, files, environment, flags, named):
    install(files)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert cli.main(["serve", "model", *flags]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("guiderail cannot")
    assert named in line


@pytest.mark.parametrize("name", sorted({seam.names.split()[0] for seam in seams.SEAMS[release.BACKEND]}))
def test_a_renamed_name_stops_the_start_up(install, capsys, name):
    install(BATCH | {path: text.replace(f"def {name}(self)", f"def {name}_now(self)") for path, text in NEW.items()})
    assert cli.main(["serve", "model"]) == 2
    assert f"lacks `{name}` in vllm." in capsys.readouterr().err


def test_every_private_name_of_vllms_that_is_used_is_checked():
    used, ours = set(), set()
    for path in Path(seams.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Attribute):
                (ours if ast.unparse(node.value) in ("self", "super()") else used).add(node.attr)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                used.add(node.value)
    checked = {name for each in seams.SEAMS.values() for seam in each for name in seam.names.split()}
    private = {name for name in used if re.fullmatch("_[a-z]\\w*", name) and not name.startswith("_guiderail")}
    assert "_parser_engine" in private
    assert private - checked - ours - {"_replace"} == set()


@pytest.fixture
def served(install, monkeypatch):
    """Runs `guiderail serve` up to vLLM's own server, and gives the settings and that server's arguments."""
    monkeypatch.setattr(launch, "switch_on", settings.Settings.publish)
    monkeypatch.setattr(launch.guides, "warm_up", lambda *arguments: None)
    monkeypatch.setattr(launch.runpy, "run_module", lambda *arguments, **named: None)
    monkeypatch.setattr(launch.sys, "argv", [])

    def serve(files, *flags):
        install(files)
        assert cli.main(["serve", "model", *flags]) == 0
        return settings.Settings.current(), launch.sys.argv[1:]

    return serve


@pytest.mark.parametrize(
    ("files", "flags", "enforce_all", "leaves_tools"),
    [
        (NEW, [], True, False),
        (NEW, ["--enforce-all"], True, False),
        (NEW, ["--no-enforce-all"], False, False),
        (BATCH, [], True, True),
        (BATCH, ["--enforce-all"], True, False),
    ],
)
def test_enforcing_is_the_default_wherever_there_is_a_hook(served, capsys, files, flags, enforce_all, leaves_tools):
    found, arguments = served(files, *flags)
    assert (found.enforce_all, found.leaves_tools) == (enforce_all, leaves_tools)
    assert ("no hook for tool calls" in capsys.readouterr().err) == leaves_tools
    assert not set(flags) & set(arguments)


def test_our_own_options_are_taken_out_of_vllms(served):
    found, arguments = served(NEW, "--key-order", "any", "--enforce-eager", "-tp", "2", "--extra-keys=any")
    assert (found.key_order, found.extra_keys) == ("any", "any")
    assert arguments[:6] == ["--model", "model", "--enforce-eager", "-tp", "2", "--tool-call-parser"]


@pytest.mark.parametrize(
    ("flags", "added"),
    [
        ((), ["--tool-call-parser", "guiderail", "--enable-auto-tool-choice"]),
        (("--tool-call-parser=hermes",), ["--enable-auto-tool-choice"]),
        (("--no-enable-auto-tool-choice",), []),
    ],
)
def test_tool_calls_need_no_flags(served, flags, added):
    found, arguments = served(NEW, *flags)
    assert found.reads_calls
    assert arguments[2 : arguments.index("--host")] == [*flags, *added]


def test_the_reading_of_calls_can_be_left_to_vllm(served):
    found, arguments = served(NEW, "--no-read-calls")
    assert (found.reads_calls, arguments[2]) == (False, "--host")


def test_a_front_end_left_to_vllms_choice_is_python(served):
    os.environ["VLLM_USE_RUST_FRONTEND"] = "auto"
    served(NEW)
    assert os.environ["VLLM_USE_RUST_FRONTEND"] == "0"


def test_the_plugin_says_what_to_use_where_no_runner_takes_it(install):
    install(NEW)
    with pytest.raises(release.Unsupported, match="guiderail serve"):
        release.batch_interface()


def test_the_engine_refuses_what_the_flags_did_not_show(install):
    config = SimpleNamespace(structured_outputs_config=SimpleNamespace(reasoning_parser="openai_gptoss"))
    with pytest.raises(release.Unsupported, match="reasoning parser"):
        release.check_config(config)


def test_the_server_listens_on_loopback_and_keeps_the_users_processors():
    ours = ["--middleware", launch.MIDDLEWARE]
    assert launch.server_arguments(["m"], "V0") == ["--model", "m", "--host", "127.0.0.1", *ours]
    given = ["--model=m", "--logits-processors=a:A", "--host", "::"]
    expected = ["--model=m", "--logits-processors", launch.PLUGIN, "a:A", "--host", "::", *ours]
    assert launch.server_arguments(given, "V1") == expected
