"""Finding smaller calls that show the same faults."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from ..constraints import Fault, Request, Verdict
from ..constraints.spelling import SPACED
from ..constraints.syntax import Call
from ..constraints.tools import Tool
from ..constraints.values import path_of
from ..outcomes import Grade, Outcome
from ..schemas.shrink import simpler
from ..steering import Calls
from ..util.json_data import loads

ROUNDS, BATCH, MAX_SHRUNK = 3, 6, 12
_MAX_JUDGED = 100
_PLAINEST: tuple[Any, ...] = ("a", 1, [])


def _is_valid(tool: Tool, value: Any) -> bool:
    return bool(tool.constraint.judge(SPACED.spell(value)).valid)


def _bare(tool: Tool, value: dict[str, Any], keep: object) -> dict[str, Any]:
    """The arguments, with all but one left out or made as plain as the schema allows."""
    for key in [key for key in value if key != keep]:
        without = {other: inner for other, inner in value.items() if other != key}
        plainer = ({**value, key: it} for it in _PLAINEST if len(repr(it)) < len(repr(value[key])))
        value = next((it for it in (without, *plainer) if _is_valid(tool, it)), value)
    return value


def _smaller(tool: Tool, fault: Fault, tried: set[str]) -> Iterator[Call]:
    """Valid calls that are shorter than the fault's, the likeliest first. Empty strings would show other faults."""
    if not isinstance(value := loads(fault.text), dict):
        return
    argument = next(iter(path_of(fault.pointer)), None)
    bare = _bare(tool, value, argument)
    others = sorted(simpler(bare if argument else value), key=lambda other: len(SPACED.spell(other)))
    for other in (bare, *others[:_MAX_JUDGED]):
        text = SPACED.spell(other)
        is_new = len(text) < len(fault.text) and (name := tool.full_name + text) not in tried
        if is_new and text.count('""') <= fault.text.count('""') and _is_valid(tool, other):
            tried.add(name)
            yield Call(tool.full_name, other, fault.keyword, fault.pointer)


def shrunk(
    verdict: Verdict, request: Request, faults_of: Callable[[Calls], Sequence[Fault]], pieces: Sequence[int]
) -> Verdict:
    """The verdict with the smallest call that was found for each fault. All the faults share each round's requests."""
    tools = {tool.call({"input": ""}).label: tool for tool in request.offer.tools.values() if not tool.custom}
    best, tried = {fault.entry: fault for fault in verdict.faults}, set[str]()
    open_entries = [
        fault.entry
        for fault in verdict.faults
        if fault.tool in tools
        and fault.grade == Grade.BREAKS
        and fault.outcome in (Outcome.GARBLED, Outcome.TOO_STRICT)
    ][:MAX_SHRUNK]
    for _ in range(ROUNDS):
        faults = [best[entry] for entry in open_entries]
        calls = [[call] for it in faults for call in islice(_smaller(tools[it.tool or ""], it, tried), BATCH)]
        if not calls:
            break
        sizes = sorted({fault.piece or pieces[0] for fault in faults})
        for fault in faults_of(Calls(calls[0][0].name, calls, only_valid=True, pieces=sizes)):
            if fault.entry in open_entries and len(fault.text) < len(best[fault.entry].text):
                best[fault.entry] = fault
    details = {old.describe(): best[old.entry].describe() for old in verdict.faults}
    return replace(verdict, faults=tuple(best.values()), detail=details.get(verdict.detail, verdict.detail))
