"""Steering tool calls as the model writes them, and ruling on what the client receives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import msgspec

from ..agent.protocol import Order
from ..agent.server import Server
from ..constraints import Cause, Constraint, Fault, Request, ToolCall, ToolChoice, Verdict, by_cause, rule
from ..constraints.syntax import Call
from ..outcomes import Grade, Outcome
from . import endings
from .dialect import Dialect, blame, dialect, grammar_in
from .scripts import PROSE, Intent, Script, Voice
from .trips import WHOLE, Trip, doubt_in, faults_of, order_for, travel
from .writing import Delivery, Output, write_each

WALK_TOKENS = 200
_UNKNOWN = "no_such_tool"


@dataclass(frozen=True)
class Calls:
    """What to write for one tool. Each valid entry is one answer, of one call or several, which may be of others."""

    tool: str
    valid: Sequence[Sequence[Call]]
    invalid: Sequence[Call] = ()
    marked: Callable[[str], Sequence[Call]] = lambda marker: ()
    """Valid calls that hold one of the syntax's own markers. A grammar may rightly block those."""
    walks: int = 0
    shortest: bool = False
    only_valid: bool = False
    """Ask only whether the parser reads these back: write no prose and no unknown tool."""
    barred: Sequence[Call] = ()
    """Calls of other tools that are valid, unless ``tool_choice`` rules their tools out."""
    with_text: Sequence[Intent] = ()
    """Valid calls with text beside them. They are written if the template can, and no call is forced."""
    pieces: Sequence[int] = ()
    """For a request that streams, the sizes of piece to try. By default, all of the server's."""


class _Failed(Exception):
    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


