"""Requests and replies in the forms that people have them in, and which belongs to which."""

import json
import random
import shlex
from itertools import chain

import pytest

from guidecheck.diagnose import diagnose_files
from guidecheck.diagnose.exchanges import traffic
from guidecheck.diagnose.logs import excerpts, reader

from .helpers import DIGEST, diagnose, first, traceback

BANNER = "INFO 01-01 00:00:00 [api_server.py:1] vLLM API server version 0.20.0\n"
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
ASK = {"model": "m", "messages": [{"role": "user", "content": 'What\'s "n"?'}]}
NUMBER, WORD = {**ASK, "structured_outputs": {"json": SCHEMA}}, {**ASK, "structured_outputs": {"regex": "[a-z]+"}}
GOOD, BAD = '{"n": 1}', '{"n": "x"}'
SOUND, LEAK, OPEN = "sound", ["keyword-not-enforced"], "not judged"


def chat(content, **fields):
    return {"choices": [{"index": 0, "message": {"content": content}, "finish_reason": "stop"}], **fields}


def chunks(content, name="a"):
    deltas = [{"delta": {"content": char}} for char in content] + [{"delta": {}, "finish_reason": "stop"}]
    return [{"id": name, "choices": [{"index": 0, **delta}]} for delta in deltas]


def lines(*values):
    return "".join((value if isinstance(value, str) else json.dumps(value)) + "\n" for value in values)


def events(*values):
    return lines(*(f"data: {json.dumps(value)}\n" for value in values))


def result_of(diagnosis):
    return [finding.id for finding in diagnosis.findings] or (SOUND if diagnosis.judged else OPEN)


def result(text):
    return result_of(diagnose(BANNER + text))


def har(*pairs):
    entries = [{"request": {"postData": {"text": one}}, "response": {"content": {"text": two}}} for one, two in pairs]
    return json.dumps({"log": {"entries": entries}}, indent=1)


def printed(content):
    message = f"ChatCompletionMessage(content={content!r}, refusal=None, tool_calls=[])"
    return f"ChatCompletion(id='a', choices=[Choice(finish_reason='stop', index=0, message={message})])"


def crossed(form, text):
    logged = ((1, NUMBER), (2, WORD), (2, chat("a")), (1, chat(text)))
    return lines(*(form.format(name, json.dumps(value)) for name, value in logged))


FORMS = {
    "curl": lambda text: lines(f"curl h/v1/chat/completions -d {shlex.quote(json.dumps(NUMBER))}", chat(text)),
    "reply first": lambda text: lines(chat(text), NUMBER),
    "stream": lambda text: lines(NUMBER) + events(*chunks(text)) + "data: [DONE]",
    "stream with a prefix": lambda text: lines(NUMBER, *(f"app | INFO got {it!r}" for it in chunks(text))),
    "har": lambda text: har(("", '{"data": []}'), (json.dumps(WORD), json.dumps(chat("a"))),
                            (json.dumps(NUMBER), events(*chunks(text)))),
    "client's arguments": lambda text: lines(
        repr({**ASK, "extra_body": {"structured_outputs": {"json": SCHEMA}}}), printed(text)),
    "client's debug log": lambda text: lines(
        f"DEBUG:openai:Request options: { {'json_data': ASK, 'extra_json': {'structured_outputs': {'json': SCHEMA}}} }",
        printed(text)),
    "docker": lambda text: lines(*({"log": f"{line}\n"} for it in (NUMBER, chat(text))
                                   for line in json.dumps(it, indent=1).split("\n"))),
    "log records": lambda text: lines({"msg": f"sent {NUMBER}"}, {"msg": f"got {json.dumps(chat(text))}"}),
    "bodies as strings": lambda text: lines({"out": json.dumps(chat(text)), "in": json.dumps(NUMBER)}),
    "trace": lambda text: lines([{"input": WORD, "output": chat("a")}, {"input": NUMBER, "output": chat(text)}]),
    "reply inside its request": lambda text: lines({**NUMBER, "response": chat(text)}),
    "batch": lambda text: lines(
        {"custom_id": "a", "body": NUMBER}, {"custom_id": "b", "body": WORD},
        {"id": "1", "custom_id": "b", "response": {"request_id": "2", "body": chat("a")}, "error": None},
        {"id": "3", "custom_id": "a", "response": {"request_id": "4", "body": chat(text)}, "error": None}),
    "ids in the prefix": lambda text: crossed("INFO [req-{}] {}", text),
    "ids that vLLM repeats": lambda text: lines({**NUMBER, "request_id": "a"}, {**WORD, "request_id": "b"}) + events(
        *chain(*zip(chunks("z" * len(text), "chatcmpl-b"), chunks(text, "chatcmpl-a"), strict=True))),
    "two containers": lambda text: crossed("app-{} | {}", text),
    "beside other routes": lambda text: lines(
        {"input": "a"}, {"data": [{"embedding": [1]}]}, ASK, {"error": {"message": "busy"}}, ASK, chat("Hi"),
        NUMBER, chat(text)),
}  # fmt: skip


