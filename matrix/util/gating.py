"""``--fail-on``: which outcomes make a command exit 1."""

from collections.abc import Iterable

from ..errors import UsageError, nearest
from ..outcomes import FAULTS, Outcome

_GROUPS = {"failure": FAULTS, "silent": tuple(outcome for outcome in Outcome if outcome.is_silent)}


def names_in(given: Iterable[str]) -> list[str]:
    """The names in the option's values. Each value may be a list with commas."""
    return [name.strip() for item in given for name in item.split(",")]


def gated(given: Iterable[str], also: Iterable[str] = ()) -> frozenset[Outcome]:
    """The outcomes that the option's values name, singly or as a group. The command ``also`` takes other names."""
    found: set[Outcome] = set()
    for name in names_in(given):
        if name not in (*Outcome, *_GROUPS):
            raise UsageError(f"--fail-on {name!r} is unknown", nearest(name, (*Outcome, *_GROUPS, *also)))
        found.update(_GROUPS.get(name) or [Outcome(name)])
    return frozenset(found)
