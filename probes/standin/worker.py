"""What every steered worker shares, and what the stand-ins of both engines do."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from .. import release
from ..exchange import Exchange
from . import tokenizing
from .picker import TokenPicker

BLOCK_SIZE = 16
_BACKEND_MARKS = {
    "guiderail": "guiderail",
    "xgrammar": "xgrammar",
    "guidance": "guidance",
    "outlines": "outlines",
    "formatenforcer": "lm-format-enforcer",
    "guided_logits_processors": "outlines",
}


def backend_of(thing: object) -> str | None:
    """The backend that a logits processor or grammar compiler belongs to, given itself or its name."""
    name = (thing if isinstance(thing, str) else f"{type(thing).__module__}.{type(thing).__name__}").lower()
    return next((backend for mark, backend in _BACKEND_MARKS.items() if mark in name), None)


class _Subject(Exception):
    """Carries an exception from the code under test past ``own_code``."""


@contextmanager
def under_test() -> Iterator[None]:
    """Run code whose exceptions would be the same on a GPU."""
    try:
        yield
    except Exception as error:
        raise _Subject(error) from None


class Steerer:
    """Finds each sequence's order, and keeps our own faults apart from vLLM's."""

    def __init__(self, model_config: Any) -> None:
        self.model_config = model_config
        self.exchange = Exchange()
        with self.own_code():
            self.vocabulary = tokenizing.served(model_config)
            self.width: int = model_config.get_vocab_size()

    @contextmanager
    def own_code(self) -> Iterator[None]:
        """Run our own code, so that an exception in it is never taken for vLLM's."""
        theirs = None
        try:
            yield
        except _Subject as carried:
            theirs = carried.args[0]
        except Exception:
            self.exchange.blame_stand_in(traceback.format_exc())
            raise
        if theirs is not None:
            raise theirs

    def new_picker(self, prompt: Sequence[int], engine: str) -> TokenPicker:
        """The picker for a new sequence."""
        picker = TokenPicker(self.vocabulary, self.exchange, prompt, self.model_config.model)
        picker.note("engine", engine)
        if picker.order.get("call"):
            picker.note("spare_stop", self.vocabulary.spare_stop)
        if picker.order.get("echo"):
            spell = self.vocabulary.spell
            picker.note("prompt", spell(prompt).decode(errors="replace"))
            picker.note("stops", [spell([token]).decode(errors="replace") for token in self.vocabulary.stops])
        return picker


class StandIn(Steerer):
    """A worker with no model and no cache. It does nothing in answer to any call that it does not know."""

    def __init__(self, model_config: Any) -> None:
        super().__init__(model_config)
        self.blocks = release.cache_blocks(model_config.max_model_len)

    def __getattr__(self, name: str) -> Callable[..., None]:
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *_, **__: None

    def blank_logits(self, rows: Sequence[tuple[TokenPicker, Sequence[int]] | None]) -> Any:
        """The logits before any mask: a row for each picker and its output so far, and zeros for None."""
        logits = torch.zeros(len(rows), self.width)
        for index, row in enumerate(rows):
            scores = row[0].scores(row[1]) if row else None
            if scores is not None:
                logits[index, : len(scores)] = torch.from_numpy(scores)
        return logits
