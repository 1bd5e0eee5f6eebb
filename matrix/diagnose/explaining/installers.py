"""Why pip or uv gave up: the package that it could not find, build or reconcile."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name

from .. import stack
from ..findings import Finding, with_commands
from ..installation import Installation

_NAME = r"`?([A-Za-z][\w.-]{0,60}\w)"
_UNAVAILABLE = re.compile(
    rf"(?:satisfies the requirement|No matching distribution found for"
    rf"|there (?:is no version|are no versions) of) {_NAME}"
    rf"|(?<![\w.-]){_NAME}[^\s]{{0,120}} (?:was not found in the package|ha(?:s|ve) no (?:usable )?wheels)"
    rf"|Distribution {_NAME}[^`]{{0,200}}` can't be installed"
)
_UNBUILT = re.compile(
    rf"(?:Failed building wheel for|Could not build wheels for|error: could not compile"
    rf"|Failed to (?:download and )?build(?! installable)) {_NAME}"
    rf"|Building wheel for {_NAME} \([\w.]+\)(?: did not run|: finished with status 'error'| \.\.\. error)"
)
_DEMAND = re.compile(rf"(?<![\w.-]){_NAME}(?:\[\w+\])?(?:[ =<>]{{1,2}}\d[\w.+,<>=]*)? (?:depends on|requires) {_NAME}")
_CONFLICT = re.compile(
    r"conflicting dependencies|ResolutionImpossible|No solution found|conflict is caused"
    r"|which is incompatible|are incompatible|requirements are unsatisfiable"
)
_MARKER = re.compile(r"(?<=\w)\{[^{}]{1,300}\}")
_CAUSES = {
    "unavailable": "The index has no {} that is both wanted and built for this Python, CPU and glibc.",
    "unbuilt": "{} has no wheel for this Python, CPU and glibc, and building it from source failed.",
    "conflict": "The packages being installed want different versions of {}.",
}
_FIXES = {
    "unavailable": "Use another Python version (3.12 has the most wheels) or a newer glibc, or upgrade {}.",
    "unbuilt": "Use a Python version and a glibc that it has a wheel for, or upgrade {}. To build it, install a newer "
    "compiler, with CMake or Rust as its log asks.",
    "conflict": "Give vLLM a separate environment, or unpin the others so that the installer can match them. It may "
    "help to upgrade {}.",
}


def _culprits(text: str) -> Iterator[tuple[str, str, list[str]]]:
    """Each way in which the install failed, with the package and those that asked for it."""
    demands = [(canonicalize_name(user), canonicalize_name(used)) for user, used in _DEMAND.findall(text)]
    lacking = False
    for kind, pattern in (("unavailable", _UNAVAILABLE), ("unbuilt", _UNBUILT)):
        for match in pattern.finditer(text):
            name, lacking = canonicalize_name(match[match.lastindex or 0]), True
            yield kind, name, [user for user, used in demands if used == name and user in stack.GUIDED]
    if _CONFLICT.search(text) and not lacking:  # uv ends with "incompatible" whatever stopped it
        counts = Counter(used for _, used in demands)
        for name in sorted(counts, key=lambda name: (-counts[name], name not in stack.GUIDED))[:1]:
            yield "conflict", name, [user for user, used in demands if used == name]


def findings(here: Installation, lines: Sequence[str]) -> list[Finding]:
    """What the installer's lines amount to. They are joined, since uv wraps its sentences."""
    found: dict[str, Finding] = {}
    for kind, name, users in _culprits(_MARKER.sub("", " ".join(lines))):
        spelt = re.compile(re.escape(name).replace(r"\-", "[-_.]"), re.IGNORECASE)
        evidence = tuple(line for line in lines if spelt.search(line))[-4:]
        guided = [item for item in (name, *users) if item in stack.GUIDED]
        cause = _CAUSES[kind].format(name) + ("" if guided else " It is no part of the guided-decoding stack.")
        prose = _FIXES[kind].format(next((user for user in users if kind != "conflict"), "vLLM"))
        python = here.facts.get("python")
        command = "guidecheck recommend" + (f" --python-version {python}" if python else "")
        fix = with_commands(f"{prose} This prints an install that is known to work:", command)
        packages = (*guided, name) if guided else ()
        found.setdefault(name, Finding(f"install-{kind}-{name}", packages, cause, fix, evidence))
        if len(found) >= 3:
            break
    return list(found.values())
