"""The report for programs: a summary in JSON, and JUnit."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from ...deployment import Frontend
from ...outcomes import worst
from ...records import Record
from ...results.server import ServerResults, variant_name
from ...results.subjects import Subject
from ...util import junit
from . import changes

FORMAT = 1


def _server(server: ServerResults, feature_of: Mapping[str, str]) -> dict[str, object]:
    features = {name: worst(outcomes) for name, outcomes in sorted(server.by_feature(feature_of).items())}
    return {
        "engine": server.engine or None,
        "backend": server.backend or None,
        "default": server.is_default,
        "evidence": server.evidence,
        "environment": server.environment,
        "probes": {name: {variant_name(it): it.outcome for it in own} for name, own in server.probes.items()},
        "features": features,
    }


def summary(subjects: Sequence[Subject], date: str, feature_of: Mapping[str, str]) -> str:
    """``support.json``, with one cell a line. ``support.schema.json`` describes it."""
    cells = [
        {
            "vllm": subject.vllm,
            **{name: value or None for name, value in asdict(subject.platform).items() if name != "worker"},
            "frontend": subject.platform.frontend or Frontend.PYTHON,
            "install": subject.install or None,
            "servers": [_server(server, feature_of) for server in subject.servers],
        }
        for subject in subjects
    ]
    lines = ",\n".join(json.dumps(cell, separators=(",", ":")) for cell in cells)
    return f'{{"$schema":"support.schema.json","format":{FORMAT},"date":{json.dumps(date)},"cells":[\n{lines}\n]}}\n'


def junit_xml(records: Sequence[Record]) -> str:
    """A test for each record, in a suite for each release."""

    def case(record: Record) -> junit.Case:
        place = (
            record.vendor,
            record.gpu_arch,
            record.cpu_arch,
            record.python and f"py{record.python}",
            record.install,
        )
        name = " ".join(filter(None, (*place, record.build, changes.check_name(record), f"[{record.evidence}]")))
        status = junit.status_of(record.outcome)
        message = record.outcome + (record.detail and f": {record.detail[:200]}")
        return junit.Case(f"vllm {record.vllm}", name, status, record.outcome, message)

    return junit.render(map(case, records))
