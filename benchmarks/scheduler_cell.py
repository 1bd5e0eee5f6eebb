"""The part of `benchmarks.scheduler` that runs beside vLLM, with the stand-in as its worker."""

from __future__ import annotations

import importlib
import json
import math
import multiprocessing
import time
from collections.abc import Callable
from statistics import median
from typing import Any

from probes.exchange import Exchange

_SECONDS, _STEPS = range(2)
_spent = multiprocessing.RawArray("d", 2)
"""The CPU seconds on masks in the steps that held every request, and their number. The engine's process adds to it."""


def _time_masks(requests: int) -> None:
    manager = importlib.import_module("vllm.v1.structured_output").StructuredOutputManager
    fill, accept, is_full = manager.grammar_bitmask, manager.accept_tokens, False

    def timed(method: Any, *arguments: Any) -> Any:
        start, result = time.thread_time(), method(*arguments)
        _spent[_SECONDS] += (time.thread_time() - start) * is_full
        return result

    def grammar_bitmask(self: Any, every: Any, scheduled: list[str], drafts: Any) -> Any:
        nonlocal is_full
        is_full = len(scheduled) == requests
        _spent[_STEPS] += is_full
        return timed(fill, self, every, scheduled, drafts)

    manager.grammar_bitmask, manager.accept_tokens = grammar_bitmask, lambda *arguments: timed(accept, *arguments)


def _tag(tools: list[Any]) -> str:
    """What the hermes parser gives for `tool_choice: required`."""
    request = importlib.import_module("vllm.entrypoints.openai.chat_completion.protocol").ChatCompletionRequest(
        messages=[], tools=tools, tool_choice="required"
    )
    registry = importlib.import_module("vllm.tool_parsers.structural_tag_registry")
    return json.dumps(registry.get_model_structural_tag("hermes", request.tools, "required", False).model_dump())


def _serve(engine: Any, tool_sets: list[Any], tighten: Callable[[str, list[Any]], dict[str, str]]) -> dict[str, float]:
    """Submit every request at once, and step until each has written its calls."""
    params, exchange = importlib.import_module("vllm.sampling_params"), Exchange()
    wanted = {exchange.place({"mode": "steer", "text": each["call"]}): each for each in tool_sets}
    tags = {name: _tag(each["tools"]) for name, each in wanted.items()}
    first: dict[str, float] = {}
    _spent[:] = [0, 0]
    start = time.perf_counter()

    def read() -> None:
        for result in engine.step():
            first.setdefault(result.request_id, 1000 * (time.perf_counter() - start))
            if result.finished and result.outputs[0].text != wanted[result.request_id]["call"]:
                raise RuntimeError(f"a valid call was not written: {result.outputs[0].text!r}")

    for name, each in wanted.items():
        outputs = params.StructuredOutputsParams(**tighten(tags[name], each["tools"]))
        sampling = params.SamplingParams(temperature=0, max_tokens=1000, structured_outputs=outputs)
        engine.add_request(name, exchange.prompt(name), sampling)
        while not engine.engine_core.outputs_queue.empty():  # as a server does between two requests
            read()
    while engine.has_unfinished_requests():
        read()
    return {
        "full_steps": _spent[_STEPS],
        "mask_ms_a_step": 1000 * _spent[_SECONDS] / (_spent[_STEPS] or math.nan),
        "first_token_ms_median": median(first.values()),
        "first_token_ms_last": max(first.values()),
    }


def measure(backend: str, given: Any, model: str, arguments: dict[str, Any]) -> dict[str, list[float]]:
    """Each figure's value in each round. `guiderail-tag` gets the parser's tag, as under `--no-read-calls`."""
    from guiderail import Constraint, Guide, GuidedLLM
    from guiderail.calls import families, offer
    from guiderail.serving import fields
    from guiderail.serving.backend import tool_tags, vocabularies

    def constraint(tag: str, tools: list[Any]) -> Constraint:
        strict = {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}
        if backend == "guiderail-tag":
            return Constraint.structural_tag(tool_tags.stricter_tag(tag, strict, ()))
        own = tuple(offer.Tool(name, json.dumps(schema), True) for name, schema in strict.items())
        return Constraint("calls", offer.Offer(families.BY_PARSER["hermes"], own, is_forced=True).as_text())

    def tighten(tag: str, tools: list[Any]) -> dict[str, str]:
        if backend == "xgrammar":
            return {"structural_tag": tag}
        return {"grammar": fields.CARRIER + fields.encode(constraint(tag, tools))}

    _time_masks(len(given["rounds"][0]))
    if backend != "xgrammar":
        llm = GuidedLLM(model, **arguments).llm
    else:
        llm = importlib.import_module("vllm").LLM(model, **arguments)
    _serve(llm.llm_engine, given["warm_up"], tighten)
    rounds = [_serve(llm.llm_engine, each, tighten) for each in given["rounds"]]
    figures = {name: [each[name] for each in rounds] for name in rounds[0]}
    large = [_serve(llm.llm_engine, [each], tighten)["first_token_ms_last"] for each in given["large"]]
    figures["100_tools_first_token_ms"] = large
    if backend != "xgrammar":
        figures["100_tools_compile_ms"] = []
        for each in given["large"]:
            own = constraint(_tag(each["tools"]), each["tools"])
            vocabulary, start = vocabularies.vocabulary_of(llm.get_tokenizer(), own.kind), time.perf_counter()
            Guide(own, vocabulary).matcher().fill_mask(vocabulary.new_mask())
            figures["100_tools_compile_ms"].append(1000 * (time.perf_counter() - start))
    return figures
