"""The platform of the emulated worker. It is not vLLM's CPU platform, which has other defaults and other kernels."""

from __future__ import annotations

from typing import Any

from vllm.platforms import interface

from ..standin.platform import Answers


class EmulatedPlatform(Answers, interface.Platform):
    """The stand-in's answers, and those that a real model runner needs too."""

    _enum = interface.PlatformEnum.OOT
    device_name = device_type = "cpu"
    dist_backend = "gloo"

    @classmethod
    def check_and_update_config(cls, vllm_config: Any) -> None:
        """Name the emulated worker."""
        super().check_and_update_config(vllm_config)
        vllm_config.parallel_config.worker_cls = f"{__package__}.emulated.EmulatedWorker"

    @classmethod
    def get_attn_backend_cls(cls, *_: object, **__: object) -> str:
        """One that needs no compiled code to describe its cache. Attention itself never runs."""
        return "vllm.v1.attention.backends.triton_attn.TritonAttentionBackend"

    @classmethod
    def get_current_memory_usage(cls, device: Any = None) -> float:
        """Only logged."""
        return 0

    @classmethod
    def num_compute_units(cls, device_id: int = 0) -> int:
        """Each is one more program for the interpreter to run."""
        return 1

    @classmethod
    def get_accelerator_view_from_cpu_tensor(cls, tensor: Any) -> Any:
        """The device can read all memory."""
        return tensor

    @classmethod
    def manual_seed_all(cls, seed: int) -> None:
        """There is no device to seed."""