@dataclass
class _Calling:
    """One tool of one request on one server."""

    server: Server
    delivery: Delivery
    tools: Constraint
    calls: Calls
    dialect: Dialect
    seconds: float
    formats: bool
    faults: list[Fault] = field(default_factory=list)
    tried: dict[str, int] = field(default_factory=lambda: {"valid": 0, "invalid": 0, "wandered": 0})
    doubt: str = ""
    spellings: set[int] = field(default_factory=lambda: {0, 1})
    """Which of a script's bodies a near miss is written in: the plainest, and any that a valid call needed."""
    forbidden: int = 0
    """How many valid calls could not be written in any spelling, because they hold a marker."""
    guided: set[bool] = field(default_factory=set)
    """Whether a grammar constrained each output."""
    whole: list[Script] = field(default_factory=list)
    """The valid calls that could be written."""

    @property
    def grammar(self) -> str:
        """The dialect's, unless this request, for all that it is like the dialect's own, was seen to get none."""
        return "" if self.guided == {False} else self.dialect.grammar

    @property
    def binds_arguments(self) -> bool:
        """Whether the release promises valid arguments."""
        return self.has_format or (bool(self.dialect.grammar) and not self.dialect.free)

    @property
    def is_strict(self) -> bool:
        return self.has_format or (self.calls.tool in self.tools.strict and self.server.agent.offers.strict_tools)

    @property
    def is_all_alike(self) -> bool:
        """Whether all of the tools are strict, or none is."""
        return len(self.tools.strict) in (0, len(self.tools.value))

    @property
    def has_format(self) -> bool:
        """Whether it is a custom tool with a grammar, which a release that takes it must enforce."""
        return self.calls.tool in self.tools.custom and self.calls.tool in self.tools.strict

    @property
    def pieces(self) -> Sequence[int]:
        body = self.delivery.request.body
        least = body.get("stream_interval") if isinstance(body.get("stream_interval"), int) else None
        sizes = (max(size, least or 1) for size in self.calls.pieces or self.server.piece_sizes)
        return list(dict.fromkeys(sizes)) if body.get("stream") else [WHOLE]

    def check(self, outputs: Sequence[Output]) -> None:
        for output in outputs:
            if output.unserved:
                raise _Failed(output.unserved.noting(written=output.target))
            self.guided.add(bool(grammar_in(output.notes)))

    def keep_leaks(self, orders: Sequence[Order], tokens: int | None = None) -> list[Output]:
        """Whatever is written to its end, the client must get only valid calls, and one if it demanded one."""
        outputs = write_each(self.server, [(self.delivery, order) for order in orders], self.seconds, tokens)
        self.check([output for output in outputs if not _was_unreadable(output)])
        for output in (output for output in outputs if output.notes.stopped):
            wrote = output.notes.wrote.removeprefix(self.delivery.lead) or output.target
            received = output.failure.detail if output.failure else output.answers[0].shown
            self.faults += (
                replace(fault, wandered=not output.notes.completed, written=wrote, received=received)
                for fault in self.leaks(output, wrote)
            )
        return outputs

    def leaks(self, output: Output, wrote: str) -> Iterator[Fault]:
        """The promises that an output breaks."""
        if output.failure:
            if self.binds_arguments and self.dialect.proven and self.is_all_alike and _was_unreadable(output):
                yield Fault(Outcome.LEAKS, wrote, "syntax", reason="the server cannot read as a call")
            return
        for fault in rule(self.delivery.request, output.answers[0], steered=True, formats=self.formats).faults:
            if fault.outcome == Outcome.IGNORED and output.target != PROSE:
                if self.dialect.proven:
                    yield Fault(Outcome.LEAKS, fault.text, "tool_choice", reason="the grammar admits what is no call")
            elif fault.outcome != Outcome.LEAKS or fault.keyword == "tool_choice" or self.binds(fault.tool):
                yield fault

    def binds(self, label: str | None) -> bool:
        """Whether the arguments of a call are promised. An output that strayed may have called another tool."""
        own = self.delivery.request.offer.tools[self.calls.tool]
        is_own = label in (None, ToolCall(own.name, "", own.namespace).label)
        return self.binds_arguments and (is_own or self.is_all_alike)

    def try_valid(self, voice: Voice, intents: Sequence[Intent], markers: Sequence[str] = ()) -> None:
        """Write valid calls. With ``markers``, each holds the one at its place."""
        trips = [
            Trip(self.delivery.request, voice, script, self.pieces, self.calls.shortest, markers[at] if markers else "")
            for at, script in enumerate(voice.scripts(intents))
            if script
        ]
        travel(self.server, trips, self.seconds)
        for trip in trips:
            if trip.is_through:
                self.tried["valid"] += 1
                self.whole.append(trip.written)
                self.spellings.update(() if markers else [trip.spelling])
            if markers and not trip.outputs:
                self.forbidden += 1
            elif doubt := doubt_in(trip):
                self.doubt = doubt
            else:
                self.faults += (_placed(fault, trip) for fault in faults_of(self.server, trip))
        self.check([output for trip in trips for output in trip.outputs])

    def try_wrong(self, voice: Voice, entries: Sequence[Sequence[Call]]) -> None:
        """Write what must not reach the client as a call."""
        scripts = list(filter(None, voice.scripts([Intent(tuple(entry)) for entry in entries])))
        reasons = any(script.lead for script in self.whole) or not self.whole  # else the mask forbids the reasoning
        forms = {
            replace(script, intent=Intent(), body=body, others=(), lead=script.lead if reasons else ""): None
            for script in scripts
            for spelling, body in enumerate((script.body, *script.others))
            if spelling in self.spellings
        }
        self.keep_leaks([order_for(script, shortest=self.calls.shortest) for script in forms])
        self.tried["invalid"] += len(scripts)

    def near_misses(self) -> list[list[Call]]:
        request, first, syntax = self.delivery.request, self.calls.valid[0][0], self.dialect.syntax
        wrong = [[call] for call in self.calls.invalid if self.binds_arguments]
        if not syntax or syntax.opening:  # bare arguments name no tool
            wrong += [[call] for call in self.calls.barred if call.name in request.barred_tools]
            if self.dialect.grammar:
                wrong += [[replace(first, name=_UNKNOWN)], *([[first, first]] if request.is_single_call else [])]
        return wrong

    def run(self) -> None:
        voice, calls, lead = self.dialect.voice, self.calls, self.delivery.lead
        if self.tools.binds and not calls.only_valid:
            self.keep_leaks([self.delivery.call(PROSE)])
        if voice and self.tools.tool_choice == ToolChoice.NONE:
            self.try_wrong(voice, calls.valid)
        elif voice and calls.valid:
            with_text = () if self.tools.binds else calls.with_text
            self.try_valid(voice, [*(Intent(tuple(entry)) for entry in calls.valid), *with_text])
            if marked := [(marker, call) for marker in voice.markers for call in calls.marked(marker)]:
                self.try_valid(voice, [Intent((call,)) for _, call in marked], [marker for marker, _ in marked])
            is_promised = self.dialect.grammar or self.has_format or self.delivery.request.offer.is_subset
            if is_promised and self.tried["valid"] and not calls.only_valid:
                self.try_wrong(voice, self.near_misses())
        if self.tools.binds and self.grammar and self.binds_arguments and self.is_all_alike:
            walks = self.keep_leaks([self.delivery.walk(seed) for seed in range(calls.walks)], WALK_TOKENS + len(lead))
            self.tried["wandered"] = sum(output.notes.stopped for output in walks)

    def shown(self) -> list[Fault]:
        """The faults that stand. What rests on our having the syntax right needs the control."""
        unsure = () if self.dialect.proven else (Outcome.GARBLED, Outcome.TOO_STRICT)
        return [fault for fault in self.faults if fault.outcome not in unsure]

    def unguided(self) -> Verdict | None:
        """The verdict if a promise got no grammar at all. Every leak is then that one fault."""
        if self.grammar or self.tools.tool_choice == ToolChoice.NONE or not (self.tools.binds or self.is_strict):
            return None
        cause = Cause.FORCED_UNCONSTRAINED if self.tools.binds else Cause.STRICT_UNCONSTRAINED
        asked = "the tool has a grammar" if self.has_format else "the tool is strict"
        detail = f"{'a call was demanded' if self.tools.binds else asked}, but no constraint reached the sampler"
        strayed = [it for it in self.shown() if it.outcome in (Outcome.LEAKS, Outcome.IGNORED)]
        example = min(strayed, key=Fault.rank, default=Fault(Outcome.IGNORED, ""))
        unkept = replace(example, outcome=Outcome.IGNORED, shows=cause, keyword=None, pointer=None, reason=detail)
        verdict = Verdict.of([*(it for it in self.shown() if it not in strayed), *([unkept] if strayed else ())])
        if verdict.grade == Grade.BREAKS:
            return Verdict.of([*verdict.faults, unkept])
        return Verdict(Outcome.IGNORED, detail, faults=verdict.faults, shows=cause)

    def otherwise(self) -> Verdict:
        """What it comes to, faults aside."""
        tried = self.tried
        whole = f"all {tried['valid']} valid calls came back whole"
        whole += f"; {self.forbidden} that hold a marker are forbidden, in any spelling" if self.forbidden else ""
        if not self.dialect.proven:
            return Verdict(
                Outcome.INCONCLUSIVE, "no plain call came back whole, so we may have the parser's syntax wrong"
            )
        if self.tools.tool_choice == ToolChoice.NONE:
            return Verdict(Outcome.PASS, "a call that was written anyway did not reach the client as one")
        if not tried["valid"] and self.calls.valid and min(map(len, self.calls.valid)) > 1:
            return Verdict(Outcome.ABSENT, f"the {'grammar' if self.dialect.syntax else 'template'} takes one call")
        if self.doubt or not tried["valid"]:
            return Verdict(Outcome.INCONCLUSIVE, self.doubt or "no valid call could be made")
        if not self.grammar:
            return Verdict(Outcome.ABSENT, f"the release does not constrain tool_choice auto here; {whole}")
        if not self.binds_arguments:
            return Verdict(Outcome.ABSENT, f'the release constrains arguments only with "strict": true; {whole}')
        if self.calls.only_valid:
            return Verdict(Outcome.PASS, whole)
        return Verdict(
            Outcome.PASS,
            f"no leak found in {tried['invalid']} near misses and {tried['wandered']} random outputs; {whole}",
        )

    def verdict(self, as_sent: Request) -> Verdict:
        """The worst thing that was shown. Rare faults hide no doubt: ``data`` has what it would be without them."""
        found, otherwise = self.unguided() or Verdict.of(self.shown()), self.otherwise()
        if found.grade not in (None, Grade.RARE):
            return found
        if otherwise.outcome in (Outcome.PASS, Outcome.ABSENT) and as_sent.has_prompt:
            sent = Delivery(replace(as_sent, carried=self.tools), lead=self.delivery.lead)
            orders = [msgspec.structs.replace(order_for(it), text=it.lead + it.body) for it in self.whole]
            otherwise = endings.cut_short(self.server, sent, orders, self.seconds) or otherwise
        if not found.faults or otherwise.outcome.is_fault:
            return otherwise
        return found.noting(otherwise=otherwise.outcome, otherwise_detail=otherwise.detail)


