"""JSON Schema, through jsonschema, with exact numbers, bounded patterns and no network."""

import itertools
import json
import re
from collections.abc import Callable, Iterator
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from typing import Any

import jsonschema
from jsonschema import ValidationError
from referencing import Registry
from referencing.exceptions import Unresolvable

from . import formats
from .base import Deadline, Judgement, Undecided
from .patterns import Pattern
from .subschemas import pointer_to, subschemas

MAX_DOUBTS = 4
"""Every way of settling this many points on which dialects differ is tried."""
MAX_EXPONENT = 5000

_DRAFTS: tuple[Any, ...] = (jsonschema.Draft202012Validator, jsonschema.Draft7Validator, jsonschema.Draft4Validator)
Errors = Iterator[ValidationError]


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


def _integer(digits: str) -> int | Decimal:
    return int(digits) if len(digits) < 1000 else Decimal(digits)


def _load(text: str, on_object: Callable[[list[tuple[str, Any]]], Any] = dict) -> Any:
    try:
        return json.loads(
            text, parse_float=Decimal, parse_int=_integer, parse_constant=_no_constant, object_pairs_hook=on_object
        )
    except InvalidOperation:
        raise Undecided("a number's exponent is too large to judge") from None


def _is_integer(_: object, value: object) -> bool:
    return type(value) is int or (isinstance(value, Decimal) and value == value.to_integral_value())


def _draft(schema: Any) -> Any:
    """The draft that a schema names or, failing that, the newest in which it is well formed."""
    named = isinstance(schema, dict) and isinstance(schema.get("$schema"), str)
    first: Any = jsonschema.validators.validator_for(schema, default=_DRAFTS[0]) if named else _DRAFTS[0]
    faults = []
    for draft in dict.fromkeys((first, *_DRAFTS)):
        fault = jsonschema.exceptions.best_match(draft(draft.META_SCHEMA).iter_errors(schema))
        if fault is None:
            return draft
        faults.append(fault)
    raise Undecided(f"not a JSON Schema: at {pointer_to(faults[0].absolute_path) or 'the root'}, {_brief(faults[0])}")


def _brief(error: ValidationError) -> str:
    message = re.sub(r"Decimal\('([^']*)'\)", r"\1", error.message)
    return message if len(message) <= 200 else f"{message[:100]} ... {message[-95:]}"


def _culprit(error: ValidationError) -> ValidationError:
    """Within a union, the fault of the one branch that the value was plainly meant for."""
    branches: dict[object, list[ValidationError]] = {}
    for inner in error.context or ():
        branches.setdefault(inner.relative_schema_path[0] if inner.relative_schema_path else None, []).append(inner)
    fitting = [faults for faults in branches.values() if not any(f.validator == "type" and not f.path for f in faults)]
    tagged = [faults for faults in fitting if not any(f.validator == "const" and len(f.path) == 1 for f in faults)]
    meant = sorted(tagged or fitting, key=len)
    return _culprit(meant[0][0]) if meant and all(len(other) > len(meant[0]) for other in meant[1:]) else error


class SchemaJudge:
    """One schema, given as JSON text."""

    def __init__(self, source: str) -> None:
        try:
            self.schema = _load(source)
        except ValueError as error:
            raise Undecided(f"the schema is not JSON: {error}") from None
        self.source = source
        with Deadline(10).enforced():
            self.draft = _draft(json.loads(source))
        nodes = list(subschemas(self.schema))
        self.matches_keys = any("patternProperties" in node for node in nodes)
        self.patterns: dict[str, Pattern] = {}
        _forget_dialect(nodes)

    def search(self, pattern: str, text: str, deadline: Deadline) -> bool | None:
        """Whether one of the schema's patterns occurs in ``text``."""
        if pattern not in self.patterns:
            self.patterns[pattern] = Pattern(pattern)
        return self.patterns[pattern].search(text, deadline)

    def __call__(self, text: str, deadline: Deadline, part: object = None) -> Judgement:
        """Judge ``text`` by the schema or, if ``part`` is given, by that subschema, whose references it resolves."""
        keys: set[str] = set()
        repeated: list[str] = []

        def on_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            found: dict[str, Any] = {}
            for key, value in pairs:
                if key in found:
                    repeated.append(key)
                found[key] = value
            keys.update(found)
            return found

        try:
            value = _load(text, on_object)
        except ValueError as error:
            return Judgement(False, "syntax", reason=f"is not JSON: {error}")
        try:
            with deadline.enforced():
                found = _Check(self, value, keys, deadline, part).judgement()
        except Unresolvable as error:
            raise Undecided(f"the reference {error.ref!r} is not in the schema, and nothing is fetched") from None
        except (TypeError, AttributeError, re.error, jsonschema.exceptions.UnknownType) as error:
            raise Undecided(f"a reference leads to something that is not a schema: {error}") from None
        if repeated and (found.valid is not False or found.format_only):
            return Judgement(False, "duplicate-key", reason=f"the key {repeated[0]!r} occurs twice")
        return found


def _forget_dialect(nodes: list[dict[str, Any]]) -> None:
    """jsonschema goes back to its stock validator whenever it meets ``$schema``."""
    for node in nodes:
        node.pop("$schema", None)


