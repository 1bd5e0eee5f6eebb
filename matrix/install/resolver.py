"""Asking uv which exact versions an install would bring, for any platform, without installing."""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from ..axes import Axes
from ..cells import Cell
from ..outcomes import Outcome
from ..paths import cache_dir
from ..util.digests import digest
from ..util.files import write_atomic
from ..util.scrub import brief
from .network import installer_environment, machine_fault

NEVER = "; sys_platform == 'never'"
_PACKAGE = r"(?P<name>[A-Za-z0-9][\w.-]*)(?P<versions>[<>=!~][^\s]*)?"
_ELSEWHERE = "on this index"
"""A sentence with these words speaks of one index at one time, and so not of the release."""
_BLOCKERS = (
    (rf"there (?:is no version|are no versions) of {_PACKAGE}", "{} is not on this index"),
    (rf"{_PACKAGE} was not found in the (?:package registry|provided package locations)", "{} is not on this index"),
    (rf"{_PACKAGE} (?:has|have) no wheels with a matching platform", "{} has no wheel for this platform"),
    (rf"{_PACKAGE} (?:has|have) no wheels", "{} has no wheel for this Python"),
    (rf"{_PACKAGE} (?:has|have) no usable wheels", "{} has no wheel for this platform and Python, only source"),
    (rf"does not satisfy Python\S+ and (?:all versions of )?{_PACKAGE} depends? on", "{} does not support this Python"),
    (rf"{_PACKAGE} (?:was|were) yanked", "{} was yanked"),
    (rf"only {_PACKAGE} (?:is|are) available", "of the versions needed, none is on this index: it has only {}"),
    (rf"only the following versions of {_PACKAGE} are", "the needed version of {} is not on this index"),
    (rf"depends? on {_PACKAGE}(?: and|,) .*? (?:depends? on|require) (?P=name)\b", "the requirements on {} conflict"),
)
# Its setup.py downloads NCCL, and uv would run it only to learn that it requires nothing.
_KNOWN_METADATA = '[[dependency-metadata]]\nname = "vllm-nccl-cu12"\nrequires-dist = []\n'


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

    It is ``inconclusive`` when the index lacks that package: another may have it, and this one may have had it.
    A pin is a version, or a URL for a package that was asked for by one.
    """

    outcome: Outcome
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
        overrides=tuple(item for mend in mends for item in (*mend.override, *(name + NEVER for name in mend.drop))),
        python=cell.python,
        cpu_arch=cell.cpu_arch,
        exclude_newer=f"{axes.releases[cell.vllm] + timedelta(days=1)}T00:00:00Z" if dated else None,
        source_packages=axes.source_packages,
        glibc=axes.glibc,
        stubs=tuple(stub for mend in mends for stub in mend.stubs),
        mends=tuple((mend.id, mend.why) for mend in mends),
    )


def uv(
    arguments: Sequence[str], *, stdin: str = "", timeout: float = 3600, cwd: str | None = None, **variables: str
) -> subprocess.CompletedProcess[str]:
    """Run uv with the user's index settings but none of the current project's. A time-out gives status 124."""
    command = [find_uv_bin(), *arguments]
    try:
        return subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env={**installer_environment(), **variables},
            cwd=cwd or Path(tempfile.gettempdir()).anchor,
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


def explain(log: str, *, dated: bool = False) -> Resolution:
    """What a failed resolution's log comes to. An index does not say when a file was yanked, which ``dated`` needs."""
    fault = machine_fault(log)
    if "missing an upload date" in log:
        fault = "this index gives no upload times, so it cannot be asked about a past day"
    if fault or "No solution found" not in log:
        return Resolution(Outcome.HARNESS_ERROR, detail=brief(f"uv could not resolve: {fault or log}"), log=log)
    reasoning = " ".join(log.partition("No solution found")[2].partition("hint:")[0].split())
    text = re.sub(r"\{[^{}]*\}|(?<=\w)\[[\w,-]+\]", "", reasoning)  # markers and extras
    for pattern, sentence in _BLOCKERS:
        for match in re.finditer(pattern, text):
            if match["name"] == "vllm" and pattern.startswith("only"):
                continue  # uv says this in passing of the release that was asked for
            named = match["name"] + ("" if "conflict" in sentence else (match["versions"] or "").rstrip(",."))
            unknown = _ELSEWHERE in sentence or (dated and "yanked" in sentence)
            outcome = Outcome.INCONCLUSIVE if unknown else Outcome.BROKEN
            return Resolution(outcome, {}, sentence.format(named.rstrip(".")), canonicalize_name(match["name"]), log)
    return Resolution(Outcome.BROKEN, detail=brief(text.partition("cause:")[2] or text), log=log)


