"""Walking a schema, and rewriting each node that backends are known to misread."""

import contextlib
from collections.abc import Iterator
from enum import IntEnum
from itertools import combinations, product
from typing import Any

from ...judges.subschemas import pointer_to, subschemas, with_children
from ..shapes import HINTS
from . import tidying, values, wording
from .keywords import COMBINING, TURNING, Cannot, Node, Step, as_type, asserted, notes, stated_types, type_of
from .merging import merged
from .negation import conditions, is_exclusion, negated
from .references import PREFIX, Document, names_in

MAX_CASES, MAX_WORK = 32, 3000
"""The most branches for one value, and for a whole schema the most nodes that are unfolded."""
_LISTED_FOR = {"multipleOf", "uniqueItems", "contains"}
_INWARDS = ("properties", "additionalProperties", "patternProperties", "items", "prefixItems", "anyOf")
"""Narrowing what is under these can only narrow the whole."""


class Level(IntEnum):
    """How much a rewrite may change."""

    TYPES = 0
    STRUCTURE = 1
    FORMATS = 2


def _tangle(node: Node) -> str | None:
    """What unfolding a node would do, if it is one that needs it."""
    own = asserted(node)
    if listed := own & {"enum", "const"}:
        fits = all(type_of(value) in stated_types(node) for value in values.candidates(node, {}))
        if own - {"type"} != {min(listed)} or not fits:
            return "list only the values that pass"
    if (combining := own & COMBINING) and own not in ({"$ref"}, {"anyOf"}):
        return f"unfold {', '.join(keyword for keyword in node if keyword in combining)}"
    if "patternProperties" in own and "properties" in own:
        return "merge patternProperties into properties"
    if not set(node.get("required", ())) <= node.get("properties", {}).keys():
        return "put the required keys in properties"
    return None


