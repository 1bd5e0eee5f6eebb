"""The records that ship in the package, so that ``diagnose`` and ``recommend`` work offline.

They are cut down to what a ``Release`` reads, and a release's line is decoded only when it is asked about.
``python -m guidecheck.diagnose.refresh`` makes the file from ``reports/``.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import starmap
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import msgspec

from ..deployment import is_cut
from ..outcomes import Evidence, Outcome
from ..probe_table import Probe
from ..records import KEY_FIELDS, Record
from ..util.grouping import grouped
from .platform import Platform
from .profiles import ProfileResult
from .release import MAX_DETAIL, PINNED, Release
from .server import killers
from .subjects import was_tried

PATH = Path(__file__).with_name("digest.jsonl")
_QUESTION = ("probe", "variant", "tool_parser", "reasoning_parser", "gpu_arch", "python")
_SHARED = (
    *(it for it in KEY_FIELDS if it not in ("vllm", "speculation", *_QUESTION)),
    "flags",
    "evidence",
    "environment",
)
_SURVEYED_DATA: tuple[str, ...] = ("driver", "blocker")
_SERVED_DATA = ("default", "env", "field", "scope")
_ENVIRONMENT = ("python", "requirements", "overrides", "exclude_newer", "stubs", "mends")
_LETTER_OF = dict(zip(Outcome, ascii_lowercase, strict=False))
"""One character for each outcome. Among cases, a space is a case that the record does not have."""
_Question = tuple[str | None, ...]
_CaseNames = Mapping[str, Sequence[str]]


class _Head(msgspec.Struct):
    date: str | None
    reproduced: dict[str, str]
    letters: dict[str, Outcome]
    questions: list[_Question]
    cases: dict[str, list[str]]


class _Line(msgspec.Struct):
    name: str
    environments: dict[str, dict[str, Any]]
    surveyed: msgspec.Raw
    served: msgspec.Raw
    profiles: msgspec.Raw


def _is_read(record: Record) -> bool:
    """Of the JSON Schema Test Suite only crashes are read, and of a cut vocabulary only faults."""
    if killers(record):
        return True
    return was_tried(record) and record.probe != Probe.SUITE and (record.outcome.is_fault or not is_cut(record.model))


def _surveyed(release: Release) -> Iterator[tuple[Record, dict[str, Any]]]:
    """A release has one list of requirements and one of pins, so the first record that can hold each keeps it."""
    unplaced: dict[str, Any] = {"requires": release.requires, "pins": release.pins}
    for record in release.surveyed:
        data = {name: record.data[name] for name in _SURVEYED_DATA if name in record.data}
        if (record.probe, record.vendor) == (Probe.RESOLVE, "cuda"):
            held = ("requires", "pins") if record.install == "release-day" else ("requires",)
            data |= {name: unplaced.pop(name) for name in held if unplaced.get(name)}
        says_why = record.outcome != Outcome.PASS and (record.probe == Probe.KERNELS or record.vendor == "rocm")
        if data or record.probe == Probe.KERNELS or record.install == "today":
            yield record, {"data": data, "detail": record.detail[:MAX_DETAIL] if says_why else ""}


def _served(release: Release, cases: _CaseNames) -> Iterator[tuple[Record, dict[str, Any]]]:
    """Dates choose among a release's installs and environments, so they are kept only where it has several."""
    read = list(filter(_is_read, release.served))
    servers = grouped(read, lambda it: (Platform.of(it), it.engine, it.backend)).values()
    is_mixed = len({(it.build, it.install) for it in read}) > len({it.build for it in read})
    is_mixed |= any(len({it.environment for it in own} - {None}) > 1 for own in servers)
    for record in read:
        found = (record.cases.get(name) for name in cases.get(record.probe, ()))
        letters = "".join(_LETTER_OF[case["outcome"]] if case else " " for case in found).rstrip()
        data = {name: record.data[name] for name in _SERVED_DATA if record.data.get(name)}
        yield record, {"date": record.date if is_mixed else "", "data": data, "cases": letters}


