"""A request and its reply."""

import json

import pytest

from guidecheck.constraints import corpus

from .helpers import RECORDS, diagnose, digest_of, exchange, first, ids, server

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer", "maximum": 5}}, "required": ["n"]}
OLD, NEW = {"guided_json": SCHEMA}, {"structured_outputs": {"json": SCHEMA}}


def test_a_reply_that_keeps_to_its_constraint():
    diagnosis = diagnose(exchange(NEW, '{"n": 3}'))
    assert (diagnosis.findings, diagnosis.judged) == ([], True)
    assert diagnosis.notes == ["The reply keeps to `structured_outputs.json`."]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (exchange(OLD, "Sure!", before="vllm==0.20.0"), "removed-field-ignored"),
        (exchange(OLD, '{"n": 3}', before='{"version": "0.20.0"}'), "removed-field-ignored"),
        (exchange(NEW, "Sure!", before="I run vLLM 0.8.2"), "new-field-ignored"),
        (exchange(OLD, "Sure!"), "constraint-not-applied"),
        (exchange(OLD, "Sure! Here", finish="length"), "constraint-not-applied"),
        (exchange({"guided_regex": "a+"}, "b"), "constraint-not-applied"),
        (exchange(NEW, '{"n": ', finish="length"), "reply-cut-short"),
        (exchange(NEW, '{"n": ' + "\n" * 50, finish="length"), "whitespace-until-limit"),
        (exchange(NEW, '{"n"', stop_reason=":"), "reply-cut-by-stop-string"),
        (exchange(NEW, '<think>Hm.</think>{"n": 3}'), "thinking-in-reply"),
        (exchange(NEW, '{"n": 9}'), "keyword-not-enforced"),
        (exchange({"guided_grammer": "root ::= 'a'"}, "b"), "constraint-field-misspelt"),
        (exchange({"extra_body": OLD}, "b"), "constraint-in-extra-body"),
    ],
)
def test_why_a_constraint_did_not_hold(text, expected):
    assert ids(text) == [expected]


def test_the_advice_on_white_space_keeps_the_backend():
    command = "vllm serve m --structured-outputs-config.backend guidance"
    finding = first(exchange(NEW, '{"n": ' + "\n" * 50, finish="length", before=command))
    assert '{"backend": "guidance", "disable_any_whitespace": true}' in finding.fix


def test_both_eras_fields_together_are_no_fault():
    assert ids(exchange(OLD | NEW, '{"n": 3}', before="vllm==0.20.0")) == []


def test_a_stream_is_joined_before_it_is_judged():
    def stream(*pieces):
        chunks = [{"id": "1", "choices": [{"index": 0, "delta": {"content": piece}}]} for piece in pieces]
        chunks[-1]["choices"][0]["finish_reason"] = "stop"
        return json.dumps({"prompt": "", **NEW}) + "".join(f"\n\ndata: {json.dumps(chunk)}" for chunk in chunks)

    assert ids(stream('{"n"', ": 3}")) == []
    assert ids(stream('{"n"', ": 7}")) == ["keyword-not-enforced"]


def test_a_leak_that_the_matrix_saw_names_the_backend_that_does_not_leak():
    case = next(name for name, feature in corpus.features().items() if feature == "maximum")
    leaky = server("0.20.0", "xgrammar", cases={case: "leaks"})
    digest = digest_of([*RECORDS, *leaky, *server("0.20.0", "guidance", cases={case: "pass"})])
    banner = "INFO Initializing a V1 LLM engine (v0.20.0) with config: StructuredOutputsConfig(backend='xgrammar')"
    finding = first(exchange(NEW, '{"n": 9}', before=banner), digest)
    assert finding.packages == ("xgrammar", "vllm")
    assert "`maximum` at /n. In the matrix" in finding.cause
    assert finding.fix.endswith("""'{"backend": "guidance"}'""")


@pytest.mark.parametrize(
    "text",
    ['{"choices": [{"text": "a"}]}', exchange({}, "a"), exchange({"guided_json": {"maximum": "5"}}, "9")],
)
def test_a_reply_that_cannot_be_judged_is_not_called_right(text):
    diagnosis = diagnose(f"vllm==0.8.2\n{text}")
    assert (diagnosis.findings, diagnosis.judged) == ([], False)
    assert "judged" in diagnosis.notes[0]