@pytest.mark.parametrize("name", FORMS)
def test_every_form_shows_a_leak_and_passes_its_sound_twin(name):
    beside = ["no-known-cause"] if name == "beside other routes" else SOUND
    assert (result(FORMS[name](BAD))[-1:], result(FORMS[name](GOOD))) == (LEAK, beside)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (lines(NUMBER, "The reply was: Sure!"), "No reply was found to the request at line 2"),
        (lines(NUMBER, chat(GOOD), NUMBER, json.dumps(chat(BAD))[:-9]), "line 5 could not be judged: it is cut off"),
        (lines(json.dumps(WORD)[:-3], NUMBER, chat("a"), chat(GOOD)), "The request at line 2 could not be read"),
        (lines(NUMBER) + events(*chunks(GOOD)).replace('"n"}}]}', '"n'), "its event at line 7"),
        (lines(chat("a"), NUMBER, chat(GOOD)), "its request is missing"),
        (lines(NUMBER, chat("a"), chat(GOOD)), "its request is missing"),
        (lines({"id": 1, "request": NUMBER}, {"id": 2, "response": chat("a")}), "its request is missing"),
        (lines(NUMBER, WORD, chat("a"), chat(GOOD)), "Log an id"),
        (lines(NUMBER, ASK, chat("Hi"), chat(GOOD)), "Log an id"),
        ("request:\n  response_format: json\nreply:\n  finish_reason: stop\n", "in a form that cannot be judged"),
        (
            "INFO Received request a: params: SamplingParams(structured_outputs=StructuredOutputsParams(regex='a'))\n"
            "INFO Generated response a: output: 'b', finish_reason: stop\n",
            "in a form that cannot be judged",
        ),
    ],
)
def test_what_was_not_read_or_cannot_be_paired_is_neither_sound_nor_blamed(text, said):
    diagnosis = diagnose(BANNER + text)
    assert result_of(diagnosis) == OPEN
    assert said in " ".join(diagnosis.unjudged)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "said", ["Why is this invalid?", traceback("torch.OutOfMemoryError: CUDA out of memory.", "a.py")]
)
def test_an_error_in_a_prompt_or_an_answer_is_not_the_servers(said, indent):
    values = ({**NUMBER, "messages": [{"role": "tool", "content": said}]}, chat(json.dumps({"n": 1, "why": said})))
    assert result_of(diagnose(lines(*(json.dumps(value, indent=indent) for value in values)))) == SOUND


def test_an_error_beside_its_request_is_still_read():
    assert (
        first(lines({"request": NUMBER, "error": "torch.OutOfMemoryError: CUDA out of memory."})).id
        == first("torch.OutOfMemoryError: CUDA out of memory.").id
    )


def test_a_request_inside_a_logged_prompt_is_not_a_request():
    prompt = f"INFO Received request a: prompt: {json.dumps(NUMBER)!r}, params: SamplingParams(guided_decoding=None)"
    assert result(prompt) == SOUND


