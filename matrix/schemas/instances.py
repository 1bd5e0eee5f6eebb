"""Walking a JSON Schema for values that satisfy it and values that miss it by one keyword.

The walk only proposes. Whether a value is valid is always the judge's decision.
"""

import itertools
import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from random import Random
from typing import Any

from ..constraints.spelling import COMPACT
from ..judges.base import Deadline
from ..judges.schemas import SchemaJudge
from ..judges.subschemas import subschemas
from ..util.json_data import items
from . import scalars, strings
from .scalars import Candidate
from .shapes import Shape, shapes

MAX_MEMBERS = 130
"""No array or object with more members is written, so a larger bound goes untested."""

Trail = tuple[str, ...]
_STRANGERS: tuple[Any, ...] = (1.5, None, "x", 7, True, [], {})
_PASSING_ON = {"$ref", "default", "description", "title"}


def interleave(sources: Iterable[Iterator[Candidate]]) -> Iterator[Candidate]:
    """One from each source in turn, so that a limit on the total starves none of them."""
    for row in itertools.zip_longest(*sources):
        yield from filter(None, row)


class Walk:
    """Candidates for one schema. Each generator starts with its plainest value, and works only as far as it is read."""

    def __init__(self, root: Any, random: Random, deadline: Deadline) -> None:
        self.root, self.random, self.deadline = root, random, deadline
        self.judge = SchemaJudge(json.dumps(root))
        self.known: dict[tuple[str, int], list[Any]] = {}
        self.numbers = {id(node): number for number, node in enumerate(subschemas(root)) if node.keys() - _PASSING_ON}

    def site(self, parts: Iterable[dict[str, Any]]) -> tuple[int, ...]:
        """A name for some of the schema's own nodes, whichever reference led to them."""
        return tuple(self.numbers[id(part)] for part in parts if id(part) in self.numbers)

    def candidates(self, schema: Any, trail: Trail = ()) -> Iterator[Candidate]:
        """Values for a subschema, reached through the references in ``trail``."""
        with self.deadline.enforced():
            found = shapes(self.root, schema, trail)
        yield from interleave(map(self.placed, found))
        site = self.site(part for shape in found[:1] for part in shape.parts)
        yield from (Candidate(value, "type", False, site=site) for value in _STRANGERS)

    def placed(self, shape: Shape) -> Iterator[Candidate]:
        """A shape's candidates, each with its site."""
        site = self.site(shape.parts)
        for each in self.of_shape(shape):
            yield replace(each, ordinary=each.ordinary and not shape.odd, site=each.site or site)

    def examples(self, schema: Any, trail: Trail, count: int = 1) -> list[Any]:
        """Up to ``count`` different ordinary values that satisfy a subschema."""
        key = json.dumps(schema), count
        if not self.known.get(key):
            found: list[Any] = []
            for candidate in itertools.islice(self.candidates(schema, trail), 40 + 4 * count):
                fresh = candidate.ordinary and candidate.value not in found
                if fresh and self.judge(COMPACT.spell(candidate.value), self.deadline, schema).valid:
                    found.append(candidate.value)
                    if len(found) == count:
                        break
            self.known[key] = found
        return self.known[key]

    def of_shape(self, shape: Shape) -> Iterator[Candidate]:
        self.deadline.left()
        listed = [("const", [value]) for value in shape.all("const")]
        listed += [("enum", values) for values in shape.all("enum", of=list)]
        for keyword, values in listed:
            yield from (Candidate(value, keyword) for value in (*values[:6], *values[6:][-2:]))
        for keyword, values in listed:
            for value in values[:2]:
                if isinstance(value, str):
                    yield from (Candidate(miss, keyword, False) for miss in strings.near_misses(value, self.random)[:3])
                elif isinstance(value, int | float):
                    yield Candidate(not value if isinstance(value, bool) else value + 1, keyword, False)
        if not listed:
            yield from interleave(self.of_type(shape, name) for name in shape.types())

    def of_type(self, shape: Shape, name: str) -> Iterator[Candidate]:
        match name:
            case "object":
                return _Objects(self, shape).candidates()
            case "array":
                return _Arrays(self, shape).candidates()
            case "string":
                return scalars.texts(shape, self.random)
            case "integer" | "number":
                return scalars.numbers(shape, name == "integer")
            case "boolean":
                return (Candidate(value, "type") for value in (True, False))
        return iter([Candidate(None, "nullable" if shape.all("nullable") else "type")])