def _compile(wish: Wish, *, offline: bool = False) -> Resolution:
    with tempfile.TemporaryDirectory() as folder:
        overrides = Path(folder, "overrides.txt")
        overrides.write_text("\n".join(wish.overrides), encoding="utf-8")
        Path(folder, "uv.toml").write_text(_KNOWN_METADATA, encoding="utf-8")
        arguments = ["pip", "compile", "-", "--no-header", "--no-annotate", "--no-python-downloads"]
        arguments += [f"--python={sys.executable}", *(["--offline"] if offline else [])]
        arguments += [f"--python-version={wish.python}", *wheels_only(wish.source_packages)]
        arguments.append(f"--python-platform={wish.cpu_arch}-manylinux_{wish.glibc.replace('.', '_')}")
        if wish.overrides:
            arguments.append(f"--override={overrides}")
        if wish.exclude_newer:
            # An override names its version outright, and that may be newer than the day.
            arguments.append(f"--exclude-newer={wish.exclude_newer}")
            arguments += [f"--exclude-newer-package={Requirement(item).name}=false" for item in wish.overrides]
        done = uv(arguments, stdin="\n".join(wish.requirements), timeout=10 if offline else 900, cwd=folder)
    if done.returncode:
        return explain(done.stderr, dated=bool(wish.exclude_newer))
    pins = _pins(done.stdout)
    return Resolution(Outcome.PASS, pins, f"{len(pins)} packages")


def today() -> str:
    """The day in UTC, which is how long an answer from the index is trusted."""
    return datetime.now(UTC).date().isoformat()


def _cache_file(wish: Wish) -> Path:
    index = {name: value for name, value in installer_environment().items() if "INDEX" in name or "FIND_LINKS" in name}
    return cache_dir() / "resolved" / f"{digest(asdict(wish), index)}.json"


def _cached(wish: Wish) -> Resolution | None:
    try:
        kept = json.loads(_cache_file(wish).read_text(encoding="utf-8"))
        found = msgspec.convert(kept["resolution"], Resolution)
        if kept["day"] == today():
            return explain(found.log, dated=bool(wish.exclude_newer)) if found.log else found
    except (OSError, ValueError, KeyError, TypeError):
        pass  # nothing usable is cached
    return None


def resolve(wish: Wish) -> Resolution:
    """Resolve a wish. The answer is kept until midnight UTC, unless it is a fault of ours or names a local file."""
    if kept := _cached(wish):
        return kept
    resolution = _compile(wish)
    if resolution.outcome != Outcome.HARNESS_ERROR and not any(
        "://" in item for item in wish.requirements + wish.overrides
    ):
        write_atomic(_cache_file(wish), json.dumps({"day": today(), "resolution": asdict(resolution)}))
    return resolution


class Solver:
    """Says whether each of many similar wishes resolves, at a tenth of the cost of asking the index every time.

    A solution that uv finds in its cache is a solution, provided that the index was asked about each of its packages
    by this solver. It may hold older versions than an install would get, so it is given without pins. A failure is
    always confirmed against the index.
    """

    def __init__(self) -> None:
        self._refreshed: set[str] = set()

    def exact(self, wish: Wish) -> Resolution:
        """The same as ``resolve``."""
        resolution = resolve(wish)
        self._refreshed.update(resolution.pins)
        return resolution

    def verdict(self, wish: Wish) -> Resolution:
        """Like ``resolve``, but a pass may come without pins."""
        if self._refreshed and not _cached(wish):
            guess = _compile(wish, offline=True)
            if guess.outcome == Outcome.PASS and self._refreshed.issuperset(guess.pins):
                return Resolution(Outcome.PASS)
        return self.exact(wish)
