"""The model's part of a deployment."""

import re

from ..probe_table import Probe

USUAL_TOOL_PARSERS = ("hermes", "qwen3_coder", "llama3_json", "mistral", "deepseek_v3")
"""The tool parsers that every release is tried with, the commonest first."""
USUAL_REASONING_PARSERS = ("qwen3", "deepseek_r1")
USUAL_PARSERS: dict[str, tuple[str, ...]] = {Probe.TOOLS: USUAL_TOOL_PARSERS, Probe.REASONING: USUAL_REASONING_PARSERS}

CUT_MODEL = re.compile(r"(?P<name>.+):(?P<size>\d{1,7})")
"""The name of a model's first tokens."""

_PROFILES = {"HuggingFaceTB/SmolLM2-135M-Instruct": "smollm2"}
"""``smollm2`` is that model's tokenizer, given whatever markers the server's parsers look for."""


def is_cut(model: str | None) -> bool:
    """Whether a record's model is only part of a vocabulary."""
    return bool(CUT_MODEL.fullmatch(model or ""))


def profile_of(model: str | None) -> str | None:
    """The profile that the matrix serves a model as, if it has one."""
    cut = CUT_MODEL.fullmatch(model or "")
    return _PROFILES.get(cut["name"] if cut else model or "")
