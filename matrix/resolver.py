"""Asking uv which exact versions an install would bring, for any platform, without installing."""

import json
import re
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from .axes import Axes
from .cells import Cell
from .network import installer_environment, machine_fault
from .paths import cache_dir
from .store import brief, digest
from .textio import write_atomic

_NEVER = "; sys_platform == 'never'"
_BLOCKERS = (
    (r"there (?:is no version|are no versions) of ([\w.-]+)(\S*)", "{} is not on this index"),
    (r"([\w.-]+)() was not found in the package registry", "{} is not on this index"),
    (r"([\w.-]+)(\S*) (?:has|have) no (?:usable )?wheels", "{} has no wheel for this platform and Python"),
    (r"does not satisfy Python\S+ and ([\w.-]+)(\S*) depends on", "{} does not support this Python"),
)


@dataclass(frozen=True)
class Wish:
    """What to install, and for which platform. ``mends`` gives each applied mend's id and reason."""

    requirements: tuple[str, ...]
    overrides: tuple[str, ...] = ()
    python: str = "3.11"
    cpu_arch: str = "x86_64"
    exclude_newer: str | None = None
    source_packages: tuple[str, ...] = ()
    glibc: str = "2.36"
    stubs: tuple[str, ...] = ()
    mends: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Resolution:
    """``pass`` with the pins, ``broken`` with the package that blocks it, or ``harness-error``.

    A pin is a version, or a URL for a package that was asked for by one.
    """

    outcome: str
    pins: dict[str, str] = field(default_factory=dict)
    detail: str = ""
    blocker: str | None = None
    log: str | None = None


def wish_for(axes: Axes, cell: Cell, install: str) -> Wish:
    """What ``today``, ``release-day`` or ``mended`` means for a cell."""
    mends = axes.mends_for(cell.vllm) if install == "mended" else ()
    dated = install == "release-day" or any(mend.release_day for mend in mends)
    return Wish(
        requirements=(f"vllm=={cell.vllm}", *(item for mend in mends for item in mend.add)),
        overrides=tuple(item for mend in mends for item in (*mend.override, *(name + _NEVER for name in mend.drop))),
        python=cell.python,
        cpu_arch=cell.cpu_arch,
        exclude_newer=f"{axes.releases[cell.vllm] + timedelta(days=1)}T00:00:00Z" if dated else None,
        source_packages=axes.source_packages,
        glibc=axes.glibc,
        stubs=tuple(stub for mend in mends for stub in mend.stubs),
        mends=tuple((mend.id, mend.why) for mend in mends),
    )


def uv(arguments: Sequence[str], *, stdin: str = "", timeout: float = 3600) -> subprocess.CompletedProcess[str]:
    """Run uv with the user's index settings but none of the current project's. A time-out gives status 124."""
    command = [find_uv_bin(), *arguments]
    try:
        return subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=installer_environment(),
            cwd=Path(tempfile.gettempdir()).anchor,
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 124, "", f"uv: operation timed out after {timeout:.0f} s")


def wheels_only(source_packages: Sequence[str]) -> list[str]:
    """uv's flags for building nothing but the named packages."""
    return ["--only-binary=:all:", *(f"--no-binary={name}" for name in source_packages)]


def requirement_lines(pins: dict[str, str]) -> str:
    """Pins as a requirements file."""
    return "".join(f"{name} @ {pin}\n" if "://" in pin else f"{name}=={pin}\n" for name, pin in pins.items())


def _pins(text: str) -> dict[str, str]:
    parsed = [Requirement(line) for line in text.splitlines() if line.strip() and line[0] not in "#-"]
    return {canonicalize_name(item.name): item.url or next(iter(item.specifier)).version for item in parsed}


def _failure(log: str) -> Resolution:
    fault = machine_fault(log)
    if fault or "No solution found" not in log:
        return Resolution("harness-error", detail=brief(f"uv could not resolve: {fault or log}"), log=log)
    text = " ".join(log.split())
    for pattern, sentence in _BLOCKERS:
        if match := re.search(pattern, text):
            return Resolution("broken", {}, sentence.format(match[1] + match[2]), canonicalize_name(match[1]), log)
    return Resolution("broken", detail=brief(text), log=log)


def _compile(wish: Wish) -> Resolution:
    with tempfile.TemporaryDirectory() as folder:
        overrides = Path(folder, "overrides.txt")
        overrides.write_text("\n".join(wish.overrides), encoding="utf-8")
        arguments = ["pip", "compile", "-", "--no-header", "--no-annotate", "--no-python-downloads"]
        arguments += [f"--python-version={wish.python}", *wheels_only(wish.source_packages)]
        arguments.append(f"--python-platform={wish.cpu_arch}-manylinux_{wish.glibc.replace('.', '_')}")
        if wish.overrides:
            arguments.append(f"--override={overrides}")
        if wish.exclude_newer:
            # An override names its version outright, and that may be newer than the day.
            arguments.append(f"--exclude-newer={wish.exclude_newer}")
            arguments += [f"--exclude-newer-package={Requirement(item).name}=false" for item in wish.overrides]
        done = uv(arguments, stdin="\n".join(wish.requirements), timeout=900)
    if done.returncode:
        return _failure(done.stderr)
    pins = _pins(done.stdout)
    return Resolution("pass", pins, f"{len(pins)} packages")


def resolve(wish: Wish) -> Resolution:
    """Resolve a wish. The answer is kept until midnight UTC, unless it is a fault of ours or names a local file."""
    index = {name: value for name, value in installer_environment().items() if "INDEX" in name or "FIND_LINKS" in name}
    path = cache_dir() / "resolved" / f"{digest(asdict(wish), index)}.json"
    today = datetime.now(UTC).date().isoformat()
    try:
        kept = json.loads(path.read_text(encoding="utf-8"))
        if kept["day"] == today:
            return Resolution(**kept["resolution"])
    except (OSError, ValueError, KeyError, TypeError):
        pass  # nothing usable is cached
    resolution = _compile(wish)
    if resolution.outcome != "harness-error" and not any("://" in item for item in wish.requirements + wish.overrides):
        write_atomic(path, json.dumps({"day": today, "resolution": asdict(resolution)}))
    return resolution
