"""JSON and YAML from users' files, with errors that name the line and with limits on nesting and size."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from ..errors import UsageError

MAX_DEPTH = 100
MAX_VALUES = 500_000
MAX_TORN = 100
"""How many unreadable lines of one file are named before the rest is given up."""

_GAP = re.compile(r"[\s\ufeff]*")
_NEXT_LINE = re.compile(r"\n(?=[{\[])")


def checked(value: Any, where: str) -> Any:
    """A value that is JSON data within the limits."""
    todo, count = [(value, 1)], 0
    while todo:
        node, depth = todo.pop()
        count += 1
        if depth > MAX_DEPTH:
            raise UsageError(f"{where}: nested more deeply than the limit of {MAX_DEPTH} levels")
        if count > MAX_VALUES:
            raise UsageError(f"{where}: more than the limit of {MAX_VALUES:,} values")
        if isinstance(node, dict | list):
            todo += [(inner, depth + 1) for inner in (node.values() if isinstance(node, dict) else node)]
        elif not (node is None or isinstance(node, str | int) or (isinstance(node, float) and math.isfinite(node))):
            raise UsageError(f"{where}: {node!r} is not a JSON value")
    return value


def json_lines(text: str, name: str) -> Iterator[tuple[int, Any] | UsageError]:
    """Each JSON value in ``text`` with the line on which it starts, or why it cannot be read.

    After such a one, reading goes on at the next line that starts with a bracket.
    """
    start, end, line, torn = 0, 0, 1, 0
    while (gap := _GAP.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start = gap.end()
        if torn == MAX_TORN:
            yield UsageError(f"{name}:{line}: the rest is not read, after the limit of {MAX_TORN} bad lines")
            return
        try:
            value, end = _json_at(text, start, name, line)
        except UsageError as error:
            yield error
            onward = _NEXT_LINE.search(text, start)
            end, torn = onward.end() if onward else len(text), torn + 1
        else:
            yield line, value


def _json_at(text: str, start: int, name: str, line: int) -> tuple[Any, int]:
    try:
        value, end = json.JSONDecoder().raw_decode(text, start)
    except json.JSONDecodeError as error:
        if _NEXT_LINE.search(text, start, error.pos + 1):
            raise UsageError(f"{name}:{line}: not JSON: the value that starts here does not end") from None
        raise UsageError(f"{name}:{error.lineno}:{error.colno}: not JSON: {error.msg}") from None
    except ValueError:
        raise UsageError(f"{name}:{line}: a number is too long") from None
    except RecursionError:
        raise UsageError(f"{name}:{line}: nested more deeply than the limit of {MAX_DEPTH} levels") from None
    return checked(value, f"{name}:{line}"), end


def json_values(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """The same, but the first value that cannot be read raises."""
    for found in json_lines(text, name):
        if isinstance(found, UsageError):
            raise found
        yield found


@cache
def _yaml_constructor() -> type:
    """Made on first use, since the library takes long to import."""
    from ruamel.yaml import ScalarNode
    from ruamel.yaml.constructor import SafeConstructor

    def key_of(node: Any) -> str:
        if not isinstance(node, ScalarNode):
            raise ValueError(f"the key on line {node.start_mark.line + 1} is not text")
        return str(node.value)

    class AsJson(SafeConstructor):
        """YAML 1.2 as JSON data: keys and dates stay text, and merges cannot multiply without limit."""

        def flatten_mapping(self, node: Any) -> None:
            super().flatten_mapping(node)
            if len(node.value) > MAX_VALUES:
                raise ValueError(f"more than the limit of {MAX_VALUES:,} values")

        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            self.flatten_mapping(node)
            return {key_of(key): self.construct_object(value, deep) for key, value in node.value}

    for tag in ("timestamp", "value"):
        AsJson.add_constructor(f"tag:yaml.org,2002:{tag}", SafeConstructor.construct_yaml_str)
    return AsJson


def _refuse_large_yaml(text: str, name: str) -> None:
    """Count values with libyaml, which is far faster than the reader of YAML 1.2. That names any other fault."""
    import yaml

    nodes: list[int] = []  # for each open collection, how many nodes make one value
    count = 0.0
    with suppress(yaml.YAMLError):
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            if isinstance(event, yaml.NodeEvent):
                count = count + 1 / nodes[-1] if nodes else 1
            if isinstance(event, yaml.CollectionStartEvent):
                nodes.append(2 if isinstance(event, yaml.MappingStartEvent) else 1)
            elif isinstance(event, yaml.CollectionEndEvent):
                nodes.pop()
            if count > MAX_VALUES:
                raise UsageError(f"{name}: more than the limit of {MAX_VALUES:,} values")
            if len(nodes) > MAX_DEPTH:
                raise UsageError(f"{name}: nested more deeply than the limit of {MAX_DEPTH} levels")


def yaml_values(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Each YAML document in ``text``, as JSON data, with the line on which it starts."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import MarkedYAMLError, YAMLError

    if len(text) > MAX_VALUES:
        _refuse_large_yaml(text, name)
    try:
        yaml = YAML(typ="safe", pure=True)
        yaml.Constructor = _yaml_constructor()
        for node in yaml.compose_all(text):
            line = node.start_mark.line + 1
            if (value := yaml.constructor.construct_document(node)) is not None:
                yield line, checked(value, f"{name}:{line}")
    except MarkedYAMLError as error:
        place = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{name}{place}: not YAML: {error.problem}") from None
    except (YAMLError, ValueError, KeyError, AttributeError, TypeError, AssertionError) as error:
        raise UsageError(f"{name}: not YAML: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise UsageError(f"{name}: nested more deeply than the limit of {MAX_DEPTH} levels") from None
