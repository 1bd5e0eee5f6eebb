"""The results format: one record a line. ``record.schema.json`` publishes it and docs/results.md explains it."""

from ..outcomes import FAULTS, NO_VERDICT, Evidence, Outcome, worst
from .merging import merge, version_order
from .reading import MAX_RESULTS_BYTES, RESULTS_NAME, from_dict, read, results_file
from .record import FORMAT, KEY_FIELDS, SCHEMA, SCHEMA_PATH, Key, Record, now
from .setup import Setup, Worker

__all__ = [
    "EVIDENCE", "FAILURES", "FORMAT", "KEY_FIELDS", "MAX_RESULTS_BYTES", "NO_VERDICT", "OUTCOMES", "RESULTS_NAME",
    "SCHEMA", "SCHEMA_PATH", "Key", "Record", "Setup", "Worker", "from_dict", "merge", "now", "read", "results_file",
    "version_order", "worst",
]  # fmt: skip

# For users' programs. guidecheck itself asks an `Outcome`.
EVIDENCE, OUTCOMES, FAILURES = tuple(Evidence), tuple(Outcome), FAULTS
