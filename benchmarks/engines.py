"""Each engine behind the same three calls, by its fastest public way from Python."""

from __future__ import annotations

import importlib
import json
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

import guiderail

from .corpus import Case


class Run(NamedTuple):
    """One output under way. `fill` writes the engine's `mask`."""

    fill: Callable[[], object]
    advance: Callable[[int], object]
    is_complete: Callable[[], bool] | None = None
    """For an engine whose masks leave the stop token out."""
    load: Callable[[], tuple[int, int]] | None = None
    """For guiderail: the steps of its last call, and the bytes that its guide holds."""


class Engine(Protocol):
    """Made once for a tokenizer. `compile` raises if it refuses a case, and keeps no cache of whole constraints."""

    mask: Any

    def compile(self, case: Case) -> Callable[[], Run]:
        """Return a function that starts an output."""


class Guiderail:
    """This project's."""

    def __init__(self, tokenizer: Any, **schema_options: Any) -> None:
        self._options = schema_options
        self._vocabulary = guiderail.Vocabulary.from_tokenizer(tokenizer)
        self.mask = self._vocabulary.new_mask()
        guiderail.prepare(self._vocabulary)

    def compile(self, case: Case) -> Callable[[], Run]:
        """Return a function that starts an output."""
        read = getattr(guiderail, {"schema": "json_schema", "tag": "structural_tag"}.get(case.kind, case.kind))
        source = json.loads(case.source) if case.kind == "choice" else case.source
        guide = read(source, self._vocabulary, **self._options)

        def start() -> Run:
            matcher = guide.matcher()
            return Run(
                partial(matcher.fill_mask, self.mask), matcher.advance, None, lambda: (matcher.steps, guide.nbytes)
            )

        return start


class Llguidance:
    """With its default slices, writing straight into the mask."""

    def __init__(self, tokenizer: Any) -> None:
        self._library = importlib.import_module("llguidance")
        self._tokenizer = importlib.import_module("llguidance.hf").from_tokenizer(tokenizer)
        # Its default limits on the work for one mask stop it on the larger grammars and choices.
        self._limits = self._library.LLParserLimits(max_items_in_row=10**6, step_max_items=10**8)
        self.mask = np.zeros((self._tokenizer.vocab_size + 31) // 32, np.int32)

    def compile(self, case: Case) -> Callable[[], Run]:
        """Return a function that starts an output."""
        first = self._library.LLMatcher(self._tokenizer, self._grammar(case), log_level=0, limits=self._limits)
        if first.is_error():
            raise ValueError(first.get_error())

        def start() -> Run:
            first.reset()  # unlike a copy, this keeps the lexer's states, as guiderail's matchers do
            fill = partial(first.unsafe_compute_mask_ptr, self.mask.ctypes.data, self.mask.nbytes)
            return Run(fill, first.consume_token)

        return start

    def _grammar(self, case: Case) -> Any:
        """Translate a constraint as vLLM does."""
        if case.kind != "tag":
            kind = "json_schema" if case.kind == "schema" else case.kind
            return self._library.grammar_from(kind, case.for_peers or case.source)
        tag, make = json.loads(case.source), self._library.StructTag
        (trigger,) = tag["triggers"]
        tags = [
            make(trigger=trigger, begin=it["begin"], grammar=it["schema"], end=it["end"]) for it in tag["structures"]
        ]
        return make.to_grammar(tags, assume_special=False)


class Xgrammar:
    """One thread, with its cache of compiled grammars off."""

    def __init__(self, tokenizer: Any, strict: bool = False) -> None:
        """`strict` is xgrammar's own default, with which an object gets only the keys that it declares."""
        self._strict = strict
        self._library = importlib.import_module("xgrammar")
        info = self._library.TokenizerInfo.from_huggingface(tokenizer)
        self._compiler = self._library.GrammarCompiler(info, max_threads=1, cache_enabled=False)
        self._tensor = self._library.allocate_token_bitmask(1, info.vocab_size)
        self.mask = self._tensor.numpy()[0]

    def compile(self, case: Case) -> Callable[[], Run]:
        """Return a function that starts an output."""
        if case.kind == "schema":
            compiled = self._compiler.compile_json_schema(case.source, strict_mode=self._strict)
        else:
            compiled = getattr(self._compiler, f"compile_{case.kind}")(case.source)

        def start() -> Run:
            matcher = self._library.GrammarMatcher(compiled)
            return Run(partial(matcher.fill_next_token_bitmask, self._tensor), matcher.accept_token)

        return start


class OutlinesCore:
    """It takes no grammars."""

    def __init__(self, tokenizer: Any) -> None:
        self._library = importlib.import_module("outlines_core")
        vocabulary = guiderail.Vocabulary.from_tokenizer(tokenizer)
        ids: dict[bytes, list[int]] = {}
        for index, token in enumerate(vocabulary.tokens):
            if token:
                ids.setdefault(token, []).append(index)
        self._vocabulary = self._library.Vocabulary(tokenizer.eos_token_id, ids)
        self.mask = vocabulary.new_mask()

    def compile(self, case: Case) -> Callable[[], Run]:
        """Return a function that starts an output."""
        if case.kind == "grammar":
            raise ValueError("outlines-core takes no grammars")
        to_regex = importlib.import_module("outlines_core.json_schema").build_regex_from_schema
        index = self._library.Index(to_regex(case.source) if case.kind == "schema" else case.source, self._vocabulary)

        def start() -> Run:
            guide = self._library.Guide(index)
            fill = partial(guide.write_mask_into, self.mask.ctypes.data, self.mask.size, self.mask.itemsize)
            return Run(fill, lambda token: guide.advance(token, False))

        return start


class Glrmask:
    """With `FAST_MASKS`, which works out at compile time what the others do on demand. It takes no regexes or GBNF."""

    def __init__(self, tokenizer: Any) -> None:
        self._library = importlib.import_module("glrmask")
        vocabulary = guiderail.Vocabulary.from_tokenizer(tokenizer)
        spelled = {index: token for index, token in enumerate(vocabulary.tokens) if token}
        self._vocabulary = self._library.Vocab.from_id_to_bytes(spelled)
        self._strategy = self._library.MaskStrategy.FAST_MASKS
        self.mask = vocabulary.new_mask()

    def compile(self, case: Case) -> Callable[[], Run]:
        """Return a function that starts an output."""
        if case.kind == "regex":
            raise ValueError("GLRMask takes no regexes")
        read = self._library.Grammar.from_json_schema if case.kind == "schema" else self._library.Grammar.from_lark
        compiled = read(case.for_peers or case.source).compile(self._vocabulary, mask_strategy=self._strategy)

        def start() -> Run:
            state = compiled.start()
            return Run(partial(state.fill_mask, self.mask), state.commit_token, state.is_accepting)

        return start


ENGINES: dict[str, Callable[[Any], Engine]] = {
    "guiderail": Guiderail,
    "llguidance": Llguidance,
    "glrmask": Glrmask,
    "xgrammar": Xgrammar,
    "outlines-core": OutlinesCore,
}
