"""Which probes exist: each one's name, its title, and what it needs. Their cases are in ``checks/``."""

from collections.abc import Mapping
from enum import Flag, StrEnum, auto
from typing import Any, Self

from .outcomes import Outcome, worst


class Trait(Flag):
    """What probes have in common."""

    SURVEY = auto()
    """It reads the release's files, and installs nothing."""
    INSTALL = auto()
    """It asks whether the release can be had at all."""
    REQUESTS = auto()
    """It sends constraints to a server."""
    BASIC = auto()
    """It asks whether one kind of plain constraint is enforced."""
    CORPUS = auto()
    """It runs a collection of constraints, and keeps them in one record."""
    FEATURE = auto()
    """It starts a server of its own for each parser, or each way to speculate."""
    WEIGHTS = auto()
    """A real model may write in it. The others need only its tokenizer."""
    OFFLINE = auto()
    """It uses ``LLM.generate``, and no server."""
    SHORT_LIST = auto()
    """The release's own worker is steered through it by default."""


_BASIC = Trait.REQUESTS | Trait.BASIC | Trait.SHORT_LIST
_FEATURE = Trait.REQUESTS | Trait.FEATURE


class Probe(StrEnum):
    """A question put to a release, in the order that a report shows them. A record may name a later release's."""

    label: str
    traits: Trait
    main_cases: tuple[str, ...]
    """The cases without which the feature cannot be used at all."""

    def __new__(cls, name: str, label: str = "", traits: Trait = Trait.REQUESTS, *main_cases: str) -> Self:
        probe = str.__new__(cls, name)
        probe._value_, probe.label, probe.traits, probe.main_cases = name, label, traits, main_cases
        return probe

    RESOLVE = "resolve", "requirements resolve", Trait.SURVEY | Trait.INSTALL
    INSTALL = "install", "install", Trait.INSTALL
    IMPORT = "import", "import", Trait.INSTALL | Trait.SHORT_LIST
    SERVE = "serve", "server starts", Trait.SHORT_LIST
    REGEX = "regex", "regex", _BASIC
    JSON = "json", "JSON", _BASIC
    CFG = "cfg", "grammar", _BASIC
    CHOICE = "choice", "choice", _BASIC
    OTHER_FIELDS = "other-fields", "other releases' field", Trait.REQUESTS
    MALFORMED = "malformed", "unreadable constraint", Trait.REQUESTS
    CONFORMANCE = "conformance", "feature cases", Trait.REQUESTS | Trait.CORPUS
    SUITE = "suite", "JSON Schema Test Suite", Trait.REQUESTS | Trait.CORPUS
    SERVING = "serving", "in use", Trait.REQUESTS
    TOOLS = "tools", "tool calls", _FEATURE, "required", "named"
    REASONING = "reasoning", "reasoning", _FEATURE, "regex", "json"
    EVERYDAY = "everyday", "everyday calls and answers", Trait.REQUESTS
    SPECULATION = "speculation", "speculation", _FEATURE | Trait.SHORT_LIST, "regex", "json"
    WORKER = "worker", "own worker", Trait.REQUESTS | Trait.SHORT_LIST
    SAMPLE = "sample", "a real model's answer", Trait.REQUESTS | Trait.WEIGHTS
    OFFLINE = "offline", "offline LLM.generate", Trait.OFFLINE | Trait.WEIGHTS
    LOGITS_PROCESSOR = "logits-processor", "your own logits processor", Trait.OFFLINE | Trait.WEIGHTS
    KERNELS = "kernels", "GPU code", Trait.SURVEY

    @classmethod
    def having(cls, trait: Trait) -> tuple["Probe", ...]:
        """Those with a trait, or with any of several."""
        return tuple(probe for probe in cls if probe.traits & trait)


PARSER_FIELD: dict[str, str] = {Probe.TOOLS: "tool_parser", Probe.REASONING: "reasoning_parser"}
"""The probes that are run for each parser, and the field of a record or a setup that names it."""

BESIDE_FORMAT = "beside-format"
"""In the name of each case that sends tools beside a ``response_format``."""


def sets_grade(case: str) -> bool:
    """Whether a case counts towards its profile's grade. Tools beside a format are the client's own choice."""
    return BESIDE_FORMAT not in case


def main_outcome(probe: str, cases: Mapping[str, Mapping[str, Any]], otherwise: Outcome) -> Outcome:
    """What a record's main cases came to. A record that has none says why by its own outcome."""
    found = [cases[name]["outcome"] for name in Probe(probe).main_cases if name in cases]
    return worst(found) if found else otherwise
