"""Templates and tokenizers out of packages that are pinned by version and hash. Nothing in them is installed or run."""

import posixpath
from pathlib import Path

from msgspec.structs import replace

from ..deployment.profiles import Package, known
from ..errors import HarnessError
from ..paths import cache_dir
from ..util.digests import digest
from .index import Index
from .models import drafting


def _unpacked(package: Package) -> Path:
    target = cache_dir() / "models" / digest(package.sha256 or package.version, package.folder)
    if not target.is_dir():
        index = Index()
        listed = index.files(package.project, package.version)
        # An index need not give hashes. The download is checked either way.
        fitting = [file for file in listed if file.sha256 in (package.sha256, "")]
        fitting.sort(key=lambda file: (not file.sha256, not file.name.endswith("-any.whl"), file.is_wheel))
        if not fitting:
            raise HarnessError(f"the index has no file of {package.project} {package.version} with the pinned hash")
        files = index.checked(fitting[0], package.sha256, lambda path: posixpath.dirname(path) == package.folder)
        with drafting(target) as draft:
            for path, content in files.items():
                (draft / posixpath.basename(path)).write_bytes(content)
    return target


def _split(reference: str) -> tuple[Package, str]:
    """``PACKAGE@VERSION@HASH:FILE`` is in another release of a pinned package."""
    package, _, name = reference.partition(":")
    if "@" not in package:
        return known().packages[package], name
    package, version, sha256 = package.split("@")
    return replace(known().packages[package], version=version, sha256=sha256), name


def describe(reference: str) -> str:
    """Where ``PACKAGE:FILE`` is, in words that anyone can follow."""
    package, name = _split(reference)
    return f"{package.project} {package.version}: {package.folder}/{name}"


def file(reference: str) -> Path:
    """``PACKAGE:FILE``. Its package is downloaded once."""
    package, name = _split(reference)
    path = _unpacked(package) / name
    if not path.is_file():
        raise HarnessError(f"there is no such file as {describe(reference)}")
    return path
