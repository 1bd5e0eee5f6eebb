import json
import shlex

import pytest

from guidecheck.errors import UsageError
from guidecheck.trial import inputs, openapi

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
        ("a.regex", " \n [a-z]\\ \n\t\n", "regex", " [a-z]\\ "),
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
        ("a.txt", "Is this all (or not)?", "cannot tell"),
        ("a.txt", "['yes', 'no']", "cannot tell"),
        ("a.log", "[12:00:01] [INFO]", "cannot tell"),
        ("a.sh", "curl $URL/v1/completions -d @body.json", "cannot tell"),
        ("a.log", 'INFO got {"prompt": "hi", "guided_json": {"ty', "a.log:1: cannot read"),
        ("a.log", "INFO params: GuidedDecodingParams(json=None, regex='a+')", "printed parameters"),
        ("a.regex", "[a-z]+ \n", "ends in white space"),
        ("a.regex", "a\\\\\t\n", "ends in white space"),
        ("a.json", json.dumps({**TOOL, "type": "Function"}), "a tool of type 'Function'"),
        ("a.json", json.dumps({"tools": [TOOL, {"type": "web_search"}]}), "a tool of type 'web_search'"),
        ("a.json", '{"type": "function", "name": "f", "parameters": {"city": "str"}}', "not a JSON Schema"),
        ("a.json", '{"properties": {"a": {"$ref": "#/$defs/gone"}}}', "refers to #/.defs/gone"),
        ("a.json", '{"properties": {"a": {"$ref": "b.json"}}}', "refers to b.json"),
        ("a.yaml", "format: json\ndb_password: made-up", "neither a request body nor a JSON Schema"),
        ("a.yaml", "type: object\nproperties: {}\napi_key: made-up", "'api_key' may hold a secret"),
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


OBJECT = {"type": "object", "properties": {"n": {"type": "integer"}}}
BODY = {"model": "m", "messages": [{"role": "user", "content": "it's"}], "structured_outputs": {"json": OBJECT}}


@pytest.mark.parametrize(
    "text",
    [
        f"curl http://localhost/v1/chat/completions -d {shlex.quote(json.dumps(BODY))}",
        f"curl localhost/v1/chat/completions \\\n  --data {shlex.quote(json.dumps(BODY, indent=1))}\n",
        f"2026-01-01T00:00:00Z {json.dumps(BODY)}",
        f"INFO start\nINFO sent {BODY!r}\nINFO got {json.dumps({'choices': []})}\n",
        json.dumps({"log": json.dumps(BODY) + "\n", "stream": "stdout"}),
        repr(OBJECT),
    ],
    ids=["curl", "long-curl", "stamped", "log", "docker", "repr"],
)
def test_a_constraint_in_a_command_a_log_or_a_repr(tmp_path, text):
    assert [subject.constraint.value for subject in load(tmp_path, "a.txt", text)] == [OBJECT]


@pytest.mark.parametrize("text", ["yes|no", r"\d{2}:\d{2}", r'\{"a":"[a-z]+"\}', "[A-Z][a-z]+ [A-Z][a-z]+", "['\"]"])
def test_a_regex_is_known_without_its_suffix(tmp_path, text):
    (subject,) = load(tmp_path, "a.txt", text)
    assert (subject.constraint.kind, subject.constraint.value) == ("regex", text)


def test_a_request_keeps_the_route_that_it_was_sent_to(tmp_path):
    line = {"url": "/v1/messages", "body": json.dumps(BODY)}
    assert load(tmp_path, "a.jsonl", json.dumps(line))[0].request.route == "messages"


