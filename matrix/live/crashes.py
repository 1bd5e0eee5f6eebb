"""The requests that have killed a server in the published results, so that none like them is sent to a user's."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from packaging.version import Version

from ..constraints import corpus
from ..constraints.tools import ALLOWED
from ..results.digest import shipped
from ..results.release import speaking_for
from . import features as named

_GRAMMARS = [{named.GRAMMAR}, {named.ONE_WORD_GRAMMAR}]
_SENT = {
    "regex": [{named.REGEX}],
    "json": [{named.SCHEMA}],
    "choice": [{named.CHOICE}],
    "cfg": _GRAMMARS,
    "tools": [{named.TOOLS}],
    "malformed/regex": [{named.ADVANCED_REGEX}],
    "malformed/json": [{named.OUTSIDE_REF}],
    "malformed/cfg": [{named.GRAMMAR}],
    "serving/request-order-cfg": [{named.GRAMMAR}],
    "tools/namespace": [{named.NAMESPACE}],
    "tools/custom-regex": [{named.CUSTOM_TOOL}],
    "tools/custom-lark": [{named.CUSTOM_TOOL}],
    "tools/allowed-tools": [{ALLOWED}],
    "tools/allowed-tools-responses": [{ALLOWED}],
    "tools/beside-format": [{named.FORMAT_BESIDE_TOOLS}],
    "tools/auto-beside-format": [{named.FORMAT_BESIDE_TOOLS}],
}
"""The features to blame for a probe's crash, by its name or else by the probe's. Each set is enough by itself."""


@dataclass(frozen=True)
class Crash:
    """A server that died, and the features of the request that killed it."""

    vllm: str
    backend: str
    features: frozenset[str]


@cache
def _blamed(name: str) -> list[set[str]]:
    """A crash that cannot be put down to any feature counts against every request."""
    probe, _, case = name.partition("/")
    cases = [named.features(it.constraint) for it in corpus.load() if (probe, it.id) == ("conformance", case)]
    return cases or _SENT.get(name) or _SENT.get(probe) or [set()]


def possible(version: Version | None, backend: str | None) -> Iterator[Crash]:
    """The published crashes of every server that this one could be."""
    for release in speaking_for(version, shipped().releases):
        is_known = any(server.backend == backend for server in release.servers)
        for name, killers in release.crashes.items():
            if name == backend or not is_known:
                yield from (Crash(release.name, name, frozenset(it)) for killer in killers for it in _blamed(killer))
