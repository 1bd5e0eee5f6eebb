"""Choosing tokens under whatever mask vLLM applied: by steering, by wandering or by a real model."""

from __future__ import annotations

import random
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..exchange import Exchange
from .model import Reader
from .vocabulary import Vocabulary

_CLOSERS = (b'"', b"}", b"]", b")", b",", b":")
_FILLERS = tuple(bytes([byte]) for byte in b"0123456789aZ_-.")
_PRINTABLE = tuple(bytes([byte]) for byte in range(33, 127))
_WANDER_SPAN = 24
"""The number of tokens after which a wandering sequence closes whenever it can."""
_STRAY_SECONDS = 1


class TokenPicker:
    """Writes one sequence. A choice depends only on the output so far, so a sequence may fork or be resumed."""

    def __init__(self, vocabulary: Vocabulary, exchange: Exchange, prompt: Sequence[int], model: str) -> None:
        self.vocabulary, self.prompt = vocabulary, list(prompt)
        self._exchange, self._model = exchange, model
        self._name, self.order = exchange.find(vocabulary.decode(prompt).decode(errors="replace"))
        self._target: bytes = self.order.get("text", "").encode(errors="surrogatepass")
        self._noted: dict[str, object] = {}
        self._reader: Reader | None = None
        self._back_offs = 0
        self._blocked: float | None = None

    def note(self, key: str, value: object = True) -> None:
        """Tell the probe something, once."""
        if self._name is not None and self._noted.get(key) != value:
            self._noted[key] = value
            self._exchange.note(self._name, key, value)

    def is_done(self, output: Sequence[int]) -> bool:
        """Whether the sequence has stopped. An asynchronous scheduler runs one more step after that."""
        return len(output) > 0 and output[-1] == self.vocabulary.stop

    def has_strayed_too_long(self) -> bool:
        """Whether to stop waiting for a blocked output to finish. Some backends take seconds for each token."""
        return self._blocked is not None and time.monotonic() - self._blocked > _STRAY_SECONDS

    def scores(self, output: Sequence[int]) -> Any:
        """The logits before any mask, or None where every token is as good as another."""
        if self.order["mode"] != "model" or self.is_done(output):
            return None
        self._reader = self._reader or Reader(self._model)
        return self._reader.logits([*self.prompt, *output])

    def choose(self, output: Sequence[int], logits: Any) -> int:
        """The next token, given a NumPy row of logits after the mask."""
        if self.is_done(output):
            return self.vocabulary.stop
        allowed = logits > -np.inf
        if not allowed.all():
            self.note("masked")
        if not allowed.any():
            self.note("dead_end")
            return 0  # what a greedy sampler takes from such a row
        if self.order["mode"] == "model":
            return int(np.where(allowed, logits, -np.inf).argmax())
        if self.order["mode"] == "wander":
            return self._wander(allowed, len(output))
        token = self._steer(allowed, self.vocabulary.decode(output))
        return self._close(allowed, random.Random(len(output))) if token is None else token

    def _steer(self, allowed: Any, written: bytes) -> int | None:
        if not self._target.startswith(written):
            return None
        rest = self._target[len(written) :]
        # What leads up to the answer is written as a model would: `</think>` must be its one token.
        lead = self._target[len(written) : self.order.get("lead", 0)]
        ahead = self.vocabulary.before_added(lead) if lead else rest
        options = self.vocabulary.continuations(ahead) if rest else [self.vocabulary.stop]
        if lead or not self.order.get("shortest"):
            options.reverse()
        token = next((token for token in options if allowed[token]), None)
        if token is None:
            self.note("blocked_at", len(written))
            self._blocked = time.monotonic()
        elif not rest:
            self.note("completed")
        elif token != options[0]:
            self._back_offs += 1
            self.note("back_offs", self._back_offs)
        return token

    def _among(self, allowed: Any, texts: Sequence[bytes]) -> list[int]:
        return [token for text in texts for token in self.vocabulary.tokens.get(text, ())[:1] if allowed[token]]

    def _any(self, allowed: Any, rng: random.Random) -> int:
        """Any allowed token, and where possible one that writes whole characters and more than white space."""
        options = np.flatnonzero(allowed)
        tries = [int(options[rng.randrange(len(options))]) for _ in range(16)]
        texts = {token: self.vocabulary.texts.get(token, b"").decode(errors="replace") for token in tries}
        return next((token for token, text in texts.items() if text.strip() and "\ufffd" not in text), tries[0])

    def _close(self, allowed: Any, rng: random.Random) -> int:
        if allowed[self.vocabulary.stop]:
            return self.vocabulary.stop
        closers = self._among(allowed, _CLOSERS)
        if closers:
            return closers[0]
        plain = self._among(allowed, _FILLERS) or self._among(allowed, _PRINTABLE)
        return rng.choice(plain) if plain else self._any(allowed, rng)

    def _wander(self, allowed: Any, step: int) -> int:
        rng = random.Random(f"{self.order['seed']}:{step}")
        if rng.random() < (step + 1) / _WANDER_SPAN:
            return self._close(allowed, rng)
        # Single characters reach the structure of a constraint far more often than tokens drawn from all would.
        plain = self._among(allowed, _PRINTABLE)
        return rng.choice(plain) if plain and rng.random() < 0.6 else int(rng.choice(np.flatnonzero(allowed)))
