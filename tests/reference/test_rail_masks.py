"""A mask holds exactly the tokens with which some valid output continues."""

import json
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from random import Random

import numpy as np
import pytest

import guiderail
from benchmarks import generators, oracles
from guiderail import Constraint, Guide
from guiderail.engine import jit, layout, machine, tokens

from .helpers import (
    BYTES,
    OTHER_STOP,
    SMALL,
    SPECIAL,
    STOP,
    after,
    allowed,
    assert_masks_list,
    compiled,
    strings,
    wander,
)


@pytest.mark.parametrize("seed", range(12))
def test_regex_masks_equal_brute_force(seed):
    pattern = f"(?=[abé]{{0,4}}\\Z)(?:{generators.regex(Random(seed))}|é?ab)"
    assert_masks_list(guiderail.regex(pattern, SMALL), filter(re.compile(pattern).fullmatch, strings("abé", 4)))


def test_grammar_masks_equal_brute_force():
    guide = guiderail.grammar('start: part~1..4 | "c" never\npart: "a" | "ab" | "é"\nnever: "a" never', SMALL)
    assert_masks_list(guide, [text.replace("x", "ab") for text in strings("axé", 4) if text])


def test_object_masks_equal_brute_force():
    bit = {"type": "integer", "enum": [0, 1]}
    schema = {"type": "object", "propertyNames": {"enum": ["a", "ab", ""]}, "additionalProperties": bit}
    members = {"w": ("a", 0), "x": ("a", 1), "y": ("ab", 0), "z": ("ab", 1), "u": ("", 0), "v": ("", 1)}
    objects = [dict(map(members.get, picks)) for picks in strings(members, 3)]
    guide = guiderail.json_schema(schema, SMALL, compact=True)
    assert_masks_list(guide, [json.dumps(each, separators=(",", ":")) for each in objects])


def agrees_with_advance(matcher, options, text):
    assert options == oracles.readable(matcher), text


SHORTCUTS = [
    *map(Constraint.regex, ["[a-z]{0,18}", "[a-z]{3,19}[ab]c", "[a-z]{50,130}é", r"\w+ [^b]*", "[a-z]{0,5}|[a-y]{9}"]),
    Constraint.json_schema({"items": {"properties": {"a": {}, "d": {"format": "email"}}}}, key_order="any"),
    *map(Constraint.regex, ["(?=.*c)[a-z]{2,}", "([a-z]{1,17} ?){2,6}", "[a-z]{0,17}b{30}", "[a-zé]{4}"]),
    Constraint.grammar('start: (W | "(" start ")")+\nW: /[a-z]{1,20}/\n%ignore " "'),
    Constraint.json_schema({"type": "array", "items": {"type": "string", "minLength": 2, "maxLength": 19}}),
    Constraint.json_schema({"type": "string", "pattern": "^[a-z]+(-[a-z]+)*$", "minLength": 18, "maxLength": 60}),
    Constraint.json_schema({"type": "object", "minProperties": 5, "properties": {"ab": {"type": "null"}}}),
    Constraint.json_schema({"type": "object", "minProperties": 4, "propertyNames": {"pattern": "^[a-c]{0,2}$"}}),
]


@pytest.mark.parametrize("constraint", SHORTCUTS, ids=lambda constraint: constraint.source[:40])
def test_slices_twins_and_key_checks_change_no_mask(constraint):
    for vocabulary in (SMALL, oracles.VOCABULARY):
        guide = Guide(constraint, vocabulary)
        for seed in range(4):
            wander(guide, Random(seed), steps=25, visit=agrees_with_advance)


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        ({"properties": {"ab": {"type": "string"}, "abc": False}}, '{"ab": "a b", "a": [12, "\\n"], "cab": {"a": 0}}'),
        ({"items": {"type": "string", "minLength": 3, "maxLength": 22}}, '[\n   "abcdefghijklmnopqrstuv", "ab\\"é"]'),
        ({"patternProperties": {"^[a-z]+$": {"type": "integer"}}, "additionalProperties": False}, '{"a":1,"ab":12}'),
        (
            {"anyOf": [{"properties": {"a": {"type": "null"}}}, {"properties": {"ab": False}}]},
            '{"a":1,"abc":"a"}',
        ),
        ({"properties": {"ab": False}, "patternProperties": {"^[a-z]{1,30}$": {"type": "null"}}}, '{"a":null,"a b":1}'),
        ({"properties": {"ab": False}, "propertyNames": {"pattern": "^[^d]*b"}}, '{"abb":1,"b a":2}'),
        ({"items": {"type": ["string", "number"]}, "uniqueItems": True}, '["a","ab",1,1.05,12,"abc",0]'),
    ],
    ids=lambda value: str(value)[:30],
)
def test_cuts_change_no_mask_along_a_json_text(schema, text):
    guide = guiderail.json_schema(schema, oracles.VOCABULARY, extra_keys="any")
    for end in range(len(text.encode()) + 1):
        matcher = after(guide, text.encode()[:end])
        agrees_with_advance(matcher, allowed(matcher), text[:end])


