"""The host's side of the line protocol: one installed vLLM, driven through the agent in ``probes/``."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

from filelock import FileLock

from .. import judges
from ..paths import cache_dir
from .channel import Channel

Case = Mapping[str, Any]
"""A constraint with strings that must pass and strings that must not.

``kind`` is ``json``, ``json_object``, ``regex``, ``lark``, ``gbnf`` or ``choice``, and ``constraint`` its value.
``valid`` and ``invalid`` hold texts; an entry of ``valid`` may be a list of spellings, of which one must pass.
``unsure`` holds texts on which dialects honestly differ: unless all pass, the case is inconclusive.
``request``, if given, is ``{"path": ..., "body": ...}`` and is sent as it stands, apart from ``model``.
"""


@dataclass(frozen=True)
class Setup:
    """One way to start a release's server."""

    engine: str
    backend: str
    flags: tuple[str, ...] = ()
    hardware: bool = False
    """Use the release's own worker rather than the stand-in. Nothing can be steered then."""


@dataclass(frozen=True)
class Verdict:
    """What one probe came to. ``log`` is the server's output when it failed."""

    outcome: str
    detail: str = ""
    data: dict[str, Any] = field(default_factory=dict)
    log: str | None = None


@dataclass(frozen=True)
class Reply:
    """One HTTP exchange. ``status`` is 0 when there was no answer, and ``failure`` is set unless it is 200."""

    status: int
    body: str
    texts: list[str]
    finished: bool
    """Whether every text ended by itself rather than at the token limit."""
    failure: Verdict | None = None


class Lab:
    """Starts servers in a cell, one at a time, and puts constraints to them.

    A server that dies or hangs is a result, not an exception, and is started again before the next call. Only a
    fault of the harness raises (``HarnessError``).
    """

    def __init__(self, channel: Channel) -> None:
        self.channel = channel

    def call(self, op: str, timeout: float, **arguments: object) -> Any:
        """Run one of the agent's operations."""
        return self.channel.call(op, timeout, arguments)

    def verdict(self, op: str, timeout: float, **arguments: object) -> Verdict:
        """Run an operation that gives a verdict."""
        return Verdict(**self.call(op, timeout, **arguments))

    def facts(self) -> dict[str, Any]:
        """The cell's ``python``, ``cpu_arch``, ``packages`` (name to version), ``imports`` and ``setups``."""
        found: dict[str, Any] = self.call("facts", 120)
        return found

    def setups(self) -> list[Setup]:
        """Each engine and backend that the release offers, its default first."""
        return [Setup(*pair) for pair in self.facts()["setups"]]

    @contextmanager
    def serve(self, setup: Setup) -> Iterator[Verdict]:
        """Run a server for the length of the block. Its verdict is ``pass`` if it started and answers."""
        if not setup.hardware:
            self.call("prepare", 900)
        with one_server_at_a_time():
            try:
                yield self.verdict("start", 1800, setup=asdict(setup))
            finally:
                if self.channel.idle:
                    self.call("stop", 60)

    def judge(self, case: Case, *, endpoint: str = "completions", timeout: float = 30, each: bool = False) -> Verdict:
        """Steer a case's strings through ``completions`` or ``chat``, giving each request ``timeout`` seconds.

        ``data`` has ``field``, ``answered_by``, ``mask_by`` and, for a wrong verdict, ``counterexample``. With
        ``each``, every string is tried even after a leak, and ``data`` lists them under ``leaked`` and ``rejected``.
        """
        strings = sum(len(case.get(part, ())) for part in ("valid", "invalid", "unsure"))
        limit = 1800 + 8 * strings * timeout
        verdict = self.verdict("judge", limit, case=dict(case), endpoint=endpoint, seconds=timeout, each=each)
        return with_strays_judged(case, verdict)

    def wander(self, case: Case, seeds: Sequence[int], *, max_tokens: int = 200, timeout: float = 30) -> list[Reply]:
        """One output per seed, of random allowed tokens leaning towards closing. Stops at the first failure."""
        limit = 1800 + len(seeds) * timeout
        found = self.call("wander", limit, case=dict(case), seeds=list(seeds), max_tokens=max_tokens, seconds=timeout)
        return [_reply(item) for item in found]

    def sample(self, case: Case, prompt: str, *, max_tokens: int = 100, timeout: float = 120) -> Reply:
        """The real model's answer to a chat message under the case's constraint."""
        arguments = {"case": dict(case), "prompt": prompt, "max_tokens": max_tokens, "seconds": timeout}
        return _reply(self.call("sample", 1800 + timeout, **arguments))

    def request(self, path: str, body: Mapping[str, Any] | None = None, *, timeout: float = 120) -> Reply:
        """Any request, a GET if it has no body. The real model answers it. The served model is named ``model``."""
        return self.together([(path, body)], timeout=timeout)[0]

    def together(
        self, requests: Sequence[tuple[str, Mapping[str, Any] | None]], *, timeout: float = 120
    ) -> list[Reply]:
        """Several requests at once, so that the engine batches them."""
        return [_reply(item) for item in self.call("requests", 1800 + timeout, requests=requests, seconds=timeout)]


def with_strays_judged(case: Case, verdict: Verdict) -> Verdict:
    """Output that had to leave its target and then finished must still be valid."""
    strays = verdict.data.pop("strays", ())
    if verdict.outcome in ("pass", "too-strict", "inconclusive") and "kind" in case:
        for text in strays:
            judgement = judges.verdict(case["kind"], case.get("constraint"), text)
            if judgement.preventable and not judgement.format_only:
                if "leaked" in verdict.data:
                    verdict.data["leaked"].append(text)
                detail = f"steered off its target, it finished with the invalid {text[:80]!r}"
                return Verdict("leaks", detail, {**verdict.data, "counterexample": text})
    return verdict


def _reply(raw: dict[str, Any]) -> Reply:
    return Reply(**{**raw, "failure": raw["failure"] and Verdict(**raw["failure"])})


@contextmanager
def one_server_at_a_time() -> Iterator[None]:
    """Wait for other guidecheck processes: two servers on a small machine would cause time-outs that are not vLLM's."""
    cache_dir().mkdir(parents=True, exist_ok=True)
    with FileLock(cache_dir() / "server.lock").acquire(poll_interval=0.02):
        yield
