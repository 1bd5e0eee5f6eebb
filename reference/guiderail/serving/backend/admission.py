"""The backend's part in the API process: deciding which requests are guiderail's. Every route comes through here."""

from __future__ import annotations

import asyncio
import functools
import importlib
import json
from contextlib import suppress
from copy import copy
from typing import Any

from ...constraint import TAG_KINDS, Constraint
from ...limits import ConstraintError
from .. import fields, guides, release, sampling
from ..fields import ARGUMENT, decode
from ..parcel import current_parcel
from ..settings import Settings
from .vocabularies import vocabulary_of

NAME = "guiderail"
OWN_TAG = "guiderail"
"""The key under which a parser's structural tag holds our stricter one. vLLM's own backends read the outer one."""


def constraint_in(outputs: Any, config: Any) -> Constraint:
    """Return the constraint of vLLM's `StructuredOutputsParams`, under the server's structured-output settings."""
    stated = {name: value for name, value in vars(outputs).items() if not name.startswith("_")}
    for name in ("disable_any_whitespace", "disable_additional_properties"):
        stated[name] = stated.get(name) or getattr(config, name, False)
    stated.pop("disable_fallback", None)
    found = fields.find_constraint({"structured_outputs": stated}, Settings.current())
    assert found is not None
    return found


def _own_version(outputs: Any) -> Any:
    """Return the parameters with our own tag, if a parser's has one."""
    tag = outputs.structural_tag
    if not isinstance(tag, str) or not tag.startswith(f'{{"{OWN_TAG}": '):
        return outputs
    try:
        end = json.JSONDecoder().raw_decode(tag, start := len(OWN_TAG) + 5)[1]
    except (ValueError, RecursionError):
        return outputs
    return type(outputs)(structural_tag=tag[start:end])


def check(outputs: Any, config: Any, tokenizer: Any) -> None:
    """Raise ConstraintError if a request's `StructuredOutputsParams` can't be enforced. Only the first time is slow."""
    constraint = constraint_in(_own_version(outputs), config)
    guides.check(constraint, vocabulary_of(tokenizer, constraint.kind) if constraint.kind in TAG_KINDS else None)


def _outputs(params: Any, config: Any) -> Any:
    """Return a request's `StructuredOutputsParams`, or those that state the constraint in its extra arguments."""
    outputs = params.structured_outputs
    if ARGUMENT not in (params.extra_args or ()):
        return outputs
    stated = fields.native(decode(params.extra_args[ARGUMENT]), Settings.current())
    carried = importlib.import_module("vllm.sampling_params").StructuredOutputsParams(**stated)
    if outputs is not None and constraint_in(outputs, config) != constraint_in(carried, config):
        raise ConstraintError("the request has more than one constraint")
    return carried


def _admit(params: Any, arguments: list[Any]) -> bool:
    """Take a request's constraint, or return False to leave it to vLLM. `arguments` are those of its validator."""
    config = next((it for it in arguments if hasattr(it, "disable_any_whitespace")), None)
    if (outputs := _outputs(params, config)) is None:
        return False
    settings, tokenizer = Settings.current(), arguments[-1]
    try:
        if config is None or tokenizer is None or any(getattr(it, "is_diffusion", False) is True for it in arguments):
            raise ConstraintError("no constraint can be applied to a diffusion model, or without a tokenizer")
        sampling.check_conflicts(lambda name: getattr(params, name, None), settings)
        check(outputs, config, tokenizer)
    except ConstraintError as error:
        if ARGUMENT in (params.extra_args or ()) or str(outputs.grammar).startswith(fields.CARRIER):  # ours alone
            raise
        settings.leave_to_vllm(error)
        if outputs._backend == NAME:  # from an earlier request that shared these parameters
            outputs._backend = None
        return False
    params.structured_outputs = _own_version(outputs)
    params.structured_outputs._backend = NAME
    if settings.takes_min_tokens:
        sampling.take_min_tokens(params)
    return True


async def _check_ahead(engine: Any, params: Any) -> None:
    """Compile on a thread what vLLM is about to validate on the event loop, which then finds the verdict ready."""
    if parcel := current_parcel.get():
        with release.refusing():
            if settled := await parcel.checked():
                params.structured_outputs = copy(settled.outputs)
    config = engine.vllm_config.structured_outputs_config
    with suppress(ConstraintError):  # `_admit` meets it again
        outputs = _outputs(params, config) if hasattr(params, "structured_outputs") else None
        if outputs is not None and not guides.is_known(constraint_in(_own_version(outputs), config)):
            await asyncio.wrap_future(guides.compilers.submit(check, outputs, config, engine.tokenizer))


def install() -> None:
    """Come before vLLM's own validation of structured outputs."""
    kind = importlib.import_module("vllm.sampling_params").SamplingParams
    client = importlib.import_module("vllm.v1.engine.async_llm").AsyncLLM
    first_validate, first_add = kind._validate_structured_outputs, client.add_request

    @functools.wraps(first_validate)
    def validate(params: Any, *arguments: Any, **named: Any) -> None:
        with release.refusing():
            is_ours = _admit(params, [*arguments, *named.values()])
        if not is_ours:
            first_validate(params, *arguments, **named)

    @functools.wraps(first_add)
    async def add_request(engine: Any, request_id: str, prompt: Any, params: Any, *arguments: Any, **named: Any) -> Any:
        await _check_ahead(engine, params)
        return await first_add(engine, request_id, prompt, params, *arguments, **named)

    release.replace_once(kind, "_validate_structured_outputs", validate)
    release.replace_once(client, "add_request", add_request)
