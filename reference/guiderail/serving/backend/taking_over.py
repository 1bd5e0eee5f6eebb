"""Learning the model's syntax as the server starts, and putting guiderail's reader in the tool parser's place."""

from __future__ import annotations

import functools
import importlib
import json
from collections.abc import Callable
from typing import Any

from ...calls.choosing import NamedParser, Unlearnt, syntaxes_for
from ...calls.learning import PLAIN
from ...calls.syntax import Syntax
from ...calls.templates import TOOLS, Message, Template
from ...limits import ConstraintError
from .. import release
from ..settings import logger
from . import parsers
from .grammar import last_turn
from .offers import Rules

OWN_PARSER = "guiderail"
"""The `--tool-call-parser` of a server whose user named none."""

_COMPOSED = ("DelegatingParser", "KimiK3Parser")
"""The classes that leave the reading of calls to the tool parser that they hold."""
_Switches = tuple["str | None", str]
"""A request's own chat template, and the JSON of those of its template's arguments that may bear on calls."""
_USUAL: _Switches = (None, "{}")


def chat_request(**fields: Any) -> Any:
    """Return a request of the chat route."""
    return importlib.import_module("vllm.entrypoints.openai.chat_completion.protocol").ChatCompletionRequest(**fields)


def _switches(request: Any) -> _Switches:
    given = request.chat_template_kwargs or {}
    own = {name: value for name, value in given.items() if "tool" in name and name != "tools"}
    return getattr(request, "chat_template", None), json.dumps(own, sort_keys=True, default=str)


def _stops(renderer: Any) -> set[int]:
    listed = renderer.model_config.try_get_generation_config().get("eos_token_id") or []
    return {renderer.tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed])} - {None}


def _template(renderer: Any, switches: _Switches) -> Template:
    tokenizer = renderer.tokenizer
    own = {"chat_template": switches[0], "chat_template_kwargs": json.loads(switches[1])}

    def render(messages: list[Message], tools: list[dict[str, Any]], goes_on: bool) -> str:
        request = chat_request(messages=messages, tools=tools, add_generation_prompt=goes_on, **own)
        given = {"tools": tools, "tokenize": renderer.is_mistral_tokenizer}
        params = renderer.resolve_chat_params(request.build_chat_params(), template_kwargs=given)
        prompt = renderer.render_messages(request.messages, params)[1]
        text = str(prompt.get("prompt") or tokenizer.decode(prompt["prompt_token_ids"]))
        return text.replace("\u2581", " ") if renderer.is_mistral_tokenizer else text  # SentencePiece's space

    return Template(render, [tokenizer.decode([token], skip_special_tokens=False) for token in _stops(renderer)])


def named_parser(name: str, kind: Any, tokenizer: Any) -> NamedParser:
    """Return what can be learnt from one of vLLM's tool parsers."""
    request = chat_request(messages=[], tools=[{**it, "function": {**it["function"], "strict": True}} for it in TOOLS])

    def reads_plain(text: str) -> bool:
        found = kind(tokenizer, request.tools).extract_tool_calls(text, request).tool_calls
        return [call.function.name for call in found] == [PLAIN.name]

    tag = kind(tokenizer, request.tools).get_structural_tag(request.model_copy(update={"tool_choice": "required"}))
    return NamedParser(name, tag.model_dump() if tag else None, reads_plain)


