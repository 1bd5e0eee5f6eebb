"""Bytes to text, and YAML to JSON data."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from guidecheck.constraints import corpus
from guidecheck.errors import UsageError
from guidecheck.util import documents
from guidecheck.util.documents import yaml_values
from guidecheck.util.text import decode

# A guesser takes each of these for some other encoding.
TRICKY = ["[^a-c]", r"\w", "a.", "[0-9]+\n", "+ABC-", "# coding: latin-1\né", "^[一-龥]{2}$", "\x1b[0m]"]
CONSTRAINTS = [case.constraint.value for case in corpus.load() if isinstance(case.constraint.value, str)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_short_constraints_read_the_same_in_every_encoding(encoding):
    texts = [text for text in (*TRICKY, *CONSTRAINTS) if "\r" not in text and "\0" not in text]
    texts = [text for text in texts if text.isascii() or not encoding.endswith(("-le", "-be"))]  # these have no mark
    assert [decode(text.encode(encoding), "a", keep_escapes=True) for text in texts] == texts


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")))
def test_valid_utf_8_is_never_taken_for_anything_else(text):
    assert decode(text.encode(), "a", keep_escapes=True) == text


@pytest.mark.parametrize("text", ["café", "cafés", '{"enum": ["café"]}'])
def test_a_legacy_encoding_is_refused_and_not_guessed(text):
    with pytest.raises(UsageError, match="a is not UTF-8"):
        decode(text.encode("cp1252"), "a")


def test_yaml_is_read_as_json_data():
    text = "a: [no, 12:30, 2024-01-01, =, 1e3, ~, true, '7']\n"
    text += "200: &b {x: 1, y: 2}\nc: {<<: *b, y: 3}\nd: 1\nd: 2\n---\n[1]"
    first = {"a": ["no", "12:30", "2024-01-01", "=", 1000, None, True, "7"], "200": {"x": 1, "y": 2}}
    assert list(yaml_values(text, "a")) == [(1, first | {"c": {"x": 1, "y": 3}, "d": 2}), (7, [1])]


def test_yaml_merges_cannot_multiply_without_limit():
    text = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40))
    with pytest.raises(UsageError, match="limit of 500,000 values"):
        list(yaml_values(text, "a"))


def test_large_yaml_is_refused_before_it_is_built_and_only_past_the_limit(monkeypatch):
    monkeypatch.setattr(documents, "MAX_VALUES", 21)
    text = "".join(f"k{n}: [1]\n" for n in range(10))
    assert len(list(yaml_values(f"{text}---\n{text}", "a"))) == 2
    monkeypatch.setattr(documents, "_yaml_constructor", None)
    with pytest.raises(UsageError, match="limit of 21 values"):
        list(yaml_values(text + "last: 1", "a"))
