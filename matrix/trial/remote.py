"""Subjects on a live server, where nothing can steer and the real model is sampled instead."""

from collections.abc import Sequence

from ..live import Connection, connect
from ..live.sampling import sample
from ..util.terminal import say
from .results import NO_CONSTRAINT, Row
from .search import Effort
from .subject import Subject

SAMPLES = 6


def run(subjects: Sequence[Subject], connection: Connection, effort: Effort) -> list[Row]:
    """A row for each subject. What is safe to send is decided by ``guidecheck.live``."""
    rows = []
    with connect(connection) as session:
        version = str(session.version) if session.version else None
        for subject in (subject.on(session.version) for subject in subjects):
            said = subject.constraint and sample(session, subject.constraint, subject.request, SAMPLES * effort.level)
            field = said.field if said else None
            rows.append(Row(subject, said or NO_CONSTRAINT, version, None, connection.backend, None, field))
        say(*session.notes, *([f"stopped early: {session.stopped}"] if session.stopped else []))
    return rows
