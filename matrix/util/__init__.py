"""Plumbing that knows nothing of vLLM: text, files, the terminal, scrubbing and JUnit."""
