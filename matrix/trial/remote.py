"""Subjects on a live server, where nothing can steer and the real model is sampled instead."""

from collections.abc import Sequence

from ..live import Connection, connect
from ..live.sampling import sample
from ..util.grouping import grouped
from ..util.terminal import say
from .results import NO_CONSTRAINT, Row
from .search import Effort
from .subject import Subject

SAMPLES = 6


def run(subjects: Sequence[Subject], connection: Connection, effort: Effort) -> list[Row]:
    """A row for each subject. Those of one essence share their samples. ``live`` decides what is safe to send."""
    rows, results = [], {}
    with connect(connection) as session:
        version = str(session.version) if session.version else None
        subjects = [subject.on(session.version) for subject in subjects]
        for essence, alike in grouped(subjects, lambda subject: subject.essence).items():
            if constraint := alike[0].constraint:
                requests = [subject.request for subject in alike if subject.request]
                results[essence] = sample(session, constraint, requests, SAMPLES * effort.level)
        for subject in subjects:
            said = results.get(subject.essence)
            field = said.field if said else None
            rows.append(Row(subject, said or NO_CONSTRAINT, version, None, connection.backend, None, field))
        say(*session.notes, *([f"stopped early: {session.stopped}"] if session.stopped else []))
    return rows
