"""Making a counterexample as small as it can be while it still gets through."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from ..constraints.spelling import Style

ROUNDS, BATCH = 8, 8


def simpler(value: Any) -> Iterator[Any]:
    """Values that are one step plainer."""
    if isinstance(value, dict):
        for key in value:
            yield {other: inner for other, inner in value.items() if other != key}
            yield from ({**value, key: inner} for inner in simpler(value[key]))
    elif isinstance(value, list):
        yield value[: len(value) // 2]
        for index, item in enumerate(value):
            yield value[:index] + value[index + 1 :]
            yield from ([*value[:index], inner, *value[index + 1 :]] for inner in simpler(item))
    elif isinstance(value, str):
        yield from ("", "a", value[: len(value) // 2], value[len(value) // 2 :], value[1:], value[:-1])
    elif isinstance(value, int | float) and abs(value) < 1e300:
        yield from (0, int(value), int(value / 10))


def _cuts(text: str) -> Iterator[str]:
    size = len(text)
    while size >= max(len(text) // 64, 1):
        yield from (text[:at] + text[at + size :] for at in range(0, len(text), max(size // 2, 1)))
        size //= 2


def _smaller(text: str, style: Style | None) -> list[str]:
    try:
        found = [style.spell(value) for value in (json.loads(text), *simpler(json.loads(text)))] if style else None
    except (ValueError, RecursionError):
        found = None
    return sorted(
        {other for other in found or _cuts(text) if len(other) < len(text)}, key=lambda other: (len(other), other)
    )


def shrink(
    text: str, style: Style | None, same: Callable[[str], bool], passing: Callable[[list[str]], list[str]]
) -> str:
    """A shorter text with the ``same`` fault that is among those ``passing`` the server. ``style`` is for JSON."""
    stopped: set[str] = set()
    for _ in range(ROUNDS):
        batch = []
        for other in _smaller(text, style)[:300]:
            if other not in stopped and same(other):
                batch.append(other)
                if len(batch) == BATCH:
                    break
        if not batch:
            break
        stopped.update(batch)
        text = min(passing(batch), key=len, default=text)
    return text
