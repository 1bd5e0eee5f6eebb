"""The cases to measure."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import grammars

DEFAULT = Path(__file__).with_name("corpus.jsonl")
GRAMMARS = Path("grammars")
KINDS = ("schema", "regex", "grammar", "choice", "tag")


@dataclass(frozen=True)
class Case:
    """A constraint, with texts that must pass and texts that must not."""

    id: str
    kind: str
    source: str
    texts: tuple[tuple[str, bool], ...]
    for_peers: str = ""
    """The same grammar, respelt for engines that lack some of its notation."""


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _case(row: Any, name: str) -> Case:
    try:
        kind = next(kind for kind in KINDS if kind in row)
        spell = _as_json if kind == "schema" else str
        texts = tuple((spell(test["data"]), bool(test["valid"])) for test in row.get("tests", ()))
        texts += ((row["text"], True),) if "text" in row else ()
    except (StopIteration, KeyError, TypeError, AttributeError):
        raise ValueError(f"{name}: expected one of {', '.join(KINDS)}, and tests with `data` and `valid`") from None
    source = str(row[kind]) if kind in ("regex", "grammar") else _as_json(row[kind])
    return Case(str(row.get("id", name)), kind, source, texts, str(row.get("for_peers", "")))


def load(path: Path) -> list[Case]:
    """Read a JSON-lines file or a MaskBench folder of JSON files, or make the cases of GRAMMARS."""
    if path == GRAMMARS:
        return [_case(row, path.name) for row in grammars.rows()]
    if path.is_dir():
        documents = {file.stem: file.read_text(encoding="utf-8") for file in sorted(path.glob("*.json"))}
    else:
        lines = path.read_text(encoding="utf-8").split("\n")
        documents = {f"{path.name}:{number}": line for number, line in enumerate(lines, 1) if line.strip()}
    cases = []
    for name, text in documents.items():
        try:
            cases.append(_case(json.loads(text), name))
        except json.JSONDecodeError as error:
            raise ValueError(f"{name}: {error}") from None
    if not cases:
        raise ValueError(f"{path} holds no cases")
    return cases


def labelled(paths: list[Path]) -> dict[str, list[Case]]:
    """Load each corpus under its stem, or under its whole name if they would be confused."""
    stems = [path.stem for path in paths]
    corpora = {path.stem if stems.count(path.stem) == 1 else path.name: load(path) for path in paths}
    if len(corpora) < len(paths):
        raise ValueError("two corpora have the same name, so their figures could not be told apart")
    return corpora