class Rewriter:
    """One pass over a document. With ``exact`` it adds no type, and so can show that two branches share no value."""

    def __init__(self, document: Document, level: Level) -> None:
        self.document, self.level = document, level
        self.steps: list[Step] = []
        self._work, self._exact = 0, False

    def whole(self) -> Any:
        """The new schema."""
        given, root = self.document.definitions, self._node(self.document.root, "#", frozenset())
        if not isinstance(root, dict):
            return root
        done: dict[str, Any] = {}
        steps: dict[str, list[Step]] = {"": self.steps}
        while waiting := [name for name in names_in([root, *done.values()]) if name not in done]:
            name, self.steps = waiting[0], steps.setdefault(waiting[0], [])
            done[name] = self._node(given[name], PREFIX + name, frozenset([name]))
        turned = [node.get(keyword) for node in subschemas([root, *done.values()]) for keyword in TURNING]
        kept: dict[str, Any] = {}
        while waiting := [name for name in names_in([turned, *kept.values()]) if name not in kept]:
            kept[waiting[0]] = given[waiting[0]]
        self.steps = [step for name, own in steps.items() if name not in kept for step in own]
        return {**self.document.header, **root, **({"$defs": done | kept} if done else {})}

    def _node(self, node: Any, where: str, trail: frozenset[str]) -> Any:
        if not isinstance(node, dict):
            return node
        if self.level > Level.TYPES:
            node = self._tidied(self._as_union(node, where, trail), where)
            if done := _tangle(node):
                known = len(self.steps)
                try:
                    self.steps.append(Step(f"{done} at {where}"))
                    return self._worded(node, self._unfolded(node, where, trail), where)
                except Cannot:
                    del self.steps[known:]
        return self._plain(node, where, trail)

    def _worded(self, old: Node, new: Any, where: str) -> Any:
        new, lost = wording.kept(old, new, self.document.definitions)
        self.steps += [Step(f"leave out the {' and '.join(lost)} of the parts of {where}")] if lost else []
        return new

    def _as_union(self, node: Node, where: str, trail: frozenset[str]) -> Node:
        if "oneOf" not in node or "anyOf" in node or not self._are_disjoint(node["oneOf"], trail):
            return node
        self.steps.append(Step(f"write oneOf as anyOf at {where}, since no value fits two branches"))
        return {"anyOf" if keyword == "oneOf" else keyword: value for keyword, value in node.items()}

    def _are_disjoint(self, branches: list[Any], trail: frozenset[str]) -> bool:
        known, was_exact, self._exact = len(self.steps), self._exact, True
        try:
            return all(self._unfolded({"allOf": list(pair)}, "", trail) is False for pair in combinations(branches, 2))
        except Cannot:
            return False
        finally:
            self._exact = was_exact
            del self.steps[known:]

    def _tidied(self, node: Node, where: str) -> Node:
        idle = list(dict.fromkeys(tidying.idle(node)))
        self.steps += (Step(f"drop {keyword} at {where}, where it has no effect") for keyword in idle)
        node = {keyword: value for keyword, value in node.items() if keyword not in idle}
        if folded := tidying.with_length_in_pattern(node):
            self.steps.append(Step(f"fold the length into the pattern at {where}"))
            return folded
        if self.level == Level.FORMATS and (spelt := tidying.with_format_as_pattern(node)):
            self.steps.append(Step(f"write the format {node['format']} as a pattern at {where}"))
            return spelt
        return node

    def _typed(self, node: Node, where: str) -> Node:
        types = [kind for kind, keywords in HINTS.items() if keywords & node.keys()]
        if self._exact or not types or node.keys() & {"type", "enum", "const", "$ref", "allOf", "anyOf", "oneOf"}:
            return node
        words = " and ".join(f"{kind}s" for kind in types)
        self.steps.append(Step(f"add the type {' or '.join(types)} at {where}", f"{where} takes only {words}"))
        return {"type": as_type(types), **node}

    def _plain(self, node: Node, where: str, trail: frozenset[str]) -> Any:
        """A node with nothing to unfold, or that could not be unfolded."""
        node = self._typed(node, where)
        if self.level > Level.TYPES and node.keys() & _LISTED_FOR and not node.keys() & COMBINING:
            with contextlib.suppress(Cannot):
                listed = self.document.accepts(node, values.candidates(node, self.document.definitions))
                self.steps.append(Step(f"list the {len(listed)} values at {where}"))
                return self._worded(node, {**notes(node), **values.listing(listed)} if listed else False, where)

        def inner(child: Any, path: tuple[str, ...]) -> Any:
            stands_alone = path[0] != "anyOf" or asserted(node) == {"anyOf"}
            return self._node(child, where + pointer_to(path), trail) if path[0] in _INWARDS and stands_alone else child

        return with_children(node, inner)

    def _unfolded(self, node: Node, where: str, trail: frozenset[str]) -> Any:
        """A union of nodes that have no combining keyword, or False if nothing satisfies it."""
        opened: set[str] = set()
        cases = self._cases(node, trail, opened)
        found = [branch for parts in cases for branch in self._branches(parts, where, trail | opened)]
        found = [branch for place, branch in enumerate(found) if repr(branch) not in map(repr, found[:place])]
        if len(found) > 1 and all(asserted(branch) <= {"type", "enum"} and "enum" in branch for branch in found):
            found = [values.listing(list({repr(value): value for each in found for value in each["enum"]}.values()))]
        if len(found) > MAX_CASES:
            raise Cannot
        if len(found) < 2:
            return {**found[0], **notes(node)} if found else False
        own = notes(node)
        return {**own, "anyOf": [{key: it for key, it in each.items() if own.get(key, ...) != it} for each in found]}

    def _cases(self, node: Any, trail: frozenset[str], opened: set[str]) -> list[list[Node]]:
        """Lists of plain nodes. A value is valid if it satisfies every node of some list."""
        self._work += 1
        if self._work > MAX_WORK:
            raise Cannot
        if not isinstance(node, dict):
            return [[]] if node else []
        own = {key: it for key, it in node.items() if key not in COMBINING or (key == "not" and is_exclusion(it))}
        groups = [[[own]]]
        if "$ref" in node:
            if (name := node["$ref"].removeprefix(PREFIX)) in trail:
                raise Cannot
            opened.add(name)
            groups.append(self._cases(self.document.definitions[name], trail | {name}, opened))
        for choice in self._choices(node, trail):
            groups.append([case for option in choice for case in self._cases(option, trail, opened)])
        found: list[list[Node]] = [[]]
        for group in groups:
            found = [left + right for left, right in product(found, group)]
            if len(found) > 4 * MAX_CASES:
                raise Cannot
        return found

    def _choices(self, node: Node, trail: frozenset[str]) -> Iterator[list[Any]]:
        yield from ([part] for part in node.get("allOf", ()))
        yield from [node["anyOf"]] if "anyOf" in node else ()
        if (branches := node.get("oneOf")) and self._are_disjoint(branches, trail):
            yield branches
        elif branches:
            yield [
                {"allOf": [each if place == own else {"not": each} for place, each in enumerate(branches)]}
                for own in range(len(branches))
            ]
        if "not" in node and not is_exclusion(node["not"]):
            yield negated(node["not"], self.document.definitions)
        yield from conditions(node, self.document.is_recent)

    def _branches(self, parts: list[Node], where: str, trail: frozenset[str]) -> Iterator[Node]:
        if listed := next((part for part in parts if part.keys() & {"enum", "const"}), None):
            left = self.document.accepts({"allOf": parts}, values.candidates(listed, {}))
            yield from [{**notes(listed), **values.listing(left)}] if left else []
            return
        if (whole := merged(parts, self.document)) is None:
            return
        excluded = [part["not"] for part in parts if "not" in part]
        with contextlib.suppress(Cannot):
            if excluded:
                left = self.document.accepts({"allOf": parts}, values.candidates(whole, self.document.definitions))
                yield from [{**notes(whole), **values.listing(left)}] if left else []
                return
        options = [whole]
        for each in sorted(excluded, key=lambda each: "type" not in each):
            options = [rest for option in options for rest in values.without(option, each)]
        for option in (option for option in options if not values.is_empty(option)):
            branch = self._plain(self._tidied(option, where), where, trail)
            yield from () if branch is False else _possible(branch)


def _possible(node: Node) -> list[Node]:
    """The node, unless it needs a key that nothing can fill. A closed object need not name such keys."""
    members = node.get("properties", {})
    if any(members.get(name) is False for name in node.get("required", ())):
        rest = {key: value for key, value in node.items() if key not in HINTS["object"]}
        return values.without(rest, {"type": "object"})
    if node.get("additionalProperties") is False and "patternProperties" not in node and members:
        return [{**node, "properties": {name: inner for name, inner in members.items() if inner is not False}}]
    return [node]
