"""The sampling parameters that ban tokens too, and so may leave none that a constraint allows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..guide import Guide
from ..limits import ConstraintError
from ..sequences import Follower, LimitedFollower
from ..vocabulary import Vocabulary
from .release import BACKEND
from .settings import Settings

MIN_TOKENS = "guiderail_min_tokens"
"""The extra argument that holds a `min_tokens` which our mask applies in vLLM's place."""

_ALWAYS = ("allowed_token_ids", "use_beam_search")
_CONFLICTS = {
    BACKEND: _ALWAYS,
    "V1": (*_ALWAYS, "thinking_token_budget"),  # a processor does not wait for the reasoning to end
    "V0": (*_ALWAYS, "thinking_token_budget", "bad_words"),  # nor is this one told their tokens
}


def check_conflicts(lookup: Callable[[str], Any], settings: Settings) -> None:
    """Refuse sampling parameters that can't be honoured beside a constraint. `lookup` gives one by name."""
    for name in filter(lookup, _CONFLICTS[settings.engine]):
        raise ConstraintError(f"`{name}` cannot be combined with a constraint")
    if settings.takes_min_tokens and lookup("min_tokens") and lookup("stop"):
        raise ConstraintError("on this vLLM release, `min_tokens` and `stop` cannot both be combined with a constraint")


def take_min_tokens(params: Any) -> None:
    """Have our mask apply the `min_tokens` of V1's sampling parameters."""
    if getattr(params, "min_tokens", 0):
        params.extra_args, params.min_tokens = {**(params.extra_args or {}), MIN_TOKENS: params.min_tokens}, 0


def follower(guide: Guide | None, vocabulary: Vocabulary, params: Any) -> Follower:
    """Return the follower of a request to the V1 engine."""
    given, bad_words = (params.extra_args or {}).get(MIN_TOKENS), params.bad_words_token_ids or ()
    min_tokens = given if isinstance(given, int) else 0  # a client can write extra arguments too
    if min_tokens or bad_words:
        return LimitedFollower(guide, vocabulary, params.all_stop_token_ids, min_tokens, bad_words)
    return Follower(guide, vocabulary, params.all_stop_token_ids)
