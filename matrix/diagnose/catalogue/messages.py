"""The messages that this stack can print, and finding them in a text.

``python -m guidecheck.diagnose.harvest`` makes the file from each release's source.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cache, cached_property

import msgspec
from packaging.version import Version

from ..stack import DATA

PATH = DATA / "catalogue.jsonl"
HOLE = "{}"
"""Stands for whatever a message is filled in with."""
MAX_TEXT = 4000
OUR_FLAGS = re.compile(r"guided|structured|reasoning|tool|specul|^spec-")
"""The server's flags of which the catalogue knows every one."""
_OPENING = 60
"""This much of a message's first words stands for it all, since reports cut long ones short."""
_DECORATION = str.maketrans("", "", "\\\"'`")


Spans = tuple[tuple[str, str], ...]
"""The first and last release of each run of releases that have something."""


class Option(StrEnum):
    """A kind of name on vLLM's command line."""

    FLAG = "flag"
    BACKEND = "backend"
    TOOL_PARSER = "tool_parser"
    REASONING_PARSER = "reasoning_parser"


def is_within(spans: Spans, version: Version) -> bool:
    """Whether a release is in one of the runs."""
    return any(Version(first) <= version <= Version(last) for first, last in spans)


def plain(text: str) -> str:
    """``text`` without what changes when it is quoted in JSON, in a ``repr`` or in Markdown."""
    return " ".join(text.replace("\\n", " ").translate(_DECORATION).split())


class Printed(msgspec.Struct, array_like=True, frozen=True):
    """One message at one place in the source.

    ``how`` is an exception's class, a log level, ``reply`` or ``assert``. ``condition`` is the code that guards it, or
    ``CALL raises``.
    """

    package: str
    text: str
    how: str
    file: str
    function: str
    condition: str
    spans: Spans = ()

    @property
    def parts(self) -> list[str]:
        """The fixed parts of the text."""
        return [part for part in map(str.strip, self.text.split(HOLE)) if part]

    def is_in(self, version: Version) -> bool:
        """Whether a release has it."""
        return is_within(self.spans, version)


@dataclass(frozen=True)
class Sighting:
    """A message in a text: where it starts, and those of its fixed parts that are there."""

    printed: Printed
    start: int
    words: str


def _sighting(printed: Printed, text: str) -> Sighting | None:
    start, at, seen = -1, 0, list[str]()
    for part in printed.parts:
        found = text.find(part, at)
        if found < 0 and len(part) > _OPENING and (found := text.find(part[:_OPENING], at)) >= 0:
            return Sighting(printed, found if start < 0 else start, " ".join([*seen, part[:_OPENING]]))
        if found < 0 and part.endswith((".", ":")):  # a report that ends here may leave the mark behind
            ending = re.compile(rf"{re.escape(part[:-1])}(?=$|[,}}])").search(text, at)
            found = ending.start() if ending else -1
        if found < 0:
            return Sighting(printed, start, " ".join(seen)) if sum(map(len, seen)) >= _OPENING * 2 // 3 else None
        start, at = found if start < 0 else start, found + len(part)
        seen.append(part)
    return Sighting(printed, start, " ".join(seen))


@dataclass(frozen=True)
class Catalogue:
    """``releases`` are those that were read, oldest first, and ``credit`` says whose words the messages are."""

    credit: dict[str, str]
    releases: dict[str, list[str]]
    messages: list[Printed]
    options: dict[Option, dict[str, Spans]] = field(default_factory=dict)
    """The releases of vLLM that take each name."""

    def to_text(self) -> str:
        """A line for the whole, then one for each message."""
        head = msgspec.json.encode({"credit": self.credit, "releases": self.releases, "options": self.options}).decode()
        return f"{head}\n{msgspec.json.Encoder().encode_lines(self.messages).decode()}"

    @classmethod
    def from_text(cls, text: str) -> "Catalogue":
        """The inverse of ``to_text``."""
        head, _, rest = text.partition("\n")
        whole = msgspec.convert({**json.loads(head), "messages": []}, cls)
        return replace(whole, messages=msgspec.json.Decoder(Printed).decode_lines(rest))

    @cached_property
    def _by_opening(self) -> dict[str, list[Printed]]:
        found: dict[str, list[Printed]] = {}
        for printed in self.messages:
            found.setdefault(printed.parts[0][:16].rstrip(".:"), []).append(printed)
        return found

    def sightings(self, text: str) -> Iterator[Sighting]:
        """Every message whose words are in a ``plain`` text, however few they are."""
        for opening in filter(text.__contains__, self._by_opening):
            yield from filter(None, (_sighting(printed, text) for printed in self._by_opening[opening]))


@cache
def shipped() -> Catalogue:
    """The catalogue in the package."""
    return Catalogue.from_text(PATH.read_text(encoding="utf-8"))
