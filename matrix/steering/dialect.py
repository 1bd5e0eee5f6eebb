"""Finding out how a running server's parsers want reasoning and tool calls written."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..agent.protocol import Notes, Order
from ..agent.server import GREETING, Server
from ..constraints import Constraint, Kind, Request, Route, ToolChoice, Verdict, rule
from ..constraints.spelling import SPACED, STYLES
from ..constraints.syntax import (
    BARE_ARGUMENTS,
    COMMON,
    JSON_LIST,
    MISTRAL_LIST,
    NAME,
    PLAIN_CALL,
    Syntax,
    from_example,
    from_tag,
)
from ..outcomes import Outcome
from .writing import Delivery, Output, write_together

THOUGHT = "Let me see: {1 + 1}."
PROSE = "Sure."
_PLAIN_JSON = "plain JSON"
_FREE = (ToolChoice.AUTO, ToolChoice.NONE)
_SHORTEST_FIRST = sorted(COMMON, key=lambda syntax: len(syntax.spellings([PLAIN_CALL], SPACED)[0]))
"""A parser that finds its call inside any text would read a longer syntax too, which is not its own."""
_PARAMETERS = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"type": "integer"}},
    "required": ["city", "days"],
    "additionalProperties": False,
}


def leads(server: Server, request: Request, seconds: float, thought: str = THOUGHT) -> list[str]:
    """The ways to reason after which, with no constraint, the client gets the thought and the answer apart.

    They are those that open the reasoning, then those for a prompt that has opened it, then not reasoning at all.
    """
    pairs = server.parsers.thinking
    wanted = [*(start + thought + end for start, end in pairs), *(thought + end for _, end in pairs), ""]
    free = Delivery(request.unconstrained().without("stream", "stream_options", "include_reasoning"))
    key = repr((free.request, thought))
    if not server.learnt.get(key):
        orders = [Order(text=lead + GREETING, lead=len(lead.encode())) for lead in wanted]
        answers = (output.answers[0] for output in write_together(server, free, orders, seconds))
        server.learnt[key] = [
            lead
            for lead, answer in zip(wanted, answers, strict=True)
            if answer.text == GREETING and answer.reasoning.strip() == (thought.strip() if lead else "")
        ]
    return list(server.learnt[key])


def lead_for(server: Server, request: Request, seconds: float) -> str | Verdict:
    """What a model would write before its answer to a request, or why that is not known."""
    if not server.setup.reasoning_parser:
        return ""
    if request.route == Route.COMPLETIONS:  # no parser reads the reply, but the mask still waits for the reasoning
        return Verdict(
            Outcome.INCONCLUSIVE, "a reasoning parser holds the constraint back, and this route has no reasoning"
        )
    if not (found := leads(server, request, seconds)):
        return Verdict(Outcome.INCONCLUSIVE, "no way was found to write reasoning that the reasoning parser reads")
    if found[0] and "" in found:  # if thinking is off, the mask applies from the first token
        (output,) = write_together(
            server, Delivery(request), [Order(text=found[0], lead=len(found[0].encode()))], seconds
        )
        return (
            "" if output.notes.blocked_at is not None and output.notes.blocked_at < len(found[0].encode()) else found[0]
        )
    return found[0]


@dataclass(frozen=True)
class Dialect:
    """What a server does with one kind of request for tools."""

    grammar: str
    """``structural tag``, ``grammar``, ``plain JSON``, or empty if nothing constrains the output."""
    syntax: Syntax | None
    proven: bool
    """Whether a plain call in that syntax came back whole. If not, we may have the syntax wrong."""
    guessed: bool = False


def _offering(request: Request, choice: ToolChoice, strict: bool) -> Request:
    tools = Constraint(Kind.TOOLS, {NAME: _PARAMETERS}, tool_choice=choice, strict=(NAME,) if strict else ())
    return request.unconstrained().without("stream", "stream_options").offering(tools)


def _free(request: Request, lead: str) -> Delivery:
    return Delivery(_offering(request.without("parallel_tool_calls"), ToolChoice.AUTO, False), lead=lead)


def _came_back(request: Request, output: Output) -> bool:
    return (
        output.notes.completed
        and rule(
            replace(request, carried=request.tools), output.answers[0], steered=True, written=[PLAIN_CALL.meant]
        ).passed
    )


def _first_read(
    server: Server, delivery: Delivery, among: Sequence[Syntax], seconds: float, *, or_lost: bool = False
) -> Syntax | None:
    """The first syntax in which a plain call comes back whole. With ``or_lost``, it need only get through the mask."""
    for styles in ([SPACED], STYLES[:1]):
        tried = [
            (replace(it, layout=layout), text)
            for it in among
            for style in styles
            for layout, text in enumerate(it.spellings([PLAIN_CALL], style), it.layout)
        ]
        outputs = write_together(server, delivery, [delivery.call(text) for _, text in tried], seconds)
        for (syntax, _), output in zip(tried, outputs, strict=True):
            if output.notes.completed if or_lost else _came_back(delivery.request, output):
                return syntax
    return None


def blame(server: Server, request: Request, failure: Verdict, lead: str, seconds: float) -> Verdict:
    """An error counts against constrained calls only if the parser can answer at all with this model."""
    if failure.outcome != Outcome.ERROR:
        return failure
    free = _free(request, lead)
    if not write_together(server, free, [free.call(PROSE)], seconds)[0].failure:
        return failure
    return replace(failure, outcome=Outcome.INCONCLUSIVE, detail=f"it fails with no constraint too: {failure.detail}")


def grammar_in(notes: Notes) -> str:
    """What constrained an output, if anything did."""
    return "structural tag" if notes.tag else "grammar" if notes.grammar else _PLAIN_JSON if notes.masked else ""


def _known(server: Server, own: Delivery, notes: Notes, seconds: float) -> list[Syntax]:
    """The syntaxes that the server's own grammar shows, if it shows any."""
    tools = own.request.tools
    assert tools
    if notes.tag and (read := from_tag(notes.tag, strict=bool(tools.strict))):
        return [read]
    if grammar_in(notes) == _PLAIN_JSON:
        return [BARE_ARGUMENTS if tools.tool_choice == ToolChoice.NAMED else JSON_LIST, MISTRAL_LIST]
    if tools.tool_choice == ToolChoice.REQUIRED and tools.strict:
        return []
    # A strict, forced call's tag is the best witness of the parser's syntax.
    forced = dialect(server, own.request, ToolChoice.REQUIRED, True, own.lead, seconds)
    if isinstance(forced, Verdict) or forced.grammar == _PLAIN_JSON or forced.guessed or not forced.syntax:
        return []
    return [replace(forced.syntax, free=not tools.strict)]


