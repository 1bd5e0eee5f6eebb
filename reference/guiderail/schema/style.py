"""The options that say which of a schema's valid texts are written."""

from __future__ import annotations

from typing import Literal, NamedTuple, get_args

from ..limits import ConstraintError

KeyOrder = Literal["auto", "schema", "any"]
ExtraKeys = Literal["invited", "any"]
KEY_ORDERS: tuple[KeyOrder, ...] = get_args(KeyOrder)
EXTRA_KEYS: tuple[ExtraKeys, ...] = get_args(ExtraKeys)


class Style(NamedTuple):
    """How JSON values and a tool's arguments are written. No style lets an invalid value through."""

    compact: bool = False
    key_order: KeyOrder = "auto"
    extra_keys: ExtraKeys = "invited"

    def prefix(self) -> str:
        """Return what stands before `json` or `structural-tag` in a constraint's kind. The defaults have none."""
        for name, choices in (("key_order", KEY_ORDERS), ("extra_keys", EXTRA_KEYS)):
            if getattr(self, name) not in choices:
                raise ConstraintError(f"`{name}` must be one of {', '.join(choices)}, not {getattr(self, name)!r}")
        return (
            ("compact-" if self.compact else "")
            + ("" if self.key_order == "auto" else f"{self.key_order}-order-")
            + ("open-" if self.extra_keys == "any" else "")
        )


STYLES = tuple(Style(tight, order, extra) for tight in (False, True) for order in KEY_ORDERS for extra in EXTRA_KEYS)
