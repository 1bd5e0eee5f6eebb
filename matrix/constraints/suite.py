"""Outside test data as cases: a checkout of the JSON Schema Test Suite, or schemas with instances in JSON lines."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import UsageError
from ..util.documents import json_values
from ..util.text import read_text
from .case import Case
from .constraint import Constraint, Kind
from .corpus import spellings

DRAFT = "draft2020-12"
MAX_BYTES = 256 << 20
_REMOTE_SERVER = "localhost:1234"
"""Where the suite expects its remote documents to be served. vLLM has no way to be given them."""
_SHAPE = 'Each entry is {"id": ..., "schema": ..., "tests": [{"data": ..., "valid": true}]}.'


def load(path: Path) -> list[Case]:
    """The cases in ``path``, less boolean schemas and those that name the remote server.

    Every instance is tried in each ordinary spelling. A case's feature is the part of its id before the slash.
    """
    cases: dict[str, Case] = {}
    for where, name, group in _checkout(path) if path.is_dir() else _lines(path):
        _check(where, group)
        if isinstance(group["schema"], bool) or _REMOTE_SERVER in json.dumps(group["schema"]):
            continue
        if name in cases:
            raise UsageError(f"{where}: the id {name!r} is used twice")
        tests = [(test["valid"], spellings(json.dumps(test["data"], ensure_ascii=False))) for test in group["tests"]]
        cases[name] = Case(
            Constraint(Kind.JSON, group["schema"]),
            valid=[texts for valid, texts in tests if valid],
            invalid=[text for valid, texts in tests if not valid for text in texts],
            id=name,
            feature=name.partition("/")[0] if "/" in name else "schema",
        )
    if not cases:
        raise UsageError(f"{path} holds no schema to run")
    return list(cases.values())


def _checkout(path: Path) -> Iterator[tuple[str, str, Any]]:
    folder = next((inner for inner in (path / "tests" / DRAFT, path / DRAFT) if inner.is_dir()), path)
    if folder.resolve().name != DRAFT:
        raise UsageError(f"{path} has no tests/{DRAFT} folder", "Give a checkout of the JSON Schema Test Suite.")
    for file in sorted(folder.glob("*.json")):
        for line, groups in json_values(read_text(file), str(file)):
            if not isinstance(groups, list):
                raise UsageError(f"{file}:{line}: expected a list of schemas with their tests")
            for number, group in enumerate(groups):
                yield f"{file}: entry {number}", f"{file.stem}/{number}", group


def _lines(path: Path) -> Iterator[tuple[str, str, Any]]:
    for line, group in json_values(read_text(path, MAX_BYTES), str(path)):
        name = group.get("id", f"line-{line}") if isinstance(group, dict) else ""
        yield f"{path}:{line}", str(name), group


def _check(where: str, group: Any) -> None:
    if not isinstance(group, dict) or not isinstance(group.get("schema"), dict | bool):
        raise UsageError(f"{where}: there is no schema", _SHAPE)
    tests = group.get("tests")
    if not isinstance(tests, list) or not tests:
        raise UsageError(f"{where}: there are no tests", _SHAPE)
    if not all(isinstance(test, dict) and "data" in test and isinstance(test.get("valid"), bool) for test in tests):
        raise UsageError(f"{where}: a test lacks data, or valid is not true or false", _SHAPE)
