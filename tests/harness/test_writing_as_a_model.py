"""How the stand-in writes a model's turn: the tokenizer's own tokens, its stop tokens, and what a mask forbids."""

import re

import numpy as np
import pytest

from probes.exchange import Exchange
from probes.standin.picker import TokenPicker
from probes.standin.vocabulary import Vocabulary

TEXTS = {byte: bytes([byte]) for byte in range(128)} | {128: b"ab", 129: b"bc", 130: b"<call>", 131: b" a"}
END, OBSERVE, ROLE, WIDTH = 132, 133, 134, 135
SPECIAL = {END: b"<end>", OBSERVE: b"<observe>", ROLE: b"<role>"}
IDS = {text.decode(): token for token, text in (TEXTS | SPECIAL).items()}


def encode(text):
    """It merges `bc`, where the longest token would be `ab`."""
    return [IDS[piece] for piece in re.findall(r"(?s)<end>|bc| a|.", text)]


@pytest.fixture
def write(tmp_path):
    def run(text, allows=lambda written, token: True, encode=encode, **order):
        vocabulary, exchange = Vocabulary(dict(TEXTS), END, [130], SPECIAL, encode), Exchange(tmp_path)
        vocabulary.stop_at([OBSERVE])
        name = exchange.place({"mode": "steer", "text": text, "call": True, **order})
        picker, output = TokenPicker(vocabulary, exchange, [ROLE, *exchange.prompt(name).encode()], ""), []
        while not picker.is_done(output) and len(output) < 40:
            written = vocabulary.spell(output).decode()
            row = [0 if allows(written, vocabulary.spell([token]).decode()) else -np.inf for token in range(WIDTH)]
            output.append(picker.choose(output, np.array(row)))
        return [vocabulary.spell([token]).decode() for token in output], exchange.collect(name)

    return run


def only(*texts):
    return lambda written, token: any(text.startswith(written + token) for text in texts)


def test_the_tokenizers_split_is_kept_until_the_mask_forbids_it(write):
    assert write("<call>abc<role>")[0] == ["<call>", "a", "bc", "<role>", "<end>"]
    tokens, notes = write("abcabc", lambda written, token: (written, token) != ("a", "bc"))
    assert tokens == ["a", "b", "c", "a", "bc", "<end>"]
    assert (notes["back_offs"], notes["completed"]) == (1, True)


@pytest.mark.parametrize(("text", "tokens"), [("<call>abc", ["a", "bc"]), ("<call> abc", [" a", "bc"])])
def test_the_space_that_sentencepiece_adds_is_not_written(write, text, tokens):
    assert write(text, encode=lambda text: encode(" " + text))[0] == ["<call>", *tokens, "<end>"]


def test_it_ends_on_the_stop_token_that_the_text_ends_in(write):
    tokens, notes = write("a<observe>")
    assert (tokens, notes["wrote"], notes["stop"], notes["completed"]) == (["a", "<observe>"], "a", "<observe>", True)


@pytest.mark.parametrize("stop", ["<end>", "<observe>"])
def test_a_stop_tokens_name_inside_the_text_is_only_text(write, stop):
    tokens, notes = write(f"{stop}a")
    assert (tokens, notes["completed"]) == ([*stop, "a", "<end>"], True)


def test_a_block_says_what_the_mask_allowed(write):
    _, notes = write("<call>\n<call>", only("<call><end>", "<call><call><end>"))
    block = {"at": 6, "wanted": "\n", "allowed": ["<", "<call>"], "only_space": False, "may_stop": True}
    assert (notes["block"], notes.get("completed")) == (block, None)


def test_a_blocked_marker_is_named_though_its_first_letter_got_through(write):
    _, notes = write("a<call>", only("a<x<end>"))
    assert (notes["blocked_at"], notes["block"]["at"], notes["block"]["wanted"]) == (2, 1, "<call>")


@pytest.mark.parametrize(
    ("text", "wanted", "nudges"),
    [
        ("a\n\nx", "ax<end>", [(1, "", False)]),
        ("xy", "x\n\ny<end>", [(1, "\n", True), (1, "\n", True)]),
        ("x y z", "x\nyz<end>", [(1, "\n", True), (1, "", False), (3, "", False)]),
        ("x\n", "x<end>", [(1, "", False)]),
        ("x<observe>", "x<end>", [(1, "<end>", False)]),
    ],
)
def test_a_nudge_gives_way_on_white_space_and_stop_tokens(write, text, wanted, nudges):
    tokens, notes = write(text, lambda written, token: only(wanted)(written, token) and token != "<", nudge=True)
    assert ("".join(tokens), notes["completed"]) == (wanted, True)
    assert [(it["at"], it["instead"], it["only_space"]) for it in notes["nudges"]] == nudges


def test_a_nudge_gives_way_on_nothing_else(write):
    _, notes = write("x  yz", only("xyw<end>", "xy w<end>"), nudge=True)
    assert (notes["blocked_at"], notes["block"]["wanted"], notes.get("completed")) == (4, "z", None)
