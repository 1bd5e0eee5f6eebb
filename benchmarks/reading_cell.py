"""The part of `benchmarks.reading` that runs beside vLLM."""

from __future__ import annotations

import importlib
import json
import time
from typing import Any

_MARKERS = ["<tool_call>", "</tool_call>", "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>", "<|python_tag|>"]
_TOOL = {"name": "write", "parameters": {"type": "object", "properties": {"text": {"type": "string"}}}}
_MOST_FOR_VLLM = 50_000


def _milliseconds(kind: Any, tokenizer: Any, request: Any, text: str, call: str) -> float:
    """The least of three times to read a call a token at a time, through the class that the server uses."""
    pieces, times = [(tokenizer.decode([token]), [token]) for token in tokenizer.encode(call)], list[float]()
    while len(times) < 3 and sum(times) < 5:
        parser, parts, start = kind(tokenizer, request.tools), list[str](), time.process_time()
        for number, (piece, ids) in enumerate(pieces, 1):
            if delta := parser.parse_delta(piece, ids, request, [0], finished=number == len(pieces)):
                parts += (each.function.arguments or "" for each in delta.tool_calls)
        times.append(time.process_time() - start)
        if json.loads("".join(parts))["text"].strip() != text.strip():
            raise RuntimeError(f"{kind.tool_parser_cls.__name__} did not read the call")
    return round(1000 * min(times), 1)


def measure(subject: str, given: Any, model: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """For each parser, each reader's times by the argument's length."""
    from guiderail.calls.choosing import syntaxes_for
    from guiderail.calls.templates import Template
    from guiderail.serving.backend import call_parser, taking_over

    tokenizer = importlib.import_module("transformers").AutoTokenizer.from_pretrained(model)
    tokenizer.add_tokens(_MARKERS)
    manager, found = importlib.import_module("vllm.parser.parser_manager").ParserManager, {}
    request = taking_over.chat_request(messages=[], tools=[{"type": "function", "function": _TOOL}])
    for name, cases in given.items():
        theirs = manager.get_parser(tool_parser_name=name, enable_auto_tools=True)
        named = taking_over.named_parser(name, theirs.tool_parser_cls, tokenizer)
        syntaxes = syntaxes_for(Template(lambda *_: "", ()), named)
        own = type("Own", (call_parser.CallParser,), {"syntaxes_for": staticmethod(lambda _, own=syntaxes: own)})
        readers = {"guiderail": type("Ours", (theirs,), {"tool_parser_cls": own}), "vllm": theirs}
        found[name] = {
            reader: {
                len(text): _milliseconds(kind, tokenizer, request, text, call)
                for text, call in cases
                if kind is not theirs or len(text) <= _MOST_FOR_VLLM
            }
            for reader, kind in readers.items()
        }
    return found
