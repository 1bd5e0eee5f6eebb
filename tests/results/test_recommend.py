import shlex
from dataclasses import replace

import pytest

from guidecheck.constraints import corpus
from guidecheck.diagnose import gpus
from guidecheck.errors import UsageError
from guidecheck.outcomes import Evidence, Outcome
from guidecheck.probe_table import Probe
from guidecheck.recommend import Need, recommend
from guidecheck.recommend.installing import install_command
from guidecheck.results.digest import Digest

from ..diagnose.helpers import DIGEST, ENVIRONMENTS, RECORDS, digest_of, kernel, server


def advise(records=RECORDS, **need):
    return recommend(digest_of(records).releases, Need(**need))


def test_the_newest_release_with_its_defaults():
    choice = advise().choice
    assert (choice.vllm, choice.backend, choice.evidence, choice.serve) == (
        "0.20.0",
        "auto",
        "served",
        "vllm serve MODEL",
    )


def test_a_v100_gets_the_last_release_with_code_for_it_on_the_engine_that_runs_there():
    advice = advise(gpu_arch="sm70", features=("json", "cfg"))
    assert advice.passed_over == [("0.20.0", "sm70: the wheel has no code for it, only sm_90")]
    assert advice.choice.evidence == "inspected"
    assert advice.choice.serve == (
        "VLLM_USE_V1=0 vllm serve MODEL --guided-decoding-backend outlines --dtype half --enable-chunked-prefill=False"
    )
    assert "Passed json, cfg in lark with" in advice.choice.notes[0]


@pytest.mark.parametrize(
    ("need", "why"),
    [
        ({"gpu_arch": "sm70", "features": ("gbnf",)}, "no backend passed gbnf"),
        ({"gpu_arch": "sm120"}, "not inspected"),
        ({"python": "3.14"}, "not resolved for Python 3.14"),
    ],
)
def test_nothing_is_recommended_without_results_for_it(need, why):
    advice = advise(**need)
    assert advice.choice is None
    assert why in advice.passed_over[-1][1]


def test_another_python_is_only_known_to_resolve():
    choice = advise(python="3.9").choice
    assert (choice.vllm, choice.evidence) == ("0.8.2", "resolved")
    assert "--python 3.9" in choice.install


def test_a_mask_kernel_that_does_not_compile_rules_a_release_out():
    assert advise([*RECORDS, kernel("0.20.0", "sm90", "mask", "broken")], gpu_arch="sm90").choice.vllm == "0.8.2"


def test_a_run_on_the_gpu_outweighs_the_stand_in():
    def on_gpu(**changes):
        records = server("0.20.0", "auto", default=True, gpu_arch="sm90", **changes)
        return [*RECORDS, *(replace(record, evidence=Evidence.HARDWARE) for record in records)]

    assert advise(on_gpu(), gpu_arch="sm90").choice.evidence == "hardware"
    assert advise(on_gpu(changed={"json/chat": "ignored"}), gpu_arch="sm90").choice.vllm == "0.8.2"
    assert advise(on_gpu(), gpu_arch="sm70").choice.evidence == "inspected"


def test_other_builds_and_the_reference_are_never_recommended():
    records = [*RECORDS, *server("0.30.0", "auto", build="image"), *server("0.31.0", "guiderail")]
    assert list(digest_of(records).releases) == list(DIGEST.releases)


def test_the_backend_that_leaks_least_is_chosen():
    case = next(item.id for item in corpus.load() if item.constraint.kind == "json")
    more = [
        *server("0.20.0", "xgrammar", cases={case: "leaks"}),
        *server("0.20.0", "guidance", cases={case: "refused"}),
    ]
    assert advise([*RECORDS, *more], only=True).choice.flags == [
        """--structured-outputs-config '{"backend": "guidance"}'"""
    ]


def test_rocm_is_not_sent_to_the_cuda_wheel():
    assert advise(gpu_arch="gfx942").choice.install.startswith("docker pull vllm/vllm-openai-rocm:v0.20.0")


SUBSTITUTE = {"vendor": "rocm", "build": "VLLM_TARGET_DEVICE=empty build on substitute venv", "default": True}


def test_a_substitute_build_is_named_and_never_stands_for_the_release():
    records = [*RECORDS, *server("0.20.0", "auto", **SUBSTITUTE), *server("0.30.0", "auto", **SUBSTITUTE)]
    choice = advise(records, gpu_arch="gfx942", features=("json",)).choice
    assert (choice.vllm, choice.evidence) == ("0.20.0", "inspected")
    assert "On a substitute build, with the ROCm requirements but no kernels, this backend passed json." in choice.notes
    assert advise(records) == advise()


