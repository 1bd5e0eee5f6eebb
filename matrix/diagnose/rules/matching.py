"""Finding the rule for an error, and the finding that it gives."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from .. import backends
from ..findings import Finding, with_commands
from ..installation import Installation
from ..logs.facts import parse_requirement
from ..restoring import already_installed, restoring
from . import causes, sizes
from .rule import Rule, fill, found_in


@dataclass(frozen=True)
class Hit:
    """A rule that matched, and what its pattern captured."""

    rule: Rule
    values: Mapping[str, str]


def first_hit(here: Installation, text: str, traceback: str, everything: str) -> Hit | None:
    """The first rule that knows this error, coming from that traceback, with these versions."""
    for rule, match in found_in(text):
        if rule.fits(traceback, everything) and rule.allows(here.facts):
            return Hit(rule, {name: value for name, value in match.groupdict().items() if value})
    return None


def _against_pins(here: Installation, rule: Rule) -> str:
    """A warning when the fix is a version that this vLLM does not allow."""
    for item in rule.install:
        wanted = parse_requirement(item) if "{" not in item and item[0] != "-" else None
        pinned = here.requirements.get(wanted.name) if wanted else None
        for pin in pinned or ():
            if wanted and pin.operator == "==" and "*" not in pin.version and pin.version not in wanted.specifier:
                return f"vLLM {here.vllm} pins {wanted.name}{pin}, so pip will warn. A newer vLLM avoids that."
    return ""


def finding_for(here: Installation, hit: Hit, evidence: tuple[str, ...]) -> Finding:
    """A rule's finding, with its fix made to suit this installation."""
    rule, values = hit.rule, {**here.placeholders(), **sizes.placeholders(here.facts, hit.values), **hit.values}
    packages = tuple(fill(name, values) for name in rule.packages)
    prose = fill(rule.fix, values)
    fix = restoring(here, rule.restore, prose) if rule.restore else with_commands(prose, *rule.commands(values))
    reproduced = here.digest.reproduced.get(rule.id) == rule.remedy
    wanted = [item for item in (fill(item, values) for item in rule.install) if item[0] != "-" and "{" not in item]
    if wanted and all(map(here.has_already, wanted)):
        fix, reproduced = already_installed(here, " ".join(wanted)), False
    ways, shown = causes.weighed(rule.causes, here.facts, "\n".join(evidence)) if rule.causes else ([], ())
    switch = backends.switching(here, packages, rule.backend) if rule.backend else ""
    otherwise = f"Not run: {rule.otherwise}" if reproduced and rule.otherwise else rule.otherwise
    cause = fill(rule.cause, values)
    involved = [name for name in (*rule.packages, *rule.suspects) if name in here.facts.packages]
    if rule.gpu:
        involved += ["gpu_family", "gpu"] if here.facts.gpu() == rule.gpu else ["gpu_family"]
        stated = here.facts.get("stated_gpu")
        if stated and here.facts.get("gpu") != rule.gpu and not here.facts.contradiction():
            cause += f" The text says {stated}, but this error comes only from an {rule.gpu} GPU."
    return Finding(
        rule.id,
        packages,
        cause,
        "\n".join(filter(None, (fix, _against_pins(here, rule), switch, otherwise, *ways))),
        (*evidence, *shown, *here.facts.lines(*involved)),
        "reproduced" if reproduced else rule.confidence,
    )


def is_covered(text: str, hits: list[Hit]) -> bool:
    """Whether a line is only a side effect of a failure that a rule has explained."""
    return any(re.search(pattern, text) for hit in hits for pattern in hit.rule.covers)
