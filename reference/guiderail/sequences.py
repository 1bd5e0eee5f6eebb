"""Follow the sequences that an engine samples, and mask their logits."""

from __future__ import annotations

import importlib
import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .engine.jit import Array
from .guide import Guide, Matcher
from .limits import ConstraintError
from .vocabulary import Vocabulary

logger = logging.getLogger("guiderail")

_MAX_TRACKED = 1024


def _put(mask: Array, token: int, allowed: bool) -> None:
    if 0 <= token < 32 * len(mask):
        octets = mask.view(np.uint8)
        octets[token >> 3] = int(octets[token >> 3]) & ~(1 << token % 8) | allowed << token % 8


class Follower:
    """Keeps a matcher in step with one sequence. It never raises, since that would stop the whole engine."""

    def __init__(self, guide: Guide | None, vocabulary: Vocabulary, stop_tokens: Iterable[int] = ()) -> None:
        """With no guide, the sequence is one that must not look finished."""
        self._matcher = None if guide is None else guide.matcher()
        self._vocabulary = vocabulary
        self._extra_stops = frozenset(stop_tokens).difference(vocabulary.stop_tokens)
        self._reported = False
        self.length = 0

    def truncate(self, length: int) -> None:
        """Forget every token after the first `length`."""
        self.length = min(self.length, length)
        if self._matcher is not None and len(self._matcher) > length:
            self._matcher.rollback(len(self._matcher) - length)

    def extend(self, tokens: Iterable[int]) -> None:
        """Note more tokens. After one that is not allowed, the matcher stays behind."""
        for token in tokens:
            if self._matcher is not None and len(self._matcher) == self.length:
                stop = self._vocabulary.stop_tokens[0]
                try:
                    # What follows a stop token, such as padding, is no part of the text.
                    self._matcher.advance(stop if token in self._extra_stops or self._matcher.is_stopped else token)
                except ConstraintError as error:
                    self._report(str(error))
            self.length += 1

    def accept(self, token: int) -> bool:
        """Note a token if it is allowed, and otherwise change nothing."""
        matcher, stop = self._matcher, self._vocabulary.stop_tokens[0]
        try:
            if matcher is None:
                return False
            if token in self._extra_stops:
                taken = matcher.advance(stop) or (self._finishes(token) and matcher.advance(token))
            else:
                taken = matcher.advance(token)
        except ConstraintError as error:
            self._report(str(error))
            return False
        self.length += taken
        return taken

    def _finishes(self, token: int) -> bool:
        """Tell whether a stop token is a special one that a structural tag ends with."""
        matcher = self._matcher
        if matcher is None or token not in self._vocabulary.special_tokens or not matcher.advance(token):
            return False
        finishes = matcher.is_accepting
        matcher.rollback(1)
        return finishes

    def follow(self, output: Sequence[int]) -> None:
        """Catch up with a list of tokens that only grows or shrinks at its end."""
        self.truncate(len(output))
        self.extend(output[self.length :])

    def fill(self, mask: Array) -> None:
        """Write the mask for the next token. It always allows something."""
        matcher = self._matcher
        if matcher is not None and len(matcher) == self.length:
            try:
                self._fill(matcher, mask)
            except ConstraintError as error:
                self._report(str(error))
            else:
                if np.count_nonzero(mask):
                    return
                self._report("the vocabulary has no token that continues it")
        self._report("a token that the mask forbade was sampled")
        # A processor can't fail a request. Stopping would pass off the text as complete, so it runs to its length.
        stops = {*self._vocabulary.stop_tokens, *self._extra_stops}
        mask[:] = 0
        _put(mask, next((t for t in self._vocabulary.silent_tokens if t not in stops), min(stops)), True)

    def _fill(self, matcher: Matcher, mask: Array) -> None:
        if len(mask) < self._vocabulary.mask_words:  # the tokenizer has tokens for which the model has no logits
            matcher.fill_mask(whole := self._vocabulary.new_mask())
            mask[:] = whole[: len(mask)]
        else:
            matcher.fill_mask(mask)
        for token in self._extra_stops:
            _put(mask, token, not matcher.is_stopped and (matcher.is_accepting or self._finishes(token)))

    def _report(self, problem: str) -> None:
        if not self._reported:
            self._reported = True
            logger.error("an output can no longer satisfy its constraint, and will not finish: %s", problem)


