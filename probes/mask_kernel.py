"""Runs the kernels with which the installed vLLM masks logits, on the GPU, and compares them with NumPy.

Prints one JSON line. ``--identify`` only reports the devices. ``--cpu`` exercises this script with no GPU, through
Triton's interpreter and the libraries' CPU paths, and says nothing about a GPU.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib
import importlib.util
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Callable

import numpy as np

VOCABULARIES = (49_152, 50_257, 151_936)
"""One that fills its blocks, one that ends inside a 32-bit word, and a large one."""
BATCH = 6
ROWS = ([4, 1, 2], list(range(BATCH)))
"""The constrained rows of a mixed batch, out of order, and of a full one."""
BLOCK_SIZE = 8192

Launch = Callable[[Any, Any, "list[int]"], None]
"""Masks the given rows of the logits in place. Row ``i`` of the bitmask belongs to row ``i`` of the logits."""


class UnknownKernel(Exception):
    """This script cannot call the release's kernel, which is no fault of the release."""


def make_case(vocabulary: int, rows: list[int]) -> tuple[Any, Any, Any]:
    """Logits that every dtype holds exactly, a packed bitmask, and the logits that masking must leave."""
    random = np.random.default_rng(vocabulary)
    logits = (random.integers(-120, 120, (BATCH, vocabulary)) / 8).astype(np.float32)
    allowed = random.random((BATCH, vocabulary)) < np.array([[0.5], [0.001], [0.999], [0.0], [0.5], [1.0]])
    allowed[3, -1] = True
    # As in real masks, a row that allows everything is padded with ones. Zeros there make xgrammar 0.1 write past it.
    padded = np.pad(allowed, ((0, 0), (0, -vocabulary % 32)), mode="edge")
    bitmask = np.packbits(padded, axis=1, bitorder="little").view("<i4")
    expected = logits.copy()
    expected[rows] = np.where(allowed[rows], logits[rows], -np.inf)
    return logits, bitmask, expected


def compare(found: Any, expected: Any) -> tuple[str, str]:
    """The outcome of one masking, and its first wrong logit."""
    wrong = found != expected
    for outcome, places in (("leaks", wrong & np.isinf(expected)), ("too-strict", wrong)):
        if places.any():
            row, token = np.argwhere(places)[0]
            first = f"row {row}, token {token} is {found[row, token]}, not {expected[row, token]}"
            return outcome, f"{places.sum()} wrong logits; {first}"
    return "pass", ""


