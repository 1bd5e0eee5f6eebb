"""One release's own OpenAI server: starting it, and finding out after every failure what state it is in."""

from __future__ import annotations

import re
import socket
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from . import blame, bodies, client, release
from .client import Reply
from .jobs import Job, describe_exit
from .stall import Stall
from .standin.hooks import CAPABILITY
from .verdict import HarnessFault, Verdict
from .workspace import Workspace

START_SECONDS = 900
WARM_UP_SECONDS = 240
ALIVE_SECONDS = 20
MEMORY_LIMIT = 8 << 30
_GAVE_UP = re.compile(r"timed out|time limit|took too long|timeout", re.IGNORECASE)
_GREETING = "hello"


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _gave_up(message: str) -> bool:
    """Whether vLLM says that a constraint took too long to compile."""
    return _GAVE_UP.search(message[:200]) is not None and "compil" in message.lower()


def _check_installed() -> None:
    """Another run may prune or clean an environment that is in use, and what fails then is not vLLM's fault."""
    if not release.has("__init__.py"):
        raise HarnessFault("vLLM's files were deleted during the run")


def _watch_memory(job: Job) -> None:
    while job.folder.exists() and job.status() is None:
        if job.largest_process() > MEMORY_LIMIT:
            job.over_memory = True
            job.kill()
        time.sleep(0.5)


