"""Checks of guiderail against judges that share no code with it. The property tests and the fuzzer both run them."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Callable, Iterable
from functools import cache, partial
from random import Random
from typing import Any

import numpy as np

import guiderail
from guidecheck import judges
from guiderail.schema.style import ExtraKeys, KeyOrder

from . import generators
from .coverage import accepts

# As in a real vocabulary, many tokens are a mark, a word and a mark, so that every shortcut of the walk is taken.
_BEFORE = ["", " ", '"', ' "', ".", '":"', "1", "[", "("]
_WORDS = [*"abcdhkxy01257é", "ab", "ba", "abc", "cab", "bc", "aa", "12", "00", "if", "a" * 17, "b" * 20]
_WORDS += [first + second for first in "defg34" for second in "axyz6789"]
_AFTER = ['"', '",', '":', '"]', '","', "\n", "\\", ",", ")", ".0", "é"]
_MORE = ['{"', '"}', "},", "],[", "[]", "{}", "true", "null", '":1,"a":', ',"a"', '"a":0,"a"', "1,1", "[0,0", "\n  "]
_PIECES = [
    *(before + word for before in _BEFORE for word in _WORDS),
    *(before + word + after for before in _BEFORE[:4] for word in ("", "a", "ab", "1") for after in _AFTER),
    *_MORE,
    "\n" + " " * 33,
]
_TOKENS = [*(bytes([byte]) for byte in range(256)), *(piece.encode() for piece in _PIECES), b"a\xc3", b"\xa9b"]
VOCABULARY = guiderail.Vocabulary([*_TOKENS, None], [len(_TOKENS)])
_CLOSING = b'"]},:abc01'


class Disagreement(AssertionError):
    """guiderail is wrong."""


def allowed(matcher: guiderail.Matcher) -> list[int]:
    """Return the tokens of the matcher's mask."""
    mask = np.full(matcher.guide.vocabulary.mask_words, -1, np.int32)
    matcher.fill_mask(mask)
    return np.flatnonzero(np.unpackbits(mask.view(np.uint8), bitorder="little")).tolist()


def readable(matcher: guiderail.Matcher) -> list[int]:
    """Return the tokens that `advance` takes. It reads each byte by byte, with none of a mask's shortcuts."""
    found = []
    for token in range(len(matcher.guide.vocabulary)):
        if matcher.advance(token):
            found.append(token)
            matcher.rollback(1)
    return found


def write(guide: guiderail.Guide, random: Random, steps: int, compared: float) -> str | None:
    """Sample an output, comparing a share of its masks with `advance`. Return it, or None if it did not finish."""
    vocabulary, matcher, text = guide.vocabulary, guide.matcher(), b""
    for _ in range(steps):
        options = allowed(matcher)
        if not options or (random.random() < compared and options != readable(matcher)):
            raise Disagreement(f"a dead end or a wrong mask after {text!r}")
        liked = [token for token in options if token in vocabulary.stop_tokens or (token < 256 and token in _CLOSING)]
        token = random.choice(liked if liked and random.random() < 0.7 else options)
        if not matcher.advance(token):
            raise Disagreement(f"the mask allows token {token} after {text!r}, and the matcher does not")
        if matcher.is_stopped:
            return text.decode()
        text += vocabulary.tokens[token]
    return None


@cache
def _vocabulary(seed: int) -> guiderail.Vocabulary:
    tokens = generators.tokens(Random(seed))
    return guiderail.Vocabulary([*tokens, None], [len(tokens)])


def check_masks(random: Random) -> str | None:
    """Compare every mask of an output with `advance`, on one of many vocabularies, since they decide the shortcuts."""
    constraint = guiderail.Constraint(*generators.runs_in_context(random))
    return write(guiderail.Guide(constraint, _vocabulary(random.randrange(40))), random, steps=8, compared=1)


def _guide(constraint: guiderail.Constraint) -> guiderail.Guide | None:
    """Return the guide, or None if guiderail says that nothing satisfies the constraint."""
    try:
        return guiderail.Guide(constraint, VOCABULARY)
    except guiderail.ConstraintError as error:
        if "no output can satisfy" not in str(error):
            raise
        return None


def _compare(
    guide: guiderail.Guide | None,
    spellings: Iterable[list[str]],
    judge: Callable[[str], bool | None],
    written: Iterable[str | None],
) -> list[bool]:
    """Check that some spelling of each value passes exactly if it is valid, and that nothing written is invalid."""
    verdicts = []
    for texts in spellings:
        if (valid := judge(texts[0])) is not None:
            verdicts.append(valid)
            if any(guide is not None and accepts(guide, text) for text in texts) != valid:
                raise Disagreement(f"{'too strict on' if valid else 'leaks'} {texts[0]!r}")
    for text in written:
        if text is not None and judge(text) is False:
            raise Disagreement(f"leaks {text!r}")
    return verdicts


