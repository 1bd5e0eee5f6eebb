"""Using ``vllm.LLM`` with no server. ``python -m probes.offline`` is the process that each script gets.

A script is given ``MODEL`` and ``ENGINE_ARGUMENTS``, and may leave a ``RESULT``.
"""

from __future__ import annotations

import importlib
import json
import sys
from collections.abc import Mapping
from typing import Any

from . import release
from .exchange import RESULT, Exchange

Json = dict[str, Any]
_ENGINES: list[Any] = []
BANNED: list[int] = []
"""The tokens that the user's processor masks."""


def _engine(model: str, **arguments: object) -> Any:
    """An ``LLM`` that lives until the process is killed: some releases can hang while shutting one down."""
    _ENGINES.append(importlib.import_module("vllm").LLM(model=model, **arguments))
    return _ENGINES[-1]


def _steered(llm: Any, text: str, params: Mapping[str, Any], **options: object) -> Json:
    """What comes out when the stand-in is told to write a text, as a completion's choice."""
    exchange = Exchange()
    name = exchange.place({"mode": "steer", "text": text})
    sampling = importlib.import_module("vllm").SamplingParams(temperature=0, max_tokens=12, **params)
    output = llm.generate([exchange.prompt(name)], sampling, use_tqdm=False, **options)[0].outputs[0]
    return {"text": output.text, "finish_reason": output.finish_reason}


def guided_generate(model: str, arguments: Json, pattern: str, texts: list[str]) -> Json:
    """``LLM.generate`` with a regex, through the release's own interface, if it has one."""
    vllm = importlib.import_module("vllm")
    classes = {"structured_outputs": "StructuredOutputsParams", "guided_decoding": "GuidedDecodingParams"}
    field = next((field for field, name in classes.items() if hasattr(vllm.sampling_params, name)), None)
    if field is None and "guided_options_request" not in release.source("entrypoints/llm.py"):
        return {}
    llm = _engine(model, **arguments)

    def guided(text: str) -> Json:
        if field is None:
            return _steered(llm, text, {}, guided_options_request={"guided_regex": pattern})
        return _steered(llm, text, {field: getattr(vllm.sampling_params, classes[field])(regex=pattern)})

    free = [_steered(llm, text, {}) for text in texts]
    return {"interface": field or "guided_options_request", "free": free, "guided": list(map(guided, texts))}


def ban(tokens: list[int], logits: Any) -> Any:
    """A user's per-request processor."""
    logits[..., BANNED] = float("-inf")
    return logits


def _processor_class() -> type:
    """The same processor in V1's style: slots where the release has them, else the batch."""
    package = "v1.worker.gpu.sample" if release.has_slot_processors() else "v1.sample"
    methods = {
        "__init__": lambda *_: None,
        "__module__": __name__,
        "apply": lambda self, logits, *_: ban([], logits),
        "is_argmax_invariant": lambda self: False,
        "update_state": lambda self, update: None,
    }
    return type("Ban", (importlib.import_module(f"vllm.{package}.logits_processor").LogitsProcessor,), methods)


def own_processor(model: str, arguments: Json, banned: str, texts: list[str]) -> Json:
    """A user's logits processor that bans a letter, through whichever interface the engine has."""
    from .standin import tokenizing

    BANNED[:] = [token for token, text in tokenizing.load(model).texts.items() if banned.encode() in text]
    v1 = "V1" in release.engines() and getattr(importlib.import_module("vllm.envs"), "VLLM_USE_V1", True)
    if v1 and (release.has_slot_processors() or release.has_batch_processors()):
        globals()["Ban"] = _processor_class()
        llm, params = _engine(model, logits_processors=[f"{__name__}:Ban"], **arguments), {}
        interface = "a slot processor" if release.has_slot_processors() else "a batch processor"
    else:
        llm, params = _engine(model, **arguments), {"logits_processors": [ban]}
        interface = "SamplingParams.logits_processors"
    try:
        return {"interface": interface, "guided": [_steered(llm, text, params) for text in texts]}
    except ValueError as error:
        return {"interface": interface, "refusal": str(error)}


def _main(script: str, model: str, arguments: str) -> None:
    names: dict[str, Any] = {"__name__": "script", "MODEL": model, "ENGINE_ARGUMENTS": json.loads(arguments)}
    exec(compile(script, "<script>", "exec"), names)
    (Exchange().folder / RESULT).write_text(json.dumps(names.get("RESULT")))


if __name__ == "__main__":
    _main(*sys.argv[1:])
