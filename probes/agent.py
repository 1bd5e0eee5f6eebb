"""The program that runs in a cell: ``python -m probes.agent MODEL_FOLDER REFERENCE_FOLDER``.

Each line of standard input is ``{"op": NAME, "arguments": {...}}`` and gets one line back: ``{"result": ...}``, or
``{"fault": ...}`` when the harness failed. When standard input closes, however the host ended, every process that
the agent started is killed.
"""

from __future__ import annotations

import json
import os
import platform
import queue
import signal
import sys
import threading
import traceback
from typing import Any, NoReturn

from . import blame, bodies, imports, offline, release, serving, steering
from .jobs import describe_exit
from .server import Server
from .verdict import HarnessFault, Verdict
from .workspace import Workspace
from .writing import STRAY_TOKENS, Writer

Json = dict[str, Any]


class Agent:
    """One method for each operation. ``matrix/lab.py`` documents them."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._running: Server | None = None

    @property
    def _server(self) -> Server:
        if self._running is None:
            raise HarnessFault("no server is running")
        return self._running

    def facts(self) -> Json:
        """What is installed, and what it offers. Imports nothing."""
        return {
            "python": ".".join(platform.python_version_tuple()[:2]),
            "cpu_arch": platform.machine(),
            "packages": imports.packages(),
            "source": release.source_digest(),
            "imports": imports.names(),
            "structured_outputs": release.has_structured_outputs(),
            "setups": [[engine, backend] for engine in release.engines() for backend in release.backends(engine)],
        }

    def prepare(self) -> bool:
        """Import vLLM, and say whether that worked."""
        return self._workspace.stand_in().ready()

    def try_import(self, name: str) -> Verdict:
        """The import probe."""
        return imports.probe(self._workspace, name)

    def start(self, setup: Json) -> Verdict:
        """Start a server in place of the one that runs."""
        self.stop()
        server = Server(self._workspace, setup)
        verdict = server.start()
        self._running = server if verdict.outcome == "pass" else None
        return verdict

    def stop(self) -> None:
        """End the server."""
        if self._running is not None:
            self._running.stop()
            self._running = None

    def judge(self, case: Json, endpoint: str, seconds: float, each: bool) -> Verdict:
        """Steer a case."""
        return steering.judge(self._server, case, endpoint, seconds, each)

    def fields(self, case: Json) -> Json:
        """The request fields that carry a case's constraint."""
        return bodies.constraint_fields(case)[1]

    def malformed(self, case: Json, seconds: float) -> Verdict:
        """Send a malformed constraint, then a good one."""
        return steering.malformed(self._server, case, seconds)

    def serving(self, name: str) -> Verdict:
        """Run a serving case."""
        return serving.CASES[name](self._server)

    def wander(self, case: Json, seeds: list[int], max_tokens: int, seconds: float) -> list[Json]:
        """Wander once for each seed."""
        orders = [{"mode": "wander", "seed": seed, "max_tokens": max(1, max_tokens - STRAY_TOKENS)} for seed in seeds]
        found: list[Json] = []
        for attempt in Writer(self._server, case, "completions", seconds).write(orders):
            if attempt.reply.failure:
                return [*found, attempt.reply.to_dict()]
            found.append({**attempt.reply.to_dict(), "body": "", "texts": [attempt.text], "finished": attempt.finished})
        return found

    def sample(self, case: Json, prompt: str, max_tokens: int, seconds: float) -> Json:
        """Have the real model answer under a constraint."""
        self._server.warm_up()
        body = {**bodies.plain("chat", prompt, max_tokens), **bodies.constraint_fields(case)[1]}
        return self._server.send([(bodies.PATHS["chat"], body)], seconds)[0].to_dict()

    def requests(self, requests: list[tuple[str, Json | None]], seconds: float) -> list[Json]:
        """Send requests as they stand, all at once."""
        return [reply.to_dict() for reply in self._server.send(requests, seconds)]

    def offline(self, setup: Json, script: str) -> Verdict:
        """Run a script with the stand-in installed."""
        return offline.run(self._workspace, setup, script)

    def offline_probe(self, setup: Json, name: str) -> Verdict:
        """Run one of the offline probes."""
        return offline.probe(self._workspace, setup, name)

    def script(self, module: str, arguments: list[str], seconds: float = 600) -> Verdict:
        """Run a module, with no stand-in, that prints its verdict as a line of JSON."""
        job = self._workspace.bare().start(module, arguments)
        try:
            status, log = job.wait(seconds), job.log()
        finally:
            job.close()
        lines = [line for line in log.splitlines() if line.startswith('{"outcome"')]
        if status == 0 and lines:
            verdict = Verdict(**json.loads(lines[-1]))
            verdict.log = None if verdict.outcome == "pass" else log
            return verdict
        blame.check_machine(log)
        if status is not None and status < 0:
            return Verdict("crash", f"{module} {describe_exit(status)}", log=log)
        return Verdict("harness-error", f"{module} gave no verdict: {blame.cause(log) or 'it timed out'}", log=log)


def _answer(agent: Agent, line: str) -> Json:
    try:
        message = json.loads(line)
        result = getattr(agent, message["op"])(**message["arguments"])
        return {"result": vars(result) if isinstance(result, Verdict) else result}
    except HarnessFault as fault:
        return {"fault": str(fault)}
    except Exception as error:
        traceback.print_exc()
        return {"fault": f"the agent failed: {error!r}"}


def main() -> None:
    """Answer the host until it goes away."""
    workspace = Workspace(*sys.argv[1:3])
    lines: queue.Queue[str] = queue.Queue()

    def leave(*_: object) -> NoReturn:
        workspace.close()
        os._exit(0)

    def listen() -> None:
        for line in sys.stdin:
            lines.put(line)
        leave()

    signal.signal(signal.SIGTERM, leave)
    threading.Thread(target=listen, daemon=True).start()
    agent = Agent(workspace)
    try:
        while True:
            print(json.dumps(_answer(agent, lines.get())), flush=True)
    finally:
        workspace.close()


if __name__ == "__main__":
    main()
