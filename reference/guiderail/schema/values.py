"""What the writers of arrays and objects need for the values inside them."""

from __future__ import annotations

from typing import Protocol

from ..syntax.expr import Rule
from .algebra import Algebra
from .keys import Rivals
from .punctuation import Punctuation
from .shapes import Term
from .style import ExtraKeys, Style


class Values(Protocol):
    """Gives a rule for each formula, before that rule is written. `writer.Writer` is one."""

    algebra: Algebra
    punctuation: Punctuation
    style: Style

    def value(self, term: Term, rivals: Rivals = ()) -> Rule:
        """Return the rule of a formula."""

    def canonical(self, extra_keys: ExtraKeys) -> Values:
        """Return the same for the items of an array under `uniqueItems`."""

    def require_key_check(self, level: int) -> None:
        """Note that some object needs the matcher to keep its keys distinct."""