def test_what_fails_on_a_substitute_build_is_not_offered_for_rocm():
    records = [*RECORDS, *server("0.20.0", "auto", changed={"json/chat": "ignored"}, **SUBSTITUTE)]
    assert "failed on a substitute build" in advise(records, gpu_arch="gfx942").passed_over[0][1]
    assert advise(records, gpu_arch="gfx942", features=("regex",)).choice.vllm == "0.20.0"
    assert advise(records, gpu_arch="sm90").choice.vllm == "0.20.0"


def test_an_image_is_not_offered_for_a_gpu_that_it_leaves_out():
    left_out = replace(kernel("0.20.0", "gfx906", "binaries", "inconclusive"), detail="its Dockerfile leaves it out")
    advice = advise([*RECORDS, left_out], gpu_arch="gfx906")
    assert (advice.choice, advice.passed_over[0]) == (None, ("0.20.0", "gfx906: its Dockerfile leaves it out"))


def test_rocm_advice_says_what_did_not_resolve():
    place = {"probe": "resolve", "vendor": "rocm", "install": "today", "gpu_arch": None, "variant": None}
    lacking = replace(kernel("0.20.0", "gfx942", "binaries", "inconclusive"), detail="a is not on this index", **place)
    notes = advise([*RECORDS, lacking], gpu_arch="gfx942").choice.notes
    assert notes[-1].endswith("not seen to resolve: a is not on this index. The image needs no resolving.")


def test_the_install_command_has_the_mends_and_the_tested_versions():
    assert install_command(ENVIRONMENTS["0.8.2"]).splitlines() == [
        "uv venv .venv-vllm --python 3.11 && . .venv-vllm/bin/activate",
        "uv pip install vllm==0.8.2 outlines==0.1.11 transformers==4.57.6 "
        r"--override <(printf '%s\n' xgrammar==0.1.17)",
    ]
    stubbed = install_command({"requirements": ["a<2"], "stubs": ["pyairports"], "exclude_newer": "2024-03-02"})
    assert shlex.split(stubbed.splitlines()[1])[3:] == ["a<2", "--exclude-newer", "2024-03-02"]
    assert "AIRPORT_LIST" in stubbed.splitlines()[2]


def test_the_digest_reads_back_as_it_was_whatever_the_order_of_the_records():
    text = digest_of(RECORDS[::-1]).to_text()
    assert Digest.from_text(text).to_text() == text == DIGEST.to_text()


@pytest.mark.parametrize(
    ("name", "arch"),
    [
        ("v100", "sm70"), ("Tesla V100-SXM2-32GB", "sm70"), ("A10", "sm86"), ("A100-80GB", "sm80"), ("L40S", "sm89"),
        ("RTX 6000 Ada", "sm89"), ("RTX A6000", "sm86"), ("Quadro RTX 6000", "sm75"), ("rtx5090", "sm120"),
        ("sm_90a", "sm90"), ("12.0", "sm120"), ("MI300X", "gfx942"), ("GFX90A", "gfx90a"),
    ],
)  # fmt: skip
def test_gpu_names(name, arch):
    assert gpus.architecture(name) == arch


def test_mistakes_name_the_nearest_value():
    for mistake, hint in ((lambda: gpus.architecture("V1000"), "V100"), (lambda: Need(features=("jsn",)), "json")):
        with pytest.raises(UsageError) as error:
            mistake()
        assert hint in error.value.hint


def with_uses(records, backend, **outcomes):
    """Adds to 0.20.0 the main cases of `tools_hermes="pass"` and the like."""
    found = []
    for name, outcome in outcomes.items():
        probe, _, which = name.partition("_")
        field = {"tools": "tool_parser", "reasoning": "reasoning_parser"}.get(probe)
        label = {field: which} if field else {"variant": which.replace("_", "/")}
        cases = {case: {"outcome": outcome} for case in Probe(probe).main_cases}
        data = {"passed": list(cases), "others": {}} if outcome == "pass" else {"passed": [], "others": cases}
        found.append(replace(server("0.20.0", backend)[0], probe=probe, outcome=Outcome(outcome), data=data, **label))
    return [*records, *found]


