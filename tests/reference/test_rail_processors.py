"""The logits processors, on NumPy logits. The matrix drives them through each vLLM release's own classes."""

import copy
import enum
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import guiderail
from guiderail import Constraint, sequences
from guiderail.serving import guides, processors

from .helpers import BYTES, OTHER_STOP, SMALL, SPECIAL, STOP

WIDTH = 300
A, B, C, END = 97, 98, 99, 256
EVERYTHING = list(range(WIDTH))
Direction = enum.Enum("Direction", "UNIDIRECTIONAL SWAP")


def finite(logits):
    return [np.flatnonzero(np.isfinite(row)).tolist() for row in np.atleast_2d(logits)]


def zeros(*rows):
    return np.zeros((*rows, WIDTH), np.float32)


def params(pattern, stops=(), **more):
    extra = None if pattern is None else {"guiderail": f"regex:{pattern}"}
    return SimpleNamespace(extra_args=extra, all_stop_token_ids={END, *stops}, **{"bad_words_token_ids": None, **more})


@pytest.fixture(autouse=True)
def _no_tokenizer(monkeypatch):
    monkeypatch.setattr(processors.BatchProcessor, "load_vocabulary", lambda self, config: BYTES)


def test_one_request_processor_serves_sequences_that_fork_and_restart():
    processor = guiderail.RequestProcessor(Constraint.regex("ab+|ac"), BYTES)
    calls = [
        ([], [A]),
        ([A], [B, C]),
        ([A], [B, C]),
        ([A, B], [B, END]),
        ([A, C], [END]),
        ([], [A]),
        ([A, C, END], [END]),
    ]
    for output, expected in calls:
        assert finite(processor(output, zeros())) == [expected]
    for other in (copy.deepcopy(processor), pickle.loads(pickle.dumps(processor))):
        assert finite(other((A, B, B), zeros())) == [[B, END]]


def test_a_requests_own_stop_token_waits_until_the_text_is_complete():
    processor = guiderail.RequestProcessor(Constraint.regex("[ab]{2}"), BYTES, stop_tokens=[B, 290])
    assert [finite(processor([A] * n, zeros()))[0] for n in range(3)] == [[A], [A], [B, END, 290]]


@pytest.mark.parametrize(("vocabulary", "output"), [(SMALL, [C]), (guiderail.Vocabulary([b"b", None, None], [2]), [])])
def test_an_output_that_cannot_be_finished_is_never_allowed_to_stop(vocabulary, output, caplog):
    logits = guiderail.RequestProcessor(Constraint.regex("a"), vocabulary)(output, np.zeros(len(vocabulary)))
    assert finite(logits) == [[SPECIAL if vocabulary is SMALL else 1]]
    assert "will not finish" in caplog.text


def test_the_batch_processor_follows_rows_as_they_come_move_and_go():
    processor, first, second = processors.BatchProcessor(None), [], [B]

    def step(rows, removed=(), added=(), moved=()):
        processor.update_state(SimpleNamespace(removed=removed, added=added, moved=moved))
        return finite(processor.apply(zeros(rows)))

    added = [(0, params("ab"), [1], first), (1, params(None), [1], []), (2, params("bc"), None, second)]
    assert step(3, added=added) == [[A], EVERYTHING, [C]]
    first.append(A)
    assert step(3, moved=[(0, 1, Direction.SWAP)]) == [EVERYTHING, [B], [C]]
    assert step(3, moved=[(1, 2, Direction.SWAP)]) == [EVERYTHING, [C], [B]]
    assert step(2, removed=[1], moved=[(2, 1, Direction.UNIDIRECTIONAL)]) == [EVERYTHING, [B]]
    first.clear()
    assert step(2) == [EVERYTHING, [A]]
    assert step(2, added=[(1, params(None), [1], [])]) == [EVERYTHING, EVERYTHING]


def test_bad_parameters_are_refused_before_the_engine_sees_them():
    processors.BatchProcessor.validate_params(params(None, allowed_token_ids=[3]))
    for bad, named in ((params("("), "malformed regex"), (params("a", allowed_token_ids=[3]), "allowed_token_ids")):
        with pytest.raises(ValueError, match=named):
            processors.BatchProcessor.validate_params(bad)


def allowed_after(sampling, *outputs):
    processor, output, found = processors.BatchProcessor(None), [], []
    processor.validate_params(sampling)
    processor.update_state(SimpleNamespace(removed=(), added=[(0, sampling, [1], output)], moved=()))
    for output[:] in outputs:
        found += finite(processor.apply(zeros(1)))
    return found


def test_min_tokens_holds_back_the_stop_token_unless_nothing_else_can_follow():
    sampling = params("a+b?", min_tokens=3)
    assert allowed_after(sampling, [A], [A, B], [A], [A, A, A]) == [[A, B], [END], [A, B], [A, B, END]]
    assert sampling.min_tokens == 0  # vLLM's own would ban that stop token
    sampling = SimpleNamespace(stop_token_ids=None, logits_processors=None, min_tokens=3)
    processors.attach(sampling, Constraint.regex("a+b?"), BYTES, ())
    (processor,) = pickle.loads(pickle.dumps(sampling.logits_processors))
    assert [finite(processor(output, zeros()))[0] for output in ([A], [A, B])] == [[A, B], [END]]
    assert sampling.min_tokens == 0


def test_a_bad_word_is_kept_out_after_its_start_only():
    sampling = params("[abc]+", bad_words_token_ids=[[A, B], [C]])
    assert allowed_after(sampling, [], [A], [], [B]) == [[A, B], [A, END], [A, B], [A, B, END]]


def test_a_bad_word_that_the_constraint_needs_leaves_a_token_and_never_the_stop_token(caplog):
    follower = sequences.LimitedFollower(guiderail.regex("cb", SMALL), SMALL, (), 0, [[C, B]])
    assert follower.accept(C)
    assert finite(sequences.mask_rows(np.zeros((1, len(SMALL))), {0: follower}, SMALL)) == [[SPECIAL]]
    assert "will not finish" in caplog.text


def test_the_transformers_processor_takes_reordered_beams_and_padding():
    processor = guiderail.TransformersProcessor(guiderail.regex("x|yz!", SMALL), prompt_length=1)
    scores = np.zeros((2, len(SMALL)))
    assert finite(processor(np.array([[5, 120], [5, 121]]), scores)) == [[STOP, OTHER_STOP], [122]]
    assert finite(processor(np.array([[5, 121, 122], [5, 120, STOP]]), scores)) == [[33], [STOP, OTHER_STOP]]
    assert finite(processor(np.array([[5, 120, STOP, SPECIAL]]), scores[:1])) == [[STOP, OTHER_STOP]]
    assert np.isfinite(scores).all()


def test_the_cache_of_guides_is_bounded(monkeypatch):
    monkeypatch.setattr(guides, "MAX_GUIDE_BYTES", 2_000_000)
    kept = guides.guide_for(Constraint.regex("kept"), BYTES)
    for number in range(30):
        guides.guide_for(Constraint.regex(str(number)), BYTES)
        assert guides.guide_for(Constraint.regex("kept"), BYTES) is kept
    assert sum(guide.nbytes for guide in guides._guides.values()) <= 2_000_000


def test_old_sets_of_slices_count_towards_the_cache_bound(monkeypatch):
    monkeypatch.setattr(guides, "_guides", type(guides._guides)())
    for _ in range(10):  # each vocabulary has a set of its own
        guides.guide_for(Constraint.regex("a+"), guiderail.Vocabulary([b"a", None], [1]))
    assert len(guides._guides) == 4
