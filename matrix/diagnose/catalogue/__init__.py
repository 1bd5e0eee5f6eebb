"""The messages in the source of vLLM and its backends: which one an error is, and what to do about it."""
