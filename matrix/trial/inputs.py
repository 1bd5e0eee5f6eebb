"""Reading the constraints that a user names: files, folders and an application's modules."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..constraints import Constraint, Kind, grammar_kind
from ..errors import UsageError, nearest
from ..judges import MAX_CONSTRAINT
from ..util.documents import json_values, yaml_values
from ..util.files import inside
from ..util.text import read_text, strip_colour
from .application import subjects_of
from .documents import Found, NoConstraint, subjects_in
from .subject import Subject

_SUFFIXES = {
    ".json": "json", ".jsonl": "json", ".ndjson": "json", ".yaml": "yaml", ".yml": "yaml",
    ".regex": "regex", ".re": "regex", ".lark": "lark", ".gbnf": "gbnf", ".ebnf": "grammar",
}  # fmt: skip
FORMS = ("json", "yaml", "regex", "lark", "gbnf")
FIXED_SUFFIX = ".fixed.json"
"""Of the files that ``--fix`` writes. They are read only from a folder that is named itself."""
_NOT_OURS = ("node_modules", "__pycache__")
_MODEL = re.compile(r"(.+\.py|[^\W\d][\w.]*):([^\W\d][\w.]*)")


class _Skipped(UsageError):
    """The name of a file in a folder that holds no constraint."""


@dataclass(frozen=True)
class Inputs:
    """What was given: the subjects to try, and why the rest could not be read."""

    subjects: list[Subject]
    unread: list[UsageError]
    """Each may hold a constraint, so a run with any does not pass."""
    skipped: list[str]
    """The files in folders that hold no constraint."""


def read(names: Sequence[str], form: str | None = None, python: str | None = None) -> Inputs:
    """Every constraint in the named files, folders, modules and ``module:Model``s.

    ``form`` overrides a file's suffix, and ``python`` is the interpreter that imports modules.
    """
    if form is not None and form not in FORMS:
        raise UsageError(f"unknown --as {form!r}", nearest(form, FORMS))
    return sort_out(found for name in dict.fromkeys(names) for found in find(name, form, python))


def find(name: str, form: str | None = None, python: str | None = None) -> Found:
    """What one name holds, for ``sort_out``."""
    return _or_error(_named(name, form, python))


def sort_out(given: Iterable[Subject | UsageError]) -> Inputs:
    """The subjects that can be tried, each under a name of its own, and the errors."""
    subjects: dict[tuple[str, str], Subject] = {}
    unread: list[UsageError] = []
    skipped: list[str] = []
    for found in given:
        if isinstance(found, _Skipped):
            skipped.append(found.cause)
        elif isinstance(found, UsageError):
            unread.append(found)
        elif found.constraint and len(json.dumps(found.constraint.value)) > MAX_CONSTRAINT:
            unread.append(
                UsageError(f"{found.name}: the constraint is over the limit of {MAX_CONSTRAINT:,} characters")
            )
        else:
            subjects[found.name, repr(found.constraint)] = found
    return Inputs(_named_apart(subjects.values()), unread, list(dict.fromkeys(skipped)))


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


def _named(name: str, form: str | None, python: str | None) -> Found:
    path = Path(name)
    if os.path.isdir(path):
        yield from _folder(path, form, python)
    elif not os.path.exists(path) and (model := _MODEL.fullmatch(name)):
        yield from subjects_of(model[1], model[2], python)
    elif (path.suffix == ".py" and not form) if os.path.exists(path) else _is_module(name):
        yield from list(subjects_of(name, "", python)) or [UsageError(f"{name} defines no model and no list of tools")]
    else:
        yield from _file(path, form)


def _is_module(name: str) -> bool:
    return all(map(str.isidentifier, name.split("."))) and Path(name).suffix.lower() not in (*_SUFFIXES, ".py", ".txt")


def _is_ours(folder: Path) -> bool:
    """Whether a folder is the application's own, and not that of its tools or its packages."""
    return folder.name[0] != "." and folder.name not in _NOT_OURS and not (folder / "pyvenv.cfg").exists()


def _folder(folder: Path, form: str | None, python: str | None) -> Found:
    paths: list[Path] = []
    closed: list[OSError] = []
    has_code = False
    for parent, folders, files in os.walk(folder, onerror=closed.append):
        folders[:] = [name for name in folders if _is_ours(Path(parent, name))]
        paths += [Path(parent, name) for name in folders if Path(parent, name).is_symlink()]
        paths += [Path(parent, name) for name in files if name[0] != "." and Path(name).suffix.lower() in _SUFFIXES]
        has_code = has_code or any(name.endswith(".py") for name in files)
    found = [UsageError(f"cannot read {error.filename}: {error.strerror}") for error in closed]
    members = [*found, *(_or_error(subjects_of(str(folder), "", python)) if has_code and not form else ())]
    for path in sorted(path for path in paths if not path.name.endswith(FIXED_SUFFIX) or folder == path.parent):
        own = list(_or_error(_member(folder, path, form)))
        if own and all(isinstance(each, NoConstraint) for each in own):
            members.append(_Skipped(str(path)))
        else:
            members += own
    if all(isinstance(each, _Skipped) for each in members):
        raise UsageError(f"{folder} holds no constraint", f"In a folder, files end in {', '.join(_SUFFIXES)} or .py.")
    yield from members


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
    if "\n" in text.strip():
        raise UsageError(f"cannot tell what kind of constraint {path} holds", f"Say --as {'|'.join(FORMS)}.")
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
