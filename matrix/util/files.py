"""Keeping inside a folder, and writing files that are never left half done and destroy nothing else."""

import os
import re
import shutil
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal, TextIO

from ..errors import UsageError

_NAME_KEPT = 50
"""Characters of a file's name in its draft's, which must fit the file system too."""
_LEFTOVER = re.compile(r"\..+\.[0-9a-f]{32}\.(?:draft|spare)")


def is_inside(folder: Path, path: Path) -> bool:
    """Whether ``path`` is still under ``folder`` once every link on the way has been followed."""
    try:
        return path.resolve().is_relative_to(folder.resolve())
    except (OSError, ValueError, RuntimeError):
        return False


def inside(folder: Path, name: str) -> Path:
    """The path of ``name`` under ``folder``, refused if a link leads out."""
    if not is_inside(folder, folder / name):
        raise UsageError(f"{folder / name} leads out of {folder}", "Remove the link, or name the place it leads to.")
    return folder / name


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C and SIGTERM until the end of the block."""
    caught: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.signal(number, lambda number, _: caught.append(number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for pending in caught[:1]:
            signal.raise_signal(pending)


def refuse_unless_plain(path: Path) -> None:
    """Raise if something stands at ``path`` that is no plain file, and so is not ours to replace."""
    if os.path.lexists(path) and (path.is_symlink() or not path.is_file()):
        kind = "a link" if path.is_symlink() else "a folder" if path.is_dir() else "a pipe or a device"
        raise UsageError(f"cannot write {path}: it is {kind}", "Move it, or write somewhere else.")


def _beside(path: Path, role: str) -> Path:
    return path.with_name(f".{path.name[:_NAME_KEPT]}.{os.urandom(16).hex()}.{role}")


def _open(path: Path, mode: Literal["x", "a"]) -> TextIO:
    return path.open(mode, encoding="utf-8", errors="backslashreplace", newline="\n")


def _draft(path: Path, text: str, undo: ExitStack) -> Path:
    """A whole file beside ``path``, fit to take its place."""
    for folder in reversed(path.parents):
        if not folder.is_dir():
            folder.mkdir(exist_ok=True)
            undo.callback(_remove_if_empty, folder)
    draft = _beside(path, "draft")
    undo.callback(draft.unlink, missing_ok=True)
    with _open(draft, "x") as file:
        with suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    return draft


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _spare(path: Path, cleanup: ExitStack) -> Path:
    """A second name for a file, which stays where it is: a process may be killed at any moment."""
    spare = _beside(path, "spare")
    cleanup.callback(spare.unlink, missing_ok=True)
    try:
        os.link(path, spare)
    except OSError:  # a file system with no hard links
        shutil.copy2(path, spare)
    return spare


def write_all(changes: Mapping[Path, str | None]) -> None:
    """Write each text and delete each file given None: all of them, or after any failure none.

    If the process is killed, each file is whole, and the changes that were made are the first in ``changes``.
    """
    for path in changes:
        refuse_unless_plain(path)
    with _uninterrupted(), ExitStack() as cleanup, ExitStack() as undo:
        drafts = {path: _draft(path, text, undo) for path, text in changes.items() if text is not None}
        for path in changes:
            if path.exists():
                undo.callback(_spare(path, cleanup).replace, path)
            else:
                undo.callback(path.unlink, missing_ok=True)
            drafts[path].replace(path) if path in drafts else path.unlink(missing_ok=True)
        undo.pop_all()


def write_atomic(path: Path, text: str) -> None:
    """Replace ``path`` in one step, so that a reader or a crash sees the old file or the new one."""
    refuse_unless_plain(path)
    with ExitStack() as undo:
        _draft(path, text, undo).replace(path)


def write_output(path: Path, text: str) -> None:
    """Write to a path that the user named: through a link, and into a pipe, a device or ``/dev/stdout``."""
    if path.exists() and not path.is_dir() and (not path.is_file() or _is_standard_stream(path)):
        with _open(path, "a") as file:
            file.write(text)
    else:
        write_atomic(followed(path), text)


def followed(path: Path) -> Path:
    """``path``, or where it leads if it is a link."""
    return Path(os.path.realpath(path)) if path.is_symlink() else path


def _is_standard_stream(path: Path) -> bool:
    with suppress(OSError):
        return any(os.path.samestat(os.fstat(number), path.stat()) for number in (1, 2))
    return False


def remove_leftovers(folder: Path) -> None:
    """Delete what a killed writer left in a folder. No other writer may be at work there."""
    for path in folder.glob(".*"):
        if _LEFTOVER.fullmatch(path.name):
            path.unlink(missing_ok=True)
