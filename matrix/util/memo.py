"""Answers that depend only on files which never change, kept on disk between runs."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from ..paths import cache_dir
from .digests import digest
from .files import write_atomic

T = TypeVar("T")


def _path(key: tuple[object, ...]) -> Path:
    return cache_dir() / "survey" / "answers" / f"{digest(*key)}.json"


def recall(key: tuple[object, ...]) -> Any:
    """What was kept under ``key``, or None."""
    try:
        return json.loads(_path(key).read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return None


def keep(key: tuple[object, ...], value: object) -> None:
    """Keep a JSON value."""
    write_atomic(_path(key), json.dumps(value))


def remember(key: tuple[object, ...], work: Callable[[], T]) -> T:
    """The kept answer, or else that of ``work``, which must be a JSON value. An exception is not kept."""
    value: T | None = recall(key)
    if value is None:
        value = work()
        keep(key, value)
    return value
