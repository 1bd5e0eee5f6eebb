"""Finding the tool calls in a model's raw text, in whichever family's syntax, with no parser to ask.

A parser that loses a call cannot also be the witness that there was one. Only a tool's name in the place of a call
counts, so that prose which mentions a tool, a marker or an example is no call.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

_MARKER = r"(?:<[^<>\s/]{0,30}(?:tool|function|call|action|plugin|python_tag)[^<>\s]{0,30}>|\[TOOL_CALLS\]|functools)"
_BETWEEN = r"[\s\[]{0,40}"
_OPENS_ANSWER = rf"(?:\A|</[\w:]{{0,20}}think>|<\|end\|>)\s{{0,40}}(?:```\w{{0,12}})?{_BETWEEN}"
_ARGUMENTS = r'"(?:arguments|parameters)"\s*:'
_KEY = re.compile(r'<(?:parameter=|[^<>]{0,12}parameter name="|arg_key>)([^<>"]+)')


@dataclass(frozen=True)
class Spotted:
    """A call's tool, and the text from its start to the next call's."""

    name: str
    text: str

    @property
    def keys(self) -> list[str]:
        """The arguments that it passes in tags of their own."""
        return _KEY.findall(self.text)


def _starts(pattern: str, text: str) -> dict[int, tuple[int, str]]:
    """Where each match starts and which tool it names, by the place of that name."""
    return {it.start("name"): (it.start(), it["name"]) for it in re.finditer(pattern, text, re.IGNORECASE)}


def calls_in(text: str, tools: Collection[str]) -> list[Spotted]:
    """The calls of these tools that a text holds."""
    if not tools:
        return []
    name = rf"(?P<name>(?-i:{'|'.join(map(re.escape, sorted(tools, key=len, reverse=True)))}))(?![\w-])"
    named = rf'"name"\s*:\s*"{name}"'
    as_json = rf'\{{\s*(?:"(?:type|id)"\s*:\s*"[^"]*",\s*)?{named}'
    marked = (
        rf"{_MARKER}{_BETWEEN}{as_json}",
        rf"{_MARKER}\s*\{{\s*{_ARGUMENTS}(?:(?!{_MARKER})[\s\S])*?\}}\s*,\s*{named}",
        rf"{_MARKER}{_BETWEEN}(?:functions\.|call:)?{name}(?=[ \t]*(?:[\n<({{\[]|:\d))",
        rf'<(?:function=|[^<>/]{{0,12}}(?:invoke|function) name="){name}"?>',
        rf"to=functions\.{name}(?=[^<]{{0,20}}<\|)",
        rf"{_OPENS_ANSWER}{as_json}\s*,\s*{_ARGUMENTS}",
        rf"{_OPENS_ANSWER}(?<=\[){name}\((?:\w+=|\))",
    )
    found = {at: start for pattern in marked for at, start in _starts(pattern, text).items()}
    found = {at: (start, tool) for at, (start, tool) in found.items() if not _is_quoted(text, start)}
    for later in (rf"(?<=\}})\s*[,;]?\s*{as_json}\s*,\s*{_ARGUMENTS}", rf"(?<=\)),\s*{name}\((?:\w+=|\))"):
        found |= {at: it for at, it in _starts(later, text).items() if found and at > min(found) and at not in found}
    starts = sorted(found.values())
    ends = [start for start, _ in starts[1:]]
    return [Spotted(tool, text[start:end]) for (start, tool), end in zip(starts, [*ends, len(text)], strict=False)]


def _is_quoted(text: str, start: int) -> bool:
    """Whether it stands between backticks in a sentence."""
    return text[:start].rpartition("\n")[2].replace("```", "").count("`") % 2 == 1


def without_tags(text: str) -> str:
    """A text less all that may be a marker."""
    return re.sub(r"<[^<>\n]{1,40}>|\[[A-Z_/]+\]", "", text)
