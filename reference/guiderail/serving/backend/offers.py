"""The mask for a request's tools, where guiderail reads the calls itself."""

from __future__ import annotations

import importlib
import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ...calls import frames
from ...calls.offer import ANY_OBJECT, Offer, Tool
from ...calls.syntax import Syntax
from ...calls.types import types_of
from ...constraint import Constraint
from ...limits import ConstraintError
from .. import fields, guides, sampling
from ..parcel import Parcel, Settled
from ..settings import Settings
from . import admission, tools

_NO_ARGUMENTS = '{"type": "object", "additionalProperties": false}'
_PLAIN_KEY = re.compile(r"[^\s<>\"]+( [^\s<>\"]+)*")
"""A key that every notation can write."""


def schema_of(function: Any) -> str:
    """Return the text of a function's parameters."""
    return _NO_ARGUMENTS if function.parameters is None else json.dumps(function.parameters)


def _typed(tool: Tool) -> Tool:
    """Return a tool that is held only to its arguments' types and required keys."""
    loose = types_of(tool.schema).loose_schema()
    loose["properties"] = {key: own for key, own in loose["properties"].items() if _PLAIN_KEY.fullmatch(key)}
    loose["required"] = list(filter(_PLAIN_KEY.fullmatch, loose["required"]))
    return Tool(tool.name, json.dumps(loose))


def _untyped(tool: Tool) -> Tool:
    return Tool(tool.name, ANY_OBJECT)


def _outputs(offer: Offer, compact: bool) -> Any:
    constraint = Constraint(f"{Settings.current().style(compact).prefix()}calls", offer.as_text())
    kind = importlib.import_module("vllm.sampling_params").StructuredOutputsParams
    return kind(grammar=fields.CARRIER + fields.encode(constraint))


class Rules(NamedTuple):
    """What a server's flags say of calls."""

    level: str | None
    """The user's `--tool-strict-level`."""
    config: Any
    """vLLM's settings for structured outputs."""


class _Terms:
    """What one request asks of its calls."""

    def __init__(self, request: Any, parcel: Parcel, syntaxes: tuple[Syntax, ...], rules: Rules) -> None:
        (self._level, self._config), self._settings = rules, Settings.current()
        self._own_outputs = request.extract_structured_outputs()
        is_forced, chosen = tools.is_forced(request), tools.chosen_name(request)
        functions = {it.name: it for it in tools.functions(request.tools) if chosen in (None, it.name)}
        offered = [
            Tool(it.name, schema_of(it), bool(it.strict) or self._level == "parameter") for it in functions.values()
        ]
        self.demands = bool(is_forced or parcel.allowed or any(tool.is_strict for tool in offered))
        """Whether it is promised a mask."""
        stated = (
            None if is_forced or not self._own_outputs else admission.constraint_in(self._own_outputs, self._config)
        )
        is_single = request.parallel_tool_calls is False or chosen is not None
        answer = (stated.kind, stated.source) if stated else None
        self.offer = Offer(syntaxes, tuple(offered), is_forced, is_single, answer)
        self._is_spoken_for = bool(stated and stated.kind.endswith("tag"))
        """Its own structural tag may describe its calls."""

    def wants_a_mask(self, request: Any) -> bool:
        """Tell whether its calls are to be masked. Only a request that was promised a mask is refused."""
        try:
            sampling.check_conflicts(lambda name: getattr(request, name, None), self._settings)
            if not self.offer.tools:
                raise ConstraintError("`tool_choice` forces a call, and no function is there to be called")
        except ConstraintError as error:
            if self.demands:
                self._settings.leave_to_vllm(error)
            return False
        return self.demands or not (self._is_spoken_for or (self._level == "auto" and not self.offer.answer))

    def _with(self, loosen: Callable[[Tool], Tool], *, strict_too: bool = False) -> Any:
        own = tuple(tool if tool.is_strict and not strict_too else loosen(tool) for tool in self.offer.tools)
        return _outputs(self.offer._replace(tools=own), self._config.disable_any_whitespace)

    def first_outputs(self) -> Any:
        """Return structured outputs that take no time to make, and keep every promise."""
        return self._with(_untyped)

    def _candidates(self) -> Iterator[Any]:
        if self._level is None:
            yield self._with(_typed)
        yield self.first_outputs()

    def _check_the_answer(self) -> None:
        """Refuse a format whose text could pass for a call of a strict tool, and so escape that tool's schema."""
        starts = [frames.pieces(syntax.start) for syntax in self.offer.syntaxes if not syntax.marker]
        for tool in (tool for tool in self.offer.tools if tool.is_strict):
            for start in ("".join(pieces).replace(frames.NAME, tool.name) for pieces in starts):
                if self.offer.answer and guides.may_begin_with(Constraint(*self.offer.answer), start):
                    raise ConstraintError(f"an answer in this format can't be told from a call of {tool.name!r}")

    def settle(self, tokenizer: Any) -> Settled:
        """Do the slow part, and return the tightest structured outputs that compile."""
        for outputs in self._candidates():
            try:
                admission.check(outputs, None, tokenizer)
                self._check_the_answer()
            except ConstraintError as error:
                refusal = error
            else:
                return Settled(outputs)
        if self.demands:
            self._settings.leave_to_vllm(refusal)
        keeps_its_own = self.offer.answer or not self.demands
        return Settled(self._own_outputs if keeps_its_own else self._with(_typed, strict_too=True))


def adjust(request: Any, parcel: Parcel, syntaxes: tuple[Syntax, ...], rules: Rules, tokenizer: Any) -> None:
    """Give a request the mask for its calls, and start to check it."""
    terms, parcel.calls_seen = _Terms(request, parcel, syntaxes, rules), True
    if terms.wants_a_mask(request):
        tools.drop_formats(request)  # the mask holds the format, or a forced call leaves it no content
        request.structured_outputs, parcel.has_answer_format = terms.first_outputs(), bool(terms.offer.answer)
        request._grammar_from_parser = any(syntax.thought for syntax in syntaxes)  # so it holds from the first token
        parcel.checking = guides.compilers.submit(terms.settle, tokenizer)