class _Check:
    """One value against one schema. The methods named after keywords replace jsonschema's."""

    def __init__(self, judge: SchemaJudge, value: Any, keys: set[str], deadline: Deadline, part: object) -> None:
        self.part = None if part is None else json.dumps(part)
        self.judge, self.value, self.keys, self.deadline = judge, value, keys, deadline
        self.doubts: list[str] = []
        self.granted: set[str] = set()
        self.with_formats = True
        self.stock = judge.draft.VALIDATORS
        own = {"pattern": self.pattern, "format": self.format, "multipleOf": self.multiple_of, "type": self.type}
        if "propertyNames" in self.stock:
            own["propertyNames"] = self.property_names
        if "dependencies" not in self.stock:
            own["dependencies"] = self.dependencies
        types = judge.draft.TYPE_CHECKER.redefine("integer", _is_integer)
        self.validator = jsonschema.validators.extend(judge.draft, own, type_checker=types)  # type: ignore[no-untyped-call]

    def judgement(self) -> Judgement:
        """The answer on which every way of settling the doubts agrees."""
        first = self.settled()
        tried = 0
        while tried < len(self.doubts) and first.valid is not None:
            tried = len(self.doubts)
            doubts = list(self.doubts)
            if tried > MAX_DOUBTS:
                ways = [doubts, *([doubt] for doubt in doubts[:MAX_DOUBTS])]
            else:
                ways = [list(way) for size in range(tried) for way in itertools.combinations(doubts, size + 1)]
            for way in ways:
                self.granted = set(way)
                other = self.settled()
                if other.valid != first.valid:
                    return Judgement(None, reason=f"validators differ on {way[0][:200]}", disputed=True)
                if len(way) == tried:  # with every doubt granted, what is left is a sure fault
                    first = other
        return first

    def settled(self) -> Judgement:
        self.with_formats = False
        fault = self.fault()
        self.with_formats = True
        asserted = self.fault() if '"format"' in self.judge.source else fault
        if asserted is None:
            depends = Judgement(None, reason="it depends on asserting format", disputed=True)
            return Judgement(True) if fault is None else depends
        error = _culprit(fault or asserted)
        keyword = "format" if fault is None else str(error.validator or "false")
        return Judgement(False, keyword, pointer_to(error.absolute_path), fault is None, _brief(error))

    def fault(self) -> ValidationError | None:
        schema = self.prepared(self.judge.source) if self.judge.matches_keys else self.judge.schema
        validator = self.validator(schema, registry=Registry())
        if self.part is not None:
            validator = validator.evolve(schema=self.prepared(self.part))
        return next(validator.iter_errors(self.value), None)

    def prepared(self, source: str) -> Any:
        """A schema with each key pattern replaced by the keys that it matches, since jsonschema gives them to re."""
        schema = _load(source)
        nodes = list(subschemas(schema))
        _forget_dialect(nodes)
        for node in nodes:
            if isinstance(patterns := node.get("patternProperties"), dict):
                node["patternProperties"] = {}
                for number, (pattern, inner) in enumerate(patterns.items()):
                    matched = "|".join(re.escape(key) for key in sorted(self.keys) if self.matches(pattern, key))
                    choices = matched if matched or ("" in self.keys and self.matches(pattern, "")) else "(?!)"
                    node["patternProperties"][rf"(?#{number})\A(?:{choices})\Z"] = inner
        return schema

    def decide(self, answer: bool | None, doubt: str) -> bool:
        if answer is None and doubt not in self.doubts:
            self.doubts.append(doubt)
        return doubt in self.granted if answer is None else answer

    def matches(self, pattern: str, text: str) -> bool:
        return self.decide(self.judge.search(pattern, text, self.deadline), f"whether {text!r} matches {pattern!r}")

    def pattern(self, validator: Any, pattern: Any, value: Any, schema: Any) -> Errors:
        if isinstance(value, str) and not self.matches(pattern, value):
            yield ValidationError(f"{value!r} does not match {pattern!r}")

    def format(self, validator: Any, name: Any, value: Any, schema: Any) -> Errors:
        applies = self.with_formats and isinstance(value, str)
        if applies and not self.decide(formats.conforms(value, name), f"whether {value!r} is a valid {name}"):
            yield ValidationError(f"{value!r} is not a valid {name}")

    def multiple_of(self, validator: Any, step: Any, value: Any, schema: Any) -> Errors:
        if validator.is_type(value, "number"):
            if any(max(abs(Decimal(n).adjusted()), len(str(n))) > MAX_EXPONENT for n in (value, step)):
                raise Undecided("a number is too long to divide")
            if Fraction(value) % Fraction(step):
                yield ValidationError(f"{value} is not a multiple of {step}")

    def type(self, validator: Any, types: Any, value: Any, schema: Any) -> Errors:
        for error in self.stock["type"](validator, types, value, schema):
            if not (value is None and schema.get("nullable") is True and self.decide(None, "OpenAPI's nullable")):
                yield error

    def property_names(self, validator: Any, names: Any, value: Any, schema: Any) -> Errors:
        for error in self.stock["propertyNames"](validator, names, value, schema):
            yield ValidationError(f"the key {error.message}")

    def dependencies(self, validator: Any, needs: Any, value: Any, schema: Any) -> Errors:
        for error in jsonschema.Draft7Validator.VALIDATORS["dependencies"](validator, needs, value, schema):
            if not self.decide(None, "dependencies, which later drafts dropped"):
                yield error
