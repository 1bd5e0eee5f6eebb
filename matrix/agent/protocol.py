"""The messages that cross the pipe. ``probes/agent.py`` makes the results, and they are checked on arrival."""

import secrets
from typing import Any, Literal

from msgspec import Struct

MODEL_NAME = "model"
"""What every server in a cell calls its model."""
UNMARKED = "unmarked"
"""The name of the order for prompts with no marker, so that a user's request can be replayed unchanged."""


class Facts(Struct, frozen=True):
    """What a cell has installed. ``setups`` gives each engine and backend, the release's default first."""

    python: str
    cpu_arch: str
    packages: dict[str, str]
    source: str
    libraries: dict[str, str]
    """The module of each library that guided decoding may rest on."""
    required: list[str]
    modules: list[str]
    """vLLM's own guided-decoding modules."""
    structured_outputs: bool
    setups: list[tuple[str, str]]


class Offers(Struct, frozen=True):
    """What a release's server has."""

    responses: bool
    named_tool: bool
    required_tool: bool
    strict_tools: bool
    reasoning_parsers: bool
    reasoning_switch: bool
    qwen3_reasoning: bool


class Process(Struct, frozen=True):
    """How a process in the cell has fared. ``ended`` says how, and is None while it runs."""

    ended: str | None
    log: str
    status: int | None = None
    stopped: bool = False
    """Whether the agent ended it, for its memory."""
    result: Any = None
    stand_in_fault: str | None = None
    installed: bool = True


class Start(Struct, frozen=True):
    """How a server was started, and why it never became healthy, if it did not."""

    failure: str | None
    flags: list[str]
    env: dict[str, str]
    capability: str | None


class Order(Struct, frozen=True):
    """What the stand-in is to write. ``lead`` counts the bytes that come before the answer, such as reasoning."""

    mode: Literal["steer", "wander"] = "steer"
    text: str = ""
    shortest: bool = False
    lead: int = 0
    seed: int = 0
    as_first: bool = True
    """Under ``auto``, meet the backend that a server's first guided request would."""


class Notes(Struct, frozen=True):
    """What the stand-in met while it carried out an order."""

    engine: str | None = None
    answered_by: str | None = None
    mask_by: str | None = None
    masked: bool = False
    completed: bool = False
    dead_end: bool = False
    blocked_at: int | None = None
    back_offs: int = 0


class Reply(Struct, frozen=True):
    """One HTTP reply, unread. ``status`` is 0 when none came."""

    status: int
    body: str
    seconds: float = 0
    timed_out: bool = False
    stalled: bool = False
    """The wait was given up early, since the server had stopped working on it."""


class Exchange(Struct, frozen=True):
    """The replies to some requests, the notes on each order, and where the server's log stood before them."""

    replies: list[Reply]
    notes: dict[str, Notes]
    log_start: int


def new_order_name() -> str:
    """A name that ``probes/exchange.py`` finds again in a prompt."""
    return "".join(secrets.choice("abcdefghijklmnop") for _ in range(8))


def marker(name: str) -> str:
    """A prompt that names an order. It survives any chat template."""
    return f"gcx{name}xcg\n"
