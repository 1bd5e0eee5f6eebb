"""Why a pasted command cannot start a server: a name that its release lacks, or flags that do not go together."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from packaging.version import Version

from ..deployment import REFERENCE, BackendOption, Setup
from ..deployment.backends import FIXING_WHITE_SPACE
from ..deployment.flags import Flag, configuration, flag
from ..util.json_data import loads
from .catalogue.messages import OUR_FLAGS, Option, is_within, shipped
from .findings import Examined, Finding, with_commands
from .installation import Installation
from .logs.commands import Command
from .logs.facts import Trust

_IDS = {
    Option.FLAG: "flag-unknown",
    Option.BACKEND: "backend-name-unknown",
    Option.TOOL_PARSER: "parser-unknown",
    Option.REASONING_PARSER: "parser-unknown",
}
_NAME = re.compile(r"(?=.*[a-z])[A-Za-z][\w.-]{0,60}")
"""Anything else is a placeholder or a variable."""
_ONLY_WITH = {"disable_any_whitespace": FIXING_WHITE_SPACE, "disable_additional_properties": ("guidance",)}
_TAKING_JSON = (BackendOption.STRUCTURED, "speculative-config", "reasoning-config")


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _is_spoilt_json(one: Flag) -> bool:
    """A value with no quotes may have lost them to ``ps``, and one with ``...`` or ``$`` is not what was run."""
    value = "".join(one.values)
    is_as_run = value.startswith("{") and value.endswith("}") and not re.search(r"\.\.\.|…|\$|\{\{", value)
    has_quotes = '"' in value or "'" in value
    return one.name in _TAKING_JSON and not one.key and is_as_run and has_quotes and loads(value) is None


@dataclass
class _Check:
    """One command. ``release`` is its vLLM, if the catalogue has that."""

    here: Installation
    command: Command
    release: Version | None
    unjudged: list[str] = field(default_factory=list)

    def _finding(self, name: str, cause: str, fix: str, word: str) -> Finding:
        evidence = (*self.command.line_with(word), *self.here.facts.lines("vllm"))
        return Finding(name, ("vllm",), f"The server cannot start: {cause}", fix, evidence)

    def _written(self, setup: Setup) -> str:
        return " ".join(setup.shell_flags(self.release))

    def _taken(self, kind: Option) -> list[str]:
        """The names that its release takes, or that any does."""
        known = shipped().options[kind]
        return [name for name, spans in known.items() if self.release is None or is_within(spans, self.release)]

    def _using(self, kind: Option, name: str) -> str:
        if kind == Option.FLAG:
            return flag(name)[0]
        return self._written(replace(Setup(), **{kind.value: name}))  # type: ignore[arg-type]

    def _unknown(self, kind: Option, name: str, word: str) -> Iterator[Finding]:
        """The finding for a name that the release lacks. With no release, only a slip in spelling is one."""
        what, taken = f"{kind.replace('_', ' ')} `{word}`", self._taken(kind)
        slips = [other for other in taken if _letters(other) == _letters(name)]
        if self.release is None and not slips:
            self.unjudged.append(f"No release that guidecheck knows has the {what}, so the command was not judged.")
            return
        cause = f"vLLM{f' {self.release}' if self.release else ''} has no {what}."
        fix = (
            "Leave it out." if kind == Option.FLAG else f"Use one of {', '.join(taken)}." if taken else "Upgrade vLLM."
        )
        backend = self.command.setup.backend
        if spans := shipped().options[kind].get(name):
            cause += f" It is in vLLM {' and '.join(f'{first} to {last}' for first, last in spans)}."
            fix = f"Use a release that has it. Otherwise {fix[0].lower()}{fix[1:]}"
            if name in list(BackendOption) and backend:
                fix = with_commands("This release chooses a backend so:", self._written(Setup(backend=backend)))
        elif near := slips or get_close_matches(name, taken, n=1):
            fix = with_commands(f"The nearest name that it has is `{near[0]}`:", self._using(kind, near[0]))
        yield self._finding(_IDS[kind], cause, fix, word)

    def flags(self) -> Iterator[Finding]:
        taken = self._taken(Option.FLAG)
        for one in self.command.flags:
            name = re.sub("^disable-", "enable-", one.name.removeprefix("no-"))
            if OUR_FLAGS.search(name) and not any(other.startswith(name) for other in taken):  # it may be abbreviated
                yield from self._unknown(Option.FLAG, name, one.spelling)
            elif _is_spoilt_json(one):
                cause = f"the value of `{one.spelling}` is not JSON."
                fix = "Write it as JSON, with double quotes round each name and each string."
                yield self._finding("flag-not-json", cause, fix, one.spelling)

    def names(self) -> Iterator[Finding]:
        setup, given = self.command.setup, {one.name for one in self.command.flags}
        chosen = {Option.BACKEND: None if setup.backend == REFERENCE else setup.backend}
        if not any(name.endswith("-plugin") or name == "config" for name in given) and not self.here.platform_plugin:
            chosen |= {Option.REASONING_PARSER: setup.reasoning_parser}
            chosen |= {Option.TOOL_PARSER: setup.tool_parser if setup.auto_tools else None}  # only then is it looked up
        for kind, name in chosen.items():
            if name and _NAME.fullmatch(name := name.rstrip(".")) and name not in self._taken(kind):
                yield from self._unknown(kind, name, name)

    def combinations(self) -> Iterator[Finding]:
        setup = self.command.setup
        if setup.auto_tools and not setup.tool_parser and self.command.is_whole:
            cause = "automatic tool choice needs a parser for the model's syntax, and none is named."
            fix = with_commands("Name the one on the model's page:", self._written(Setup().calling("PARSER")))
            yield self._finding("tool-parsing-not-enabled", cause, fix, "tool")
        options = configuration(self.command.flags, BackendOption.STRUCTURED) or {}
        for name, backends in _ONLY_WITH.items():
            if options.get(name) is True and setup.backend not in backends and self.command.is_whole:
                cause = f"`{name}` works only with the {' or '.join(backends)} backend, which must be named."
                mended = flag(BackendOption.STRUCTURED, json.dumps({**options, "backend": backends[0]}))
                fix = with_commands("Name it:", self._written(Setup(flags=mended)))
                yield self._finding("option-needs-backend", cause, fix, name)


def examine(here: Installation, commands: Sequence[Command]) -> Examined:
    """What would stop each command, unless the input shows a server that got past its arguments."""
    examined = Examined()
    if not commands or here.facts.get("engine"):
        return examined
    # Beside several commands, a version in the prose may be that of any.
    is_stated = here.vllm is not None and (len(commands) == 1 or here.facts.version("vllm", Trust.PATH) is not None)
    release = Version(here.vllm.public) if here.vllm and is_stated else None
    for command in commands:
        check = _Check(here, command, release if str(release) in shipped().releases["vllm"] else None)
        if not any("RUST_FRONTEND" in line for line in command.lines):  # which has parsers of its own
            examined.findings += [*check.flags(), *check.names(), *check.combinations()]
        examined.unjudged += check.unjudged
    return examined