@pytest.mark.parametrize("seed", range(60))
def test_concurrent_traffic_is_never_falsely_blamed_or_passed(seed):
    chance = random.Random(seed)
    has_ids, leaks, loses_a_reply = seed % 2, seed % 3 == 0, seed % 5 == 0
    kinds = [chance.choice([(NUMBER, GOOD), (WORD, "abc"), (ASK, "Hi!")]) for _ in range(6)]
    kinds.insert(chance.randrange(6), (NUMBER, BAD if leaks else GOOD))
    timed = []
    for number, (request, text) in enumerate(kinds):
        tag = {"request_id": f"r{number}"} if has_ids else {}
        timed.append((number, {**tag, "body": request}))
        if not (loses_a_reply and number == 2 and text != BAD):
            timed.append((number + chance.expovariate(1), {**tag, "body": chat(text)}))
    found = result(lines(*(value for _, value in sorted(timed, key=lambda item: item[0]))))
    if leaks:
        assert found == LEAK or (not has_ids and found != SOUND)
    else:
        assert found == SOUND or (found == OPEN and (loses_a_reply or not has_ids))


def test_files_in_any_order_are_not_crossed(tmp_path):
    def of_files(*values):
        for number, value in enumerate(values):
            (tmp_path / str(number)).write_text(json.dumps(value), encoding="utf-16")
        return result_of(diagnose_files([tmp_path / str(number) for number in range(len(values))], DIGEST))

    assert of_files(chat(BAD), NUMBER) == of_files(NUMBER, chat(GOOD), chat(BAD)) == LEAK
    assert of_files(NUMBER, chat(GOOD), WORD, chat("a")) == SOUND
    assert of_files(chat(GOOD), NUMBER, chat("a"), WORD) == OPEN


@pytest.mark.parametrize("routine", [0, 97, 1000])
def test_a_leak_is_found_at_its_line_wherever_it_is_in_a_long_log(tmp_path, monkeypatch, routine):
    monkeypatch.setattr(reader, "CHUNK", 512)
    monkeypatch.setattr(excerpts, "MAX_VALUE", 2048)
    quiet = "INFO all is well\n" * routine
    before = BANNER + quiet + lines(NUMBER, chat(GOOD)) * 30 + quiet + json.dumps(NUMBER, indent=4) + "\n" + quiet
    (tmp_path / "log").write_text(before + lines(chat(BAD)) + quiet)
    diagnosis = diagnose_files([tmp_path / "log"], DIGEST)
    assert result_of(diagnosis) == LEAK
    assert diagnosis.notes[0].endswith(f"log:{len(before.splitlines()) + 1}.")
    assert diagnosis.notes[1].startswith("30 replies keep")


def test_past_the_limit_nothing_is_called_sound(monkeypatch):
    monkeypatch.setattr(traffic, "MAX_ENTRIES", 4)
    assert [result(lines(NUMBER, chat(GOOD)) * count) for count in (2, 3)] == [SOUND, OPEN]


FUNCTION = {"type": "function", "name": "f", "parameters": SCHEMA}
OTHER = {**FUNCTION, "name": "g"}
CUSTOM = {"type": "custom", "name": "c", "format": {"type": "grammar", "syntax": "regex", "definition": "[0-9]{3}"}}
MESSAGES = {**ASK, "tools": [{"name": "f", "input_schema": SCHEMA}], "tool_choice": {"type": "any"}}


def responses(*tools, choice="required", **fields):
    return {"input": "Hi", "tools": list(tools), "tool_choice": choice, **fields}


def response(*output):
    return {"id": "resp_1", "object": "response", "status": "completed", "output": list(output)}


def call(arguments, name="f", **fields):
    return response({"type": "function_call", "name": name, "arguments": arguments, **fields})


def says(**part):
    return response({"type": "message", "content": [part]})


def message(*content, reason="tool_use", **fields):
    return {"type": "message", "role": "assistant", "content": list(content), "stop_reason": reason, **fields}


def message_events(arguments):
    return [
        {"type": "message_start", "message": message(reason=None)},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "name": "f", "input": {}}},
        {"type": "ping"},
        {"type": "content_block_delta", "index": 0, "delta": {"partial_json": arguments}},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
        {"type": "message_stop"},
    ]


def response_events(arguments):
    return [
        {"type": "response.created", "response": {**response(), "status": "in_progress"}},
        {"type": "response.output_item.done", "item": call(arguments)["output"][0]},
        {"type": "response.completed", "response": call(arguments)},
    ]


