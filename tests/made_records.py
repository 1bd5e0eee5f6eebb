"""Records written with plain strings, for tests."""

from guidecheck.outcomes import Evidence, Outcome
from guidecheck.records import Record


def built(outcome, evidence, **fields):
    fields["model"] = fields.get("model") or fields.get("data", {}).get("model")
    return Record(outcome=Outcome(outcome), evidence=Evidence(evidence), **fields)