def test_a_first_letter_outside_the_run_may_share_a_byte_with_one_inside():
    vocabulary = guiderail.Vocabulary([b"a", "é".encode(), "è".encode(), "aè".encode(), None], [4])
    assert allowed(guiderail.regex("[a-zéè][a-zé]*", vocabulary).matcher()) == [0, 1, 2]


def test_many_choices_that_start_alike_equal_brute_force():
    options = [*Random(0).sample(strings("abé", 4), 40), "", "ab", "ab"]
    assert_masks_list(guiderail.choice(options, SMALL), options)


def test_a_short_run_after_a_counted_loop_keeps_its_own_bound():
    vocabulary = guiderail.Vocabulary([*BYTES.tokens[:256], b"\n" + b"a" * 5, b"\n" + b"a" * 6, None], [258])
    assert allowed(guiderail.regex(r"\n{0,40}[a-z]{5}", vocabulary).matcher())[-2:] == [ord("z"), 256]


@pytest.mark.parametrize("key_order", ["schema", "any"])
def test_a_named_key_outside_the_pattern_of_the_others_is_not_started_again(key_order):
    schema = {
        "properties": {"X": {}, "ab": {}},
        "patternProperties": {"^[a-c]{3,}$": {}},
        "additionalProperties": False,
    }
    guide = guiderail.json_schema(schema, SMALL, compact=True, key_order=key_order)
    assert ord("X") not in allowed(after(guide, '{"X":0,"'))
    for text in ('{"ab":0,"', '{"ab":0,"a', '{"ab":0,"ab'):
        agrees_with_advance(matcher := after(guide, text), allowed(matcher), text)


def test_random_masks_on_random_vocabularies_agree_with_advance():
    refused = 0
    for seed in range(60):
        try:
            oracles.check_masks(Random(seed))
        except guiderail.ConstraintError:
            refused += 1
    assert refused < 10


def test_random_runs_agree_with_re_and_with_advance():
    verdicts = [each for r in map(Random, range(60)) for each in oracles.check_regex(generators.runs(r), r)]
    assert min(verdicts.count(True), verdicts.count(False)) > 100


@pytest.mark.parametrize(
    "pattern", ["[a-c]{2,18}é?", "(ab|a)(bc)*", '"[^"\\\\]{0,20}"', "[0-9]+(\\.[0-9]{1,2})?", ".é*"]
)
def test_regex_masks_equal_outlines_cores(pattern):
    core = pytest.importorskip("outlines_core")
    # It matches leftmost-first, so a sentinel byte at the end is needed to get the whole automaton.
    ids = {}
    for index, token in enumerate(SMALL.tokens):
        if token:
            ids.setdefault(token, []).append(index)
    index = core.Index(rf"(?:{pattern})\x01\z", core.Vocabulary(STOP, ids))

    def compare(matcher, options, text):
        state = index.get_initial_state()
        for byte in text:
            state = index.get_next_state(state, byte)
        theirs = set(index.get_allowed_tokens(state))
        ends = 1 in theirs and index.is_final_state(index.get_next_state(state, 1))
        assert set(options) - {1, STOP, OTHER_STOP} == theirs - {1, STOP}, text
        assert matcher.is_accepting == ends

    for seed in range(10):
        wander(guiderail.regex(pattern, SMALL), Random(seed), steps=12, visit=compare)


def test_stop_and_special_tokens():
    matcher = guiderail.regex("(?s).+", SMALL).matcher()
    assert not any(map(matcher.advance, (STOP, SPECIAL, -1, len(SMALL))))
    assert matcher.advance(np.int64(97))
    assert allowed(matcher)[-2:] == [STOP, OTHER_STOP]
    assert SPECIAL not in allowed(matcher)
    assert matcher.advance(OTHER_STOP)
    assert matcher.is_stopped
    assert allowed(matcher) == [STOP, OTHER_STOP]


def test_a_mask_may_be_wider_than_the_vocabulary_but_not_narrower():
    matcher = guiderail.regex("a", BYTES).matcher()
    wide = np.full(20, -1, np.int32)
    matcher.fill_mask(wide)
    assert wide.tolist() == [0, 0, 0, 2] + [0] * 16
    with pytest.raises(ValueError, match="needs 9"):
        matcher.fill_mask(np.zeros(8, np.int32))
    with pytest.raises(TypeError, match="int32"):
        matcher.fill_mask(np.zeros(9, np.int64))


def test_rollback_copy_and_pickle_keep_the_keys_apart():
    original = after(guiderail.json_schema({}, BYTES), '{"a":1,"b":2')
    copy, revived = original.copy(), pickle.loads(pickle.dumps(original))
    original.rollback(6)
    for matcher, expected in ((original, True), (copy, False), (revived, False)):
        assert all(map(matcher.advance, b',"b'))
        assert matcher.advance(ord('"')) == expected
    with pytest.raises(ValueError, match="cannot roll back"):
        copy.rollback(100)


