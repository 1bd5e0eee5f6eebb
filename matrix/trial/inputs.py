"""Reading the constraints that a user names: files, folders and Pydantic models."""

import contextlib
import importlib
import json
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

from ..errors import UsageError, nearest
from ..judges import KINDS, MAX_CONSTRAINT
from ..util.documents import json_values, yaml_values
from ..util.text import read_text
from .bodies import constraint_of, grammar_kind, tool_schemas

__all__ = ["FORMS", "Subject", "constraint_of", "read"]

_SUFFIXES = {
    ".json": "json", ".jsonl": "json", ".ndjson": "json", ".yaml": "yaml", ".yml": "yaml",
    ".regex": "regex", ".re": "regex", ".lark": "lark", ".gbnf": "gbnf", ".ebnf": "grammar",
}  # fmt: skip
FORMS = ("json", "yaml", "regex", "lark", "gbnf")
_MODEL = re.compile(r"(.+\.py|[^\W\d][\w.]*):([^\W\d][\w.]*)")
_PATHS = {"messages": "/v1/chat/completions", "prompt": "/v1/completions", "input": "/v1/responses"}
_WRAPPERS = ("json_schema", "function", "schema", "parameters", "input_schema")
_KEYWORDS = {
    "$ref", "$dynamicRef", "additionalProperties", "allOf", "anyOf", "const", "contains", "dependencies",
    "dependentRequired", "dependentSchemas", "enum", "exclusiveMaximum", "exclusiveMinimum", "format", "if", "items",
    "maxItems", "maxLength", "maxProperties", "maximum", "minItems", "minLength", "minProperties", "minimum",
    "multipleOf", "not", "oneOf", "pattern", "patternProperties", "prefixItems", "properties", "propertyNames",
    "required", "type", "unevaluatedItems", "unevaluatedProperties", "uniqueItems",
}  # fmt: skip
_NOTES = {"$comment", "$id", "$schema", "description", "title"}


@dataclass(frozen=True)
class Subject:
    """One constraint to try. ``kind`` is None for a request that has none."""

    file: str
    kind: str | None
    constraint: Any = None
    place: str = ""
    """Where in the file it is, if the file holds several."""
    field: str | None = None
    request: dict[str, Any] | None = None

    @property
    def name(self) -> str:
        """Such as ``requests.jsonl:3``."""
        return self.file + self.place

    def case(self, **strings: Sequence[Any]) -> dict[str, Any]:
        """The subject as a ``Lab`` case, with the given ``valid`` and ``invalid`` strings."""
        replayed = {"request": self.request} if self.request else {}
        return {"kind": self.kind, "constraint": self.constraint, "valid": [], "invalid": [], **replayed, **strings}


def read(names: Sequence[str], form: str | None = None) -> list[Subject]:
    """Every constraint in the named files, folders and ``module:Model``s. ``form`` overrides a file's suffix."""
    if form is not None and form not in FORMS:
        raise UsageError(f"unknown --as {form!r}", nearest(form, FORMS))
    subjects: list[Subject] = []
    for name in dict.fromkeys(names):
        path = Path(name)
        if not path.exists() and (model := _MODEL.fullmatch(name)):
            subjects.append(Subject(name, "json", _model_schema(model[1], model[2])))
            continue
        for file in _files(path) if path.is_dir() else [path]:
            subjects += _file(file, form)
    for subject in subjects:
        if len(json.dumps(subject.constraint)) > MAX_CONSTRAINT:
            raise UsageError(f"{subject.name}: the constraint is over the limit of {MAX_CONSTRAINT:,} characters")
    return list({subject.name: subject for subject in subjects}.values())


def _files(folder: Path) -> list[Path]:
    files = [
        file
        for file in sorted(folder.rglob("*"))
        if file.suffix.lower() in _SUFFIXES
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
    ]
    if not files:
        raise UsageError(f"{folder} holds no constraint", f"In a folder, files end in {', '.join(_SUFFIXES)}.")
    return files


def _guess(text: str, path: Path) -> str:
    if re.match(r'\s*(?:\[\s*)?\{\s*["}]|\s*\[\s*"[^"]*"\s*,', text):
        return "json"
    if grammar_kind(text) == "gbnf" or re.search(r"^[ \t]*[?!]?start[ \t]*:", text, re.MULTILINE):
        return "grammar"
    if "\n" in text.strip() or path.suffix == ".py":
        hint = f"Name a model, as in {path}:Order." if path.suffix == ".py" else f"Say --as {'|'.join(FORMS)}."
        raise UsageError(f"cannot tell what kind of constraint {path} holds", hint)
    return "regex"


