"""One release's own OpenAI server: starting it, and finding out after every failure what state it is in."""

import math
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ..constraints import Answer, Constraint, Kind, Request, Route, Verdict, read_answers
from ..constraints.replies import gave_up_compiling
from ..deployment import REFERENCE, Setup, Worker, reach
from ..errors import HarnessError
from ..outcomes import Outcome
from . import blame, frontends
from .client import Agent, one_server_at_a_time
from .protocol import MODEL_NAME, Exchange, Notes, Order, Parsers, Process, Reply, Start, marker, new_order_name

WARM_UP_SECONDS = 240
ALIVE_SECONDS = 20
EMULATION_SLOWDOWN = 4
"""How many times longer a request may take on the emulated worker."""
GREETING = "hello"
PIECE_SIZES = (1, 2, 3, 4, 8)
_START_LIMIT = 1800


class OverBudget(Exception):
    """The requests used up the seconds that ``Server.budget`` gave them."""


def _read(reply: Reply) -> list[Answer]:
    return read_answers(reply.status, reply.body) if reply.status else [Answer.failed(0, Outcome.ERROR, reply.body)]


class Server:
    """A server for one setup. After a crash or a time-out the next request starts a new one."""

    def __init__(
        self, agent: Agent, setup: Setup, add_markers: bool = False, padding: int = 0, folder: Path | None = None
    ) -> None:
        self.agent, self.setup, self.folder, self._padding = agent, setup, folder, padding
        self._add_markers = add_markers and folder is None
        self.stops: list[str] = []
        """The texts of the model's stop tokens, the tokenizer's own first."""
        self.learnt: dict[str, Any] = {}
        """What has been found out about its parsers, by the kind of request."""
        self.drafts: Counter[str] = Counter()
        """How many speculative drafts have been ``accepted`` and ``rejected`` in requests that had a mask."""
        self.masked_by: set[str] = set()
        """The code that has applied masks. On the release's own worker that is the name of a GPU kernel."""
        self.port = 0
        """Where it listens, on the cell's own loopback."""
        self.engine = setup.engine
        self.started = Verdict(Outcome.NOT_RUN)
        self.is_steerable = setup.worker != Worker.MODEL
        self._up = self._warm = False
        self._warms_up = self.is_steerable
        self._banner = ""
        self._seconds_left = math.inf

    @cached_property
    def _placed(self) -> str | None:
        return self.agent.place_folder(self.folder) if self.folder else None

    @cached_property
    def parsers(self) -> Parsers:
        """What its parsers need. That takes a process, so it is found out only when asked for."""
        if not self.is_steerable:
            return Parsers()
        return self.agent.parsers(self.setup, self._placed, add_markers=self._add_markers)

    @property
    def piece_sizes(self) -> tuple[int, ...]:
        """The sizes of a stream's pieces that are worth trying, in tokens. None is under its stream interval."""
        return tuple(dict.fromkeys(max(size, self.setup.stream_interval) for size in PIECE_SIZES))

    @contextmanager
    def running(self) -> Iterator[None]:
        """Start the server, and end it after the block."""
        try:
            self.started = self._start()
            yield
        finally:
            if self.agent.channel.idle:
                self.stop()

    @contextmanager
    def restarted(self, *flags: str, add_markers: bool = False) -> Iterator["Server"]:
        """A server with more flags, in place of this one."""
        self.stop()
        other = Server(self.agent, self.setup.adding(*flags), add_markers, folder=self.folder)
        with other.running():
            yield other

    @contextmanager
    def budget(self, seconds: float) -> Iterator[None]:
        """Give the block's requests that long in all, start-ups aside. Past that they raise ``OverBudget``."""
        self._seconds_left = seconds
        try:
            yield
        finally:
            self._seconds_left = math.inf

    def stop(self) -> None:
        """End the server, if it runs."""
        self._up = self._warm = False
        self.agent.channel.call("stop", None, 60)

    def request(self, constraint: Constraint, route: Route = Route.COMPLETIONS) -> Request:
        """A request with no prompt yet, which has the constraint in the release's own field."""
        return Request(route).carrying(constraint, self.agent.family.usual_field(constraint.kind))

    def hint(self, order: Order) -> str:
        """What a prompt needs for the release's own n-gram proposer to draft an order's answer, and to get it wrong."""
        if not self.setup.speculation or self.setup.worker == Worker.STANDIN or (order.call and order.lead):
            return ""  # in a prompt, a call's markers could end the reasoning
        text = order.text.encode(errors="ignore")[order.lead :].decode(errors="ignore")
        wrong = 2 * len(text) // 3
        return f"\n{text[:wrong]}~{text[wrong + 1 :]}\n" if text else ""

    def prompt(self, name: str, order: Order) -> str:
        """A prompt that names an order."""
        return marker(name) + self.hint(order)

    def proof(self) -> dict[str, str]:
        """For a record of many cases on the release's own worker, the kernels that have applied its masks."""
        return {"mask_by": ", ".join(sorted(self.masked_by))} if self.setup.worker != Worker.STANDIN else {}

    def greeting(self, request: Request | None = None) -> tuple[Request, dict[str, Order]]:
        """A request that any living server can answer, and its order."""
        name, request = new_order_name(), request or Request(Route.COMPLETIONS)
        return request.asking(marker(name)).limited(8).setting(temperature=0), {name: Order(text=GREETING, echo=True)}

    def exchange(
        self,
        requests: Sequence[Request],
        orders: Mapping[str, Order],
        seconds: float,
        *,
        spacing: float = 0,
        log_start: int | None = None,
    ) -> Exchange:
        """Send requests, each ``spacing`` seconds after the one before, and judge nothing."""
        if not self._up and not (verdict := self._start()).passed:
            raise HarnessError(f"the server did not start again: {verdict.detail}")
        sent = [
            {"path": request.route.path, "body": {**request.body, "model": MODEL_NAME}, "after": place * spacing}
            for place, request in enumerate(requests)
        ]
        options = {"requests": sent, "orders": orders, "seconds": seconds, "log_start": log_start}
        found: Exchange = self.agent.channel.call("send", Exchange, seconds + len(sent) * spacing + 120, **options)
        return found

    def send(
        self, requests: Sequence[Request], seconds: float, orders: Mapping[str, Order] | None = None
    ) -> tuple[list[list[Answer]], dict[str, Notes]]:
        """Send requests at once. Returns the answers to each, and the stand-in's notes on each order."""
        if self._seconds_left <= 0:
            raise OverBudget
        seconds *= EMULATION_SLOWDOWN if self.setup.worker == Worker.EMULATED else 1
        allowed = min(seconds, self._seconds_left)
        exchange = self.exchange(requests, orders or {}, allowed)
        self._seconds_left -= max(reply.seconds for reply in exchange.replies)
        for notes in (notes for notes in exchange.notes.values() if notes.masked):
            self.drafts.update(accepted=notes.accepted, rejected=notes.rejected)
        self.masked_by.update(notes.mask_by for notes in exchange.notes.values() if notes.mask_by)
        if allowed < seconds and any(reply.timed_out for reply in exchange.replies):
            process = self._examine(exchange.log_start)
            if process.ended is None:
                self.stop()  # it is still at work, and the next case would get the blame
                raise OverBudget
        return self.answers(exchange.replies, exchange.log_start, seconds), exchange.notes

    def answer(self, request: Request, seconds: float) -> Answer:
        """The real model's answer to one request."""
        self.warm_up()
        return self.send([request], seconds)[0][0][0]

    def answers(self, replies: Sequence[Reply], log_start: int, seconds: float) -> list[list[Answer]]:
        """Read replies. A failure gets its outcome from what has become of the server."""
        read = list(map(_read, replies))
        # A reply that only the client cannot read says nothing of the server's health.
        failures = [it if (it := answers[0].failure) and not it.outcome.is_served else None for answers in read]
        if not any(failures):
            return read
        timed_out = any(reply.timed_out for reply in replies)
        alive = not timed_out and self._is_alive(log_start)
        process = self._examine(log_start, 0 if alive or timed_out or any(it.stalled for it in replies) else 1)
        try:
            blame.check_harness(process, self.setup.worker)
        except HarnessError:
            self.stop()
            raise
        hung = seconds if timed_out and process.ended is None else None
        if self.setup.worker == Worker.EMULATED and (hung or not (alive or blame.cause(process.log))):
            self.stop()  # the interpreter is slow, and a bad address in a kernel ends its process without a word
            raise HarnessError(f"the emulation may be why the server {'hung' if hung else 'ended with no exception'}")
        for reply, answers, failure in zip(replies, read, failures, strict=True):
            if failure:
                outcome, detail = _blamed(reply, answers[0].status, failure, process, alive, hung)
                answers[0] = replace(answers[0], failure=Verdict(outcome, detail, log=self._banner + process.log))
        # After a time-out, its own or ours, it may still be compiling, and the next case would get the blame.
        if not alive or any(it[0].failure and it[0].failure.outcome == Outcome.TIMEOUT for it in read):
            self.stop()
        return read

    def with_drafts(self, probe: Callable[[], Verdict]) -> Verdict:
        """Run a probe. Under speculation, its pass stands only if drafts were both accepted and rejected."""
        self.drafts.clear()
        verdict = probe()
        if not self.setup.speculation:
            return verdict
        accepted, rejected = self.drafts["accepted"], self.drafts["rejected"]
        if verdict.passed and not (accepted and rejected):
            detail = f"speculation was not exercised: {accepted} drafts were accepted and {rejected} rejected"
            verdict = replace(verdict, outcome=Outcome.INCONCLUSIVE, detail=detail)
        return verdict.noting(drafts={"accepted": accepted, "rejected": rejected})

    def warm_up(self) -> None:
        """Spend a backend's one-off costs, such as a JIT, outside any case's time limit."""
        if self._warms_up and not self._warm:
            request, orders = self.greeting(self.request(Constraint(Kind.CHOICE, [GREETING])))
            exchange = self.exchange([request], orders, WARM_UP_SECONDS)
            self._warm = True
            if _read(exchange.replies[0])[0].failure and not self._is_alive(exchange.log_start):
                self._warms_up = False  # even that kills it: let each case meet the fault and report it
                self.stop()

    def _examine(self, log_start: int = 0, seconds: float = 0) -> Process:
        found: Process = self.agent.channel.call("examine", Process, 120, log_start=log_start, seconds=seconds)
        return found

    def _greet(self, seconds: float, log_start: int | None = None) -> tuple[Answer, Notes]:
        request, orders = self.greeting()
        exchange = self.exchange([request], orders, seconds, log_start=log_start)
        return _read(exchange.replies[0])[0], exchange.notes[next(iter(orders))]

    def _is_alive(self, log_start: int) -> bool:
        return self._examine(log_start).ended is None and not self._greet(ALIVE_SECONDS, log_start)[0].failure

    def _start(self) -> Verdict:
        """Start the server. It passes once it has answered an unconstrained request rightly."""
        setup = self.setup
        if lacking := frontends.lacking(setup, self.agent):
            return lacking
        if not (prepared := self.agent.prepare(setup.worker)).passed:
            return prepared
        model = (self.parsers.model if self._add_markers else None) or self._placed
        began = time.monotonic()
        flags = reach.with_files(setup.words(self.agent.facts.backend_option), self.agent.place)
        options = {"engine": self.engine, "backend": setup.backend, "frontend": setup.frontend, "flags": flags}
        start: Start = self.agent.channel.call(
            "start", Start, _START_LIMIT, worker=setup.worker, model=model, padding=self._padding, **options
        )
        self._up, self.port = True, start.port
        verdict = self._not_up(f"the server {start.failure} while starting") if start.failure else self._first_answer()
        if verdict.passed and start.frontend != setup.frontend:
            verdict = Verdict(Outcome.HARNESS_ERROR, f"the {start.frontend} front end answered, not {setup.frontend}")
        if not verdict.passed:
            self.stop()
        claimed = {name: value for name in ("capability", "platform") if (value := getattr(start, name))}
        return verdict.noting(flags=start.flags, env=start.env, seconds=round(time.monotonic() - began, 1), **claimed)

    def _first_answer(self) -> Verdict:
        answer, notes = self._greet(WARM_UP_SECONDS)
        if answer.failure:
            return self._not_up(f"the server is up but fails a plain request (HTTP {answer.status or 'none'})", 1)
        log = self._examine().log
        if self.is_steerable and (answer.text != GREETING or notes.engine != (self.engine or notes.engine)):
            detail = f"the worker was told {GREETING!r} and wrote {answer.text!r} on {notes.engine}"
            return Verdict(Outcome.HARNESS_ERROR, detail, log=log)
        self.engine, self.stops = notes.engine or self.engine, notes.stops
        self._banner = "".join(line for line in log.splitlines(True) if re.search(r"(?i)vllm.* version \d", line))
        return Verdict(Outcome.PASS, data={"model_runner": notes.runner} if notes.runner else {})

    def _not_up(self, what: str, seconds: float = 0) -> Verdict:
        process = self._examine(0, seconds)
        if said := frontends.not_up(self.setup, process.log):
            return said
        try:
            blame.check_harness(process, self.setup.worker)
        except HarnessError as error:
            return Verdict(Outcome.HARNESS_ERROR, error.cause, log=process.log + (process.stand_in_fault or ""))
        if match := re.search(rf"{REFERENCE} cannot .*", process.log):
            return Verdict(Outcome.ABSENT, match[0])
        if process.status == 2 and (match := re.search(r"(?m)^\S+: error: (.*)", process.log)):
            return Verdict(Outcome.REFUSED, f"the server refused its flags: {match[1]}", log=process.log[-2000:])
        return blame.start_failure(what, process.log, self.setup.worker)


