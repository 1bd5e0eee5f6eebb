"""The strings to steer for one constraint, each labelled by a judge."""

import contextlib
import itertools
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from random import Random
from typing import Any

from ..constraints.spelling import COMPACT, STYLES, Raw
from ..judges import gbnf, larks, tags, unreadable, verdict
from ..judges.base import Deadline, Undecided
from ..judges.subschemas import pointer_to, subschemas
from . import strings, tag_texts
from .instances import MAX_MEMBERS, Walk
from .scalars import Candidate

VALID, INVALID, CANDIDATES, SECONDS = 16, 40, 600, 10
"""At effort 1: the strings steered, the candidates that they are chosen from, and the processor time for that."""

_QUOTAS = {"type": 2, "anyOf": 3, "oneOf": 4, "const": 3, "enum": 4, "format": 4, "pattern": 8, "lark": 24, "gbnf": 24}
"""How many misses of a keyword to steer at one place. The walk offers the most telling first."""
_REACH = {"Length": strings.MAX_LENGTH, "Items": MAX_MEMBERS, "Properties": MAX_MEMBERS}


@dataclass(frozen=True)
class Example:
    """A value, with the keyword that it breaks or, if it is valid, that it probes. Text is a ``Raw`` value."""

    value: Any
    keyword: str | None
    pointer: str | None

    @property
    def spellings(self) -> list[str]:
        """Its ordinary spellings, the compact one first."""
        return list(dict.fromkeys(style.spell(self.value) for style in STYLES))


@dataclass
class Plan:
    """What to steer. ``notes`` says what the strings do not reach."""

    valid: list[Example] = field(default_factory=list)
    invalid: list[Example] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def _candidates(kind: str, constraint: Any, effort: int, deadline: Deadline) -> Iterator[Candidate]:
    random = Random(0)
    if kind in ("json", "json_object"):
        schema = constraint if kind == "json" else {"type": "object", "additionalProperties": True}
        found = Walk(schema, random, deadline).candidates(schema)
        for first in itertools.islice(found, 1):
            yield first
            text = COMPACT.spell(first.value)
            yield from (Candidate(Raw(broken), ordinary=False) for broken in (text[:-1], text + "x") if broken)
        yield from found
        return
    if kind == "structural_tag":
        yield from (
            Candidate(Raw(text), kind, usual)
            for text, usual in tag_texts.texts(tags.read(constraint), random, deadline)
        )
        return
    if kind == "choice":
        texts = [*constraint[:1], *random.sample(constraint, min(len(constraint), VALID * effort))]
    elif kind == "regex":
        texts = strings.matches(constraint, random, 12 * effort)
    else:
        texts = strings.derivations((larks if kind == "lark" else gbnf).read(constraint), random, 10 * effort)
    yield from (Candidate(Raw(text), kind) for text in texts)
    misses = itertools.zip_longest(*(strings.near_misses(text, random) for text in texts))
    yield from (Candidate(Raw(miss), kind, False) for row in misses for miss in row if miss is not None)


def _spread(examples: list[Example], count: int, quotas: dict[str, int], effort: int) -> list[Example]:
    """At most ``count``: first every keyword once, then every place where it occurs, and only then any twice."""
    at_place: Counter[object] = Counter()
    places: dict[str | None, dict[str | None, int]] = {}
    ranked = []
    for example in examples:
        seen = places.setdefault(example.keyword, {})
        rank = at_place[example.keyword, example.pointer], seen.setdefault(example.pointer, len(seen))
        at_place[example.keyword, example.pointer] += 1
        if rank[0] < quotas.get(example.keyword or "", count) * effort:
            ranked.append((rank, example))
    return [example for _, example in sorted(ranked, key=lambda pair: pair[0])[: count * effort]]


def _out_of_reach(schema: Any) -> Iterator[str]:
    for node in subschemas(schema):
        for (suffix, limit), side in itertools.product(_REACH.items(), ("min", "max")):
            if type(bound := node.get(side + suffix)) is int and bound >= limit:
                yield f"{side}{suffix} {bound} was not tested: it is beyond the limit of {limit}"


def make(kind: str, constraint: Any, effort: int = 1) -> Plan:
    """The same constraint and effort give the same plan, unless making it runs out of time."""
    if reason := unreadable(kind, constraint):
        return Plan(notes=[reason])
    plan, seen, deadline = Plan(), set(), Deadline(SECONDS * effort)
    if kind == "json":
        constraint = json.loads(constraint) if isinstance(constraint, str) else constraint
        plan.notes += _out_of_reach(constraint)
    undecided = []
    try:
        for candidate in itertools.islice(_candidates(kind, constraint, effort, deadline), CANDIDATES * effort):
            deadline.left()
            text = COMPACT.spell(candidate.value)
            if (text, candidate.ordinary) in seen or (text, True) in seen or not _writable(text):
                continue
            seen.add((text, candidate.ordinary))
            judged = verdict(kind, constraint, text)
            probed = pointer_to(candidate.path) if kind.startswith("json") else None
            if judged.valid is None:
                undecided.append(judged.reason)
            elif not judged.valid:
                seen.add((text, True))
                # Inside a union the judge may be unable to name the branch, but the walk knows what it changed.
                vague = judged.keyword in ("anyOf", "oneOf") and probed != judged.pointer
                place = probed if vague or judged.pointer is None else judged.pointer
                plan.invalid.append(Example(candidate.value, candidate.keyword if vague else judged.keyword, place))
            elif candidate.ordinary:
                plan.valid.append(Example(candidate.value, candidate.keyword, probed))
    except (Undecided, RecursionError, TypeError, AttributeError) as error:  # the last two: a $ref to a non-schema
        plan.notes.append(f"making strings stopped early: {error}")
    if not plan.valid:
        plan.notes += undecided[:1]
    chosen = _spread(plan.invalid, INVALID, _QUOTAS, effort)
    places = [{(example.keyword, example.pointer) for example in group} for group in (plan.invalid, chosen)]
    if missed := len(places[0] - places[1]):
        plan.notes.append(f"{missed} of {len(places[0])} places to break a keyword were left out: raise --effort")
    return Plan(_spread(plan.valid, VALID, {}, effort), chosen, list(dict.fromkeys(plan.notes)))


def _writable(text: str) -> bool:
    """Not every vocabulary has control characters, and no tokenizer has lone surrogates."""
    with contextlib.suppress(UnicodeEncodeError):
        return all(byte >= 32 or byte in b"\t\n\r" for byte in text.encode()) and len(text) < 4 * strings.MAX_LENGTH
    return False
