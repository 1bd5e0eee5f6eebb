"""Values such as real traffic has, put wherever a schema takes them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from typing import Any

from ..constraints import Constraint
from ..constraints.spelling import COMPACT, Raw
from ..constraints.values import Path
from ..judges.subschemas import pointer_to
from .plan import Example
from .shapes import Shape, shapes

MAX_PLACES = 200
"""How many places of a schema are offered one value."""
_FREE_FORM = {"name": "Ada", "count": 2, "ratio": 0.5, "on": True, "none": None, "list": [1, "a"], "more": {"a": 1}}
_OTHERS: tuple[tuple[Any, ...], ...] = ((42, -7), (2.5,), (True, False), (_FREE_FORM,))
"""The values of each other type."""


def _shapes_at(root: Any, path: Path) -> list[Shape]:
    """The shapes that the value at a path may have."""
    found = shapes(root, root, ())
    for step in path:
        inner = [
            schema
            for shape in found
            for schema in (
                shape.all("items", of=dict)
                if isinstance(step, int)
                else [it[step] for it in shape.all("properties", of=dict) if step in it]
                or shape.all("additionalProperties", of=dict)
            )
        ]
        found = [shape for schema in inner for shape in shapes(root, schema, ())]
    return found


def _is_free_form(found: Sequence[Shape]) -> bool:
    return not any(it.all("properties") for it in found)


def _invites_keys(found: Sequence[Shape]) -> bool:
    return _is_free_form(found) or any(any(it.all("additionalProperties")) for it in found)


def _places(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    yield path, value
    members = value.items() if isinstance(value, dict) else enumerate(value[:1]) if isinstance(value, list) else ()
    for step, inner in members:
        yield from _places(inner, (*path, step))


def _with(value: Any, path: Path, new: Any) -> Any:
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = _with(value[path[0]], path[1:], new)
    return copy


class Everyday:
    """Varies the ``valid`` values of a constraint. Whether a variant is valid too is the judge's decision."""

    def __init__(self, constraint: Constraint, valid: Sequence[Example]) -> None:
        self.constraint = constraint
        self.hosts: dict[tuple[Path, type], Any] = {}
        """For each place, and each type that it takes, the shortest value that has it."""
        for value in sorted((each.value for each in valid), key=lambda value: len(COMPACT.spell(value))):
            for path, inner in _places(value):
                self.hosts.setdefault((path, type(inner)), value)

    def _paths(self, kind: type) -> list[Path]:
        return [path for path, there in self.hosts if there is kind][:MAX_PLACES]

    def _fitting(self, new: Any, paths: Sequence[Path]) -> Iterator[Example]:
        for path in paths:
            value = _with(self.hosts[path, type(new)], path, new)
            if self.constraint.judge(COMPACT.spell(value)).valid:
                yield Example(value, None, pointer_to(path))

    def holding(self, text: str) -> list[Example]:
        """A valid value with ``text`` for one of its strings, if the constraint takes it anywhere."""
        if not self.constraint.kind.is_json:
            return [Example(Raw(text), None, None)] if self.constraint.judge(text).valid else []
        return list(islice(self._fitting(text, self._paths(str)), 1))

    def values(self, texts: Sequence[str]) -> list[Example]:
        """Valid values that have each of the texts, and values of the other types, in every place that takes them."""
        if not self.constraint.kind.is_json:
            return [each for text in texts for each in self.holding(text)]
        root = self.constraint.value
        free = [path for path in self._paths(dict) if path and _is_free_form(_shapes_at(root, path))]
        paths = {kind: self._paths(kind) for kind in (str, int, float, bool)} | {dict: free}
        rows = zip_longest(texts, *_OTHERS)
        return [each for row in rows for each in self._packed((it, at) for it in row for at in paths.get(type(it), ()))]

    def _packed(self, wanted: Iterable[tuple[Any, Path]]) -> list[Example]:
        """Each value in its place, in few examples: it joins the first example that it fits."""
        packed: list[Example] = []
        for new, path in wanted:
            for number, each in enumerate(packed):
                if (joined := self._joined(each.value, path, new)) is not None:
                    packed[number] = Example(joined, None, each.pointer)
                    break
            else:
                packed += self._fitting(new, [path])
        return packed

    def _joined(self, value: Any, path: Path, new: Any) -> Any:
        there = dict(_places(value))
        if path not in there and isinstance(value, dict) and path[0] not in value:
            value = {**value, path[0]: self.hosts[path, type(new)][path[0]]}
        elif type(there.get(path)) is not type(new):
            return None
        joined = as_invited(self.constraint.value, _with(value, path, new))
        return joined if self.constraint.judge(COMPACT.spell(joined)).valid else None


def as_invited(root: Any, value: Any, path: Path = ()) -> Any:
    """A value with its keys in the schema's order, and without those that the schema does not invite."""
    if isinstance(value, list):
        return [as_invited(root, inner, (*path, place)) for place, inner in enumerate(value)]
    if not isinstance(value, dict):
        return value
    found = _shapes_at(root, path)

    def declared(shape: Shape) -> list[str]:
        named = (key for keys in (*shape.all("properties", of=dict), *shape.all("required", of=list)) for key in keys)
        return [key for key in dict.fromkeys(named) if key in value]

    keys = max(map(declared, found), key=len, default=[])
    if _invites_keys(found) or any(shape.all("patternProperties") for shape in found):
        keys += [key for key in value if key not in keys]
    return {key: as_invited(root, value[key], (*path, key)) for key in keys}
