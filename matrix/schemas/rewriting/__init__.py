"""Other ways to write a JSON Schema, which a backend may enforce where it fails on the original.

A rewrite accepts nothing that the original rejects. It narrows in two ways only: by stating a type that the schema's
keywords describe, and by applying those that an old draft ignores beside ``$ref``.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from jsonschema import Draft4Validator

from ... import judges
from ...constraints.spelling import COMPACT
from ...judges.schemas import SchemaJudge
from .. import plan
from .keywords import Cannot
from .references import Document, Inliner
from .rewriter import Level, Rewriter


@dataclass(frozen=True)
class Rewrite:
    """A new schema, what was done to get it, and which valid values it no longer takes."""

    schema: Any
    steps: tuple[str, ...]
    narrows: tuple[str, ...]


def unchecked(schema: Any) -> Iterator[Rewrite]:
    """The rewrites that the rules give, the smallest change first."""
    if not isinstance(schema, dict) or judges.unreadable("json", schema):
        return
    draft = SchemaJudge(json.dumps(schema)).draft
    seen = [schema]
    try:
        document = Document(schema, draft)
        for level in list(Level)[: 1 if draft is Draft4Validator else None]:
            rewriter = Rewriter(document, level)
            found = rewriter.whole()
            steps = (*document.steps, *rewriter.steps)
            if steps and isinstance(found, dict) and found not in seen:
                seen.append(found)
                narrows = (step.narrows for step in steps if step.narrows)
                yield Rewrite(found, tuple(dict.fromkeys(step.text for step in steps)), tuple(dict.fromkeys(narrows)))
    except (Cannot, RecursionError):
        return


def inlined(schema: Any) -> Iterator[Rewrite]:
    """The schema with each argument's definition in place of its ``$ref``, for a parser that follows none."""
    if not isinstance(schema, dict) or judges.unreadable("json", schema):
        return
    try:
        inliner = Inliner(Document(schema, SchemaJudge(json.dumps(schema)).draft))
        found = inliner.whole()
    except (Cannot, RecursionError):
        return
    if inliner.steps and _agrees(schema, found):
        steps = (*inliner.document.steps, *inliner.steps)
        narrows = (step.narrows for step in steps if step.narrows)
        yield Rewrite(found, tuple(dict.fromkeys(step.text for step in steps)), tuple(dict.fromkeys(narrows)))


def _agrees(old: Any, new: Any) -> bool:
    """Whether the judges bear a rewrite out, on the valid strings and near misses of both schemas."""
    before, after = (plan.make("json", schema, 2, nullable=True) for schema in (old, new))

    def judged(schema: Any, examples: list[plan.Example]) -> set[bool | None]:
        return {judges.verdict("json", schema, COMPACT.spell(each.value)).valid for each in examples}

    widens = True in judged(new, before.invalid) or False in judged(old, after.valid)
    loses = False in judged(new, before.valid)
    return bool(after.valid) and not (widens or loses)


def rewrites(schema: Any) -> Iterator[Rewrite]:
    """The rewrites that the judges bear out, the smallest change first."""
    return (each for each in unchecked(schema) if _agrees(schema, each.schema))
