"""The class to name in `--logits-processors`. Importing this module imports vLLM."""

from __future__ import annotations

import importlib
from typing import Any

from . import release
from .processors import BatchProcessor, EngineProcessor, SlotProcessor

_BASES = {module: importlib.import_module(module).LogitsProcessor for module in release.processor_interfaces()}


class Processor(EngineProcessor, *_BASES.values()):  # type: ignore[misc]
    """Passes the type check of either model runner, and becomes the processor for the one that makes it."""

    def __new__(cls, vllm_config: Any, *arguments: Any, **named: Any) -> Any:
        """The batch runner passes two more arguments, the slot runner one."""
        if len(arguments) + len(named) == 1:
            bases = (SlotProcessor, _BASES[release.SLOT_INTERFACE])
        else:
            bases = (BatchProcessor, _BASES[release.BATCH_INTERFACE])  # type: ignore[assignment]
        return type(bases[0].__name__, bases, {"__module__": __name__})(vllm_config, *arguments, **named)
