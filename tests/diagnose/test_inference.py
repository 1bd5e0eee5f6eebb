"""Errors that no rule knows."""

import pytest

from guidecheck.diagnose import stack

from .helpers import SITE, diagnose, first, ids, traceback

ADAPTER = "vllm/v1/structured_output/backend_xgrammar.py"
OLD_ADAPTER = "vllm/model_executor/guided_decoding/outlines_decoding.py"
OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB"


@pytest.mark.parametrize(
    ("text", "packages"),
    [
        (traceback("KeyError: 7", ADAPTER, "xgrammar/matcher.py"), ("xgrammar",)),
        (traceback("IndexError: 7", "vllm/v1/engine/core.py", ADAPTER), ("vllm", "xgrammar")),
        (traceback("IndexError: 7", "vllm_ascend/runner.py:apply_grammar_bitmask"), ("vllm", "vllm-ascend")),
        (traceback("interegular.patterns.Unsupported: lookbacks", OLD_ADAPTER), ("outlines", "interegular", "vllm")),
        (
            traceback("InvalidSyntax: at 3", "lmformatenforcer/a.py", "interegular/b.py"),
            ("lm-format-enforcer", "interegular"),
        ),
        (traceback("ImportError: cannot import name 'x' from 'vllm.utils'", "outlines/a.py"), ("outlines", "vllm")),
        (traceback("ModuleNotFoundError: No module named 'pycountry'", "outlines/a.py"), ("pycountry", "outlines")),
        ("ModuleNotFoundError: No module named 'lmformatenforcer'", ("lm-format-enforcer",)),
        ("AttributeError: type object 'TokenizerInfo' has no attribute 'new'", ("xgrammar",)),
        ("terminate called\n  what():  [01:02:03] /project/cpp/fsm_builder.cc:9: too many states", ("xgrammar",)),
        (f"ImportError: /envs/vllm/{SITE}/xgrammar/bindings.so: undefined symbol: _Zx", ("xgrammar",)),
        ("ERROR 01-02 03:04:05 [backend_guidance.py:80] something is off", ("vllm", "llguidance")),
        ("""{"object":"error","message":"Failed to parse: Parser Error: token 3","code":400}""", ("llguidance",)),
        ("ValueError: Mistral models cannot do structured output here", ("vllm",)),
        (traceback("KeyboardInterrupt", OLD_ADAPTER, "outlines/fsm/regex.py"), ("outlines",)),
        (traceback("RuntimeError: ptxas: Value 'sm_999' is not defined", "triton/c.py"), ("triton", "vllm", "torch")),
        (
            "Fatal Python error: Segmentation fault\n\n"
            f'Thread 0x1 (most recent call first):\n  File "{SITE}/lark/a.py", line 1 in f\n\n'
            f'Current thread 0x2 (most recent call first):\n  File "{SITE}/llguidance/a.py", line 1 in g\n'
            f'  File "{SITE}/vllm/v1/engine/core.py", line 1 in h\n',
            ("llguidance",),
        ),
    ],
)
def test_the_package_at_fault(text, packages):
    finding = first(text)
    assert finding.packages == packages
    assert finding.confidence == "inferred"
    assert all(line in text for line in finding.evidence)


@pytest.mark.parametrize(
    ("backend", "helper", "caller"),
    [
        ("lm-format-enforcer", "interegular", "lm-format-enforcer"),
        ("lm-format-enforcer", "lark", "outlines"),  # V0 hands grammars to outlines
        ("xgrammar", "interegular", "outlines"),
    ],
)
def test_the_backend_in_use_says_who_called_a_helper(backend, helper, caller):
    text = f"vllm serve --guided-decoding-backend {backend}\n" + traceback("InvalidSyntax: at 3", f"{helper}/b.py")
    assert first(text).packages == (caller, helper)


@pytest.mark.parametrize(
    "text",
    [
        traceback(OUT_OF_MEMORY, ADAPTER, "xgrammar/matcher.py"),
        traceback("KeyError: 'rope'", "outlines/models/vllm.py", "vllm/entrypoints/llm.py", "vllm/config.py"),
        traceback("KeyError: 'rope'", "outlines/models/transformers.py", "transformers/modeling_utils.py"),
        traceback("OSError: bad ELF", "xgrammar/__init__.py:<module>", "torch/__init__.py:<module>"),
        traceback("OSError: no vocabulary", ADAPTER, "vllm/transformers_utils/tokenizer.py:get_tokenizer"),
        traceback("ModuleNotFoundError: No module named 'cv2'", "vllm/assets/video.py"),
        traceback("KeyError: 1", "vllm/config.py").replace("/opt/env/", "/envs/outlines/"),
        "ValueError: bad model in Config(model='m', guided_decoding_backend='xgrammar')",
        "FileNotFoundError: /home/me/xgrammar/models/llama/config.json",
        "TypeError: LogitsProcessor.forward() takes 3 positional arguments but 4 were given",
        "I think xgrammar doesn't support ROCm, it fails for me\n```\nKeyError: 'rope'\n```",
        f"WARNING xgrammar module cannot be imported successfully.\nnumba==0.60.0\nnumpy==2.3.0\n{OUT_OF_MEMORY}",
        f'```\n  File "{SITE}/vllm/a.py", line 1, in f\n```\nand later\n```\nKeyError: 1\n```',
        "ERROR: No matching distribution found for torch==2.4.0",
    ],
)
def test_what_is_not_about_guided_decoding_blames_no_package(text):
    findings = diagnose(text).findings
    assert findings
    assert [finding.packages for finding in findings] == [()] * len(findings)


