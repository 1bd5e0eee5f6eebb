"""A whole run of ``try``: each target in turn, and the exit status."""

from collections.abc import Callable, Sequence

from ..errors import EXIT_FOUND, EXIT_OK, EXIT_USAGE
from ..install.targets import Options, Target, open_lab
from ..records import FAILURES
from .inputs import Subject
from .release import Release, Wanted
from .results import Result
from .upgrade import Change


def run(
    subjects: Sequence[Subject], targets: Sequence[Target], options: Options, wanted: Wanted, say: Callable[[str], None]
) -> list[list[Result]]:
    """The results on each target.

    The last target runs first, so that a leak which it showed by chance is steered on the earlier ones too, and is not
    taken for a regression merely because chance did not show it there.
    """
    releases: list[list[Result]] = []
    extra: dict[str, list[str]] = {}
    for target in reversed(targets):
        with open_lab(target, options) as opened:
            release = Release(opened.lab, opened.release, opened.fingerprint, opened.setups, wanted, say, extra)
            releases.insert(0, release.run(subjects, absent_is_result=len(targets) > 1))
        for result in releases[0]:
            extra.setdefault(result.name, []).extend(fault.text for fault in result.finding.faults if fault.wandered)
    return releases


def exit_code(results: Sequence[Result], changes: Sequence[Change] | None) -> int:
    """1 for a fault or, in an upgrade, a regression. Otherwise 0, or 2 if nothing could be judged."""
    if changes is not None:
        found = any(change.kind == "regression" for change in changes)
        judged = [change.kind != "unknown" for change in changes if change.new.kind]
    else:
        found = any(result.judged and result.outcome in FAILURES for result in results)
        judged = [result.judged for result in results if result.kind]
    return EXIT_FOUND if found else EXIT_OK if any(judged) else EXIT_USAGE
