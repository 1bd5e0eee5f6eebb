"""Finding out what grammar a running server gives a request for tools, and how its calls are to be written."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count, product

from ..agent.protocol import Notes
from ..agent.server import Server
from ..constraints import Constraint, Kind, Request, ToolChoice, Verdict, rule
from ..constraints.spelling import SPACED, STYLES, UNMARKED
from ..constraints.syntax import (
    BARE_ARGUMENTS,
    COMMON,
    JSON_LIST,
    MISTRAL_LIST,
    NAME,
    PLAIN_CALL,
    PLAIN_FUNCTION,
    Syntax,
    from_tag,
)
from ..outcomes import Outcome
from .scripts import PROSE, Intent, Script, Source, Voice
from .template import switches, template_for
from .writing import Delivery, Output, in_pieces, write_together

PLAIN_JSON = "plain JSON"
_FREE = (ToolChoice.AUTO, ToolChoice.NONE)
_SHORTEST_FIRST = sorted(COMMON, key=lambda syntax: len(syntax.spellings([PLAIN_CALL], SPACED)[0]))
"""A parser that finds its call inside any text would read a longer syntax too, which is not its own."""
_SEPARATORS = ("\n", "; ", ", ")
_OWN = "the server's own"


def _numbered(calls: str) -> str:
    """Where the model writes each call's id, it counts them."""
    numbers = count()
    return re.sub(r"(functions\.[\w.-]+:)0", lambda found: f"{found[1]}{next(numbers)}", calls)


@dataclass(frozen=True)
class Spelt:
    """Calls in a syntax that no template gave, after a ``lead``."""

    syntax: Syntax
    source: Source
    lead: str

    @property
    def markers(self) -> list[str]:
        """The tags around a call."""
        return self.syntax.markers

    def scripts(self, intents: Sequence[Intent]) -> list[Script | None]:
        """The script for each turn that is only calls which the syntax can hold."""
        return list(map(self._script, intents))

    def _script(self, intent: Intent) -> Script | None:
        syntax, calls = self.syntax, intent.calls
        if intent.text or intent.after or not all(syntax.can_spell(call.value) for call in calls):
            return None
        if len(calls) > 1 and not syntax.several:
            return None
        ways = product(dict.fromkeys((SPACED, *STYLES, *UNMARKED)), (0, -1))
        body, *others = (_numbered(syntax.spellings(calls, style)[layout]) for style, layout in ways)
        return Script(intent, self.lead, body, others=tuple(others))


@dataclass(frozen=True)
class Dialect:
    """What a server does with one kind of request for tools."""

    grammar: str
    """``structural tag``, ``the server's own``, ``plain JSON``, or empty if nothing constrains the output."""
    syntax: Syntax | None
    """What the grammar shows, or else what the parser was seen to read."""
    proven: bool
    """Whether the calls are the model's own, or a plain one came back whole. If not, we may have the syntax wrong."""
    guessed: bool = False
    free: bool = False
    """The grammar promises nothing of the arguments."""
    voice: Voice | None = None


def _offering(request: Request, choice: ToolChoice, strict: bool) -> Request:
    tools = Constraint(
        Kind.TOOLS, {NAME: PLAIN_FUNCTION["parameters"]}, tool_choice=choice, strict=(NAME,) if strict else ()
    )
    return request.unconstrained().without("stream", "stream_options").offering(tools)


def _free(request: Request, lead: str) -> Delivery:
    return Delivery(_offering(request.without("parallel_tool_calls"), ToolChoice.AUTO, False), lead=lead)


def _came_back(request: Request, output: Output, times: int = 1) -> bool:
    carrying, written = replace(request, carried=request.tools), [PLAIN_CALL.meant] * times
    return output.notes.completed and rule(carrying, output.answers[0], steered=True, written=written).passed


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


def _separated(server: Server, free: Delivery, syntax: Syntax, seconds: float) -> Syntax:
    """A forced call's grammar does not show what a free model puts between calls. Any that the parser reads will do."""
    among = [replace(syntax, separator=it) for it in dict.fromkeys((syntax.separator, *_SEPARATORS))]
    for delivery in (free, replace(free, request=in_pieces(free.request, 1))):
        orders = [delivery.call(_numbered(it.spellings([PLAIN_CALL] * 2, SPACED)[0])) for it in among]
        outputs = write_together(server, delivery, orders, seconds)
        among = [it for it, output in zip(among, outputs, strict=True) if _came_back(delivery.request, output, 2)]
    return next(iter(among), syntax)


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
    return "structural tag" if notes.tag else _OWN if notes.grammar else PLAIN_JSON if notes.masked else ""


