"""A guided decoder that enforces a constraint fully or refuses it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .constraint import Constraint
from .for_transformers import TransformersProcessor
from .guide import Guide, Matcher
from .limits import ConstraintError
from .preparing import prepare
from .schema.style import ExtraKeys, KeyOrder
from .serving.offline import GuidedLLM
from .serving.processors import RequestProcessor
from .vocabulary import Vocabulary

__all__ = [
    "Constraint",
    "ConstraintError",
    "Guide",
    "GuidedLLM",
    "Matcher",
    "RequestProcessor",
    "TransformersProcessor",
    "Vocabulary",
    "choice",
    "grammar",
    "json_schema",
    "prepare",
    "regex",
    "structural_tag",
]


def json_schema(
    schema: Any,
    vocabulary: Vocabulary,
    *,
    compact: bool = False,
    key_order: KeyOrder = "auto",
    extra_keys: ExtraKeys = "invited",
) -> Guide:
    """Compile a JSON Schema: a dict, a boolean, JSON text or a Pydantic model.

    The options are those of `Constraint.json_schema`.
    """
    return Guide(
        Constraint.json_schema(schema, compact=compact, key_order=key_order, extra_keys=extra_keys), vocabulary
    )


def regex(pattern: str, vocabulary: Vocabulary) -> Guide:
    """Compile a regex, with the meaning of `re.fullmatch`."""
    return Guide(Constraint.regex(pattern), vocabulary)


def grammar(source: str, vocabulary: Vocabulary) -> Guide:
    """Compile a Lark grammar, or a GBNF one if its first rule has `::=`."""
    return Guide(Constraint.grammar(source), vocabulary)


def choice(options: Iterable[str], vocabulary: Vocabulary) -> Guide:
    """Compile a list of the strings that the output may be."""
    return Guide(Constraint.choice(options), vocabulary)


def structural_tag(
    tag: Any,
    vocabulary: Vocabulary,
    *,
    compact: bool = False,
    key_order: KeyOrder = "auto",
    extra_keys: ExtraKeys = "invited",
) -> Guide:
    """Compile a structural tag in either of vLLM's forms: a dict, JSON text or one of xgrammar's models."""
    return Guide(
        Constraint.structural_tag(tag, compact=compact, key_order=key_order, extra_keys=extra_keys), vocabulary
    )
