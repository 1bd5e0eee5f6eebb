"""Turn a structural tag into an expression."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cache
from typing import Any

from ..engine.layout import KEYS_FIXED
from ..limits import MAX_NESTING, UNBOUNDED, ConstraintError, check_source, spend
from ..schema.algebra import Algebra
from ..schema.document import Document, schema_text
from ..schema.parameters import NOTATIONS, Notation, Parameters
from ..schema.punctuation import MAX_INDENT
from ..schema.reader import Reader
from ..schema.style import Style
from ..schema.terms import Terms
from ..schema.writer import Writer, common_writer
from ..syntax.expr import EMPTY, Automaton, Expr, JsonValue, Rule, SharedRules, alt, optional, repeat, seq
from ..syntax.gbnf import read_gbnf
from ..syntax.lark_grammar import read_lark
from ..syntax.markers import markers_of
from ..syntax.regex import read_regex
from ..vocabulary import Vocabulary
from .texts import texts_of

Node = dict[str, Any]
Closers = tuple[str, ...]
"""The ends of the nearest tag around a node, none of which its free text may hold."""

MARKER = re.compile(r"<[^<>=\n\\]{1,60}[>=]|\[[A-Z_/]{2,60}\]")
"""What a parser may look for, even inside a string. One that holds a tool's name counts up to its `=`."""
_FIXED_TEXTS = ("begin", "end", "value", "triggers", "separator", "token")
_LISTED = ("at_least_one", "stop_after_first")
_FIELDS = {
    "const_string": ("value",),
    "json_schema": ("json_schema", "style", "any_order", "max_whitespace_cnt", "excludes", "marker_suffix"),
    "qwen_xml_parameter": ("json_schema",),
    "any_text": ("excludes", "max_chars"),
    "any_tokens": ("exclude_tokens",),
    "token": ("token",),
    "grammar": ("grammar", "syntax"),
    "regex": ("pattern",),
    "sequence": ("elements",),
    "or": ("elements",),
    "optional": ("content",),
    "plus": ("content",),
    "star": ("content",),
    "repeat": ("content", "min", "max"),
    "tag": ("begin", "content", "end"),
    "triggered_tags": ("triggers", "tags", "excludes", *_LISTED),
    "token_triggered_tags": ("trigger_tokens", "tags", "exclude_tokens", *_LISTED),
    "tags_with_separator": ("tags", "separator", *_LISTED),
    "dispatch": ("rules", "loop", "excludes"),
    "token_dispatch": ("rules", "loop", "exclude_tokens"),
}
_ENDS_AN_ESCAPE = re.compile(r'^[0-9A-Fa-fnrtu/"]|\\|"$')


def _get(node: Node, name: str, kind: Any, default: Any = ...) -> Any:
    value = default if node.get(name) is None else node[name]
    if (value is not default and (not isinstance(value, kind) or (kind is int and value is True))) or value is ...:
        raise ConstraintError(f"a structural tag's `{node.get('type', 'tag')}` has no valid `{name}`")
    return value


def _words(node: Node, name: str) -> tuple[str, ...]:
    words = _get(node, name, list, [])
    if not all(isinstance(word, str) and word for word in words):
        raise ConstraintError(f"a structural tag's `{name}` must be a list of strings that are not empty")
    return tuple(words)


