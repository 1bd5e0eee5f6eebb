"""What the installed vLLM offers. Every difference between its eras is here, and is read from its files."""

from __future__ import annotations

import importlib
import importlib.util
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..limits import ConstraintError

BACKEND = "backend"


class Unsupported(RuntimeError):
    """This vLLM, or this way of running it, leaves guiderail no means to enforce a constraint."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"guiderail cannot {reason}")


def root() -> Path:
    """Return the folder of the vllm package."""
    spec = importlib.util.find_spec("vllm")
    if spec is None or not spec.submodule_search_locations:
        raise Unsupported("find vLLM: install it in the same environment")
    return Path(next(iter(spec.submodule_search_locations)))


def source(module: str) -> str:
    """Return the text of one of vLLM's modules, or nothing if this release lacks it."""
    stem = root().joinpath(*module.split(".")[1:])
    paths = (stem.with_suffix(".py"), stem / "__init__.py")
    return next((path.read_text(encoding="utf-8") for path in paths if path.is_file()), "")


def _has_batch_processors() -> bool:
    return "build_logitsprocs(" in source("vllm.v1.worker.gpu_model_runner")


def batch_interface() -> Any:
    """Return the base class of the first model runner's logits processors."""
    if not _has_batch_processors():
        raise Unsupported("be a logits processor in this vLLM release: run `guiderail serve`, or use `GuidedLLM`")
    return importlib.import_module("vllm.v1.sample.logits_processor.interface").LogitsProcessor


def choose_engine(environment: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """Return how guiderail can run, as a BACKEND or as a processor in V0 or V1, and the variables that it needs.

    A release is old by a public field that 0.17 removed, so no renamed hook can make a new one pass for old.
    """
    if not re.search(r"^ +logits_processors:", source("vllm.sampling_params"), re.MULTILINE):
        return BACKEND, {}
    settings = source("vllm.envs")
    switch = '"VLLM_USE_V1"' in settings
    asked = environment.get("VLLM_USE_V1") if switch else None
    if _has_batch_processors() and not (asked == "0" and source("vllm.worker.worker")):
        if environment.get("VLLM_USE_V2_MODEL_RUNNER") == "1":
            raise Unsupported("run in this release's Model Runner V2: unset VLLM_USE_V2_MODEL_RUNNER")
        return "V1", {"VLLM_USE_V1": "1"} if switch else {}
    if asked == "1":
        raise Unsupported("run in this release's V1 engine, which takes no logits processors: unset VLLM_USE_V1")
    return "V0", {"VLLM_USE_V1": "0"} if switch else {}


def replace_once(owner: Any, name: str, function: Any) -> bool:
    """Put a function of ours in place of one of vLLM's, unless that has been done. Return whether it was done now."""
    mark = f"_guiderail_has_{name}"
    if mark in vars(owner):
        return False
    setattr(owner, mark, True)
    setattr(owner, name, function)
    return True


@contextmanager
def refusing() -> Iterator[None]:
    """Turn a ConstraintError into the exception that this release answers with HTTP 400."""
    try:
        yield
    except ConstraintError as error:
        raise importlib.import_module("vllm.exceptions").VLLMValidationError(f"guiderail: {error}") from None


def tool_parsers() -> Any:
    """Return the module that has `ToolParser` and `ToolParserManager`."""
    return importlib.import_module("vllm.tool_parsers.abstract_tool_parser")


def request_fields(name: str) -> frozenset[str]:
    """Return the fields of one of the server's request classes, or none if it has no such class."""
    modules = (
        module for key, module in list(sys.modules.items()) if key.startswith("vllm.") and key.endswith(".protocol")
    )
    return frozenset(next((getattr(module, name).model_fields for module in modules if name in vars(module)), ()))


def parser_engine(parser: Any) -> Any:
    """Return the engine behind a tool or reasoning parser, or None if it is not of that kind."""
    return getattr(parser, "_parser_engine", None)


RENDERS_FOR_PARSERS = ("renderers.online_renderer", "chat_template_config")
"""A module below `vllm`, and the word in it by which `renders_for_parsers` tells."""


def renders_for_parsers() -> bool:
    """Tell whether the renderer holds the server's chat template by the time that the parsers are chosen."""
    module, word = RENDERS_FOR_PARSERS
    return word in source(f"vllm.{module}")


def server_module() -> str:
    """Return the module that runs the OpenAI server."""
    newer = "vllm.entrypoints.launchers.api_server.entry"
    return newer if "__main__" in source(newer) else "vllm.entrypoints.openai.api_server"


def tokenizer_module() -> Any:
    """Return the module that has `get_tokenizer`."""
    newer = "vllm.tokenizers.registry"
    return importlib.import_module(
        newer if "def get_tokenizer(" in source(newer) else "vllm.transformers_utils.tokenizer"
    )


def min_tokens_gives_way() -> bool:
    """Tell whether the release's `min_tokens` allows a stop token where a grammar allows nothing else."""
    return "restore_when_all_masked" in source("vllm.v1.worker.gpu.sample.logit_bias")


def v0_allows_prompt_logprobs() -> bool:
    """Tell whether V0 survives a logits processor beside prompt logprobs. The first releases fail an assertion."""
    return "prompt_logprob" in source("vllm.model_executor.layers.logits_processor")


def check_config(config: Any) -> None:
    """Refuse a V1 engine configuration under which the masks would be wrong."""
    if getattr(config, "speculative_config", None):
        raise Unsupported("be used with speculative decoding")
    outputs = getattr(config, "structured_outputs_config", None) or getattr(config, "decoding_config", None)
    if getattr(outputs, "reasoning_parser", None) or getattr(outputs, "reasoning_backend", None):
        raise Unsupported("be used with a reasoning parser: the constraint would bind the reasoning too")
    if getattr(config.model_config, "is_diffusion", False):
        raise Unsupported("be used with a diffusion model, which runs no logits processors")
    if getattr(config.model_config, "skip_tokenizer_init", False):
        raise Unsupported("run without a tokenizer")
    hides_tokens = source("vllm.v1.worker.gpu_input_batch")
    hides = bool(hides_tokens) and "logitsprocs_need_output_token_ids" not in hides_tokens
    if hides and getattr(config.scheduler_config, "async_scheduling", False):
        raise Unsupported("be used with this release's async scheduling, which hides the output from processors")
