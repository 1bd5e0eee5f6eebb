"""What to test, and one install of it."""

import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from ..agent import overlay, versions
from ..cells import Cell
from ..errors import UsageError
from ..util.digests import digest
from ..util.scrub import scrub
from .resolver import Resolution
from .runners.base import Built, Recipe, Runner


@dataclass(frozen=True)
class Target:
    """What to test: a cell's release, or the user's own image, interpreter or wheel, with any added requirements."""

    cell: Cell | None
    image: str | None = None
    python: str | Path | None = None
    wheel: Path | None = None
    extra: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if sum(item is not None for item in (self.image, self.python, self.wheel)) > 1:
            raise UsageError("give only one of --image, --python and --wheel")
        for item in self.extra:
            try:
                Requirement(item)
            except ValueError:
                raise UsageError(f"--with {item!r} is not a requirement", "For example: xgrammar==0.2.8.") from None

    @property
    def build(self) -> str | None:
        """How records name anything but the official release. It holds no path or registry of the user's."""
        parts = [f"with {scrub(item)}" for item in self.extra]
        if self.image:
            host, _, rest = self.image.partition("/")
            parts.insert(0, f"image {rest if rest and ('.' in host or ':' in host) else self.image}")
        elif self.python:
            parts.insert(0, f"python {find_interpreter(self.python).parent.parent.name}")
        elif self.wheel:
            parts.insert(0, f"wheel {self.wheel.name}")
        return ", ".join(parts) or None


@dataclass(frozen=True)
class Candidate:
    """One install. It has a ``recipe`` if we are to make it, and is ``built`` already if it is the user's own."""

    cell: Cell
    install: str | None
    build: str | None
    last: bool = True
    resolution: Resolution | None = None
    recipe: Recipe | None = None
    built: Built | None = None
    description: dict[str, Any] = field(default_factory=dict)

    def fingerprint(self, runner: Runner) -> str:
        """A digest of what is installed, where, and of the probe code."""
        installed = self.recipe.id if self.recipe else None
        return digest(installed, self.description, runner.name, versions.probes_version(), overlay.machine_id())


def find_interpreter(python: str | Path) -> Path:
    """An interpreter or its environment's folder. Links stay, since a virtual environment's interpreter is one."""
    path = Path(python).expanduser()
    found = shutil.which(path / "bin/python" if path.is_dir() else os.fspath(python)) or shutil.which(path)
    if found is None:
        raise UsageError(f"--python {python} is not a Python interpreter or an environment's folder")
    return Path(found).absolute()
