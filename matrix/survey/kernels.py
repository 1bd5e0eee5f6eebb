"""Verdict, in a release's wheels, the Triton kernels that apply the mask and that attend in a chunked prefill."""

import ast
import re
from dataclasses import dataclass

from ..install.index import File, Index
from ..util.memo import remember
from .context import Context

METHOD = 1
_OWN_MASK = "vllm/v1/worker/gpu/structured_outputs.py"
_XGRAMMAR_MASK = "xgrammar/kernels/apply_token_bitmask_inplace_triton.py"
_XGRAMMAR_CALLERS = (
    "vllm/model_executor/guided_decoding/xgrammar_decoding.py",
    "vllm/v1/structured_output/utils.py",
    "vllm/v1/worker/gpu_model_runner.py",
)
_QUANT_MODES = "vllm/v1/kv_cache_interface.py"
_ATTENTION = re.compile(r"vllm/(?:.*/ops|.*/triton_kernel)/(prefix_prefill|triton_(?:unified_)?attention\w*)\.py")
_V0_ATTENTION = "vllm/attention/backends/xformers.py"


@dataclass(frozen=True)
class Kernel:
    """``sources`` maps paths to Python text; ``entry``, in the file ``path``, is the launcher or the kernel."""

    label: str
    path: str
    entry: str
    sources: dict[str, str]


def _plain(text: str) -> str:
    """Source without comments, so that releases which differ only in those share a compile."""
    return ast.unparse(ast.parse(text)) + "\n"


def _definition(text: str, name: str) -> str | None:
    nodes = [node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    return next((ast.unparse(node) + "\n" for node in nodes if node.name == name), None)


def _sources(index: Index, wheel: File) -> dict[str, str]:
    def wanted(path: str) -> bool:
        named = (_OWN_MASK, _XGRAMMAR_MASK, _QUANT_MODES, _V0_ATTENTION, *_XGRAMMAR_CALLERS)
        return path in named or bool(_ATTENTION.fullmatch(path))

    return remember(("kernel sources", METHOD, wheel.id), lambda: index.texts(wheel, wanted))


def masks(context: Context, wheel: File, pins: dict[str, str]) -> list[Kernel]:
    """xgrammar's kernel where vLLM calls it, and that of vLLM's second model runner where it has one."""
    sources, found = _sources(context.index, wheel), []
    calls = any("xgr.apply_token_bitmask_inplace(" in sources.get(path, "") for path in _XGRAMMAR_CALLERS)
    theirs = context.wheel("xgrammar", pins["xgrammar"], "x86_64") if calls and "xgrammar" in pins else None
    if theirs and (text := _sources(context.index, theirs).get(_XGRAMMAR_MASK)):
        label = f"xgrammar {pins['xgrammar']}'s mask kernel"
        found.append(Kernel(label, "mask.py", "apply_token_bitmask_inplace_triton", {"mask.py": _plain(text)}))
    if _OWN_MASK in sources:
        # Its launcher needs CUDA streams, so the kernel is called directly.
        entry = "_apply_grammar_bitmask_kernel"
        text = _definition(sources[_OWN_MASK], entry) or ""
        text = f"from vllm.triton_utils import tl, triton\n{text}"
        found.append(Kernel("vLLM's mask kernel", "mask.py", entry, {"mask.py": text}))
    return found


def prefills(context: Context, wheel: File) -> list[Kernel]:
    """The kernel for GPUs without FlashAttention: prefix prefill while V0 lasts, unified attention after it."""
    sources = _sources(context.index, wheel)
    files = {path: _plain(text) for path, text in sources.items() if _ATTENTION.fullmatch(path)}
    paths = {path.rpartition("/")[2]: path for path in files}
    if (path := paths.get("triton_unified_attention.py")) and _V0_ATTENTION not in sources:
        needed = {name: text for name, text in files.items() if name == path or module_name(name) in files[path]}
        if module_name(_QUANT_MODES) in files[path]:
            needed[_QUANT_MODES] = f"from enum import *\n{_definition(sources[_QUANT_MODES], 'KVQuantMode')}"
        return [Kernel("the unified attention kernel", path, "unified_attention", needed)]
    if path := paths.get("prefix_prefill.py"):
        return [Kernel("the prefix-prefill kernel", path, "context_attention_fwd", {path: files[path]})]
    return []


def module_name(path: str) -> str:
    return path.removesuffix(".py").replace("/", ".")