class Sweep(Walk):
    """A walk that enters each part of the schema once, however many ways lead to it, and so comes to an end."""

    def __init__(self, root: Any, random: Random, deadline: Deadline) -> None:
        super().__init__(root, random, deadline)
        self.free = Walk(root, random, deadline)
        self.entered: set[tuple[int, ...]] = set()

    def examples(self, schema: Any, trail: Trail, count: int = 1) -> list[Any]:
        return self.free.examples(schema, trail, count)

    def placed(self, shape: Shape) -> Iterator[Candidate]:
        site = self.site(shape.parts)
        if shape.odd:  # its members are swept where they belong
            yield from itertools.islice(self.free.placed(shape), 12)
        elif not site or site not in self.entered:
            self.entered.add(site)
            yield from super().placed(shape)


def _all_of(parts: list[Any]) -> Any:
    return parts[0] if len(parts) == 1 else {"allOf": parts} if parts else {}


def _sizes(shape: Shape, least: str, most: str) -> list[tuple[str, int]]:
    steps = ((least, 0), (least, -1), (most, 0), (most, 1))
    sizes = [(word, bound + step) for word, step in steps for bound in shape.counts(word)]
    return [(word, size) for word, size in sizes if 0 <= size <= MAX_MEMBERS]


class _Arrays:
    def __init__(self, walk: Walk, shape: Shape) -> None:
        self.walk, self.shape = walk, shape
        self.prefix = max(map(len, shape.all("prefixItems", "items", of=list)), default=0)
        self.least = min(max(shape.counts("minItems"), default=0), MAX_MEMBERS)
        self.contains = shape.all("contains")

    def schema_at(self, index: int) -> Any:
        parts = []
        for part in self.shape.parts:
            old_style = isinstance(part.get("items"), list)
            prefix = part["items"] if old_style else part.get("prefixItems", [])
            rest = part.get("additionalItems" if old_style else "items", True)
            parts.append(prefix[index] if index < len(prefix) else rest)
        return _all_of([part for part in parts if part is not True])

    def build(self, size: int, containing: int | None = None) -> list[Any]:
        """An array whose first ``containing`` items match ``contains``, and whose others do not."""
        wanted = max(self.shape.counts("minContains"), default=1) if containing is None else containing
        unique = True in self.shape.all("uniqueItems")
        items: list[Any] = []
        for index in range(size):
            extra = [inner if index < wanted else {"not": inner} for inner in self.contains]
            schema = self.schema_at(index)
            options = self.walk.examples(_all_of([schema, *extra]), self.shape.trail, size if unique else 1)
            options = options or self.walk.examples(schema, self.shape.trail) or [1]
            items.append(next((option for option in options if not unique or option not in items), options[0]))
        return items

    def candidates(self) -> Iterator[Candidate]:
        needed = min(max(self.shape.counts("minContains"), default=len(self.contains[:1])), MAX_MEMBERS)
        size = max(self.least, self.prefix, needed)
        yield Candidate(self.build(size))
        base = self.build(max(size, 1))
        yield from interleave([self.resized(base), *(self.varied(base, index) for index in range(self.prefix + 1))])

    def resized(self, base: list[Any]) -> Iterator[Candidate]:
        open_ended = not self.prefix or bool(self.shape.all("items", "additionalItems", of=dict))
        sizes = [*_sizes(self.shape, "minItems", "maxItems"), ("items", len(base) + 1), ("items", len(base) - 1)]
        for keyword, size in sizes:
            yield Candidate(self.build(size), keyword, size == self.prefix or (size > self.prefix and open_ended))
        yield Candidate([*base, base[-1]], "uniqueItems", False)
        yield Candidate([base[0], *base[:-1]], "uniqueItems", False)
        if self.contains:
            limits = (*self.shape.counts("minContains"), *self.shape.counts("maxContains"))
            for count in {0, *(limit + step for limit in limits for step in (-1, 1) if 0 < limit < MAX_MEMBERS)}:
                yield Candidate(self.build(max(len(base), count), count), "contains", False)

    def varied(self, base: list[Any], index: int) -> Iterator[Candidate]:
        described = index < self.prefix or not self.prefix
        for inner in self.walk.candidates(self.schema_at(index), self.shape.trail):
            value = [*base[:index], inner.value, *base[index + 1 :]]
            yield Candidate(
                value, inner.keyword or "items", inner.ordinary and described, (index, *inner.path), inner.site
            )


