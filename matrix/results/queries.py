"""Naming a set of records by the values of their fields."""

from collections.abc import Mapping

Query = Mapping[str, tuple[str, ...]]
"""The values that each named field may have. Null is ``""``, and ``ANY`` lifts an earlier condition."""
ANY = ("*",)


def exactly(**fields: str | None) -> Query:
    """A query for one value of each field."""
    return {name: (value or "",) for name, value in fields.items()}
