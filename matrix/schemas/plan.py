"""The strings to steer for one constraint, each labelled by a judge."""

import contextlib
import itertools
import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any

from ..constraints import Verdict
from ..constraints.spelling import COMPACT, SPACED, STYLES, Raw
from ..judges import gbnf, larks, tags, unreadable, verdict
from ..judges.base import Deadline, Undecided
from ..judges.subschemas import pointer_to, subschemas
from ..outcomes import Outcome
from . import dialects, strings, tag_texts
from .instances import MAX_MEMBERS, Sweep, Walk
from .scalars import Candidate

VALID, INVALID, CANDIDATES = 16, 40, 600
"""At effort 1: the strings steered before each further place gets its own, and the candidates for them."""
MAX_STRINGS, SECONDS = 1500, 30
"""At effort 1: the most valid strings or near misses for all places, and the processor time to make them."""

_QUOTAS = {"type": 2, "anyOf": 3, "oneOf": 4, "const": 3, "enum": 4, "format": 4, "pattern": 8, "lark": 24, "gbnf": 24}
"""How many misses of a keyword to steer at one place. The walk offers the most telling first."""
_PLAIN = ("additionalProperties", "items", "properties", "type")
"""Valid strings that probe these show only that their place can be written."""
_WITH_PLACES = ("json", "structural_tag")
_REACH = {"Length": strings.MAX_LENGTH, "Items": MAX_MEMBERS, "Properties": MAX_MEMBERS}


@dataclass(frozen=True)
class Example:
    """A value, with the keyword that it breaks or, if it is valid, that it probes. Text is a ``Raw`` value."""

    value: Any
    keyword: str | None
    pointer: str | None
    place: object = None
    """Examples of one keyword in one node of the schema share this."""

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
    left_out: str = ""
    """Why some place got no string, if one did not. Finding no fault then proves nothing."""

    def limiting(self, verdict: Verdict) -> Verdict:
        """The verdict on its strings, which is no pass if they missed a place."""
        if not (verdict.passed and self.left_out):
            return verdict
        return replace(verdict, outcome=Outcome.INCONCLUSIVE, detail=f"not every place was tried: {self.left_out}")


def _of_schema(schema: Any, effort: int, deadline: Deadline) -> Iterator[Candidate]:
    found = Walk(schema, Random(0), deadline).candidates(schema)
    for first in itertools.islice(found, 1):
        yield first
        text = COMPACT.spell(first.value)
        yield from (Candidate(Raw(broken), ordinary=False) for broken in (text[:-1], text + "x") if broken)
    yield from itertools.islice(found, CANDIDATES * effort)
    if next(found, None):
        yield from Sweep(schema, Random(0), deadline).candidates(schema)


def _of_tag(tag: Any, effort: int, plan: Plan) -> Iterator[Candidate]:
    def of_schema(schema: Any) -> tag_texts.Texts:
        inner = make("json", schema, effort)
        plan.left_out = plan.left_out or inner.left_out
        groups = ((inner.valid, True), (inner.invalid, False))
        return [(SPACED.spell(it.value), ok) for group, ok in groups for it in _at_each_place(group, lambda _: 2)]

    for number, (text, usual) in enumerate(tag_texts.texts(tags.read(tag), Random(0), of_schema)):
        yield Candidate(Raw(text), "structural_tag", usual, site=(number,))


def _of_text(kind: str, constraint: Any, effort: int) -> Iterator[Candidate]:
    random = Random(0)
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


def _at_each_place(examples: list[Example], quota: Callable[[str | None], int]) -> list[Example]:
    """The first few examples of every place."""
    counts: Counter[object] = Counter()
    kept = []
    for example in examples:
        counts[example.place] += 1
        if counts[example.place] <= quota(example.keyword):
            kept.append(example)
    return kept


def _misses_per_place(keyword: str | None) -> int:
    return 1 if keyword == "type" else _QUOTAS.get(keyword or "", 3)


def _out_of_reach(schema: Any) -> Iterator[str]:
    for node in subschemas(schema):
        for (suffix, limit), side in itertools.product(_REACH.items(), ("min", "max")):
            if type(bound := node.get(side + suffix)) is int and bound >= limit:
                yield f"{side}{suffix} {bound} is beyond the limit of {limit}: try a copy with a smaller bound"


