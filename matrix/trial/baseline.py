"""Faults that are already known, so that only new ones fail. A baseline is any output of ``try --json``."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import msgspec

from ..errors import UsageError
from ..outcomes import Outcome
from ..results.changes import Place, new_faults
from ..util.text import read_text
from .results import Row

_BY_POSITION = re.compile(r":\d+\b|\[\d+\]|\btool \d+\)")
"""In a subject's place: a line, or an item of a list. Tomorrow another constraint may stand there."""
_Key = tuple[str | None, str | None]


class _Fault(msgspec.Struct, frozen=True):
    outcome: Outcome
    keyword: str | None = None
    pointer: str | None = None


class _Result(msgspec.Struct, frozen=True):
    name: str
    outcome: Outcome
    backend: str | None = None
    digest: str | None = None
    faults: tuple[_Fault, ...] = ()


class _Printed(_Result, frozen=True):
    started: bool = True


class _File(msgspec.Struct):
    results: list[_Printed]


class Baseline:
    """The faults of an earlier run, by backend and by their constraint's content or name."""

    def __init__(self, results: Iterable[_Result] = ()) -> None:
        self._by_content: dict[_Key, set[Place]] = {}
        self._by_name: dict[_Key, set[Place]] = {}
        self._outcomes: set[tuple[_Key, Outcome]] = set()
        for it in results:
            places = {(fault.outcome, fault.keyword, fault.pointer) for fault in it.faults}
            located = (place for place in places if place[2] is not None)
            self._by_content.setdefault((it.backend, it.digest), set()).update(places)
            self._by_name.setdefault((it.backend, it.name), set()).update(located)
            self._outcomes.add(((it.backend, it.digest), it.outcome))

    @classmethod
    def read(cls, path: Path) -> Self:
        """Raises ``UsageError`` for a file that is not one. A server that did not start shows no constraint's fault."""
        try:
            return cls(it for it in msgspec.json.decode(read_text(path), type=_File).results if it.started)
        except msgspec.DecodeError as error:
            raise UsageError(f"{path} is not a baseline: {error}", "Delete it, and `try` writes a new one.") from None

    def new_outcomes(self, row: Row) -> set[Outcome]:
        """The outcomes of a row and of its faults, less those that the same constraint had before.

        An edited schema is the same only for a fault at the same keyword and pointer, and under a name of its own.
        """
        content, faults = (row.backend, row.digest), row.verdict.faults
        is_named = not _BY_POSITION.search(row.subject.place)
        edited = self._by_name.get((row.backend, row.name), ()) if is_named else ()
        new = {it.outcome for it in new_faults(self._by_content.get(content, ()), faults) if it.place not in edited}
        has_no_text = all(fault.outcome != row.outcome for fault in faults)
        is_known = row.started and (content, row.outcome) in self._outcomes
        return new | ({row.outcome} if has_no_text and not is_known else set())


def text_of(rows: Iterable[Row]) -> str:
    """A baseline with only what is compared, so that it changes little from run to run."""
    results = [
        _Result(row.name, row.outcome, row.backend, row.digest, tuple(_Fault(*it.place) for it in row.verdict.faults))
        for row in rows
        if row.started and row.outcome not in (Outcome.PASS, Outcome.NOT_RUN, Outcome.HARNESS_ERROR)
    ]
    return json.dumps({"results": msgspec.to_builtins(results)}, indent=1) + "\n"
