"""Searching a request's tools for faults: each tool's plan, written as calls, with values that trouble parsers."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from ..agent import Server
from ..constraints import Constraint, Fault, Request, ToolChoice, Verdict
from ..constraints.syntax import Call
from ..constraints.tools import Tool
from ..judges.subschemas import pointer_to
from ..outcomes import worst
from ..schemas import plan
from ..steering import Calls, Delivery, steer_calls, wander
from .search import SPARE_TOKENS, WALKS, Effort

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


def _holding(tool: Tool, parameters: Constraint, valid: Sequence[Call], text: str) -> list[Call]:
    """A valid call with ``text`` for one of its strings, if the tool takes it anywhere."""
    changed = (Call(call.name, value, None, at) for call in valid for value, at in _replaced(call.value, text))
    fitting = (call for call in islice(changed, 200) if parameters.judge(tool.call(call.value).arguments).valid)
    return list(islice(fitting, 1))


def _calls(request: Request, name: str, parameters: Constraint, strings: plan.Plan, walks: int) -> Calls:
    tool = request.offer.tools[name]
    valid, invalid = (
        [Call(name, tool.arguments_for(each.value), each.keyword, each.pointer) for each in group]
        for group in (strings.valid, strings.invalid)
    )
    holding = partial(_holding, tool, parameters, valid)
    entries = [[call] for call in (*valid, *(call for text in _TROUBLE for call in holding(text)))]
    if valid and request.tools and request.tools.tool_choice != ToolChoice.NAMED and not request.is_single_call:
        entries.append([valid[0], valid[0]])
    return Calls(name, entries, invalid, holding, walks, barred=list(islice(_barred(request), 1)))


def _barred(request: Request) -> Iterator[Call]:
    """Calls that only ``tool_choice`` rules out. With wrong arguments, one could be blocked for those."""
    for name in request.barred_tools:
        tool = request.offer.tools[name]
        own = tool.constraint
        yield from (Call(name, tool.arguments_for(it.value)) for it in plan.make(own.kind.value, own.value, 1).valid)


def beside_format(of_format: Verdict, search_tools: Callable[[], Verdict]) -> Verdict:
    """The verdict on a request whose model may either answer in a format or call a tool. Both ways must work."""
    if of_format.outcome.is_fault and not of_format.outcome.is_served:
        return of_format
    of_tools = search_tools()
    first = of_format if of_format.outcome == worst((of_format.outcome, of_tools.outcome)) else of_tools
    tried = Counter(of_format.data.get("tried", {}))
    tried.update(of_tools.data.get("tried", {}))
    notes = [note for it in (of_format, of_tools) for note in it.data.get("notes", ())]
    notes += [it.detail for it in (of_format, of_tools) if it is not first and not it.faults and not it.passed]
    data = {**of_format.data, **of_tools.data, "tried": dict(tried), "notes": notes}
    return replace(first, data=data, faults=tuple(sorted((*of_format.faults, *of_tools.faults), key=Fault.rank)))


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
        verdicts[name] = steer_calls(server, request, calls, effort.timeout, lead=lead, formats=effort.formats)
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
