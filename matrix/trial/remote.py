"""Subjects on a live server, where nothing can steer and the real model is sampled instead."""

from collections.abc import Callable, Sequence

from ..judges import verdict
from ..live import Connection, connect, sample_constraint
from .bodies import replacement_for
from .inputs import Subject
from .release import NO_CONSTRAINT
from .results import Fault, Finding, Result
from .search import Effort

SAMPLES = 6


def sample(
    subjects: Sequence[Subject], connection: Connection, effort: Effort, say: Callable[[str], None]
) -> list[Result]:
    """A result for each subject. What is safe to send is decided by ``guidecheck.live``."""
    results = []
    with connect(connection) as session:
        version = str(session.version) if session.version else None
        for subject in subjects:
            finding, field = Finding("not-run", NO_CONSTRAINT), subject.field
            if subject.kind:
                said = sample_constraint(session, subject.case(), SAMPLES * effort.level)
                finding, field = Finding(said.outcome, said.detail), field or said.field
                if said.counterexample is not None:
                    finding.faults = [_fault(subject, said.outcome, said.counterexample, said.detail)]
            result = Result(
                subject.file, subject.name, subject.kind, finding, version, None, connection.backend, None, field
            )
            if version and finding.outcome in ("ignored", "refused"):
                result.replacement = replacement_for(subject.field, version)
            results.append(result)
        for note in (*session.notes, *([f"stopped early: {session.stopped}"] if session.stopped else [])):
            say(note)
    return results


def _fault(subject: Subject, outcome: str, text: str, detail: str) -> Fault:
    judged = verdict(subject.kind or "", subject.constraint, text)
    if outcome != "leaks" or f" {judged.keyword}" not in detail:  # the text may have been cut short for showing
        return Fault(outcome, text)
    return Fault(outcome, text, judged.keyword, judged.pointer, judged.reason, judged.format_only)
