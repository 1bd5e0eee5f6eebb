"""Faults with no traceback: requests and replies, paired and judged."""
