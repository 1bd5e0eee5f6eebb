"""A mask's work is bounded, does not grow with the output, and is safe to share among threads."""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from random import Random

import numpy as np
import pytest

import guiderail
from benchmarks import corpus
from guiderail import guide as guide_module
from guiderail.engine import machine
from guiderail.limits import MAX_STEPS

from .helpers import BYTES, SMALL, STOP, accepts, after, allowed


def steps_along(guide, text):
    matcher, found = guide.matcher(), []
    for byte in text.encode():
        assert byte in allowed(matcher)
        found.append(matcher.steps)
        assert matcher.advance(byte)
        found[-1] += matcher.steps
    return found


@pytest.mark.parametrize(
    "source",
    [
        'start: page+\npage: row+ "\\n"?\nrow: ANY "\\n"?\nANY: /[^\\n]+/',
        'root ::= part+\npart ::= (word " "?)+ "\\n"?\nword ::= [a-z]+',
        'start: start part | part\npart: part W | W | "\\n"\nW: /[a-z ]+/',
        'start: one\none: two W | W\ntwo: one | one "\\n"\nW: /[a-z ]+/',
        'start: (W "\\n"?)~1..5000\nW: /[a-z ]+/',
        'root ::= ([a-z ]{1,40} "\\n"?){1,300}',
    ],
)
def test_an_ambiguous_grammar_costs_no_more_late_than_early(source):
    steps = steps_along(guiderail.grammar(source, SMALL), "some words in a row\n" * 40)
    assert max(steps[-200:]) <= 2 * max(steps[:200])


@pytest.mark.parametrize("case", corpus.load(corpus.GRAMMARS), ids=lambda case: case.id)
def test_the_benchmark_grammars_take_their_texts_far_within_the_bound(case):
    guide, text = guiderail.grammar(case.source, SMALL), case.texts[0][0]
    assert accepts(guide, text)
    assert max(steps_along(guide, text[:400])) < MAX_STEPS / 20
    if case.for_peers:
        assert accepts(guiderail.grammar(case.for_peers, BYTES), text)


def test_nested_counts_with_no_gap_are_one_count():
    guide = guiderail.regex("(" * 7 + ".{0,20}" + "){0,20}" * 7, SMALL)
    assert max(steps_along(guide, "a" * 50)) < 10_000
    gaps = guiderail.regex("(a{3,4}){1,3}", BYTES)
    assert [size for size in range(14) if accepts(gaps, "a" * size)] == [3, 4, *range(6, 13)]


def test_work_past_the_bound_is_an_error_that_changes_nothing(monkeypatch):
    monkeypatch.setattr(guide_module, "MAX_STEPS", 5_000)
    matcher = guiderail.grammar('start: "a" | "(" start ")" | start start', BYTES).matcher()
    with pytest.raises(guiderail.ConstraintError, match=r"too ambiguous.* over 5,000 steps"):
        for _ in range(500):
            length = len(matcher)
            assert matcher.advance(ord("a"))
            assert matcher.steps <= 5_000
    assert (len(matcher), matcher.is_accepting) == (length, True)


def test_the_bound_counts_steps_and_spares_other_matchers(monkeypatch):
    guide = guiderail.json_schema({"anyOf": [{"const": f"value {number}"} for number in range(500)]}, SMALL)
    unbounded = guide.matcher()
    monkeypatch.setattr(guide_module, "MAX_STEPS", 300)
    matcher, mask = guide.matcher(), np.full(SMALL.mask_words, -1, np.int32)
    for call in (lambda: matcher.fill_mask(mask), lambda: matcher.advance(ord('"'))):
        with pytest.raises(guiderail.ConstraintError, match="over 300 steps"):
            call()
    assert (len(matcher), mask.any()) == (0, False)
    assert all(map(unbounded.advance, b'"value 7"'))
    assert allowed(unbounded)[0] == STOP


ANY_ORDER = {
    "properties": {"a": {"$ref": "#"}, "b": {"maxLength": 30}, "c": {"items": {"$ref": "#"}, "uniqueItems": True}},
    "required": ["b"],
}


