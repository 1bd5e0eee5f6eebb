"""Explaining each error in a text: by a rule if one knows it, else by inference."""

import re
from dataclasses import dataclass, field, replace
from enum import IntEnum

from .. import rules, stack
from ..catalogue.placing import Clues, Placed, place, resembling
from ..findings import Finding
from ..installation import Installation
from ..logs.lines import Frame
from ..logs.scan import Message, Scan
from ..logs.tracebacks import CUT_OFF, Failure
from ..rules.matching import Hit, finding_for, first_hit, is_covered
from . import installers
from .blame import blame
from .inference import inferred

_BRIEF = 3
"""Log lines in an input that someone picked out by hand."""
_MAX_LAST_RESORTS = 500
_SERIOUS = ("ERROR", "CRITICAL", "FATAL")
_MILD = ("DEBUG", "INFO", "WARN", "WARNING")
_WENT_WRONG = re.compile(
    r"(?i)error|fail|cannot|can't|could not|unable|not support|unsupported|invalid|no attribute|no module|undefined"
    r"|mismatch|must |no longer|only support|too (?:large|many|complex|old)|unimplemented|unexpected|not allowed"
    r"|timed out"
)
_NO_CAUSE_GIVEN = re.compile(r'" 50[0-4]\b|Internal Server Error|EngineDead|^Killed$|\bdied\b', re.IGNORECASE)


class Rank(IntEnum):
    """How likely a finding is to be what the user came about, likeliest first."""

    TRACED = 0
    LOGGED = 1
    HINTED = 2
    AFTERMATH = 3
    QUOTED = 4
    WARNING = 5


@dataclass
class Errors:
    """``explained`` is in order of rank, rules first. ``symptoms`` say only that something failed.

    ``suspects`` are the packages near any error, whether or not they are blamed. ``lookalike`` is a message of the
    stack's that the first unexplained error may be.
    """

    explained: list[tuple[Rank, Finding]] = field(default_factory=list)
    unexplained: list[tuple[str, ...]] = field(default_factory=list)
    symptoms: list[str] = field(default_factory=list)
    suspects: set[str] = field(default_factory=set)
    lookalike: Placed | None = None


def _frames(chain: list[Failure]) -> list[Frame]:
    """One stack for a chain. A cause's traceback starts where it was caught, so the later ones supply the callers."""
    if len(chain[0].frames) == 0:
        return [frame for failure in reversed(chain) for frame in failure.frames]
    return [*(frame for failure in reversed(chain[1:]) for frame in failure.frames), *chain[0].frames]


