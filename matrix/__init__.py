"""The compatibility and diagnostics matrix for vLLM guided decoding."""

__version__ = "0.1.0"
