"""What a model writes, as its own chat template has it, or as its profile says where that is known to differ."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ..agent.server import Server
from ..constraints import Constraint, Kind, Request, Route, ToolChoice, Verdict
from ..constraints.spelling import SPACED, STYLES, UNMARKED, Raw, Style
from ..constraints.syntax import NAME, PLAIN_CALL, Call
from ..deployment.profiles import Writes, known
from ..util.json_data import items, members
from .leads import leads
from .rendering import (
    ANCHOR,
    Message,
    anchored,
    continuation,
    message,
    render,
    results,
    shared_start,
    until_stop,
    without_parts,
)
from .scripts import THOUGHT, Intent, Script, Source

_ANSWER = Intent(text="gcx_answer")
_PLAIN = Intent((PLAIN_CALL,))
_IDS, _NAMING_IDS = "abcdefgh{number}", "functions.{name}:{number}"
"""Mistral's templates take only the first. Kimi's write the id in place of the name, and so need the second."""
_READ_BY_TEMPLATES = ("chat_template", "chat_template_kwargs", "reasoning_effort", "documents")
_ONLY_ON_OTHER_ROUTES = ("reasoning", "thinking")
_USUAL_PAIR = ("<think>", "</think>")
_INDENTED = re.compile(r"(?<=>) *\n *(?=<)")
"""A line feed between two markers, with what a template's own indentation leaves around it."""
_MARKER = re.compile(r"<[^<>\n]{2,40}>|\[[A-Z_/]+\]")


def _has_raw(value: Any) -> bool:
    inner = value.values() if isinstance(value, dict) else items(value)
    return isinstance(value, Raw) or any(map(_has_raw, inner))


def _can_be_sent(call: Call) -> bool:
    return isinstance(call.value, dict) and not _has_raw(call.value)


def _respelt(body: str, calls: Sequence[Call], style: Style) -> str:
    """The body with its values in a style of JSON, whether it has them as JSON or as Python does."""
    values = [it for call in calls for it in (call.value, *(it for _, it in members(call.value)))]
    spelt = {it: it for it in values if isinstance(it, str) and it}  # what is inside a bare string stays
    for value in (it for it in values if not isinstance(it, str)):
        spelt |= dict.fromkeys((repr(value), SPACED.spell(value), json.dumps(value)), style.spell(value))
    among = "|".join(map(re.escape, sorted(spelt, key=len, reverse=True)))
    return re.sub(rf"(?<![\w.])(?:{among})(?![\w.])", lambda found: spelt[found[0]], body) if spelt else body


def _hinted(form: Sequence[str], calls: Sequence[Call]) -> str:
    head, each, separator, tail = form

    def spell(call: Call) -> str:
        keywords = ", ".join(f"{key}={value!r}" for key, value in call.value.items())
        parts = {"NAME": call.name, "KWARGS": keywords, "ARGS": call.meant.arguments}
        return re.sub("|".join(parts), lambda found: parts[found[0]], each)

    return head + separator.join(map(spell, calls)) + tail


