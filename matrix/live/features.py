"""What a constraint uses, in the terms that the safety rules are written in."""

import json
import re
import warnings
from collections.abc import Iterator, Mapping
from re import _parser
from typing import Any

from ..constraints import Constraint, Kind, Request, ToolChoice
from ..constraints.tools import ALLOWED
from ..judges.subschemas import DEFINITIONS, children
from ..util.json_data import dig, items

LARGE = 1_000
"""Positions, with repeats unrolled, past which outlines takes minutes to compile."""
HUGE = 100_000
MAX_DEPTH = 24
LONG_REPEAT = 100

REGEX, SCHEMA, CHOICE, TOOLS = "a regex", "a JSON Schema", "choice", "tools"
GRAMMAR, ONE_WORD_GRAMMAR = "a grammar", "a one-word grammar"
ADVANCED_REGEX, OUTSIDE_REF = "advanced regex syntax", "a $ref outside $defs"
FORMAT_BESIDE_TOOLS, CUSTOM_TOOL, NAMESPACE = "a format beside tools", "a custom tool", "a namespace"

_ANNOTATIONS = {"$schema", "$comment", "title", "description", "default", "examples", "deprecated", "readOnly"}
_STRUCTURE = {"type", "properties", "required", "items", "$defs"}
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_ONE_WORD = re.compile(r'(?:root ::=|start:) "[a-z]{1,20}"\s*')
_SIMPLE_OPERATORS = {"LITERAL", "NOT_LITERAL", "IN", "ANY", "BRANCH", "SUBPATTERN", "MAX_REPEAT"}
# Python reads these, while one backend's regex parser or another does not.
_ODD_SYNTAX = re.compile(r"[^ -~]|\\[^dwsnt\W]|\(\?(?!:)|\{,")


class _Walk:
    """Collects features. Each method returns the size of its part with repeats unrolled."""

    def __init__(self, root: Any = None) -> None:
        self.root = root
        self.found: set[str] = set()
        self._sizes: dict[str, int | None] = {}

    def regex(self, pattern: Any) -> int:
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = _parser.parse(pattern.removeprefix("^").removesuffix("$"))
        except (re.error, AttributeError, OverflowError, RecursionError):
            self.found.add(ADVANCED_REGEX)
            return 1
        if not pattern or _ODD_SYNTAX.search(pattern):
            self.found.add(ADVANCED_REGEX)
        return self._sequence(tree, 0)

    def _sequence(self, tree: Any, depth: int) -> int:
        if depth > MAX_DEPTH:
            return HUGE + 1
        size = 0
        for operator, value in tree:
            if operator.name not in _SIMPLE_OPERATORS:
                self.found.add(ADVANCED_REGEX)
            if operator.name.endswith("_REPEAT"):
                least, most, inner = value
                times = max(1, least if most == _parser.MAXREPEAT else most)
                if times > LONG_REPEAT:
                    self.found.add("a long repeat")
                size += times * self._sequence(inner, depth + 1)
            elif operator.name == "BRANCH":
                size += sum(self._sequence(branch, depth + 1) for branch in value[1])
            else:
                size += self._sequence(value[3], depth + 1) if operator.name == "SUBPATTERN" else 1
        return size

    def schema(self, node: Any, depth: int = 0) -> int:
        if depth > MAX_DEPTH:
            return HUGE + 1
        if not isinstance(node, dict):
            self.found.add("a free-form value")
            return 1
        self.found.update(_schema_features(node))
        size = 1 + _count(node, "minLength", "maxLength") + len(json.dumps(node.get("enum", ""), default=str))
        size += self.regex(node["pattern"]) if "pattern" in node else 0
        size += self._reference(node["$ref"], depth) if "$ref" in node else 0
        for steps, child in children(node):
            if isinstance(child, dict) or steps[1:]:  # a keyword that is plain true or false is a feature already
                inner = self.schema(child, depth + 1)
                size += 0 if steps[0] in DEFINITIONS else inner * max(1, _count(node, "minItems", "maxItems"))
        return size

    def _reference(self, target: Any, depth: int) -> int:
        node = dig(self.root, "$defs", target[8:]) if isinstance(target, str) and target[:8] == "#/$defs/" else None
        if node is None:
            self.found.add(OUTSIDE_REF)
            return 1
        if target not in self._sizes:
            self._sizes[target] = None
            self._sizes[target] = self.schema(node, depth + 1)
        if self._sizes[target] is None:
            self.found.add("recursion")
        return self._sizes[target] or 1


