"""A constraint as a small value that can be hashed, pickled and sent between processes."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .calls.grammar import read_calls
from .calls.offer import Offer
from .engine.layout import KEYS_FIXED
from .engine.program import Program, assemble
from .limits import MAX_SCHEMA_CHARS, ConstraintError, check_source, compiling
from .schema.document import schema_text
from .schema.style import STYLES, ExtraKeys, KeyOrder, Style
from .schema.writer import read_schema
from .syntax.expr import Expr, JsonValue, OneOf, Rule, SharedRules
from .syntax.gbnf import looks_like_gbnf, read_gbnf
from .syntax.lark_grammar import read_lark
from .syntax.regex import read_regex
from .tags.reader import read_tag
from .vocabulary import Vocabulary

JSON_KINDS = {f"{style.prefix()}json": style for style in STYLES}
TAG_KINDS = {f"{style.prefix()}structural-tag": style for style in STYLES}
CALL_KINDS = {f"{style.prefix()}calls": style for style in STYLES}
"""The server's own, for the tools of a request. The source is an `Offer`."""
_READERS = {"regex": read_regex, "lark": read_lark, "gbnf": read_gbnf}
KINDS = (*JSON_KINDS, *_READERS, "choice", *TAG_KINDS)


def _options(source: str) -> list[str]:
    try:
        options = json.loads(source)
    except ValueError:
        options = None
    if not isinstance(options, list) or not all(isinstance(option, str) for option in options):
        raise ConstraintError("a choice must be a list of one or more strings")
    return options


@dataclass(frozen=True)
class Constraint:
    """What the output must match. The class methods make one; nothing is compiled until it is used."""

    kind: str
    source: str

    @classmethod
    def json_schema(
        cls, schema: Any, *, compact: bool = False, key_order: KeyOrder = "auto", extra_keys: ExtraKeys = "invited"
    ) -> Constraint:
        """JSON that satisfies a schema: a dict, a boolean, JSON text or a Pydantic model.

        `compact` forbids whitespace. `key_order` is "auto" to keep only the required keys in order, "schema" for the
        order of `properties`, or "any". `extra_keys` is "invited" for no undeclared key unless the schema asks for
        some, or "any" for all that it permits.
        """
        kind = Style(compact, key_order, extra_keys).prefix() + "json"
        with compiling():
            return cls(kind, schema_text(schema))

    @classmethod
    def regex(cls, pattern: str) -> Constraint:
        """Text that `re.fullmatch` accepts."""
        return cls("regex", check_source(pattern, "regex"))

    @classmethod
    def grammar(cls, source: str) -> Constraint:
        """A sentence of a Lark or GBNF grammar."""
        return cls("gbnf" if looks_like_gbnf(check_source(source, "grammar")) else "lark", source)

    @classmethod
    def choice(cls, options: Iterable[str]) -> Constraint:
        """Exactly one of some strings."""
        listed = list(options) if isinstance(options, Iterable) and not isinstance(options, (str, dict)) else None
        if not listed or not all(isinstance(option, str) for option in listed):
            raise ConstraintError("a choice must be a list of one or more strings")
        source = json.dumps(listed)
        if len(source) > MAX_SCHEMA_CHARS:
            raise ConstraintError(f"the choices have {len(source):,} characters; the limit is {MAX_SCHEMA_CHARS:,}")
        return cls("choice", source)

    @classmethod
    def structural_tag(
        cls, tag: Any, *, compact: bool = False, key_order: KeyOrder = "auto", extra_keys: ExtraKeys = "invited"
    ) -> Constraint:
        """Text that fits a structural tag in either of vLLM's forms: a dict, JSON text or one of xgrammar's models.

        The options are those of `json_schema`, and hold for each schema in the tag.
        """
        with compiling():
            source = schema_text(tag.model_dump(by_alias=True) if hasattr(tag, "model_dump") else tag)
        return cls(Style(compact, key_order, extra_keys).prefix() + "structural-tag", source)

    def program(self, *, limited: bool = True, vocabulary: Vocabulary | None = None) -> Program:
        """Compile. `limited=False` lifts the limit on steps, for a constraint that another process has accepted.

        Only a structural tag needs the vocabulary, for the tokens that it names.
        """
        with compiling(limited):
            return assemble(*self._expression(vocabulary))

    def _expression(self, vocabulary: Vocabulary | None) -> tuple[Expr, int, SharedRules]:
        if self.kind in JSON_KINDS:
            return read_schema(schema_text(self.source), JSON_KINDS[self.kind])
        if self.kind in TAG_KINDS:
            return read_tag(schema_text(self.source), vocabulary, TAG_KINDS[self.kind])
        if self.kind in CALL_KINDS:
            offer = Offer.from_text(self.source)
            answer = Constraint(*offer.answer)._as_part() if offer.answer else None
            return read_calls(offer, CALL_KINDS[self.kind], answer)
        if self.kind == "choice":
            return OneOf(_options(self.source)), KEYS_FIXED, ()
        if self.kind not in _READERS:
            raise ConstraintError(f"{self.kind!r} is not a kind of constraint")
        return _READERS[self.kind](self.source), KEYS_FIXED, ()

    def _as_part(self) -> tuple[Expr, int]:
        expr, key_check, _ = self._expression(None)
        return (JsonValue(Rule(expr)) if self.kind in JSON_KINDS else expr), key_check