class LimitedFollower(Follower):
    """A follower whose masks also keep to a least length and to banned words, which a sampler applies blindly."""

    def __init__(
        self,
        guide: Guide | None,
        vocabulary: Vocabulary,
        stop_tokens: Iterable[int],
        min_tokens: int,
        bad_words: Iterable[Sequence[int]] = (),
    ) -> None:
        """`min_tokens` gives way where only a stop token can follow. Each of `bad_words` is a run of tokens."""
        super().__init__(guide, vocabulary, stop_tokens)
        self._min_tokens, self._tokens = min_tokens, list[int]()
        self._banned_after: dict[tuple[int, ...], list[int]] = {}
        for word in filter(None, bad_words):
            self._banned_after.setdefault(tuple(word[:-1]), []).append(word[-1])
        self._lengths = set(map(len, self._banned_after))

    def truncate(self, length: int) -> None:
        """Forget every token after the first `length`."""
        super().truncate(length)
        del self._tokens[length:]

    def extend(self, tokens: Iterable[int]) -> None:
        """Note more tokens."""
        self._tokens += tokens
        super().extend(self._tokens[self.length :])

    def accept(self, token: int) -> bool:
        """Note a token if the constraint allows it."""
        if taken := super().accept(token):
            self._tokens.append(token)
        return taken

    def _fill(self, matcher: Matcher, mask: Array) -> None:
        super()._fill(matcher, mask)
        for length in self._lengths:
            for token in self._banned_after.get(tuple(self._tokens[max(self.length - length, 0) :]), ()):
                _put(mask, token, False)
        if self.length < self._min_tokens:
            going_on = mask.copy()
            for token in (*self._vocabulary.stop_tokens, *self._extra_stops):
                _put(going_on, token, False)
            if np.count_nonzero(going_on):
                mask[:] = going_on


class Branches:
    """The followers of sequences that are known only by their tokens, and that may fork from one another."""

    def __init__(self, new_follower: Callable[[], Follower]) -> None:
        self._new_follower = new_follower
        self._followers: OrderedDict[tuple[int, ...], Follower] = OrderedDict()
        self.lock = threading.Lock()

    def follower(self, output: Sequence[int]) -> Follower:
        """Return a follower at the end of `output`, until the next call."""
        key = tuple(output)
        found = self._followers.pop(key, None) or self._followers.pop(key[:-1], None)
        follower = self._followers[key] = found or self._new_follower()
        if len(self._followers) > _MAX_TRACKED:
            self._followers.popitem(last=False)
        follower.follow(key)
        return follower


def new_masks(logits: Any, vocabulary: Vocabulary) -> Array:
    """Return masks that allow everything, one for each row of the logits."""
    rows, width = logits.shape
    return np.full((rows, max(vocabulary.mask_words, (width + 31) // 32)), -1, np.int32)


def apply_masks(logits: Any, masks: Array) -> Any:
    """Set every forbidden logit to minus infinity, in place. The masks cross to the device still packed."""
    rows, width = logits.shape
    if isinstance(logits, np.ndarray):
        logits[np.unpackbits(masks.view(np.uint8), axis=1, count=width, bitorder="little") == 0] = -np.inf
        return logits
    torch = importlib.import_module("torch")
    octets = torch.from_numpy(masks.view(np.uint8)).to(logits.device)
    bits = 1 << torch.arange(8, dtype=torch.uint8, device=logits.device)
    return logits.masked_fill_((octets.unsqueeze(-1) & bits).view(rows, -1)[:, :width] == 0, float("-inf"))


def mask_rows(logits: Any, followers: Mapping[int, Follower], vocabulary: Vocabulary) -> Any:
    """Mask the rows that have a follower, and leave the others as they are."""
    if not followers:
        return logits
    masks = new_masks(logits, vocabulary)
    for row, follower in followers.items():
        follower.fill(masks[row])
    return apply_masks(logits, masks)
