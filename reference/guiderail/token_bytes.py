"""Work out which bytes each token of a tokenizer adds to the text."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

_BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f]{2})>")
_SPACE_MARK = "\u2581"


def _byte_alphabet() -> dict[str, int]:
    """Byte-level BPE shows a printable byte as itself, and numbers the others from U+0100."""
    printable = [byte for byte in range(256) if chr(byte).isprintable() and byte != 0x20]
    hidden = [byte for byte in range(256) if byte not in printable]
    return {**{chr(byte): byte for byte in printable}, **{chr(256 + n): byte for n, byte in enumerate(hidden)}}


_ALPHABET = _byte_alphabet()


def _byte_level(piece: str) -> bytes:
    try:
        return bytes(map(_ALPHABET.__getitem__, piece))
    except KeyError:  # an added token is kept as plain text
        return piece.encode()


def _sentencepiece(replacements: list[tuple[str, str]], byte_fallback: bool) -> Callable[[str], bytes]:
    def spell(piece: str) -> bytes:
        if byte_fallback and (match := _BYTE_TOKEN.fullmatch(piece)):
            return bytes.fromhex(match[1])
        for old, new in replacements:
            piece = piece.replace(old, new)
        return piece.encode()

    return spell


def _speller(decoder: dict[str, Any] | None) -> Callable[[str], bytes]:
    """Return the function from a token's name to its bytes, for a decoder as tokenizer.json describes it."""
    steps = (decoder or {}).get("decoders", [decoder or {"type": "missing"}])
    kinds = [step["type"] for step in steps]
    if kinds == ["ByteLevel"]:
        return _byte_level
    replacements = []
    for index, step in enumerate(steps):
        if step["type"] == "Metaspace":
            replacements.append((step["replacement"], " "))
        elif step["type"] == "Replace" and "String" in step["pattern"]:
            replacements.append((step["pattern"]["String"], step["content"]))
        elif step["type"] not in ("ByteFallback", "Fuse") and not (step["type"] == "Strip" and "Fuse" in kinds[:index]):
            raise ValueError(
                f"a tokenizer whose decoder is {step['type']} is not supported: its tokens have no fixed bytes"
            )
    return _sentencepiece(replacements, "ByteFallback" in kinds)


def read_description(description: dict[str, Any]) -> list[bytes | None]:
    """Return each token's bytes, or None for a special token, from the contents of a tokenizer.json."""
    model, spell = description["model"], _speller(description.get("decoder"))
    vocab = model["vocab"]
    names = (
        {index: name for name, index in vocab.items()}
        if isinstance(vocab, dict)
        else dict(enumerate(n for n, _ in vocab))
    )
    special = {model.get("unk_id"), vocab.get(model.get("unk_token")) if isinstance(vocab, dict) else None}
    for added in description.get("added_tokens") or ():
        names[added["id"]] = added["content"]
        if added["special"]:
            special.add(added["id"])
    return [spell(names[i]) if i in names and i not in special else None for i in range(max(names) + 1)]


def _less_merges(text: str) -> str:
    """Return a tokenizer.json without BPE's merges, which come last and take most of the time to parse."""
    head, found, _ = text.rpartition(',"merges":[')
    return head + "}}" if found and '"vocab":' in head and text.endswith("]}}") else text


def _read_mistrals(tokenizer: Any) -> list[bytes | None]:
    """Read vLLM's wrapper of one of Mistral's own tokenizers, whose special tokens are left out afterwards."""
    own, ids = tokenizer.tokenizer, range(tokenizer.vocab_size)
    if tokenizer.is_tekken:
        return [None if own.is_special(token) else own.id_to_byte_piece(token) for token in ids]
    return list(map(_sentencepiece([(_SPACE_MARK, " ")], byte_fallback=True), map(own.id_to_piece, ids)))


def _read_tokens(tokenizer: Any) -> list[bytes | None]:
    if hasattr(tokenizer, "is_tekken"):
        return _read_mistrals(tokenizer)
    backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if hasattr(backend, "to_str"):
        return read_description(json.loads(_less_merges(backend.to_str())))
    if not hasattr(tokenizer, "get_vocab"):
        raise TypeError(f"{type(tokenizer).__name__} is not a tokenizer")
    names = {index: name for name, index in tokenizer.get_vocab().items()}
    spell: Callable[[Any], bytes]
    if hasattr(tokenizer, "sp_model"):
        spell = _sentencepiece([(_SPACE_MARK, " ")], byte_fallback=True)
    elif hasattr(tokenizer, "byte_decoder"):
        spell = _byte_level
    elif any(isinstance(name, bytes) for name in names.values()):  # tiktoken's; its named tokens are special
        return [name if isinstance(name := names.get(index), bytes) else None for index in range(max(names) + 1)]
    else:
        raise ValueError(
            f"cannot tell the bytes of {type(tokenizer).__name__}'s tokens: "
            "use the model's tokenizer.json, or pass the bytes to guiderail.Vocabulary"
        )
    return [spell(names[index]) if index in names else None for index in range(max(names) + 1)]


def read_tokenizer(tokenizer: Any) -> list[bytes | None]:
    """Return each token's bytes, or None for a special token."""
    tokens = _read_tokens(tokenizer)
    added = getattr(tokenizer, "added_tokens_decoder", None) or {}
    for index in (*getattr(tokenizer, "all_special_ids", ()), *(i for i, token in added.items() if token.special)):
        if 0 <= index < len(tokens):
            tokens[index] = None
    return tokens


def special_names(tokenizer: Any, tokens: list[bytes | None]) -> dict[int, str]:
    """Return the name of each special token that was added to the vocabulary."""
    if hasattr(tokenizer, "is_tekken"):  # of these, vLLM's text has only a few
        names = zip(tokenizer.all_special_ids, tokenizer.all_special_tokens)
        return {index: name for index, name in names if tokenizer.convert_tokens_to_string([name]) == name}
    added = getattr(tokenizer, "added_tokens_decoder", None) or getattr(tokenizer, "get_added_tokens_decoder", dict)()
    return {index: token.content for index, token in added.items() if index < len(tokens) and tokens[index] is None}
