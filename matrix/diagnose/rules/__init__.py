"""Known failures: the rules, and the findings that they give."""

from .rule import RANKS, Rule, fill, load

__all__ = ["RANKS", "Rule", "fill", "load"]