LEAKY = next(item.id for item in corpus.load() if item.constraint.kind == "json")
AGENTIC = [
    *(it for it in RECORDS if it.backend != "auto"),
    *server("0.20.0", "auto", default=True, cases={LEAKY: "leaks"}),
    *server("0.20.0", "guidance", cases={LEAKY: "pass"}),
]
AGENTIC = with_uses(AGENTIC, "auto", tools_hermes="pass", tools_gemma4="ignored", reasoning_qwen3="pass")
AGENTIC = with_uses(AGENTIC, "auto", speculation_sync="pass", speculation_sync_reasoning="leaks")
AGENTIC = with_uses(AGENTIC, "guidance", tools_hermes="refused")


def test_a_backend_that_mends_one_need_is_said_to_break_another():
    choice = advise(AGENTIC, features=("json",), only=True).choice
    assert choice.backend == "guidance"
    assert "the guidance backend breaks forced tool calls with the hermes parser (refused)" in " ".join(choice.notes)


def test_tools_rule_out_the_backend_that_refuses_them():
    choice = advise(AGENTIC, features=("json", "tools")).choice
    assert choice.serve == "vllm serve MODEL --enable-auto-tool-choice --tool-call-parser hermes"


@pytest.mark.parametrize(
    ("need", "is_met"),
    [
        ({"features": ("tools",), "tool_parser": "gemma4"}, False),
        ({"features": ("reasoning",)}, True),
        ({"features": ("speculation",)}, True),
        ({"features": ("reasoning", "speculation")}, False),
    ],
)
def test_each_use_needs_its_own_pass(need, is_met):
    assert (advise(AGENTIC, **need).choice is not None) == is_met


def test_asynchronous_speculation_counts_where_it_was_tried():
    assert advise(with_uses(AGENTIC, "auto", speculation_async="leaks"), features=("speculation",)).choice is None


def test_a_parser_with_no_verdict_is_refused_by_name():
    with pytest.raises(UsageError, match="no verdict on the tool parser 'hermez'"):
        advise(AGENTIC, features=("tools",), tool_parser="hermez")


def test_a_reasoning_parser_is_held_to_its_own_records_and_named_in_the_flags():
    records = with_uses(AGENTIC, "auto", reasoning_granite="pass", reasoning_olmo3="ignored")
    choice = advise(records, features=("reasoning",), reasoning_parser="granite").choice
    assert choice.flags == ["--reasoning-parser granite"]
    assert advise(records, features=("reasoning",), reasoning_parser="olmo3").choice is None
    with pytest.raises(UsageError, match="no verdict on the reasoning parser 'granit'") as error:
        advise(records, features=("reasoning",), reasoning_parser="granit")
    assert "granite" in error.value.hint


def test_a_tool_call_after_reasoning_must_pass_where_it_was_tried():
    then = {"probe": "reasoning", "variant": "then-tool", "reasoning_parser": "qwen3", "outcome": Outcome.GARBLED}
    records = [*AGENTIC, replace(server("0.20.0", "auto")[0], **then)]
    assert advise(AGENTIC, features=("reasoning", "tools")).choice.vllm == "0.20.0"
    assert advise(records, features=("reasoning", "tools")).choice is None
    assert advise(records, features=("reasoning",)).choice.vllm == "0.20.0"


@pytest.mark.parametrize(("outcome", "named"), [("pass", ["guiderail"]), ("refused", []), ("inconclusive", [])])
def test_guiderail_is_named_only_where_it_did_better(outcome, named):
    records = [*RECORDS, *server("0.20.0", "auto", default=True, cases={LEAKY: "refused"})]
    given = advise([*records, *server("0.20.0", "guiderail", cases={LEAKY: outcome})], features=("json",))
    assert (given.choice.backend, [it.backend for it in given.alternatives]) == ("auto", named)


def test_guiderail_is_named_when_nothing_else_meets_the_need():
    records = with_uses([*AGENTIC, *server("0.20.0", "guiderail")], "guiderail", tools_gemma4="pass")
    given = advise(records, features=("tools",), tool_parser="gemma4")
    assert given.choice is None
    assert given.alternatives[0].serve == "guiderail serve MODEL --enable-auto-tool-choice --tool-call-parser gemma4"
    assert given.passed_over == [("0.20.0", "no backend passed tools"), ("0.8.2", "no backend has a verdict on tools")]


@pytest.mark.parametrize("name", ["0.21.0", "0.8.3", "0.2.0"])
def test_a_release_with_no_server_is_called_untested_and_no_other_is_suggested(name):
    with pytest.raises(UsageError, match=f"vLLM {name} is untested") as error:
        advise(vllm=name)
    assert error.value.hint == f"Test it with `guidecheck run --select {name}`."


def test_a_release_may_be_named_without_its_last_zero():
    assert advise(vllm="0.20").choice.vllm == "0.20.0"
