"""The files that are laid over a cell when it runs: the probes, their stubs, and guiderail."""

import functools
import hashlib
import os
import secrets
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ..paths import bundled, cache_dir


def _sources(folder: Path) -> dict[str, bytes]:
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in sorted(folder.rglob("*.py"))}


@functools.cache
def _files() -> dict[str, bytes]:
    """Read once, so that one run uses one version of the code."""
    probes = {f"cell/probes/{name}": text for name, text in _sources(bundled("probes")).items()}
    reference = _sources(bundled("reference") / "guiderail")
    return {**probes, **{f"reference/guiderail/{name}": text for name, text in reference.items()}}


def digest_of(sources: Mapping[str, bytes]) -> str:
    """A name for some files' names and contents."""
    total = hashlib.sha256()
    for name, text in sources.items():
        total.update(name.encode() + b"\0" + text + b"\0")
    return total.hexdigest()[:16]


def files(folder: str) -> dict[str, bytes]:
    """Those under one of the overlay's folders."""
    return {name: text for name, text in _files().items() if name.startswith(folder)}


def folder() -> Path:
    """A copy of the overlay that holds nothing else, so that a cell can import nothing else from it."""
    target = cache_dir() / "overlays" / digest_of(_files())
    if not target.is_dir():
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=target.parent))
        for name, text in _files().items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(text)
        try:
            draft.rename(target)
        except OSError:
            shutil.rmtree(draft)  # another process got there first
    return target


def machine_id() -> str:
    """A random name for this machine's cache. It tells our records and containers from another machine's."""
    path = cache_dir() / "machine-id"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
            draft.write(secrets.token_hex(8))
            draft.flush()
            with suppress(FileExistsError):  # another process got there first
                os.link(draft.name, path)
    return path.read_text(encoding="ascii")
