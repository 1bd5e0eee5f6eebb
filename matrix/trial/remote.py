"""Subjects on a live server, where nothing can steer and the real model is sampled instead."""

from collections.abc import Sequence
from dataclasses import replace

from ..constraints import Constraint, Kind, ToolChoice
from ..live import Connection, connect
from ..live.sampling import sample
from ..util.terminal import say
from .results import NO_CONSTRAINT, Row
from .search import Effort
from .subject import Subject

SAMPLES = 6


def _sampled(subject: Subject) -> list[Subject]:
    """A real model picks its own tool, so under ``required`` each tool's parameters are sampled as a plain schema."""
    constraint = subject.constraint
    if constraint is None or constraint.kind != Kind.TOOLS:
        return [subject]
    if constraint.tool_choice != ToolChoice.REQUIRED:
        return [replace(subject, constraint=next(iter(constraint.tools.values())) if constraint.binds else None)]
    return [
        Subject(subject.file, Constraint(Kind.JSON, schema), f"{subject.place} (parameters of {name})")
        for name, schema in constraint.value.items()
    ]


def run(subjects: Sequence[Subject], connection: Connection, effort: Effort) -> list[Row]:
    """A row for each subject. What is safe to send is decided by ``guidecheck.live``."""
    rows = []
    with connect(connection) as session:
        version = str(session.version) if session.version else None
        for subject in (part for whole in subjects for part in _sampled(whole.on(session.version))):
            said = subject.constraint and sample(session, subject.constraint, subject.request, SAMPLES * effort.level)
            field = said.field if said else None
            rows.append(Row(subject, said or NO_CONSTRAINT, version, None, connection.backend, None, field))
        say(*session.notes, *([f"stopped early: {session.stopped}"] if session.stopped else []))
    return rows