@dataclass
class Template:
    """One server's chat template, at the end of one conversation. ``prompt`` is how the prompt ends there."""

    server: Server
    chat: Request
    prompt: str
    seconds: float
    hints: Writes

    @property
    def source(self) -> Source:
        """Where its calls come from."""
        return Source.HINT if self.hints.calls else Source.TEMPLATE

    @cached_property
    def _pairs(self) -> list[tuple[str, str]]:
        parsers = self.server.parsers.thinking if self.server.setup.reasoning_parser else ()
        return [(start.strip(), end.strip()) for start, end in (*parsers, _USUAL_PAIR)]

    @cached_property
    def _is_open(self) -> bool:
        """Whether the prompt has begun the reasoning."""
        return any(start and self.prompt.rstrip().endswith(start) for start, _ in self._pairs)

    @cached_property
    def thinks(self) -> bool:
        """Whether the model reasons before it answers this prompt."""
        if not self.server.setup.reasoning_parser:
            return self._is_open
        thinking, plain = self._histories([message(_ANSWER, it, _IDS) for it in (THOUGHT, "")])
        is_closed = self.prompt.rstrip().endswith(_USUAL_PAIR[1])
        if not is_closed and thinking.startswith(self.prompt) and THOUGHT in thinking:
            return True
        if is_closed or any(self.prompt.rstrip().endswith(end) for _, end in self._pairs):
            return False
        return self._is_open or thinking.startswith(self.prompt) or not plain.startswith(self.prompt)

    def _histories(self, said: Sequence[Message]) -> list[str]:
        """The conversation with each as its last turn. Where one may not be last, something follows it."""
        past = self.chat.body["messages"]
        last = [self.chat.setting(messages=[*past, it], add_generation_prompt=False) for it in said]
        found = render(self.server, last, self.seconds)
        refused = [place for place, it in enumerate(found) if isinstance(it, Verdict)]
        following = [results(said[place]) or [{"role": "user", "content": "Go on."}] for place in refused]
        longer = [
            self.chat.setting(messages=[*past, said[place], *more])
            for place, more in zip(refused, following, strict=True)
        ]
        for place, again in zip(refused, render(self.server, longer, self.seconds), strict=True):
            found[place] = again if isinstance(again, str) and until_stop(again, self.server.stops)[1] else ""
        return [it if isinstance(it, str) else "" for it in found]

    def _rendered(self, intents: Sequence[Intent], ids: str = _IDS) -> list[tuple[str, str]]:
        """What the template has for each turn, and the stop token after it."""
        thought = THOUGHT if self.thinks and not self.hints.reasoning else ""
        histories = self._histories([message(intent, thought, ids) for intent in intents])
        words = ([THOUGHT, *filter(None, [intent.text]), *(call.name for call in intent.calls)] for intent in intents)
        return [
            until_stop(continuation(self.prompt, history, own), self.server.stops) if history else ("", "")
            for history, own in zip(map(without_parts, histories, intents), words, strict=True)
        ]

    def _without_empty_thought(self, text: str) -> str:
        for start, end in self._pairs:
            if found := re.match(rf"\s*(?:{re.escape(start)})?\s*{re.escape(end)}\s*", text):
                return text[found.end() :]
        return text

    @cached_property
    def _plain_answer(self) -> tuple[str, str]:
        return self._rendered([_ANSWER])[0]

    @property
    def writes_reasoning(self) -> bool:
        """Whether the reasoning's markers are known from the template or the profile, and not from the parser."""
        return self.thinks and bool(self.hints.reasoning or THOUGHT in self._plain_answer[0])

    @cached_property
    def _reasoning(self) -> str:
        """The reasoning for a turn whose history has none."""
        if not self.thinks:
            return ""
        if self.hints.reasoning:
            lead = self.hints.reasoning.partition("ANSWER")[0].replace("THOUGHT", THOUGHT)
            return lead[lead.index(THOUGHT) :] if self._is_open else lead
        if self.writes_reasoning:
            return self._plain_answer[0].partition(_ANSWER.text)[0]
        read = list(filter(None, leads(self.server, self.chat, self.seconds) if self.server.parsers.thinking else ()))
        if self._is_open:
            return next((lead for lead in read if lead.startswith(THOUGHT)), THOUGHT + _USUAL_PAIR[1])
        return next(iter(read), "")

    def _reasoned(self, text: str) -> str:
        has_its_own = THOUGHT in text or not self._reasoning
        return text if has_its_own else self._reasoning + self._without_empty_thought(text)

    @cached_property
    def frame(self) -> tuple[str, str] | None:
        """What comes before and after the text of an answer, if the template writes answers."""
        lead, is_there, tail = self._reasoned(self._plain_answer[0]).partition(_ANSWER.text)
        closing = self.hints.reasoning.partition("ANSWER")[2] if self.hints.reasoning and self.thinks else ""
        return (lead, closing + tail) if is_there else None

    @cached_property
    def _plain_call(self) -> tuple[str, str]:
        """The format of ids that it needs, and a plain call with such an id."""
        ((text, _),) = self._rendered([_PLAIN])
        if NAME in text or _IDS.format(number=0) not in text:
            return _IDS, text
        return _NAMING_IDS, self._rendered([_PLAIN], _NAMING_IDS)[0][0]

    @property
    def ids(self) -> str:
        """The format of a call's id that it takes."""
        return self._plain_call[0]

    @property
    def writes_calls(self) -> bool:
        """Whether it is known how the model writes a call."""
        return bool(self.hints.calls) or any(word in self._plain_call[1] for word in (NAME, "Paris"))

    @cached_property
    def markers(self) -> list[str]:
        """The tags around a call, the closing ones first."""
        before, _, after = (self._plain.body if self._plain else "").partition(NAME)
        found = _MARKER.findall(after.rpartition("2")[2] + before)
        return [marker for marker in dict.fromkeys(found) if marker not in self.server.stops]

    def scripts(self, intents: Sequence[Intent]) -> list[Script | None]:
        """The script for each turn, or None for one that the template has no way to write."""
        asked = [it for it in intents if it.calls and not self.hints.calls and all(map(_can_be_sent, it.calls))]
        texts = dict(zip(map(id, asked), self._rendered(asked, self.ids) if asked else (), strict=True))
        return [self._of_history(it, *texts[id(it)]) if id(it) in texts else self._unrendered(it) for it in intents]

    @cached_property
    def _plain(self) -> Script | None:
        return self.scripts([_PLAIN])[0]

    def _unrendered(self, intent: Intent) -> Script | None:
        """Arguments that no history could hold take the place of a plain call's, if those are JSON."""
        if all(map(_can_be_sent, intent.calls)):
            return self._of_frame(intent)
        plain, (call, *more) = self._plain, intent.calls
        if more or not plain or PLAIN_CALL.meant.arguments not in plain.body:
            return None
        body = plain.body.replace(NAME, call.name).replace(PLAIN_CALL.meant.arguments, call.meant.arguments)
        return self._finished(Script(intent, plain.lead, body, plain.stop))

    def _of_frame(self, intent: Intent) -> Script | None:
        if not self.frame:
            return None
        (lead, tail), stop = self.frame, self._plain_answer[1]
        if not (intent.calls and self.hints.calls):
            return Script(intent, lead, intent.text + tail, stop)
        calls = _hinted(self.hints.calls, intent.calls)
        if intent.text and not calls.startswith("<"):  # with no marker, a call is the whole of a turn
            return None
        return self._finished(Script(intent, lead, f"{intent.text}\n{calls}" if intent.text else calls, stop))

    def _of_history(self, intent: Intent, text: str, stop: str) -> Script | None:
        names = [call.name for call in intent.calls]
        lacks_one = len(names) > 1 and any(text.count(name) < names.count(name) for name in names)
        if not text or lacks_one or intent.text not in text:
            return None
        text = self._reasoned(text)
        lead = shared_start(text, self.frame[0] if self.frame else "")
        if THOUGHT in text and THOUGHT not in lead:  # it keeps reasoning only beside calls
            closed = re.compile(re.escape(THOUGHT) + rf"\s*(?:{_MARKER.pattern})?").search(text)
            lead = text[: closed.end()] if closed else lead
        return self._finished(Script(intent, lead, text[len(lead) :], stop))

    def _finished(self, script: Script) -> Script | None:
        """No template puts text after a call. It can follow only a closing marker, and where text needs no frame."""
        if after := script.intent.after:
            if not script.body.rstrip().endswith(">") or not self.frame or self.frame[1].strip():
                return None
            script = replace(script, body=f"{script.body.rstrip()}\n{after}")
        styles = dict.fromkeys((SPACED, *STYLES, *UNMARKED))
        others = [_respelt(script.body, script.intent.calls, style) for style in styles]
        return replace(script, others=(*others, _INDENTED.sub("\n", others[0])))