def _learn(
    server: Server, request: Request, choice: ToolChoice, strict: bool, lead: str, seconds: float
) -> Dialect | Verdict:
    own, free = Delivery(_offering(request, choice, strict), lead=lead), _free(request, lead)
    (seen,) = write_together(server, own, [own.call(PROSE)], seconds)
    if seen.failure:
        return blame(server, request, seen.failure, lead, seconds)
    grammar = grammar_in(seen.notes)
    if not grammar and choice not in _FREE:
        return Dialect(grammar, None, False)
    known = _known(server, own, seen.notes, seconds)
    guesses = [*from_example(server.parsers.templated), *_SHORTEST_FIRST]
    read = _first_read(server, free if choice == ToolChoice.NONE else own, known or guesses, seconds)
    if not read and grammar and choice != ToolChoice.NONE:
        # A parser that reads a call with no constraint must read one that its grammar lets through, too.
        works = _first_read(server, free, guesses if grammar == _PLAIN_JSON or not known else known, seconds)
        read = works and _first_read(server, own, known or [works], seconds, or_lost=True)
    return Dialect(grammar, read or next(iter(known), None), read is not None, not known)


def dialect(
    server: Server, request: Request, choice: ToolChoice, strict: bool, lead: str, seconds: float
) -> Dialect | Verdict:
    """How to write calls for a request with that ``tool_choice``, or how the server failed such a request."""
    key = repr((request.route, request.body.get("chat_template_kwargs"), request.is_single_call, choice, strict, lead))
    if key not in server.learnt:
        server.learnt[key] = _learn(server, request, choice, strict, lead, seconds)
    found: Dialect | Verdict = server.learnt[key]
    if isinstance(found, Verdict):
        del server.learnt[key]
    elif found.guessed and found.syntax and request.body.get("stream"):  # a parser may be less lenient in a stream
        streamed = Delivery(_free(request, lead).request.setting(stream=True), lead=lead)
        return replace(found, proven=_first_read(server, streamed, [found.syntax], seconds) is not None)
    return found
