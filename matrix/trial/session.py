"""A whole run of ``try``: each target in turn, and the exit status."""

from collections.abc import Sequence

from ..errors import EXIT_FOUND, EXIT_OK, EXIT_USAGE
from ..install.opening import Options, open_agent
from ..install.target import Target
from .release import Release, Wanted
from .results import Row
from .subject import Subject
from .upgrade import Change


def run(subjects: Sequence[Subject], targets: Sequence[Target], options: Options, wanted: Wanted) -> list[list[Row]]:
    """The rows on each target.

    The last target runs first, so that a leak which it showed by chance is steered on the earlier ones too, and is not
    taken for a regression merely because chance did not show it there.
    """
    releases: list[list[Row]] = []
    extra: dict[str, list[str]] = {}
    for target in reversed(targets):
        with open_agent(target, options) as opened:
            release = Release(opened.agent, opened.release, opened.fingerprint, opened.setups, wanted, extra)
            releases.insert(0, release.run(subjects, absent_is_result=len(targets) > 1))
        for row in releases[0]:
            extra.setdefault(row.name, []).extend(fault.text for fault in row.verdict.faults if fault.wandered)
    return releases


def exit_code(rows: Sequence[Row], changes: Sequence[Change] | None, all_read: bool) -> int:
    """1 for a fault or, in an upgrade, a regression. Otherwise 0, or 2 if nothing was judged or an input not read."""
    if changes is not None:
        found = any(change.kind == "regression" for change in changes)
        judged = [change.kind != "unknown" for change in changes if change.new.subject.constraint]
    else:
        found = any(row.judged and row.outcome.is_fault for row in rows)
        judged = [row.judged for row in rows if row.subject.constraint]
    return EXIT_FOUND if found else EXIT_OK if any(judged) and all_read else EXIT_USAGE
