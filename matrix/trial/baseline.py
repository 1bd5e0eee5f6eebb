"""Faults that are already known, so that only new ones fail. A baseline is any output of ``try --json``."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import msgspec

from ..constraints import Cause, Fault, cause_named
from ..constraints.values import path_of, value_at
from ..errors import UsageError
from ..outcomes import Grade, Outcome
from ..results.changes import new_faults
from ..util.json_data import loads
from ..util.text import read_text
from .findings import Finding
from .results import Row

_BY_POSITION = re.compile(r":\d+\b|\[\d+\]|\btool \d+\)")
"""In a subject's place: a line, or an item of a list. Tomorrow another constraint may stand there."""
_Key = tuple[str | None, str | None]


class _Fault(msgspec.Struct, frozen=True, omit_defaults=True):
    outcome: Outcome
    cause_id: str | None = None
    tool: str | None = None
    keyword: str | None = None
    pointer: str | None = None

    @classmethod
    def of(cls, fault: Fault) -> Self:
        cause_id, tool, pointer, keyword = fault.entry
        return cls(fault.outcome, cause_id, tool, keyword, pointer)

    def covers(self, fault: Fault) -> bool:
        """Whether a fault is this one."""
        if self.cause_id is None:
            return self._covers_by_place(fault)
        if self.cause_id != fault.cause_id:
            return False
        own = Fault(self.outcome, "", self.keyword, self.pointer, tool=self.tool, shows=cause_named(self.cause_id))
        by_chance = fault.wandered and self.keyword == fault.keyword
        nothing_passed = fault.cause == Cause.TOO_STRICT and self.pointer is None and not fault.tool
        return own.entry == fault.entry or by_chance or nothing_passed

    def _covers_by_place(self, fault: Fault) -> bool:
        """A baseline with no causes has, for a valid call, the place that was probed and not the one that failed."""
        if not fault.tool or fault.outcome not in (Outcome.GARBLED, Outcome.TOO_STRICT):
            return not new_faults([(self.outcome, self.keyword, self.pointer)], [fault])
        if self.outcome != fault.outcome:
            return False
        if not self.pointer or fault.grade == Grade.RARE:
            return True
        if fault.pointer:
            return path_of(self.pointer)[:1] == path_of(fault.pointer)[:1]
        # With no keyword, it took a troublesome string there.
        there = value_at(loads(fault.text), path_of(self.pointer))
        return self.keyword is not None or (isinstance(there, str) and bool(re.search(r"[^A-Za-z ]", there)))


class _Result(msgspec.Struct, frozen=True):
    name: str
    outcome: Outcome
    backend: str | None = None
    digest: str | None = None
    causes: tuple[str, ...] | None = None
    faults: tuple[_Fault, ...] = ()

    def covers(self, finding: Finding) -> bool:
        if finding.fault:
            return any(it.covers(finding.fault) for it in self.faults)
        is_same = finding.cause is None or self.causes is None or finding.cause in self.causes
        return finding.outcome == self.outcome and is_same


class _Printed(_Result, frozen=True):
    started: bool = True


class _File(msgspec.Struct):
    results: list[_Printed]


class Baseline:
    """The faults of an earlier run, by backend and by their constraint's content or name."""

    def __init__(self, results: Iterable[_Result] = ()) -> None:
        self._by_content: dict[_Key, list[_Result]] = {}
        self._by_name: dict[_Key, list[_Fault]] = {}
        for it in results:
            self._by_content.setdefault((it.backend, it.digest), []).append(it)
            self._by_name.setdefault((it.backend, it.name), []).extend(it.faults)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Raises ``UsageError`` for a file that is not one. A server that did not start shows no constraint's fault."""
        try:
            return cls(it for it in msgspec.json.decode(read_text(path), type=_File).results if it.started)
        except msgspec.DecodeError as error:
            raise UsageError(f"{path} is not a baseline: {error}", "Delete it, and `try` writes a new one.") from None

    def new(self, row: Row) -> list[Finding]:
        """A row's findings, less those that the same constraint had before."""
        same = self._by_content.get((row.backend, row.digest), ()) if row.started else ()
        is_named = not _BY_POSITION.search(row.subject.place)
        edited = self._by_name.get((row.backend, row.name), ()) if is_named else ()
        return [
            finding
            for finding in row.findings
            if not any(it.covers(finding) for it in same) and not _outlives_edit(finding.fault, edited)
        ]


def _outlives_edit(fault: Fault | None, known: Sequence[_Fault]) -> bool:
    """An edited schema keeps a fault that was known at the very same place, or of the same cause in any call."""
    if fault is None or (fault.pointer is None and not fault.tool):
        return False
    return any(
        it.covers(fault) and (it.pointer == fault.pointer or bool(fault.tool and (it.cause_id or it.pointer)))
        for it in known
    )


def text_of(rows: Iterable[Row]) -> str:
    """A baseline with only what is compared, so that it changes little from run to run."""
    results = [
        _Result(
            row.name, row.outcome, row.backend, row.digest, tuple(row.verdict.causes),
            tuple(map(_Fault.of, row.verdict.faults)),
        )
        for row in rows
        if row.started and row.outcome not in (Outcome.PASS, Outcome.NOT_RUN, Outcome.HARNESS_ERROR)
    ]  # fmt: skip
    return json.dumps({"results": msgspec.to_builtins(results)}, indent=1) + "\n"
