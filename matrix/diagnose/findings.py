"""A finding, a diagnosis made of several, and how they are printed."""

import re
import shlex
import textwrap
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

UNKNOWN = "no-known-cause"
IN_SERVER_LOG = "cause-is-in-server-log"
MAX_EVIDENCE = 8
_MAX_EVIDENCE_LENGTH = 400
_PASTE = "    "


@dataclass(frozen=True)
class Finding:
    """One cause. ``packages`` is empty when it has nothing to do with guided decoding or the GPU's architecture.

    ``fix`` is prose, with the lines to paste indented by four spaces.
    """

    id: str
    packages: tuple[str, ...]
    cause: str
    fix: str
    evidence: tuple[str, ...] = ()
    confidence: str = "inferred"

    def __post_init__(self) -> None:
        lines = dict.fromkeys(line[:_MAX_EVIDENCE_LENGTH] for line in self.evidence if line.strip())
        object.__setattr__(self, "evidence", tuple(lines)[:MAX_EVIDENCE])
        object.__setattr__(self, "packages", tuple(dict.fromkeys(self.packages)))

    def to_dict(self) -> dict[str, Any]:
        """The finding as ``--json`` prints it."""
        return {**asdict(self), "packages": list(self.packages), "evidence": list(self.evidence)}


@dataclass
class Examined:
    """What one look at the input came to. ``judged`` is whether it checked anything."""

    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unjudged: list[str] = field(default_factory=list)
    """A sentence for each thing that it could not check."""
    judged: bool = False


@dataclass
class Diagnosis:
    """Findings, best first; the facts they rest on; and notes, which blame nothing.

    ``judged`` is false when there is no finding, and the input was not shown sound either. ``unjudged`` then holds
    those of the notes that say what could not be checked, if the input had any such part.
    """

    findings: list[Finding]
    facts: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    data_date: str | None = None
    judged: bool = True
    unjudged: list[str] = field(default_factory=list)

    @property
    def shortfall(self) -> str:
        """How much was not judged."""
        return "not everything could be judged" if self.unjudged else "nothing could be judged"

    def to_dict(self) -> dict[str, Any]:
        """The diagnosis as ``--json`` prints it."""
        findings = [finding.to_dict() for finding in self.findings]
        said = {"notes": self.notes, "unjudged": self.unjudged}
        return {"findings": findings, "facts": self.facts, **said, "data_date": self.data_date}

    def to_text(self) -> str:
        """The diagnosis for a terminal."""
        parts = [_finding_text(number, finding) for number, finding in enumerate(self.findings, 1)]
        if not parts:
            parts.append("Nothing wrong found." if self.judged else f"No known cause: {self.shortfall}.")
        parts += [_wrap(note, "Note: ") for note in self.notes]
        closing = [_wrap(", ".join(f"{name} {value}" for name, value in self.facts.items()), "Facts: ")]
        if self.data_date:
            closing.append(f"Matrix results of {self.data_date}.")
        return "\n\n".join([*parts, "\n".join(closing).strip()]).strip()


def with_commands(prose: str, *commands: str) -> str:
    """A fix: a sentence or two, then the lines to paste."""
    return "\n".join([prose, *(textwrap.indent(command, _PASTE) for command in commands if command)])


def pip_install(requirements: Iterable[str]) -> str:
    """The command that installs these."""
    items = list(requirements)
    # outlines before 0.1 asks for pyairports, a name that now belongs to an unrelated package.
    unsafe = any(re.match(r"outlines(?:==0\.0\.4[3-6]|.*<0\.1(?!\d|\.[1-9]))", item) for item in items)
    return shlex.join(["pip", "install", *(["--no-deps"] if unsafe else []), *items])


def _wrap(text: str, label: str) -> str:
    indent = " " * len(label)
    return textwrap.fill(
        text, 100, initial_indent=label, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def _finding_text(number: int, finding: Finding) -> str:
    blamed = f" in {', '.join(finding.packages)}" if finding.packages else ""
    lines = [f"{number}. {finding.id}{blamed} ({finding.confidence})", _wrap(finding.cause, "   Cause: ")]
    for index, line in enumerate(finding.fix.split("\n")):
        lines.append(f"        {line}" if line.startswith(_PASTE) else _wrap(line, " " * 10 if index else "   Fix:   "))
    lines += [f"   {'' if index else 'Seen:':7}| {line}" for index, line in enumerate(finding.evidence)]
    return "\n".join(lines)
