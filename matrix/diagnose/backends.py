"""What the results say of the backend in use, and which other to advise: one that the input does not show failing."""

import shlex
from collections.abc import Collection, Iterable, Sequence

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from ..constraints import corpus
from ..deployment import REFERENCE, Setup
from ..deployment.backends import STRUCTURED_OUTPUTS_SINCE
from ..outcomes import Outcome
from ..probe_table import Probe
from ..results import ranking
from ..results.demand import Demand
from ..results.release import Release, newest
from ..results.server import ServerResults
from . import stack
from .findings import Examined, Finding, with_commands
from .installation import Installation
from .logs.arguments import OFF, ON
from .logs.commands import Command

_RELEASES = {"xgrammar": ">=0.6.5", "guidance": ">=0.8.2", "outlines": "", "lm-format-enforcer": ">=0.4.1,<0.8"}
"""Where each is worth trying."""


def _failing(here: Installation, blamed: Iterable[str]) -> set[str]:
    packages = {*blamed, *here.failing}
    packages |= {"outlines"} if "outlines-core" in packages else set()
    found = {name for name in _RELEASES if stack.backend_package(name) in packages}
    if here.facts.get("backend") == "auto" and "guidance" in found:
        found.add("xgrammar")  # auto comes to guidance only with what xgrammar refused
    return found | {here.facts.get("backend") or "", here.facts.get("refused_by") or ""}


def _has(here: Installation, backend: str) -> bool:
    if here.vllm is None:
        return backend != "lm-format-enforcer"
    on_v1_only_later = backend == "outlines" and here.facts.get("engine") == "V1" and here.vllm.release < (0, 10)
    return not on_v1_only_later and SpecifierSet(_RELEASES[backend]).contains(here.vllm.base_version)


def _flag(backend: str, vllm: Version | None) -> str:
    """The server flag that chooses a backend. Both forms, when the release is not known."""
    if vllm is not None:
        return " ".join(Setup(backend=backend).shell_flags(vllm))
    new, old = (_flag(backend, it) for it in (STRUCTURED_OUTPUTS_SINCE, Version("0")))
    return f"{new}  # vLLM {STRUCTURED_OUTPUTS_SINCE} and later\n{old}  # before that"


def _moving(here: Installation, backend: str, prose: str) -> str:
    """A fix that chooses a backend, with what that breaks on this release, or else on the newest."""
    release = here.release or newest(here.digest.releases)
    cost = ranking.cost_of(release, release.server(backend, here.facts.get("engine"))) if release else ""
    return "\n".join(filter(None, (with_commands(prose, _flag(backend, here.vllm)), cost)))


def switching(here: Installation, blamed: Iterable[str], preferred: str = "") -> str:
    """The part of a fix that moves to another backend, with what that breaks. Empty when none is left to try.

    ``preferred`` is one that is known to mend this very error.
    """
    failing = _failing(here, blamed)
    if not failing.intersection(_RELEASES):
        failing.add("" if preferred else "xgrammar")  # the default is the likeliest to be in use
    ranked = (preferred, *ranking.backends(here.vllm, here.digest.releases, Demand()))
    other = next((name for name in ranked if name in _RELEASES and name not in failing and _has(here, name)), None)
    return _moving(here, other, f"To use the {other} backend:") if other else ""


def enforcing(here: Installation, keyword: str, features: Collection[str]) -> str:
    """A fix that moves to the best backend that passed every case of a keyword's features. Empty if none did."""
    release, server = here.release, here.server
    if release is None or server is None:
        return ""
    alike = (it for it in release.working() if it.engine == server.engine and it.whole_corpus)
    for other in ranking.ranked(release, alike, Demand(features=(Probe.JSON,))):
        outcomes = other.by_feature(corpus.features())
        if {it for name in features for it in outcomes.get(name, ())} == {Outcome.PASS}:
            return _moving(here, other.backend, f"There the {other.backend} backend passed every case of `{keyword}`:")
    return ""


def _way_out(here: Installation, release: Release, server: ServerResults, demand: Demand) -> str:
    """The best of the release's backends that passed with the same parsers, or else guiderail."""
    for servers in (release.working(), release.references):
        able = (it for it in servers if it.engine == server.engine and demand.is_met_by(it))
        for other in ranking.ranked(release, able, demand)[:1]:
            if other.is_default:
                how = (
                    "Start it with `vllm serve`"
                    if server.is_reference
                    else "Leave out the flag that chooses the backend"
                )
                return f"{how}. The default, {other.backend}, passed."
            if not other.is_reference:
                return _moving(here, other.backend, f"The {other.backend} backend passed:")
            setup = Setup(backend=REFERENCE, reasoning_parser=demand.reasoning_parser)
            setup = setup.calling(demand.tool_parser) if demand.tool_parser else setup
            return with_commands("With guiderail as the backend, it passed:", setup.command(here.vllm))
    named = {"--tool-parser": demand.tool_parser, "--reasoning-parser": demand.reasoning_parser}
    options = shlex.join(word for option, parser in named.items() if parser for word in (option, parser))
    return with_commands("Find a release on which it works:", f"guidecheck recommend {options}")


def examine(here: Installation, commands: Sequence[Command]) -> Examined:
    """Whether the results show the backend in use failing with the parsers in use. Its other costs are only noted.

    A log that names no backend may be guiderail's, so the default one is blamed only beside a whole command.
    """
    release, server = here.release, here.server
    if release and any(command.starts_guiderail for command in commands):
        server = release.server(REFERENCE)
    if release is None or server is None or here.facts.version("vllm") is None:
        return Examined()
    given = {Probe.TOOLS: here.facts.get("tool_parser"), Probe.REASONING: here.facts.get("reasoning_parser")}
    parsers = {probe: name for probe, name in given.items() if name not in (None, ON, OFF)}
    tool, reasoning = parsers.get(Probe.TOOLS), parsers.get(Probe.REASONING)
    demand = Demand(features=tuple(parsers), tool_parser=tool, reasoning_parser=reasoning)
    if not (failed := demand.failures(server)):
        return Examined(notes=list(filter(None, [ranking.cost_of(release, server)])))
    cause = f"In the matrix, vLLM {release.name} with the {server.backend} backend failed {ranking.said(failed)}."
    if server.is_default and not any(command.is_whole for command in commands):
        return Examined(notes=[cause])
    evidence = here.facts.lines("vllm", "backend", "tool_parser", "reasoning_parser")
    fix = _way_out(here, release, server, demand)
    return Examined([Finding("parser-fails-on-backend", ("vllm",), cause, fix, evidence)])
