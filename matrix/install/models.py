"""Fetching the model that a cell serves. Cells have no network, so the host does it."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..deployment.profiles import CUT_MODEL
from ..errors import HarnessError, UsageError
from ..paths import cache_dir
from ..util.digests import digest
from ..util.scrub import brief

_TEXT = ["*.json", "merges.txt", "vocab.txt", "*.model", "*.jinja", "*.tiktoken"]
SMALL_VOCABULARY = 2000
"""Triton's interpreter walks a vocabulary block by block, so the emulated worker gets this much of the default one."""


def small(name: str) -> str:
    """The name of a model's tokenizer, cut down for emulation."""
    return f"{name}:{SMALL_VOCABULARY}"


def has_weights(folder: Path) -> bool:
    """Whether a model's folder is enough to generate with."""
    return any(folder.glob("*.safetensors")) or any(folder.glob("pytorch_model*.bin"))


def identity(name: str) -> str:
    """What a record's fingerprint knows of a model: a hub name, or a folder's files."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        return f"{identity(cut['name'])}:{cut['size']}" if (cut := CUT_MODEL.fullmatch(name)) else name
    return digest([(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in sorted(folder.glob("*.*"))])


def label(name: str) -> str:
    """How records name a model: never by a path of this machine."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        return f"folder {folder.resolve().name}"
    return f"{label(cut['name'])}:{cut['size']}" if (cut := CUT_MODEL.fullmatch(name)) else name


@contextmanager
def drafting(target: Path) -> Iterator[Path]:
    """A folder to fill, which then becomes ``target`` at once."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as draft:
        yield Path(draft)
        with suppress(OSError):  # another process got there first
            Path(draft).rename(target)


def _download(name: str, patterns: list[str], target: Path) -> None:
    from huggingface_hub import errors, snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    try:
        source = Path(snapshot_download(name, allow_patterns=patterns, ignore_patterns=["*/*"]))
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        hint = "A gated or private model needs HF_TOKEN." if isinstance(error, errors.RepositoryNotFoundError) else None
        raise UsageError(f"--model {name!r} is neither a folder nor a model that the hub gives us", hint) from None
    except Exception as error:  # the hub's client raises those of whichever HTTP library it has
        raise HarnessError(f"could not download {name}: {brief(str(error))}") from None
    with drafting(target) as draft:
        for path in {path for pattern in patterns for path in source.glob(pattern)}:
            try:
                os.link(path.resolve(), draft / path.name)
            except OSError:
                shutil.copyfile(path, draft / path.name)


def _cut(name: str, size: int, target: Path) -> None:
    """Keep a byte-pair vocabulary's first tokens. Merges come in order, so these are a tokenizer by themselves."""
    source = fetch(name, weights=False)
    try:
        tokenizer, config = (json.loads((source / f"{part}.json").read_bytes()) for part in ("tokenizer", "config"))
        model = tokenizer["model"]
        kept = {piece: token for piece, token in model["vocab"].items() if token < size}
        lost = [piece for piece in model["vocab"] if len(piece) == 1 and piece not in kept]
        lost += [entry["content"] for entry in tokenizer["added_tokens"] if entry["id"] >= size]
        pairs = ((merge, merge.split(" ") if isinstance(merge, str) else merge) for merge in model["merges"])
        model.update(vocab=kept, merges=[merge for merge, pair in pairs if kept.keys() >= {*pair, "".join(pair)}])
    except (OSError, ValueError, KeyError, AttributeError):
        raise UsageError(f"the vocabulary of {name!r} cannot be cut: it has no byte-pair tokenizer.json") from None
    if lost:
        raise UsageError(f"the first {size} tokens of {name!r} lack {lost[0]!r}", "Name the whole model.")
    with drafting(target) as draft:
        (draft / "tokenizer.json").write_text(json.dumps(tokenizer))
        (draft / "config.json").write_text(json.dumps({**config, "vocab_size": len(kept)}))
        for pattern in ("tokenizer_config.json", "special_tokens_map.json", "generation_config.json", "*.jinja"):
            for path in source.glob(pattern):
                shutil.copyfile(path, draft / path.name)


def fetch(name: str, *, weights: bool = True) -> Path:
    """A folder with the model's configuration and tokenizer and, if asked, its weights.

    ``NAME:SIZE`` is the first tokens of a model's vocabulary, and has no weights.
    """
    folder = Path(name).expanduser()
    if not folder.is_dir() and (cut := CUT_MODEL.fullmatch(name)):
        if weights:
            raise UsageError(f"a cut vocabulary such as {name!r} has no weights", "Choose steered probes with --probe.")
        folder = cache_dir() / "models" / digest(identity(name), "cut")
        if not folder.is_dir():
            _cut(cut["name"], int(cut["size"]), folder)
    elif not folder.is_dir():
        whole, text = (cache_dir() / "models" / digest(name, kind) for kind in ("whole", "text"))
        folder = whole if weights or whole.is_dir() else text
        if not folder.is_dir():
            _download(name, [*_TEXT, "*.safetensors"] if weights else _TEXT, folder)
    if not (folder / "config.json").is_file():
        raise UsageError(f"the model {name!r} has no config.json")
    return folder.resolve()
