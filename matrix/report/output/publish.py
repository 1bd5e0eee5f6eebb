"""Putting a finished report into its folder, without harming anything else there."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from ... import records
from ...errors import UsageError
from ...store import BENCH_NAME, Results
from ...store.loading import held_in
from ...store.writing import LOCK_NAME, lock_file
from ...util.files import followed, inside, refuse_unless_plain
from ...util.json_data import loads
from ...util.locks import holding
from ...util.text import read_bytes, read_text
from . import browser_data

NOTICE = "Written by guidecheck report. Do not edit."
HEADLINE_START, HEADLINE_END = "<!-- headline:start -->", "<!-- headline:end -->"
_MANIFEST = "site/manifest.txt"
_COPY_NOTE = "site/copied-results.txt"
_OUR_FILE = re.compile(r"site(?:/\w[\w.+-]*)+", re.ASCII)
_ELSEWHERE = "Move it, or choose another --out."
_HEAD = 200
_SIGNATURES = (b'<testsuites name="guidecheck"', b'"title": "guidecheck ', b'{"$schema":"support.schema.json"')
"""One of these is near the start of each file for programs, which has no place for the notice."""


def _held(path: Path) -> bytes | None:
    """A file's bytes, with the line ends that a Windows checkout changes put back."""
    return path.read_bytes().replace(b"\r\n", b"\n") if path.is_file() else None


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace").replace(b"\r\n", b"\n")


def _holds(path: Path, text: str) -> bool:
    held, wanted = _held(path), _encoded(text)
    return held == wanted or (held is not None and browser_data.meaning(held) == browser_data.meaning(wanted))


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest() + "\n"


def merging(paths: Sequence[Path], folder: Path) -> AbstractContextManager[object]:
    """Where a folder's results may be written anew, keeps a run from adding a record that would be lost."""
    given = {records.results_file(path).resolve() for path in paths}
    own = (folder / records.RESULTS_NAME).resolve()
    in_use = given != {own} and (own in given or (folder / LOCK_NAME).exists()) and folder.is_dir()
    return holding(lock_file(folder), f"a run to finish writing to {folder}") if in_use else nullcontext()


def copies(results: Results, paths: Sequence[Path], folder: Path) -> dict[str, str]:
    """The results themselves, where ``folder`` is not their only source, so that it stands alone."""
    own = inside(folder, records.RESULTS_NAME)
    given = {records.results_file(path).resolve() for path in paths}
    if given == {own.resolve()}:
        return {name: text for name, text in results.logs.items() if not (folder / name).exists()}
    files = results.files()
    copied = (_held(inside(folder, _COPY_NOTE)) or b"").decode(errors="replace")

    def is_original(name: str) -> bool:
        held = _held(inside(folder, name))
        return held is not None and _checksum(held) not in copied

    if results.bench is not None and folder.resolve() not in {path.parent for path in given}:
        files[BENCH_NAME] = json.dumps(results.bench, indent=1) + "\n"
        if is_original(BENCH_NAME) and loads(read_text(folder / BENCH_NAME)) != results.bench:
            raise UsageError(f"{folder / BENCH_NAME} holds figures that would be lost", _ELSEWHERE)
    if own.resolve() not in given:
        if is_original(records.RESULTS_NAME) and records.merge([*held_in(own), *results.records]) != results.records:
            raise UsageError(
                f"{own} holds records that would be lost",
                f"Name {folder} among the results to merge them, or choose another --out.",
            )
        earlier_bench = None if is_original(BENCH_NAME) else _held(folder / BENCH_NAME)
        texts = [_encoded(files[records.RESULTS_NAME]), _encoded(files.get(BENCH_NAME, "")) or earlier_bench]
        files[_COPY_NOTE] = "".join(map(_checksum, filter(None, texts)))
    return files


def pending_headline(readme: Path, table: str) -> dict[Path, str | None]:
    """``readme`` with ``table`` between its markers, if it does not have that yet."""
    before, start, rest = read_text(readme, keep_escapes=True).partition(HEADLINE_START)
    _, end, after = rest.partition(HEADLINE_END)
    if not (start and end):
        raise UsageError(f"{readme} has no place for the table", f"Add the lines {HEADLINE_START} and {HEADLINE_END}.")
    text = f"{before}{start}\n{table}\n{end}{after}"
    if _holds(readme, text):
        return {}
    return {followed(readme): text.replace("\n", "\r\n") if b"\r\n" in read_bytes(readme) else text}


def _is_ours(name: str, held: bytes, listed: Sequence[str]) -> bool:
    """Whether an earlier report wrote the file of this name."""
    if name == _MANIFEST:
        return all(map(_OUR_FILE.fullmatch, listed))
    if _OUR_FILE.fullmatch(name):
        return name in listed
    return NOTICE.encode() in held[:_HEAD] or (bool(listed) and any(mark in held[:_HEAD] for mark in _SIGNATURES))


def pending(folder: Path, report: Mapping[str, str], others: Mapping[str, str]) -> dict[Path, str | None]:
    """The files that differ from what they should be, with their text. None stands for a page that should go.

    Wherever writing them in this order is cut short, the manifest lists every page that is there.
    """
    listed = (_held(inside(folder, _MANIFEST)) or b"").decode(errors="replace").split()
    manifest = "".join(f"{name}\n" for name in sorted(report) if _OUR_FILE.fullmatch(name))
    old = [inside(folder, name) for name in listed if _OUR_FILE.fullmatch(name) and name not in report]
    changes: dict[Path, str | None] = {path: None for path in old if path.is_file() and not path.is_symlink()}
    for name, text in {_MANIFEST: manifest, **others, **report}.items():
        path = followed(inside(folder, name)) if name == records.RESULTS_NAME else inside(folder, name)
        if _holds(path, text) or (not text and path.is_file()):  # an empty file has only to be there
            continue
        refuse_unless_plain(path)
        if name not in others and (held := _held(path)) and not _is_ours(name, held, listed):
            raise UsageError(f"{path} was not written by guidecheck report", _ELSEWHERE)
        changes[path] = text
    return changes
