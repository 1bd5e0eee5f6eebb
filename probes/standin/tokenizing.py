"""Getting a model's ``Vocabulary`` from the tokenizer that vLLM itself loads for it."""

from __future__ import annotations

import functools
import importlib
from typing import Any

from .. import release
from .vocabulary import Vocabulary, from_pieces

_WARM: dict[str, Vocabulary] = {}


@functools.cache
def tokenizer_of(folder: str, mode: str, trusting: bool) -> Any:
    """The tokenizer that a server with that ``--tokenizer-mode`` and ``--trust-remote-code`` has."""
    load = importlib.import_module(release.tokenizer_module()).get_tokenizer
    return load(folder, tokenizer_mode=mode, trust_remote_code=trusting)


def _of_mistral(own: Any) -> Vocabulary:
    """Tekken or SentencePiece, from ``mistral_common``. Tekken's pieces lose the bytes of a split character."""
    encode = functools.partial(own.encode, bos=False, eos=False)
    if hasattr(own, "id_to_byte_piece"):
        names = {token: own.id_to_piece(token).encode() for token in range(own.num_special_tokens)}
        texts = {token: own.id_to_byte_piece(token) for token in range(len(names), own.n_words)}
        return Vocabulary(texts, own.eos_id, (), names, encode)
    pieces = {piece: token for token, piece in enumerate(own.vocab())}
    special = {token for token in pieces.values() if own._model.IsControl(token) or own._model.IsUnknown(token)}
    return from_pieces(pieces, (), special, own.eos_id, encode)


def read(tokenizer: Any) -> Vocabulary:
    """The vocabulary of one of vLLM's tokenizers."""
    if hasattr(tokenizer, "instruct"):
        return _of_mistral(tokenizer.instruct.tokenizer)
    added = tokenizer.added_tokens_decoder
    special = {*tokenizer.all_special_ids, *(token for token, entry in added.items() if entry.special)}
    encode = functools.partial(tokenizer.encode, add_special_tokens=False)
    return from_pieces(tokenizer.get_vocab(), added, special, tokenizer.eos_token_id, encode)


def load(folder: str) -> Vocabulary:
    """The vocabulary of a model's folder, read once for this process and its forks."""
    if folder not in _WARM:
        _WARM[folder] = read(tokenizer_of(folder, "auto", False))
    return _WARM[folder]


def served(config: Any) -> Vocabulary:
    """The vocabulary for vLLM's ``ModelConfig``, with every stop token of the model."""
    shared = getattr(importlib.import_module(release.tokenizer_module()), "cached_tokenizer_from_config", None)
    if config.tokenizer in _WARM and config.tokenizer_mode == "auto":
        found = _WARM[config.tokenizer]
    elif shared:  # the API server has loaded it already, before the engine was forked
        found = read(shared(config))
    else:
        found = read(tokenizer_of(config.tokenizer, config.tokenizer_mode, config.trust_remote_code))
    generation = config.try_get_generation_config() if hasattr(config, "try_get_generation_config") else {}
    stops = generation.get("eos_token_id")
    found.stop_at([stops] if isinstance(stops, int) else stops or ())
    return found
