import json

import pytest

from guidecheck.errors import UsageError
from guidecheck.trial import inputs

SCHEMA = {"type": "string", "enum": ["no", "é"]}
TOOL = {"type": "function", "function": {"name": "f", "parameters": SCHEMA}}


def read(names):
    given = inputs.read(names)
    subjects, unread = given.subjects, given.unread
    for error in unread:
        raise error
    return subjects


def load(tmp_path, name, text, encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return read([str(tmp_path / name)])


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
    assert (subject.constraint.kind, subject.constraint.value) == (kind, constraint)


def test_request_logs(tmp_path):
    first = {"prompt": "hi", "guided_regex": "a", "max_tokens": 3}
    lines = [
        first,
        {"custom_id": "1", "body": {"input": "hi"}},
        {"messages": [], "extra_body": {"guided_choice": ["a"]}},
        {"messages": [], "tools": [TOOL], "tool_choice": "required"},
    ]
    subjects = load(tmp_path, "log.jsonl", "\n\n".join(map(json.dumps, lines)))
    assert [(subject.place, subject.constraint and subject.constraint.kind) for subject in subjects] == [
        (":1", "regex"), (":3", None), (":5", "choice"), (":7", "tools"),
    ]  # fmt: skip
    assert (subjects[0].request.route.path, subjects[0].request.body) == ("/v1/completions", first)


def test_a_folder_is_searched_for_known_suffixes(tmp_path):
    for name in ("b/a.regex", "README.md", ".git/x.regex"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("a")
    assert [subject.file for subject in read([str(tmp_path)])] == [str(tmp_path / "b" / "a.regex")]


def test_a_model_is_imported_without_spoiling_the_output(tmp_path, capsys):
    (tmp_path / "shop_models.py").write_text("import pydantic\nprint('hi')\nclass Order(pydantic.BaseModel):\n  n: int")
    assert read([f"{tmp_path}/shop_models.py:Order"])[0].constraint.value["required"] == ["n"]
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


NO_PARAMETERS = {"type": "object", "properties": {}}
MCP = {"tools": [{"name": "f", "inputSchema": SCHEMA}]}


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ({"tools": [TOOL, {"type": "function", "function": {"name": "g"}}]}, [SCHEMA, NO_PARAMETERS]),
        ([TOOL, {"type": "function", "function": {"name": "g"}}], [SCHEMA, NO_PARAMETERS]),
        ({"tools": [TOOL, {"name": "f", "input_schema": {"type": "object"}}]}, [SCHEMA, {"type": "object"}]),
        (MCP, [SCHEMA]),
        ({"jsonrpc": "2.0", "id": 1, "result": MCP}, [SCHEMA]),
        ({"time": 1, "request": {"prompt": "hi", "guided_json": SCHEMA}}, [SCHEMA]),
        ({"swagger": "2.0", "definitions": {"A": SCHEMA}}, [SCHEMA]),
    ],
)
def test_schemas_inside_other_documents(tmp_path, document, expected):
    subjects = load(tmp_path, "a.json", json.dumps(document))
    assert [subject.constraint.value for subject in subjects] == expected
    assert len({subject.name for subject in subjects}) == len(expected)


def test_each_openapi_schema_stands_alone_with_what_it_refers_to(tmp_path):
    tree = {
        "properties": {
            "kids": {"items": {"$ref": "#/components/schemas/Tree"}},
            "a": {"$ref": "#/components/schemas/A"},
        }
    }
    schemas = {"Tree": tree, "A": SCHEMA, "Unused": {"type": "null"}}
    first, *others = load(tmp_path, "api.yaml", json.dumps({"openapi": "3.1.0", "components": {"schemas": schemas}}))
    assert (first.place, set(first.constraint.value["$defs"]), len(others)) == (" (schema Tree)", {"Tree", "A"}, 2)
    assert [first.constraint.judge(f'{{"kids": [{{"a": "{word}"}}]}}').valid for word in ("no", "yes")] == [True, False]


@pytest.mark.parametrize(("name", "text"), [("a.regex", "\x1b[0m]"), ("a.lark", 'start: "\x1b[0m"')])
def test_escapes_in_a_regex_or_a_grammar_are_part_of_it(tmp_path, name, text):
    assert load(tmp_path, name, text)[0].constraint.value == text


def test_coloured_json_reads_like_plain(tmp_path):
    assert load(tmp_path, "a.txt", '\x1b[1;39m{\x1b[0m"type": "null"}')[0].constraint.value == {"type": "null"}


def test_what_cannot_be_read_is_named_and_spares_the_rest(tmp_path):
    folder, good = tmp_path / "folder", json.dumps(SCHEMA)
    folder.mkdir()
    (tmp_path / "outside.json").write_text(good)
    (folder / "link.json").symlink_to("../outside.json")
    (folder / "linked").symlink_to("..")
    (folder / "gone.json").symlink_to("nothing")
    for name, text in {"bad.json": "{", "good.json": good, "log.jsonl": f"3\n{good}\n{{"}.items():
        (folder / name).write_text(text)
    given = inputs.read([str(folder), str(tmp_path / "missing")])
    subjects, unread = given.subjects, given.unread
    assert [subject.name.removeprefix(f"{folder}/") for subject in subjects] == ["good.json", "log.jsonl:2"]
    names = ["bad.json", "gone.json", "link.json", "linked", "log.jsonl:1", "log.jsonl:3", "missing"]
    assert all(name in error.cause for name, error in zip(names, unread, strict=True))
