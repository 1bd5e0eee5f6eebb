"""Data from a user's file as a typed value, or an error that names the file, the place and the cause."""

import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ..errors import UsageError, nearest
from .text import read_text

T = TypeVar("T")
MAX_TOML = 1 << 20


def converted(raw: object, shape: type[T], where: str) -> T:
    """``raw`` as a ``shape``. A ValueError from a ``__post_init__`` is reported at its place too."""
    try:
        return msgspec.convert(raw, shape)
    except msgspec.ValidationError as error:
        hint = None
        if unknown := re.search("unknown field `(.*?)`", str(error)):
            parts = msgspec.json.schema_components([shape])[1].values()
            hint = nearest(unknown[1], (name for part in parts for name in part.get("properties", ())))
        raise UsageError(f"{where}: {' '.join(str(error).split())}", hint) from None


def read_toml(path: Path) -> dict[str, Any]:
    """A TOML file's tables."""
    try:
        return tomllib.loads(read_text(path, MAX_TOML))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None
