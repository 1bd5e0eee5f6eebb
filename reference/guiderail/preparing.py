"""Do at start-up the work that many requests share, so that the first of them need not wait for it."""

from __future__ import annotations

from .constraint import Constraint
from .guide import Guide
from .schema import formats
from .vocabulary import Vocabulary

_CALL = {"begin": "<a>", "schema": {}, "end": "</a>"}
_JSON = '[{"a": "a", "b": 10}, "a"]'
_SAMPLES = (
    (Constraint.json_schema({}), _JSON),
    *((Constraint.json_schema({"format": name}), "") for name in formats.NAMES),
    (Constraint.json_schema({"anyOf": [{"format": name, "maxLength": 99} for name in ("uri", "email")]}), ""),
    (Constraint.json_schema({"prefixItems": [{"minimum": 0}, {"minimum": 0, "maximum": 1}]}), ""),
    (Constraint.structural_tag({"structures": [_CALL], "triggers": ["<a"]}), f"a <a>{_JSON}</a>"),
    (Constraint.regex(r"\w+-\d+-\S+ .+"), "a-1-a a"),
    (Constraint.grammar("start: ESCAPED_STRING /(?i:a)/\n%import common.ESCAPED_STRING"), '"a"a'),
)
"""They need the rules of JSON, the formats, the two commonest ranges, lark's terminals, and the commonest slices."""


def prepare(vocabulary: Vocabulary) -> None:
    """Load the kernels, build the vocabulary's tries, and compile and follow some small constraints."""
    single_bytes = {token[0]: index for index, token in enumerate(vocabulary.tokens) if len(token) == 1}
    mask = vocabulary.new_mask()
    for constraint, text in _SAMPLES:
        matcher = Guide(constraint, vocabulary).matcher()
        for byte in text.encode():
            matcher.fill_mask(mask)
            matcher.advance(single_bytes.get(byte, -1))