def test_a_list_of_tools_may_have_namespaces_and_custom_tools(tmp_path):
    custom = {"type": "custom", "name": "c", "format": {"type": "grammar", "syntax": "regex", "definition": "a+"}}
    space = {"type": "namespace", "name": "n", "tools": [{"type": "function", "name": "f", "parameters": SCHEMA}]}
    for document in ([custom, space], {"tools": [custom, space]}):
        found = load(tmp_path, "a.json", json.dumps(document))
        assert [(it.constraint.kind, it.constraint.value) for it in found] == [("regex", "a+"), ("json", SCHEMA)]


@pytest.mark.parametrize("torn", ['{"prompt": "h', '{"prompt":', '{"a": [1,', 'ex": "a"}', '{"maximum": NaN}'])
def test_the_lines_after_a_torn_one_are_read(tmp_path, torn):
    (tmp_path / "a.jsonl").write_text("\n".join([json.dumps(SCHEMA), torn, json.dumps(OBJECT), json.dumps(BODY)]))
    given = inputs.read([str(tmp_path / "a.jsonl")])
    assert [subject.place for subject in given.subjects] == [":1", ":3", ":4"]
    assert ["a.jsonl:2:" in error.cause for error in given.unread] == [True]


def test_the_parts_of_a_broken_document_are_not_taken_for_schemas(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"anyOf": [SCHEMA, OBJECT]}, indent=2).replace(":", "", 1))
    given = inputs.read([str(tmp_path / "a.json")])
    assert (given.subjects, len(given.unread)) == ([], 1)


def beside_a_schema(tmp_path, name, content):
    (tmp_path / "order.json").write_text(json.dumps(SCHEMA))
    (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
    given = inputs.read([str(tmp_path)])
    return [it for it in given.subjects if not it.file.endswith("order.json")], given.unread, given.skipped


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("log.yaml", "format: json"),
        ("db.yaml", "type: postgres\nhost: db\npassword: made-up"),
        ("form.yaml", "required: true\nlabel: Name\npattern: '*.log'"),
        ("service.yaml", "name: app\nparameters: {type: pd-ssd, zone: a}"),
        ("spring.yaml", "name: app\nproperties: {db: {type: mysql, user: me}}"),
        ("lint.yaml", "tools: [{name: ruff, version: 1}]"),
        ("job.yaml", "input: data.csv\noutput: out.csv"),
        ("empty.yaml", "# nothing yet"),
        ("package.json", {"type": "module"}),
        ("tsconfig.base.json", '{/* strict */ "a": 1,}'),
        ("deps.json", {"dependencies": {"zod": "^3"}}),
        ("renovate.json", {"$schema": "https://example.com/renovate.json"}),
        ("rows.json", [{"id": 1, "type": "cat"}, {"id": 2, "items": [1]}]),
        ("sizes.json", [1, 2]),
        ("api_keys.json", ["made-up-1", "made-up-2"]),
    ],
    ids=lambda value: str(value)[:14],
)
def test_other_files_in_a_folder_are_counted_and_never_tried(tmp_path, name, content):
    assert beside_a_schema(tmp_path, name, content) == ([], [], [str(tmp_path / name)])


@pytest.mark.parametrize(
    "content",
    [
        {"agents": {"triage": {"output": OBJECT}}},
        {"llm": {"response_format": {"type": "json_object"}}},
        {"item": [{"raw": json.dumps(BODY)}]},
        {"messages": [], "format": OBJECT},
        {"prompt": "hi", "regex": "a+"},
        {"type": "JSON_SCHEMA", "json_schema": {"schema": OBJECT}},
        {"type": "string", "maxlength": 3, "minlength": 1},
    ],
)
def test_a_file_that_may_hold_a_constraint_is_never_skipped(tmp_path, content):
    subjects, (error,), skipped = beside_a_schema(tmp_path, "other.json", content)
    assert (subjects, "other.json" in error.cause, skipped) == ([], True, [])


@pytest.mark.parametrize(
    "content", [{**OBJECT, "name": "n", "version": 2, "messages": {}}, {"type": "int"}, ["a", "b"]]
)
def test_an_untidy_schema_or_a_choice_in_a_folder_is_tried(tmp_path, content):
    assert beside_a_schema(tmp_path, "other.json", content)[0][0].constraint.value == content


