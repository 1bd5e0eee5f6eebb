import shlex
from dataclasses import replace

import pytest

from guidecheck.constraints import corpus
from guidecheck.diagnose import gpus
from guidecheck.diagnose.digest import Digest
from guidecheck.errors import UsageError
from guidecheck.recommend import Need, install_command, recommend

from .helpers import DIGEST, ENVIRONMENTS, RECORDS, digest_of, kernel, server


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
        return [*RECORDS, *(replace(record, evidence="hardware") for record in records)]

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
    assert advise([*RECORDS, *more]).choice.flags == ["""--structured-outputs-config '{"backend": "guidance"}'"""]


def test_rocm_is_not_sent_to_the_cuda_wheel():
    assert advise(gpu_arch="gfx942").choice.install.startswith("docker pull vllm/vllm-openai-rocm:v0.20.0")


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
    assert Digest.from_text(digest_of(RECORDS[::-1]).to_text()) == DIGEST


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