def _known(server: Server, own: Delivery, notes: Notes, seconds: float) -> list[Syntax]:
    """The syntaxes that the server's own grammar shows, if it shows any."""
    tools = own.request.tools
    assert tools
    if notes.tag and (read := from_tag(notes.tag, strict=bool(tools.strict))):
        return [read]
    if grammar_in(notes) == PLAIN_JSON:
        return [BARE_ARGUMENTS if tools.tool_choice == ToolChoice.NAMED else JSON_LIST, MISTRAL_LIST]
    if notes.grammar and server.parsers.tag and (read := from_tag(server.parsers.tag)):  # guiderail takes it too
        return [replace(read, free=not tools.strict)]
    if tools.tool_choice == ToolChoice.REQUIRED and tools.strict:
        return []
    # A strict, forced call's tag is the best witness of the parser's syntax.
    forced = dialect(server, own.request, ToolChoice.REQUIRED, True, own.lead, seconds)
    if isinstance(forced, Verdict) or forced.grammar == PLAIN_JSON or forced.guessed or not forced.syntax:
        return []
    return [replace(forced.syntax, free=not tools.strict)]


def _learn(
    server: Server, request: Request, choice: ToolChoice, strict: bool, lead: str, seconds: float, is_templated: bool
) -> Dialect | Verdict:
    own, free = Delivery(_offering(request, choice, strict), lead=lead), _free(request, lead)
    (seen,) = write_together(server, own, [own.call(PROSE)], seconds)
    if seen.failure:
        return blame(server, request, seen.failure, lead, seconds)
    grammar = grammar_in(seen.notes)
    if is_templated and grammar != PLAIN_JSON:
        shown = from_tag(seen.notes.tag, strict=strict) if seen.notes.tag else None
        return Dialect(grammar, None, True, free=shown.free if shown else not strict)
    if not grammar and choice not in _FREE:
        return Dialect(grammar, None, False)
    known = _known(server, own, seen.notes, seconds)
    read = _first_read(server, free if choice == ToolChoice.NONE else own, known or _SHORTEST_FIRST, seconds)
    if not read and grammar and choice != ToolChoice.NONE:
        # A parser that reads a call with no constraint must read one that its grammar lets through, too.
        among = _SHORTEST_FIRST if grammar == PLAIN_JSON or not known else known
        works = known[0] if is_templated else _first_read(server, free, among, seconds)
        read = works and _first_read(server, own, known or [works], seconds, or_lost=True)
    if read and read.several and not grammar:
        read = _separated(server, free, read, seconds)
    syntax = read or next(iter(known), None)
    return Dialect(
        grammar, syntax, read is not None, not known, bool(syntax and syntax.free) or (grammar == _OWN and not strict)
    )


def dialect(
    server: Server, request: Request, choice: ToolChoice, strict: bool, lead: str, seconds: float
) -> Dialect | Verdict:
    """How to write calls for a request with that ``tool_choice``, or how the server failed such a request."""
    template = template_for(server, request if request.tools else _offering(request, choice, strict), seconds)
    template = template if template and template.writes_calls else None
    key = repr((switches(request), request.is_single_call, bool(template), choice, strict, lead))
    if key not in server.learnt:
        server.learnt[key] = _learn(server, request, choice, strict, lead, seconds, bool(template))
    found: Dialect | Verdict = server.learnt[key]
    if isinstance(found, Verdict):
        del server.learnt[key]
        return found
    if not found.syntax:
        return replace(found, voice=template if found.proven else None)
    source = Source.PLAIN_JSON if found.syntax.is_json else Source.GUESS if found.guessed else Source.GRAMMAR
    found = replace(found, voice=Spelt(found.syntax, source, lead))
    if found.guessed and found.syntax and request.body.get("stream"):  # a parser may be less lenient in a stream
        streamed = Delivery(_free(request, lead).request.setting(stream=True), lead=lead)
        return replace(found, proven=_first_read(server, streamed, [found.syntax], seconds) is not None)
    return found
