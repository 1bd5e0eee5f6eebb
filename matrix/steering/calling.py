"""Steering tool calls in the parser's own syntax, and ruling on what the client receives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from ..agent.protocol import Order
from ..agent.server import Server
from ..constraints import Answer, Constraint, Fault, Request, ToolCall, ToolChoice, Verdict, quote, rule
from ..constraints.spelling import SPACED, STYLES, UNMARKED, Style
from ..constraints.syntax import Call, Syntax
from ..outcomes import Outcome
from ..util.json_data import loads
from . import endings
from .dialect import PROSE, Dialect, blame, dialect, grammar_in
from .writing import Delivery, Output, write_together

WALK_TOKENS = 200
_UNKNOWN = "no_such_tool"


@dataclass(frozen=True)
class Calls:
    """What to write for one tool. Each valid entry is one answer, of one call or several."""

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


class _Failed(Exception):
    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


def received(answer: Answer) -> str:
    """What the client got, for a person."""
    calls = ", ".join(f"{call.label}({call.arguments})" for call in answer.calls)
    return (
        calls
        or f"no call, {f'the text {quote(answer.text)}' if answer.text else 'no text'}, finish reason {answer.finish}"
    )


def _planned_first(fault: Fault) -> tuple[object, ...]:
    """Of two faults that are as bad, one that was written on purpose is the plainer example."""
    *badness, length = fault.rank()
    return *badness, fault.wandered, length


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
    style: Style = SPACED
    forbidden: int = 0
    """How many valid calls could not be written in any spelling, because they hold a marker."""
    guided: set[bool] = field(default_factory=set)
    """Whether a grammar constrained each output."""
    whole: list[str] = field(default_factory=list)
    """The texts of the valid calls that arrived."""

    @property
    def grammar(self) -> str:
        """The dialect's, unless this request, for all that it is like the dialect's own, was seen to get none."""
        return "" if self.guided == {False} else self.dialect.grammar

    def meant(self, call: Call) -> ToolCall:
        return self.delivery.request.offer.tools[call.name].call(call.value)

    def write(self, orders: Sequence[Order], tokens: int | None = None) -> list[Output]:
        outputs = write_together(self.server, self.delivery, orders, self.seconds, tokens)
        for output in outputs:
            if output.failure:
                raise _Failed(output.failure.noting(written=output.target))
            self.guided.add(bool(grammar_in(output.notes)))
        return outputs

    def steer(self, texts: Sequence[str]) -> list[Output]:
        return self.write([self.delivery.call(text, shortest=self.calls.shortest) for text in texts])

    def ruled(self, output: Output, written: Sequence[Call] = ()) -> Verdict:
        meant = list(map(self.meant, written))
        return rule(self.delivery.request, output.answers[0], steered=True, formats=self.formats, written=meant)

    def keep(self, fault: Fault, output: Output) -> None:
        text = output.notes.wrote.removeprefix(self.delivery.lead) or output.target
        self.faults.append(replace(fault, written=text, received=received(output.answers[0])))

    def keep_leaks(self, outputs: Sequence[Output]) -> None:
        """Whatever was written to its end, the client must get only valid calls, and one if it demanded one."""
        for output in (output for output in outputs if output.notes.stopped):
            for fault in self.ruled(output).faults:
                if fault.outcome == Outcome.IGNORED and output.target != PROSE:
                    fault = Fault(Outcome.LEAKS, fault.text, "tool_choice", reason="the grammar admits what is no call")
                    if not self.dialect.proven:
                        continue
                elif fault.outcome == Outcome.LEAKS and fault.keyword != "tool_choice" and not self.binds_arguments:
                    continue
                self.keep(replace(fault, wandered=not output.notes.completed), output)

    @property
    def binds_arguments(self) -> bool:
        """Whether the release promises valid arguments."""
        is_free = self.dialect.syntax and self.dialect.syntax.free
        return self.has_format or (bool(self.dialect.grammar) and not is_free)

    def try_valid(self, syntax: Syntax, entries: Sequence[Sequence[Call]], *, may_be_blocked: bool = False) -> None:
        waiting = [
            entry
            for entry in entries
            if (syntax.several or len(entry) == 1) and all(syntax.can_spell(call.value) for call in entry)
        ]
        blocked: dict[int, Output] = {}
        seen: set[str] = set()
        for style, layout in product(dict.fromkeys((self.style, *STYLES, *UNMARKED)), (0, -1)):
            texts = {id(entry): syntax.spellings(entry, style)[layout] for entry in waiting}
            fresh = [entry for entry in waiting if texts[id(entry)] not in seen]
            seen.update(texts.values())
            for entry, output in zip(fresh, self.steer([texts[id(entry)] for entry in fresh]), strict=True):
                if output.notes.completed:
                    self.style = self.style if self.tried["valid"] else style
                    self.arrived(syntax, entry, output)
                    waiting = [other for other in waiting if other is not entry]
                else:
                    blocked.setdefault(id(entry), output)
        self.forbidden += len(waiting) if may_be_blocked else 0
        for entry in () if may_be_blocked else waiting:
            self.blocked(entry, blocked.get(id(entry)))

    def blocked(self, entry: Sequence[Call], output: Output | None) -> None:
        if output is None or not output.notes.masked_out:
            self.doubt = f"the vocabulary cannot write {quote(self.meant(entry[0]).arguments)}"
            return
        before = (self.delivery.lead + output.target).encode()[: output.notes.blocked_at].decode(errors="ignore")
        fault = Fault(Outcome.TOO_STRICT, self.meant(entry[-1]).arguments, entry[-1].keyword, entry[-1].pointer)
        self.faults.append(
            replace(fault, written=output.target, received=f"nothing: it is blocked after {before[-40:]!r}")
        )

    def arrived(self, syntax: Syntax, entry: Sequence[Call], output: Output) -> None:
        self.tried["valid"] += 1
        self.whole.append(output.target)
        verdict = self.ruled(output, entry)
        if verdict.outcome == Outcome.GARBLED and not self.reads_alike(syntax, entry, output):
            self.keep(replace(verdict.faults[0], keyword=entry[0].keyword, pointer=entry[0].pointer), output)

    def reads_alike(self, syntax: Syntax, entry: Sequence[Call], output: Output) -> bool:
        """Outside JSON, two valid calls may have one text, such as 5 and "5". The parser may give either."""
        calls, offer = output.answers[0].calls, self.delivery.request.offer
        got = [Call(tool.full_name, loads(call.arguments)) for call in calls if (tool := offer.called_by(call))]
        spelt = all(syntax.can_spell(call.value) for call in got) and syntax.notation != "json"
        return spelt and syntax.spellings(got, SPACED) == syntax.spellings(entry, SPACED) and self.ruled(output).passed

    def try_invalid(self, syntax: Syntax) -> None:
        first = self.calls.valid[0][0]
        wrong = [[call] for call in self.calls.invalid if self.binds_arguments and syntax.can_spell(call.value)]
        if syntax.opening:
            request = self.delivery.request
            wrong += [
                [it] for it in self.calls.barred if it.name in request.barred_tools and syntax.can_spell(it.value)
            ]
            if self.dialect.grammar:
                wrong += [[replace(first, name=_UNKNOWN)], *([[first, first]] if request.is_single_call else [])]
        texts = dict.fromkeys(text for entry in wrong for text in syntax.spellings(entry, self.style))
        self.keep_leaks(self.steer(list(texts)))
        self.tried["invalid"] += len(wrong)

    def try_none(self, syntax: Syntax) -> None:
        outputs = self.steer([syntax.spellings(entry, self.style)[0] for entry in self.calls.valid])
        self.keep_leaks(outputs)
        self.tried["invalid"] += len(outputs)

    def run(self) -> None:
        syntax, calls = self.dialect.syntax, self.calls
        if self.tools.binds and not calls.only_valid:
            self.keep_leaks(self.steer([PROSE]))
        if syntax and self.tools.tool_choice == ToolChoice.NONE:
            self.try_none(syntax)
        elif syntax and calls.valid:
            self.try_valid(syntax, calls.valid)
            marked = [[call] for marker in syntax.markers for call in calls.marked(marker)]
            self.try_valid(syntax, marked, may_be_blocked=True)
            is_promised = self.dialect.grammar or self.has_format or self.delivery.request.offer.is_subset
            if is_promised and self.tried["valid"] and not calls.only_valid:
                self.try_invalid(syntax)
        all_alike = len(self.tools.strict) in (0, len(self.tools.value))
        if self.tools.binds and self.grammar and self.binds_arguments and all_alike:
            orders = [self.delivery.walk(seed) for seed in range(calls.walks)]
            outputs = self.write(orders, WALK_TOKENS + len(self.delivery.lead))
            self.keep_leaks(outputs)
            self.tried["wandered"] = sum(output.notes.stopped for output in outputs)

    def verdict(self) -> Verdict:
        """The worst thing that was shown. What rests on our having the syntax right needs the control."""
        choice, tried, grammar = self.tools.tool_choice, self.tried, self.grammar
        if not grammar and choice != ToolChoice.NONE and (self.tools.binds or self.is_strict):
            shown = [it for it in self.faults if self.tools.binds or it.outcome == Outcome.LEAKS]
            faults = tuple(replace(fault, outcome=Outcome.IGNORED) for fault in shown)
            asked = "the tool has a grammar" if self.has_format else "the tool is strict"
            what = "a call was demanded" if self.tools.binds else asked
            return Verdict(Outcome.IGNORED, f"{what}, but no constraint reached the sampler", faults=faults)
        sure = [
            it for it in self.faults if self.dialect.proven or (it.outcome.is_silent and it.outcome != Outcome.GARBLED)
        ]
        if faults := tuple(sorted(sure, key=_planned_first)):
            return Verdict(faults[0].outcome, faults[0].describe(), faults=faults)
        whole = f"all {tried['valid']} valid calls came back whole"
        whole += f"; {self.forbidden} that hold a marker are forbidden, in any spelling" if self.forbidden else ""
        if not self.dialect.proven:
            return Verdict(
                Outcome.INCONCLUSIVE, "no plain call came back whole, so we may have the parser's syntax wrong"
            )
        if choice == ToolChoice.NONE:
            return Verdict(Outcome.PASS, "a call that was written anyway did not reach the client as one")
        if not tried["valid"] and self.calls.valid and min(map(len, self.calls.valid)) > 1:
            return Verdict(Outcome.ABSENT, "the grammar takes one call")
        if self.doubt or not tried["valid"]:
            return Verdict(Outcome.INCONCLUSIVE, self.doubt or "no valid call could be made")
        if not grammar:
            return Verdict(Outcome.ABSENT, f"the release does not constrain tool_choice auto here; {whole}")
        if not self.binds_arguments:
            return Verdict(Outcome.ABSENT, f'the release constrains arguments only with "strict": true; {whole}')
        if self.calls.only_valid:
            return Verdict(Outcome.PASS, whole)
        return Verdict(
            Outcome.PASS,
            f"no leak found in {tried['invalid']} near misses and {tried['wandered']} random outputs; {whole}",
        )

    @property
    def is_strict(self) -> bool:
        return self.has_format or (self.calls.tool in self.tools.strict and self.server.agent.offers.strict_tools)

    @property
    def has_format(self) -> bool:
        """Whether it is a custom tool with a grammar, which a release that takes it must enforce."""
        return self.calls.tool in self.tools.custom and self.calls.tool in self.tools.strict


def steer_calls(
    server: Server, request: Request, calls: Calls, seconds: float, *, lead: str = "", formats: bool = True
) -> Verdict:
    """Write calls of one of a request's tools, after the reasoning in ``lead``, and rule on what comes back.

    They go without what would end them early. Those that arrive must then survive that too.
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
        verdict = calling.verdict()
        if verdict.outcome in (Outcome.PASS, Outcome.ABSENT) and as_sent.has_prompt:
            sent = Delivery(replace(as_sent, carried=tools), lead=lead)
            verdict = endings.cut_short(server, sent, list(map(sent.call, calling.whole)), seconds) or verdict
    except _Failed as failed:
        verdict = blame(server, request, failed.verdict, lead, seconds)
    return verdict.noting(tried=calling.tried, grammar=calling.grammar or "none", forbidden=calling.forbidden)
