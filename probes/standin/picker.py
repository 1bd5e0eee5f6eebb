"""Choosing tokens under whatever mask vLLM applied: by steering, by wandering or by a real model.

A picker ranks the tokens without seeing the mask. The stand-in takes the best one that is allowed, and the release's
own worker is given the ranking as logits, so that both write the same text when both are right.
"""

from __future__ import annotations

import random
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..exchange import Exchange
from .model import Reader
from .script import Script
from .vocabulary import Vocabulary

_CLOSERS = (b'"', b"}", b"]", b")", b",", b":")
_FILLERS = tuple(bytes([byte]) for byte in b"0123456789aZ_-.")
_PRINTABLE = tuple(bytes([byte]) for byte in range(33, 127))
_WANDER_SPAN = 24
"""The number of tokens after which a wandering sequence closes whenever it can."""
_STRAY_SECONDS = 1
_STUCK_TOKENS = 10
_MOST_NUDGES = 16
_GAP, _TIER = 32, 8192
"""Logits between two ranks, and between wished, spare and other tokens. No usual sampling bridges them."""


class TokenPicker:
    """Writes one sequence. A choice depends only on the output so far, so a sequence may fork or be resumed."""

    def __init__(self, vocabulary: Vocabulary, exchange: Exchange, prompt: Sequence[int], model: str) -> None:
        self.vocabulary, self.prompt = vocabulary, list(prompt)
        self._exchange, self._model = exchange, model
        self._name, self.order = exchange.find(vocabulary.decode(prompt).decode(errors="replace"))
        self._script = Script(vocabulary, self.order)
        self._known: tuple[list[int], bytes] = [], b""
        self._nudges: list[dict[str, Any]] = []
        self._marker_end, self._marker_block = 0, dict[str, Any]()
        self.for_parser = bool(self.order.get("call") or self.order.get("lead") or self.order.get("echo"))
        """Whether it is about a template, a tool call or reasoning, which may hold markers."""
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
        return len(output) > 0 and output[-1] in (*self.vocabulary.stops, self._script.stop)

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
        allowed = logits > -np.inf
        if self.order["mode"] != "model" or self.is_done(output):
            return self.choose_among(output, allowed)
        token = int(np.where(allowed, logits, -np.inf).argmax())
        self.observe(output, allowed, token)
        return token

    def choose_among(self, output: Sequence[int], allowed: Any) -> int:
        """The next token of an order that needs no real model, given which tokens the mask allows."""
        if self.is_done(output):
            return self.vocabulary.stop
        token = next((token for token in self._ranked(output, allowed) if allowed[token]), None)
        token = int(np.where(allowed, self._lots(output, len(allowed)), -1).argmax()) if token is None else token
        self.observe(output, allowed, token)
        return token

    def _ranked(self, output: Sequence[int], allowed: Any) -> Iterator[int]:
        """Lazy, since the first is nearly always taken."""
        yield from self._decoys(len(allowed))
        written = self._written(output)
        if self._script.text.startswith(written) and (own := self._script.own(len(written))) is not None:
            yield own
        if self.order.get("nudge"):
            self._nudge(written, allowed)
        yield from self._options(written)
        yield from self._spares(output)

    def _nudge(self, written: bytes, allowed: Any) -> None:
        while (options := self._options(written)) and not allowed[options].any() and len(self._nudges) < _MOST_NUDGES:
            if (nudge := self._script.nudge(len(written), allowed)) is None:
                return
            self._nudges = [*self._nudges, nudge]
            self.note("nudges", self._nudges)

    def logits(self, output: Sequence[int], width: int) -> Any:
        """The ranking as a row of logits. The best is 0, which a repetition penalty leaves alone."""
        row = (self._lots(output, width) - 4) * _TIER
        if self.is_done(output) or self.order["mode"] == "model":
            row[self.vocabulary.stop] = 0
            return row
        wished = [*self._decoys(width), *self._options(self._written(output))]
        for top, tokens in ((-_TIER, self._spares(output)), (0, wished)):
            ranked = list(dict.fromkeys(tokens))
            row[ranked] = top - _GAP * np.arange(len(ranked))
        return row

    def observe(self, output: Sequence[int], allowed: Any, token: int) -> None:
        """Tell the probe what it means that this token came next, under that mask."""
        if self.is_done(output):
            return
        if "masked" not in self._noted and not allowed.all():
            self.note("masked")
        if not allowed[token]:  # what a greedy sampler takes when every token is masked
            self.note("dead_end")
            return
        if decoys := self._decoys(len(allowed)):
            self.note("decoy" if token in decoys else "tempted")
        if self.order["mode"] == "model":
            return
        written = self._written(output)
        if self._script.text.startswith(written) and not self._wanders(written):
            options = [token] if token == self._script.own(len(written)) else self._options(written)
            if token not in options:
                self.note("blocked_at", self._script.as_ordered(len(written)))
                self.note("masked_out", bool(options))
                if options and self.order.get("call"):
                    is_inside = len(written) < self._marker_end
                    self.note("block", self._marker_block if is_inside else self._script.block(len(written), allowed))
                self._blocked = time.monotonic()
            elif written == self._script.text:
                self.note("completed")
            elif token != options[0]:
                self.count("back_offs")
                if self.vocabulary.is_marker(options[0]):  # if its pieces are blocked too, that is where it began
                    self._marker_end = len(written) + len(self.vocabulary.names[options[0]])
                    self._marker_block = self._script.block(len(written), allowed)
        if token in self.vocabulary.stops and self.order.get("call"):
            self.note("stopped")
            self.note("stop", self.vocabulary.spell([token]).decode(errors="replace"))
            self.note("wrote", written.decode(errors="replace"))

    def count(self, key: str) -> int:
        """Count something for the probe, and return how often it had happened before."""
        self._counts[key] += 1
        self.note(key, self._counts[key])
        return self._counts[key] - 1

    def _written(self, output: Sequence[int]) -> bytes:
        """Nearly every output is the last one that was asked about, or goes on from it."""
        known, text = self._known if list(output[: len(self._known[0])]) == self._known[0] else ([], b"")
        text += (self.vocabulary.spell if self.for_parser else self.vocabulary.decode)(output[len(known) :])
        self._known = list(output), text
        return text

    def wishes(self, output: Sequence[int]) -> list[int]:
        """The tokens that would go on with the order's text, best first."""
        return [] if self.is_done(output) or self.order["mode"] != "steer" else self._options(self._written(output))

    def _options(self, written: bytes) -> list[int]:
        on_course = self._script.text.startswith(written) and not self._wanders(written)
        return self._script.options(len(written)) if on_course else []

    def _wanders(self, written: bytes) -> bool:
        return bool(self.order["mode"] == "wander" and len(written) >= len(self._script.text))

    def _decoys(self, width: int) -> list[int]:
        """The first and the last logit that is no token, for an order that asks to be tempted by them."""
        size = self.vocabulary.size
        return [width - 1, size] if self.order.get("decoys") and width > size else []

    def _dice(self, output: Sequence[int]) -> tuple[random.Random, bool]:
        """The chance for this place in the output, and whether to try to close here."""
        if not self._wanders(self._written(output)):
            return random.Random(len(output)), True
        self._lead_tokens = min(self._lead_tokens, len(output))
        step = len(output) - self._lead_tokens
        rng = random.Random(f"{self.order['seed']}:{step}")
        return rng, rng.random() < (step + 1) / _WANDER_SPAN

    def _among(self, texts: Sequence[bytes]) -> list[int]:
        return [token for text in texts for token in self.vocabulary.tokens.get(text, ())[:1]]

    def _spares(self, output: Sequence[int]) -> Iterator[int]:
        """What to write when the order's text cannot go on, best first."""
        rng, closes = self._dice(output)
        if closes:
            yield self.vocabulary.stop
            yield from self._among(_CLOSERS)
            yield from self._among(rng.sample(_FILLERS, len(_FILLERS)))
        # Single characters reach the structure of a constraint far more often than tokens drawn from all would.
        if closes or rng.random() < 0.6:
            yield from self._among(rng.sample(_PRINTABLE, len(_PRINTABLE)))

    def _lots(self, output: Sequence[int], width: int) -> Any:
        """A score from 0 to 2 for every token. In closing, whole characters other than white space come first."""
        rng, closes = self._dice(output)
        lots = np.random.default_rng(rng.getrandbits(64)).random(width, dtype=np.float32)
        if closes:
            lots[self.vocabulary.legible] += 1
        return lots
