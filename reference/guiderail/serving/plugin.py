"""The class to name in `--logits-processors`. Importing this module imports vLLM."""

from __future__ import annotations

from . import release
from .processors import BatchProcessor


class Processor(BatchProcessor, release.batch_interface()):  # type: ignore[misc]
    """The processor, as the subclass of vLLM's own that its model runner asks for."""
