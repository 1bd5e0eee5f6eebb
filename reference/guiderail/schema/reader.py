"""Turn a schema document into a formula."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..limits import MAX_CASES, UNBOUNDED, ConstraintError, spend
from . import keywords
from .document import RECURSIVE_ANCHOR, UNDECLARED, Document, Place
from .keywords import get
from .shapes import EVERYTHING, FALSE, KINDS, TRUE, Arrays, Members, Objects, Shape, Strings, Tally, Term
from .style import ExtraKeys
from .terms import Terms

_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_DEPENDENCIES = ("dependencies", "dependentRequired", "dependentSchemas")
_UNEVALUATED = {"unevaluatedProperties", "unevaluatedItems"}
_IN_PLACE = {*_REFERENCES, *_DEPENDENCIES, "allOf", "anyOf", "oneOf", "not", "if", "enum", "const"}
_OF_ARRAYS = {"items", "prefixItems", "contains", "uniqueItems", "minItems", "maxItems"}
_OF_OBJECTS = {
    *("properties", "patternProperties", "additionalProperties", "propertyNames"),
    *("required", "minProperties", "maxProperties"),
}
_INVITATIONS = ("additionalProperties", "unevaluatedProperties", "propertyNames")
_OF_KIND = {
    "number": keywords.OF_NUMBERS,
    "string": keywords.OF_STRINGS,
    "array": _OF_ARRAYS,
    "object": {*_OF_OBJECTS, *_INVITATIONS, "discriminator"},
}
_OF_KINDS = set().union(*_OF_KIND.values())
_BEYOND_TYPE = _IN_PLACE.union(_UNEVALUATED, keywords.DRAFT_3, keywords.DRAFTS_OF, _OF_KINDS)
"""Every keyword that bears on a value by itself, but `type`. Most subschemas have none of them."""
_BESIDE_REF = {"type", *_BEYOND_TYPE} - {"$ref"}

Scope = tuple[tuple[str, str], ...]
"""For each dynamic anchor in scope, the outermost resource that defines it. It may also hold these two marks."""
_NEGATED = ("#", "")
_TESTED = ("#tested", "")  # under `if`, `not` or `contains`, where `properties` does not list all that an object holds


class Outcome(NamedTuple):
    """One way in which a value can satisfy a schema, and the members and items that this evaluates."""

    term: Term
    names: frozenset[str] = frozenset()
    keys: tuple[Term, ...] = ()
    items: int = 0
    contained: tuple[Term, ...] = ()


def _only_type(schema: Any) -> str:
    """Return the one type of a schema that says nothing else, or an empty string."""
    name = schema.get("type") if isinstance(schema, dict) and _BEYOND_TYPE.isdisjoint(schema) else ""
    return name if isinstance(name, str) else ""


class Reader:
    """Reads the schemas that the root can reach."""

    def __init__(self, document: Document, terms: Terms, extra_keys: ExtraKeys) -> None:
        self._notes_invitations = extra_keys == "invited"
        self._document = document
        self._terms = terms
        self._patterns = keywords.Patterns()
        self._references: dict[tuple[str, Scope], Term] = {}
        self._pending: list[tuple[Term, Callable[[], Term]]] = []
        self._read: dict[tuple[str, Scope], Term] = {}
        self._types: dict[str, Term] = {}
        self._tracing: set[str] = set()

    def root(self) -> Term:
        """Return the formula of the whole document."""
        term = self._term(self._document.root, ())
        while self._pending:
            reference, read = self._pending.pop()
            reference.parts = (read(),)
        return term

    def _later(self, place: Place, read: Callable[[], Term]) -> Term:
        """Return a formula that is read after the present one, since it may lead back here."""
        reference = Term("ref", where=place.pointer)
        self._pending.append((reference, read))
        return reference

    def _enter(self, place: Place, scope: Scope) -> Scope:
        anchors = self._document.dynamic_anchors(place.base)
        return (*scope, *((name, place.base) for name in anchors if name not in dict(scope))) if anchors else scope

    def _term(self, place: Place, scope: Scope) -> Term:
        if isinstance(place.value, bool):
            return TRUE if place.value else FALSE
        if not isinstance(place.value, dict):
            raise ConstraintError(f"the schema at {place.pointer} must be an object or a boolean")
        if name := _only_type(place.value):
            if name not in self._types:
                self._types[name] = self._leaf(place, scope)
            return self._types[name]
        key = (place.pointer, scope)
        if key not in self._read:
            spend(15 + len(place.pointer) // 200)
            scope = self._enter(place, scope)
            # Up to draft 7, what stands beside a `$ref` is ignored.
            if "$ref" in place.value and (place.draft <= 7 or _BESIDE_REF.isdisjoint(place.value)):
                self._read[key] = self._reference(place, "$ref", scope)
            elif _UNEVALUATED.isdisjoint(place.value):
                self._read[key] = self._terms.all_of(*self._conjuncts(place, scope))
            else:
                self._read[key] = self._later(
                    place, lambda: self._terms.any_of(*(each.term for each in self._outcomes(place, scope)))
                )
        return self._read[key]

    def _negated(self, place: Place, scope: Scope) -> Scope:
        return scope if place.draft == UNDECLARED or _NEGATED in scope else (*scope, _NEGATED)

    def _sub(self, place: Place, keyword: str, scope: Scope) -> Term:
        if keyword in ("not", "if") or (keyword == "contains" and "maxContains" in place.value):
            scope = self._negated(place, scope)
        if keyword in ("not", "if", "contains") and self._notes_invitations and _TESTED not in scope:
            scope = (*scope, _TESTED)
        return self._term(place.child(keyword), scope) if keyword in place.value else TRUE

    def _branches(self, place: Place, keyword: str) -> list[Place]:
        return [place.child(keyword, index) for index in range(len(get(place, keyword, list, ())))]

    def _target(self, place: Place, keyword: str, scope: Scope) -> Place:
        target = self._document.resolve(place, keyword)
        name = RECURSIVE_ANCHOR if keyword == "$recursiveRef" else place.value[keyword].partition("#")[2]
        anchored = self._document.dynamic_anchors(target.base).get(name) if keyword != "$ref" else None
        if anchored and anchored.pointer == target.pointer and name in dict(scope):
            return self._document.dynamic_anchors(dict(scope)[name])[name]
        return target

    def _reference(self, place: Place, keyword: str, scope: Scope) -> Term:
        target = self._target(place, keyword, scope)
        key = (target.pointer, scope)
        if key not in self._references:
            self._references[key] = self._later(target, lambda: self._term(target, scope))
        return self._references[key]

    def _conjuncts(self, place: Place, scope: Scope) -> Iterator[Term]:
        """Yield a formula for every keyword but the unevaluated ones, in the order that fixes the order of keys."""
        terms, schema = self._terms, place.value
        own = self._leaf(place, scope)
        if _IN_PLACE.isdisjoint(schema):
            yield own
            return
        for keyword in schema:
            if keyword == "properties":
                yield own
            elif keyword in _REFERENCES:
                yield self._reference(place, keyword, scope)
            elif keyword == "allOf":
                yield from (self._term(branch, scope) for branch in self._branches(place, keyword))
            elif keyword == "anyOf":
                yield terms.any_of(*(self._term(branch, scope) for branch in self._branches(place, keyword)))
            elif keyword == "oneOf":
                yield terms.any_of(*(term for _, term in self._exclusive(place, scope)))
            elif keyword in ("enum", "const"):
                yield terms.values(get(place, "enum", list) if keyword == "enum" else [schema["const"]], place.pointer)
        yield own
        if "not" in schema:
            yield terms.negation(self._sub(place, "not", scope))
        if "if" in schema and ("then" in schema or "else" in schema):
            test, then, otherwise = (self._sub(place, keyword, scope) for keyword in ("if", "then", "else"))
            yield terms.any_of(terms.all_of(then, test), terms.all_of(otherwise, terms.negation(test)))
        for present, needed in self._dependencies(place):
            then = needed if isinstance(needed, Term) else self._term(needed, scope)
            yield terms.any_of(terms.negation(present), terms.all_of(present, then))

    def _exclusive(self, place: Place, scope: Scope) -> Iterator[tuple[Place, Term]]:
        """Yield each branch of `oneOf`, with the formula that it alone holds."""
        branches = self._branches(place, "oneOf")
        if len(branches) > MAX_CASES:
            raise place.error("oneOf", f"has over {MAX_CASES} branches, which is the limit")
        options = [self._term(branch, self._negated(place, scope)) for branch in branches]
        denials = [self._terms.negation(option) for option in options]
        for index, branch in enumerate(branches):
            yield branch, self._terms.all_of(options[index], *denials[:index], *denials[index + 1 :])

    def _dependencies(self, place: Place) -> Iterator[tuple[Term, Term | Place]]:
        """Yield the formula that an object has some property, and what it must then satisfy."""
        for keyword in filter(place.value.__contains__, _DEPENDENCIES):
            for name, value in get(place, keyword, dict, {}).items():
                present = self._terms.only({"object": (Objects(required=(name,)),)}, place.pointer)
                if keyword == "dependentRequired" or (keyword == "dependencies" and isinstance(value, list)):
                    yield (
                        present,
                        self._terms.leaf({"object": (Objects(required=keywords.names(place, keyword, value)),)}),
                    )
                else:
                    yield present, place.child(keyword, name)

    def _leaf(self, place: Place, scope: Scope) -> Term:
        keywords.check_draft(place, _NEGATED in scope)
        if "type" not in place.value and _OF_KINDS.isdisjoint(place.value):
            return TRUE
        allowed = keywords.types(place)
        shapes: dict[str, tuple[Shape, ...]] = {}
        for kind in KINDS:
            shape: Shape
            if kind not in allowed:
                is_integer = kind == "number" and "integer" in allowed
                shapes[kind] = (keywords.numbers(place, integer=True),) if is_integer else ()
                continue
            if kind not in _OF_KIND or _OF_KIND[kind].isdisjoint(place.value):
                continue
            if kind in ("number", "string"):
                shape = keywords.numbers(place, integer=False) if kind == "number" else self._patterns.strings(place)
            else:
                shape = self._arrays(place, scope) if kind == "array" else self._objects(place, scope)
            if shape != EVERYTHING[kind]:
                shapes[kind] = (shape,)
        return self._terms.leaf(shapes, place.pointer)

    def _tuple_keywords(self, place: Place) -> tuple[str, str]:
        older = isinstance(place.value.get("items"), list)
        if older and "prefixItems" in place.value:
            raise place.error("items", "must be a schema when `prefixItems` stands beside it")
        if place.draft < 2020 and "prefixItems" in place.value and "items" in place.value:
            raise place.error("prefixItems", "changes the meaning of `items`, but is not in this schema's draft")
        return ("items", "additionalItems") if older else ("prefixItems", "items")

    def _arrays(self, place: Place, scope: Scope) -> Arrays:
        first, later = self._tuple_keywords(place)
        prefix = tuple(self._term(branch, scope) for branch in self._branches(place, first))
        rest = self._sub(place, later, scope)
        tallies = []
        if "contains" in place.value:
            least, most = keywords.count(place, "minContains", 1), keywords.count(place, "maxContains", UNBOUNDED)
            least = max(least, 1) if place.draft <= 7 else least
            tallies.append(Tally(0, self._sub(place, "contains", scope), least, most))
        unique = get(place, "uniqueItems", bool) or None
        return Arrays(*keywords.sizes(place, "Items"), prefix, None if rest is TRUE else rest, tuple(tallies), unique)

    def _pattern_keys(self, place: Place) -> dict[str, Term]:
        if "patternProperties" not in place.value:
            return {}
        return {
            source: self._terms.leaf(
                {"string": (Strings(patterns=((self._patterns.read(place, "patternProperties", source), True),)),)}
            )
            for source in get(place, "patternProperties", dict, ())
        }

    def _objects(self, place: Place, scope: Scope) -> Objects:
        named = tuple(get(place, "properties", dict, ()))
        members = place.value.get("properties", {}).items()
        for name, member in members:
            if isinstance(member, dict) and member.get("required") is True:
                raise place.child("properties", name).error("required", "true is of draft 3, which is not supported")
        properties = tuple(
            [
                (name, self._types.get(_only_type(member)) or self._term(place.child("properties", name), scope))
                for name, member in members
            ]
        )
        patterns = self._pattern_keys(place)
        every = [Members(keys, self._term(place.child("patternProperties", s), scope)) for s, keys in patterns.items()]
        if "additionalProperties" in place.value:
            others = self._terms.keys_other_than(named, patterns.values())
            every.append(Members(others, self._sub(place, "additionalProperties", scope)))
        if "propertyNames" in place.value:
            every.append(Members(self._terms.negation(self._sub(place, "propertyNames", scope)), FALSE))
        required = keywords.names(place, "required", place.value.get("required", []))
        rules = tuple(rule for rule in every if rule.values is not TRUE and rule.keys is not FALSE)
        shape = Objects(*keywords.sizes(place, "Properties"), properties, required, rules, (), named)
        if not self._notes_invitations:
            return shape
        is_open = "discriminator" in place.value or any(
            place.value.get(keyword, False) is not False for keyword in _INVITATIONS
        )
        invites = (*patterns.values(), *([TRUE] if is_open else []))
        return shape._replace(declares=bool(named) and _TESTED not in scope, invites=invites)

    def _outcomes(self, place: Place, scope: Scope) -> list[Outcome]:
        """Split a schema by what it evaluates. Evaluating more only helps, so the outcomes may overlap."""
        if not isinstance(place.value, dict):
            return [Outcome(self._term(place, scope))]
        if place.pointer in self._tracing:
            raise ConstraintError(f"`$ref` at {place.pointer}: the schema refers to itself without end")
        self._tracing.add(place.pointer)
        scope = self._enter(place, scope)
        if place.draft <= 7 and "$ref" in place.value:
            outcomes = self._outcomes(self._target(place, "$ref", scope), scope)
        else:
            outcomes = [self._own_outcome(place, scope)]
            for choices in self._choices(place, scope):
                if any(each[1:] != Outcome(TRUE)[1:] for each in choices):
                    outcomes = self._product(place, outcomes, choices)
            outcomes = [self._finish(place, scope, outcome) for outcome in outcomes]
        self._tracing.remove(place.pointer)
        return outcomes

    def _own_outcome(self, place: Place, scope: Scope) -> Outcome:
        schema = place.value
        first, later = self._tuple_keywords(place)
        return Outcome(
            self._terms.all_of(*self._conjuncts(place, scope)),
            frozenset(get(place, "properties", dict, ())),
            (TRUE,) if "additionalProperties" in schema else tuple(self._pattern_keys(place).values()),
            UNBOUNDED if later in schema else len(self._branches(place, first)),
            (self._sub(place, "contains", scope),) if "contains" in schema and place.draft >= 2020 else (),
        )

    def _choices(self, place: Place, scope: Scope) -> Iterator[list[Outcome]]:
        """Yield, for each keyword that applies a schema in place, the ways in which it can go."""
        terms, schema = self._terms, place.value
        for keyword in _REFERENCES:
            if keyword in schema:
                yield self._outcomes(self._target(place, keyword, scope), scope)
        for branch in self._branches(place, "allOf"):
            yield self._outcomes(branch, scope)
        for branch in self._branches(place, "anyOf"):
            yield [*self._outcomes(branch, scope), Outcome(TRUE)]
        if "oneOf" in schema:
            yield [each for branch in self._branches(place, "oneOf") for each in self._outcomes(branch, scope)]
        if "if" in schema:
            then, otherwise = (
                self._outcomes(place.child(k), scope) if k in schema else [Outcome(TRUE)] for k in ("then", "else")
            )
            failed = [Outcome(terms.negation(self._sub(place, "if", scope)))]
            passed = self._outcomes(place.child("if"), scope)
            yield self._product(place, then, passed) + self._product(place, otherwise, failed)
        for present, needed in self._dependencies(place):
            if isinstance(needed, Place):
                yield [*self._product(place, [Outcome(present)], self._outcomes(needed, scope)), Outcome(TRUE)]

    def _product(self, place: Place, left: list[Outcome], right: list[Outcome]) -> list[Outcome]:
        if len(left) * len(right) > MAX_CASES:
            raise ConstraintError(f"`unevaluated*` at {place.pointer} depends on over {MAX_CASES} cases, the limit")
        return [
            Outcome(
                self._terms.all_of(a.term, b.term),
                a.names | b.names,
                a.keys + b.keys,
                max(a.items, b.items),
                a.contained + b.contained,
            )
            for a in left
            for b in right
        ]

    def _finish(self, place: Place, scope: Scope, outcome: Outcome) -> Outcome:
        """Apply the schema's own unevaluated keywords to one outcome."""
        terms = self._terms
        shapes: dict[str, tuple[Shape, ...]] = {}
        if "unevaluatedProperties" in place.value:
            others = terms.keys_other_than(outcome.names, outcome.keys)
            shapes["object"] = (Objects(every=(Members(others, self._sub(place, "unevaluatedProperties", scope)),)),)
            outcome = outcome._replace(keys=(TRUE,))
        if "unevaluatedItems" in place.value and outcome.items < UNBOUNDED:
            rest = terms.any_of(*outcome.contained, self._sub(place, "unevaluatedItems", scope))
            shapes["array"] = (Arrays(prefix=(TRUE,) * outcome.items, rest=rest),)
            outcome = outcome._replace(items=UNBOUNDED)
        return outcome._replace(term=terms.all_of(outcome.term, terms.leaf(shapes, place.pointer)))