def test_an_unknown_error_gets_its_facts():
    diagnosis = diagnose("INFO vLLM API server version 0.8.2\n" + traceback("ZeroDivisionError: x", "vllm/a.py"))
    assert diagnosis.findings[0].cause.startswith("No known cause")
    assert diagnosis.findings[0].evidence[-1] == "ZeroDivisionError: x"
    assert diagnosis.facts == {"vllm": "0.8.2", "python": "3.11"}


@pytest.mark.parametrize(
    "text",
    [
        'INFO:     10.0.0.1:5 - "POST /v1/chat/completions HTTP/1.1" 500 Internal Server Error',
        "Internal Server Error",
        "vllm.v1.engine.exceptions.EngineDeadError: EngineCore encountered an issue. See stack trace (above).",
        traceback("openai.InternalServerError: Error code: 500", "outlines/models/openai.py", "openai/_client.py"),
    ],
)
def test_a_bare_symptom_says_which_log_to_fetch(text):
    assert ids(text) == ["cause-is-in-server-log"]
    assert "kubectl logs" in first(text).fix


def test_chains_are_followed_to_the_root():
    root = traceback("IndexError: 9", ADAPTER, "xgrammar/matcher.py")
    cached = traceback("KeyError: 'k'", "diskcache/core.py")
    wrapper = traceback("vllm.engine.AsyncEngineDeadError: Task finished unexpectedly.", "vllm/engine/a.py")
    text = (
        f"{cached}\nDuring handling of the above exception, another exception occurred:\n\n"
        f"{root}\nThe above exception was the direct cause of the following exception:\n\n{wrapper}"
    )
    assert ids(text) == ["error-in-xgrammar"]
    assert first(text).evidence[-1] == "IndexError: 9"


def test_a_fall_back_that_also_fails_is_blamed_on_the_second_backend():
    tried = traceback("ValueError: features not supported by xgrammar.", f"{ADAPTER}:validate_xgrammar_grammar")
    failed = traceback("ValueError: Grammar error: Unknown format", ADAPTER.replace("xgrammar", "guidance"))
    assert ids(f"{tried}During handling of the above exception:\n{failed}") == ["error-in-llguidance"]


def test_what_a_healthy_system_prints_is_no_finding():
    healthy = """ROCM Version: Could not collect
[pip3] numpy==1.26.4
Vulnerability Mds: Mitigation; SMT Host state unknown
INFO 01-02 03:04:05 [core.py:5] Initializing a V1 LLM engine (v0.8.2) with config: guided_decoding_backend='xgrammar'
INFO 01-02 03:04:05 [launcher.py:3] Route: /v1/errors, Methods: GET
(EngineCore pid=1) WARNING 01-02 03:04:05 [a.py:1] EngineCore cannot use FP8 with compute capability 7.5
WARNING 01-02 03:04:05 [b.py:1] Failed to import with ModuleNotFoundError("No module named 'deep_gemm'")
/a/b.py:1: UserWarning: Failed to initialize NVML on sm_75
INFO:     127.0.0.1:500 - "POST /v1/completions HTTP/1.1" 200 OK
"""
    assert ids(healthy) == []
    assert ids(healthy + traceback("KeyError: 1", "vllm/a.py")) == ["no-known-cause"]


def test_interleaved_processes_keep_their_own_frames():
    one = traceback("KeyError: 1", "vllm/config.py", "vllm/a.py").splitlines()
    two = traceback("IndexError: 2", ADAPTER, "llguidance/a.py").splitlines()
    text = "\n".join(f"(Worker pid=1) {a}\n(Worker pid=2) {b}" for a, b in zip(one, two, strict=True))
    assert ids(text) == ["error-in-llguidance"]
    assert first(text).evidence[-1] == "IndexError: 2"


def test_a_moved_interface_is_put_back_to_release_day():
    finding = first("vllm==0.8.2\nxgrammar==0.1.30\nAttributeError: 'GrammarMatcher' object has no attribute 'step'")
    assert "0.1.30 is newer than the 0.1.16" in finding.cause
    assert finding.fix.endswith("pip install xgrammar==0.1.16")