def _was_unreadable(output: Output) -> bool:
    """Whether the server failed an output that the model had finished."""
    return bool(output.notes.stopped and output.failure and output.failure.outcome == Outcome.ERROR)


def _placed(fault: Fault, trip: Trip) -> Fault:
    """A blocked call is put down to the keyword that its arguments probe."""
    call = trip.script.intent.calls[-1]
    return replace(fault, keyword=call.keyword, pointer=call.pointer) if fault.cause == Cause.TOO_STRICT else fault


def steer_calls(
    server: Server, request: Request, calls: Calls, seconds: float, *, lead: str = "", formats: bool = True
) -> Verdict:
    """Write calls of one of a request's tools, and rule on what comes back.

    The chat template says how, if it writes calls. Otherwise they follow the reasoning in ``lead``. They go without
    what would end them early. Those that arrive must then survive that too.
    """
    tools, as_sent, request = request.tools, request, request.without(*endings.FIELDS)
    assert tools and tools.tool_choice
    found = dialect(server, request, tools.tool_choice, calls.tool in tools.strict, lead, seconds)
    if isinstance(found, Verdict):
        return found
    calling = _Calling(
        server, Delivery(replace(request, carried=tools), lead=lead), tools, calls, found, seconds, formats
    )
    try:
        calling.run()
        verdict = calling.verdict(as_sent)
    except _Failed as failed:
        verdict = blame(server, request, failed.verdict, lead, seconds)
        verdict = replace(verdict, faults=by_cause(calling.shown())) if verdict.outcome.is_fault else verdict
    if found.voice:
        verdict = verdict.noting(syntax=found.voice.source.value, notes=[found.voice.source.caveat])
    return verdict.noting(tried=calling.tried, grammar=calling.grammar or "none", forbidden=calling.forbidden)