def _file(path: Path, form: str | None) -> list[Subject]:
    name, text = str(path), read_text(path)
    if not text.strip():
        raise UsageError(f"{name} is empty")
    form = form or _SUFFIXES.get(path.suffix.lower()) or _guess(text, path)
    if form == "regex":
        return [Subject(name, form, text.strip("\n"))]
    if form not in ("json", "yaml"):
        return [Subject(name, grammar_kind(text) if form == "grammar" else form, text)]
    values = list((json_values if form == "json" else yaml_values)(text, name))
    subjects = [found for line, value in values for found in _value(name, f":{line}" * (len(values) > 1), value)]
    if not subjects:
        raise UsageError(f"{name} holds no constraint")
    return subjects


def _value(file: str, place: str, value: Any) -> Iterator[Subject]:
    if isinstance(value, list) and value and all(isinstance(choice, str) for choice in value):
        yield Subject(file, "choice", value, place)
    elif isinstance(value, list) and all(isinstance(inner, dict) for inner in value):
        for number, inner in enumerate(value):
            yield from _value(file, f"{place}[{number}]", inner)
    elif not isinstance(value, dict):
        raise UsageError(f"{file}{place}: expected a JSON Schema, a request body or a list of choices")
    elif isinstance(value.get("body"), dict):  # a line of a batch file
        yield from _request(file, place, value["body"])
    elif value.keys() & {*_PATHS, "extra_body", "tools"} or constraint_of(value):
        yield from _request(file, place, value)
    elif value.get("kind") in KINDS and "constraint" in value:
        yield Subject(file, value["kind"], value["constraint"], place)
    else:
        yield Subject(file, "json", _schema(f"{file}{place}", value), place)


def _schema(where: str, value: dict[str, Any]) -> dict[str, Any]:
    """The schema itself, out of any wrapper. Read as a schema, a wrapper would allow everything, and so pass."""
    if value.get("type") in ("function", "json_schema") or not value.keys() & _KEYWORDS:
        for key in _WRAPPERS:
            if isinstance(value.get(key), dict):
                return _schema(where, value[key])
        if not value.keys() <= _NOTES:
            raise UsageError(f"{where} is neither a request body nor a JSON Schema: it has no keyword that constrains")
    return value


def _request(file: str, place: str, body: dict[str, Any]) -> Iterator[Subject]:
    if isinstance(body.get("extra_body"), dict):  # the OpenAI client's arguments, which it merges before sending
        body = {key: value for key, value in {**body, **body["extra_body"]}.items() if key != "extra_body"}
    if not body.keys() & _PATHS.keys():
        body = {"messages": [{"role": "user", "content": "Answer."}], **body}
    path = next(path for key, path in _PATHS.items() if key in body)
    if body.get("tool_choice") == "required" and (tools := tool_schemas(body)):
        for name, schema in tools.items():
            yield Subject(file, "json", schema, f"{place} (parameters of {name})")
    elif found := constraint_of(body):
        yield Subject(file, found[0], found[1], place, found[2], {"path": path, "body": body})
    else:
        yield Subject(file, None, place=place)


def _model_schema(module: str, attribute: str) -> Any:
    """Import the user's code, as ``python -m`` would from here, and ask the model for its schema."""
    name = f"{module}:{attribute}"
    folder = str(Path(module).parent.absolute() if module.endswith(".py") else Path.cwd())
    sys.path.insert(0, folder)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            loaded = importlib.import_module(Path(module).stem if module.endswith(".py") else module)
            if module.endswith(".py") and not Path(module).samefile(loaded.__file__ or ""):
                raise ImportError(f"another module named {loaded.__name__} is already loaded")
            model = reduce(getattr, attribute.split("."), loaded)
            if not hasattr(model, "model_json_schema") and hasattr(model, "__fields__"):  # Pydantic 1
                schema = getattr(model, "schema")()  # noqa: B009
            else:
                schema = importlib.import_module("pydantic").TypeAdapter(model).json_schema()
            return json.loads(json.dumps(schema))
    except (Exception, SystemExit) as error:
        hint = "The module is imported by guidecheck's Python. From another one, save model_json_schema() to a file."
        cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        raise UsageError(f"cannot load {name}: {cause}", hint if isinstance(error, ImportError) else None) from None
    finally:
        sys.path.remove(folder)