def trace(guide, seed):
    masks = []
    wander(guide, Random(seed), steps=40, visit=lambda matcher, options, text: masks.append(options))
    return masks


def test_the_interpreted_kernels_give_the_same_masks(monkeypatch):
    assert jit.kernels().compiled
    expected = [trace(Guide(constraint, SMALL), 1) for constraint in SHORTCUTS]
    monkeypatch.setattr(jit, "_loaded", jit.interpreted())
    vocabulary = guiderail.Vocabulary(SMALL.tokens, SMALL.stop_tokens)
    assert [trace(Guide(constraint, vocabulary), 1) for constraint in SHORTCUTS] == expected


def test_full_caches_and_threads_change_no_mask(monkeypatch):
    constraint = Constraint.json_schema({"type": "array", "minItems": 50, "items": {"maxLength": 30}})
    expected = [trace(Guide(constraint, SMALL), seed) for seed in range(16)]
    monkeypatch.setattr(machine, "FIRST_SIZE", 1 << 10)
    monkeypatch.setattr(machine, "CACHE_SIZE", 1 << 14)
    guide = Guide(constraint, SMALL)
    first = guide._cache
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda seed: trace(guide, seed), range(16))) == expected
    assert guide._cache is not first


def test_an_output_that_outgrows_every_cache_is_an_error(monkeypatch):
    monkeypatch.setattr(machine, "CACHE_SIZE", 1 << 16)
    monkeypatch.setattr(machine, "LAST_SIZE", 1 << 18)
    guide = guiderail.grammar('start: "a" | "(" start ")" | start start', BYTES)
    with pytest.raises(guiderail.ConstraintError, match="too ambiguous"):
        after(guide, "a" * 2000)


@pytest.mark.parametrize("room", [1, 400, 1000])
def test_guides_outlive_the_slices_that_they_were_built_on(monkeypatch, room):
    monkeypatch.setattr(tokens, "SLICE_WORDS", room)
    vocabulary = guiderail.Vocabulary(oracles.VOCABULARY.tokens, oracles.VOCABULARY.stop_tokens)
    guides = [compiled(guiderail.regex, f'[ "]?[a-z{extra}]+"', vocabulary) for extra in "0123456789"]
    assert guides[0]._tokens is not guides[-1]._tokens
    for guide in guides:
        wander(guide, Random(0), steps=3, visit=agrees_with_advance)


def test_threads_that_build_the_same_slices_get_the_masks_of_one_thread():
    def traces(vocabulary, each):
        patterns = [f'[ "]?[a-z{extra}]+{end}' for extra in "0123" for end in ('",?', r"\n", r"[,)]|\.0", "é")]
        return list(each(lambda pattern: trace(guiderail.regex(pattern, vocabulary), 0), patterns))

    fresh = guiderail.Vocabulary(oracles.VOCABULARY.tokens, oracles.VOCABULARY.stop_tokens)
    assert fresh.table
    with ThreadPoolExecutor(8) as pool:
        assert traces(fresh, pool.map) == traces(oracles.VOCABULARY, map)


def test_a_slice_is_built_only_as_far_as_masks_need_it():
    vocabulary = guiderail.Vocabulary(oracles.VOCABULARY.tokens, oracles.VOCABULARY.stop_tokens)
    guide = guiderail.regex("!!![a-z]+", vocabulary)
    sizes = [int(guide._tokens[layout.TOP])]
    for text in ("", "!!!", "!!!a"):
        allowed(after(guide, text))
        sizes.append(int(guide._tokens[layout.TOP]))
    assert sizes[0] == sizes[1] < sizes[2] == sizes[3]


@pytest.mark.parametrize("text", ["abcabc abcabcab cabcab", "abc</abcabcab-cab<abca"])
def test_masks_up_to_the_length_of_a_string_that_keeps_a_marker_out(text):
    tool = {"begin": "<f>", "schema": {"type": "string", "maxLength": len(text)}, "end": "</f>"}
    guide = guiderail.structural_tag({"structures": [tool], "triggers": ["<f"]}, oracles.VOCABULARY)
    for end in range(len(text) + 1):
        agrees_with_advance(matcher := after(guide, f'<f>"{text[:end]}'), allowed(matcher), text[:end])


def test_tokens_with_the_same_bytes_are_all_allowed_inside_a_fixed_text():
    vocabulary = guiderail.Vocabulary([b"a", b"b", b"bc", b"bc", b"bcd", b"bcde", b"bcde", b"bcx", b"bcdef", None], [9])
    matcher = guiderail.choice(["abcde"], vocabulary).matcher()
    assert matcher.advance(0)
    assert allowed(matcher) == [1, 2, 3, 4, 5, 6]
    assert [matcher.copy().advance(token) for token in (6, 7, 8)] == [True, False, False]
