"""Constraints for `vllm.LLM.generate`, written the same way on every release."""

from __future__ import annotations

import importlib
from typing import Any

from ..constraint import TAG_KINDS, Constraint
from ..schema.style import ExtraKeys, KeyOrder, Style
from . import guides, processors, release, sampling
from .backend.vocabularies import vocabulary_of
from .fields import ARGUMENT, encode
from .guides import TokenizerName
from .switch import settings_for, switch_on

PLUGIN = "guiderail.serving.plugin:Processor"


def check_engine_arguments(lookup: Any, engine: str = "V1") -> None:
    """Refuse what guiderail cannot honour in that engine. `lookup` gives an engine argument by its Python name."""
    if lookup("skip_tokenizer_init"):
        raise release.Unsupported("run without a tokenizer")
    if engine == release.BACKEND:
        return
    if any(map(lookup, ("speculative_config", "speculative_model", "num_speculative_tokens", "spec_method"))):
        raise release.Unsupported("be used with speculative decoding")
    if lookup("reasoning_parser") or lookup("enable_reasoning"):
        raise release.Unsupported("be used with a reasoning parser: the constraint would bind the reasoning too")
    if str(lookup("num_scheduler_steps") or 1) != "1":
        raise release.Unsupported("be used with multi-step scheduling, which skips logits processors")


def tokenizer_options(lookup: Any) -> dict[str, Any]:
    """Return the fields of a TokenizerName that the engine's arguments decide."""
    return {
        "revision": lookup("tokenizer_revision") or lookup("revision"),
        "mode": lookup("tokenizer_mode") or "auto",
        "trust_remote_code": bool(lookup("trust_remote_code")),
    }


def generation_stops(model: str, revision: str | None) -> list[int]:
    """Return the stop tokens in a model's generation_config.json, of which V0 tells a processor nothing."""
    try:
        config = importlib.import_module("transformers").GenerationConfig.from_pretrained(model, revision=revision)
    except (OSError, ValueError):
        return []
    return [config.eos_token_id] if isinstance(config.eos_token_id, int) else list(config.eos_token_id or ())


class GuidedLLM:
    """A `vllm.LLM` with guiderail switched on. The LLM itself is the attribute `llm`."""

    def __init__(
        self,
        model: str,
        *,
        enforce_all: bool = True,
        key_order: KeyOrder = "auto",
        extra_keys: ExtraKeys = "invited",
        **engine_arguments: Any,
    ) -> None:
        """The options are those of `guiderail serve`, and hold for vLLM's own `structured_outputs`.

        With `enforce_all=False`, those that guiderail cannot enforce go to vLLM's backend and are not refused.
        """
        (style := Style(False, key_order, extra_keys)).prefix()  # refuses a misspelt option
        self._settings = settings_for(enforce_all, style)
        check_engine_arguments(engine_arguments.get, engine := self._settings.engine)
        guides.warm_up()
        switch_on(self._settings)
        if engine == "V1":
            engine_arguments["logits_processors"] = [*(engine_arguments.get("logits_processors") or ()), PLUGIN]
        self.llm = importlib.import_module("vllm").LLM(model, **engine_arguments)
        self._tokenizer, self._stops = None, []
        if engine == "V0":
            self._tokenizer = TokenizerName.of(self.llm.get_tokenizer(), **tokenizer_options(engine_arguments.get))
            self._stops = generation_stops(model, engine_arguments.get("revision"))

    def sampling_params(self, constraint: Constraint | None, **arguments: Any) -> Any:
        """Return `vllm.SamplingParams(**arguments)` under a constraint, for `self.llm.generate` or `chat`."""
        params = importlib.import_module("vllm").SamplingParams(**arguments)
        if constraint is None:
            return params
        sampling.check_conflicts(arguments.get, self._settings)
        is_tag = constraint.kind in TAG_KINDS
        guides.check(constraint, vocabulary_of(self.llm.get_tokenizer(), constraint.kind) if is_tag else None)
        if self._tokenizer is not None:
            processors.attach(params, constraint, self._tokenizer, self._stops)
            return params
        params.extra_args = {**(params.extra_args or {}), ARGUMENT: encode(constraint)}
        if self._settings.takes_min_tokens:
            sampling.take_min_tokens(params)
        return params

    def generate(self, prompts: Any, constraint: Constraint | None, **arguments: Any) -> Any:
        """Generate under one constraint. `arguments` are sampling parameters."""
        return self.llm.generate(prompts, self.sampling_params(constraint, **arguments))
