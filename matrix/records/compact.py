"""Storing a record's cases compactly. A backend turns down dozens of cases in the same words, which are kept once."""

from typing import Any

Cases = dict[str, dict[str, Any]]


def pack_cases(cases: Cases) -> Cases:
    """The cases, each detail that an earlier one has replaced by ``like``: that case's id."""
    first: dict[str, str] = {}
    packed = {}
    for case, result in cases.items():
        like = first.setdefault(result["detail"], case) if result.get("detail") else case
        rest = {name: value for name, value in result.items() if name != "detail"}
        packed[case] = result if like == case else {**rest, "like": like}
    return packed


def unpack_cases(cases: Cases) -> Cases:
    """The inverse of ``pack_cases``. Raises ``LookupError`` for a ``like`` that names no detail."""
    return {
        case: {"outcome": result["outcome"], "detail": cases[result["like"]]["detail"]}
        | {name: value for name, value in result.items() if name != "like"}
        if "like" in result
        else result
        for case, result in cases.items()
    }
