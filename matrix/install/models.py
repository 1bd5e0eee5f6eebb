"""Fetching the model that a cell serves. Cells have no network, so the host does it."""

import os
import shutil
import tempfile
from pathlib import Path

from ..errors import HarnessError, UsageError
from ..paths import cache_dir
from ..util.digests import digest
from ..util.scrub import brief

_TEXT = ["*.json", "merges.txt", "vocab.txt", "*.model", "*.jinja", "*.tiktoken"]


def has_weights(folder: Path) -> bool:
    """Whether a model's folder is enough to generate with."""
    return any(folder.glob("*.safetensors")) or any(folder.glob("pytorch_model*.bin"))


def identity(name: str) -> str:
    """What a record's fingerprint knows of a model: a hub name, or a folder's files."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        return name
    return digest([(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in sorted(folder.glob("*.*"))])


def label(name: str) -> str:
    """How records name a model: never by a path of this machine."""
    folder = Path(name).expanduser()
    return f"folder {folder.resolve().name}" if folder.is_dir() else name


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
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=target.parent))
    for path in {path for pattern in patterns for path in source.glob(pattern)}:
        try:
            os.link(path.resolve(), draft / path.name)
        except OSError:
            shutil.copyfile(path, draft / path.name)
    try:
        draft.rename(target)
    except OSError:
        shutil.rmtree(draft)  # another process got there first


def fetch(name: str, *, weights: bool = True) -> Path:
    """A folder with the model's configuration and tokenizer and, if asked, its weights."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        whole, text = (cache_dir() / "models" / digest(name, kind) for kind in ("whole", "text"))
        folder = whole if weights or whole.is_dir() else text
        if not folder.is_dir():
            _download(name, [*_TEXT, "*.safetensors"] if weights else _TEXT, folder)
    if not (folder / "config.json").is_file():
        raise UsageError(f"the model {name!r} has no config.json")
    return folder.resolve()