class Server:
    """A server for one setup. After a crash or a time-out the next request starts a new one."""

    def __init__(self, workspace: Workspace, setup: Mapping[str, Any], model: str | None = None) -> None:
        self.workspace, self.setup = workspace, setup
        self.model = model or workspace.model
        self.stand_in = not setup.get("hardware")
        self.engine: str = setup["engine"]
        alike = repr((self.engine, self.model, setup.get("flags"), setup["backend"] == release.REFERENCE))
        self.writable = workspace.writable.setdefault(alike, {})
        """For each endpoint and text, whether an unconstrained request could write it."""
        self._job: Job | None = None
        self._ended: Job | None = None
        self._port = 0
        self._banner = ""
        self._warm_up = self.stand_in
        self._warm = False

    @property
    def job(self) -> Job:
        """The running server, started again if need be."""
        if self._job is None:
            verdict = self.start()
            if self._job is None:
                raise HarnessFault(f"the server did not start again: {verdict.detail}")
        return self._job

    def start(self) -> Verdict:
        """Start the server. It passes once it has answered an unconstrained request rightly."""
        self.stop()
        launcher = self.workspace.stand_in() if self.stand_in else self.workspace.bare()
        if not launcher.ready():
            return blame.start_failure(f"importing vLLM's server {launcher.failure}", launcher.log())
        backend, self._port, started = self.setup["backend"], _free_port(), time.monotonic()
        module, arguments = release.server_command(backend, self.model)
        flags = [*release.as_flags(release.backend_arguments(backend)), *self.setup.get("flags", ())]
        ours = release.as_flags(release.stand_in_arguments()) if self.stand_in else []
        ours += ["--served-model-name", bodies.MODEL_NAME, "--host", "127.0.0.1", "--port", str(self._port)]
        env = release.engine_environment(self.engine)
        path = [self.workspace.reference] if backend == release.REFERENCE else []
        job = self._job = launcher.start(module, [*arguments, *flags, *ours], env, path)
        self._warm = False
        if self.stand_in:
            threading.Thread(target=_watch_memory, args=(job,), daemon=True).start()
        verdict = self._come_up(job)
        verdict.data.update(flags=flags, env=env, seconds=round(time.monotonic() - started, 1))
        if self.stand_in:
            verdict.data["capability"] = ".".join(map(str, CAPABILITY))
        self._banner = "".join(line for line in job.log().splitlines(True) if re.search(r"(?i)vllm.* version \d", line))
        if verdict.outcome != "pass":
            self.stop()
        return verdict

    def stop(self) -> None:
        """End the server, if it runs. Its files stay until the next one ends, so that its notes can be read."""
        if self._job is not None:
            self._job.kill()
            if self._ended is not None:
                self._ended.close()
            self._job, self._ended = None, self._job

    def _come_up(self, job: Job) -> Verdict:
        deadline = time.monotonic() + START_SECONDS
        while client.exchange(self._port, "/health", None, 5).status != 200:
            status = job.wait(0.1)
            if status is not None:
                return self._not_up(job, f"the server {describe_exit(status)} while starting")
            if time.monotonic() > deadline:
                return self._not_up(job, f"the server hung for {START_SECONDS} s while starting")
        reply, notes = self._greet(job, WARM_UP_SECONDS)
        if reply.status != 200 or not reply.texts:
            job.wait(1)
            return self._not_up(job, f"the server is up but fails a plain request (HTTP {reply.status or 'none'})")
        if self.stand_in and (
            reply.texts != [_GREETING] or notes.get("engine") != (self.engine or notes.get("engine"))
        ):
            seen = f"{reply.texts} on {notes.get('engine')}"
            return Verdict("harness-error", f"the stand-in was told {_GREETING!r} and wrote {seen}", log=job.log())
        self.engine = notes.get("engine", self.engine)
        return Verdict("pass")

    def _not_up(self, job: Job, what: str) -> Verdict:
        _check_installed()
        log = job.log()
        if fault := job.exchange.fault():
            return Verdict("harness-error", f"the stand-in failed: {fault.strip().splitlines()[-1]}", log=log + fault)
        if match := re.search(rf"{release.REFERENCE} cannot .*", log):
            return Verdict("absent", match[0])
        if job.status() == 2 and (match := re.search(r"(?m)^\S+: error: (.*)", log)):
            return Verdict("refused", f"the server refused its flags: {match[1]}", log=log[-2000:])
        return blame.start_failure(what, log, stand_in=self.stand_in)

    def _exchange(self, job: Job, path: str, body: dict[str, Any] | None, seconds: float, log_start: int) -> Reply:
        # A real worker may be waiting for its GPU, so only the stand-in's idleness means anything.
        return client.exchange(self._port, path, body, seconds, Stall(job, log_start) if self.stand_in else None)

    def _greet(
        self, job: Job, seconds: float, fields: Mapping[str, Any] | None = None, log_start: int | None = None
    ) -> tuple[Reply, dict[str, Any]]:
        name = job.exchange.place({"mode": "steer", "text": _GREETING, "as_first": True})
        body = {**bodies.plain("completions", job.exchange.prompt(name), 8), **(fields or {})}
        start = job.log_size() if log_start is None else log_start
        return self._exchange(job, bodies.PATHS["completions"], body, seconds, start), job.exchange.collect(name)

    def warm_up(self) -> None:
        """Spend a backend's one-off costs, such as a JIT, outside any case's time limit."""
        if self._warm_up and not (self._job and self._warm):
            job = self.job
            fields = bodies.constraint_fields({"kind": "choice", "constraint": [_GREETING]})[1]
            self._warm, start = True, job.log_size()
            if self._greet(job, WARM_UP_SECONDS, fields)[0].status != 200 and not self._answers(job, start):
                self._warm_up = False  # even that kills it: let each case meet the fault and report it
                self.stop()

    def seconds_to_answer(self, limit: float) -> float:
        """How long a plain request takes just now. It judges nothing and restarts nothing."""
        started = time.monotonic()
        if self._job is not None:
            self._greet(self._job, limit)
        return time.monotonic() - started

    def _answers(self, job: Job, log_start: int) -> bool:
        return job.status() is None and self._greet(job, ALIVE_SECONDS, log_start=log_start)[0].status == 200

    def send(self, requests: Sequence[tuple[str, dict[str, Any] | None]], seconds: float) -> list[Reply]:
        """Send requests at once. Each reply that is not a good one gets a ``failure``."""
        job = self.job
        start = job.log_size()
        with ThreadPoolExecutor(len(requests)) as pool:
            replies = list(pool.map(lambda item: self._exchange(job, item[0], item[1], seconds, start), requests))
        failed = [
            reply
            for reply, (path, body) in zip(replies, requests)
            if reply.status != 200
            or (body is not None and path in bodies.PATHS.values() and not reply.texts)
            or {"error", "abort"} & set(reply.reasons)
        ]
        if failed:
            self._examine(job, failed, start, seconds)
        return replies

    def _examine(self, job: Job, failed: list[Reply], start: int, seconds: float) -> None:
        timed_out = any(reply.timed_out and not reply.stalled for reply in failed)
        alive = not timed_out and self._answers(job, start)
        status = job.status() if alive or any(reply.timed_out for reply in failed) else job.wait(1)
        log = job.log(start)
        if fault := job.exchange.fault():
            self.stop()
            raise HarnessFault(f"the stand-in failed: {fault.strip().splitlines()[-1]}")
        _check_installed()
        blame.check_machine(log)
        cause = blame.cause(log) or blame.complaint(log)
        for reply in failed:
            said = f"HTTP {reply.status}: {reply.message()}" if reply.status else reply.body or "no answer"
            if job.over_memory:
                outcome, detail = "crash", f"the server passed {MEMORY_LIMIT >> 30} GiB of memory and was stopped"
            elif timed_out and status is None:
                outcome, detail = "timeout", f"no answer in {seconds:g} s" + (f" ({cause})" if cause else "")
            elif not alive:
                ended = "stopped serving" if status is None else describe_exit(status)
                outcome, detail = "crash", f"the server {ended}: {cause or said}"
            elif reply.stalled:
                outcome, detail = "timeout", f"the request is never answered, though the server lives ({cause})"
            elif reply.status != 200 and _gave_up(reply.message()):
                outcome, detail = "timeout", said
            elif 400 <= reply.status < 500:
                outcome, detail = "refused", said
            else:
                outcome = "timeout" if _gave_up(cause) else "error"
                detail = f"{said[:200]} ({cause})" if cause and cause not in said else said
            reply.failure = Verdict(outcome, detail, log=self._banner + log)
        # After a time-out, its own or ours, it may still be compiling, and the next case would get the blame.
        if not alive or any(reply.failure and reply.failure.outcome == "timeout" for reply in failed):
            self.stop()