def _orders(value: Any) -> Iterable[Any]:
    """Yield the value with its keys in every order."""
    if isinstance(value, list):
        return map(list, itertools.product(*map(_orders, value)))
    if not isinstance(value, dict):
        return [value]
    return (
        dict(zip(keys, members, strict=True))
        for keys in itertools.permutations(value)
        for members in itertools.product(*(_orders(value[key]) for key in keys))
    )


def _taken(matcher: guiderail.Matcher, text: str) -> bool:
    """Advance by a whole text, or not at all."""
    before = len(matcher)
    if not all(map(matcher.advance, text.encode())):
        matcher.rollback(len(matcher) - before)
    return len(matcher) > before


def reaches(matcher: guiderail.Matcher, value: Any, random: Random) -> bool:
    """Write a value as a model might: at each point any of its keys that the mask lets in, and never a step back."""
    if isinstance(value, list):
        items = (_taken(matcher, "," if i else "[") and reaches(matcher, item, random) for i, item in enumerate(value))
        return all(items) and _taken(matcher, "]" if value else "[]")
    if not isinstance(value, dict) or not value:
        return _taken(matcher, json.dumps(value, ensure_ascii=False))
    left, before = random.sample(list(value), len(value)), "{"
    while left:
        key = next((key for key in left if _taken(matcher, f"{before}{json.dumps(key, ensure_ascii=False)}:")), None)
        if key is None or not reaches(matcher, value[key], random):
            return False
        left.remove(key)
        before = ","
    return _taken(matcher, "}")


def check_schema(
    schema: Any,
    random: Random,
    key_order: KeyOrder,
    extra_keys: ExtraKeys = "any",
    make_value: Callable[[Random], Any] = generators.value,
) -> list[bool]:
    """Compare a schema's guide with the judge, and return the verdicts.

    With "any" order, keys are never put in order. With "auto", no order that the mask lets begin may lose a value.
    With "invited", a valid value may be given up, but only if it is given up in any order too.
    """
    guide, unordered = (
        _guide(guiderail.Constraint.json_schema(schema, key_order=order, extra_keys=extra_keys)) if is_needed else None
        for order, is_needed in ((key_order, True), ("any", extra_keys == "invited"))
    )
    written = [write(guide, random, 50, 0.02) for _ in range(5) if guide]
    values = [make_value(random) for _ in range(25)]
    if extra_keys == "invited":
        if unordered is None and _guide(guiderail.Constraint.json_schema(schema, key_order="any", extra_keys="any")):
            raise Disagreement("nothing is left once the keys that are not invited are gone")
        texts = [json.dumps(value, ensure_ascii=False) for value in values]
        kept = [bool(unordered and accepts(unordered, text)) for text in texts]
        values = [
            value
            for value, text, is_kept in zip(values, texts, kept, strict=True)
            if is_kept or not _judged(schema, text)
        ]
    spellings = [
        [json.dumps(each, ensure_ascii=False) for each in ([value] if key_order == "any" else _orders(value))]
        for value in values
    ]
    verdicts = _compare(guide, spellings, partial(_judged, schema), written)
    for value, texts in zip(values, spellings, strict=True):
        tries = texts[:4] if key_order == "auto" and _judged(schema, texts[0]) else []
        if guide and not all(reaches(guide.matcher(), value, random) for _ in tries):
            raise Disagreement(f"an order of keys that the mask lets begin loses {texts[0]!r}")
    return verdicts


def _judged(schema: Any, text: str) -> bool | None:
    valid: bool | None = judges.verdict("json", schema, text).valid
    # Dialects differ on a line feed under `.` and `$`, so there guiderail writes less than a validator takes.
    return None if valid and "\\n" in text else valid


def _texts(alphabet: str) -> list[list[str]]:
    return [["".join(chars)] for size in range(5) for chars in itertools.product(alphabet, repeat=size)]


def check_grammar(source: str, gbnf: str, random: Random) -> list[bool]:
    """Compare a grammar's guide with the judge of the same grammar in GBNF, and return the verdicts."""
    guide = _guide(guiderail.Constraint.grammar(source))

    def judge(text: str) -> bool | None:
        valid: bool | None = judges.verdict("gbnf", gbnf, text).valid if len(text) < 12 else None
        return valid

    spellings = [*_texts("ab"), ["c"], ["ac"], ["cb"], ["aaaaa"], ["a xb"]]
    return _compare(guide, spellings, judge, [write(guide, random, 5, 0.3)] if guide else [])


def check_regex(pattern: str, random: Random, lazy_terminal: bool = False) -> list[bool]:
    """Compare with `re.fullmatch`, or with where `re.match` stops for a Lark terminal with a lazy repeat."""
    make = guiderail.Constraint
    guide = _guide(make.grammar(f"start: /{pattern}/") if lazy_terminal else make.regex(pattern))

    def judge(text: str) -> bool | None:
        if len(text) > 12:  # `re` may take exponential time
            return None
        match = re.match(pattern, text) if lazy_terminal else re.fullmatch(pattern, text)
        return match is not None and match.end() == len(text)

    return _compare(guide, _texts("ab\n"), judge, (write(guide, random, 6, 0.3) for _ in range(2) if guide))
