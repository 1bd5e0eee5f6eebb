import json
import re

import pytest
from packaging.specifiers import SpecifierSet

from guidecheck.diagnose import diagnose_text, known_failures, rules, stack
from guidecheck.results.digest import Digest

from .helpers import diagnose, first, ids, traceback

V1_ERROR = "ValueError: vLLM V1 does not support per request user provided logits processors."


@pytest.mark.parametrize("rule", rules.load().values(), ids=lambda rule: rule.id)
def test_each_rule_is_sound_and_knows_its_own_example(rule):
    assert ids(rule.error) == [rule.id]
    assert rule.rank in rules.RANKS
    assert rule.confidence in ("reported", "inferred")
    assert rule.confidence == "inferred" or rule.source
    assert all(SpecifierSet(wanted) for wanted in [*rule.when.values(), *rule.implied_by.values()])


def test_no_two_rules_share_an_id():
    written = [file.read_text(encoding="utf-8").count("[[rule]]") for file in (stack.DATA / "rules").glob("*.toml")]
    assert sum(written) == len(rules.load())


def test_no_placeholder_is_left_and_no_fix_installs_pyairports():
    for known in known_failures():
        assert not re.search(r"\{[a-z]+\}", " ".join([known.cause, known.fix, *known.packages])), known.id
        assert not re.search(r"pip install (?!--no-deps).*(?:pyairports|outlines==0\.0\.4[3-6])", known.fix), known.id


@pytest.mark.outside
@pytest.mark.parametrize("with_versions", [False, True])
def test_reported_errors(outside_data, with_versions):
    rows = [json.loads(line) for line in (outside_data / "reported-errors.jsonl").read_bytes().splitlines()]
    assert rows
    for row in rows:
        versions = [f"{name}=={version}" for name, version in row["versions"].items() if with_versions]
        findings = diagnose_text("\n".join([*versions, row["error"]]))
        if row["negative"]:
            assert [finding.packages for finding in findings] == [()], row["id"]
        else:
            assert findings[0].packages[0] in row["packages"], row["id"]


@pytest.mark.parametrize(
    ("versions", "expected"),
    [
        ("", "v1-request-logits-processors"),
        ("vllm==0.8.2", "v1-request-logits-processors"),
        ("vllm==0.9.3.dev12+gabc123", "v1-request-logits-processors"),
        ("vllm==0.11.0", "request-logits-processors-removed"),
        (
            "INFO Initializing a V1 LLM engine (v0.11.0) with config: a=1\nvllm==0.8.2",
            "request-logits-processors-removed",
        ),
        ("Someone said that I should try vllm 0.11.0", "v1-request-logits-processors"),
    ],
)
def test_versions_choose_the_rule(versions, expected):
    assert first(f"{versions}\n{V1_ERROR}").id == expected


def test_a_rule_needs_its_context():
    error = "sqlite3.OperationalError: disk I/O error"
    assert ids(traceback(error, "outlines/caching.py")) == ["outlines-cache-unusable"]
    assert ids(traceback(error, "mlflow/store.py")) == ["no-known-cause"]
    assert ids(error) == ["no-known-cause"]


def test_reproduced_holds_only_for_the_fix_that_was_run():
    rule = rules.load()["numba-older-than-numpy"]
    assert first(rule.error, Digest()).confidence == "inferred"
    assert first(rule.error, Digest(reproduced={rule.id: rule.remedy})).confidence == "reproduced"
    assert first(rule.error, Digest(reproduced={rule.id: "pip install numba==0.1"})).confidence == "inferred"


def test_a_fix_takes_its_version_from_the_error_and_its_flag_from_the_release():
    assert "pip install 'numpy==2.2.*'" in first("ImportError: Numba needs NumPy 2.2 or less. Got NumPy 2.3.").fix
    error = "ValueError: The provided JSON schema contains features not supported by xgrammar."
    assert first(f"vllm==0.8.2\n{error}").fix.endswith("    --guided-decoding-backend guidance")
    assert "--guided-decoding-backend" not in first(f"vllm==0.20.0\n{error}").fix


def test_the_log_is_trusted_over_the_prose():
    log = (
        "我在A100上运行，报错如下\n```\nINFO 06-20 08:00:00 selector.py:131] Cannot use FlashAttention-2 backend for "
        f"Volta and Turing GPUs.\n{rules.load()['volta-prefix-prefill'].error}\n```\n"
    )
    diagnosis = diagnose(log)
    assert diagnosis.findings[0].id == "volta-prefix-prefill"
    assert diagnosis.facts["gpu"] == "sm70 or sm75"
    assert "says A100" in diagnosis.notes[0]


def test_an_error_quoted_in_a_prompt_or_in_source_code_is_no_error():
    log = (
        "INFO 01-02 03:04:05 [logger.py:39] Received request 1: prompt: 'Why RuntimeError: CUDA out of memory?'\n"
        '    raise ValueError("Bfloat16 is only supported on GPUs with")\n'
    )
    assert ids(log) == []
