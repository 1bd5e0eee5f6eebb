"""Starting a new environment with the packages that an existing one already has, as hard links.

Neighbouring releases mostly share their torch, which is most of the download, the disk and the byte-compiling.
"""

import csv
import os
from pathlib import Path

from packaging.utils import canonicalize_name


def _site_packages(environment: Path) -> Path:
    return next(environment.glob("lib/python*/site-packages"))


def _files(site: Path, info: Path) -> list[str]:
    """A distribution's files relative to ``site``, with their bytecode, less scripts tied to their interpreter.

    Nothing, if any is missing: the installer would take the copy for whole, and vLLM would get the blame.
    """
    with (info / "RECORD").open(encoding="utf-8", newline="") as file:
        listed = [row[0] for row in csv.reader(file) if row]
    names = [name for name in listed if not name.startswith("../") and not name.endswith(".pyc")]
    if not all(os.path.isfile(os.path.join(site, name)) for name in names):
        return []
    tag = site.parent.name.replace("python", "cpython-").replace(".", "")
    compiled = [f"{folder}/__pycache__/{name[:-3]}.{tag}.pyc" for folder, name in map(os.path.split, names) if folder]
    optional = [name for name in {*compiled, *listed}.difference(names) if os.path.isfile(os.path.join(site, name))]
    return names + [name for name in optional if not (name.startswith("../") and _is_script(site / name))]


def _is_script(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"#!"


def link_packages(donor: Path, target: Path, names: set[str]) -> None:
    """Give ``target`` the named distributions of ``donor``. Installers replace files, so neither changes the other."""
    source, site = _site_packages(donor), _site_packages(target)
    made: set[str] = set()
    for info in source.glob("*.dist-info"):
        if canonicalize_name(info.name.partition("-")[0]) not in names:
            continue
        for name in _files(source, info):
            old, new = os.path.join(source, name), os.path.join(site, name)
            if not os.path.exists(new):
                if (folder := os.path.dirname(new)) not in made:
                    os.makedirs(folder, exist_ok=True)
                    made.add(folder)
                os.link(old, new)
