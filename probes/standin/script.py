"""The text that an order asks for: which tokens go on with it, and what happens where a mask forbids them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .vocabulary import Vocabulary

_SHOWN = 6
_SPACES = (b"\n", b" ", b"\n\n", b"\t")


class Script:
    """``text`` is without its stop token, and changes only where it is nudged."""

    def __init__(self, vocabulary: Vocabulary, order: Mapping[str, Any]) -> None:
        self._vocabulary = vocabulary
        self._is_call, self._shortest = bool(order.get("call")), bool(order.get("shortest"))
        self.text: bytes = order.get("text", "").encode(errors="surrogatepass")
        self.stop: int = vocabulary.stop
        if order.get("stop") is not None:
            self.stop = order["stop"]
        elif self._is_call:
            self.text, self.stop = vocabulary.ending(self.text)
        self._lead = min(order.get("lead", 0), len(self.text))
        self._gained = 0
        self._split = self._split_from(0)

    def _split_from(self, start: int) -> dict[int, int]:
        """The lead ends on a token's end, as it would for a model whose answer is constrained."""
        if not self._is_call:
            return {}
        middle = max(start, self._lead)
        answer = {} if self._shortest else self._vocabulary.split(self.text[middle:], middle)
        return {**self._vocabulary.split(self.text[start:middle], start), **answer}

    def own(self, at: int) -> int | None:
        """The token that the model's tokenizer has at an offset, if one of them begins there."""
        return self._split.get(at)

    def options(self, at: int) -> list[int]:
        """The tokens that go on from an offset, best first."""
        rest, own = self.text[at:], self.own(at)
        if lead := self.text[at : self._lead]:
            found = self._vocabulary.as_a_model_would(lead)
        elif rest and self._is_call:
            found = self._vocabulary.as_a_model_would(rest, shortest=self._shortest)
        else:
            found = self._vocabulary.continuations(rest) if rest else [self.stop]
            found = found if self._shortest else found[::-1]
        return found if own is None else [own, *(token for token in found if token != own)]

    def as_ordered(self, at: int) -> int:
        """The offset in the order's own text, for one that is after every nudge so far."""
        return max(0, at - self._gained)

    def block(self, at: int, allowed: Any) -> dict[str, Any]:
        """What ``Block`` in ``matrix/agent/protocol.py`` describes."""
        vocabulary = self._vocabulary
        others = allowed[: vocabulary.size].copy()
        stops = [token for token in vocabulary.stops if token < len(others)]
        may_stop, others[stops] = bool(others[stops].any()), False
        tokens = np.flatnonzero(others)
        return {
            "at": self.as_ordered(at),
            "wanted": vocabulary.spell(self.options(at)[:1]).decode(errors="replace"),
            "allowed": [vocabulary.spell([token]).decode(errors="replace") for token in tokens[:_SHOWN].tolist()],
            "only_space": bool(len(tokens) and np.isin(tokens, vocabulary.spacing).all()),
            "may_stop": may_stop,
        }

    def nudge(self, at: int, allowed: Any) -> dict[str, Any] | None:
        """Change the white space or the stop token at a blocked offset to what the mask takes, if that is enough."""
        vocabulary, rest, block = self._vocabulary, self.text[at:], self.block(at, allowed)
        if not rest and block["may_stop"]:
            self.stop = next(token for token in vocabulary.stops if allowed[token])
            return {**block, "instead": vocabulary.spell([self.stop]).decode(errors="replace")}
        spaces = [it for it in _SPACES if any(allowed[token] for token in vocabulary.tokens.get(it, ()))]
        if block["only_space"] and spaces:
            dropped, put = 0, spaces[0]
        elif rest[:1].isspace():
            dropped, put = len(rest) - len(rest.lstrip()), b""
        else:
            return None
        self.text = self.text[:at] + put + rest[dropped:]
        self._gained += len(put) - dropped
        self._lead = max(at, self._lead + len(put) - dropped) if at < self._lead else self._lead
        self._split = self._split_from(at + len(put))
        return {**block, "instead": put.decode()}
