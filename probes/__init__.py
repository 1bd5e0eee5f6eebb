"""Runs inside a cell: Python 3.9 or later, the standard library, and what vLLM brought."""
