"""Which syntaxes a server accepts: its template's, and those of the tool parser that the user named."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from . import families, frames, tag_samples
from .learning import NAMES, PLAIN, learn
from .reader import read
from .syntax import Syntax
from .templates import Template


class NamedParser(NamedTuple):
    """One of vLLM's tool parsers."""

    name: str
    tag: dict[str, Any] | None
    """Its structural tag for a forced call of the sample tools, if it has one."""
    reads_plain: Callable[[str], bool]
    """Whether it reads a text as the plain sample call."""


class Unlearnt(Exception):
    """No syntax is known that is safe to rely on."""


def _start(syntax: Syntax) -> str:
    return "".join(frames.pieces(syntax.start))


def _with_others(syntax: Syntax | None) -> tuple[Syntax, ...]:
    return (syntax, *families.BESIDE.get(_start(syntax), ())) if syntax else ()


def _of_template(template: Template, plain: str) -> tuple[Syntax, ...]:
    for family in families.IN_MESSAGES:
        if [name for name, _ in read(family, NAMES, plain)] == [PLAIN.name]:
            return family
    own = _with_others(learn(template.write))
    if (own and own[0].marker) or (not own and PLAIN.name in plain):
        return own
    return own + next((family for words, family in families.DESCRIBED.items() if words in template.prompt), ())


def _of_parser(parser: NamedParser) -> tuple[Syntax, ...]:
    if parser.name in families.BY_PARSER:
        return families.BY_PARSER[parser.name]
    write = partial(tag_samples.write, parser.tag or {})
    found = _with_others(learn(write))
    return found if found and parser.reads_plain(write([PLAIN])) else ()


def _distinct(syntaxes: tuple[Syntax, ...]) -> tuple[Syntax, ...]:
    """Of those that begin alike, keep the first, or one that knows what separates calls where the first does not."""
    found: dict[str, Syntax] = {}
    for syntax in syntaxes:
        first = found.setdefault(start := _start(syntax).replace('"parameters"', '"arguments"'), syntax)
        if syntax.separator and not first.separator and syntax.arguments == first.arguments:
            found[start] = syntax
    return tuple(found.values())


def syntaxes_for(template: Template, parser: NamedParser | None) -> tuple[Syntax, ...]:
    """Return the syntaxes that the model may write, or raise Unlearnt."""
    plain = template.write([PLAIN])
    own = _of_template(template, plain)
    if not own and PLAIN.name in plain:
        raise Unlearnt("the chat template writes calls in a notation that guiderail does not know")
    if any(syntax.asides for syntax in own):
        return own
    named = _of_parser(parser) if parser else ()
    if not (own or named):
        raise Unlearnt("the chat template writes no calls")
    if parser and not named and not parser.reads_plain(plain):
        raise Unlearnt(f"the tool parser {parser.name} reads another syntax than the chat template writes")
    return _distinct((*own, *named))
