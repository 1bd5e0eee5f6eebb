"""Logits processors for the V0 engine and for V1's first model runner. Neither imports vLLM."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from ..constraint import Constraint
from ..limits import ConstraintError
from ..sequences import Branches, Follower, LimitedFollower, logger, mask_rows
from ..vocabulary import Vocabulary
from . import guides, release, sampling
from .fields import ARGUMENT, decode
from .guides import TokenizerName
from .settings import Settings


class RequestProcessor:
    """For the V0 engine: `SamplingParams(logits_processors=[RequestProcessor(constraint, tokenizer)])`.

    It finds its place from the tokens that it is called with, so it can be shared, copied, or pickled mid-sequence.
    """

    def __init__(
        self, constraint: Constraint, tokenizer: Any, stop_tokens: Iterable[int] = (), min_tokens: int = 0
    ) -> None:
        """`tokenizer` is a transformers tokenizer or its name. A Vocabulary works too, but is pickled whole.

        `min_tokens` takes the place of vLLM's own, which leaves no token to sample after a finished text.
        """
        guides.check(constraint)
        if not isinstance(tokenizer, (TokenizerName, Vocabulary)):
            tokenizer = TokenizerName(tokenizer) if isinstance(tokenizer, str) else TokenizerName.of(tokenizer)
        self.__setstate__((constraint, tokenizer, tuple(stop_tokens), min_tokens))

    def __getstate__(self) -> tuple[Any, ...]:
        return self._constraint, self._tokenizer, self._stop_tokens, self._min_tokens

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._constraint, self._tokenizer, self._stop_tokens, self._min_tokens = state
        self._branches: Branches | None = None

    def __deepcopy__(self, memo: object) -> RequestProcessor:
        return self

    def __call__(self, output_ids: Sequence[int], logits: Any) -> Any:
        """Mask one sequence's logits."""
        vocabulary = self._tokenizer if isinstance(self._tokenizer, Vocabulary) else self._tokenizer.vocabulary()
        if self._branches is None:
            guide = guides.guide_for(self._constraint, vocabulary)
            self._branches = Branches(partial(LimitedFollower, guide, vocabulary, self._stop_tokens, self._min_tokens))
        with self._branches.lock:
            mask_rows(logits[None], {0: self._branches.follower(output_ids)}, vocabulary)
        return logits


def attach(params: Any, constraint: Constraint, tokenizer: Any, stop_tokens: Iterable[int]) -> None:
    """Put the V0 engine's sampling parameters under a constraint."""
    stops, min_tokens = [*stop_tokens, *(params.stop_token_ids or ())], getattr(params, "min_tokens", 0)
    processor = RequestProcessor(constraint, tokenizer, stops, min_tokens)
    params.logits_processors = [*(params.logits_processors or ()), processor]
    if min_tokens:
        params.min_tokens = 0


class BatchProcessor:
    """For V1's first model runner, which says how the rows of a batch change. One instance serves every request."""

    def __init__(self, vllm_config: Any, device: object = None, is_pin_memory: bool = False) -> None:
        self._vocabulary = self.load_vocabulary(vllm_config)
        self._rows: dict[int, tuple[Follower, list[int]]] = {}
        guides.warm_up(self._vocabulary)

    def load_vocabulary(self, vllm_config: Any) -> Vocabulary:
        """Check the engine's configuration and read its tokenizer."""
        release.check_config(vllm_config)
        return Vocabulary.from_tokenizer(
            release.tokenizer_module().cached_tokenizer_from_config(vllm_config.model_config)
        )

    @classmethod
    def validate_params(cls, sampling_params: Any) -> None:
        """Refuse a bad request before it reaches the engine."""
        if ARGUMENT in (sampling_params.extra_args or ()):
            sampling.check_conflicts(lambda name: getattr(sampling_params, name, None), Settings("V1"))
            if getattr(sampling_params, "structured_outputs", None) or getattr(
                sampling_params, "guided_decoding", None
            ):
                raise ConstraintError("the request has more than one constraint")
            guides.check(decode(sampling_params.extra_args[ARGUMENT]))
            sampling.take_min_tokens(sampling_params)

    def _follower(self, params: Any) -> Follower | None:
        if params is None or ARGUMENT not in (params.extra_args or ()):
            return None
        try:
            guide = guides.guide_for(decode(params.extra_args[ARGUMENT]), self._vocabulary)
        except ConstraintError as error:  # only where a release never calls validate_params
            logger.error("a request's constraint was refused, so its output will be empty and unfinished: %s", error)
            guide = None
        return sampling.follower(guide, self._vocabulary, params)

    def is_argmax_invariant(self) -> bool:
        """Masking changes what greedy sampling picks."""
        return False

    def update_state(self, batch_update: Any) -> None:
        """Apply removals, additions and moves, in that order."""
        if batch_update is None:
            return
        rows = self._rows
        for row in batch_update.removed:
            rows.pop(row, None)
        for row, params, *_, output in batch_update.added:
            rows.pop(row, None)
            if follower := self._follower(params):
                rows[row] = (follower, output)
        for source, target, direction in batch_update.moved:
            moving, displaced = rows.pop(source, None), rows.pop(target, None)
            if moving:
                rows[target] = moving
            if displaced and direction.name == "SWAP":
                rows[source] = displaced

    def apply(self, logits: Any) -> Any:
        """Mask the constrained rows."""
        followers = {}
        for row, (follower, output) in self._rows.items():
            if row < len(logits):
                follower.follow(output)
                followers[row] = follower
        return mask_rows(logits, followers, self._vocabulary)