def test_a_module_of_unknown_origin_is_never_installed_by_its_name():
    assert "pip install" not in first("ModuleNotFoundError: No module named 'reqeusts'").fix


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("vllm==0.8.2\noutlines==0.1.11\nxgrammar==0.1.30", []),
        ("vllm==0.8.2\noutlines==1.2.0", ["wrong-version-outlines"]),
        ("vllm==0.8.2\ntorch==2.5.0", ["wrong-version-torch"]),
        ("vllm==0.8.2+rocm63\ntorch==2.5.0", []),
        ("vllm==0.8.2\ntransformers==5.1.0", ["too-new-transformers"]),
        ("vllm==0.8.2\nnumba==0.60.0", []),
        ("Python version: 3.12.1\nvllm==0.8.2\nnumba==0.60.0", ["wrong-version-numba"]),
        ("vllm==0.8.3.dev5+gabc\noutlines==0.1.11", []),
        ("vllm==0.8.3.dev5+gabc\noutlines==0.1.12", []),
        ("vllm==0.8.3.dev5+gabc\noutlines==0.2.0", ["wrong-version-outlines"]),
        ("vllm==0.1.dev5+gabc\noutlines==0.2.0", []),
        ("It worked for me with vllm 0.8.2\noutlines==1.2.0", []),
        ("numba==0.61.0\nnumpy==2.2.0", ["numba-numpy-mismatch"]),
        ("numba==0.61.2\nnumpy==2.2.6", []),
        ("numba==0.99.0\nnumpy==9.0", []),
        ("numba==0.54.1\nnumpy==1.26.4", ["numba-older-than-numpy"]),
        (
            "numpy==1.26.4\noutlines==0.1.11\ntorch==2.6.0\ntransformers==4.50\nvllm==0.8.2\nxgrammar==0.1.9",
            ["missing-lark"],
        ),
        ("lark==1.2.2\nnumpy==1.26.4\noutlines==0.1.11\ntorch==2.6.0\ntransformers==4.50\nvllm==0.8.2", []),
        ("vLLM Version: 0.20.0\nGPU 0: Tesla V100-SXM2-32GB", ["gpu-not-in-wheel"]),
        ("vLLM Version: 0.20.0+cu126\nGPU 0: Tesla V100-SXM2-32GB", []),
        ("vLLM Version: 0.20.0\nGPU 0: NVIDIA H100\nNvidia driver version: 535.10.01", ["driver-too-old"]),
        ("vLLM Version: 0.20.0\nGPU 0: NVIDIA H100\nNvidia driver version: 580.10.01", []),
    ],
)
def test_versions_alone(text, expected):
    assert ids(text) == expected


def test_what_the_matrix_saw_on_a_release_is_noted():
    assert diagnose("vllm==0.20.0").notes == [
        "In the matrix, vLLM 0.20.0 with V1 auto answered HTTP 200 to `guided_*` without applying it."
    ]
    assert "vLLM 0.99.0 is untested" in diagnose("vllm==0.99.0").notes[0]


def test_a_gpu_that_the_wheel_lacks_explains_an_unknown_error():
    assert ids("vLLM Version: 0.20.0\nGPU 0: Tesla V100\nRuntimeError: odd") == ["gpu-not-in-wheel", "no-known-cause"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ERROR: No matching distribution found for llguidance<0.8", "install-unavailable-llguidance"),
        (
            "  x No solution found:\n  `-> Because llguidance==1.7.0 has no wheels with a\nmatching",
            "install-unavailable-llguidance",
        ),
        (
            "Because xgrammar{platform_machine == 'x86_64'}>=0.1.6 has no wheels, we can conclude that it fails.",
            "install-unavailable-xgrammar",
        ),
        ("  ERROR: Failed building wheel for xgrammar", "install-unbuilt-xgrammar"),
        (
            "ERROR: Cannot install app because these package versions have conflicting dependencies.\n"
            "    other 1.0 depends on lark==1.1.9\n    vllm 0.8.2 depends on lark==1.2.2",
            "install-conflict-lark",
        ),
    ],
)
def test_installers(text, expected):
    assert ids(text) == [expected]


@pytest.mark.parametrize(
    ("path", "owner"),
    [
        ("C:/Python311/Lib/site-packages/outlines_core/a.py", "outlines-core"),
        (f"{SITE}/vllm-0.4.0+rocm603-py3.9-linux-x86_64.egg/vllm/a.py", "vllm"),
        ("/home/xgrammar/src/vllm/vllm/engine/a.py", "vllm"),
        ("/workspace/vllm/model_executor/models/transformers/base.py", "vllm"),
        ("/envs/vllm/lib/python3.10/asyncio/tasks.py", None),
        ("/home/me/outlines/try.py", None),
        ("trl/trainer/grpo.py", "trl"),
    ],
)
def test_owner(path, owner):
    assert stack.owner(path) == owner
