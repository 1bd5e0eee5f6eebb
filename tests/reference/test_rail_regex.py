"""A regex means what `re.fullmatch` says."""

import itertools
import re
import sys
import time
from bisect import bisect_left
from random import Random

import pytest

import guiderail
from benchmarks import generators

from .helpers import BYTES, SMALL, accepts, compiled, strings, wander

TEXTS = strings("abc\né", 3) + strings("ab", 6) + ["A", " ", "a b", "aA"]


@pytest.mark.parametrize("batch", range(4))
def test_random_patterns_agree_with_re(batch):
    matched = 0
    for seed in range(60 * batch, 60 * (batch + 1)):
        random = Random(seed)
        pattern = generators.regex(random)
        guide = compiled(guiderail.regex, pattern, SMALL)
        for text in TEXTS:
            expected = re.fullmatch(pattern, text) is not None
            matched += expected
            assert (guide is not None and accepts(guide, text)) == expected, (pattern, text)
        if guide and (text := wander(guide, random, steps=8)) is not None and len(text) < 16:
            assert re.fullmatch(pattern, text), (pattern, text)
    assert matched > 500


@pytest.mark.parametrize(
    "pattern",
    [
        r"\w",
        r"\D",
        r"\s",
        r"(?a)\w",
        r"[^\W\d]",
        "(?i)k",
        "(?i)[^s]",
        "(?i)[İ-ſ]",
        "(?ia)k",
        ".",
        "(?i)ǅ",
        "[\0-\U0001f600]",
    ],
)
def test_classes_follow_re_across_unicode(pattern):
    guide = guiderail.regex(pattern, BYTES)
    edges = [0x212A, 0x17F, 0x7FF, 0x800, 0xD7FF, 0xE000, 0xFFFF, 0x10000, 0x1F600, 0x1F601, 0x10FFFF]
    for point in (*range(0x250), *edges, *range(0xE000, sys.maxunicode, 997)):
        assert accepts(guide, chr(point)) == bool(re.fullmatch(pattern, chr(point))), hex(point)


@pytest.mark.parametrize("raw", [b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\x80", b"\xe0\x80\x80", b"\xc3"])
def test_only_well_formed_utf8_is_written(raw):
    assert not accepts(guiderail.regex("(?s).*", BYTES), raw)


def test_long_repeats_are_counted():
    guide = guiderail.regex('(?:[^"]{1500,2000}"){2,100000}', BYTES)
    assert guide.nbytes < 500_000
    for length, expected in ((1499, False), (1500, True), (2000, True), (2001, False)):
        assert accepts(guide, ("é" * length + '"') * 2) == expected


def test_a_repeated_body_that_may_be_empty_makes_up_the_minimum():
    guide = guiderail.regex("(a?){1000000}b", BYTES)
    assert accepts(guide, "b")
    assert accepts(guide, "aaab")


@pytest.mark.parametrize(
    ("pattern", "named"),
    [
        (r"(a)\1", "backreference"),
        ("(a)?(?(1)b|c)", "conditional"),
        ("(?<=a+)b", "fixed-width"),
        ("(?<=(?=a)a)b", "inside a lookbehind"),
        ("(", "malformed regex"),
        ("a{2000000000}", "too large"),
        ("(" * 150 + "a" + ")" * 150, "nested too deeply"),
        ("(" * 5000 + "a" + ")" * 5000, "nested too deeply"),
        ("a" * 100_001, "limit is 100,000"),
        ("(?=a)a{200000}", "unroll"),
        ("(?!a)a", "no output"),
        (7, "must be a string"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals_name_the_cause(pattern, named):
    with pytest.raises(guiderail.ConstraintError, match=named):
        guiderail.regex(pattern, BYTES)


def test_compilation_stops_at_the_same_step_however_slow_the_machine(monkeypatch):
    def fits(steps):
        monkeypatch.setattr(guiderail.limits, "MAX_COMPILE_STEPS", steps)
        try:
            guiderail.regex("(?=a)[ab]*a[ab]{6}", BYTES)
        except guiderail.ConstraintError as error:
            assert f"too complex: compiling it takes over {steps:,} steps" in str(error)
            return False
        return True

    assert fits(10**6)
    least = bisect_left(range(10**6), True, key=fits)
    for clock in ("monotonic", "thread_time", "process_time"):
        monkeypatch.setattr(time, clock, itertools.count(step=1000).__next__)
    assert (fits(least), fits(least - 1), fits(least)) == (True, False, True)


def test_choice():
    guide = guiderail.choice(["a.b", "", "a.b c", "é"], BYTES)
    assert [accepts(guide, text) for text in ("a.b", "", "a.b c", "é", "axb", "a")] == [True] * 4 + [False] * 2
    for bad in ([], "ab", [1], None):
        with pytest.raises(guiderail.ConstraintError, match="list of one or more strings"):
            guiderail.choice(bad, BYTES)
