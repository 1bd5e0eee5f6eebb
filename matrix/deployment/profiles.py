"""The model's part of a deployment. Those that we know are data, in ``profiles.toml``."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from ..errors import UsageError, nearest
from ..probe_table import Probe
from .flags import flag
from .setup import Frontend, Setup

USUAL_TOOL_PARSERS = ("hermes", "qwen3_coder", "llama3_json", "mistral", "deepseek_v3")
"""The tool parsers that every release is tried with, the commonest first."""
USUAL_REASONING_PARSERS = ("qwen3", "deepseek_r1")
USUAL_PARSERS: dict[str, tuple[str, ...]] = {Probe.TOOLS: USUAL_TOOL_PARSERS, Probe.REASONING: USUAL_REASONING_PARSERS}

CUT_MODEL = re.compile(r"(?P<name>.+):(?P<size>\d{1,7})")
"""The name of a model's first tokens."""

EXAMPLES = "examples"
"""The folder of vLLM's source that has chat templates."""
POPULAR = "popular"
"""Where a profile's name is wanted, this names all the popular ones."""
PLAIN = "smollm2"
"""The default model's profile. Other probes serve it too, given whatever markers their parsers look for."""


class _Data(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Writes(_Data, frozen=True):
    """What a model writes, where rendering a past turn with its template does not show it."""

    calls: tuple[str, str, str, str] | None = None
    """What comes before the calls, each call, what parts two, and what follows them.

    A call has ``NAME`` in it, and ``ARGS`` for its arguments as JSON or ``KWARGS`` for them as Python's keywords.
    """
    reasoning: str | None = None
    """A turn, with ``THOUGHT`` and ``ANSWER`` in it."""
    source: str = ""
    """Why we believe it."""


class Markers(_Data, frozen=True):
    """The tokens that a surrogate adds to another model's vocabulary, or the file that has the real vocabulary."""

    stops: tuple[str, ...] = ()
    bos: str | None = None
    special: tuple[str, ...] = ()
    """Tokens that the detokenizer leaves out, unless a parser asks for them."""
    added: tuple[str, ...] = ()
    settings: dict[str, Any] = {}
    """What parsers read from the tokenizer's configuration."""
    vocabulary: str | None = None
    """``PACKAGE:FILE``, a real tokenizer in Mistral's format."""
    size: int = 0
    """How many tokens that has."""


class Package(_Data, frozen=True):
    """A file on the package index that has templates or tokenizers in one of its folders."""

    project: str
    version: str
    sha256: str
    folder: str


class Profile(_Data, frozen=True):
    """A model's tokenizer, chat template and parsers, and the models that share them."""

    name: str
    models: tuple[str, ...]
    """Hub names. The first one's tokenizer and template are served."""
    flags: tuple[str, ...] = ()
    """Its server's flags, less ``--chat-template``: its folder holds the template."""
    frontend: Frontend = Frontend.PYTHON
    """The one that its models' recipes choose, unless ``recipes`` says otherwise."""
    recipes: dict[str, Frontend] = {}
    """Those of its models that have a recipe in the release at hand, and the front end that each chooses."""
    template: str | None = None
    """``PACKAGE:FILE``, a copy of its template for a surrogate."""
    edits: dict[str, str] = {}
    """Texts to replace in that copy, where it was changed for another engine."""
    replaces_template: bool = False
    """Whether users pass that template with ``--chat-template``, so that it replaces the hub's too."""
    kwargs: dict[str, Any] = {}
    """The ``chat_template_kwargs`` of every request."""
    writes: Writes = Writes()
    markers: str | None = None
    """The name of its surrogate's markers. Without one, only the hub has its tokenizer."""
    covers: tuple[str, ...] = ()
    """Globs for more models with this template."""
    popular: bool = False
    second_choice: bool = False
    """Whether its models are usually served another way."""
    listed: bool = True
    """False for one that only a recipe tells of."""

    @property
    def tool_parser(self) -> str | None:
        return Setup(flags=self.flags).tool_parser

    @property
    def reasoning_parser(self) -> str | None:
        return Setup(flags=self.flags).reasoning_parser

    @property
    def serve_flags(self) -> tuple[str, ...]:
        """Its flags as a user gives them, who has the hub's folder and a checkout of vLLM."""
        example = f"{EXAMPLES}/{(self.template or '').partition(':')[2]}"
        return (*self.flags, *(flag("chat-template", example) if self.replaces_template else ()))

    def frontend_of(self, model: str) -> Frontend:
        return self.recipes.get(model, self.frontend)

    def on(self, setup: Setup) -> Setup:
        """A setup that serves this profile. The flags and parsers that it already has stay, and win."""
        own = Setup(flags=self.flags)
        return replace(
            setup, profile=self.name, flags=(*own.flags, *setup.flags), auto_tools=setup.auto_tools or own.auto_tools,
            tool_parser=setup.tool_parser or own.tool_parser,
            reasoning_parser=setup.reasoning_parser or own.reasoning_parser,
        )  # fmt: skip

    def stands_for(self, model: str) -> bool:
        """Whether a hub name is of a model with this template."""
        return any(fnmatchcase(model.lower(), pattern.lower()) for pattern in (*self.models, *self.covers))


class Known(_Data, frozen=True):
    """``profiles.toml``."""

    packages: dict[str, Package]
    markers: dict[str, Markers]
    profiles: dict[str, Profile]


@cache
def known() -> Known:
    """The profiles that need no recipe, and what their surrogates are made of."""
    data = msgspec.toml.decode(Path(__file__).with_suffix(".toml").read_bytes())
    for name, table in data["profiles"].items():
        setup = Setup(flags=tuple(table.get("flags", ())), reasoning_parser=table.pop("reasoning", None))
        table.update(name=name, flags=(setup.calling(table.pop("tools")) if "tools" in table else setup).words())
    return msgspec.convert(data, Known)


def select_profiles(patterns: Sequence[str], among: Mapping[str, Profile]) -> list[Profile]:
    """The profiles that any of some globs names."""
    return [
        profile
        for name, profile in among.items()
        if any(profile.popular if it == POPULAR else fnmatchcase(name, it.lower()) for it in patterns)
    ]


def check_profiles(patterns: Sequence[str], among: Mapping[str, Profile]) -> None:
    """Refuse a glob that names no profile."""
    for pattern in patterns:
        if not select_profiles([pattern], among):
            raise _unknown(pattern, [*among, POPULAR])


def profile_named(name: str, among: Mapping[str, Profile] | None = None) -> Profile:
    """One profile, by default of those that need no recipe."""
    among = known().profiles if among is None else among
    if name.lower() not in among:
        raise _unknown(name, among)
    return among[name.lower()]


def _unknown(name: str, among: Iterable[str]) -> UsageError:
    hint = f"{nearest(name.lower(), among)} `guidecheck list --profiles` shows them all."
    return UsageError(f"there is no profile {name!r}", hint)


def is_cut(model: str | None) -> bool:
    """Whether a record's model is only part of a vocabulary."""
    return bool(CUT_MODEL.fullmatch(model or ""))


def profile_of(model: str | None) -> str | None:
    """The profile that the matrix serves a model as when none is named, if it has one."""
    cut = CUT_MODEL.fullmatch(model or "")
    return PLAIN if (cut["name"] if cut else model) in known().profiles[PLAIN].models else None
