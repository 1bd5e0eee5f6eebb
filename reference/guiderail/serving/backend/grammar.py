"""One request's grammar in the engine's process. Nothing here raises, since that would stop the engine."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from ...sequences import Follower


def last_turn(prompt: Sequence[int], stops: Collection[int]) -> list[int]:
    """Return a prompt from its last stop token on. Some reasoning parsers take an earlier turn's end for this one's."""
    return list(prompt[next((place for place in range(len(prompt) - 1, 0, -1) if prompt[place] in stops), 0) :])


class Grammar:
    """vLLM's `StructuredOutputGrammar`, for one request."""

    _rows: tuple[Any, list[Any]] = (None, [])
    """The scheduler's one bitmask, and NumPy's view of each row. Making a view costs as much as a mask."""

    def __init__(self, follower: Follower) -> None:
        self._follower = follower

    def _take(self, token: int) -> bool:
        return self._follower.accept(token)

    def rollback(self, num_tokens: int) -> None:
        """Take back the last tokens."""
        self._follower.truncate(max(self._follower.length - num_tokens, 0))

    def _taken(self, tokens: Sequence[int]) -> int:
        for count, token in enumerate(tokens):
            if not self._take(token):
                return count
        return len(tokens)

    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        """Read all of the tokens, or none."""
        count = self._taken(tokens)
        if count < len(tokens):
            self.rollback(count)
        return count == len(tokens)

    def validate_tokens(self, tokens: list[int]) -> list[int]:
        """Return as many of the tokens as could be read, and change nothing."""
        count = self._taken(tokens)
        self.rollback(count)
        return tokens[:count]

    def _row(self, bitmask: Any, index: int) -> Any:
        known, rows = Grammar._rows
        if known is not bitmask:
            Grammar._rows = known, rows = bitmask, list(bitmask.numpy())
        return rows[index]

    def fill_bitmask(self, bitmask: Any, batch_index: int) -> None:
        """Write the mask of the next token. After a failure it has one token, whose rejection ends the request."""
        self._follower.fill(self._row(bitmask, batch_index))

    def is_terminated(self) -> bool:
        """Never, or vLLM would lift the mask: under `ignore_eos`, only more stop tokens may follow the first."""
        return False

    def reset(self) -> None:
        """Go back to the start."""
        self.rollback(self._follower.length)


class AfterReasoning(Grammar):
    """A grammar that finds the end of the reasoning itself, in releases that miss one which falls among drafts."""

    def __init__(self, follower: Follower, reasoner: Any, prompt: Sequence[int]) -> None:
        super().__init__(follower)
        self._reasoner, self._tokens = reasoner, list(prompt)
        self._has_ended = False

    def _take(self, token: int) -> bool:
        if self._has_ended:
            return super()._take(token)
        self._tokens.append(token)
        self._has_ended = bool(self._reasoner.is_reasoning_end_streaming(self._tokens, [token]))
        return True

    def rollback(self, num_tokens: int) -> None:
        """Take back the last tokens, of the answer and then of the reasoning."""
        further = num_tokens - self._follower.length
        super().rollback(num_tokens)
        if further > 0:
            del self._tokens[-further:]
            self._has_ended = False

    def fill_bitmask(self, bitmask: Any, batch_index: int) -> None:
        """Allow everything while the reasoning lasts."""
        if self._has_ended:
            super().fill_bitmask(bitmask, batch_index)
        else:
            self._row(bitmask, batch_index)[:] = -1
