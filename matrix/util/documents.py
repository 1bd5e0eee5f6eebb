"""JSON and YAML from users' files, with errors that name the line and with limits on nesting and size."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML, MappingNode, ScalarNode
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from ..errors import UsageError

MAX_DEPTH = 100
MAX_VALUES = 500_000

_GAP = re.compile(r"[\s\ufeff]*")


class _AsJson(SafeConstructor):
    """YAML 1.2 as JSON data: keys and dates stay text, and merges cannot multiply without limit."""

    def flatten_mapping(self, node: MappingNode) -> None:
        super().flatten_mapping(node)
        if len(node.value) > MAX_VALUES:
            raise ValueError(f"more than the limit of {MAX_VALUES:,} values")

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        self.flatten_mapping(node)
        return {_key(key): self.construct_object(value, deep) for key, value in node.value}


def _key(node: Any) -> str:
    if not isinstance(node, ScalarNode):
        raise ValueError(f"the key on line {node.start_mark.line + 1} is not text")
    return str(node.value)


for _tag in ("timestamp", "value"):
    _AsJson.add_constructor(f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_yaml_str)


def _checked(value: Any, where: str) -> Any:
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


def json_values(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value in ``text`` with the line on which it starts: one document, or JSON lines."""
    decoder = json.JSONDecoder()
    start, end, line = 0, 0, 1
    while (gap := _GAP.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start = gap.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise UsageError(f"{name}:{error.lineno}:{error.colno}: not JSON: {error.msg}") from None
        except ValueError:
            raise UsageError(f"{name}:{line}: a number is too long") from None
        except RecursionError:
            raise UsageError(f"{name}:{line}: nested more deeply than the limit of {MAX_DEPTH} levels") from None
        yield line, _checked(value, f"{name}:{line}")


def yaml_values(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Each YAML document in ``text``, as JSON data, with the line on which it starts."""
    try:
        yaml = YAML(typ="safe", pure=True)
        yaml.Constructor = _AsJson
        for node in yaml.compose_all(text):
            line = node.start_mark.line + 1
            if (value := yaml.constructor.construct_document(node)) is not None:
                yield line, _checked(value, f"{name}:{line}")
    except MarkedYAMLError as error:
        place = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{name}{place}: not YAML: {error.problem}") from None
    except (YAMLError, ValueError, KeyError, AttributeError, TypeError, AssertionError) as error:
        raise UsageError(f"{name}: not YAML: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise UsageError(f"{name}: nested more deeply than the limit of {MAX_DEPTH} levels") from None
