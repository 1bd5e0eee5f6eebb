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
from ...store.writing import LOCK_NAME
from ...util.files import inside
from ...util.locks import holding
from ...util.text import read_text
from . import browser_data

NOTICE = "Written by guidecheck report. Do not edit."
HEADLINE_START, HEADLINE_END = "<!-- headline:start -->", "<!-- headline:end -->"
_MANIFEST = "site/manifest.txt"
_COPY_NOTE = "site/copied-results.txt"
_OUR_FILE = re.compile(r"site/(?:data/)?\w[\w.+-]*", re.ASCII)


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
    """Where other results are merged into a folder's own, keeps a run from adding a record that would be lost."""
    given = {records.results_file(path).resolve() for path in paths}
    in_place = len(given) > 1 and (folder / records.RESULTS_NAME).resolve() in given and folder.is_dir()
    return holding(inside(folder, LOCK_NAME), f"a run to finish writing to {folder}") if in_place else nullcontext()


def copies(results: Results, paths: Sequence[Path], folder: Path) -> dict[str, str]:
    """The results themselves, where ``folder`` is not their only source, so that it stands alone."""
    own = inside(folder, records.RESULTS_NAME)
    given = {records.results_file(path).resolve() for path in paths}
    if given == {own.resolve()}:
        return {name: text for name, text in results.logs.items() if not (folder / name).exists()}
    files = results.files()
    merged = files[records.RESULTS_NAME]
    if results.bench is not None and folder.resolve() not in {path.parent for path in given}:
        files[BENCH_NAME] = json.dumps(results.bench, indent=1) + "\n"
    if own.resolve() not in given:
        held = _held(own)
        was_copied = held is None or _held(inside(folder, _COPY_NOTE)) == _encoded(_checksum(held))
        if not was_copied and records.merge([*records.read(own), *results.records]) != results.records:
            raise UsageError(
                f"{own} holds records that would be lost",
                f"Name {folder} among the results to merge them, or choose another --out.",
            )
        files[_COPY_NOTE] = _checksum(_encoded(merged))
    return files


def pending_headline(readme: Path, table: str) -> dict[Path, str | None]:
    """``readme`` with ``table`` between its markers, if it does not have that yet."""
    before, start, rest = read_text(readme).partition(HEADLINE_START)
    _, end, after = rest.partition(HEADLINE_END)
    if not (start and end):
        raise UsageError(f"{readme} has no place for the table", f"Add the lines {HEADLINE_START} and {HEADLINE_END}.")
    text = f"{before}{start}\n{table}\n{end}{after}"
    return {} if _holds(readme, text) else {readme: text}


def pending(folder: Path, report: Mapping[str, str], others: Mapping[str, str]) -> dict[Path, str | None]:
    """The files that differ from what they should be, with their text. None stands for a page that should go."""
    for name in ("README.md", "index.html"):
        held = _held(inside(folder, name))
        if held and NOTICE.encode() not in held[:200]:
            raise UsageError(f"{folder / name} was not written by guidecheck", "Move it, or choose another --out.")
    manifest = "".join(f"{name}\n" for name in sorted(report) if _OUR_FILE.fullmatch(name))
    wanted = {inside(folder, name): text for name, text in {**others, **report, _MANIFEST: manifest}.items()}
    listed = (_held(folder / _MANIFEST) or b"").decode(errors="replace").split()
    old = [inside(folder, name) for name in listed if _OUR_FILE.fullmatch(name) and name not in report]
    gone: dict[Path, str | None] = {path: None for path in old if path.is_file()}
    return gone | {path: text for path, text in wanted.items() if not _holds(path, text)}
