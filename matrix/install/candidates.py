"""The installs to try for a target, in order: the plain one, and then the mended one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from ..axes import Axes
from ..cells import Cell, native_arch
from ..errors import HarnessError, UsageError
from ..outcomes import Outcome
from ..paths import cache_dir
from ..util.digests import digest
from ..util.scrub import brief, scrub
from .resolver import NEVER, Wish, requirement_lines, resolve, uv, wheels_only, wish_for
from .runners.base import Built, Recipe, Runner
from .target import Candidate, Target, find_interpreter

if TYPE_CHECKING:
    from .runners.docker import DockerRunner


def _name(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def _wheel_release(wheel: Path) -> str:
    try:
        name, version, *_ = parse_wheel_filename(wheel.name)
    except ValueError as error:
        raise UsageError(f"--wheel {wheel}: {error}") from None
    if name != "vllm" or not wheel.is_file():
        raise UsageError(f"--wheel {wheel} " + ("is not vLLM's" if wheel.is_file() else "does not exist"))
    return str(version)


def _adjusted(wish: Wish, target: Target) -> Wish:
    """A wish with the user's wheel and requirements. Those override vLLM's pins: a bump is the point of them."""
    first = f"vllm @ {target.wheel.resolve().as_uri()}" if target.wheel else wish.requirements[0]
    bumped = set(map(_name, target.extra))
    requirements, overrides = (
        [item for item in items if _name(item) not in bumped] for items in (wish.requirements[1:], wish.overrides)
    )
    return replace(wish, requirements=(first, *requirements, *target.extra), overrides=(*overrides, *target.extra))


def _from_index(target: Target, axes: Axes, runner: Runner) -> Iterator[Candidate]:
    cell = target.cell or Cell("", axes.default_vendor, "", runner.cpu_arch(), axes.default_python)
    if target.wheel:
        cell = replace(cell, vllm=_wheel_release(target.wheel))
    if cell.vllm not in axes.releases:  # there is no day to go back to
        axes = replace(axes, mends=tuple(mend for mend in axes.mends if not mend.release_day))
    installs = ("today", "mended") if axes.mends_for(cell.vllm) else ("today",)
    for install in installs:
        wish = _adjusted(wish_for(axes, cell, install), target)
        resolution = resolve(wish)
        recipe = Recipe(cell, resolution.pins, wish.stubs, wish.source_packages)
        description = {
            "python": cell.python,
            "requirements": [scrub(item) for item in wish.requirements],
            "overrides": [scrub(item) for item in wish.overrides],
            "exclude_newer": wish.exclude_newer,
            "stubs": list(wish.stubs),
            "mends": [{"id": name, "why": why} for name, why in wish.mends],
            **runner.describe(cell),
        }
        usable = recipe if resolution.outcome == Outcome.PASS else None
        yield Candidate(cell, install, target.build, install == installs[-1], resolution, usable, None, description)


def _added(extra: Sequence[str], cell: Cell, installed: dict[str, str], axes: Axes) -> Path:
    """A folder with the added requirements and whatever they need that the user's environment lacks."""
    bumped = set(map(_name, extra))
    kept = tuple(name + NEVER for name in installed if name not in bumped)
    resolution = resolve(Wish(tuple(extra), kept, cell.python, cell.cpu_arch, glibc=axes.glibc))
    if resolution.outcome != Outcome.PASS:
        kind = HarnessError if resolution.outcome == Outcome.HARNESS_ERROR else UsageError
        raise kind(f"--with cannot be met: {resolution.detail}")
    folder = cache_dir() / "added" / digest(resolution.pins, cell.python, cell.cpu_arch)
    platform = f"--python-platform={cell.cpu_arch}-manylinux_{axes.glibc.replace('.', '_')}"
    arguments = ["pip", "install", "--no-deps", "-r", "-", f"--target={folder}", f"--python-version={cell.python}"]
    done = uv([*arguments, platform, *wheels_only(())], stdin=requirement_lines(resolution.pins))
    if done.returncode:
        raise HarnessError(f"could not install --with: {brief(done.stderr)}")
    return folder


def _vendor(packages: dict[str, str]) -> str:
    builds = packages["vllm"] + packages.get("torch", "")
    if "rocm" in builds or "amdsmi" in packages:
        return "rocm"
    return "cpu" if "cpu" in builds else "cuda"


def _users_own(target: Target, axes: Axes, runner: Runner) -> Candidate:
    image_id = cast("DockerRunner", runner).fetch(target.image) if target.image else None
    built = Built(target.image or str(find_interpreter(target.python or "")), foreign=True)
    with runner.open(built, None) as agent:
        facts = agent.facts
    packages = facts.packages
    if "vllm" not in packages:
        raise UsageError(f"vLLM is not installed in {built.location}")
    cell = Cell(packages["vllm"], _vendor(packages), "", native_arch(facts.cpu_arch), facts.python)
    built = replace(built, vendor=cell.vendor)
    if target.extra:
        built = replace(built, added=_added(target.extra, cell, packages, axes))
    description = {
        "python": cell.python,
        "packages": packages,
        "base_image_id": image_id,
        "added": built.added and built.added.name,
        "source": facts.source,
    }
    return Candidate(cell, None, target.build, built=built, description=description)


def candidates(target: Target, axes: Axes, runner: Runner) -> Iterator[Candidate]:
    """The installs to try, until one works."""
    if target.image or target.python:
        yield _users_own(target, axes, runner)
    elif target.cell and target.cell.vendor != "cuda":
        from .vendor_candidates import vendor_candidates  # slow to import

        yield from vendor_candidates(target, axes, runner)
    else:
        yield from _from_index(target, axes, runner)
