"""Reading and checking ``axes.toml``."""

import re
import tomllib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from .errors import UsageError, nearest
from .paths import PACKAGE, bundled
from .util.text import read_text

DEFAULT_PATH = PACKAGE / "axes.toml"


@dataclass(frozen=True)
class Vendor:
    """The architectures that one kind of build is made for."""

    cpu_archs: tuple[str, ...]
    gpu_archs: tuple[str, ...]


@dataclass(frozen=True)
class Mend:
    """A change to the plain install that some releases need in order to work."""

    id: str
    releases: str
    why: str
    add: tuple[str, ...] = ()
    override: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    stubs: tuple[str, ...] = ()
    release_day: bool = False


@dataclass(frozen=True)
class Axes:
    """Everything that ``axes.toml`` says. ``releases`` gives each release's day, oldest first."""

    releases: dict[str, date]
    vendors: dict[str, Vendor]
    pythons: tuple[str, ...]
    mends: tuple[Mend, ...]
    source_packages: tuple[str, ...]
    default_releases: tuple[str, ...]
    also_serve: tuple[str, ...]
    default_vendor: str
    default_python: str
    model: str
    base_image: str
    glibc: str

    def mends_for(self, release: str) -> tuple[Mend, ...]:
        """The mends known for a release."""
        return tuple(mend for mend in self.mends if SpecifierSet(mend.releases).contains(release, prereleases=True))

    def served_releases(self) -> list[str]:
        """The last patch of each minor, and the releases in ``also_serve``."""
        chosen = {*{Version(name).release[:2]: name for name in self.releases}.values(), *self.also_serve}
        return [name for name in self.releases if name in chosen]


class _Table:
    """One TOML table, read with errors that name the file and the key."""

    def __init__(self, raw: object, where: str, keys: Iterable[str] | None = None) -> None:
        if not isinstance(raw, dict):
            raise UsageError(f"{where} must be a table")
        self.raw: dict[str, Any] = raw
        self.where = where
        for key in raw if keys is not None else ():
            self.check(key, "key", list(keys or ()))

    def check(self, value: str, key: str, valid: Iterable[str] | Callable[[str], object] | None) -> str:
        if callable(valid):
            try:
                valid(value)
            except ValueError as error:
                raise UsageError(f"{self.where}: {key}: {str(error).splitlines()[0]}") from None
        elif valid is not None and value not in valid:
            raise UsageError(f"{self.where}: unknown {key} {value!r}", nearest(value, valid))
        return value

    def get(self, key: str, kind: type, default: object = None) -> Any:
        value = self.raw.get(key, default)
        if value is None:
            raise UsageError(f"{self.where}: {key!r} is missing")
        if type(value) is not kind:
            raise UsageError(f"{self.where}: {key!r} must be a {kind.__name__}, not {value!r}")
        return value

    def table(self, key: str, keys: Iterable[str] | None = None) -> "_Table":
        return _Table(self.get(key, dict), f"{self.where} [{key}]", keys)

    def text(self, key: str, valid: Iterable[str] | Callable[[str], object] | None = None) -> str:
        return self.check(self.get(key, str), key, valid)

    def texts(
        self, key: str, valid: Iterable[str] | Callable[[str], object] | None = None, *, optional: bool = False
    ) -> tuple[str, ...]:
        values = self.get(key, list, [] if optional else None)
        if not all(isinstance(value, str) for value in values) or not (values or optional):
            raise UsageError(f"{self.where}: {key!r} must be a list of strings, not {values!r}")
        return tuple(self.check(value, key, valid) for value in values)


def _major_minor(text: str) -> None:
    if not re.fullmatch(r"\d+\.\d+", text):
        raise ValueError(f"{text!r} is not of the form 3.11")


def _mend(raw: object, where: str) -> Mend:
    table = _Table(raw, where, Mend.__dataclass_fields__)
    stubs = [path.name for path in (bundled("probes") / "stubs").glob("[!_]*")]
    return Mend(
        id=table.text("id"),
        releases=table.text("releases", SpecifierSet),
        why=table.text("why"),
        add=table.texts("add", Requirement, optional=True),
        override=table.texts("override", Requirement, optional=True),
        drop=table.texts("drop", Requirement, optional=True),
        stubs=table.texts("stubs", stubs, optional=True),
        release_day=table.get("release_day", bool, False),
    )


def load(path: Path | None = None) -> Axes:
    """The axes in ``path``, or the ones that guidecheck ships."""
    path = path or DEFAULT_PATH
    try:
        raw = tomllib.loads(read_text(path, 1 << 20))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None
    top = _Table(raw, str(path), ("defaults", "axes", "vendors", "install", "mends", "releases"))
    days = top.table("releases")
    names = sorted((days.check(name, "release", Version) for name in days.raw), key=Version)
    vendor_tables = top.table("vendors", ("cuda", "rocm", "cpu"))
    vendors = {}
    for name in vendor_tables.raw:
        table = vendor_tables.table(name, Vendor.__dataclass_fields__)
        vendors[name] = Vendor(table.texts("cpu_archs", ("x86_64", "aarch64")), table.texts("gpu_archs"))
    pythons = top.table("axes", ("pythons",)).texts("pythons", _major_minor)
    defaults = top.table("defaults", ("releases", "vendor", "python", "model", "base_image", "glibc", "also_serve"))
    return Axes(
        releases={name: days.get(name, date) for name in names},
        vendors=vendors,
        pythons=pythons,
        mends=tuple(_mend(item, f"{path} [[mends]] {n}") for n, item in enumerate(top.get("mends", list, []), 1)),
        source_packages=top.table("install", ("source_packages",)).texts("source_packages", Requirement, optional=True),
        default_releases=defaults.texts("releases", names),
        also_serve=defaults.texts("also_serve", names, optional=True),
        default_vendor=defaults.text("vendor", list(vendors)),
        default_python=defaults.text("python", pythons),
        model=defaults.text("model"),
        base_image=defaults.text("base_image"),
        glibc=defaults.text("glibc", _major_minor),
    )
