"""Rewrites within one node: dropping what has no effect, and saying a length or a format as a pattern."""

import re
from collections.abc import Iterator
from itertools import pairwise

from ...judges import formats
from ...judges.patterns import tokens
from ..shapes import HINTS
from .keywords import Node, stated_types

_LEAP_YEAR = "([0-9]{2}(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00)"
_YEAR = "([1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
_DAY = "((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_DATE = f"({_YEAR}-{_DAY}|{_LEAP_YEAR}-02-29)"
_MINUTE = "([01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{_MINUTE}:[0-5][0-9](\.[0-9]+)?([Zz]|[+-]{_MINUTE})"
_FORMATS = {"date": _DATE, "time": _TIME, "date-time": f"{_DATE}[Tt]{_TIME}"}
_LENGTHS = {"uuid": (36, 36), "date": (10, 10), "ipv4": (7, 15)}
_CHARACTER = re.compile(r"\[.+\]|\\[dDwWsS]|\\[^A-Za-z0-9]|[^\\^$|()\[{*+?]", re.DOTALL)
_REPEATS: dict[str, tuple[int, int | None]] = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_NEEDS = {"minContains": "contains", "maxContains": "contains"}


def idle(node: Node) -> Iterator[str]:
    """The keywords that reject nothing which the node's others allow."""
    types = stated_types(node)
    for kind, keywords in HINTS.items():
        if kind not in types and (kind != "number" or "integer" not in types):
            yield from sorted(keywords.intersection(node))
    yield from (keyword for keyword, needed in _NEEDS.items() if keyword in node and needed not in node)
    if node.get("uniqueItems") is False or ("uniqueItems" in node and node.get("maxItems", 2) < 2):
        yield "uniqueItems"
    if node.get("multipleOf") == 1 and "number" not in types:
        yield "multipleOf"
    if "format" in node and "string" in types and not formats.is_checked(node["format"]):
        yield "format"
    least, most = _LENGTHS.get(node.get("format", ""), (0, None))
    if node.get("minLength", least + 1) <= least:
        yield "minLength"
    if most is not None and node.get("maxLength", 0) >= most:
        yield "maxLength"


def _repeat(token: str) -> tuple[int, int | None] | None:
    if counted := re.fullmatch(r"\{(\d+)(,?)(\d*)\}", token):
        return int(counted[1]), int(counted[3]) if counted[3] else None if counted[2] else int(counted[1])
    return _REPEATS.get(token)


def with_length_in_pattern(node: Node) -> Node | None:
    """For a pattern that is anchored at both ends, and in which at most one repeat has a varying count."""
    parts = tokens(node.get("pattern", ""))
    if parts[:1] != ["^"] or parts[-1:] != ["$"] or not node.keys() & {"minLength", "maxLength"}:
        return None
    runs: list[tuple[str, int, int | None]] = []
    for before, token in pairwise(parts[:-1]):
        if (repeat := _repeat(token)) and _CHARACTER.fullmatch(before):
            runs[-1] = (before, *repeat)
        elif _CHARACTER.fullmatch(token):
            runs.append((token, 1, 1))
        else:
            return None
    varying = [place for place, (_, least, most) in enumerate(runs) if least != most] or list(range(len(runs)))[:1]
    if len(varying) != 1:
        return None
    character, least, most = runs[varying[0]]
    fixed = sum(run[1] for run in runs) - least
    least = max(least, int(node.get("minLength", 0)) - fixed)
    limits = [*([] if most is None else [most]), *([int(node["maxLength"]) - fixed] if "maxLength" in node else [])]
    if limits and min(limits) < least:
        return None
    runs[varying[0]] = character, least, min(limits, default=None)
    spelt = (
        one + ("" if low == high == 1 else f"{{{low}}}" if low == high else f"{{{low},{'' if high is None else high}}}")
        for one, low, high in runs
    )
    rest = {keyword: value for keyword, value in node.items() if keyword not in ("minLength", "maxLength")}
    return {**rest, "pattern": f"^{''.join(spelt)}$"}


def with_format_as_pattern(node: Node) -> Node | None:
    """For a date or a time, which backends let have a 30th of February."""
    if node.get("format") not in _FORMATS or node.keys() & {"pattern", "minLength", "maxLength"}:
        return None
    return {
        **{key: value for key, value in node.items() if key != "format"},
        "pattern": f"^{_FORMATS[node['format']]}$",
    }
