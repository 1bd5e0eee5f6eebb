"""Reading and checking ``axes.toml``."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from .errors import nearest
from .paths import PACKAGE, bundled
from .util.typed import converted, read_toml

DEFAULT_PATH = PACKAGE / "axes.toml"

_SOME = Meta(min_length=1)
_MajorMinor = Annotated[str, Meta(pattern=r"^\d+\.\d+$")]


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    """A table of the file."""


def _parse_each(key: str, values: Iterable[str], parse: Callable[[str], object]) -> None:
    for value in values:
        try:
            parse(value)
        except ValueError as error:
            raise ValueError(f"{key}: {value!r}: {str(error).splitlines()[0]}") from None


def _find_each(key: str, values: Iterable[str], known: Collection[str]) -> None:
    for value in values:
        if value not in known:
            raise ValueError(f"{key}: unknown value {value!r}. {nearest(value, known)}")


class Vendor(_Table, frozen=True):
    """The architectures that one kind of build is made for."""

    cpu_archs: Annotated[tuple[Literal["x86_64", "aarch64"], ...], _SOME]
    gpu_archs: Annotated[tuple[str, ...], _SOME]


class Mend(_Table, frozen=True):
    """A change to the plain install that some releases need in order to work."""

    id: str
    releases: str
    why: str
    add: tuple[str, ...] = ()
    override: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    stubs: tuple[str, ...] = ()
    release_day: bool = False

    def __post_init__(self) -> None:
        _parse_each("releases", [self.releases], SpecifierSet)
        _parse_each("add, override or drop", (*self.add, *self.override, *self.drop), Requirement)
        _find_each("stubs", self.stubs, [path.name for path in (bundled("probes") / "stubs").glob("[!_]*")])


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


class _Defaults(_Table, frozen=True):
    releases: Annotated[tuple[str, ...], _SOME]
    vendor: str
    python: str
    model: str
    base_image: str
    glibc: _MajorMinor
    also_serve: tuple[str, ...] = ()


class _OtherAxes(_Table, frozen=True):
    pythons: Annotated[tuple[_MajorMinor, ...], _SOME]


class _Install(_Table, frozen=True):
    source_packages: tuple[str, ...] = ()


class _File(_Table, frozen=True):
    defaults: _Defaults
    axes: _OtherAxes
    vendors: dict[str, Vendor]
    install: _Install
    releases: dict[str, date]
    mends: tuple[Mend, ...] = ()

    def __post_init__(self) -> None:
        _parse_each("releases", self.releases, Version)
        _parse_each("install.source_packages", self.install.source_packages, Requirement)
        _find_each("vendors", self.vendors, ("cuda", "rocm", "cpu"))
        _find_each("defaults.releases", self.defaults.releases, self.releases)
        _find_each("defaults.also_serve", self.defaults.also_serve, self.releases)
        _find_each("defaults.vendor", [self.defaults.vendor], self.vendors)
        _find_each("defaults.python", [self.defaults.python], self.axes.pythons)


def load(path: Path | None = None) -> Axes:
    """The axes in ``path``, or the ones that guidecheck ships."""
    path = path or DEFAULT_PATH
    file = converted(read_toml(path), _File, str(path))
    return Axes(
        releases={name: file.releases[name] for name in sorted(file.releases, key=Version)},
        vendors=file.vendors,
        pythons=file.axes.pythons,
        mends=file.mends,
        source_packages=file.install.source_packages,
        default_releases=file.defaults.releases,
        also_serve=file.defaults.also_serve,
        default_vendor=file.defaults.vendor,
        default_python=file.defaults.python,
        model=file.defaults.model,
        base_image=file.defaults.base_image,
        glibc=file.defaults.glibc,
    )
