"""Get a constraint from an HTTP request into the engine's sampling parameters."""

from __future__ import annotations

import functools
import importlib
from typing import Any, Protocol

from ...constraint import Constraint
from ...limits import ConstraintError
from .. import fields, processors, release
from ..fields import ARGUMENT, encode
from ..guides import TokenizerName
from ..parcel import Parcel, current_parcel
from ..release import BACKEND
from ..sampling import MIN_TOKENS
from ..settings import Settings


class Delivery(Protocol):
    """One engine's way."""

    def send(self, parcel: Parcel, constraint: Constraint, body: dict[str, Any]) -> None:
        """Arrange for the request with this body to be constrained."""


def _carried(constraint: Constraint) -> Constraint:
    try:
        constraint.source.encode()
    except UnicodeEncodeError:
        raise ConstraintError("the constraint holds a lone surrogate, which vLLM cannot carry") from None
    return constraint


class ByBackend:
    """The backend reads vLLM's own field."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def send(self, parcel: Parcel, constraint: Constraint, body: dict[str, Any]) -> None:
        """Put the constraint in the body."""
        body["structured_outputs"] = fields.native(_carried(constraint), self._settings)
        if isinstance(body.get("vllm_xargs"), dict):
            body["vllm_xargs"].pop(ARGUMENT, None)
        parcel.constraint, parcel.delivered = constraint, True


class ByExtraArgument:
    """V1: vLLM carries `vllm_xargs` to the engine's processors."""

    def send(self, parcel: Parcel, constraint: Constraint, body: dict[str, Any]) -> None:
        """Put the constraint in the body."""
        body["vllm_xargs"] = {**(body.get("vllm_xargs") or {}), ARGUMENT: encode(_carried(constraint))}
        if min_tokens := body.pop("min_tokens", None):  # not every release shows a processor the request in time
            if not isinstance(min_tokens, int) or min_tokens < 0:
                raise ConstraintError("`min_tokens` must be a whole number, 0 or more")
            body["vllm_xargs"][MIN_TOKENS] = min_tokens
        parcel.constraint, parcel.delivered = constraint, True


class ByRequestProcessor:
    """V0: no request field reaches `logits_processors` in every release, so `to_sampling_params` is wrapped."""

    def __init__(self, request_classes: list[Any], tokenizer: Any, stops: list[int], prompt_logprobs: bool) -> None:
        self._tokenizer, self._stops, self._prompt_logprobs = tokenizer, stops, prompt_logprobs
        for request_class in request_classes:
            request_class.to_sampling_params = self._wrapped(request_class.to_sampling_params)

    def _wrapped(self, original: Any) -> Any:
        @functools.wraps(original)
        def to_sampling_params(*arguments: Any, **named: Any) -> Any:
            params, parcel = original(*arguments, **named), current_parcel.get()
            if parcel and parcel.constraint:
                processors.attach(params, parcel.constraint, self._tokenizer, self._stops)
                parcel.delivered = True
            return params

        return to_sampling_params

    def send(self, parcel: Parcel, constraint: Constraint, body: dict[str, Any]) -> None:
        """Leave the constraint for `to_sampling_params` to pick up."""
        if body.get("echo") and body.get("logprobs") is not None and not self._prompt_logprobs:
            raise ConstraintError("this vLLM release cannot combine `echo` and `logprobs` with a constraint")
        parcel.constraint = constraint


def for_settings(settings: Settings) -> Delivery:
    """Return the delivery that `guiderail serve` chose."""
    if settings.engine != "V0":
        return ByBackend(settings) if settings.engine == BACKEND else ByExtraArgument()
    protocol = importlib.import_module("vllm.entrypoints.openai.protocol")
    return ByRequestProcessor(
        [protocol.CompletionRequest, protocol.ChatCompletionRequest],
        TokenizerName(**settings.tokenizer),
        settings.stops,
        release.v0_allows_prompt_logprobs(),
    )
