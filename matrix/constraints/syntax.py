"""How a model family writes a tool call, and reading that out of a structural tag or a chat template."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from .answer import ToolCall
from .spelling import SPACED, Raw, Style

NAME = "gcx_tool"
"""The tool whose call stands for all."""
_CALL, _ARGUMENTS, _END, _TAIL = "\x01\x02\x03\x04"
_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}
_LISTS = ("triggered_tags", "token_triggered_tags", "tags_with_separator")


@dataclass(frozen=True)
class Call:
    """A call to write. ``keyword`` and ``pointer`` say what its arguments break or, if they are valid, probe."""

    name: str
    value: Any
    keyword: str | None = None
    pointer: str | None = None

    @property
    def meant(self) -> ToolCall:
        """What the client should receive."""
        return ToolCall(self.name, SPACED.spell(self.value))


PLAIN_CALL = Call(NAME, {"city": "Paris", "days": 2})
_PLAIN_PARAMETERS = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"type": "integer"}},
    "required": ["city", "days"],
    "additionalProperties": False,
}
PLAIN_FUNCTION: dict[str, Any] = {"name": NAME, "parameters": _PLAIN_PARAMETERS, "strict": True}
Notation = Callable[[Any, Style], str]


def _bare(value: Any, style: Style) -> str:
    return value if isinstance(value, str) else style.spell(value)


def _each(parameter: str) -> Notation:
    """A notation that writes one parameter after another, strings as they are and other values as JSON."""

    def spell(value: Any, style: Style) -> str:
        pairs = sorted(value.items()) if style.sort else value.items()
        kinds = {key: _TYPES.get(type(inner), "null") for key, inner in pairs}
        return "".join(
            parameter.format(key=key, value=_bare(inner, style), type=kinds[key], string=json.dumps(type(inner) is str))
            for key, inner in pairs
        )

    return spell


def _gemma(value: Any, style: Style) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_gemma(inner, style)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(_gemma(inner, style) for inner in value) + "]"
    return f'<|"|>{value}<|"|>' if type(value) is str else style.spell(value)


NOTATIONS: dict[str, tuple[Notation, ...]] = {
    "json": (lambda value, style: style.spell(value),),
    "qwen_xml": (_each("<parameter={key}>\n{value}\n</parameter>\n"), _each("<parameter={key}>{value}</parameter>")),
    "minimax_xml": (_each('<parameter name="{key}">{value}</parameter>\n'),),
    "deepseek_xml": (_each('<｜DSML｜parameter name="{key}" string="{string}">{value}</｜DSML｜parameter>\n'),),
    "deepseek_v4_1_xml": (_each('<｜DSML｜ parameter name="{key}" string="{string}">{value}</｜DSML｜ parameter>\n'),),
    "glm_xml": (_each("<arg_key>{key}</arg_key><arg_value>{value}</arg_value>"),),
    "kimi_k3_xml": (_each('<|open|>argument key="{key}" type="{type}"<|sep|>{value}<|close|>argument<|sep|>'),),
    "gemma": (_gemma,),
    "python": (lambda value, _: ", ".join(f"{key}={inner!r}" for key, inner in value.items()),),
}
"""The ways to write arguments, by xgrammar's name for each, with their layouts. Many parsers share one."""


@dataclass(frozen=True)
class Syntax:
    """``head``, each one's ``opening``, arguments and ``closing`` with a ``separator`` between, and ``tail``."""

    opening: str
    closing: str
    notation: str = "json"
    head: str = ""
    separator: str = ""
    tail: str = ""
    several: bool = False
    """It is known to take more than one call."""
    free: bool = False
    """The grammar that it was read from promises nothing of the arguments."""
    layout: int = 0
    """The first of the notation's layouts that the parser reads."""
    is_json: bool = False
    """The whole is one JSON value, which the server reads with no parser."""

    @property
    def markers(self) -> list[str]:
        """The tags around a call, which a parser may take for its own even inside a string."""
        found = re.findall(r"<[^<>\n]{2,40}>|\[[A-Z_/]+\]", self.closing + self.tail + self.head + self.opening)
        return [marker for marker in dict.fromkeys(found) if NAME not in marker]

    def can_spell(self, value: Any) -> bool:
        """Outside JSON, arguments are an object, and white space at a string's edges is only layout."""
        if self.notation == "json" or not isinstance(value, dict):
            return self.notation == "json"
        return not any(isinstance(it, Raw) or (isinstance(it, str) and it != it.strip()) for it in value.values())

    def spellings(self, calls: Sequence[Call], style: Style) -> list[str]:
        """The calls in each layout of the notation."""
        own = self
        if self.is_json and not style.gap:
            own = replace(self, opening=self.opening.replace(" ", ""), separator=",")
        return [
            own.head
            + own.separator.join(
                own.opening.replace(NAME, call.name) + spell(call.value, style) + own.closing.replace(NAME, call.name)
                for call in calls
            )
            + own.tail
            for spell in NOTATIONS[own.notation][own.layout :]
        ]


