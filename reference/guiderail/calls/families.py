"""What models are known to write beyond what their templates' histories show, by the name of vLLM's tool parser."""

from __future__ import annotations

from ..schema.parameters import NOTATIONS, Notation
from .syntax import KEYWORDS, Syntax

_OBJECT = Syntax('{"name": "{name}", "arguments":', "}")
_LIST = _OBJECT._replace(opening="[", separator=",", closing="]")
_PYTHON = Syntax("{name}", "", KEYWORDS, "[", ",", "]")


def _around(syntax: Syntax, before: str, after: str = "") -> Syntax:
    return syntax._replace(opening=before + syntax.opening, closing=syntax.closing + after)


_HERMES = Syntax("<tool_call>" + _OBJECT.head, "}</tool_call>")
_LLAMA = tuple(_around(_OBJECT._replace(separator=";"), before) for before in ("<|python_tag|>", ""))
_LLAMA_4 = (_around(_PYTHON, "<|python_start|>", "<|python_end|>"), _PYTHON)
_WITHOUT_ITS_TAG = Syntax("<function={name}>", "</function>", NOTATIONS["qwen_xml"], closing="</tool_call>")
_MISTRAL = (
    Syntax("[TOOL_CALLS]{name}[ARGS]"),
    Syntax("[TOOL_CALLS]{name}[CALL_ID]{id}[ARGS]"),
    _around(_LIST, "[TOOL_CALLS]"),
    _around(_OBJECT, "[TOOL_CALLS]"),
)

BY_PARSER: dict[str, tuple[Syntax, ...]] = {
    "granite": (_around(_LIST, "<|tool_call|>"), _around(_LIST, "<tool_call>"), _LIST),
    "granite4": (_HERMES,),
    "hermes": (_HERMES,),
    "llama3_json": _LLAMA,
    "llama4_json": _LLAMA,
    "llama4_pythonic": _LLAMA_4,
    "mistral": _MISTRAL,
    "phi4_mini_json": (_around(_LIST, "functools"),),
    "pythonic": _LLAMA_4,
    "xlam": (
        _around(_LIST, "<tool_call>", "</tool_call>"),
        _around(_LIST, "[TOOL_CALLS]"),
        _around(_LIST, "```json", "```"),
        _LIST,
    ),
}
BESIDE: dict[str, tuple[Syntax, ...]] = {
    "<tool_call><function={name}>": (_WITHOUT_ITS_TAG,),
    '{"name":"{name}","parameters":': _LLAMA,
    "[TOOL_CALLS]{name}[CALL_ID]{id}[ARGS]": _MISTRAL,
    "[{name}": _LLAMA_4,
}
"""The same, by how a template begins its calls, less white space."""

_KIMI_3 = Syntax(
    '<|open|>call tool="{name}" index="{id}"<|sep|>',
    "<|close|>call<|sep|>",
    NOTATIONS["kimi_k3_xml"],
    opening="<|open|>tools<|sep|>",
    closing="<|close|>tools<|sep|>",
    asides=("<|open|>response<|sep|>", "<|close|>response<|sep|>", "<|close|>message<|sep|>"),
)
_MUSE = Syntax(
    '<atem:invoke name="{name}">',
    "</atem:invoke>",
    Notation('<atem:parameter name="', '">', "</atem:parameter>"),
    opening="<atem:function_calls>",
    closing="</atem:function_calls>",
    asides=("<|start|>assistant", "to={name}<|message|>", "<|eom|>"),
    thought=("to=self<|message|>", "<|eom|>"),
)
_INKLING = Syntax(
    '<|content_invoke_tool_json|>{"name": "{name}", "args":',
    "}",
    asides=("<|message_model|>", "<|content_text|>", "<|end_message|>"),
    thought=("<|content_thinking|>", "<|end_message|>"),
    sorts_keys=True,
)
IN_MESSAGES: tuple[tuple[Syntax, ...], ...] = (
    (_KIMI_3,),
    (_MUSE,),
    (_INKLING._replace(head="{name}" + _INKLING.head), _INKLING),
)
"""The families whose turn is a series of messages. One is chosen if it reads what the template writes."""

DESCRIBED: dict[str, tuple[Syntax, ...]] = {
    "<tool_call></tool_call>": BY_PARSER["hermes"],
    "<|tool_call|>": BY_PARSER["granite"],
    "functools[": BY_PARSER["phi4_mini_json"],
}
"""For a template that writes no calls, or none with a marker, by what its prompt tells the model to write."""
