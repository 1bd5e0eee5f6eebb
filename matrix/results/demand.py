"""What a server will be asked for, and whether the records show that it delivers."""

from dataclasses import dataclass

from ..deployment import USUAL_REASONING_PARSERS, USUAL_TOOL_PARSERS
from ..errors import UsageError, nearest
from ..outcomes import Outcome
from ..probe_table import Probe, Trait
from .server import ServerResults

THEN_TOOL = "/then-tool"
"""How the name of a reasoning parser's check ends when a tool call follows the reasoning."""
_DIALECTS = {name: f"{Probe.CFG}/{name}" for name in ("lark", "gbnf")}
_BASIC: dict[str, tuple[str, ...]] = {
    **{str(probe): (str(probe),) for probe in Probe.having(Trait.BASIC)},
    Probe.CFG: tuple(_DIALECTS.values()),
    **{name: (check,) for name, check in _DIALECTS.items()},
}
"""For each kind of constraint, the checks of which one must pass on every endpoint."""
FEATURES = (*_BASIC, *map(str, Probe.having(Trait.FEATURE)))
"""What can be asked for."""


@dataclass(frozen=True, kw_only=True)
class Demand:
    """Some ``FEATURES``. A parser that is not named is taken to be the commonest."""

    features: tuple[str, ...] = (Probe.REGEX, Probe.JSON, Probe.CFG)
    tool_parser: str | None = None
    reasoning_parser: str | None = None
    only: bool = False
    """Whether the server will be asked for nothing else, so that what a backend breaks elsewhere does not count."""

    def __post_init__(self) -> None:
        for name in self.features:
            if name not in FEATURES:
                raise UsageError(f"unknown need {name!r}", nearest(name, FEATURES))

    def parser(self, probe: str) -> str | None:
        """The tool or reasoning parser to serve with, if that feature is wanted."""
        if probe not in self.features:
            return None
        if probe == Probe.TOOLS:
            return self.tool_parser or USUAL_TOOL_PARSERS[0]
        return self.reasoning_parser or USUAL_REASONING_PARSERS[0]

    def _checks(self, server: ServerResults, feature: str) -> list[str]:
        """The checks of tools, reasoning or speculation that must all pass. Some count only where they were judged."""
        if feature == Probe.SPECULATION:
            settings = ("", "/reasoning") if Probe.REASONING in self.features else ("",)
            needed, further = ([f"{feature}/{way}{setting}" for setting in settings] for way in ("sync", "async"))
        else:
            needed = [f"{feature}/{self.parser(feature)}"]
            further = [needed[0] + THEN_TOOL] if feature == Probe.REASONING and Probe.TOOLS in self.features else []
        return [*needed, *(name for name in further if server.outcomes.get(name, Outcome.NOT_RUN).is_verdict)]

    def passing(self, server: ServerResults, feature: str) -> list[str]:
        """The checks that show a feature working. Empty if they do not show it."""
        if feature in _BASIC:
            return [check for check in _BASIC[feature] if set(server.of(check)) == {Outcome.PASS}]
        names = self._checks(server, feature)
        return names if all(server.outcomes.get(name) == Outcome.PASS for name in names) else []

    def passed(self, server: ServerResults) -> list[str]:
        """The checks that show each feature working."""
        return list(dict.fromkeys(check for feature in self.features for check in self.passing(server, feature)))

    def failures(self, server: ServerResults) -> dict[str, Outcome]:
        """The checks that were seen to fail, of each feature that does not work. What was not run is not among them."""
        found: dict[str, Outcome] = {}
        for feature in (it for it in self.features if not self.passing(server, it)):
            if feature in _BASIC:
                names = [name for check in _BASIC[feature] for name in server.under(check)]
            else:
                names = [name for name in self._checks(server, feature) if name in server.outcomes]
            found |= {name: server.outcomes[name] for name in names if server.outcomes[name].is_fault}
        return found

    def is_met_by(self, server: ServerResults) -> bool:
        """Whether every feature was seen to work."""
        return all(self.passing(server, feature) for feature in self.features)

    def cases(self, server: ServerResults) -> dict[str, Outcome]:
        """By name, the outcome of each case of the features that work: the corpus's, and a parser's own."""
        passed = self.passed(server)
        found = server.cases_of(check.rpartition("/")[2] for check in passed if check not in server.checks)
        for check in (it for it in passed if it in server.checks):
            found |= {f"{check} {case}": it["outcome"] for case, it in server.checks[check].cases.items()}
        return found
