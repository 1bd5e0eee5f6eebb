"""Searching a request's tools for faults: each tool's plan and the everyday values, written as calls."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice

from ..agent import Server
from ..constraints import Constraint, Request, ToolChoice, Verdict, by_cause
from ..constraints.syntax import Call
from ..constraints.tools import Tool
from ..constraints.values import path_of, value_at
from ..outcomes import Grade, Outcome, worst
from ..schemas import plan
from ..schemas.everyday import Everyday
from ..steering import Calls, Delivery, Intent, steer_calls
from ..steering.scripts import CODE, NON_ASCII, PROSE
from ..steering.writing import write
from .findings import apart_from_rare, with_otherwise
from .search import SPARE_TOKENS, WALKS, Effort, piece_sizes
from .shrinking import shrunk

_TEXTS = ('say "hi"', CODE, "it's a\\b", "one\ntwo", NON_ASCII, "007", "a} b]")
_BEFORE, _AFTER = "Let me check.", "That is all."


@dataclass
class _Tool:
    """One tool, and the calls that can be made of it."""

    tool: Tool
    effort: int

    @cached_property
    def strings(self) -> plan.Plan:
        own = self.tool.constraint
        return plan.make(own.kind.value, own.value, self.effort)

    @cached_property
    def everyday(self) -> Everyday:
        return Everyday(self.tool.constraint, self.strings.valid)

    def calls(self, examples: Sequence[plan.Example]) -> list[Call]:
        return [Call(self.tool.full_name, self.tool.arguments_for(it.value), it.keyword, it.pointer) for it in examples]

    @property
    def plain(self) -> list[Call]:
        """Its plainest valid call, if it has one."""
        return self.calls(self.strings.valid[:1])

    @cached_property
    def usual(self) -> list[Call]:
        """Everyday calls: the plainest and the fullest, a null wherever one may stand, and the everyday values."""
        planned = self.strings.valid
        nulls = (it for it in planned if it.pointer and value_at(it.value, path_of(it.pointer)) is None)
        fullest = [it for it in planned if (it.keyword, it.pointer) == ("properties", "")]
        return self.calls([*planned[:1], *fullest, *nulls, *self.everyday.values(_TEXTS)])

    def holding(self, text: str) -> list[Call]:
        return self.calls(self.everyday.holding(text))


def _calls(request: Request, own: _Tool, tools: Mapping[str, _Tool], *, is_first: bool) -> Calls:
    """What concerns the request more than any one tool is tried with the first."""
    assert request.tools
    valid = [*own.calls(own.strings.valid), *own.usual]
    entries = [[call] for call in {repr(call.value): call for call in reversed(valid)}.values()][::-1]
    others = [tools[name] for name in request.tools.value if tools[name] is not own] if is_first else []
    if own.plain and request.tools.tool_choice != ToolChoice.NAMED and not request.is_single_call:
        entries += [own.plain + it.plain for it in (own, *others[:1]) if it.plain]
    # A format beside the tools rightly forbids any other text.
    with_text = [Intent(tuple(own.plain), _BEFORE), Intent(tuple(own.plain), after=_AFTER)]
    # With wrong arguments, a call that only tool_choice rules out could be blocked for those.
    barred = islice((call for name in request.barred_tools for call in tools[name].plain), 1)
    return Calls(
        own.tool.full_name, entries, own.calls(own.strings.invalid), own.holding, WALKS * own.effort if is_first else 0,
        barred=list(barred), with_text=with_text if is_first and own.plain and not request.constraint() else (),
    )  # fmt: skip


def _everyday(calls: Calls, own: _Tool) -> Calls:
    """The part of some calls that is worth cutting in every way. The rest probe the grammar, which sees no pieces."""
    usual = {repr(call.value) for call in own.usual}
    entries = [entry for entry in calls.valid if len(entry) > 1 or repr(entry[0].value) in usual]
    return Calls(calls.tool, entries, only_valid=True, with_text=calls.with_text)


def _with_streams(found: Verdict, streamed: Verdict) -> Verdict:
    """The verdict on one tool, given what its everyday calls showed in other sizes of piece."""
    is_news = streamed.faults or streamed.outcome not in (Outcome.PASS, Outcome.ABSENT)
    return _together({"": found, "in a stream": streamed.noting(tried={})}) if is_news else found


def _together(verdicts: Mapping[str, Verdict]) -> Verdict:
    """The verdict on several parts of one request, by their names. Its outcome is that of the worst fault."""

    def badness(verdict: Verdict) -> tuple[int, bool]:
        return verdict.grade.rank if verdict.grade else len(Grade), verdict.outcome != outcome

    def doubts() -> Iterator[str]:
        for name, it in rest.items():
            if not it.faults and it is not otherwise and (it.outcome.is_fault or not it.outcome.is_verdict):
                yield f"{name}: {it.detail}" if name else it.detail

    outcome, rest = worst(it.outcome for it in verdicts.values()), {k: apart_from_rare(v) for k, v in verdicts.items()}
    first = min(verdicts.values(), key=badness)
    name, otherwise = min(rest.items(), key=lambda it: it[1].outcome != worst(each.outcome for each in rest.values()))
    tried: Counter[str] = Counter()
    for verdict in verdicts.values():
        tried.update(verdict.data.get("tried", {}))
    notes = [*(note for it in verdicts.values() for note in it.data.get("notes", ())), *doubts()]
    data = {key: value for it in (*verdicts.values(), first) for key, value in it.data.items()}
    data |= {"tried": dict(tried), "notes": list(dict.fromkeys(notes))}
    named = replace(otherwise, detail=f"{name}: {otherwise.detail}") if name and len(verdicts) > 1 else otherwise
    faults = by_cause(fault for it in verdicts.values() for fault in it.faults)
    return with_otherwise(
        replace(named if first is otherwise and not faults else first, data=data, faults=faults), named
    )


def beside_format(of_format: Verdict, search_tools: Callable[[], Verdict]) -> Verdict:
    """The verdict on a request whose model may either answer in a format or call a tool. Both ways must work."""
    if of_format.outcome.is_fault and not of_format.outcome.is_served:
        return of_format
    return _together({"the format": of_format, "the tools": search_tools()})


def forced_and_free(server: Server, request: Request, tools: Constraint, effort: Effort, lead: str) -> Verdict:
    """The verdict on a tool that came with no request: as a forced, strict call, and as most clients offer it."""
    forced = search(server, request, tools, effort, lead)
    if not server.setup.auto_tools or not (forced.outcome.is_served or forced.outcome == Outcome.ABSENT):
        return forced
    free = request.offering(replace(tools, tool_choice=ToolChoice.AUTO, strict=()))
    assert free.tools
    unforced = search(server, free, free.tools, effort, lead)
    # That a common syntax is not the parser's own takes nothing from what the forced call showed.
    if unforced.outcome == Outcome.INCONCLUSIVE:
        return forced.noting(notes=[*forced.data["notes"], f"not judged under tool_choice auto: {unforced.detail}"])
    return _together({"forced": forced, "auto": unforced}).noting(grammar=forced.data.get("grammar"))


def search(server: Server, request: Request, tools: Constraint, effort: Effort, lead: str) -> Verdict:
    """The verdict on all of a request's tools."""
    # With no limit of its own, an output that strays into a free string could run to the end of the context.
    sent = Delivery(request if request.limit else request.limited(SPARE_TOKENS + len(lead)), lead=lead)
    (as_written,) = write(server, sent, [sent.call(PROSE)], effort.timeout)
    if as_written.failure and not as_written.notes.masked:
        return as_written.failure
    offered = {name: _Tool(tool, effort.level) for name, tool in request.offer.tools.items()}
    steer = partial(steer_calls, server, request, seconds=effort.timeout, lead=lead, formats=effort.formats)
    verdicts: dict[str, Verdict] = {}
    sizes = piece_sizes(server)
    for name in tools.value:
        own = offered[name]
        calls = _calls(request, own, offered, is_first=not verdicts)
        found = steer(replace(calls, pieces=sizes[:1]))
        if request.body.get("stream") and sizes[1:] and found.data.get("tried", {}).get("valid"):
            found = _with_streams(found, steer(replace(_everyday(calls, own), pieces=sizes[1:])))
        found = with_otherwise(own.strings.limiting(found), own.strings.limiting(apart_from_rare(found)))
        notes = [*found.data.get("notes", ()), *(f"{name}: {note}" for note in own.strings.notes)]
        verdicts[name] = found.noting(notes=notes)
        if not found.outcome.is_served and found.outcome.is_fault:
            return _together(verdicts)
    verdict = _together(verdicts)
    return shrunk(verdict, request, lambda calls: steer(calls).faults, sizes)
