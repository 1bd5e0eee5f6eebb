"""The hooks on the engine's structured-output manager. They raise only at start-up."""

from __future__ import annotations

import functools
import importlib
from typing import Any

from .. import guides, release, sampling
from ..settings import Settings, logger
from .admission import NAME, constraint_in
from .grammar import AfterReasoning, Grammar, last_turn
from .vocabularies import vocabulary_of


def _open_reasoning(manager: Any, request: Any) -> Any:
    """Return the reasoning parser, if the grammar must take over from this release the wait for its end."""
    if hasattr(manager, "_get_constraint_bounds") or not manager.vllm_config.speculative_config:
        return None
    reasoner = manager._get_reasoner(request) if hasattr(manager, "reasoner_cls") else manager.reasoner
    ended = request.structured_output_request.reasoning_ended
    if reasoner is None or manager.enable_in_reasoning or ended:
        return None
    request.structured_output_request.reasoning_ended = True
    return None if ended is None and reasoner.is_reasoning_end(request.prompt_token_ids or []) else reasoner


def _mind_only_the_last_turn(manager: Any, request: Any) -> None:
    """Say whether the prompt has ended the reasoning, where the route has left that to the engine."""
    own = request.structured_output_request
    if Settings.current().reads_calls and own.reasoning_ended is None and (reasoner := manager._get_reasoner(request)):
        turn = last_turn(request.prompt_token_ids or (), request.sampling_params.all_stop_token_ids)
        own.reasoning_ended = bool(reasoner.is_reasoning_end(turn))


def _grammar(manager: Any, request: Any, reasoner: Any) -> Grammar:
    params = request.sampling_params
    try:
        constraint = constraint_in(params.structured_outputs, manager.vllm_config.structured_outputs_config)
        guide = guides.guide_for(constraint, vocabulary_of(manager.tokenizer, constraint.kind))
    except Exception:
        logger.exception("request %s will fail: its constraint could not be compiled", request.request_id)
        guide = None
    follower = sampling.follower(guide, vocabulary_of(manager.tokenizer), params)
    return AfterReasoning(follower, reasoner, request.prompt_token_ids or ()) if reasoner else Grammar(follower)


def _check_reasoning(manager: Any) -> None:
    """Refuse a reasoning parser that waits for a token which the tokenizer lacks: no mask would ever start."""
    kind = getattr(manager, "reasoner_cls", None)
    engine: Any = release.parser_engine(kind(tokenizer=manager.tokenizer)) if kind else None
    end = engine and engine.parser_engine_config.token_id_terminals.get("THINK_END")
    if end and end not in engine.vocab and not manager.enable_in_reasoning:
        raise release.Unsupported(
            f"be used with this reasoning parser: the tokenizer has no token {end}, which it waits for"
        )


def _start(manager: Any) -> None:
    """Pay at start-up for what the first request would wait for, and refuse what no request could be served under."""
    config = manager.vllm_config
    if config.model_config.skip_tokenizer_init:
        raise release.Unsupported("run without a tokenizer")
    _check_reasoning(manager)
    try:
        kinds = ("", "structural-tag", "calls" if Settings.current().reads_calls else "")
        for vocabulary in {vocabulary_of(manager.tokenizer, kind) for kind in kinds}:
            guides.warm_up(vocabulary)
    except (TypeError, ValueError) as error:
        raise release.Unsupported(f"read the tokenizer: {error}") from None
    if not hasattr(manager, "backends"):  # such a release asks its one backend for the bitmask, and may have none
        rows = config.scheduler_config.max_num_seqs * (
            1 + getattr(config.speculative_config, "num_speculative_tokens", 0)
        )
        torch, words = importlib.import_module("torch"), (config.model_config.get_vocab_size() + 31) // 32
        manager._grammar_bitmask = torch.full((rows, words), -1, dtype=torch.int32)


def install() -> None:
    """Give the requests that `admission` took a grammar of ours, compiled on the manager's own threads.

    An entry in `manager.backends` would not do: only 0.35 and later have that, and it is not shown the request.
    """
    module = importlib.import_module("vllm.v1.structured_output")
    kind = module.StructuredOutputManager
    module.StructuredOutputGrammar.register(Grammar)
    first_init, first_grammar_init = kind.__init__, kind.grammar_init

    @functools.wraps(first_init)
    def init(manager: Any, *arguments: Any, **named: Any) -> None:
        first_init(manager, *arguments, **named)
        _start(manager)

    @functools.wraps(first_grammar_init)
    def grammar_init(manager: Any, request: Any) -> Any:
        if request.structured_output_request is None or request.sampling_params.structured_outputs._backend != NAME:
            return first_grammar_init(manager, request)
        _mind_only_the_last_turn(manager, request)
        make = functools.partial(_grammar, manager, request, _open_reasoning(manager, request))
        # There each rank has a scheduler of its own, and all must see the grammar at the same step.
        in_step = manager.vllm_config.parallel_config.distributed_executor_backend == "external_launcher"
        request.structured_output_request.grammar = make() if in_step else manager.executor.submit(make)
        return None

    release.replace_once(kind, "__init__", init)
    release.replace_once(kind, "grammar_init", grammar_init)