class _Server:
    """The one server of this process."""

    renderer: Any = None

    def __init__(self) -> None:
        self._syntaxes, self.own_parser = (
            functools.lru_cache(maxsize=32)(self._learn),
            functools.cache(self._own_parser),
        )

    def _learn(self, name: str, switches: _Switches) -> tuple[Syntax, ...] | Unlearnt:
        try:
            kind = release.tool_parsers().ToolParserManager.get_tool_parser(name)
            if name != OWN_PARSER and not kind.__module__.startswith("vllm."):
                raise Unlearnt(f"the tool parser {name} is a plugin")
            if getattr(self.renderer.model_config, "is_diffusion", False):
                raise Unlearnt("no mask applies to a diffusion model")
            named = None if name == OWN_PARSER else named_parser(name, kind, self.renderer.tokenizer)
            return syntaxes_for(_template(self.renderer, switches), named)
        except Unlearnt as cause:
            return cause

    def _own_parser(self, name: str, level: str | None) -> Any:
        """Return the tool parser to use in place of a named one, or None to keep that."""
        found = self._syntaxes(name, _USUAL)
        if not isinstance(found, Unlearnt):
            logger.info("guiderail reads the tool calls that begin with: %s", " | ".join(it.start for it in found))
        elif name == OWN_PARSER:
            logger.warning("guiderail will refuse requests with tools: %s, and no --tool-call-parser is set", found)
        else:
            logger.warning("guiderail leaves the reading of tool calls to %s: %s", name, found)
            return None

        def syntaxes(request: Any) -> tuple[Syntax, ...]:
            if isinstance(own := self._syntaxes(name, _switches(request)), Unlearnt):
                raise ConstraintError(f"tools can't be served, since {own}: name a --tool-call-parser that reads them")
            return own

        is_enforced = importlib.import_module("vllm.envs").VLLM_ENFORCE_STRICT_TOOL_CALLING
        rules = Rules(level or (None if is_enforced else "auto"), self.renderer.config.structured_outputs_config)
        base = importlib.import_module(f"{__package__}.call_parser").CallParser
        return type(base.__name__, (base,), {"syntaxes_for": staticmethod(syntaxes), "rules": rules})

    def parser(self, choose: Callable[..., Any], options: dict[str, Any]) -> Any:
        """Return the class that parses an answer, given vLLM's own way to `choose` it."""
        name = options.get("tool_parser_name")
        if name == OWN_PARSER:  # gpt-oss and the like come with a parser for the whole answer
            options = {**options, "tool_parser_name": "openai" if options.get("is_harmony") else None}
        kind = choose(**options)
        if not (name and options.get("enable_auto_tools") and self.renderer and self.renderer.tokenizer):
            return kind
        if kind and kind.__base__.__name__ not in _COMPOSED:
            logger.warning("guiderail leaves the reading of tool calls to vLLM's %s", kind.__name__.lstrip("_"))
            return kind
        if not (own := self.own_parser(name, options.get("tool_strict_level"))):
            return kind
        base = kind or importlib.import_module("vllm.parser.abstract_parser").DelegatingParser
        stops = _stops(self.renderer)

        def is_reasoning_end(parser: Any, prompt: list[int]) -> bool:
            return bool(base.is_reasoning_end(parser, last_turn(prompt, stops)))

        composed = type(base.__name__, (base,), {"tool_parser_cls": own, "is_reasoning_end": is_reasoning_end})
        parsers.watch_parser(composed)
        return composed


def _keep_a_call_together() -> None:
    """A Responses stream sends a piece's text first, which would end the call whose last arguments the piece holds."""
    module: Any = importlib.import_module("vllm.entrypoints.openai.responses.serving")
    original = module.split_delta

    def split_delta(delta: Any) -> list[Any]:
        return sorted(original(delta), key=lambda part: not (part.tool_calls and part.tool_calls[0].id is None))

    release.replace_once(module, "split_delta", split_delta)


def install() -> None:
    """Come between the server and its choice of parsers."""
    server, tool_parsers = _Server(), release.tool_parsers()
    renderer = importlib.import_module("vllm.renderers.online_renderer").OnlineRenderer
    manager = importlib.import_module("vllm.parser.parser_manager").ParserManager
    first_init, choose = renderer.__init__, manager.get_parser

    @functools.wraps(first_init)
    def init(online: Any, model_config: Any, renderer: Any, **named: Any) -> None:
        server.renderer = renderer
        _keep_a_call_together()
        first_init(online, model_config, renderer, **named)

    if release.replace_once(renderer, "__init__", init):
        manager.get_parser = staticmethod(lambda **options: server.parser(choose, options))
        tool_parsers.ToolParserManager.register_module(OWN_PARSER, module=type("Unset", (tool_parsers.ToolParser,), {}))
