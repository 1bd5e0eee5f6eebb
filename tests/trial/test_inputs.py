import json

import pytest

from guidecheck.errors import UsageError
from guidecheck.trial.bodies import replacement_for
from guidecheck.trial.inputs import constraint_of, read

SCHEMA = {"type": "string", "enum": ["no", "é"]}
TOOL = {"type": "function", "function": {"name": "f", "parameters": SCHEMA}}


def load(tmp_path, name, text, encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return read([str(tmp_path / name)])


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"guided_json": json.dumps(SCHEMA)}, ("json", SCHEMA, "guided_json")),
        ({"guided_json": {}}, ("json", {}, "guided_json")),
        ({"guided_grammar": 'start: "a::=b"'}, ("lark", 'start: "a::=b"', "guided_grammar")),
        ({"structured_outputs": {"grammar": "root ::= x"}}, ("gbnf", "root ::= x", "structured_outputs.grammar")),
        ({"structured_outputs": {"json": None, "choice": ["a"]}}, ("choice", ["a"], "structured_outputs.choice")),
        ({"response_format": {"type": "json_object"}}, ("json_object", None, "response_format")),
        ({"response_format": {"type": "json_schema", "json_schema": {"schema": {}}}}, ("json", {}, "response_format")),
        ({"text": {"format": {"type": "json_schema", "schema": SCHEMA}}}, ("json", SCHEMA, "text.format")),
        ({"tools": [TOOL], "tool_choice": {"function": {"name": "f"}}}, ("json", SCHEMA, "tool_choice")),
        ({"tools": [TOOL], "tool_choice": "auto"}, None),
        ({"response_format": {"type": "text"}, "structured_outputs": 3, "tools": [1], "tool_choice": [2]}, None),
    ],
)
def test_the_constraint_of_a_request(body, expected):
    assert constraint_of(body) == expected


def test_a_replacement_is_offered_only_where_the_field_is_gone():
    assert replacement_for("guided_regex", "0.11.2") is None
    assert replacement_for("guided_regex", "0.12.0") == '"structured_outputs": {"regex": ...}'
    assert replacement_for("structured_outputs.json", "0.10.2") == '"guided_json": ...'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize(
    ("name", "text", "kind", "constraint"),
    [
        ("a.JSON", json.dumps(SCHEMA, indent=1, ensure_ascii=False), "json", SCHEMA),
        ("a.yaml", "type: string\nenum: [no, é]\n", "json", SCHEMA),
        ("a.yml", "const: {200: 2024-01-01, on: 1e3}", "json", {"const": {"200": "2024-01-01", "on": 1000}}),
        ("tool.json", json.dumps(TOOL), "json", SCHEMA),
        ("format.json", json.dumps({"name": "n", "strict": True, "schema": SCHEMA}), "json", SCHEMA),
        ("a.json", '["x", "y"]', "choice", ["x", "y"]),
        ("a.regex", "[a-z] \n", "regex", "[a-z] "),
        ("a.txt", "[0-9]+\n", "regex", "[0-9]+"),
        ("a.txt", 'root ::= "a"\n', "gbnf", 'root ::= "a"\n'),
        ("a.ebnf", 'start: "a"\n', "lark", 'start: "a"\n'),
    ],
)
def test_files_as_people_save_them(tmp_path, name, text, kind, constraint, encoding):
    (subject,) = load(tmp_path, name, text.replace("\n", "\r\n"), encoding)
    assert (subject.kind, subject.constraint) == (kind, constraint)


def test_request_logs(tmp_path):
    first = {"prompt": "hi", "guided_regex": "a", "max_tokens": 3}
    lines = [
        first,
        {"custom_id": "1", "body": {"input": "hi"}},
        {"messages": [], "extra_body": {"guided_choice": ["a"]}},
        {"messages": [], "tools": [TOOL], "tool_choice": "required"},
    ]
    subjects = load(tmp_path, "log.jsonl", "\n\n".join(map(json.dumps, lines)))
    assert [(subject.place, subject.kind) for subject in subjects] == [
        (":1", "regex"), (":3", None), (":5", "choice"), (":7 (parameters of f)", "json"),
    ]  # fmt: skip
    assert subjects[0].request == {"path": "/v1/completions", "body": first}


def test_a_folder_is_searched_for_known_suffixes(tmp_path):
    for name in ("b/a.regex", "README.md", ".git/x.regex"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("a")
    assert [subject.file for subject in read([str(tmp_path)])] == [str(tmp_path / "b" / "a.regex")]


def test_a_model_is_imported_without_spoiling_the_output(tmp_path, capsys):
    (tmp_path / "shop_models.py").write_text("import pydantic\nprint('hi')\nclass Order(pydantic.BaseModel):\n  n: int")
    assert read([f"{tmp_path}/shop_models.py:Order"])[0].constraint["required"] == ["n"]
    assert capsys.readouterr().out == ""
    with pytest.raises(UsageError, match="has no attribute 'Ordr'"):
        read([f"{tmp_path}/shop_models.py:Ordr"])


BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", " \n", "is empty"),
        ("a.json", '{\n"type": }', r"a.json:2:9: not JSON"),
        ("a.txt", '{"type": "string",}', "not JSON"),
        ("a.json", '{"maximum": NaN}', "not a JSON value"),
        ("a.json", "[" * 100_000, "limit of 100 levels"),
        ("a.json", '{"name": "my-package"}', "neither a request body nor a JSON Schema"),
        ("a.json", "3", "expected a JSON Schema"),
        ("a.yaml", "a: [", "not YAML"),
        ("a.yaml", "a: !!python/name:os.system", "not YAML"),
        ("a.yaml", "&a [*a]", "limit of 100 levels"),
        ("a.yaml", BOMB, "limit of 500,000 values"),
        ("a.txt", "some\nprose", "cannot tell"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files_are_refused_with_the_cause(tmp_path, name, text, message):
    with pytest.raises(UsageError, match=message):
        load(tmp_path, name, text)
