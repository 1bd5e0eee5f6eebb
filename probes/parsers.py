"""What a tool or reasoning parser looks for in a tokenizer, and a model whose tokenizer has it.

``python -m probes.parsers JSON``, with the arguments of ``main``, builds the parsers, either of which may be empty, on
a vocabulary that has every token that they ask for. With a folder, the model is written there with them.
"""

from __future__ import annotations

import importlib
import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import release
from .exchange import RESULT, Exchange
from .standin.tokenizing import tokenizer_of

_PAIRS = (
    ("reasoning_start_str", "reasoning_end_str"),
    ("start_token", "end_token"),
    ("think_start_token", "think_end_token"),
    ("think_start", "think_end"),
)
"""The attributes in which reasoning parsers have kept their markers."""
_USUAL_PAIR = ("<think>", "</think>")
_OTHER_PAIRS = (
    ("Here is my thought process:", "Here is my response:"),
    (" to=self<|message|>", "<|eom|><|start|>assistant to=user<|message|>"),
)
"""What to try on a parser that does not name its markers."""
_WITHHELD = ("[ARGS]",)
"""With this the Mistral parser expects what only Mistral's own tokenizer class makes vLLM constrain."""
_TEMPLATE = (
    "{% for message in messages %}{% if message.content is string %}{{ message.content }}{% else %}"
    "{% for part in message.content or [] %}{{ part.text }}{% endfor %}{% endif %}\n{% endfor %}"
    "{% if enable_thinking is false or thinking is false %}{{ CLOSED }}{% endif %}"
)


class _Obliging(dict):  # type: ignore[type-arg]
    """A vocabulary that gains each token which it is asked for."""

    def __missing__(self, token: str) -> int:
        return int(self.setdefault(token, len(self)))

    def __contains__(self, token: object) -> bool:
        return self.get(token) is not None

    def get(self, token: Any, default: Any = None) -> Any:
        gains = isinstance(token, str) and token.strip() and token not in _WITHHELD
        return self[token] if gains else super().get(token, default)


def _oblige(tokenizer: Any) -> _Obliging:
    vocabulary = _Obliging(tokenizer.get_vocab())

    def to_ids(_: object, tokens: Any) -> Any:
        return [vocabulary[token] for token in tokens] if isinstance(tokens, list) else vocabulary.get(tokens)

    members = {"get_vocab": lambda _: vocabulary, "vocab": vocabulary, "convert_tokens_to_ids": to_ids}
    tokenizer.__class__ = type(type(tokenizer).__name__, (type(tokenizer),), members)
    return vocabulary


def _built(kind: str, name: str, tokenizer: Any) -> Any:
    """The parser, or None. Whatever stops it here will stop the server too, where it is judged."""
    with suppress(Exception):
        manager = getattr(importlib.import_module(release.parser_package(kind)), f"{kind.title()}ParserManager")
        options = {"chat_template_kwargs": {"enable_thinking": True, "thinking": True}}
        parser = getattr(manager, f"get_{kind}_parser")(name)
        with suppress(TypeError):
            return parser(tokenizer, **options)
        return parser(tokenizer)


def _endings(parser: Any, start: str, end: str, markers: dict[str, int]) -> list[str]:
    """The ways to end reasoning. Some parsers hold the mask back until a further marker has opened the answer."""
    further = []
    with suppress(Exception):
        written = [markers[text] for text in (start, end) if text in markers]
        if not parser.is_reasoning_end(written):
            further = [end + text for text, token in markers.items() if parser.is_reasoning_end([*written, token])]
    return further or [end.rstrip(), end]  # the mask begins before any white space


def _thinking_pairs(parser: Any, markers: dict[str, int]) -> list[tuple[str, str]]:
    pairs = []
    for names in _PAIRS:
        with suppress(Exception):
            start, end = getattr(parser, names[0]) or "", getattr(parser, names[1])
            if isinstance(start, str) and isinstance(end, str):
                pairs += [(start, ending) for ending in _endings(parser, start, end, markers)]
    return list(dict.fromkeys([*pairs, _USUAL_PAIR, *(() if pairs else _OTHER_PAIRS)]))


def _write_model(source: Path, target: Path, markers: list[str], closed: str | None) -> None:
    """It has no weights, and its logits are wider than its vocabulary, as most real models' are.

    With ``closed``, its chat template is ours, which ends in that when thinking is off.
    """
    tokenizer, settings, config = (
        json.loads((source / f"{name}.json").read_bytes()) for name in ("tokenizer", "tokenizer_config", "config")
    )
    size = 1 + max([len(tokenizer["model"]["vocab"]) - 1, *(entry["id"] for entry in tokenizer["added_tokens"])])
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    tokenizer["added_tokens"] += [{"id": size + place, "content": text, **plain} for place, text in enumerate(markers)]
    settings.pop("added_tokens_decoder", None)
    if closed is None:
        for path in (*source.glob("chat_template.*"), *source.glob("generation_config.json")):
            shutil.copyfile(path, target / path.name)
    else:
        settings.update(chat_template=_TEMPLATE.replace("CLOSED", json.dumps(closed, ensure_ascii=False)))
    config["vocab_size"] = (size + len(markers)) // 64 * 64 + 128
    for name, value in (("tokenizer", tokenizer), ("tokenizer_config", settings), ("config", config)):
        (target / f"{name}.json").write_text(json.dumps(value))


def _tag(parser: Any, sample: dict[str, Any] | None) -> str | None:
    """The parser's structural tag for a forced call of a sample function, if it has one."""
    with suppress(Exception):
        protocol = importlib.import_module("vllm.entrypoints.openai.chat_completion.protocol")
        tools = [{"type": "function", "function": sample}]
        request = protocol.ChatCompletionRequest(messages=[], tools=tools, tool_choice="required")
        return json.dumps(parser.get_structural_tag(request).model_dump())
    return None


def main(
    model: str, tool: str, reasoning: str, folder: str, keep_template: bool, mode: str, trusting: bool, sample: Any
) -> None:
    """Leave what ``Parsers`` in ``matrix/agent/protocol.py`` describes."""
    tokenizer = tokenizer_of(model, mode, trusting)
    vocabulary = _oblige(tokenizer)
    known = len(vocabulary)
    caller = _built("tool", tool, tokenizer) if tool else None
    reasoner: Any = _built("reasoning", reasoning, tokenizer) if reasoning else None
    with suppress(Exception):
        reasoner.is_reasoning_end([0])  # some look their markers up only now
    pairs = _thinking_pairs(reasoner, dict(list(vocabulary.items())[known:])) if reasoning else []
    missing = list(vocabulary)[known:]
    can_write = folder and (missing or (pairs and not keep_template)) and Path(model, "tokenizer.json").exists()
    if can_write:
        closed = "\n".join(pairs[0]) if pairs else ""
        _write_model(Path(model), Path(folder), missing, None if keep_template else closed)
    result = {
        "missing": missing,
        "thinking": pairs,
        "model": folder if can_write else None,
        "tag": _tag(caller, sample) if sample else None,
    }
    (Exchange().folder / RESULT).write_text(json.dumps(result))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