@contextmanager
def serve(
    agent: Agent, setup: Setup, *, folder: Path | None = None, add_markers: bool = False, padding: int = 0
) -> Iterator[Server]:
    """Run a server for the length of the block. Its ``started`` verdict is a pass if it answers.

    A ``folder`` is served as it stands, in place of the agent's own model. With ``add_markers``, the agent's own gains
    the tokens that the setup's parsers look for. With ``padding``, the model has that many more logits.
    """
    server = Server(agent, setup, add_markers, padding, folder)
    agent.prepare(setup.worker)  # before taking a turn, since it disturbs nobody
    with one_server_at_a_time(), server.running():
        yield server


def _blamed(
    reply: Reply, status: int, read: Verdict, process: Process, alive: bool, hung: float | None
) -> tuple[Outcome, str]:
    """What a failure comes to, given how the reply alone ``read``. ``hung`` is the seconds that a live server took."""
    cause = blame.cause(process.log) or blame.complaint(process.log)
    if process.stopped:
        return Outcome.CRASH, f"the server {process.ended}"
    if hung is not None:
        return Outcome.TIMEOUT, f"no answer in {hung:g} s" + (f" ({cause})" if cause else "")
    if not alive:
        return Outcome.CRASH, f"the server {process.ended or 'stopped serving'}: {cause or read.detail}"
    if reply.stalled:
        return Outcome.TIMEOUT, f"the request is never answered, though the server lives ({cause})"
    # No gateway stands in between, so what would be in doubt from afar is this server's own doing.
    if read.outcome == Outcome.TIMEOUT or 400 <= status < 500:
        return Outcome.TIMEOUT if read.outcome == Outcome.TIMEOUT else Outcome.REFUSED, read.detail
    detail = f"{read.detail[:200]} ({cause})" if cause and cause not in read.detail else read.detail[:400]
    return Outcome.TIMEOUT if gave_up_compiling(cause) else Outcome.ERROR, detail
