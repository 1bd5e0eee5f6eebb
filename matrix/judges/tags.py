"""Structural tags: text, JSON and regexes in sequence, as xgrammar defines them."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from ..util.json_data import dig, items, loads
from .base import Deadline, Judgement, Undecided

Inner = Callable[[str, object, str], Judgement]
Node = dict[str, Any]
_FIELDS = {
    "const_string": {"value"}, "json_schema": {"json_schema"}, "regex": {"pattern"}, "any_text": {"excludes"},
    "sequence": {"elements"}, "or": {"elements"}, "optional": {"content"}, "tag": {"begin", "content", "end"},
    "triggered_tags": {"triggers", "tags", "at_least_one", "stop_after_first", "excludes"},
    "tags_with_separator": {"tags", "separator", "at_least_one", "stop_after_first"},
}  # fmt: skip


def read(constraint: Any) -> Node:
    """The format of a tag in either of vLLM's forms, given as a value or as JSON text."""
    given = loads(constraint) if isinstance(constraint, str) else constraint
    node = dig(given, "format")
    if structures := items(dig(given, "structures")):
        content = ({"type": "json_schema", "json_schema": dig(it, "schema")} for it in structures)
        tags = [
            {"begin": dig(it, "begin"), "content": own, "end": dig(it, "end")}
            for it, own in zip(structures, content, strict=True)
        ]
        node = {"type": "triggered_tags", "triggers": given.get("triggers"), "tags": tags}
    return _checked(node)


def _checked(node: Any, usual: str = "") -> Node:
    if not isinstance(node, dict):
        raise Undecided("a structural tag needs a format, and each of its parts is an object")
    kind = str(node.get("type", usual))
    unknown = [
        name
        for name, value in node.items()
        if value and name not in ("type", *_FIELDS.get(kind, ())) and (name, value) != ("style", "json")
    ]
    if kind not in _FIELDS or unknown:
        raise Undecided(f"a structural tag's {unknown[0] if kind in _FIELDS else kind!r} is not judged")
    inner: Node = {
        name: [_checked(it, "tag" if name == "tags" else "") for it in items(node.get(name))]
        for name in _FIELDS[kind] & {"elements", "tags"}
    }
    inner |= {"content": _checked(node.get("content"))} if "content" in _FIELDS[kind] else {}
    inner |= {"end": items(node.get("end")) or [node.get("end")]} if kind == "tag" else {}
    found = {"excludes": [], "triggers": [], **node, "type": kind, **inner}
    texts = [found.get(name) for name in _FIELDS[kind] & {"value", "pattern", "begin", "separator"}]
    lists = (found["excludes"], found["triggers"], found.get("end", []))
    if not all(isinstance(own, list) and all(isinstance(text, str) for text in own) for own in (texts, *lists)):
        raise Undecided(f"a structural tag's {kind} has something else where a text belongs")
    return found


class _Matching:
    """Each method gives the positions at which a part that starts at ``at`` may end."""

    def __init__(self, text: str, deadline: Deadline, verdict: Inner) -> None:
        self.text, self.deadline, self.verdict = text, deadline, verdict

    def literal(self, options: list[str], at: int) -> set[int]:
        return {at + len(option) for option in options if self.text.startswith(option, at)}

    def free(self, banned: list[str], at: int) -> range:
        found = (self.text.find(word, at) + len(word) for word in banned if word and word in self.text[at:])
        return range(at, min(found, default=len(self.text) + 1))

    def allows(self, kind: str, constraint: object, start: int, end: int) -> bool:
        self.deadline.left()
        judged = self.verdict(kind, constraint, self.text[start:end])
        if judged.valid is None:
            raise Undecided(judged.reason)
        return not judged.preventable or judged.format_only

    def json(self, schema: object, at: int) -> set[int]:
        try:
            end = json.JSONDecoder().raw_decode(self.text, len(self.text) - len(self.text[at:].lstrip(" \t\r\n")))[1]
        except ValueError:
            return set()
        padded = len(self.text) - len(self.text[end:].lstrip(" \t\r\n"))
        return set(range(end, padded + 1)) if self.allows("json", schema, at, end) else set()

    def ends(self, node: Node, at: int, closers: list[str]) -> set[int]:
        self.deadline.left()
        match node["type"]:
            case "const_string":
                return self.literal([node["value"]], at)
            case "json_schema":
                return self.json(node.get("json_schema"), at)
            case "regex":
                return {end for end in range(at, len(self.text) + 1) if self.allows("regex", node["pattern"], at, end)}
            case "any_text":
                return set(self.free([*node["excludes"], *closers], at))
            case "or":
                return {end for inner in node["elements"] for end in self.ends(inner, at, closers)}
            case "optional":
                return {at} | self.ends(node["content"], at, closers)
            case "tag":
                inside = (
                    end
                    for start in self.literal([node["begin"]], at)
                    for end in self.ends(node["content"], start, node["end"])
                )
                return {end for start in inside for end in self.literal(node["end"], start)}
            case "sequence":
                reached = {at}
                for inner in node["elements"]:
                    reached = {end for start in reached for end in self.ends(inner, start, closers)}
                return reached
        return set(self.tags(node, at, closers))

    def tags(self, node: Node, at: int, closers: list[str]) -> Iterator[int]:
        """Tags with a separator between them, or with free text in which no trigger occurs."""
        banned = [*node["triggers"], *node["excludes"], *closers]
        has_text = node["type"] == "triggered_tags"
        starts: set[int] = {at} if node.get("at_least_one") or not has_text else set(self.free(banned, at))
        yield from () if node.get("at_least_one") else starts
        seen: set[int] = set()
        while starts := starts - seen:
            seen |= starts
            after = {end for start in starts for tag in node["tags"] for end in self.ends(tag, start, closers)}
            yield from after
            if node.get("stop_after_first"):
                return
            starts = {
                end
                for start in after
                for end in (self.free(banned, start) if has_text else self.literal([node["separator"]], start))
            }
            yield from starts if has_text else ()


def judge(node: Node, verdict: Inner, text: str, deadline: Deadline) -> Judgement:
    """Whether the whole text fits the format. ``verdict`` judges the JSON and the regexes in it."""
    if len(text) in _Matching(text, deadline, verdict).ends(node, 0, []):
        return Judgement(True)
    return Judgement(False, "structural_tag", reason="does not fit the structural tag")
