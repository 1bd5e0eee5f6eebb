"""The checks that need a server of their own: one with a parser, with speculation, or with the short list's flags."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ..agent import Server
from ..constraints import Verdict
from ..deployment import USUAL_REASONING_PARSERS, USUAL_TOOL_PARSERS, Profile, Setup, reach
from ..outcomes import Outcome
from ..probe_table import Probe
from . import everyday, own_worker, reasoning, tools

_NO_MARKERS = "no-markers"


@dataclass(frozen=True)
class Feature:
    """A way to start the server, and the cases to put to it. They make one record."""

    probe: Probe
    setup: Setup
    cases: Mapping[str, Callable[[Server], Verdict]]
    variant: str | None = None
    padding: int = 0

    @property
    def adds_markers(self) -> bool:
        """Whether the tokenizer is given what the parsers look for."""
        return self.variant != _NO_MARKERS

    def not_started(self, started: Verdict) -> Verdict:
        """A parser is made for its own model's tokenizer, so not starting on ours is no fault of it."""
        if not started.outcome.is_fault:
            return started
        if not self.adds_markers:
            return Verdict(Outcome.REFUSED, f"the server does not start without the markers: {started.detail}")
        detail = f"it does not start on this model: {started.detail}"
        return replace(started, outcome=Outcome.INCONCLUSIVE, detail=detail)


def of_profile(setup: Setup, profile: Profile) -> Feature:
    """A profile's. The setup already has its parsers and flags."""
    return Feature(Probe.EVERYDAY, setup, everyday.cases(setup, profile.kwargs))


def of_tool_parser(setup: Setup, name: str) -> Feature:
    """A tool parser's."""
    return Feature(Probe.TOOLS, setup.calling(name), tools.CASES)


def of_reasoning_parser(setup: Setup, name: str, *, thorough: bool) -> Iterator[Feature]:
    """A reasoning parser's. ``thorough`` adds a tokenizer that lacks its markers, and tool calls after it."""
    reasons = replace(setup, reasoning_parser=name)
    yield Feature(Probe.REASONING, reasons, reasoning.CASES)
    if thorough:
        yield Feature(Probe.REASONING, reasons, reasoning.WITHOUT_MARKERS, _NO_MARKERS)
        yield Feature(Probe.REASONING, reasons.calling(USUAL_TOOL_PARSERS[0]), tools.AFTER_REASONING, "then-tool")


def of_speculation(setup: Setup, methods: Sequence[str], *, with_reasoning: bool) -> Iterator[Feature]:
    """Each method's. Only the second goes with asynchronous scheduling, which those that have it turn on unasked."""
    for method, scheduling in zip(methods, ("sync", "async"), strict=False):
        config = reach.ngram(method)
        is_async = scheduling == "async" if len(methods) > 1 else None
        drafts = replace(setup, speculation=config, async_scheduling=is_async)
        yield Feature(Probe.SPECULATION, drafts, reasoning.SPECULATING, scheduling)
        if with_reasoning:
            reasons = replace(drafts, reasoning_parser=USUAL_REASONING_PARSERS[0])
            yield Feature(Probe.SPECULATION, reasons, reasoning.SPECULATING, f"{scheduling}/reasoning")


def of_own_worker(setup: Setup) -> Iterator[Feature]:
    """The short list."""
    for name, way in own_worker.WAYS.items():
        yield Feature(Probe.WORKER, setup.adding(*way.setup.words()), way.cases, name, way.padding)