def make(kind: str, constraint: Any, effort: int = 1, *, nullable: bool = False) -> Plan:
    """Strings for every place of a constraint. With ``nullable``, that keyword of OpenAPI 3.0 allows null.

    The same arguments give the same plan, unless making it runs out of time.
    """
    if reason := unreadable(kind, constraint):
        return Plan(notes=[reason], left_out=reason)
    plan, deadline = Plan(), Deadline(SECONDS * effort)
    stricter = None
    try:
        if kind == "json":
            constraint = _as_meant(
                json.loads(constraint) if isinstance(constraint, str) else constraint, nullable, plan
            )
            applied, ignored = dialects.with_neighbours(constraint)
            stricter = applied if ignored else None
            candidates = _of_schema(constraint, effort, deadline)
        elif kind == "json_object":
            candidates = _of_schema({"type": "object", "additionalProperties": True}, effort, deadline)
        elif kind == "structural_tag":
            candidates = _of_tag(constraint, effort, plan)
        else:
            candidates = itertools.islice(_of_text(kind, constraint, effort), CANDIDATES * effort)
        _label(plan, kind, constraint, candidates, deadline, stricter)
    except (Undecided, RecursionError, TypeError, AttributeError) as error:  # the last two: a $ref to a non-schema
        plan.notes.append(f"making strings stopped early: {error}")
        plan.left_out = plan.notes[-1] if kind in _WITH_PLACES else ""
    valid, invalid = _spread(plan.valid, VALID, {}, effort), _spread(plan.invalid, INVALID, _QUOTAS, effort)
    if kind in _WITH_PLACES:
        valid = _joined(valid, _at_each_place(plan.valid, lambda _: 1))
        invalid = _joined(invalid, _at_each_place(plan.invalid, _misses_per_place))
    most = MAX_STRINGS * effort
    if (needed := max(len(valid), len(invalid))) > most:
        plan.left_out = f"its places need {needed:,} strings, which is over the limit of {most:,}: raise --effort"
    return Plan(valid[:most], invalid[:most], list(dict.fromkeys(plan.notes)), plan.left_out)


def _joined(first: list[Example], others: list[Example]) -> list[Example]:
    return list({id(example): example for example in (*first, *others)}.values())


def _as_meant(schema: Any, nullable: bool, plan: Plan) -> Any:
    """A copy to make strings for, in which no two places share an object. The plan says what they will miss."""
    meant, typed, untyped = dialects.with_null(schema)
    plan.left_out = next(_out_of_reach(schema), "")
    if untried := untyped if nullable else [*typed, *untyped]:
        more = f" and {len(untried) - 1} more" if untried[1:] else ""
        plan.notes.append(
            f"null was not tried at {untried[0]}{more}, and may be blocked: nullable counts only beside a type"
            " in an OpenAPI 3.0 document, so allow the type null instead"
        )
    return meant if nullable else json.loads(json.dumps(schema))


def _label(
    plan: Plan, kind: str, constraint: Any, candidates: Iterator[Candidate], deadline: Deadline, stricter: Any
) -> None:
    """Sort the candidates into a plan. A text that the ``stricter`` reading of a schema rejects is not demanded."""
    seen, undecided = set(), []
    for candidate in candidates:
        deadline.left()
        text = COMPACT.spell(candidate.value)
        if (text, candidate.ordinary) in seen or (text, True) in seen or not _writable(text):
            continue
        seen.add((text, candidate.ordinary))
        judged = verdict(kind, constraint, text)
        probed = pointer_to(candidate.path) if kind.startswith("json") else None
        site = candidate.site, candidate.path[-1:]
        if judged.valid is None:
            undecided.append(judged.reason)
            if kind == "json" and not judged.disputed:
                plan.left_out = plan.left_out or f"nothing could be judged at {probed or 'the root'}: {judged.reason}"
        elif not judged.valid:
            seen.add((text, True))
            # Inside a union the judge may be unable to name the branch, but the walk knows what it changed.
            vague = judged.keyword in ("anyOf", "oneOf") and probed != judged.pointer
            keyword = candidate.keyword if vague else judged.keyword
            pointer = probed if vague or judged.pointer is None else judged.pointer
            plan.invalid.append(Example(candidate.value, keyword, pointer, (keyword, site)))
        elif candidate.ordinary and (stricter is None or verdict(kind, stricter, text).valid):
            place = None if candidate.keyword in _PLAIN else candidate.keyword, site
            plan.valid.append(Example(candidate.value, candidate.keyword, probed, place))
    if not plan.valid:
        plan.notes += undecided[:1] or filter(None, [plan.left_out])


def _writable(text: str) -> bool:
    """Not every vocabulary has control characters, and no tokenizer has lone surrogates."""
    with contextlib.suppress(UnicodeEncodeError):
        return all(byte >= 32 or byte in b"\t\n\r" for byte in text.encode()) and len(text) < 4 * strings.MAX_LENGTH
    return False
