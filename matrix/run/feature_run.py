"""Choosing and running the checks that start a server of their own: one record of many cases for each."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from itertools import islice, product

from packaging.version import Version

from ..agent import Agent, Server, serve, versions
from ..checks import features
from ..checks.features import Feature
from ..constraints import Verdict
from ..deployment import REFERENCE, USUAL_REASONING_PARSERS, USUAL_TOOL_PARSERS, Setup, Worker
from ..outcomes import Outcome
from ..probe_table import Probe
from ..records import Record, now, version_order
from ..records.merging import summed
from .batches import kept
from .plan import Plan
from .recorder import Recorder

FIRST_RELEASE = Version("0.10.0")
"""Older releases get these probes only when they are asked for by name."""
_NOT_CHOSEN = "this parser was not chosen; --parser '*' runs them all"

_Listed = Iterator[tuple[Feature, bool]]
"""Each check, and whether the plan has chosen it."""


class FeatureRun:
    """Those of one install. ``offers`` is what its ``install`` record says of parsers and speculation."""

    def __init__(
        self, recorder: Recorder, setups: Sequence[Setup], offers: Mapping[str, list[str]], plan: Plan
    ) -> None:
        self.recorder, self.offers, self.plan = recorder, offers, plan
        able = [it for it in setups if it.backend != REFERENCE or it.engine in offers.get(REFERENCE, ())]
        self.setups = [setup for setup in able if setup.engine == able[0].engine]
        self._is_plain = not (plan.full or plan.probes or plan.parsers or plan.corpus_minutes)

    def _is_chosen(self, name: str, usual: Sequence[str]) -> bool:
        patterns = self.plan.parsers or usual[: 1 if self._is_plain else None]
        return any(fnmatchcase(name, pattern) for pattern in patterns)

    def _backends(self, every: bool) -> Sequence[Setup]:
        if self.plan.backends or (every and not self._is_plain):
            return self.setups
        return [*self.setups[:1], *(setup for setup in self.setups[1:] if setup.backend == REFERENCE)]

    def _tools(self) -> _Listed:
        for name in self.offers.get(Probe.TOOLS, ()):
            chosen = self._is_chosen(name, USUAL_TOOL_PARSERS)
            for setup in self._backends(name == USUAL_TOOL_PARSERS[0])[: None if chosen else 1]:
                yield features.of_tool_parser(setup, name), chosen

    def _reasoning(self) -> _Listed:
        for name, setup in product(self.offers.get(Probe.REASONING, ()), self._backends(False)):
            chosen = self._is_chosen(name, USUAL_REASONING_PARSERS)
            thorough = chosen and name in USUAL_REASONING_PARSERS and not self._is_plain
            yield from ((it, chosen) for it in features.of_reasoning_parser(setup, name, thorough=thorough))

    def _speculation(self) -> _Listed:
        methods = self.offers.get(Probe.SPECULATION, ())
        most = 1 if self._is_plain and self.plan.worker == Worker.STANDIN else None
        for setup in self._backends(True):
            ways = features.of_speculation(setup, methods, with_reasoning=not self._is_plain)
            yield from ((it, True) for it in islice(ways, most))

    def _worker(self) -> _Listed:
        return ((it, True) for setup in self._backends(False) for it in features.of_own_worker(setup))

    def run(self, agent: Callable[[], Agent]) -> None:
        """Run what is not current."""
        is_old = version_order(self.recorder.template.vllm)[0] < FIRST_RELEASE
        for listed in (self._tools, self._reasoning, self._speculation, self._worker):
            for feature, chosen in listed():
                if self.plan.wants(feature.probe) and (not is_old or feature.probe in self.plan.probes):
                    self._run(feature, chosen, agent)

    def _run(self, feature: Feature, chosen: bool, agent: Callable[[], Agent]) -> None:
        labels = {"probe": feature.probe, "variant": feature.variant, **feature.setup.record_fields()}
        stamp = [versions.reference_version()] if feature.setup.backend == REFERENCE else []
        recorder = self.recorder.within(*stamp, **labels)
        if not chosen:
            if recorder.store.get(recorder.template.key) is None:
                recorder.store.add(replace(recorder.template, outcome=Outcome.NOT_RUN, detail=_NOT_CHOSEN, date=now()))
        elif not is_current(recorder):
            recorder.write(recorder.timed(partial(_served, feature, agent, recorder)))


def is_current(recorder: Recorder) -> bool:
    """Whether a record of many cases needs no run."""
    stored = recorder.store.get(recorder.template.key)
    return bool(stored and _ran_whole(stored) and recorder.current())


def _ran_whole(record: Record) -> bool:
    """A case that an earlier version of the probes left behind is never run again, so it does not count."""
    own = (
        case
        for name, case in record.cases.items()
        if record.case_origins[name].get("fingerprint") == record.fingerprint
    )
    return record.outcome.ran and all(case["outcome"].ran for case in own)


def _served(feature: Feature, agent: Callable[[], Agent], recorder: Recorder) -> Verdict:
    with serve(agent(), feature.setup, add_markers=feature.adds_markers, padding=feature.padding) as server:
        added = server.parsers.missing if server.started.passed and server.parsers.model else []
        verdict = judged(feature, server, recorder)
    return verdict.noting(added_tokens=added) if added else verdict


def judged(feature: Feature, server: Server, recorder: Recorder) -> Verdict:
    """Put a feature's cases to its server."""
    if not (started := server.started).passed:
        return feature.not_started(started)
    verdicts = {name: recorder.settle(partial(case, server)) for name, case in feature.cases.items()}
    results = {name: kept(verdict, feature.setup.backend) for name, verdict in verdicts.items()}
    outcome, detail, data = summed(results, "full", len(results))
    if any(verdict.data.get("forbidden") for verdict in verdicts.values()):
        detail += "; a value that holds one of the parser's markers is forbidden"
    first = next(iter(verdicts.values())).data
    data.update(server.proof(), flags=started.data["flags"])
    data.update((name, first[name]) for name in ("grammar", "syntax", "drafts") if name in first)
    log = next((verdict.log for verdict in verdicts.values() if verdict.outcome == Outcome.CRASH), None)
    return Verdict(outcome, detail, data, log)
