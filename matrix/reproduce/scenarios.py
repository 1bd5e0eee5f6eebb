"""Reading and checking ``scenarios.toml``."""

import tomllib
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, get_origin

from ..diagnose import rules
from ..diagnose.rules import Rule
from ..errors import UsageError, nearest
from ..util.text import read_text

DEFAULT_PATH = Path(__file__).with_name("scenarios.toml")


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """A set-up that must fail with ``signature``, and pass once mended. docs/known-failures.md has the fields."""

    rule: Rule
    signature: str
    founding: int = 0
    python: str = "3.11"
    vllm: str = ""
    install: list[str] = field(default_factory=list)
    also: list[str] = field(default_factory=list)
    force: list[str] = field(default_factory=list)
    remove: list[str] = field(default_factory=list)
    source: dict[str, str] = field(default_factory=dict)
    prepare: str = ""
    script: str = ""
    case: dict[str, Any] = field(default_factory=dict)
    arguments: list[str] = field(default_factory=list)


def _fault(scenario: Scenario) -> str | None:
    rule = scenario.rule
    if bool(scenario.script) == bool(scenario.case) or (scenario.case and not scenario.vllm):
        return "it needs either a script, or a case and a vllm"
    if scenario.arguments and (len(scenario.arguments) != 2 or scenario.vllm):
        return "arguments must be two, the failing one and the mended one, and cannot go with vllm"
    if bool(scenario.arguments) == bool(rule.install or rule.env or rule.shell):
        return "it must be mended either by its rule's commands or by its second argument"
    return None if scenario.signature else "its signature is empty"


def _scenario(name: str, raw: object, where: str) -> Scenario:
    kinds = {item.name: get_origin(item.type) or item.type for item in fields(Scenario) if item.name != "rule"}
    if name not in rules.load():
        raise UsageError(f"{where}: no rule has this name", nearest(name, rules.load()))
    if not isinstance(raw, dict) or "signature" not in raw:
        raise UsageError(f"{where}: must be a table with a signature")
    for key, value in raw.items():
        if key not in kinds:
            raise UsageError(f"{where}: unknown key {key!r}", nearest(key, kinds))
        if type(value) is not kinds[key] or (isinstance(value, list) and not all(type(item) is str for item in value)):
            raise UsageError(f"{where}: {key} has the wrong type: {value!r}")
    scenario = Scenario(rule=rules.load()[name], **raw)
    if fault := _fault(scenario):
        raise UsageError(f"{where}: {fault}")
    return scenario


def load(path: Path | None = None) -> dict[str, Scenario]:
    """The scenarios in ``path``, or the ones that guidecheck ships."""
    path = path or DEFAULT_PATH
    try:
        raw = tomllib.loads(read_text(path, 1 << 20))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None
    return {name: _scenario(name, item, f"{path} [{name}]") for name, item in raw.items()}


def select(scenarios: dict[str, Scenario], names: list[str]) -> list[Scenario]:
    """The scenarios with these names or founding numbers, or all. ``founding`` stands for the five."""
    chosen: dict[str, Scenario] = {}
    for name in names or scenarios:
        matched = {
            key: item
            for key, item in scenarios.items()
            if name == key or (item.founding and name in ("founding", str(item.founding)))
        }
        if not matched:
            raise UsageError(f"no scenario is called {name!r}", nearest(name, scenarios))
        chosen |= matched
    return list(chosen.values())
