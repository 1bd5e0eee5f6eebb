"""The tasks that are made of the texts, and what counts as a right answer."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import jsonschema

from .texts import KINDS, Kind

HARD = ("listed alphabetically", "listed backwards", "not named")
EASY = ("listed in order", "schema shown")
UNDECLARED = "one undeclared"


class Task(NamedTuple):
    """`form` says how the prompt gives the fields."""

    id: str
    form: str
    prompt: str
    schema: dict[str, Any]
    answer: dict[str, Any]


class Score(NamedTuple):
    """What an output came to."""

    valid: bool = False
    right: bool = False
    invented: bool = False
    """It has a key that neither the schema nor the prompt names."""


def _schema(kind: Kind) -> dict[str, Any]:
    """Return a kind's schema as Pydantic writes one, less the titles."""
    properties = {
        name.rstrip("?"): {"anyOf": [own, {"type": "null"}], "default": None} if name.endswith("?") else own
        for name, own in kind.fields.items()
    }
    return {"type": "object", "properties": properties, "required": [name for name in kind.fields if name[-1] != "?"]}


def _listed(names: list[str]) -> str:
    return f" Use the keys {', '.join(names)}."


def tasks() -> Iterator[Task]:
    """Yield every text in every form."""
    for kind in KINDS:
        schema = _schema(kind)
        names = list(schema["properties"])
        hints = (_listed(sorted(names)), _listed(names[::-1]), "", _listed(names))
        forms = dict(zip((*HARD, *EASY), (*hints, f" Follow this JSON Schema: {json.dumps(schema)}"), strict=True))
        for number, text in enumerate(kind.texts, 1):
            answer = {name: value for name, value in zip(names, text.values, strict=True) if value is not None}
            asked = [(form, hint, answer) for form, hint in forms.items()]
            if text.undeclared:
                asked.append((UNDECLARED, _listed([*names, text.undeclared[0]]), answer | dict([text.undeclared])))
            for form, hint, wanted in asked:
                prompt = f"{text.text}\n\nExtract the {kind.noun} as one JSON object.{hint}\nReply with JSON only."
                yield Task(f"{kind.noun} {number}, {form}", form, prompt, schema, wanted)


def _plain(value: Any) -> Any:
    """Letter case and outer blanks make no difference, and `true` is not 1."""
    if isinstance(value, list):
        return list(map(_plain, value))
    return value.strip().casefold() if isinstance(value, str) else (isinstance(value, bool), value)


def score(task: Task, output: str | None) -> Score:
    """Judge an output, which is None if it did not finish. A code fence is forgiven, and null is as good as absent."""
    try:
        value = json.loads(re.sub(r"^```(json)?|```$", "", (output or "").strip()))
    except ValueError:
        return Score()
    if not isinstance(value, dict):
        return Score()
    valid = jsonschema.Draft202012Validator(task.schema).is_valid(value)
    invented = not value.keys() <= {*task.schema["properties"], *task.answer}
    given = {name: _plain(each) for name, each in value.items() if each is not None}
    matches = given == {name: _plain(each) for name, each in task.answer.items()}
    return Score(valid, valid and matches and not invented, invented)