BARE_ARGUMENTS = Syntax("", "", is_json=True)
JSON_LIST = Syntax(
    f'{{"name": "{NAME}", "parameters": ', "}", head="[", separator=", ", tail="]", several=True, is_json=True
)
_OBJECT = f'{{"name": "{NAME}", "arguments": '
MISTRAL_LIST = replace(JSON_LIST, opening=_OBJECT)
COMMON = (
    Syntax(f"<tool_call>\n{_OBJECT}", "}\n</tool_call>", separator="\n"),
    Syntax(f"<tool_call>\n<function={NAME}>\n", "</function>\n</tool_call>", "qwen_xml", separator="\n"),
    Syntax(f"<tool_call>{NAME}\n", "</tool_call>", "glm_xml"),
    Syntax(f"[TOOL_CALLS]{NAME}[ARGS]", ""),
    Syntax(f"[TOOL_CALLS]{NAME}", ""),
    Syntax(_OBJECT, "}", head="[TOOL_CALLS] [", separator=", ", tail="]"),
    Syntax(_OBJECT, "}", head="<tool_calls>[", separator=", ", tail="]</tool_calls>"),
    Syntax(_OBJECT, "}", head="[", separator=", ", tail="]"),
    Syntax(JSON_LIST.opening, "}", separator="; "),
    Syntax(f"{NAME}(", ")", "python", head="[", separator=", ", tail="]"),
    Syntax(f"<|tool_call>call:{NAME}", "<tool_call|>", "gemma"),
    Syntax(
        f"<｜tool▁call▁begin｜>function<｜tool▁sep｜>{NAME}\n```json\n",
        "\n```<｜tool▁call▁end｜>",
        head="<｜tool▁calls▁begin｜>",
        separator="\n",
        tail="<｜tool▁calls▁end｜>",
    ),
)
"""What to try on a parser that has no structural tag. One counts only once the parser has read a call in it."""


def _notation_of(node: Any) -> str | None:
    """Some tags have a part for each parameter, in place of one schema. How that part begins shows the notation."""
    fixed = takewhile(lambda part: part["type"] == "const_string", node.get("elements", ()))
    begin = node.get("begin") or "".join(part["value"] for part in fixed)
    for name, (spell, *_) in NOTATIONS.items():
        for key, value in PLAIN_CALL.value.items():
            if isinstance(begin, str) and key in begin and spell({key: value}, SPACED).startswith(begin):
                return name
    return None


class _Unreadable(Exception):
    """A part of the tag for which no text is known."""


class _Reading:
    """The shortest text with a call that a tag allows, with control characters where the call's parts meet."""

    def __init__(self) -> None:
        self.arguments: dict[str, Any] = {}
        self.single = False

    def text(self, node: Any) -> str:
        if isinstance(node, str):
            return node
        if isinstance(node, list):
            return self.one_of(node)
        match node["type"]:
            case "const_string" | "token":
                return self.text(node.get("value", node.get("token")))
            case "json_schema":
                self.arguments = node
                return _ARGUMENTS
            case "any_text" | "any_tokens":
                return ""
            case "regex":
                return self.matching(node["pattern"])
            case "sequence" | "tag" if notation := _notation_of(node):
                self.arguments = {"style": notation, "json_schema": None}
                return _ARGUMENTS
            case "sequence":
                return "".join(map(self.text, node["elements"]))
            case "or":
                return self.one_of(node["elements"])
            case "tag":
                return "".join(self.text(node[part]) for part in ("begin", "content", "end"))
            case "optional" | "star" | "plus" | "repeat":
                needed = node["type"] == "plus" or bool(node.get("min"))
                return self.listed(self.text(node["content"]), needed, None if node["type"] == "optional" else "")
            case kind if kind in _LISTS:
                self.single |= bool(node.get("stop_after_first"))
                return self.listed(self.one_of(node["tags"]), node.get("at_least_one"), node.get("separator", ""))
        raise _Unreadable

    @staticmethod
    def matching(pattern: str) -> str:
        for text in ("", "0", "1", "\n", " ", "a"):
            if re.fullmatch(pattern, text):
                return text
        raise _Unreadable

    def one_of(self, nodes: Sequence[Any]) -> str:
        texts = []
        for node in nodes:
            try:
                texts.append(self.text(node))
            except _Unreadable:
                continue
            if NAME in texts[-1] and _ARGUMENTS in texts[-1]:
                return texts[-1]
        if not texts:
            raise _Unreadable
        return next((text for text in texts if _ARGUMENTS in text), texts[0])

    @staticmethod
    def listed(text: str, needed: bool, separator: str | None) -> str:
        if _ARGUMENTS not in text:
            return text if needed else ""
        is_call = separator is not None and NAME in text and _CALL not in text
        return f"{_CALL}{text}{_END}{separator}{_TAIL}" if is_call else text


def from_tag(tag: str, *, strict: bool = True) -> Syntax | None:
    """The syntax in a structural tag whose only tool is ``NAME``, unless it has a part that we cannot write."""
    reading = _Reading()
    try:
        text = re.sub(f"{_ARGUMENTS}+", _ARGUMENTS, reading.text(json.loads(tag)["format"]))
    except (_Unreadable, LookupError, TypeError, ValueError, re.error):
        return None
    several = _CALL in text and not reading.single
    text = text if _CALL in text else f"{_CALL}{text}{_END}{_TAIL}"
    parts, notation = re.split("[\x01-\x04]", text), reading.arguments.get("style", "json")
    if len(parts) != 5 or notation not in NOTATIONS:
        return None
    head, opening, closing, separator, tail = parts
    schema = reading.arguments["json_schema"]
    free = not strict if schema is None else schema in (True, {}, {"type": "object"})
    return Syntax(opening, closing, notation, head, separator, tail, several, free)