@pytest.mark.parametrize(
    ("constraint", "text"),
    [
        (guiderail.Constraint.grammar('start: "a" | "(" start ")" | start start'), "aa(a(aa)a)aaa((a))" * 3),
        (guiderail.Constraint.regex("((a{4,5}b){2,9}c){2,}"), "aaaabaaaaabc" * 4),
        (
            guiderail.Constraint.json_schema(ANY_ORDER, key_order="any", extra_keys="any"),
            '{"c": [{"b": 1}, {"x": [], "b": "ab"}, 1], "a": {"a": {"b": 2}, "y": 0, "b": ""}, "z": {"a": 1}, "b": 0}',
        ),
    ],
    ids=["frames", "counters", "rolls"],
)
def test_a_move_to_a_fresh_cache_keeps_every_position_and_parses_nothing(monkeypatch, constraint, text):
    def position(matcher):
        return matcher.is_accepting, allowed(matcher)

    still, moving = (guiderail.Guide(constraint, SMALL).matcher() for _ in range(2))
    monkeypatch.setattr(machine, "FIRST_SIZE", 1 << 8)
    monkeypatch.setattr(machine, "CACHE_SIZE", 1 << 8)
    for byte in text.encode():
        assert still.advance(byte) and moving.advance(byte)
        with monkeypatch.context() as patch:
            patch.setattr(moving, "_advance", None)
            assert moving._move()
        assert position(moving) == position(still)
    assert moving.is_accepting
    while len(still):
        still.rollback(1)
        moving.rollback(1)
        assert position(moving) == position(still)


def test_a_cache_grows_past_its_size_only_for_what_outputs_hold(monkeypatch):
    monkeypatch.setattr(machine, "CACHE_SIZE", machine.FIRST_SIZE)
    sql = next(case for case in corpus.load(corpus.GRAMMARS) if case.id == "sql")
    guide = guiderail.grammar(sql.source, SMALL)
    first, matcher = guide._cache, guide.matcher()
    for byte in sql.texts[0][0][:600].encode():
        assert byte in allowed(matcher) and matcher.advance(byte)
        assert guide._cache.size == machine.CACHE_SIZE
    assert guide._cache is not first
    greedy = guiderail.grammar('start: "a" | start start', BYTES)
    assert accepts(greedy, "a" * 200) and greedy._cache.size > machine.CACHE_SIZE


@pytest.mark.parametrize(
    "call",
    [
        *(lambda matcher, n=n: matcher.rollback(n) for n in (2.0, 1.5, "1", None, -1, 3, 10**30, np.float32(1))),
        *(lambda matcher, token=token: matcher.advance(token) for token in (97.0, "a", None)),
        *(lambda matcher, mask=mask: matcher.fill_mask(mask) for mask in ([0] * 9, None, np.zeros(2, np.int32))),
    ],
)
def test_a_call_that_raises_changes_nothing(call):
    matcher = after(guiderail.regex("abc?", BYTES), "ab")
    with pytest.raises((TypeError, ValueError)):
        call(matcher)
    assert (len(matcher), matcher.is_accepting, allowed(matcher)) == (2, True, [ord("c"), 256])


def test_a_token_id_of_any_size_is_only_refused():
    assert not any(map(guiderail.regex("(?s).*", BYTES).matcher().advance, (2**32 + 97, 10**30, -(10**30))))


@pytest.mark.parametrize("seed", range(4))
def test_threads_on_one_guide_get_the_masks_of_one_thread(monkeypatch, seed):
    """The caches are so small that they grow and are replaced throughout, yet each output alone fits."""
    values = [f"item-{number}" for number in range(300)]
    items = {"anyOf": [{"const": value} for value in values]}
    schema = {"type": "array", "items": items, "maxItems": 20, "uniqueItems": seed % 2 == 1}

    def follow(guide, number):
        random, matcher, masks = Random(100 * seed + number), guide.matcher(), []
        text = json.dumps(random.sample(values, 12)).encode()
        while len(matcher) < len(text):
            masks.append(allowed(matcher))
            assert matcher.advance(text[len(matcher)])
            if random.random() < 0.1:
                matcher = matcher.copy()
                matcher.rollback(min(len(matcher), 3))
        return masks

    expected = [follow(guiderail.json_schema(schema, SMALL), number) for number in range(16)]
    for name, size in (("FIRST_SIZE", 1 << 12), ("CACHE_SIZE", 1 << 16), ("LAST_SIZE", 1 << 18)):
        monkeypatch.setattr(machine, name, size)
    guide, barrier, interval = guiderail.json_schema(schema, SMALL), threading.Barrier(16), sys.getswitchinterval()
    first = guide._cache
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(16, initializer=barrier.wait) as pool:
            assert list(pool.map(lambda number: follow(guide, number), range(16))) == expected
    finally:
        sys.setswitchinterval(interval)
    assert guide._cache is not first


@pytest.mark.parametrize(
    ("options", "one_set"),
    [
        ("start: CNAME\n%import common.CNAME", "start: /[_A-Za-z][_A-Za-z0-9]*/"),
        ('root ::= ("_" | [a-z] | [0-9])+', "root ::= [_a-z0-9]+"),
    ],
)
def test_options_of_single_characters_compile_as_one_set(options, one_set):
    first, second = (guiderail.Constraint.grammar(source).program() for source in (options, one_set))
    assert (str(first), first.slices) == (str(second), second.slices)
