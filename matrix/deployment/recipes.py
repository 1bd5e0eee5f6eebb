"""vLLM's recipes, which say how each model is served, and the profiles that they make."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import yaml
from msgspec.structs import replace

from .flags import Flag, flag, joined, split
from .profiles import EXAMPLES, POPULAR, Profile, known
from .setup import Frontend, Setup

PATH = re.compile(r"recipes/models/[^/]+/[^/]+\.ya?ml")
"""Where a source package has them."""
_OF_CHAT = frozenset((
    "enable-auto-tool-choice", "tool-call-parser", "tool-parser-plugin", "tool-strict-level",
    "exclude-tools-when-tool-choice-none", "reasoning-parser", "reasoning-parser-plugin", "reasoning-config",
    "tokenizer-mode", "chat-template", "chat-template-content-format", "default-chat-template-kwargs",
    "structured-outputs-config",
))  # fmt: skip
"""The flags that bear on what a chat request returns. The others are for the weights and the hardware."""
_MODE = "tokenizer-mode"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_SIZE = re.compile(r"-(?:[ae]?[\d.]+[bmt]|(?:nv|mx)?fp\d+|bf16)(?=-|$)")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Recipe(msgspec.Struct, frozen=True):
    """What one recipe says of chat. ``models`` is its model and then its quantised copies."""

    models: tuple[str, ...]
    flags: tuple[str, ...]
    frontend: Frontend = Frontend.PYTHON
    template: str | None = None
    """The file among vLLM's examples that it passes with ``--chat-template``."""


def _words(table: Mapping[str, Any] | None, name: str) -> list[str]:
    return [str(word) for word in (table or {}).get(name) or ()]


def _plainly(one: Flag) -> tuple[str, ...]:
    return flag(".".join(filter(None, (one.name, one.key))), *one.values)


def read(text: str) -> Recipe | None:
    """A recipe's file, with tool calls and reasoning turned on. None if it names no parser, or is no recipe."""
    try:
        data = yaml.load(text, _LOADER)
        model, features, variants = data["model"], data.get("features") or {}, data.get("variants") or {}
        words = [*_words(model, "base_args"), *_words(variants.get("default"), "extra_args")]
        words += (word for name in ("tool_calling", "reasoning") for word in _words(features.get(name), "args"))
        names = [model["model_id"], *((variant or {}).get("model_id") for variant in variants.values())]
        frontend = Frontend.RUST if model.get("default_frontend") == Frontend.RUST else Frontend.PYTHON
    except (yaml.YAMLError, KeyError, TypeError, AttributeError):
        return None
    flags = {(one.name, one.key): Flag(_plainly(one)) for one in split(words) if one.name in _OF_CHAT}
    if flags.get((_MODE, "")) == Flag(flag(_MODE, "auto")):
        del flags[_MODE, ""]
    example = re.fullmatch(
        rf"--chat-template {EXAMPLES}/([\w.-]+)", " ".join(flags.get(("chat-template", ""), Flag(())).words)
    )
    if example:
        del flags["chat-template", ""]
    setup = Setup(flags=joined(flags[key] for key in sorted(flags)))
    models = tuple(dict.fromkeys(name for name in names if isinstance(name, str) and _HUB_NAME.fullmatch(name)))
    if not (setup.tool_parser or setup.reasoning_parser) or models[:1] != (names[0],):
        return None
    copies = (it for it in models if _family(it).startswith(_family(models[0])) and "-base" not in it.lower())
    return Recipe(tuple(dict.fromkeys((models[0], *copies))), setup.words(), frontend, example[1] if example else None)


def _mode(flags: Iterable[str]) -> tuple[str, ...]:
    return joined(one for one in split(flags) if one.name == _MODE)


def _example(profile: Profile) -> str | None:
    return (profile.template or "").partition(":")[2] if profile.replaces_template else None


def _family(model: str) -> str:
    """A model's name with no size or precision. Such namesakes are taken to share a template."""
    return _SIZE.sub("", model.partition("/")[2].lower())


def _as_profile(recipe: Recipe, package: str) -> tuple[Profile, str]:
    """A recipe's profile, with a listed one's surrogate if the template is the same, and that template's name."""
    model = recipe.models[0]
    for it in known().profiles.values():
        same_template = _example(it) == recipe.template and _mode(recipe.flags) in ((), _mode(it.flags))
        if it.stands_for(model) and same_template and not it.second_choice:
            # A model's architecture can choose the tokenizer mode, and our folders have another architecture.
            flags = (*recipe.flags, *(() if _mode(recipe.flags) else _mode(it.flags)))
            if set(split(flags)) == set(split(it.flags)):
                return it, it.name
            return replace(it, name="", models=(), covers=(), flags=flags, popular=False, listed=False), it.name
    template = recipe.template and f"{package}:{recipe.template}"
    made = Profile(
        name="", models=(), flags=recipe.flags, template=template, replaces_template=bool(template), listed=False
    )
    return made, template or f"{model.partition('/')[0]}/{_family(model)}"


def profiles_with(recipes: Iterable[Recipe], package: str = "vllm") -> dict[str, Profile]:
    """The listed profiles with their recipes' models, and then a profile for each other template and set of flags.

    ``package`` names the source package of the recipes, for the templates among its examples.
    """
    profiles, names = dict(known().profiles), dict[object, str]()
    for recipe in recipes:
        profile, template = _as_profile(recipe, package)
        key, model = (template, frozenset(split(profile.flags))), recipe.models[0].lower()
        if not profile.name and key not in names:
            wanted = (_family(model), model.partition("/")[2], model.replace("/", "-"), f"{model}-{len(profiles)}")
            names[key] = next(name for name in wanted if name not in (*profiles, POPULAR))
            profiles[names[key]] = replace(profile, name=names[key], frontend=recipe.frontend)
        profile = profiles[profile.name or names[key]]
        models = tuple(dict.fromkeys((*profile.models, *recipe.models)))
        chosen = profile.recipes | dict.fromkeys(recipe.models, recipe.frontend)
        profiles[profile.name] = replace(profile, models=models, recipes=chosen)
    return profiles
