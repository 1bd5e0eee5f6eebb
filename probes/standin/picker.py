"""Choosing tokens under whatever mask vLLM applied: by steering, by wandering or by a real model."""

from __future__ import annotations

import random
import sys
import time
from collections import Counter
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
_STUCK_TOKENS = 10


class TokenPicker:
    """Writes one sequence. A choice depends only on the output so far, so a sequence may fork or be resumed."""

    def __init__(self, vocabulary: Vocabulary, exchange: Exchange, prompt: Sequence[int], model: str) -> None:
        self.vocabulary, self.prompt = vocabulary, list(prompt)
        self._exchange, self._model = exchange, model
        self._name, self.order = exchange.find(vocabulary.decode(prompt).decode(errors="replace"))
        self._target: bytes = self.order.get("text", "").encode(errors="surrogatepass")
        self._stop: int = vocabulary.stop if self.order.get("stop") is None else self.order["stop"]
        self.for_parser = bool(self.order.get("call") or self.order.get("lead"))
        """Whether it writes a tool call or reasoning, which may hold markers."""
        self._noted: dict[str, object] = {}
        self._reader: Reader | None = None
        self._counts: Counter[str] = Counter()
        self._lead_tokens = sys.maxsize
        self._blocked: float | None = None

    def note(self, key: str, value: object = True) -> None:
        """Tell the probe something, once."""
        if self._name is not None and self._noted.get(key) != value:
            self._noted[key] = value
            self._exchange.note(self._name, key, value)

    def is_done(self, output: Sequence[int]) -> bool:
        """Whether the sequence has stopped. An asynchronous scheduler runs one more step after that."""
        return len(output) > 0 and output[-1] in (self.vocabulary.stop, self._stop)

    def has_strayed_too_long(self) -> bool:
        """Whether to stop waiting for a blocked output to finish. Some backends take seconds for each token."""
        return self._blocked is not None and time.monotonic() - self._blocked > _STRAY_SECONDS

    def is_stuck(self, output: Sequence[int]) -> bool:
        """Whether a blocked call has fallen into free text, where closing only repeats one token for ever."""
        repeats = len(output) >= _STUCK_TOKENS and len(set(output[-_STUCK_TOKENS:])) == 1
        return repeats and self._blocked is not None and bool(self.order.get("call"))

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
        written = self._written(output)
        if self.order["mode"] == "wander" and len(written) >= len(self._target):
            self._lead_tokens = min(self._lead_tokens, len(output))
            token: int | None = self._wander(allowed, len(output) - self._lead_tokens)
        else:
            token = self._steer(allowed, written)
        token = self._close(allowed, random.Random(len(output))) if token is None else token
        if token == self.vocabulary.stop and self.order.get("call"):
            self.note("stopped")
            self.note("wrote", written.decode(errors="replace"))
        return token

    def count(self, key: str) -> int:
        """Count something for the probe, and return how often it had happened before."""
        self._counts[key] += 1
        self.note(key, self._counts[key])
        return self._counts[key] - 1

    def _written(self, output: Sequence[int]) -> bytes:
        return self.vocabulary.spell(output) if self.for_parser else self.vocabulary.decode(output)

    def wishes(self, output: Sequence[int]) -> list[int]:
        """The tokens that would go on with the order's text, best first."""
        return [] if self.is_done(output) or self.order["mode"] != "steer" else self._options(self._written(output))

    def _options(self, written: bytes) -> list[int]:
        if not self._target.startswith(written):
            return []
        rest, shortest = self._target[len(written) :], bool(self.order.get("shortest"))
        if lead := self._target[len(written) : self.order.get("lead", 0)]:
            return self.vocabulary.as_a_model_would(lead)
        if rest and self.order.get("call"):
            return self.vocabulary.as_a_model_would(rest, shortest=shortest)
        options = self.vocabulary.continuations(rest) if rest else [self._stop]
        return options if shortest else options[::-1]

    def _steer(self, allowed: Any, written: bytes) -> int | None:
        if not self._target.startswith(written):
            return None
        options = self._options(written)
        token = next((token for token in options if allowed[token]), None)
        if token is None:
            self.note("blocked_at", len(written))
            self.note("masked_out", bool(options))
            self._blocked = time.monotonic()
        elif written == self._target:
            self.note("completed")
        elif token != options[0]:
            self.count("back_offs")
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
