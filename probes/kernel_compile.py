"""Compile one Triton kernel for GPUs that are not here: ``-m probes.kernel_compile FOLDER MODULE ENTRY TARGET...``.

FOLDER holds the kernel's source. ENTRY is its launcher, or the kernel itself. Each target is compiled in a child
process, because Triton aborts on some, and leaves ``FOLDER/TARGET.json`` and ``FOLDER/TARGET.log``. Needs Triton alone.
"""

from __future__ import annotations

import contextlib
import faulthandler
import importlib
import inspect
import json
import os
import resource
import sys
import traceback
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from .kernel_standins import Tensor, install_torch, install_vllm

CPU_SECONDS = 300
MEMORY_BYTES = 8 << 30
# A float16 model with 32 query heads, 8 key-value heads of size 128, blocks of 16 tokens and Llama 3's vocabulary.
HEADS, KV_HEADS, HEAD, BLOCK, VOCABULARY = 32, 8, 128, 16, 128256
TOKENS, REQUESTS, BLOCKS = 512, 4, 64


class Compiled(BaseException):
    """Raised where Triton would go on to load the kernel onto a GPU."""


def _arguments(entry: str) -> dict[str, object]:
    """A value for every parameter name that the launchers and kernels have required."""
    query, fresh = Tensor("float16", TOKENS, HEADS, HEAD), Tensor("float16", TOKENS, KV_HEADS, HEAD)
    keys = Tensor("float16", BLOCKS, BLOCK, KV_HEADS, HEAD) if entry == "unified_attention" else fresh
    logits, bitmask = Tensor("float16", REQUESTS, VOCABULARY), Tensor("int32", REQUESTS, VOCABULARY // 32)
    groups = {
        "q o out": query,
        "k v": keys,
        "k_cache": Tensor("float16", BLOCKS, KV_HEADS, HEAD // 8, BLOCK, 8),
        "v_cache": Tensor("float16", BLOCKS, KV_HEADS, HEAD, BLOCK),
        "b_loc block_table": Tensor("int32", REQUESTS, BLOCKS),
        "b_start_loc cu_seqlens_q cu_num_logits_ptr": Tensor("int32", REQUESTS + 1),
        "b_seq_len b_ctx_len seqused_k logits_indices_ptr bitmask_indices_ptr": Tensor("int32", REQUESTS),
        "max_input_len max_seq_len max_seqlen_q max_seqlen_k": TOKENS,
        "k_scale v_scale": Tensor("float32", 1),
        "q_descale k_descale v_descale": None,
        "kv_cache_dtype": "auto",
        "softmax_scale": HEAD**-0.5,
        "causal": True,
        "window_size": (-1, -1),
        "softcap": 0,
        "logits logits_ptr": logits,
        "bitmask bitmask_ptr": bitmask,
        "vocab_size logits_stride": VOCABULARY,
        "bitmask_stride": VOCABULARY // 32,
        "MASK_STRIDE": 1,
        "BLOCK_SIZE": 8192,
    }
    return {name: value for names, value in groups.items() for name in names.split()}


def _stop(*args: object, **kwargs: object) -> None:
    raise Compiled


def _aim(triton: Any, target: str) -> None:
    """Make Triton compile for ``target`` whenever a kernel is launched, and stop before it needs the GPU."""
    compiler, jit = (sys.modules[f"triton.{name}"] for name in ("compiler.compiler", "runtime.jit"))
    amd = target.startswith("gfx")
    driver = SimpleNamespace(get_current_device=lambda: 0, get_current_stream=lambda device: 0)
    if hasattr(triton, "backends"):
        from triton.backends.compiler import GPUTarget

        warp = 64 if target.startswith("gfx9") else 32
        gpu = GPUTarget("hip", target, warp) if amd else GPUTarget("cuda", int(target[2:]), warp)
        driver.get_current_target = lambda: gpu
        triton.runtime.driver.set_active(driver)
        if amd:  # linking needs ROCm's own linker, so stop at assembly
            backend = triton.backends.backends["amd"].compiler
            backend.make_hsaco = staticmethod(lambda text, *rest: text.encode())
            backend.hash = lambda self: target  # asks that linker for its version
    elif amd:
        raise NotImplementedError(f"Triton {triton.__version__} has no AMD backend")
    else:
        driver.get_current_target = lambda: ("cuda", int(target[2:]))
        sys.modules["triton.runtime.driver"].driver._obj = driver
        for module in (compiler, sys.modules.get("triton.compiler.backends.cuda")):
            if module is not None:
                vars(module)["make_stub"] = lambda *args, **kwargs: ""  # the launcher, which links to the driver
    compiler.CompiledKernel.__init__ = _stop
    jit.KernelInterface.__getitem__ = lambda self, grid: (
        lambda *args, **kwargs: self.run(*args, grid=grid, warmup=True, **kwargs)
    )


def _compile(triton: Any, module: str, entry: str, target: str, cache: Path) -> dict[str, object]:
    install_torch(target)
    install_vllm(target, triton)
    _aim(triton, target)
    function = inner = getattr(importlib.import_module(module), entry)
    while hasattr(inner, "fn"):  # a kernel, perhaps inside heuristics
        inner = inner.fn
    known = _arguments(entry)
    required = [item.name for item in inspect.signature(inner).parameters.values() if item.default is item.empty]
    launch = function if function is inner else function[(1, 1)]
    with contextlib.suppress(Compiled):
        launch(**{name: known[name] for name in required})
        raise RuntimeError(f"{entry} launched no kernel")
    (metadata,) = (json.loads(path.read_text()) for path in cache.glob("*/*.json") if "__grp__" not in path.name)
    return {"shared": metadata["shared"], "threads": metadata["num_warps"] * metadata.get("warp_size", 32)}


def _child(triton: Any, folder: Path, module: str, entry: str, target: str) -> int:
    log = os.open(folder / f"{target}.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    os.dup2(log, 1)
    os.dup2(log, 2)
    faulthandler.enable()  # so that an abort shows which stage it was in
    limits = {resource.RLIMIT_CPU: CPU_SECONDS, resource.RLIMIT_DATA: MEMORY_BYTES, resource.RLIMIT_CORE: 0}
    for kind, limit in limits.items():
        with contextlib.suppress(ValueError):  # already lower
            resource.setrlimit(kind, (limit, resource.getrlimit(kind)[1]))
    cache = folder / f"cache-{target}"
    os.environ["TRITON_CACHE_DIR"] = str(cache)
    try:
        (folder / f"{target}.json").write_text(json.dumps(_compile(triton, module, entry, target, cache)))
    except Exception:
        traceback.print_exc()
        return 1
    return 0


def main(folder: str, module: str, entry: str, *targets: str) -> None:
    """Print each target with its child's exit status, which is negative for a signal."""
    sys.path.insert(0, folder)
    install_torch(targets[0])
    triton = importlib.import_module("triton")
    for name in ("runtime.cache", "compiler.compiler", "runtime.jit"):
        # A digest of Triton's own library, which is slow, and which the children can then inherit.
        members = vars(importlib.import_module(f"triton.{name}"))
        for key in {"triton_key", "version_key"}.intersection(members):
            members[key]()
    for target in targets:
        child = os.fork()
        if not child:
            status = 1
            try:
                status = _child(triton, Path(folder), module, entry, target)
                sys.stdout.flush()
                sys.stderr.flush()
            finally:
                os._exit(status)
        print(json.dumps([target, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
