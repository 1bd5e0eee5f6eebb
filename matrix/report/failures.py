"""The doctor's explanation of each failed record, and where in the results each failure was seen."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from textwrap import dedent

from ..diagnose import KnownFailure, diagnose_text, rules, stack
from ..diagnose.findings import IN_SERVER_LOG, UNKNOWN, Finding
from ..outcomes import Outcome
from ..probe_table import Probe, Trait
from ..records import KEY_FIELDS, Record
from ..results.platform import is_substitute
from ..results.queries import exactly
from ..store import Results
from ..util.grouping import grouped
from ..util.scrub import without_noise
from .tables import marks
from .tables.grid import Cell

MAX_FINDINGS = 2
STACK = (
    "vllm", "xgrammar", "llguidance", "outlines", "outlines-core", "lm-format-enforcer", "lark", "numba", "numpy",
    "transformers",
)  # fmt: skip
"""The packages on which guided decoding rests."""
_SURVEYED = Probe.having(Trait.SURVEY)
_LOUD = (Outcome.CRASH, Outcome.BROKEN, Outcome.ERROR, Outcome.HARNESS_ERROR)
"""The outcomes that come with an error to search for."""
_NUMBER = re.compile(r"\d+")


def _gist(log: str) -> frozenset[str]:
    """The lines on which a diagnosis turns, less what differs between two requests that fail alike."""
    telling = "\n".join(line for line in log.splitlines() if "INFO" not in line)
    return frozenset(without_noise(telling).splitlines())


class Diagnoses:
    """Diagnoses each distinct log once."""

    def __init__(self, results: Results) -> None:
        self._results = results
        self._gist = cache(lambda name: _gist(results.logs.get(name, "")))
        self._known: dict[tuple[object, ...], list[Finding]] = {}

    def of(self, record: Record) -> list[Finding]:
        """The known causes of a record's failure, best first."""
        if not record.outcome.is_fault or not record.log:
            return []
        if record.probe == Probe.RESOLVE and record.data.get("blocker", "vllm") not in (*STACK, "pyairports"):
            return []  # hundreds of these, and each one's detail already says all that the doctor would
        key = (
            record.environment or record.vllm,
            record.backend,
            self._gist(record.log),
            without_noise(record.detail),
        )
        if key not in self._known:
            text = f"{self._results.logs.get(record.log, '')}\n{record.detail}"
            packages = self._results.environments.get(record.environment or "", {}).get("packages", {})
            watched = {name: version for name, version in packages.items() if name in stack.WATCHED}
            pins = "".join(f"{name}=={version}\n" for name, version in ({"vllm": record.vllm} | watched).items())
            # A log begins at its request, long after the server's banner named its backend.
            pins += f"guided_decoding_backend='{record.backend}'\n" if record.backend else ""
            # This is the server's log, so advice to fetch that would lead nowhere.
            found = [item for item in diagnose_text(pins + text) if item.id not in (UNKNOWN, IN_SERVER_LOG)]
            self._known[key] = found[:MAX_FINDINGS]
        return self._known[key]


def fix_parts(fix: str) -> list[tuple[bool, str]]:
    """A fix as runs of prose and of lines to paste, which the doctor indents. True marks the latter."""
    runs = groupby(fix.split("\n"), lambda line: line.startswith("    "))
    return [(to_paste, dedent("\n".join(lines))) for to_paste, lines in runs]


def patterns(failure_id: str) -> list[str]:
    """The doctor's patterns for a failure, as a browser spells them."""
    return [pattern.replace("(?P<", "(?<") for pattern in rules.load()[failure_id].match]


def cell_of(record: Record) -> Cell:
    """A cell that opens this record alone."""
    query = exactly(worker=record.worker, **{name: getattr(record, name) for name in KEY_FIELDS})
    return Cell(marks.of_outcomes([record.outcome], record.evidence), query)


def _which_build(record: Record) -> str:
    return f" ({'substitute' if is_substitute(record.build) else 'other'} build)" if record.build else ""


def _one_a_release(records: Iterable[Record]) -> list[Cell]:
    first = (own[0] for own in grouped(records, lambda record: (record.vllm, record.build)).values())
    named = ((cell_of(record), f"{record.vllm}{_which_build(record)} {record.outcome}") for record in first)
    return [replace(cell, mark=replace(cell.mark, word=word)) for cell, word in named]


@dataclass(frozen=True)
class Sightings:
    """One cell for each release: ``known`` by failure id, and ``unexplained`` by error text."""

    known: dict[str, list[Cell]]
    unexplained: dict[str, list[Cell]]


def sightings(records: Sequence[Record], diagnoses: Diagnoses, listed: set[str]) -> Sightings:
    """Where each failure with an id in ``listed`` was seen, and the other errors of installs and servers."""

    def cause(record: Record) -> str | None:
        return next((found.id for found in diagnoses.of(record) if found.id in listed), None)

    by_cause = grouped(reversed(records), cause)
    others = (
        record
        for record in by_cause.get(None, ())
        if record.outcome in _LOUD and record.detail and not record.cases and record.probe not in _SURVEYED
    )
    alike = grouped(others, lambda record: _NUMBER.sub("", record.detail))
    return Sightings(
        {name: _one_a_release(own) for name, own in by_cause.items() if name},
        {own[0].detail: _one_a_release(own) for own in alike.values()},
    )


def for_search(known: Sequence[KnownFailure], seen: Sightings) -> list[dict[str, object]]:
    """Every failure as the search box takes it: those with a known cause first."""

    explained: list[dict[str, object]] = [
        {"error": it.error, "cause": it.cause, "fix": fix_parts(it.fix), "confidence": it.confidence}
        | {"patterns": patterns(it.id), "seen": [cell.to_dict() for cell in seen.known.get(it.id, ())]}
        for it in known
    ]
    return explained + [
        {"error": text, "cause": "", "fix": [], "patterns": [], "seen": [cell.to_dict() for cell in cells]}
        for text, cells in seen.unexplained.items()
    ]
