"""A command line as flags, split and named as vLLM's own parser does it."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

_IS_FLAG = re.compile(r"--?[A-Za-z][\w.+-]*(?:=|$)")
_SHORT = {
    "-ac": "attention-config", "-cc": "compilation-config", "-O": "optimization-level", "-q": "quantization",
    "-sc": "speculative-config", "-tp": "tensor-parallel-size", "-pp": "pipeline-parallel-size",
    "-dp": "data-parallel-size", "-dpl": "data-parallel-size-local", "-dpr": "data-parallel-start-rank",
    "-dpn": "data-parallel-rank", "-dpa": "data-parallel-address", "-dpp": "data-parallel-rpc-port",
    "-dpb": "data-parallel-backend", "-ep": "enable-expert-parallel", "-dcp": "decode-context-parallel-size",
    "-pcp": "prefill-context-parallel-size", "-asc": "api-server-count",
}  # fmt: skip


@dataclass(frozen=True)
class Flag:
    """One flag and its values, in the ``words`` that it was given in. Words before the first flag have no name."""

    words: tuple[str, ...]

    @property
    def spelling(self) -> str:
        """Its first word with no value, so that a message can name it and give away no secret."""
        return self.words[0].partition("=")[0] if _IS_FLAG.match(self.words[0]) else ""

    @property
    def name(self) -> str:
        """Such as ``tool-call-parser``, whichever way it was spelt."""
        head = re.sub(r"^-O\d$", "-O", self.spelling.partition(".")[0])
        return _SHORT.get(head) or head.removeprefix("--").replace("_", "-")

    @property
    def key(self) -> str:
        """What follows the name in a flag such as ``--structured-outputs-config.backend``."""
        return self.spelling.partition(".")[2]

    @property
    def values(self) -> tuple[str, ...]:
        """What it was given."""
        if not self.spelling:
            return self.words
        _, has_value, joined = self.words[0].partition("=")
        return (joined, *self.words[1:]) if has_value else self.words[1:]


def flag(name: str, *values: str) -> tuple[str, ...]:
    """The words of one flag."""
    return f"--{name}", *values


def split(words: Iterable[str]) -> list[Flag]:
    """The flags of a command line."""
    groups: list[list[str]] = []
    for word in words:
        if not groups or _IS_FLAG.match(word):
            groups.append([])
        groups[-1].append(word)
    return [Flag(tuple(group)) for group in groups]


def joined(flags: Iterable[Flag]) -> tuple[str, ...]:
    """The inverse of ``split``."""
    return tuple(word for one in flags for word in one.words)


def json_or_text(text: str) -> Any:
    """A value as vLLM reads one inside a configuration."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def configuration(flags: Sequence[Flag], name: str) -> dict[str, Any] | None:
    """What a flag that takes JSON comes to, if it is an object. As in vLLM, dotted keys replace a whole value."""
    own = [one for one in flags if one.name == name and one.values]
    if dotted := {one.key: json_or_text(one.values[0]) for one in own if one.key}:
        return dotted
    whole = json_or_text(own[-1].values[0]) if own else None
    return whole if isinstance(whole, dict) else None