def _count(node: Mapping[str, Any], *keywords: str) -> int:
    return max((int(min(node[name], HUGE + 1)) for name in keywords if type(node.get(name)) in (int, float)), default=0)


def _schema_features(node: Mapping[str, Any]) -> Iterator[str]:
    for keyword, value in node.items():
        if keyword == "format":
            yield f"format {value}"
        elif keyword in _BOUNDS and not (type(value) is int and abs(value) < 2**31):
            yield "a bound that is not a 32-bit integer"
        elif keyword not in _ANNOTATIONS | _STRUCTURE and (keyword, value) != ("additionalProperties", False):
            yield str(keyword)
    kind, properties = node.get("type"), node.get("properties")
    names = list(properties) if isinstance(properties, dict) else []
    # Some releases look for these two words among every object's keys, property names too.
    yield from {"pattern", "enum"}.intersection(names)
    if any(json.dumps(name, ensure_ascii=False) != f'"{name}"' for name in names):
        yield "an escape in a property name"
    if len(set(map(type, items(node.get("enum"))))) > 1:
        yield "an enum of several types"
    if kind not in (None, "object", "array", "string", "integer", "number", "boolean", "null"):
        yield "a list of types"
    if (
        (kind is None and not {"$ref", "anyOf", "const", "enum"} & node.keys())
        or (kind == "object" and not names)
        or (kind == "array" and not isinstance(node.get("items"), dict))
    ):
        yield "a free-form value"
    required = node.get("required", [])
    if not isinstance(required, list) or any(name not in names for name in required):
        yield "a required name that is not in properties"
    if {"pattern", "format"} & node.keys() and {"minLength", "maxLength"} & node.keys():
        yield "a length beside pattern or format"
    if any(node.get(keyword) == [] for keyword in ("enum", "anyOf")) or _crossed(node):
        yield "a value that nothing satisfies"


def _crossed(node: Mapping[str, Any]) -> bool:
    def limits(**steps: int) -> list[int]:
        return [node[name] + step for name, step in steps.items() if type(node.get(name)) is int]

    pairs = (
        (limits(minimum=0, exclusiveMinimum=1), limits(maximum=0, exclusiveMaximum=-1)),
        (limits(minLength=0), limits(maxLength=0)),
        (limits(minItems=0), limits(maxItems=0)),
    )
    return any(low and high and max(low) > min(high) for low, high in pairs)


def features(used: Constraint) -> set[str]:
    """A constraint's kind, and what it uses beyond a simple regex, or typed objects and arrays."""
    kind, constraint = used.kind, used.value
    if kind == Kind.TOOLS:
        among = set() if used.tool_choice == ToolChoice.NAMED else {"a choice among tools"}
        return among.union({TOOLS}, *map(features, used.tools.values()))
    walk = _Walk(constraint)
    size = 0
    if kind == Kind.JSON:
        size = walk.schema(constraint)
        walk.found.add(SCHEMA)
    elif kind == Kind.REGEX:
        size = walk.regex(constraint)
        walk.found.add(REGEX)
        if str(constraint).startswith("^") or str(constraint).endswith("$"):
            walk.found.add("an anchored regex")
    elif kind == Kind.CHOICE:
        words = constraint if isinstance(constraint, list) else []
        size = sum(len(str(word)) for word in words)
        simple = words and all(isinstance(word, str) and word and word.isprintable() for word in words)
        walk.found.add(CHOICE if simple else "an empty or unprintable choice")
    elif kind.is_grammar:
        text = str(constraint)
        size = len(text) + sum(int(count[:9]) for count in re.findall(r"[{~,.] ?(\d+)", text))
        walk.found.add(ONE_WORD_GRAMMAR if _ONE_WORD.fullmatch(text) else GRAMMAR)
    else:
        walk.found.add(kind.value)
    if size > LARGE:
        walk.found.add("a huge constraint" if size > HUGE else "a large constraint")
    return walk.found


def request_features(request: Request) -> set[str]:
    """What a whole request uses."""
    body, found = request.body, set(request.options).union(*map(features, request.constraints))
    if TOOLS in found and len(request.constraints) > 1:
        found.add(FORMAT_BESIDE_TOOLS)
    offered = request.offer.tools.values()
    kinds = {
        CUSTOM_TOOL: any(tool.custom for tool in offered),
        NAMESPACE: any(tool.namespace for tool in offered),
        ALLOWED: request.offer.is_subset,
    }
    found.update(filter(kinds.get, kinds))
    if any(body.get(name) not in (None, 1) for name in ("n", "best_of")):
        found.add("several outputs")
    return found | {name for name in ("logits_processors", "use_beam_search", "min_tokens") if body.get(name)}
