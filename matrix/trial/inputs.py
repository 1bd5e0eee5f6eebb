"""Reading the constraints that a user names: files, folders and Pydantic models."""

import contextlib
import importlib
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

from ..constraints import Constraint, Kind, grammar_kind
from ..errors import UsageError, nearest
from ..judges import MAX_CONSTRAINT
from ..util.documents import json_values, yaml_values
from ..util.files import inside
from ..util.text import read_text, strip_colour
from .documents import Found, subjects_in
from .subject import Subject

_SUFFIXES = {
    ".json": "json", ".jsonl": "json", ".ndjson": "json", ".yaml": "yaml", ".yml": "yaml",
    ".regex": "regex", ".re": "regex", ".lark": "lark", ".gbnf": "gbnf", ".ebnf": "grammar",
}  # fmt: skip
FORMS = ("json", "yaml", "regex", "lark", "gbnf")
_MODEL = re.compile(r"(.+\.py|[^\W\d][\w.]*):([^\W\d][\w.]*)")


def read(names: Sequence[str], form: str | None = None) -> tuple[list[Subject], list[UsageError]]:
    """Every constraint in the named files, folders and ``module:Model``s, and why the rest could not be read.

    ``form`` overrides a file's suffix.
    """
    if form is not None and form not in FORMS:
        raise UsageError(f"unknown --as {form!r}", nearest(form, FORMS))
    subjects: dict[tuple[str, str], Subject] = {}
    unread: list[UsageError] = []
    for found in (found for name in dict.fromkeys(names) for found in _or_error(_named(name, form))):
        if isinstance(found, UsageError):
            unread.append(found)
        elif found.constraint and len(json.dumps(found.constraint.value)) > MAX_CONSTRAINT:
            unread.append(
                UsageError(f"{found.name}: the constraint is over the limit of {MAX_CONSTRAINT:,} characters")
            )
        else:
            subjects[found.name, repr(found.constraint)] = found
    return _named_apart(subjects.values()), unread


def _named_apart(subjects: Iterable[Subject]) -> list[Subject]:
    """Two tools may have one name, and neither may hide the other."""
    counts: Counter[str] = Counter()
    apart = []
    for subject in subjects:
        counts[subject.name] += 1
        apart.append(
            subject if counts[subject.name] == 1 else replace(subject, place=f"{subject.place} #{counts[subject.name]}")
        )
    return apart


def _or_error(found: Found) -> Found:
    """What was found, up to and including the error that ended the reading."""
    try:
        yield from found
    except UsageError as error:
        yield error


def _named(name: str, form: str | None) -> Found:
    path = Path(name)
    if not os.path.exists(path) and (model := _MODEL.fullmatch(name)):
        yield Subject(name, Constraint(Kind.JSON, _model_schema(model[1], model[2])))
    elif os.path.isdir(path):
        yield from _folder(path, form)
    else:
        yield from _file(path, form)


def _folder(folder: Path, form: str | None) -> Found:
    paths: list[Path] = []
    closed: list[OSError] = []
    for parent, folders, files in os.walk(folder, onerror=closed.append):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths += [Path(parent, name) for name in folders if Path(parent, name).is_symlink()]
        paths += [Path(parent, name) for name in files if name[0] != "." and Path(name).suffix.lower() in _SUFFIXES]
    yield from (UsageError(f"cannot read {error.filename}: {error.strerror}") for error in closed)
    if not paths and not closed:
        raise UsageError(f"{folder} holds no constraint", f"In a folder, files end in {', '.join(_SUFFIXES)}.")
    for path in sorted(paths):
        yield from _or_error(_member(folder, path, form))


def _member(folder: Path, path: Path, form: str | None) -> Found:
    inside(folder, str(path.relative_to(folder)))
    if path.is_file():
        yield from _file(path, form)
    elif not path.is_dir():  # a linked folder that is inside is read where it really is
        raise UsageError(f"cannot read {path}: it is not a file")


def _guess(text: str, path: Path) -> str:
    if re.match(r'\s*(?:\[\s*)?\{\s*["}]|\s*\[\s*"[^"]*"\s*,', text):
        return "json"
    if grammar_kind(text) == Kind.GBNF or re.search(r"^[ \t]*[?!]?start[ \t]*:", text, re.MULTILINE):
        return "grammar"
    if "\n" in text.strip() or path.suffix == ".py":
        hint = f"Name a model, as in {path}:Order." if path.suffix == ".py" else f"Say --as {'|'.join(FORMS)}."
        raise UsageError(f"cannot tell what kind of constraint {path} holds", hint)
    return "regex"


def _file(path: Path, form: str | None) -> Found:
    name, text = str(path), read_text(path, keep_escapes=True)  # in a regex or a grammar they mean themselves
    if not text.strip():
        raise UsageError(f"{name} is empty")
    form = form or _SUFFIXES.get(path.suffix.lower()) or _guess(strip_colour(text), path)
    if form not in ("json", "yaml"):
        kind = grammar_kind(text) if form == "grammar" else Kind(form)
        yield Subject(name, Constraint(kind, text.strip("\n") if kind == Kind.REGEX else text))
        return
    values: list[tuple[int, Any]] = []
    stopped: list[UsageError] = []
    try:
        for value in (json_values if form == "json" else yaml_values)(strip_colour(text), name):
            values.append(value)
    except UsageError as error:
        stopped.append(error)
    several = len(values) + len(stopped) > 1
    found = [item for line, value in values for item in subjects_in(name, f":{line}" * several, value)]
    yield from [*found, *stopped] or [UsageError(f"{name} holds no constraint")]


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
