"""Probes that use ``vllm.LLM`` with no server. ``python -m probes.offline`` is the process that each one gets."""

from __future__ import annotations

import importlib
import json
import sys
from collections.abc import Mapping
from typing import Any

from . import blame, release
from .exchange import Exchange
from .jobs import describe_exit
from .verdict import HarnessFault, Verdict
from .workspace import Workspace

SECONDS = 600
_PATTERN, _VALID, _INVALID = "la[b-y]{2}", "lady", "lazy"
_ENGINES: list[Any] = []
BANNED: list[int] = []
"""The tokens that the user's processor masks: those with a z."""


def run(workspace: Workspace, setup: Mapping[str, Any], script: str) -> Verdict:
    """Run a script that is given ``MODEL`` and ``ENGINE_ARGUMENTS``. It may leave a ``VERDICT``."""
    launcher = workspace.stand_in()
    if not launcher.ready():
        return blame.start_failure(f"importing vLLM {launcher.failure}", launcher.log())
    arguments = {**release.stand_in_arguments(), **release.backend_arguments(setup["backend"])}
    job_arguments = [script, workspace.model, json.dumps(arguments)]
    job = launcher.start(__name__, job_arguments, release.engine_environment(setup["engine"]))
    try:
        status, log = job.wait(SECONDS), job.log()
        if fault := job.exchange.fault():
            raise HarnessFault(f"the stand-in failed: {fault.strip().splitlines()[-1]}")
        if status == 0:
            return Verdict(**json.loads((job.exchange.folder / "verdict").read_text()))
        if status is None:
            return Verdict("timeout", f"no result in {SECONDS} s", log=log)
        verdict = blame.start_failure(f"the script {describe_exit(status)}", log)
        if verdict.outcome == "broken":
            verdict.outcome = "crash" if status < 0 else "error"
        return verdict
    finally:
        job.close()


def probe(workspace: Workspace, setup: Mapping[str, Any], name: str) -> Verdict:
    """Run ``guided_generate`` or ``own_processor``."""
    return run(workspace, setup, f"from {__name__} import {name}\nVERDICT = {name}(MODEL, ENGINE_ARGUMENTS)")


def _engine(model: str, **arguments: object) -> Any:
    """An ``LLM`` that lives until the process is killed: some releases can hang while shutting one down."""
    _ENGINES.append(importlib.import_module("vllm").LLM(model=model, **arguments))
    return _ENGINES[-1]


def _writes(llm: Any, text: str, params: Mapping[str, Any], **options: object) -> bool:
    exchange = Exchange()
    name = exchange.place({"mode": "steer", "text": text})
    sampling = importlib.import_module("vllm").SamplingParams(temperature=0, max_tokens=12, **params)
    output = llm.generate([exchange.prompt(name)], sampling, use_tqdm=False, **options)[0].outputs[0]
    return bool(output.text == text and output.finish_reason == "stop")


def _compare(through: Mapping[str, bool], interface: str) -> Verdict:
    data = {"field": interface}
    if through[_INVALID]:
        return Verdict("ignored", f"{_INVALID!r} got through", {**data, "counterexample": _INVALID})
    if not through[_VALID]:
        return Verdict("too-strict", f"{_VALID!r} is blocked", {**data, "counterexample": _VALID})
    return Verdict("pass", f"through {interface}", data)


def guided_generate(model: str, arguments: dict[str, Any]) -> Verdict:
    """``LLM.generate`` with a regex, through the release's own interface."""
    vllm = importlib.import_module("vllm")
    classes = {"structured_outputs": "StructuredOutputsParams", "guided_decoding": "GuidedDecodingParams"}
    field = next((field for field, name in classes.items() if hasattr(vllm.sampling_params, name)), None)
    if field is None and "guided_options_request" not in release.source("entrypoints/llm.py"):
        return Verdict("absent", "LLM.generate takes no constraint in this release")
    llm = _engine(model, **arguments)
    if not _writes(llm, _INVALID, {}):
        return Verdict("harness-error", "the stand-in could not write with no constraint")

    def through(text: str) -> bool:
        if field is None:
            return _writes(llm, text, {}, guided_options_request={"guided_regex": _PATTERN})
        return _writes(llm, text, {field: getattr(vllm.sampling_params, classes[field])(regex=_PATTERN)})

    return _compare({text: through(text) for text in (_VALID, _INVALID)}, field or "guided_options_request")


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


def own_processor(model: str, arguments: dict[str, Any]) -> Verdict:
    """A logits processor of the user's own, through whichever interface the engine has."""
    from .standin import vocabulary

    BANNED[:] = [token for token, text in vocabulary.load(model).texts.items() if b"z" in text]
    v1 = "V1" in release.engines() and getattr(importlib.import_module("vllm.envs"), "VLLM_USE_V1", True)
    if v1 and (release.has_slot_processors() or release.has_batch_processors()):
        globals()["Ban"] = _processor_class()
        llm, params = _engine(model, logits_processors=[f"{__name__}:Ban"], **arguments), {}
        interface = "a slot processor" if release.has_slot_processors() else "a batch processor"
    else:
        llm, params = _engine(model, **arguments), {"logits_processors": [ban]}
        interface = "SamplingParams.logits_processors"
    try:
        return _compare({text: _writes(llm, text, params) for text in (_VALID, _INVALID)}, interface)
    except ValueError as error:
        return Verdict("refused", str(error), {"field": interface})


def _main(script: str, model: str, arguments: str) -> None:
    names: dict[str, Any] = {"__name__": "script", "MODEL": model, "ENGINE_ARGUMENTS": json.loads(arguments)}
    exec(compile(script, "<script>", "exec"), names)
    (Exchange().folder / "verdict").write_text(json.dumps(vars(names.get("VERDICT", Verdict("pass")))))


if __name__ == "__main__":
    _main(*sys.argv[1:])
