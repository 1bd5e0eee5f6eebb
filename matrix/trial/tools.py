"""Searching a request's tools for faults: each tool's plan, written as calls, with values that trouble parsers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from ..agent import Server
from ..constraints import Constraint, Fault, Request, ToolChoice, Verdict
from ..constraints.spelling import SPACED
from ..constraints.syntax import Call
from ..judges.subschemas import pointer_to
from ..outcomes import worst
from ..schemas import plan
from ..steering import Calls, Delivery, steer_calls, wander
from .search import ENDINGS, SPARE_TOKENS, WALKS, Effort

_TROUBLE = ('say "hi"', "it's a\\b", "one\ntwo", "Zoé 東京", "007", "a} b]")


def _replaced(value: Any, text: str, path: tuple[str | int, ...] = ()) -> Iterator[tuple[Any, str]]:
    """The value with ``text`` in place of each of its strings in turn, and where that was."""
    if type(value) is str:
        yield text, pointer_to(path)
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from (({**value, key: new}, at) for new, at in _replaced(inner, text, (*path, key)))
    elif isinstance(value, list) and value:
        yield from (([new, *value[1:]], at) for new, at in _replaced(value[0], text, (*path, 0)))


def _holding(parameters: Constraint, valid: Sequence[Call], text: str) -> list[Call]:
    """A valid call with ``text`` for one of its strings, if the schema takes it anywhere."""
    changed = (Call(call.name, value, None, at) for call in valid for value, at in _replaced(call.value, text))
    return list(islice((call for call in islice(changed, 200) if parameters.judge(SPACED.spell(call.value)).valid), 1))


def _calls(request: Request, name: str, parameters: Constraint, strings: plan.Plan, walks: int) -> Calls:
    valid, invalid = (
        [Call(name, each.value, each.keyword, each.pointer) for each in group]
        for group in (strings.valid, strings.invalid)
    )
    holding = partial(_holding, parameters, valid)
    entries = [[call] for call in (*valid, *(call for text in _TROUBLE for call in holding(text)))]
    if valid and request.tools and request.tools.tool_choice != ToolChoice.NAMED and not request.is_single_call:
        entries.append([valid[0], valid[0]])
    return Calls(name, entries, invalid, holding, walks)


def search(server: Server, request: Request, tools: Constraint, effort: Effort, lead: str) -> Verdict:
    """The verdict on all of a request's tools."""
    (as_written,) = wander(server, Delivery(request, lead=lead), [0], SPARE_TOKENS, effort.timeout)
    if as_written.failure and not as_written.notes.masked:
        return as_written.failure
    verdicts: dict[str, Verdict] = {}
    notes: list[str] = []
    tried: Counter[str] = Counter()
    for name, parameters in tools.tools.items():
        strings = plan.make(parameters.kind.value, parameters.value, effort.level)
        calls = _calls(request, name, parameters, strings, 0 if verdicts else WALKS * effort.level)
        verdicts[name] = steer_calls(
            server, request.without(*ENDINGS), calls, effort.timeout, lead=lead, formats=effort.formats
        )
        verdicts[name] = strings.limiting(verdicts[name])
        tried.update(verdicts[name].data.get("tried", {}))
        notes += (f"{name}: {note}" for note in strings.notes)
        if not verdicts[name].outcome.is_served and verdicts[name].outcome.is_fault:
            break
    faults: dict[object, Fault] = {}
    for name, fault in sorted(
        ((name, it) for name, own in verdicts.items() for it in own.faults), key=lambda pair: pair[1].rank()
    ):
        faults.setdefault((name, fault.place), fault)
    outcome = worst(verdict.outcome for verdict in verdicts.values())
    name, first = next(pair for pair in verdicts.items() if pair[1].outcome == outcome)
    notes += (
        f"{other}: {it.detail}" for other, it in verdicts.items() if other != name and not it.faults and not it.passed
    )
    detail = f"{name}: {first.detail}" if len(verdicts) > 1 and not first.faults else first.detail
    data = {"tried": dict(tried), "notes": notes, "grammar": first.data.get("grammar")}
    return replace(first, detail=detail, data=data, faults=tuple(faults.values()))
