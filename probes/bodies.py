"""Request bodies: a constraint in either era's fields, on each endpoint."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from . import release

MODEL_NAME = "model"
PATHS = {"completions": "/v1/completions", "chat": "/v1/chat/completions", "responses": "/v1/responses"}
_KEYS = {"json": "json", "regex": "regex", "choice": "choice", "lark": "grammar", "gbnf": "grammar"}
_CONSTRAINING = ("structured_outputs", "response_format", "text", "tools", "tool_choice")
# The stand-in has no probabilities to report, and an echoed prompt would hide the output.
_UNSERVED = ("logprobs", "top_logprobs", "prompt_logprobs", "echo")


def constraint_fields(case: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The name of the field that carries a case's constraint, and the fields to send."""
    if "fields" in case:
        return next(iter(case["fields"])), case["fields"]
    if case["kind"] == "json_object":
        return "response_format", {"response_format": {"type": "json_object"}}
    key = _KEYS[case["kind"]]
    if release.has_structured_outputs() != bool(case.get("other_era")):
        return f"structured_outputs.{key}", {"structured_outputs": {key: case["constraint"]}}
    return f"guided_{key}", {f"guided_{key}": case["constraint"]}


def plain(endpoint: str, prompt: str | list[str], max_tokens: int) -> dict[str, Any]:
    """An unconstrained request."""
    body = {"model": MODEL_NAME, "temperature": 0}
    if endpoint == "responses":
        return {**body, "input": prompt, "max_output_tokens": max_tokens}
    if endpoint == "chat":
        return {**body, "messages": [{"role": "user", "content": prompt}], "max_tokens": max_tokens}
    return {**body, "prompt": prompt, "max_tokens": max_tokens}


def replayed(body: Mapping[str, Any], *, constrained: bool) -> dict[str, Any]:
    """A user's own request for our server: whole, or less its constraint."""
    kept = {name: value for name, value in body.items() if name not in _UNSERVED}
    if not constrained:
        kept = {name: value for name, value in kept.items() if name not in _CONSTRAINING and name[:7] != "guided_"}
    return {**kept, "model": MODEL_NAME}
