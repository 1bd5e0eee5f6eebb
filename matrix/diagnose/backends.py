"""Choosing a backend to advise: one that the release has, and that the input does not show failing."""

from collections.abc import Collection, Iterable

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from ..constraints import corpus
from ..deployment import Setup
from ..deployment.backends import STRUCTURED_OUTPUTS_SINCE
from ..outcomes import Outcome
from ..probe_table import Probe
from ..results import ranking
from ..results.demand import Demand
from ..results.release import newest
from . import stack
from .findings import with_commands
from .installation import Installation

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