class _Objects:
    def __init__(self, walk: Walk, shape: Shape) -> None:
        self.walk, self.shape = walk, shape
        self.required = [key for keys in shape.all("required", of=list) for key in keys]
        self.declared = list(dict.fromkeys(key for keys in shape.all("properties", of=dict) for key in keys))
        self.needs = [
            (key, needed)
            for table in shape.all("dependentRequired", "dependencies", of=dict)
            for key, needed in table.items()
            if isinstance(needed, list)
        ]
        mentioned = (name for key, needed in self.needs for name in (key, *needed))
        self.named = list(dict.fromkeys((*self.declared, *self.required, *mentioned)))
        self.patterns = [pattern for table in shape.all("patternProperties", of=dict) for pattern in table]
        self.invited = not self.declared or bool(self.patterns) or any(shape.all("additionalProperties"))

    def schema_of(self, key: str) -> Any:
        parts = []
        for part in self.shape.parts:
            own = [part["properties"][key]] if key in part.get("properties", ()) else []
            for pattern, inner in part.get("patternProperties", {}).items():
                own += [inner] if self.walk.judge.search(pattern, key, self.walk.deadline) else []
            parts += own or [part.get("additionalProperties", True)]
        return _all_of([part for part in parts if part is not True])

    def further_keys(self, count: int) -> list[str]:
        """Keys that the schema does not name, those that it is likeliest to allow first."""
        keys = [key for pattern in self.patterns for key in strings.matches(pattern, self.walk.random, count)[:count]]
        if names := self.shape.all("propertyNames", of=dict):
            keys += self.walk.examples({"allOf": [{"type": "string"}, *names]}, self.shape.trail, count)
        keys += [f"k{number}" for number in range(count)]
        return [key for key in dict.fromkeys(keys) if isinstance(key, str) and key not in self.named]

    def build(self, keys: Iterable[str]) -> dict[str, Any]:
        """An object with these keys, in the schema's order."""
        wanted = dict.fromkeys(keys)
        ordered = dict.fromkeys((*(key for key in self.named if key in wanted), *wanted))
        return {key: (self.walk.examples(self.schema_of(key), self.shape.trail) or [1])[0] for key in ordered}

    def sized(self, size: int) -> list[str]:
        return list(dict.fromkeys((*self.required, *self.named, *self.further_keys(size))))[:size]

    def with_needs(self, keys: list[str]) -> list[str]:
        return [*keys, *(name for key, needed in self.needs if key in keys for name in needed)]

    def candidates(self) -> Iterator[Candidate]:
        least = min(max(self.shape.counts("minProperties"), default=0), MAX_MEMBERS)
        base = self.with_needs([*self.required, *self.sized(least)])
        yield Candidate(self.build(base))
        further = self.further_keys(1)
        varied = (self.varied(base, key, self.invited or key in self.named) for key in (*self.named, *further))
        yield from interleave([*varied, self.reshaped(base)])

    def reshaped(self, base: list[str]) -> Iterator[Candidate]:
        yield Candidate(self.build(self.named), "properties")
        for key in sorted(dict.fromkeys(base), key=self.declared.__contains__):  # backends forget the undeclared
            site = self.walk.site(part for part in self.shape.parts if key in items(part.get("required")))
            yield Candidate(self.build(other for other in base if other != key), "required", False, site=site)
        for keyword, size in _sizes(self.shape, "minProperties", "maxProperties"):
            yield Candidate(self.build(self.sized(size)), keyword, self.invited or size <= len(self.named))
        for key, _ in self.needs:
            yield Candidate(self.build([*base, key]), "dependentRequired", False)
        for names in self.shape.all("propertyNames", of=dict):
            odd = self.walk.candidates({"allOf": [{"type": "string"}, names]}, self.shape.trail)
            for inner in itertools.islice(odd, 12):
                if type(inner.value) is str:
                    yield Candidate(self.build([*base, inner.value]), "propertyNames", inner.ordinary and self.invited)

    def varied(self, base: list[str], key: str, expected: bool) -> Iterator[Candidate]:
        around = self.build(self.with_needs([*base, key]))
        schema = self.schema_of(key)
        inners = self.walk.candidates(schema, self.shape.trail)
        fallback = "properties" if key in self.named else "additionalProperties"
        described = key in self.named or (isinstance(schema, dict) and bool(schema))
        for inner in itertools.islice(inners, None if described else 1):
            value = {**around, key: inner.value}
            yield Candidate(
                value, inner.keyword or fallback, inner.ordinary and expected, (key, *inner.path), inner.site
            )