class _Explainer:
    def __init__(self, here: Installation, scan: Scan) -> None:
        self.here = here
        self.errors = Errors()
        self.hits: list[Hit] = []
        lines = [*(message.body for message in scan.messages), *(failure.text for failure in scan.failures)]
        self.everything = "\n".join(lines)
        self.nothing_else = not scan.log_lines and not scan.facts.packages
        self.is_brief = scan.log_lines <= _BRIEF

    def _by_rule(self, text: str, traceback: str, evidence: tuple[str, ...], rank: Rank) -> bool:
        hit = first_hit(self.here, text, traceback, self.everything)
        if hit is not None:
            own = {"cause": rank, "aftermath": Rank.AFTERMATH, "warning": Rank.WARNING}[hit.rule.rank]
            self.hits.append(hit)
            self.errors.suspects.update(hit.rule.packages, hit.rule.suspects)
            self.errors.explained.append((max(rank, own), finding_for(self.here, hit, evidence)))
        return hit is not None

    def _by_inference(self, root: Failure, frames: list[Frame], rank: Rank, origin: str = "") -> bool:
        found = blame(root, frames, self.here.facts, origin)
        if found.placed and found.placed.is_warning:
            rank = Rank.WARNING
        if rank == Rank.WARNING and found.topic != "guided":
            return False  # a healthy server warns of optional packages and of features that its GPU lacks
        shown = [frame.text for frame in (found.frame, *frames[-1:]) if frame is not None]
        finding = inferred(self.here, found, root.text, (*shown, *root.lines), origin)
        self.errors.suspects.update(found.packages)
        if finding is not None:
            self.errors.explained.append((rank, finding))
        return finding is not None

    def failure(self, last: Failure) -> None:
        chain = last.chain()
        frames = _frames(chain)
        traceback = "\n".join([*(frame.place for frame in frames), *(item.text for item in chain)])
        rank = Rank.TRACED if frames else Rank.LOGGED
        survived = last.level in _MILD
        if survived or last.level == CUT_OFF:
            rank = Rank.HINTED
        for item in chain:
            native = [frame for frame in item.frames if frame.is_native]
            evidence = (*(frame.text for frame in (native or item.frames)[-1:]), *item.lines)
            if self._by_rule(item.text, traceback if frames else "", evidence, rank):
                return
        real = [item for item in chain if not item.is_wrapper]
        if survived:
            self._by_inference(chain[0], frames, Rank.WARNING)
        elif not real:
            # Where a wrapper was raised says nothing, but where the user had to interrupt a hang does.
            hung = frames if last.kind == "KeyboardInterrupt" else []
            if not self._by_inference(chain[0], hung, Rank.HINTED):
                self.errors.symptoms.append(last.lines[0])
        elif not any(self._by_inference(item, _frames(chain[chain.index(item) :]), rank) for item in real):
            if not self.errors.unexplained and not real[0].frames:
                self.errors.lookalike = resembling(real[0].kind, real[0].message)
            self.errors.unexplained.append((*(frame.text for frame in real[0].frames[-2:]), *real[0].lines))

    def message(self, message: Message) -> bool:
        return self._by_rule(message.body, "", (message.body,), Rank.QUOTED if message.prose else Rank.LOGGED)

    def _is_a_known_error(self, message: Message) -> bool:
        """Whether a line is in the catalogue. A warning counts only when it is all that was given."""
        placed = place(message.body, Clues("", (), message.origin, (), self.here.facts))
        return placed is not None and (self.is_brief or not placed.is_warning)

    def quoted(self, message: Message) -> None:
        """Take a message of the catalogue's out of a person's sentence."""
        if self._is_a_known_error(message):
            self._by_inference(Failure("", message.body, [message.body]), [], Rank.QUOTED)

    def last_resort(self, message: Message, *, alone: bool) -> None:
        """Reason from a line that is no exception. Unless it was logged as an error, only when it is all there is."""
        serious = message.level in _SERIOUS
        mild = message.level in _MILD or "Warning: " in message.body
        line = Failure("", message.body, [message.body])
        if _NO_CAUSE_GIVEN.search(message.body) or (line.is_wrapper and not mild):
            self.errors.symptoms.append(message.body)
        elif serious or (alone and (_WENT_WRONG.search(message.body) or self._is_a_known_error(message))):
            explained = self._by_inference(line, [], Rank.WARNING if mild else Rank.HINTED, message.origin)
            if not explained and (serious or (self.nothing_else and not mild)):
                self.errors.unexplained.append((message.body,))


def _explain(here: Installation, scan: Scan) -> Errors:
    explainer = _Explainer(here, scan)
    errors = explainer.errors
    for failure in sorted(scan.failures, key=lambda failure: (failure.level == CUT_OFF, not failure.frames)):
        explainer.failure(failure)
    unmatched = [message for message in scan.messages if not explainer.message(message)]
    blamed = {name for _, finding in errors.explained for name in finding.packages}
    for finding in installers.findings(here, [message.body for message in scan.messages if not message.prose]):
        if not blamed.intersection(finding.packages):
            errors.explained.append((Rank.LOGGED, finding))
    if not any(rank <= Rank.HINTED for rank, _ in errors.explained):
        alone = not errors.unexplained and not errors.explained
        for message in [message for message in unmatched if not message.prose][:_MAX_LAST_RESORTS]:
            if message.level in _SERIOUS and errors.unexplained and len(errors.unexplained[0]) > 1:
                continue  # a traceback says more than the lines logged around it
            explainer.last_resort(message, alone=alone)
    if not errors.explained and not errors.unexplained:
        for message in [message for message in unmatched if message.prose][:_MAX_LAST_RESORTS]:
            explainer.quoted(message)
    covering = {hit.rule.id for hit in explainer.hits if hit.rule.covers}
    errors.explained = [
        (rank, finding)
        for rank, finding in sorted(errors.explained, key=lambda item: (item[0], item[1].id not in rules.load()))
        if finding.id in covering or not is_covered("\n".join(finding.evidence), explainer.hits)
    ]
    return errors


def explain(here: Installation, scan: Scan) -> Errors:
    """Every error of a scan, explained as far as it can be."""
    errors = _explain(here, scan)
    blamed = (finding.packages for rank, finding in errors.explained if rank < Rank.WARNING)
    failing = {name for packages in blamed for name in packages if name in stack.BACKENDS}
    if all(failing.issubset(finding.packages) for _, finding in errors.explained if finding.packages):
        return errors
    return _explain(replace(here, failing=failing), scan)  # so that no fix moves to a backend that another blames