def _own_kernel(logits: Any, bitmask: Any, rows: list[int]) -> None:
    """vLLM's Triton kernel. Its parameters change between releases, so they are filled in by name."""
    kernel = importlib.import_module("vllm.v1.worker.gpu.structured_outputs")._apply_grammar_bitmask_kernel
    if not hasattr(kernel, "arg_names"):
        raise UnknownKernel("vLLM switched Triton off, having found no single active driver")
    names = kernel.arg_names
    packed = bitmask[rows].contiguous()
    known = {
        "logits_ptr": logits,
        "logits_stride": logits.stride(0),
        "logits_indices_ptr": bitmask.new_tensor(rows),
        "cu_num_logits_ptr": bitmask.new_tensor(list(range(BATCH + 1))),
        "bitmask_ptr": packed,
        "bitmask_stride": packed.stride(0),
        "bitmask_indices_ptr": bitmask.new_tensor([rows.index(row) if row in rows else -1 for row in range(BATCH)]),
        "vocab_size": logits.shape[1],
        "MASK_STRIDE": 1,
        "BLOCK_SIZE": BLOCK_SIZE,
    }
    if not set(names) <= set(known):
        raise UnknownKernel(f"its parameters {sorted(set(names) - set(known))} are new")
    programs = BATCH if "bitmask_indices_ptr" in names else len(rows)
    arguments = {name: known[name] for name in names if name not in getattr(kernel, "values", ())}  # less heuristics
    kernel[lambda meta: (programs, -(-logits.shape[1] // meta["BLOCK_SIZE"]))](**arguments)


def _batched(module: str, function: str, *, as_tensor: bool = False) -> Launch:
    def launch(logits: Any, bitmask: Any, rows: list[int]) -> None:
        indices = bitmask.new_tensor(rows) if as_tensor and logits.is_cuda else rows
        getattr(importlib.import_module(module), function)(logits, bitmask, indices=indices)

    return launch


def _row_by_row(module: str) -> Launch:
    def launch(logits: Any, bitmask: Any, rows: list[int]) -> None:
        for row in rows:
            scores = logits[row] if logits.is_cuda else logits[row : row + 1]
            importlib.import_module(module).apply_token_bitmask_inplace(scores, bitmask[row : row + 1])

    return launch


_APPLY = "apply_token_bitmask_inplace"
_COMPILED = f"{_APPLY}_torch_compile"
_RUNNER, _V0 = "v1/worker/gpu_model_runner.py", "model_executor/guided_decoding"
KERNELS = (
    # A name, then the file of vLLM and the words in it that show the kernel to be in use.
    ("vllm", "v1/worker/gpu/structured_outputs.py", "def _apply_grammar_bitmask_kernel(", _own_kernel),
    ("xgrammar", "v1/structured_output/utils.py", f"xgr.{_APPLY}(", _batched("xgrammar", _APPLY, as_tensor=True)),
    ("xgrammar", _RUNNER, f"xgr.{_APPLY}(", _batched("xgrammar", _APPLY)),
    ("xgrammar torch.compile", _RUNNER, f".{_COMPILED}(", _batched(f"xgrammar.kernels.{_COMPILED}", _COMPILED)),
    ("xgrammar V0", f"{_V0}/xgrammar_decoding.py", f"xgr.{_APPLY}(", _row_by_row("xgrammar")),
    ("llguidance V0", f"{_V0}/guidance_logits_processors.py", f"torch.{_APPLY}(", _row_by_row("llguidance.torch")),
)


def kernels_of(package: Path) -> dict[str, Launch]:
    """The kernels that the vLLM in this folder calls."""
    return {
        name: launch
        for name, file, words, launch in KERNELS
        if (package / file).is_file() and words in (package / file).read_text(encoding="utf-8")
    }


def _trials(torch: Any, launch: Launch, device: str) -> Iterator[tuple[str, str]]:
    dtypes = [torch.float32]
    if device == "cuda":
        dtypes += [torch.float16, *([torch.bfloat16] if torch.cuda.get_device_capability()[0] >= 8 else [])]
    for vocabulary in VOCABULARIES:
        for rows in ROWS:
            logits, bitmask, expected = make_case(vocabulary, rows)
            for dtype in dtypes:
                masked = torch.tensor(logits, device=device, dtype=dtype)
                launch(masked, torch.tensor(bitmask, device=device), rows)
                outcome, detail = compare(masked.float().cpu().numpy(), expected)
                yield outcome, f"{dtype}, {vocabulary} tokens, rows {rows}: {detail}"


def _try_kernel(torch: Any, launch: Launch, device: str) -> tuple[str, str]:
    try:
        return next((trial for trial in _trials(torch, launch, device) if trial[0] != "pass"), ("pass", ""))
    except UnknownKernel as error:
        return "harness-error", str(error)
    except Exception as error:
        return "broken" if isinstance(error, ImportError) else "error", f"{type(error).__name__}: {error}"


def _architecture(torch: Any, index: int) -> str:
    properties = torch.cuda.get_device_properties(index)
    return properties.gcnArchName.partition(":")[0] if torch.version.hip else f"sm{properties.major}{properties.minor}"


def run(*, identify: bool, cpu: bool) -> tuple[str, str, dict[str, Any]]:
    """The outcome, detail and data of the whole probe."""
    torch = importlib.import_module("torch")
    try:
        if not cpu:
            torch.cuda.init()
    except (RuntimeError, AssertionError) as error:
        return "not-run", f"torch reaches no GPU: {error}", {"gpu_archs": []}
    count = 0 if cpu else torch.cuda.device_count()
    data: dict[str, Any] = {"gpu_archs": [_architecture(torch, index) for index in range(count)]}
    if identify:
        return "pass", "", data
    spec = importlib.util.find_spec("vllm")
    if spec is None or spec.origin is None:
        return "broken", "vLLM is not installed", data
    kernels = kernels_of(Path(spec.origin).parent)
    if not kernels:
        if (Path(spec.origin).parent / "v1/structured_output").is_dir():
            return "harness-error", "this release's mask kernel is in a place that guidecheck does not know", data
        return "absent", "this release masks logits with ordinary torch operations", data
    results = {name: _try_kernel(torch, launch, "cpu" if cpu else "cuda") for name, launch in kernels.items()}
    data["kernels"] = {name: outcome for name, (outcome, _) in results.items()}
    for name, (outcome, detail) in sorted(results.items(), key=lambda item: item[1][0] == "harness-error"):
        if outcome != "pass":
            return outcome, f"{name}: {detail}", data
    return "pass", "", data


def main() -> None:
    """Print the verdict, alone on standard output."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--identify", action="store_true")
    parser.add_argument("--cpu", action="store_true")
    options = parser.parse_args()
    os.environ["TRITON_INTERPRET"] = "1" if options.cpu else "0"
    if options.cpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # only then does vLLM keep Triton with no driver
    with contextlib.redirect_stdout(sys.stderr):
        outcome, detail, data = run(identify=options.identify, cpu=options.cpu)
    print(json.dumps({"outcome": outcome, "detail": detail, "data": data}))


if __name__ == "__main__":
    main()