def _packed(kept: Iterator[tuple[Record, dict[str, Any]]], questions: dict[_Question, int]) -> list[Any]:
    """Groups of records: the fields that they share, then each one's outcome, its question's number and any rest."""

    def row(record: Record, rest: Mapping[str, Any]) -> list[Any]:
        number = questions.setdefault(tuple(getattr(record, name) for name in _QUESTION), len(questions))
        given = {name: value for name, value in rest.items() if value}
        return [_LETTER_OF[record.outcome], number, *([given] if given else [])]

    groups = grouped(kept, lambda pair: tuple(getattr(pair[0], name) for name in _SHARED))
    return [
        [{name: value for name, value in zip(_SHARED, shared, strict=True) if value}, list(starmap(row, own))]
        for shared, own in groups.items()
    ]


def _unpacked(head: _Head, vllm: str, raw: msgspec.Raw) -> list[Record]:
    found = []
    for shared, rows in msgspec.json.decode(raw):
        shared |= {"vllm": vllm, "date": head.date, "flags": tuple(shared.get("flags", ()))}
        shared["evidence"] = Evidence(shared["evidence"])
        for outcome, number, *rest in rows:
            own = shared | dict(zip(_QUESTION, head.questions[number], strict=True)) | (rest[0] if rest else {})
            if letters := own.pop("cases", ""):
                cases = zip(head.cases[own["probe"]], letters, strict=False)
                others = {name: {"outcome": head.letters[letter]} for name, letter in cases if letter != " "}
                own["data"] = {**own.get("data", {}), "others": others}
            found.append(Record(**own, outcome=head.letters[outcome]))
    return found


def _environments(release: Release) -> dict[str, dict[str, Any]]:
    found = {}
    used = {server.environment for server in (*release.working(), *release.references)}
    for name in sorted(it for it in release.environments if it in used):
        whole = release.environments[name]
        packages = {package: version for package, version in whole.get("packages", {}).items() if package in PINNED}
        found[name] = {**{key: whole[key] for key in _ENVIRONMENT if whole.get(key)}, "packages": packages}
    return found


@dataclass
class Digest:
    """``date`` is the day of the newest record. ``reproduced`` gives the fix that was run for each rule."""

    date: str | None = None
    releases: dict[str, Release] = field(default_factory=dict)
    reproduced: dict[str, str] = field(default_factory=dict)

    def to_text(self) -> str:
        """A line for the whole, then one for each release."""
        read = (it for release in self.releases.values() for it in release.served if it.cases and _is_read(it))
        by_probe = grouped(read, lambda record: record.probe)
        cases = {probe: sorted({name for it in own for name in it.cases}) for probe, own in sorted(by_probe.items())}
        questions: dict[_Question, int] = {}
        lines = [
            {
                "name": it.name,
                "environments": _environments(it),
                "surveyed": _packed(_surveyed(it), questions),
                "served": _packed(_served(it, cases), questions),
                "profiles": msgspec.to_builtins(it.profiles),
            }
            for it in self.releases.values()
        ]
        letters = {letter: outcome for outcome, letter in _LETTER_OF.items()}
        head = msgspec.to_builtins(_Head(self.date, self.reproduced, letters, list(questions), cases))
        return "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in (head, *lines))

    @classmethod
    def from_text(cls, text: str | bytes) -> "Digest":
        """The inverse of ``to_text``."""
        first, *lines = text.splitlines()
        head, releases = msgspec.json.decode(first, type=_Head), {}
        for line in map(msgspec.json.Decoder(_Line).decode, lines):
            unpack = partial(_unpacked, head, line.name)
            profiles = partial(msgspec.json.decode, line.profiles, type=list[ProfileResult])
            releases[line.name] = Release(
                line.name, partial(unpack, line.surveyed), partial(unpack, line.served), line.environments, profiles
            )
        return cls(head.date, releases, head.reproduced)


@cache
def shipped() -> Digest:
    """The digest in the package."""
    return Digest.from_text(PATH.read_bytes())
