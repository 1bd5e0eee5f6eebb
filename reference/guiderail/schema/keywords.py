"""Checked access to a schema's keywords, and the shapes of those that hold no subschema."""

from __future__ import annotations

from decimal import Decimal
from typing import Any

from ..limits import UNBOUNDED, ConstraintError
from . import formats, grammars
from .document import UNDECLARED, Place
from .patterns import Pattern, read_pattern
from .shapes import KINDS, Bound, Numbers, Strings

_TYPE_NAMES = {dict: "an object", list: "an array", str: "a string", bool: "true or false", Decimal: "a number"}

OF_NUMBERS = {"multipleOf", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
OF_STRINGS = {"pattern", "format", "minLength", "maxLength", grammars.KEYWORD}
DRAFT_3 = frozenset(("divisibleBy", "disallow", "extends"))
DRAFTS_OF = {
    **dict.fromkeys(("const", "contains", "propertyNames"), (6, 2020)),
    **dict.fromkeys(("dependentRequired", "dependentSchemas", "minContains", "maxContains"), (2019, 2020)),
    **dict.fromkeys(("unevaluatedItems", "unevaluatedProperties"), (2019, 2020)),
    **dict.fromkeys(("prefixItems", "$dynamicRef"), (2020, 2020)),
    "if": (7, 2020),
    "dependencies": (3, 7),
    "$recursiveRef": (2019, 2019),
}


def check_draft(place: Place, negated: bool) -> None:
    """Refuse the keywords whose meaning the declared draft leaves in doubt.

    A validator ignores another draft's keyword, and the author surely meant it. Enforcing it satisfies both, except
    where the schema is negated.
    """
    if not DRAFT_3.isdisjoint(place.value):
        raise place.error(min(DRAFT_3.intersection(place.value)), "is a keyword of draft 3, which is not supported")
    if place.draft == UNDECLARED or not negated:
        return
    for keyword in sorted(DRAFTS_OF.keys() & place.value.keys()):
        first, last = DRAFTS_OF[keyword]
        if not first <= place.draft <= last:
            raise place.error(
                keyword, "is not in the draft that `$schema` names, and stands under `not`, `oneOf` or `if`"
            )


def get(place: Place, keyword: str, kind: type, default: Any = None) -> Any:
    """Return a keyword's value, which must be of the given type."""
    if keyword not in place.value:
        return default
    if not isinstance(place.value[keyword], kind):
        raise place.error(keyword, f"must be {_TYPE_NAMES[kind]}")
    return place.value[keyword]


def count(place: Place, keyword: str, default: int) -> int:
    """Return the value of a keyword that counts something."""
    value = get(place, keyword, Decimal)
    if value is None:
        return default
    if value < 0 or value != value.to_integral_value():
        raise place.error(keyword, "must be a whole number, 0 or more")
    if keyword.startswith("min") and value >= UNBOUNDED:
        raise place.error(keyword, f"is over the limit of {UNBOUNDED - 1:,}")
    return int(min(value, UNBOUNDED))


def sizes(place: Place, noun: str) -> tuple[int, int]:
    """Return the values of min<noun> and max<noun>."""
    least, most = f"min{noun}", f"max{noun}"
    if least not in place.value and most not in place.value:
        return 0, UNBOUNDED
    return count(place, least, 0), count(place, most, UNBOUNDED)


def names(place: Place, keyword: str, value: Any) -> tuple[str, ...]:
    """Check a list of property names."""
    if not isinstance(value, list) or not all(isinstance(name, str) for name in value):
        raise place.error(keyword, "must be an array of strings")
    return tuple(dict.fromkeys(value))


def types(place: Place) -> list[str]:
    """Return the types that the schema permits."""
    value = place.value.get("type", KINDS)
    if value in KINDS:
        return [value]
    listed = list(value) if isinstance(value, (list, tuple)) else [value]
    for name in listed:
        if name not in (*KINDS, "integer"):
            raise place.error("type", f"{name!r} is not a JSON type")
    return listed


def _bounds(place: Place, keyword: str) -> list[Bound]:
    strict = f"exclusive{keyword.title()}"
    flag = place.value.get(strict)  # a boolean up to draft 4, a bound of its own afterwards
    found = [] if isinstance(flag, bool) else [(get(place, strict, Decimal), True)]
    found.append((get(place, keyword, Decimal), flag is True))
    return [Bound(value, exclusive) for value, exclusive in found if value is not None]


def tightest(bounds: list[Bound], upper: bool) -> Bound | None:
    """Return the bound that implies the others."""
    return min(bounds, key=lambda b: (b.value, not b.exclusive), default=None) if upper else max(bounds, default=None)


def numbers(place: Place, integer: bool) -> Numbers:
    """Return the shape of the schema's numeric keywords."""
    step = get(place, "multipleOf", Decimal)
    if step is not None and step <= 0:
        raise place.error("multipleOf", "must be above 0")
    low, high = tightest(_bounds(place, "minimum"), upper=False), tightest(_bounds(place, "maximum"), upper=True)
    return Numbers(low, high, integer, () if step is None else ((step, True),))


class Patterns:
    """The patterns of one schema, each read once."""

    def __init__(self) -> None:
        self._known: dict[str, Pattern] = {}

    def read(self, place: Place, keyword: str, source: str) -> Pattern:
        """Return the pattern of a regex that stands under `keyword`."""
        if source not in self._known:
            try:
                self._known[source] = read_pattern(source)
            except ConstraintError as error:
                raise place.error(keyword, str(error)) from None
        return self._known[source]

    def strings(self, place: Place) -> Strings:
        """Return the shape of the schema's string keywords."""
        least, most = sizes(place, "Length")
        patterns = []
        if "pattern" in place.value:
            patterns.append((self.read(place, "pattern", get(place, "pattern", str)), True))
        if (grammar := get(place, grammars.KEYWORD, dict)) is not None:
            try:
                patterns.append((grammars.read_grammar(grammar), True))
            except ConstraintError as error:
                raise place.error(grammars.KEYWORD, str(error)) from None
        name = get(place, "format", str, "")
        if name in formats.UNSUPPORTED:
            raise place.error("format", f"{name!r} is not supported")
        if pattern := formats.read_format(name):
            patterns.append((pattern, True))
        return Strings(least, min(most, formats.MAX_LENGTHS.get(name, most)), tuple(patterns))
