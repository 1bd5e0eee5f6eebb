"""Greedy decoding of every arm at once. Arms that have written the same tokens share one row, and so their logits."""

from __future__ import annotations

import importlib
import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import engines
from ..corpus import Case
from .tasks import Task

MAX_TOKENS = 130
UNMASKED = "no mask"
ARMS: dict[str, Callable[[Any], engines.Engine]] = {
    "guiderail": engines.Guiderail,
    'guiderail, `extra_keys="any"`': partial(engines.Guiderail, extra_keys="any"),
    'guiderail, that and `key_order="schema"`': partial(engines.Guiderail, extra_keys="any", key_order="schema"),
    "xgrammar": partial(engines.Xgrammar, strict=True),
    "llguidance": engines.Llguidance,
}

Outputs = dict[str, str | None]
"""Each arm's text, or None if it did not finish."""
Chooser = Callable[[Any], int]


class _Row(NamedTuple):
    task: int
    tokens: tuple[int, ...]
    arms: dict[str, Chooser]


def _chooser(engine: engines.Engine, task: Task) -> Chooser:
    run = engine.compile(Case(task.id, "schema", json.dumps(task.schema), ()))()

    def choose(logits: Any) -> int:
        run.fill()
        allowed = np.flatnonzero(np.unpackbits(engine.mask.view(np.uint8), bitorder="little"))
        token = int(allowed[logits[allowed].argmax()])
        if not run.advance(token):
            raise RuntimeError(f"{task.id}: an engine refused token {token}, which its mask allows")
        return token

    return choose


class Decoder:
    """One model on one thread, with an engine for each arm."""

    def __init__(self, model: str) -> None:
        self._torch, transformers = map(importlib.import_module, ("torch", "transformers"))
        self._torch.set_num_threads(1)
        self._torch.set_grad_enabled(False)
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(model, padding_side="left")
        self._model = transformers.AutoModelForCausalLM.from_pretrained(model, dtype="auto")
        self._engines = {name: make(self._tokenizer) for name, make in ARMS.items()}

    def answer(self, tasks: Sequence[Task]) -> list[Outputs]:
        """Return the outputs of a batch of tasks."""
        torch, chats = self._torch, [[{"role": "user", "content": task.prompt}] for task in tasks]
        prompts = self._tokenizer.apply_chat_template(
            chats, add_generation_prompt=True, padding=True, return_tensors="pt", return_dict=True
        )
        fresh, seen, cache = prompts["input_ids"], prompts["attention_mask"], None
        rows = [_Row(index, (), self._choosers(task)) for index, task in enumerate(tasks)]
        outputs: list[Outputs] = [dict.fromkeys(row.arms) for row in rows]
        for _ in range(MAX_TOKENS):
            positions = (seen.cumsum(1) - 1).clamp(min=0)[:, -fresh.shape[1] :]
            step = self._model(
                fresh, attention_mask=seen, position_ids=positions, past_key_values=cache, logits_to_keep=1
            )
            parents, rows = self._branch(rows, step.logits[:, -1].float().numpy(), outputs)
            if not rows:
                break
            cache = step.past_key_values
            if parents != list(range(len(seen))):
                cache.reorder_cache(torch.tensor(parents))
            fresh = torch.tensor([row.tokens[-1:] for row in rows])
            seen = torch.cat([seen[parents], torch.ones_like(fresh)], dim=1)
        return outputs

    def _choosers(self, task: Task) -> dict[str, Chooser]:
        masked = {name: _chooser(engine, task) for name, engine in self._engines.items()}
        return {UNMASKED: lambda logits: int(logits.argmax()), **masked}

    def _branch(self, rows: list[_Row], logits: Any, outputs: list[Outputs]) -> tuple[list[int], list[_Row]]:
        """Let each arm choose a token. Return the rows that go on, and the row from which each comes."""
        later: dict[tuple[int, int], _Row] = {}
        for parent, row in enumerate(rows):
            for name, choose in row.arms.items():
                token = choose(logits[parent])
                if token == self._tokenizer.eos_token_id:
                    outputs[row.task][name] = self._tokenizer.decode(row.tokens)
                else:
                    later.setdefault((parent, token), _Row(row.task, (*row.tokens, token), {})).arms[name] = choose
        return [parent for parent, _ in later], list(later.values())
