"""Releases that came out after ``axes.toml`` was written."""

from dataclasses import replace
from datetime import UTC, date, datetime

from packaging.version import Version

from ..axes import Axes
from .index import Index


def with_newer(axes: Axes, index: Index | None = None) -> Axes:
    """``axes`` plus the final releases on the user's index that are newer than its newest.

    A release's day is that of its first upload, or today where the index does not say. Raises ``HarnessError`` when
    the index cannot be read.
    """
    newest = max(map(Version, axes.releases))
    days: dict[Version, date] = {}
    for file in (index or Index()).files("vllm"):
        version = Version(file.version.public)
        if version > newest and not version.is_prerelease and not file.yanked:
            day = (file.uploaded or datetime.now(UTC)).astimezone(UTC).date()
            days[version] = min(day, days.get(version, day))
    return replace(axes, releases={**axes.releases, **{str(version): days[version] for version in sorted(days)}})
