"""All or nothing, and waiting in the open."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from filelock import FileLock

from guidecheck.errors import UsageError
from guidecheck.util import files, locks


def contents(folder):
    return {path.name: path.is_file() and path.read_text() for path in folder.rglob("*")}


@pytest.fixture
def changes(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text("old")
    return {tmp_path / "a": "new", tmp_path / "b": None, tmp_path / "more/c": "new"}


@pytest.mark.parametrize("step", ["open", "replace"])
@pytest.mark.parametrize("count", [0, 1])
def test_a_failure_at_any_step_leaves_everything_as_it_was(tmp_path, changes, monkeypatch, step, count):
    before, real, calls = contents(tmp_path), getattr(Path, step), iter(range(99))

    def failing(*arguments, **options):
        if next(calls) == count:
            raise OSError("no space")
        return real(*arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="no space"):
        patch.setattr(Path, step, failing)
        files.write_all(changes)
    assert contents(tmp_path) == before


def test_an_interrupt_waits_until_everything_is_new(tmp_path, changes, monkeypatch):
    real, handler = Path.replace, signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(Path, "replace", lambda *paths: (signal.raise_signal(signal.SIGINT), real(*paths))[1])
    with pytest.raises(KeyboardInterrupt):
        files.write_all(changes)
    signal.signal(signal.SIGINT, handler)
    assert contents(tmp_path) == {"a": "new", "more": False, "c": "new"}


def test_a_wait_for_a_lock_is_announced(tmp_path, monkeypatch):
    other, said = FileLock(tmp_path / "lock", thread_local=False), []
    monkeypatch.setattr(locks, "PATIENCE", 0)
    monkeypatch.setattr(locks, "say", lambda line: (said.append(line), other.release()))
    holder = threading.Thread(target=other.acquire)
    holder.start()
    holder.join()
    for _ in range(2):
        with locks.holding(tmp_path / "lock", "the other run"):
            pass
    assert said == [f"waiting for the other run ({tmp_path / 'lock'}) ..."]


def test_without_hard_links_a_failure_still_undoes_everything(tmp_path, changes, monkeypatch):
    def refuse(*_):
        raise PermissionError

    before, real = contents(tmp_path), Path.replace
    monkeypatch.setattr(os, "link", refuse)
    monkeypatch.setattr(Path, "replace", lambda draft, path: refuse() if path.name == "c" else real(draft, path))
    with pytest.raises(PermissionError):
        files.write_all(changes)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("write", [files.write_atomic, lambda path, text: files.write_all({path: text})])
@pytest.mark.parametrize(
    ("make", "kind"), [(os.mkfifo, "a pipe"), (os.mkdir, "a folder"), (lambda path: path.symlink_to("x"), "a link")]
)
def test_a_name_that_we_chose_replaces_only_a_plain_file(tmp_path, write, make, kind):
    make(tmp_path / "name")
    with pytest.raises(UsageError, match=kind):
        write(tmp_path / "name", "new")
    assert contents(tmp_path) == {"name": False}


def test_a_private_file_stays_private_and_a_long_name_fits(tmp_path):
    path = tmp_path / ("é" * 125)
    path.touch(0o600)
    files.write_all({path: "new"})
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_a_name_that_the_user_chose_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to("kept/file")
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        for name in ("link", "link", "pipe"):
            files.write_output(tmp_path / name, "new")
        assert (pipe.read(), (tmp_path / "kept/file").read_text()) == ("new", "new")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "pipe").is_fifo()


def test_output_that_is_redirected_to_a_file_is_added_to(tmp_path):
    code = "from guidecheck.util.files import *; print('a', flush=True); write_output(Path('/dev/fd/1'), 'b')"
    with (tmp_path / "out").open("w") as out:
        subprocess.run([sys.executable, "-c", code], stdout=out, check=True)
    assert contents(tmp_path) == {"out": "a\nb"}
