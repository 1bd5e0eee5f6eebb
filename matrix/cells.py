"""Cells: one readable id for each combination of the axes, chosen by globs."""

import platform
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import TypeVar

from .axes import Axes
from .errors import UsageError, nearest

T = TypeVar("T")


@dataclass(frozen=True)
class Cell:
    """One release on one kind of machine."""

    vllm: str
    vendor: str
    gpu_arch: str
    cpu_arch: str
    python: str

    @property
    def id(self) -> str:
        """Such as ``0.35.0-cuda-sm90-x86_64-py3.11``."""
        return f"{self.vllm}-{self.vendor}-{self.gpu_arch}-{self.cpu_arch}-py{self.python}"


def native_arch(machine: str | None = None) -> str:
    """A CPU architecture, this machine's by default, as cell ids spell it."""
    name = (machine or platform.machine()).lower()
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(name, name)


def every(axes: Axes) -> list[Cell]:
    """Every cell, newest release first."""
    return [
        Cell(release, name, gpu_arch, cpu_arch, python)
        for release in reversed(axes.releases)
        for name, vendor in axes.vendors.items()
        for cpu_arch in vendor.cpu_archs
        for python in axes.pythons
        for gpu_arch in vendor.gpu_archs
    ]


def default(axes: Axes) -> list[Cell]:
    """The cells that run when none is chosen."""
    wanted = (axes.default_vendor, native_arch(), axes.default_python)
    return [
        cell
        for cell in every(axes)
        if cell.vllm in axes.default_releases and (cell.vendor, cell.cpu_arch, cell.python) == wanted
    ]


def _unknown(pattern: str, axes: Axes, cells: Sequence[Cell]) -> UsageError:
    """Name the part of a selector that matches nothing, when one does, and the value nearest to it."""
    vendors = axes.vendors.values()
    values = {
        *axes.releases,
        *axes.vendors,
        *(arch for vendor in vendors for arch in (*vendor.gpu_archs, *vendor.cpu_archs)),
        *(f"py{python}" for python in axes.pythons),
    }
    for part in pattern.split("-"):
        if not any(fnmatchcase(value, part) for value in values):
            return UsageError(f"no cell matches {pattern!r}: {part!r} is on no axis", nearest(part, sorted(values)))
    close = [cell.id for cell in cells if fnmatchcase(cell.vllm, pattern.split("-")[0])][:500]
    return UsageError(f"no cell matches {pattern!r}", nearest(pattern, close or [cell.id for cell in default(axes)]))


def select(axes: Axes, patterns: Iterable[str]) -> list[Cell]:
    """The cells whose id matches any of the globs. A glob may leave off trailing parts: ``0.35.0`` is ``0.35.0-*``."""
    cells = every(axes)
    ids = [cell.id for cell in cells]
    chosen: set[str] = set()
    for pattern in patterns:
        matched = {name for name in ids if fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}-*")}
        if not matched:
            raise _unknown(pattern, axes, cells)
        chosen |= matched
    return [cell for cell, name in zip(cells, ids, strict=True) if name in chosen]


def to_serve(axes: Axes, cells: Sequence[Cell]) -> list[Cell]:
    """The cells among these to install and serve.

    An axis that the selection leaves wholly open takes its default, so that ``0.35.0-*`` means one install rather
    than thirty. GPU architectures share an install, so one cell stands for them all.
    """
    pythons: dict[Cell, set[str]] = {}
    cpu_archs: dict[Cell, set[str]] = {}
    vendors: dict[str, set[str]] = {}
    for cell in cells:
        pythons.setdefault(replace(cell, python=""), set()).add(cell.python)
        cpu_archs.setdefault(replace(cell, cpu_arch=""), set()).add(cell.cpu_arch)
        vendors.setdefault(cell.vllm, set()).add(cell.vendor)
    found: dict[Cell, Cell] = {}
    for cell in cells:
        if (
            (cell.python == axes.default_python or pythons[replace(cell, python="")] != set(axes.pythons))
            and (cell.cpu_arch == native_arch() or len(cpu_archs[replace(cell, cpu_arch="")]) == 1)
            and (cell.vendor == axes.default_vendor or axes.default_vendor not in vendors[cell.vllm])
        ):
            found.setdefault(replace(cell, gpu_arch=""), cell)
    return list(found.values())


def shard(items: Sequence[T], which: str | None) -> list[T]:
    """Share ``I`` of ``N`` equal shares, counted from 1."""
    if which is None:
        return list(items)
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", which)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"--shard {which!r} is not I/N with I from 1 to N", "For example: --shard 1/4.")
    return list(items[int(match[1]) - 1 :: int(match[2])])
