"""Just enough of torch and vLLM for a kernel's own launcher to work out its arguments with no GPU.

Anything that is missing here raises, and the kernel is then reported as not compiled rather than guessed at.
"""

from __future__ import annotations

import logging
import math
import sys
from types import ModuleType, SimpleNamespace
from typing import Any


class DType:
    def __init__(self, name: str, size: int) -> None:
        self.name, self.itemsize = name, size

    def __repr__(self) -> str:
        return f"torch.{self.name}"  # Triton reads the type from this


_SIZES = {"float16": 2, "bfloat16": 2, "float32": 4, "int32": 4, "int64": 8, "uint8": 1, "float8_e4m3fn": 1}
DTYPES = {name: DType(name, size) for name, size in _SIZES.items()}


class Tensor:
    """The shape and type of a contiguous, aligned tensor on the GPU."""

    device = SimpleNamespace(type="cuda", index=0)

    def __init__(self, dtype: str, *shape: int) -> None:
        self.dtype, self.shape, self.ndim = DTYPES[dtype], shape, len(shape)

    def __len__(self) -> int:
        return self.shape[0]

    def stride(self, axis: int | None = None) -> Any:
        strides = tuple(math.prod(self.shape[after:]) for after in range(1, self.ndim + 1))
        return strides if axis is None else strides[axis]

    def size(self, axis: int | None = None) -> Any:
        return self.shape if axis is None else self.shape[axis]

    def element_size(self) -> int:
        return self.dtype.itemsize

    def data_ptr(self) -> int:
        return 1 << 20

    def to(self, dtype: DType | None = None, **options: object) -> Tensor:
        return Tensor((dtype or self.dtype).name, *self.shape)


def _tensor(values: Any, dtype: DType, **options: object) -> Tensor:
    return Tensor(dtype.name, len(values))


def _module(name: str, **members: object) -> None:
    module = sys.modules[name] = ModuleType(name)
    module.__dict__.update(members)
    parent, _, child = name.rpartition(".")
    if parent in sys.modules:
        setattr(sys.modules[parent], child, module)


def install_torch(target: str) -> None:
    """Make ``import torch`` describe one GPU, such as ``sm90`` or ``gfx942``."""
    amd = target.startswith("gfx")
    device = SimpleNamespace(multi_processor_count=128, gcnArchName=target)
    _module(
        "torch",
        Tensor=Tensor,
        dtype=DType,
        tensor=_tensor,
        arange=lambda count, dtype, **options: Tensor(dtype.name, count),
        finfo=lambda dtype: SimpleNamespace(min=-448.0, max=448.0),  # asked only about float8_e4m3fn
        inference_mode=lambda: lambda function: function,
        version=SimpleNamespace(hip="stand-in" if amd else None),
        **DTYPES,
    )
    _module("torch._C", _cuda_getCurrentRawStream=lambda device: 0)
    _module(
        "torch.cuda",
        is_available=lambda: True,
        current_device=lambda: 0,
        set_device=lambda device: None,
        get_device_properties=lambda _: device,
        get_device_capability=lambda device=0: divmod(int(target[2:]), 10),
    )


def install_vllm(target: str, triton: Any) -> None:
    """Supply the modules of vLLM that its kernel files import. vLLM's own files are found on ``sys.path``."""
    number = None if target.startswith("gfx") else int(target[2:])
    platform = SimpleNamespace(is_rocm=lambda: number is None, is_xpu=lambda: False)
    if number is not None:
        platform.get_device_capability = lambda: divmod(number, 10)
        platform.has_device_capability = lambda least: number >= least
        platform.is_device_capability_family = lambda family: number // 10 == family // 10
        platform.fp8_dtype = lambda: DTYPES["float8_e4m3fn"]
    __import__("vllm")
    _module("vllm.platforms", current_platform=platform)
    _module("vllm.triton_utils", triton=triton, tl=triton.language)
    _module("vllm.logger", init_logger=logging.getLogger)
    _module("vllm.envs", VLLM_BATCH_INVARIANT=False)
    _module("vllm.model_executor.layers.batch_invariant", vllm_is_batch_invariant=lambda: False)
