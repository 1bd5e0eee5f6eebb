"""What a user runs. A server's flags are read into a ``Setup`` here, and written from one here."""

from .backends import BACKENDS, ENGINES, REFERENCE, BackendOption
from .profiles import (
    USUAL_PARSERS,
    USUAL_REASONING_PARSERS,
    USUAL_TOOL_PARSERS,
    Profile,
    is_cut,
    profile_named,
    profile_of,
)
from .setup import Frontend, Setup, Worker

__all__ = [
    "BACKENDS", "ENGINES", "REFERENCE", "USUAL_PARSERS", "USUAL_REASONING_PARSERS", "USUAL_TOOL_PARSERS",
    "BackendOption", "Frontend", "Profile", "Setup", "Worker", "is_cut", "profile_named", "profile_of",
]  # fmt: skip