def _fixed_texts(value: Any, is_text: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from () if name == "json_schema" else _fixed_texts(inner, name in _FIXED_TEXTS)
    elif isinstance(value, list):
        for inner in value:
            yield from _fixed_texts(inner, is_text)
    elif is_text and isinstance(value, str):
        yield value


def _format(tag: Any) -> Any:
    """Return the root node of a tag in either of vLLM's forms."""
    if not isinstance(tag, dict) or not ("structures" in tag or "format" in tag):
        raise ConstraintError("a structural tag must be an object with a `format`, or with `structures` and `triggers`")
    if "structures" not in tag:
        return tag["format"]
    structures = [each if isinstance(each, dict) else {} for each in _get(tag, "structures", list)]
    tags = [
        {
            "begin": it.get("begin"),
            "content": {"type": "json_schema", "json_schema": it.get("schema")},
            "end": it.get("end"),
        }
        for it in structures
    ]
    return {"type": "triggered_tags", "triggers": tag.get("triggers"), "tags": tags}


class _Schemas:
    """The schemas of one tag, which share their formulas and their rules."""

    def __init__(self, literal: Any, markers: frozenset[str], style: Style) -> None:
        self._literal, self._markers, self._style = literal, markers, style
        self._algebra = Algebra(Terms())
        self.writers: list[Writer] = []
        self._writer, self._read = cache(self._new_writer), cache(self._expression)

    def _new_writer(
        self, notation: Notation | None, excludes: tuple[str, ...], indent: int | None, any_order: bool
    ) -> Any:
        own = MARKER.findall(" ".join(notation[:3])) if notation else ()
        markers = markers_of(tuple(sorted(self._markers.union(excludes, own))))
        style = self._style._replace(key_order="any") if any_order else self._style
        self.writers.append(writer := common_writer(indent, markers).successor(self._algebra, style))
        return Parameters(notation, writer, self._literal) if notation else writer

    def _expression(self, text: str, *options: Any) -> Expr:
        term = Reader(Document(text), self._algebra.terms, self._style.extra_keys).root()
        writer = self._writer(*options)
        body = writer.texts(term) if isinstance(writer, Parameters) else JsonValue(writer.value(term))
        (writer.writer if isinstance(writer, Parameters) else writer).finish()
        return Rule(body, if_empty=f"no output can satisfy the schema {text[:80]}")

    def read(self, node: Node, style: str) -> Expr:
        """Return the expression of a node's schema."""
        if style != "json" and style not in NOTATIONS:
            raise ConstraintError(f"a structural tag's `style` {style!r} is not supported")
        notation, excludes = NOTATIONS.get(style), _words(node, "excludes")
        for word in filter(_ENDS_AN_ESCAPE.search, excludes):
            raise ConstraintError(
                f"`excludes` beside a schema is not supported for {word!r}, which an escape could form"
            )
        if notation and (suffix := _get(node, "marker_suffix", str, "")):
            opening, between, closing = (re.sub("(?<=[a-z])>", lambda _: f"{suffix}>", text) for text in notation[:3])
            notation = Notation(opening, between, closing)
        blanks = 0 if self._style.compact else _get(node, "max_whitespace_cnt", int, UNBOUNDED)
        indent = min(blanks - 1, MAX_INDENT) if blanks > 0 else None
        text = schema_text(_get(node, "json_schema", (dict, bool, str)))
        return self._read(text, notation, excludes, indent, _get(node, "any_order", bool, False))


class _TagReader:
    """One method for each kind of node."""

    def __init__(self, root: Any, vocabulary: Vocabulary | None, style: Style) -> None:
        self._texts, self._depth = texts_of(vocabulary), 0
        markers = frozenset(MARKER.findall("\n".join(set(_fixed_texts(root)))))
        self.schemas = _Schemas(self._texts.literal, markers, style)

    def read(self, node: Any, closers: Closers = (), usual: str | None = None) -> Expr:
        spend(15)
        kind = node.get("type", usual) if isinstance(node, dict) else None
        if not isinstance(kind, str) or kind not in _FIELDS or (usual and kind != usual):
            raise ConstraintError(f"a structural tag's node of type {kind!r} is not supported here")
        for name in node.keys() - {"type", *_FIELDS[kind]}:
            if node[name] not in (None, []):
                raise ConstraintError(f"`{name}` in a structural tag's `{kind}` is not supported")
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise ConstraintError(f"the structural tag is nested too deeply: the limit is {MAX_NESTING} levels")
        found: Expr = getattr(self, f"_{kind}")(node, closers)
        self._depth -= 1
        return found

    def _free(self, node: Node, closers: Closers, triggers: tuple[str, ...] = ()) -> Expr:
        banned = (*_words(node, "excludes"), *map(self._texts.name, _get(node, "exclude_tokens", list, [])), *closers)
        most = min(_get(node, "max_chars", int, UNBOUNDED), UNBOUNDED)
        return Rule(Automaton(self._texts.free(tuple(sorted(set(banned))), triggers), 0, most))

    _any_text = _any_tokens = _free

    def _const_string(self, node: Node, closers: Closers) -> Expr:
        return self._texts.literal(_get(node, "value", str))

    def _token(self, node: Node, closers: Closers) -> Expr:
        return self._texts.token(node.get("token"))

    def _json_schema(self, node: Node, closers: Closers) -> Expr:
        return self.schemas.read(node, _get(node, "style", str, "json"))

    def _qwen_xml_parameter(self, node: Node, closers: Closers) -> Expr:
        return self.schemas.read(node, "qwen_xml")

    def _regex(self, node: Node, closers: Closers) -> Expr:
        return read_regex("(?a)" + check_source(node.get("pattern"), "regex"))  # tags are written for ASCII classes

    def _grammar(self, node: Node, closers: Closers) -> Expr:
        read = read_lark if node.get("syntax") == "lark" else read_gbnf
        return read(check_source(node.get("grammar"), "grammar"))

    def _sequence(self, node: Node, closers: Closers) -> Expr:
        return seq(*(self.read(each, closers) for each in _get(node, "elements", list)))

    def _or(self, node: Node, closers: Closers) -> Expr:
        return alt(*(self.read(each, closers) for each in _get(node, "elements", list)))

    def _repeat(self, node: Node, closers: Closers) -> Expr:
        bounds = {"optional": (0, 1), "star": (0, -1), "plus": (1, -1)}.get(node["type"])
        least, most = bounds or (_get(node, "min", int), _get(node, "max", int))
        if least < 0 or (most != -1 and most < least):
            raise ConstraintError(f"a structural tag's `repeat` cannot go from {least} to {most}")
        return repeat(Rule(self.read(node.get("content"), closers)), least, UNBOUNDED if most == -1 else most)

    _optional = _star = _plus = _repeat

    def _edges(self, node: Node, name: str) -> dict[str, Expr]:
        """Return each way for a tag to begin, or to end, by its text."""
        given = _get(node, name, (str, dict, list) if name == "end" else (str, dict))
        if isinstance(given, dict):
            return {self._texts.name(given.get("token")): self._texts.token(given.get("token"))}
        texts = [given] if isinstance(given, str) else given
        if not all(isinstance(text, str) for text in texts):
            raise ConstraintError("a structural tag's `end` must be a string, a list of strings or a token")
        return {text: self._texts.literal(text) for text in texts}

    def _tag(self, node: Node, closers: Closers) -> Expr:
        ((text, begin),), ends = self._edges(node, "begin").items(), self._edges(node, "end")
        try:
            return seq(begin, self.read(node.get("content"), tuple(filter(None, ends))), alt(*ends.values()))
        except ConstraintError as error:
            raise ConstraintError(f"after {text[-80:]!r}: {error}") from None

    def _tags(self, node: Node, closers: Closers) -> Expr:
        return Rule(alt(*(self.read(each, closers, "tag") for each in _get(node, "tags", list))))

    def _tags_with_separator(self, node: Node, closers: Closers) -> Expr:
        one, separator = self._tags(node, closers), self._texts.literal(_get(node, "separator", str))
        some = one if node.get("stop_after_first") else seq(one, repeat(seq(separator, one), 0))
        return some if node.get("at_least_one") else optional(some)

    def _triggered_tags(self, node: Node, closers: Closers) -> Expr:
        triggers = (*_words(node, "triggers"), *map(self._texts.name, _get(node, "trigger_tokens", list, [])))
        one, free = self._tags(node, closers), self._free(node, closers, triggers)
        for begin in (text for tag in node["tags"] for text in self._edges(tag, "begin")):
            if not begin.startswith(triggers):
                raise ConstraintError(f"the tag that begins with {begin[:80]!r} starts with none of the `triggers`")
        more = EMPTY if node.get("stop_after_first") else seq(free, repeat(seq(one, free), 0))
        if node.get("at_least_one"):
            return seq(one, more)
        return seq(free, optional(one)) if more is EMPTY else more

    _token_triggered_tags = _triggered_tags

    def _dispatch(self, node: Node, closers: Closers) -> Expr:
        options, triggers = [], []
        for rule in _get(node, "rules", list):
            if not isinstance(rule, list) or len(rule) != 2 or not isinstance(rule[0], (str, int)) or rule[0] == "":
                raise ConstraintError("each of a structural tag's `rules` must be a pair of a trigger and a format")
            is_token = node["type"] == "token_dispatch" or not isinstance(rule[0], str)
            triggers.append(self._texts.name(rule[0]) if is_token else str(rule[0]))
            start = self._texts.token(rule[0]) if is_token else self._texts.literal(triggers[-1])
            options.append(seq(start, self.read(rule[1], closers)))
        free = self._free(node, closers, tuple(triggers))
        return seq(free, repeat(seq(alt(*options), free), 0) if node.get("loop", True) else optional(alt(*options)))

    _token_dispatch = _dispatch


def read_tag(text: str, vocabulary: Vocabulary | None, style: Style) -> tuple[Expr, int, SharedRules]:
    """Return the expression of a tag's texts, how to check its keys, and the rules that it shares with others."""
    try:
        root = _format(json.loads(text, parse_float=Decimal))
    except ConstraintError:
        raise
    except (ValueError, ArithmeticError) as error:
        raise ConstraintError(f"the structural tag is not JSON: {error}") from None
    reader = _TagReader(root, vocabulary, style)
    expr, writers = reader.read(root), reader.schemas.writers
    key_check = max((writer.key_check for writer in writers), default=KEYS_FIXED)
    return expr, key_check, writers[0].shared_rules() if writers else ()
