"""The parts of the stand-in that need no vLLM, and our own cases."""

import numpy as np
import pytest

from guidecheck.agent import blame
from guidecheck.checks import basic
from probes.exchange import Exchange
from probes.standin import drafts
from probes.standin.picker import TokenPicker
from probes.standin.vocabulary import Vocabulary, from_pieces


def test_byte_level_pieces():
    pieces = {"Ġa": 0, "Ã©": 1, "Ċ": 2, "<|end|>": 3, "<think>é": 4, "Ń": 5}
    texts = from_pieces(pieces, literal=[3, 4], special=[3], stop=3).texts
    assert texts == {0: b" a", 1: "é".encode(), 2: b"\n", 4: "<think>é".encode(), 5: b"\xad"}


def test_sentencepiece_pieces_prefer_a_whole_token_to_its_byte():
    vocabulary = from_pieces({"<0x61>": 0, "▁é": 1, "a": 2, "</s>": 3}, literal=[], special=[3], stop=3)
    assert vocabulary.texts == {0: b"a", 1: " é".encode(), 2: b"a"}
    assert vocabulary.continuations(b"ab")[::-1] == [2, 0]


@pytest.mark.parametrize("shortest", [False, True])
def test_a_lead_ends_on_its_whole_added_token(tmp_path, shortest):
    texts = [*(bytes([byte]) for byte in range(128)), b".</", b"</think>", b"</think>o", b"ok"]
    vocabulary, exchange = Vocabulary(dict(enumerate(texts)), len(texts), added=[129]), Exchange(tmp_path)
    name = exchange.place({"mode": "steer", "text": "a.</think>ok", "lead": 10, "shortest": shortest})
    picker, output = TokenPicker(vocabulary, exchange, exchange.prompt(name).encode(), ""), []
    while not picker.is_done(output):
        output.append(picker.choose(output, np.zeros(len(texts) + 1)))
    answer = [b"o", b"k"] if shortest else [b"ok"]
    assert [texts[token] for token in output[:-1]] == [b"a", b".", b"</think>", *answer]


@pytest.mark.parametrize(
    "case",
    [
        basic.REGEX,
        basic.JSON,
        basic.CHOICE,
        basic.LARK,
        basic.GBNF,
        basic.LARK_IMPORTS,
    ],
)
def test_the_judges_agree_with_the_tables_cases(case):
    valid = [text for entry in case.valid for text in entry]
    seen = {text: case.constraint.judge(text).valid for text in (*valid, *case.invalid)}
    assert seen == {**dict.fromkeys(valid, True), **dict.fromkeys(case.invalid, False)}


def test_the_cause_is_the_exception_behind_the_wrapper():
    log = """(EngineCore pid=7) ERROR [core.py:1]   File "vllm/x.py", line 3, in step
(EngineCore pid=7) ERROR [core.py:1]     raise ValueError(bad)
(EngineCore pid=7) ERROR [core.py:1] ValueError: the real one
  File "vllm/y.py", line 9, in run
vllm.v1.engine.exceptions.EngineDeadError: see above
"""
    assert blame.cause(log) == "ValueError: the real one"


@pytest.mark.parametrize(
    ("frame", "error", "outcome"),
    [
        ("site-packages/outlines/a.py", "ImportError: no", "broken"),
        ("cell/probes/standin/v1.py", "TypeError: no", "harness-error"),
        ("site-packages/vllm/platforms/interface.py", "NotImplementedError", "harness-error"),
        ("site-packages/vllm/v1/core/sched/scheduler.py", "AttributeError: 'list' has no 'tolist'", "harness-error"),
        ("site-packages/torch/cuda/__init__.py", "RuntimeError: Found no NVIDIA driver", "harness-error"),
        ("site-packages/vllm/a.py", "OSError: [Errno 28] No space left on device", "harness-error"),
    ],
)
def test_whose_fault_a_failed_start_is(frame, error, outcome):
    assert blame.start_failure("it ended", f'  File "{frame}", line 1, in f\n{error}\n').outcome == outcome


def test_a_warning_about_the_file_limit_does_not_excuse_a_failure():
    warning = "WARNING Found ulimit of 20000. This can cause errors like `OSError: [Errno 24] Too many open files`.\n"
    frame = '  File "site-packages/vllm/a.py", line 1, in f\n'
    assert blame.start_failure("it ended", f"{warning}{frame}AttributeError: no\n").outcome == "broken"
    assert blame.start_failure("it ended", f"{frame}OSError: [Errno 24] Too many open files\n").outcome != "broken"


def test_a_failure_without_a_traceback_is_explained_by_its_error_line():
    log = "INFO [a.py:1] Hello\n(Core pid=1) ERROR 12-25 14:33:45 [scheduler.py:2057] grammar rejected [2]\n"
    assert (blame.cause(log), blame.complaint(log)) == ("", "grammar rejected [2]")


def bytewise(tmp_path, **order):
    vocabulary = Vocabulary({byte: bytes([byte]) for byte in range(128)} | {128: b"ab", 129: b"zzz"}, 130)
    exchange = Exchange(tmp_path)
    name = exchange.place({"mode": "steer", **order})
    return TokenPicker(vocabulary, exchange, exchange.prompt(name).encode(), ""), lambda: exchange.collect(name)


def test_drafts_are_both_accepted_and_rejected_and_never_change_the_text(tmp_path):
    text = "abcabcab and so on, abab"
    (picker, notes), output = bytewise(tmp_path, text=text), []
    while not picker.is_done(output):
        proposed = drafts.propose(picker, output, 3)
        output += drafts.verify(picker, output, proposed, np.zeros((len(proposed) + 1, 131)))
    seen = notes()
    assert picker.vocabulary.decode(output) == text.encode()
    assert min(seen["accepted"], seen["rejected"]) > 0


def test_an_order_may_end_on_another_stop_token(tmp_path):
    (picker, _), output = bytewise(tmp_path, text="ab", stop=131), []
    while not picker.is_done(output):
        output.append(picker.choose(output, np.zeros(132)))
    assert output == [128, 131]