def _as_read(server: Server, request: Request, route: Route) -> Request:
    """The part of a request that a template reads, with nothing that would need a grammar."""
    names = (*_READ_BY_TEMPLATES, *(() if route == Route.CHAT else _ONLY_ON_OTHER_ROUTES))
    read = Request(route, {name: it for name, it in request.body.items() if name in names})
    schemas = {name: {"type": "object"} if it.custom else it.definition for name, it in request.offer.tools.items()}
    choice = ToolChoice.AUTO if server.setup.auto_tools else ToolChoice.NONE
    return read.offering(Constraint(Kind.TOOLS, schemas, tool_choice=choice)) if schemas else read


def _find(server: Server, request: Request, seconds: float) -> Template | None:
    chat, profile = _as_read(server, request, Route.CHAT), known().profiles.get(server.setup.profile or "")
    own = anchored(items(request.body.get("messages"))) if request.route == Route.CHAT else None
    for messages in (*filter(None, [own]), [{"role": "user", "content": ANCHOR}]):
        asked = chat.setting(messages=messages)
        prompted = asked if request.route == Route.CHAT else _as_read(server, request, request.route).asking(ANCHOR)
        (prompt,) = render(server, [prompted], seconds)
        if isinstance(prompt, str):
            return Template(server, asked, prompt, seconds, profile.writes if profile else Writes())
    return None


def switches(request: Request) -> tuple[object, ...]:
    """What in a request may change its template, or what the parsers expect of the model."""
    return request.route, *map(request.body.get, (*_READ_BY_TEMPLATES, *_ONLY_ON_OTHER_ROUTES))


def template_for(server: Server, request: Request, seconds: float) -> Template | None:
    """The template as it stands at the end of a request's conversation, if the server renders one."""
    if request.route == Route.COMPLETIONS:
        return None
    key = repr(("template", switches(request), request.body.get("messages"), bool(request.offer.tools)))
    if key not in server.learnt:
        server.learnt[key] = _find(server, request, seconds)
    found: Template | None = server.learnt[key]
    return found