def test_settings_beside_a_constraint_are_not_sent(tmp_path):
    secrets = {"api_key": "made-up", "extra_headers": {"Authorization": "made-up"}, "db": "db://me:made-up@host"}
    settings = {"response_format": {"type": "json_object"}, "temperature": 0.5, "pin": "made-up"}
    whole, part = load(tmp_path, "a.json", json.dumps([{**BODY, **secrets}, {**settings, **secrets}]))
    assert whole.request.body == BODY
    assert set(part.request.body) == {"response_format", "temperature", "messages"}


def body(schema, media="application/json"):
    return {"content": {media: {"schema": schema, "example": {"$ref": "data"}}}}


def posting(**operation):
    return {"paths": {"/a": {"post": operation}}}


@pytest.mark.parametrize(
    "document",
    [
        posting(requestBody=body(OBJECT, "Application/JSON; charset=utf-8")),
        posting(responses={"default": body(OBJECT, "application/problem+json")}),
        posting(responses={"200": body(OBJECT, "*/*"), "400": body(SCHEMA, "text/plain")}),
        posting(responses={"200": {"$ref": "#/components/responses/links"}})
        | {"components": {"responses": {"links": body(OBJECT)}}},
        posting(callbacks={"done": {"{$url}": {"post": {"requestBody": body(OBJECT)}}}}),
        {"webhooks": {"new": {"post": {"requestBody": body(OBJECT)}}}},
        {"swagger": "2.0"} | posting(parameters=[{"in": "body", "name": "b", "schema": OBJECT}]),
        {"swagger": "2.0", "responses": {"Fine": {"schema": OBJECT}}},
    ],
)
def test_each_json_body_of_an_openapi_document_is_found(tmp_path, document):
    document = document if "swagger" in document else {"openapi": "3.1.0", **document}
    assert [it.constraint.value for it in load(tmp_path, "a.json", json.dumps(document))] == [OBJECT]


def test_an_openapi_reference_may_point_anywhere_in_its_own_file(tmp_path):
    refs = {"a": "#/components/parameters/p/schema", "b": "#/components/schemas/A%20B/properties/n"}
    schemas = {"C": {"properties": {key: {"$ref": ref} for key, ref in refs.items()}}, "A B": OBJECT}
    document = {"openapi": "3.0.3", "components": {"schemas": schemas, "parameters": {"p": {"schema": SCHEMA}}}}
    first, _ = load(tmp_path, "a.json", json.dumps(document))
    texts = ('{"a": "no", "b": 1}', '{"a": "yes"}', '{"b": "1"}')
    assert ([first.constraint.judge(text).valid for text in texts], first.nullable) == ([True, False, False], True)
    with pytest.raises(UsageError, match="request of POST /a refers to bodies"):
        load(tmp_path, "a.json", json.dumps(document | posting(requestBody={"$ref": "bodies.yaml#/A"})))


def test_each_schema_in_a_file_of_definitions_is_tried(tmp_path):
    found = load(tmp_path, "a.json", json.dumps({"$defs": {"A": SCHEMA, "B": {"items": {"$ref": "#/$defs/A"}}}}))
    assert [it.constraint.judge('["yes"]').valid for it in found] == [False, False]


def test_linked_schemas_that_multiply_are_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr(openapi, "MAX_TOTAL", 50_000)
    ring = {f"S{n}": {"items": {"$ref": f"#/components/schemas/S{(n + 1) % 40}"}} for n in range(40)}
    (tmp_path / "a.json").write_text(json.dumps({"openapi": "3.1.0", "components": {"schemas": ring}}))
    given = inputs.read([str(tmp_path / "a.json")])
    assert (given.subjects, ["a.json: its schemas" in error.cause for error in given.unread]) == ([], [True])
