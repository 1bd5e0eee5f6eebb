import pytest

from guidecheck.survey import compiling

from .conftest import one
from .mock_index import fatbin

# As much of Triton 2.3's shape as the probe touches. It aborts for Volta, as the real one does.
TRITON = {
    "triton/__init__.py": "from . import language\nfrom .runtime import driver\nfrom .runtime.jit import jit\n"
    "from .compiler import compiler\n",
    "triton/language.py": "",
    "triton/runtime/cache.py": "",
    "triton/runtime/driver.py": "import types\ndriver = types.SimpleNamespace()\n",
    "triton/compiler/compiler.py": "class CompiledKernel: ...\n",
    "triton/runtime/jit.py": """
import json, os, pathlib, sys
from ..compiler import compiler
from .driver import driver
def make_llir(arch):
    if arch == 70:
        print("Assertion `mma -> mma layout conversion is only supported on Ampere' failed.", file=sys.stderr)
        os.abort()
class KernelInterface:
    def run(self, q, *, block, grid, warmup):
        make_llir(driver._obj.get_current_target()[1])
        folder = pathlib.Path(os.environ["TRITON_CACHE_DIR"], "key")
        folder.mkdir(parents=True)
        (folder / "k.json").write_text(json.dumps({"shared": block * q.shape[-1] * q.element_size(), "num_warps": 4}))
        compiler.CompiledKernel()
def jit(function):
    return KernelInterface()
""",
}
LAUNCHER = """
import torch, triton
@triton.jit
def kernel(q, block): ...
def context_attention_fwd(q, {extra}sliding_window=None):
    kernel[(1,)](q, block=512)
"""


def publish(index, extra=""):
    codes = fatbin("sm_70 sm_75 sm_90")
    files = {"vllm/_C.abi3.so": codes, "vllm/attention/ops/prefix_prefill.py": LAUNCHER.format(extra=extra)}
    index.wheel("vllm", "1.0.0", ["torch==2"], "cp38-abi3-manylinux1_x86_64", files)
    torch = {"torch/version.py": "cuda = '12.1'", "torch/lib/libtorch_cuda.so": codes}
    index.wheel("torch", "2", ["triton==2.3.0"], files=torch)
    index.wheel("triton", "2.3.0", files=TRITON)
    index.wheel("numpy", "1")
    index.wheel("setuptools", "1")


def test_an_abort_for_one_gpu_leaves_the_others_judged_and_all_are_cached(index, run, monkeypatch):
    publish(index)
    found = run("cuda")
    volta, turing, hopper = (one(found, variant="prefill", gpu_arch=name) for name in ("sm70", "sm75", "sm90"))
    assert (volta.outcome, turing.outcome, hopper.outcome) == ("broken", "broken", "pass")
    assert "only supported on Ampere" in volta.detail and volta.log
    assert "131072 bytes of shared memory" in turing.detail
    assert {record.outcome for record in found if record.variant == "mask"} == {"absent"}
    monkeypatch.setattr(compiling, "_workshop", None)
    assert [record.detail for record in run("cuda", out="second")] == [record.detail for record in found]


def test_a_launcher_that_we_cannot_call_is_not_run(index, run):
    publish(index, extra="new_argument, ")
    record = one(run("cuda", "*-sm90"), variant="prefill")
    assert record.outcome == "not-run" and "new_argument" in record.detail


STAGE = 'File "triton/backends/nvidia/compiler.py", line 1, in make_cubin\n'


@pytest.mark.parametrize(
    ("target", "status", "log", "outcome"),
    [
        ("sm70", 1, STAGE + "ptxas fatal   : Value 'sm_70' is not defined for option 'gpu-name'", "broken"),
        ("sm90", -9, "", "harness-error"),
        ("sm90", -24, STAGE, "harness-error"),
        ("sm90", -6, STAGE + "LLVM ERROR: out of memory", "harness-error"),
        ("sm90", 1, STAGE + "RuntimeError: `ptxas` failed with error code -9", "harness-error"),
        ("sm90", 1, "in make_ir\nCompilationError: at 3:4", "not-run"),
        ("gfx950", 0, "'gfx950' is not a recognized processor for this target (ignoring processor)", "not-run"),
        ("gfx942", -6, "in make_amdgcn\nLLVM ERROR: Cannot select", "inconclusive"),
        ("gfx942", 0, "", "pass"),
    ],
)
def test_only_code_generation_counts_against_a_release(target, status, log, outcome):
    assert compiling.judge("the kernel", target, status, log).outcome == outcome


def test_too_many_threads_cannot_launch():
    assert compiling.judge("the kernel", "gfx942", 0, "", threads=2048).outcome == "broken"
