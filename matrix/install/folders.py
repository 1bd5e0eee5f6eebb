"""The model folder that a profile is served from: its own tokenizer, or a surrogate. No model runs, so no weights."""

import json
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from ..deployment.profiles import PLAIN, Markers, Profile, known
from ..errors import GuidecheckError, HarnessError
from ..paths import cache_dir
from ..util.digests import digest
from . import models, pinned

METHOD = 1
SURROGATES = "GUIDECHECK_SURROGATES"
"""Set to 1, it does what ``--surrogates`` does."""

_SMALL_LLAMA = {
    "architectures": ["LlamaForCausalLM"], "model_type": "llama", "hidden_size": 576, "intermediate_size": 1536,
    "num_attention_heads": 9, "num_key_value_heads": 3, "num_hidden_layers": 2, "max_position_embeddings": 8192,
    "torch_dtype": "bfloat16", "tie_word_embeddings": True, "bos_token_id": None, "pad_token_id": None,
}  # fmt: skip
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")
_MISTRAL_STOP = 2


@dataclass(frozen=True)
class Folder:
    """A profile's folder. The name of ``path`` changes with what is in it."""

    path: Path
    surrogate: bool
    """Whether its vocabulary is another model's."""
    model: str
    """Whose vocabulary it has, as records name it."""
    template: str
    """Where its template is from."""

    @property
    def identity(self) -> str:
        return self.path.name


def wants_surrogates(asked: bool = False) -> bool:
    """Whether the hub is to be asked only for what has no surrogate."""
    return asked or os.environ.get(SURROGATES, "") not in ("", "0")


def needs_hub(profile: Profile) -> bool:
    """Whether ``--surrogates`` leaves a profile out: nothing but its recipe is known."""
    return not profile.listed and profile.markers is None


def _made(fill: Callable[[Path], None], *key: object) -> Path:
    target = cache_dir() / "models" / digest("profile", METHOD, *key)
    if not target.is_dir():
        with models.drafting(target) as draft:
            fill(draft)
    return target.resolve()


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}
    except (ValueError, TypeError):
        raise HarnessError(f"the model's {path.name} is not a JSON object") from None


def _pose(folder: Path, size: int, stops: list[int]) -> None:
    """Make the model a small Llama, which every release loads on any GPU."""
    (folder / "config.json").write_text(json.dumps({**_SMALL_LLAMA, "vocab_size": size, "eos_token_id": stops}))
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": stops}))


def _write_settings(folder: Path, settings: dict[str, Any], template: str | None) -> None:
    """Older tokenizers read the template from their settings, and newer ones from its own file."""
    if template:
        settings = {**settings, "chat_template": pinned.file(template).read_text(encoding="utf-8")}
        (folder / "chat_template.jinja").write_text(settings["chat_template"], encoding="utf-8")
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def _ids(tokenizer: dict[str, Any]) -> dict[str, int]:
    vocabulary = tokenizer["model"]["vocab"]
    if isinstance(vocabulary, list):  # a unigram model lists pieces with their scores
        vocabulary = {piece: token for token, (piece, _) in enumerate(vocabulary)}
    return {**vocabulary, **{entry["content"]: entry["id"] for entry in tokenizer["added_tokens"]}}


def _fill_surrogate(folder: Path, base: Path, markers: Markers, template: str | None) -> None:
    tokenizer = _read(base / "tokenizer.json")
    ids = _ids(tokenizer)
    entries = {entry["content"]: entry for entry in tokenizer["added_tokens"]}
    special = (*markers.stops, *filter(None, [markers.bos]), *markers.special)
    for text in (*special, *markers.added):
        plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
        entries[text] = {"id": ids.setdefault(text, len(ids)), "content": text, **plain, "special": text in special}
    tokenizer["added_tokens"] = sorted(entries.values(), key=lambda entry: entry["id"])
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast", "clean_up_tokenization_spaces": False,
        "eos_token": markers.stops[0], "bos_token": markers.bos, **markers.settings,
    }  # fmt: skip
    _write_settings(folder, settings, template)
    _pose(folder, len(ids), [ids[text] for text in markers.stops])


def _fill_real(folder: Path, source: Path, profile: Profile) -> None:
    for path in source.iterdir():
        if path.suffix == ".jinja" or path.name in _TOKENIZER_FILES or not profile.listed:
            shutil.copyfile(path, folder / path.name)
    settings = _read(source / "tokenizer_config.json")
    if profile.replaces_template:
        _write_settings(folder, settings, profile.template)
    if not profile.listed:
        return  # its architecture may choose its renderer, and no flag of ours says which
    config = _read(source / "config.json")
    config = {**config, **config.get("text_config", {})}
    stops = _read(source / "generation_config.json").get("eos_token_id", config.get("eos_token_id", []))
    size = max(max(_ids(_read(source / "tokenizer.json")).values()) + 1, config.get("vocab_size") or 0)
    _pose(folder, size, [stops] if isinstance(stops, int) else stops)


def _built_in(profile: Profile) -> str:
    return pinned.describe(profile.template) if profile.template else "built into vLLM"


def _real(profile: Profile) -> Folder:
    model = profile.models[0]
    source = models.fetch(model, weights=False)
    if not any((source / name).is_file() for name in ("tokenizer.json", *(() if profile.listed else ("tekken.json",)))):
        raise HarnessError(f"{model} has no tokenizer.json, and we run no code from the hub")
    template = _built_in(profile) if profile.replaces_template else f"the hub: {model}"
    contents = [(path.name, path.stat().st_size) for path in sorted(source.glob("*.j*"))]
    path = _made(lambda draft: _fill_real(draft, source, profile), model, contents, template, profile.listed)
    return Folder(path, False, model, template)


def _packaged(profile: Profile, vocabulary: str, size: int) -> Folder:
    def fill(folder: Path) -> None:
        name = "tekken.json" if vocabulary.endswith(".json") else f"tokenizer.model{Path(vocabulary).suffix}"
        shutil.copyfile(pinned.file(vocabulary), folder / name)
        _pose(folder, size, [_MISTRAL_STOP])

    source = pinned.describe(vocabulary)
    return Folder(_made(fill, source), False, profile.models[0], source)


def _surrogate(profile: Profile, markers: Markers) -> Folder:
    model = known().profiles[PLAIN].models[0]

    def fill(folder: Path) -> None:
        _fill_surrogate(folder, models.fetch(model, weights=False), markers, profile.template)

    return Folder(_made(fill, model, to_builtins(markers), _built_in(profile)), True, model, _built_in(profile))


def profile_folder(profile: Profile, *, surrogates: bool = False) -> Folder:
    """A profile's folder: from the hub, or a surrogate if that is asked for or the hub does not give the model."""
    if profile.markers is None:
        if wants_surrogates(surrogates) and needs_hub(profile):
            raise HarnessError(f"the profile {profile.name} has no surrogate", "Only the hub has its template.")
        return _real(profile)
    markers = known().markers[profile.markers]
    if markers.vocabulary:
        return _packaged(profile, markers.vocabulary, markers.size)
    if wants_surrogates(surrogates):
        return _surrogate(profile, markers)
    try:
        return _real(profile)
    except GuidecheckError:
        return _surrogate(profile, markers)
