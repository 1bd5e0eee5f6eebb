"""JSON values in other text."""

import base64
import json
import pprint
import random
import shlex

import pytest

from guidecheck.util.embedded import embedded_values

BODY = {
    "messages": [{"role": "user", "content": 'What\'s "up",\n$HOME \\d é {"a": [1]} ' + "and so on " * 12}],
    "enum": [[1, 2], [True], [-0.5], None],
    "empty": {},
}
ONE_LINE, INDENTED = json.dumps(BODY, ensure_ascii=False), json.dumps(BODY, indent=2)
PLAIN = {"a": {"b": 1}}


def values(text, *classes):
    return [found.problem or found.value for found in embedded_values(text, classes)]


def prefixed(prefix, text):
    return "\n".join(prefix + line for line in text.split("\n"))


def docker(*parts):
    return "\n".join(json.dumps({"log": part, "stream": "stdout"}) for part in parts)


def double_quoted(text):
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("$", "\\$") + '"'


FORMS = {
    "plain": ONE_LINE,
    "indented": INDENTED,
    "indentation lost": json.dumps(BODY, indent=0),
    "code block": f"It's this:\n```json\n{INDENTED}\n```\nThanks",
    "quoted": prefixed("> ", INDENTED),
    "curl": f"curl localhost/v1 -d {shlex.quote(ONE_LINE)} | jq",
    "curl over lines": f"curl localhost/v1 \\\n  --data-raw {shlex.quote(INDENTED)} \\\n  -H 'a: b'",
    "curl with a backslash": "curl x -sd '" + ONE_LINE.replace("'", "'\\''") + "'",
    "curl in double quotes": f"curl x --json {double_quoted(ONE_LINE)}",
    "curl from a browser": "curl x --data-raw $'" + ONE_LINE.replace("\\", "\\\\").replace("'", "\\'") + "'",
    "curl that a shell would refuse": f"curl x -d '{ONE_LINE}'",
    "here document": f"curl x -d @- <<'END'\n{INDENTED}\nEND",
    "time stamp": f"2026-01-01T00:00:00Z body: {ONE_LINE} (12 ms)",
    "repr": f"INFO:app:sent {BODY!r}",
    "pprint": pprint.pformat(BODY, width=40),
    "bytes": f"send: {ONE_LINE.encode()!r}",
    "string": f"body={ONE_LINE!r}",
    "logfmt": f"level=info body={json.dumps(ONE_LINE)} status=200",
    "compose": prefixed("app-1  | ", INDENTED),
    "compose and pprint": prefixed("app-1  | ", pprint.pformat(BODY, width=30)),
    "logger on each line": prefixed("(APIServer pid=1) INFO 01-01 00:00:00 [a.py:1] ", INDENTED),
    "logger on the first line": f"2026-01-01 00:00:00,000 INFO body: {INDENTED}",
    "docker": docker(ONE_LINE + "\n"),
    "docker over lines": docker(*(line + "\n" for line in INDENTED.split("\n"))),
    "docker in parts": docker(ONE_LINE[:50], ONE_LINE[50:] + "\n"),
    "runtime in parts": f"2026-01-01T00:00:00Z stdout P {ONE_LINE[:50]}\n2026-01-01T00:00:00Z stdout F {ONE_LINE[50:]}",
}


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_value_and_what_follows_it(text):
    assert values(f"starting\n{text}\n{json.dumps(PLAIN)}\n") == [BODY, PLAIN]


def test_values_know_their_line_lead_and_address():
    text = 'a\ncurl http://h/v1/x \\\n -H a \\\n -d \'{"a":\n1}\'\ndata: {"b": 2} [{"c": 3}]'
    assert [(it.line, it.lead, it.url) for it in embedded_values(text)] == [
        (4, " -d ", "http://h/v1/x"),
        (6, "data: ", ""),
        (6, " ", ""),
    ]


def test_two_containers_may_write_at_once():
    one, two = (prefixed(f"{name} | ", INDENTED).split("\n") for name in ("a-1", "b-1"))
    found = list(embedded_values([line for pair in zip(one, two, strict=True) for line in pair]))
    assert [(it.writer, it.value) for it in found] == [("a-1", BODY), ("b-1", BODY)]


def test_a_har_file_gives_its_bodies():
    content = {"text": base64.b64encode(b'data: {"n": 1}\n\ndata: {"n": 2}\n').decode(), "encoding": "base64"}
    entry = {"request": {"url": "http://h/x", "postData": {"text": ONE_LINE}}, "response": {"content": content}}
    found = list(embedded_values(json.dumps({"log": {"entries": [{}, entry]}}, indent=1)))
    assert [it.value for it in found] == [BODY, {"n": 1}, {"n": 2}]
    assert {(it.writer, it.url) for it in found} == {("entry 2", "http://h/x")}


def test_a_log_record_gives_the_values_in_its_text():
    record = {"msg": f"sent {BODY!r}", "request_id": "r1"}
    outer, inner = embedded_values(json.dumps(record))
    assert (outer.value, inner.value) == (record, BODY)
    assert "r1" in inner.lead


def test_a_printed_object_is_read_only_when_its_class_is_named():
    text = "Reply(id='a', choices=[Choice(text='(', n=None)])"
    assert values(text) == []
    assert values(text, "Reply") == [{"id": "a", "choices": [{"text": "(", "n": None}]}]


@pytest.mark.parametrize("prefix", ["", "2026-01-01T00:00:00Z ", "app | INFO body: "])
def test_a_line_torn_anywhere_is_named_and_the_next_are_read(prefix):
    whole = json.dumps({"first": [PLAIN, PLAIN], "text": "a b", "last": PLAIN})
    for cut in range(10, len(whole)):
        assert values(prefixed(prefix, f"{whole[:cut]}\n{ONE_LINE}\n{ONE_LINE}")) == ["it is cut off", BODY, BODY], cut


def test_the_inside_of_a_broken_value_is_no_value():
    assert values(INDENTED[:-30] + "\nINFO done\n" + ONE_LINE) == ["it is cut off", BODY]
    assert values('{"a": [...], "b": {"c": 1}}') == ["it holds code, or a part was left out"]


def test_code_is_never_run(tmp_path):
    assert values(f"{{'a': open({str(tmp_path / 'x')!r}, 'w')}}") == ["it holds code, or a part was left out"]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("text", ["[0-9]{5}", "int main() {\n  return 0;\n}", 'root ::= "{" ws "}"', "a [\nb"])
def test_other_brackets_are_no_values(text):
    assert values(text) == []


@pytest.mark.parametrize("text", ['{"a":' * 5000, '{"a": [\n' * 300, "{'a':" * 5000 + "1" + "}" * 5000], ids=len)
def test_deep_nesting_is_reported(text):
    assert all(found.problem for found in embedded_values(text)) and values(text)


def test_any_text_is_read_without_an_exception():
    chance = random.Random(0)
    pieces = [*"{}[]()'\"\\\n:, $b", '{"a":', "-d '", '-d "', "app | ", '{"log":', "1", "\x00", "R(a="]
    for _ in range(3000):
        text = "".join(chance.choices(pieces, k=chance.randrange(25)))
        assert all(1 <= found.line <= text.count("\n") + 1 for found in embedded_values(text, ["R"]))
