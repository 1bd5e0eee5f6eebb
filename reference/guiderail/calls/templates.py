"""Having a chat template write calls."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from .learning import IDS, NAMES, PLAIN, SCHEMA, Sample, shared

Message = dict[str, Any]
Render = Callable[[list[Message], list[dict[str, Any]], bool], str]
"""Gives the prompt for some messages and tools, with the start of a new turn or without. It may raise anything."""

TOOLS: list[dict[str, Any]] = [
    {"type": "function", "function": {"name": it, "description": "A tool.", "parameters": SCHEMA}} for it in NAMES
]
_QUESTION, _ANSWER, _THOUGHT = "gr_question", "gr_answer", "gr_thought"
_PIECE = re.compile(r"<[^<>]*>|\[[A-Z_/]+\]|\w+|\S")
_UP_TO_THE_ANSWER = re.compile(rf"(?s).*(?:</[^<>]*think[^<>]*>|<\|close\|>think<\|sep\|>|{_THOUGHT}\s*<[^<>]*>)")


class Template:
    """One chat template. `stops` are the texts of the tokens that end a turn."""

    def __init__(self, render: Render, stops: Sequence[str]) -> None:
        self._render, self._stops = render, [stop for stop in stops if stop]

    def _rendered(self, said: list[Message], goes_on: bool) -> str:
        try:
            return self._render([{"role": "user", "content": _QUESTION}, *said], TOOLS, goes_on)
        except Exception:  # a template refuses what it has no way to write
            return ""

    @cached_property
    def prompt(self) -> str:
        """The prompt for a first turn."""
        return self._rendered([], True)

    def _turn(self, said: Message, results: list[Message]) -> str:
        """Return a conversation from after its question. Some templates need reasoning, and some a further message."""
        for message in (said, {**said, "reasoning": _THOUGHT, "reasoning_content": _THOUGHT}):
            for following in ([], results):
                if text := self._rendered([message, *following], bool(following)):
                    return text.rpartition(_QUESTION)[2]
        return ""

    @cached_property
    def _leads(self) -> list[list[str]]:
        """The pieces of what may stand between the question and the model's own text."""
        answer = self._turn({"role": "assistant", "content": _ANSWER}, []).partition(_ANSWER)[0]
        return [_PIECE.findall(text) for text in (answer, self.prompt.rpartition(_QUESTION)[2])]

    def _write(self, samples: Sequence[Sample], ids: Sequence[str]) -> str:
        calls = [
            {"id": own, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for own, (name, arguments) in zip(ids, samples)
        ]
        results = [{"role": "tool", "tool_call_id": call["id"], "content": "Done."} for call in calls]
        text = self._turn({"role": "assistant", "content": None, "tool_calls": calls}, results)
        found = list(_PIECE.finditer(text))
        count = max(shared(lead, [piece[0] for piece in found]) for lead in self._leads)
        text = text[found[count - 1].end() :] if count else text
        if reasoning := _UP_TO_THE_ANSWER.match(text.partition(NAMES[0])[0]):
            text = text[reasoning.end() :]
        return text[: min((text.index(stop) for stop in self._stops if stop in text), default=len(text))].strip()

    @cached_property
    def _puts_the_name_in_the_id(self) -> bool:
        text = self._write([PLAIN], IDS)
        return IDS[0] in text and NAMES[0] not in text

    def write(self, samples: Sequence[Sample]) -> str:
        """Return what the model writes for some calls, as far as the template's history shows."""
        naming = [f"functions.{sample.name}:{number}" for number, sample in enumerate(samples)]
        return self._write(samples, naming if self._puts_the_name_in_the_id else IDS)
