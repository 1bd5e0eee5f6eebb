"""The newest release, backend and flags that the results support for a GPU and some kinds of constraint."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from ..deployment import REFERENCE, Profile
from ..errors import UsageError, nearest
from ..outcomes import Evidence
from ..probe_table import Probe
from ..records import version_order
from ..results.ranking import beating, ranked
from ..results.release import Release, tested
from ..results.server import ServerResults
from . import machine
from .models import Served, look_up
from .need import Advice, Choice, Need, Unsuitable
from .wording import choice_of, counts

__all__ = ["Advice", "Choice", "Need", "recommend", "served"]


def _best(release: Release, servers: Iterable[ServerResults], need: Need) -> ServerResults:
    """The best of those that meet the need. One that ran on the user's own kind of machine comes first."""
    if need.model and (why := need.model.lacks(release)):
        raise Unsuitable(why)
    started = [server for server in servers if server.environment in release.environments]
    suited = [server for server in started if machine.suits_gpu(release, server, need)]
    able = [server for server in suited if need.is_met_by(server)]
    if unrefuted := [server for server in able if not machine.fails_on_rocm(release, server, need)]:
        best_first = ranked(release, unrefuted, need)
        if need.model:  # its profile was judged on the default
            best_first.sort(key=lambda it: not it.is_default)
        return min(best_first, key=lambda it: (it.evidence != Evidence.HARDWARE, not machine.is_exact(it, need)))
    if able:
        raise Unsuitable("what passed with the CUDA wheel failed on a substitute build for ROCm")
    if not suited:
        raise Unsuitable(f"no engine that was served runs on {need.gpu_arch}" if started else "no server started")
    lacking = [feature for feature in need.features if not any(need.passing(server, feature) for server in suited)]
    if lacking and not any(map(need.failures, suited)):
        raise Unsuitable(f"no backend has a verdict on {' or '.join(lacking)}")
    raise Unsuitable(f"no backend passed {' or '.join(lacking) or 'all of ' + ', '.join(need.features)}")


def _alternatives(release: Release, chosen: ServerResults, need: Need) -> Iterator[Choice]:
    """guiderail, and the backend that is best if nothing else is sent, where they do better on the same cases."""
    theirs = need.cases(chosen)
    for servers in (release.references, release.working()):
        with suppress(Unsuitable):
            other = _best(release, servers, replace(need, only=True))
            if tallies := beating(need.cases(other), theirs):
                now, then = tallies
                why = f"Of {now.judged} cases, {counts(now)}. With {chosen.backend}, {counts(then)}."
                yield replace(choice_of(release, other, need), why=why)


def _instead(release: Release, need: Need) -> Iterator[Choice]:
    """guiderail, on a release whose own backends do not meet the need."""
    with suppress(Unsuitable):
        choice = choice_of(release, _best(release, release.references, need), need)
        yield replace(choice, why=f"It meets the need on vLLM {release.name}, where no backend of vLLM's does.")


def _check_parser(probe: Probe, parser: str | None, releases: Iterable[Release]) -> None:
    known: set[str] = set()
    for release in releases if parser else ():
        checks = (it for server in (*release.servers, *release.references) for it in server.under(probe).items())
        known |= {name.split("/")[1] for name, outcome in checks if outcome.is_verdict and "/" in name}
        if parser in known:
            return
    if parser:
        kind = "tool" if probe == Probe.TOOLS else "reasoning"
        raise UsageError(f"the results have no verdict on the {kind} parser {parser!r}", nearest(parser, sorted(known)))


def served(name: str, releases: Mapping[str, Release]) -> Served:
    """How a model is served, by the results or else by the newest release's recipes."""

    def recipes(release: str) -> Mapping[str, Profile]:
        from ..install import catalogue

        return catalogue.from_index(release)

    return look_up(name, _newest_first(releases), recipes)


def _newest_first(releases: Mapping[str, Release]) -> list[Release]:
    return [releases[name] for name in sorted(releases, key=version_order, reverse=True)]


def recommend(releases: Mapping[str, Release], need: Need) -> Advice:
    """The newest served release that meets the need."""
    newest_first = _newest_first(releases)
    _check_parser(Probe.TOOLS, need.tool_parser, newest_first)
    _check_parser(Probe.REASONING, need.reasoning_parser, newest_first)
    passed_over: list[tuple[str, str]] = []
    instead: list[Choice] = []
    for release in [tested(need.vllm, releases)] if need.vllm else (it for it in newest_first if it.servers):
        try:
            server = _best(release, release.working(), need)
            choice = choice_of(release, server, need)
        except Unsuitable as why:
            passed_over.append((release.name, str(why)))
            instead = instead or list(_instead(release, need))
        else:
            others = [it for it in _alternatives(release, server, need) if not instead or it.backend != REFERENCE]
            return Advice(choice, passed_over, instead + others)
    return Advice(None, passed_over, instead)
