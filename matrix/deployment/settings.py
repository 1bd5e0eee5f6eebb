"""Which flag gives which field of a ``Setup``, in both directions."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from .backends import BackendOption
from .flags import Flag, configuration, flag, joined, json_or_text, split

SWITCHES = {"auto_tools": "enable-auto-tool-choice", "async_scheduling": "async-scheduling"}
VALUES = {
    "tool_parser": "tool-call-parser",
    "reasoning_parser": "reasoning-parser",
    "speculation": "speculative-config",
}
_FIELDS = {name: field for field, name in (SWITCHES | VALUES).items()} | {"no-async-scheduling": "async_scheduling"}
_OF_SPECULATION = {
    "spec-method": "method",
    "spec-model": "model",
    "speculative-model": "model",
    "spec-tokens": "num_speculative_tokens",
}
_SHORTEST_ABBREVIATION = len("tool-call")


def _setting(name: str, values: Sequence[str]) -> dict[str, Any]:
    field = _FIELDS.get(name)
    if field in SWITCHES and not values:
        return {field: name == SWITCHES[field]}
    return {field: values[0]} if field in VALUES and len(values) == 1 else {}


def _is_plain(one: Flag) -> bool:
    return one.spelling.startswith("--") and not one.key and bool(_setting(one.name, one.values))


def _implied(flags: Sequence[Flag]) -> Iterator[dict[str, Any]]:
    """What flags say in spellings that only some releases take."""
    for one in flags:
        if len(one.name) >= _SHORTEST_ABBREVIATION and not one.key:
            yield from (_setting(name, one.values) for name in _FIELDS if name.startswith(one.name))
        if one.name == BackendOption.GUIDED and one.values:
            yield {"backend": one.values[0].partition(":")[0]}
    structured = configuration(flags, BackendOption.STRUCTURED) or {}
    yield {name: str(structured[name]) for name in ("backend", "reasoning_parser") if structured.get(name)}
    apart = {
        _OF_SPECULATION[one.name]: json_or_text(one.values[0])
        for one in flags
        if one.name in _OF_SPECULATION and one.values
    }
    if speculation := (configuration(flags, VALUES["speculation"]) or {}) | apart:
        yield {"speculation": json.dumps(speculation)}


def read(words: Iterable[str]) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The fields that some flags give, and the flags that writing those fields would not bring back.

    A spelling that only some releases take is read and also kept, so that the others still refuse it.
    """
    flags = split(words)
    kept = [one for one in flags if not _is_plain(one)]
    found = (*_implied(kept), *(_setting(one.name, one.values) for one in flags if _is_plain(one)))
    return {field: value for setting in found for field, value in setting.items()}, joined(kept)


def write(fields: Mapping[str, Any]) -> Iterator[str]:
    """The flags that give those fields."""
    if fields.get("auto_tools"):
        yield from flag(SWITCHES["auto_tools"])
    for field, name in VALUES.items():
        if fields.get(field) is not None:
            yield from flag(name, fields[field])
    if (is_async := fields.get("async_scheduling")) is not None:
        yield from flag(("" if is_async else "no-") + SWITCHES["async_scheduling"])