NAMESPACED = responses({"type": "namespace", "name": "a", "tools": [FUNCTION]})
ALLOWED = responses(FUNCTION, OTHER, choice={"type": "allowed_tools", "mode": "required", "tools": [FUNCTION]})
ADDITIONAL = {"input": [{"type": "additional_tools", "tools": [FUNCTION]}], "tool_choice": "required"}
FORMATTED = {"input": "Hi", "text": {"format": {"type": "json_schema", "name": "a", "schema": SCHEMA}}}
WRONG_CHOICE = ["tool-choice-not-enforced"]


@pytest.mark.parametrize(
    ("asked", "reply", "expected"),
    [
        (MESSAGES, message({"type": "tool_use", "name": "f", "input": {"n": 1}}), SOUND),
        (MESSAGES, message({"type": "tool_use", "name": "f", "input": {"n": "x"}}), LEAK),
        (MESSAGES, events(*message_events(GOOD)), SOUND),
        (MESSAGES, events(*message_events(BAD)), LEAK),
        (MESSAGES, events(*message_events(BAD)[1:]), OPEN),
        (MESSAGES, message({"type": "text", "text": "Hi"}, reason="end_turn"), WRONG_CHOICE),
        (responses(FUNCTION), events(*response_events(GOOD)), SOUND),
        (responses(FUNCTION), events(*response_events(BAD)), LEAK),
        (responses(FUNCTION), events(*response_events(BAD)[:-1]), OPEN),
        (responses(CUSTOM), response({"type": "custom_tool_call", "name": "c", "input": "123"}), SOUND),
        (
            responses(CUSTOM),
            response({"type": "custom_tool_call", "name": "c", "input": "hello"}),
            ["custom-format-not-enforced"],
        ),
        (NAMESPACED, call(GOOD, namespace="a"), SOUND),
        (NAMESPACED, call(BAD, namespace="a"), LEAK),
        (ALLOWED, call(GOOD), SOUND),
        (ALLOWED, call(GOOD, "g"), WRONG_CHOICE),
        (ALLOWED, says(type="output_text", text="Hi"), WRONG_CHOICE),
        (ADDITIONAL, call(GOOD), SOUND),
        (ADDITIONAL, call(BAD), LEAK),
        (responses(FUNCTION, choice="auto"), call(GOOD), SOUND),
        (responses(FUNCTION, choice="auto"), call(BAD), ["tool-not-strict"]),
        (responses({**FUNCTION, "strict": True}, choice="auto"), call(BAD), LEAK),
        (responses(FUNCTION, {"type": "novel"}), call(GOOD), OPEN),
        (responses(FUNCTION, choice={"type": "novel"}), says(type="output_text", text="Hi"), OPEN),
        (FORMATTED, says(type="refusal", refusal="No."), OPEN),
    ],
)
def test_every_route_and_kind_of_tool(asked, reply, expected):
    assert result(lines(asked, reply)) == expected


def test_a_stop_sequence_is_named_as_the_request_names_it():
    reply = message({"type": "text", "text": "<tool_call>"}, reason="stop_sequence", stop_sequence="{")
    finding = first(lines({**MESSAGES, "stop_sequences": ["{"]}, reply))
    assert (finding.id, finding.fix) == ("reply-cut-by-stop-string", "Remove `stop_sequences` from the request.")


def test_any_json_in_the_place_of_any_part_gives_a_diagnosis():
    chance = random.Random(0)

    def spoilt(value):
        if chance.random() < 0.06:
            return chance.choice([None, 1, "x", [], {}, [1], [[]], {"type": []}, True])
        if isinstance(value, dict):
            return {name: spoilt(inner) for name, inner in value.items()}
        return [spoilt(inner) for inner in value] if isinstance(value, list) else value

    samples = [[NUMBER, *chunks("{}")], [MESSAGES, *message_events(GOOD)], [ALLOWED, *response_events(GOOD)]]
    assert {str(result(lines(*map(spoilt, chance.choice(samples))))) for _ in range(300)} >= {SOUND, OPEN}
