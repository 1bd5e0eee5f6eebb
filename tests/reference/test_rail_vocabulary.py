"""Reading tokenizers. Each is built here, and its own decoder is the judge."""

import json
from types import SimpleNamespace

import pytest

import guiderail

from .helpers import allowed

tokenizers = pytest.importorskip("tokenizers")

TEXT = "héllo  wörld\n😀 hello"


def load(**parts):
    parts["added_tokens"] = [
        {"id": index, "content": name, "special": special}
        | dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
        for index, name, special in parts["added_tokens"]
    ]
    return tokenizers.Tokenizer.from_str(json.dumps({"version": "1.0", **parts}))


def encode(tokenizer, text):
    ready = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # a separate step from tokenizers 1.0
    return list(ready.encode(text).ids)


def byte_level():
    names = [chr(n) for n in (*range(33, 127), *range(161, 173), *range(174, 324))] + ["he", "Ġw", "ðŁ"]
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    return load(
        model={"type": "BPE", "vocab": {n: i for i, n in enumerate(names)}, "merges": ["h e", "Ġ w", "ð Ł"]},
        pre_tokenizer=level,
        decoder=level,
        added_tokens=[(259, "<eos>", True), (260, "<pad>", True), (261, "  ", False)],
    )


def byte_fallback():
    names = [f"<0x{byte:02X}>" for byte in range(256)] + ["▁", "w", "▁w", "<eos>", "<pad>", "h"]
    steps = [
        {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
    ]
    return load(
        model={"type": "BPE", "vocab": {n: i for i, n in enumerate(names)}, "merges": ["▁ w"], "byte_fallback": True},
        normalizer={"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
        decoder={"type": "Sequence", "decoders": [*steps, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]},
        added_tokens=[(259, "<eos>", True), (260, "<pad>", True)],
    )


@pytest.mark.parametrize("make", [byte_level, byte_fallback])
def test_tokens_spell_what_the_tokenizer_encoded(make):
    tokenizer = make()
    vocabulary = guiderail.Vocabulary.from_tokenizer(tokenizer, stop_tokens=[259])
    ids = encode(tokenizer, TEXT)
    assert b"".join(vocabulary.tokens[token] for token in ids) == TEXT.encode()
    assert vocabulary.silent_tokens == (259, 260)
    matcher = guiderail.choice([TEXT], vocabulary).matcher()
    assert all(map(matcher.advance, ids))
    assert allowed(matcher) == [259]


def test_both_tokens_for_one_byte_are_allowed():
    vocabulary = guiderail.Vocabulary.from_tokenizer(byte_fallback(), stop_tokens=[259])
    assert allowed(guiderail.regex("h", vocabulary).matcher()) == [ord("h"), 261]


def test_a_transformers_tokenizer_supplies_its_stop_and_special_tokens():
    wrapper = SimpleNamespace(backend_tokenizer=byte_level(), eos_token_id=259, all_special_ids=[259, 261])
    vocabulary = guiderail.Vocabulary.from_tokenizer(wrapper)
    assert (vocabulary.stop_tokens, vocabulary.silent_tokens) == ((259,), (259, 260, 261))


def test_what_cannot_be_read_is_refused():
    pieces = load(
        model={"type": "WordLevel", "vocab": {"a": 0, "##b": 1}, "unk_token": "a"},
        decoder={"type": "WordPiece", "prefix": "##", "cleanup": True},
        added_tokens=[],
    )
    with pytest.raises(ValueError, match="WordPiece"):
        guiderail.Vocabulary.from_tokenizer(pieces, stop_tokens=[0])
    with pytest.raises(ValueError, match="pass stop_tokens"):
        guiderail.Vocabulary.from_tokenizer(byte_level())
    with pytest.raises(ValueError, match="outside the vocabulary"):
        guiderail.Vocabulary([b"a"], [1])
