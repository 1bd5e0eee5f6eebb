"""Finding a syntax by comparing calls that were written in it."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from ..schema.parameters import CDATA, Notation
from . import frames
from .frames import ID, NAME
from .reader import CallReader
from .syntax import KEYWORDS, Arguments, Members, Syntax
from .types import types_of


class Sample(NamedTuple):
    """A call to write."""

    name: str
    arguments: dict[str, Any]


Write = Callable[[Sequence[Sample]], str]
"""Gives the text of some calls, or nothing if they cannot be written."""

_TEXT_KEY, _TEXT, _NUMBER_KEY, _NUMBER = "gr_key_a", "gr_text", "gr_key_b", 90817
_LIST_KEY = "gr_key_c"
NAMES, IDS = ("gr_first", "gr_second"), ("grcallid0", "grcallid1")
PLAIN, _SECOND = (Sample(name, {_TEXT_KEY: _TEXT, _NUMBER_KEY: _NUMBER}) for name in NAMES)
_HARD = Sample(NAMES[0], {_LIST_KEY: [True, {"e": "f", "g": 1.5}], _TEXT_KEY: 'a <b> & "c"\nd'})
SCHEMA = {
    "type": "object",
    "properties": {_TEXT_KEY: {"type": "string"}, _NUMBER_KEY: {"type": "integer"}, _LIST_KEY: {"type": "array"}},
}
_PARTS = re.compile(f"(?s)(.*?){_TEXT_KEY}(.*?){_TEXT}(.*?){_NUMBER_KEY}(.*?){_NUMBER}(.*)")
_SLOTS = {
    "|".join(NAMES): NAME,
    rf',\s*"id"\s*:\s*"(?:{"|".join(IDS)})"': "",
    rf'{"|".join(IDS)}|(?<={re.escape(NAME)}:)\d+|(?<=index=")\d+': ID,
}
_STATED = {("true", "false"): "{string}", ("string", "number"): "{kind}", ("string", "integer"): "{kind}"}


def shared(one: Sequence[str], other: Sequence[str]) -> int:
    """Count the items with which two sequences both begin."""
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(one, other))))


def _with_slots(text: str) -> str:
    for pattern, slot in _SLOTS.items():
        text = re.sub(pattern, slot, text)
    return text


def _between(of_text: str, of_number: str) -> str | None:
    """Return what stands between a key and its value, if that is the same for both but for the name of the type."""
    options = [of_text.replace(word, slot) for (word, _), slot in _STATED.items()]
    others = [of_number.replace(word, slot) for (_, word), slot in _STATED.items()]
    return next((one for one, other in zip(options, others) if one == other and "{" in one), None) or (
        of_text if of_text == of_number else None
    )


def _split(text: str) -> tuple[str, Arguments, str] | None:
    """Return what stands before the first call's arguments, their notation, and all that follows them."""
    if not (found := _PARTS.fullmatch(text)):
        return None
    before, of_text, joint, of_number, after = found.groups()
    if (start := re.search(r"""\{\s*["']$""", before)) and (end := re.match(r"\s*\}", after)):
        return before[: start.start()], Members(is_a_dict=before.endswith("'")), after[end.end() :]
    if before.endswith("(") and (end := re.match(r"""["']?\)""", after)):
        return before[:-1], KEYWORDS, after[end.end() :]
    if before.endswith("{") and of_text.startswith(":") and (quote := of_text[1:].strip()):
        return before[:-1], Members("{}", quote, quote in of_number), after.partition("}")[2]
    closing = joint[: joint.rfind(">", 0, shared(joint, after)) + 1]
    opening, between = joint[len(closing) :].lstrip(), _between(of_text, of_number)
    if not (closing and opening and between and before.endswith(opening)):
        return None
    notation = Notation(opening, between.rstrip(), closing.strip(), between.endswith("\n") and closing.startswith("\n"))
    return before[: -len(opening)], notation, after[len(closing) :]


def _frames(before: str, middle: str, after: str) -> tuple[str, ...]:
    """Return the head, tail, opening, separator and closing, from the text before, between and after two calls."""
    first, joint, last = map(frames.pieces, (before, middle, after))
    start = len(first) - shared(first[::-1], joint[::-1])
    joint = joint[: len(joint) - len(first) + start]
    end = shared(joint, last)
    return tuple(map(frames.joined, (first[start:], last[:end], first[:start], joint[end:], last[end:])))


def _reads(syntaxes: Sequence[Syntax], text: str, samples: Sequence[Sample]) -> bool:
    """Tell whether a text is read as those calls and nothing else."""
    reader = CallReader(syntaxes, NAMES, lambda name, key: types_of(json.dumps(SCHEMA)).kinds(key))
    reader.feed(text, True)
    calls = [(call.name, json.loads(call.arguments)) for call in reader.calls if call.is_whole]
    return calls == list(samples) and not "".join(reader.text).strip()


def learn(write: Write) -> Syntax | None:
    """Return the syntax in which calls are written, if it is one that reads them back."""
    if not (one := _split(_with_slots(write([PLAIN])))):
        return None
    (before, arguments, after), samples = one, [_HARD]
    head, tail, opening, separator, closing = (frames.joined(frames.pieces(it)) for it in (before, after, "", "", ""))
    if (first := _split(_with_slots(write([PLAIN, _SECOND])))) and (second := _split(first[2])):
        head, tail, opening, separator, closing = _frames(before, second[0], after)
        samples.append(_SECOND)
    hard = write(samples)
    if isinstance(arguments, Notation):
        arguments = arguments._replace(cdata=CDATA[0] in hard)
    syntax = Syntax(
        head, tail, arguments, opening, separator, closing, sorts_keys=hard.find(_TEXT_KEY) < hard.find(_LIST_KEY)
    )
    if NAME not in head + tail or not syntax.is_usable:
        return None
    # The histories of Python's keywords quote too little or too much, and say nothing of how models spell a value.
    return syntax if arguments == KEYWORDS or _reads([syntax], hard, samples) else None
