"""The process of one release's own OpenAI server."""

from __future__ import annotations

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from . import client, own, release
from .jobs import Job
from .stall import Stall
from .standin.hooks import claim
from .workspace import Workspace

START_SECONDS = 900
MEMORY_LIMIT = 8 << 30
MODEL_NAME = "model"

Json = dict[str, Any]


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _watch_memory(job: Job) -> None:
    while job.folder.exists() and job.status() is None:
        if job.largest_process() > MEMORY_LIMIT:
            job.kill(f"passed {MEMORY_LIMIT >> 30} GiB of memory and was stopped")
        time.sleep(0.5)


class ServerProcess:
    """Starts at once, on the stand-in or on the release's own worker."""

    def __init__(
        self, workspace: Workspace, engine: str, backend: str, frontend: str, flags: list[str], worker: str, model: str
    ) -> None:
        self._port, self._on_cpu = _free_port(), worker in ("standin", "emulated")
        self._flags = flags
        self._env = {**release.engine_environment(engine), **release.frontend_environment(frontend)}
        module, arguments = release.server_command(backend, model)
        arguments += release.thrifty_flags() if self._on_cpu and frontend == "python" else []
        ours = release.as_flags(release.stand_in_arguments()) if self._on_cpu else []
        if worker in own.WORKERS:
            arguments += own.default_flags(model)
            ours += own.WORKERS[worker]
        ours += ["--served-model-name", MODEL_NAME, "--host", "127.0.0.1", "--port", str(self._port)]
        path = [workspace.reference] if backend == release.REFERENCE else []
        if path:
            workspace.wait_for_reference(START_SECONDS / 3)
        env = {**self._env, **(workspace.reference_environment() if path else {})}
        if worker != "model":  # the user's context may be longer than that of the model which stands in for theirs
            env["VLLM_ALLOW_LONG_MAX_MODEL_LEN"] = "1"
        self.job = workspace.launcher(worker).start(module, [*arguments, *self._flags, *ours], env, path)
        if self._on_cpu:
            threading.Thread(target=_watch_memory, args=(self.job,), daemon=True).start()

    def _ended(self) -> str | None:
        """The launcher outlives a Rust front end by seconds, and meanwhile holds its socket open."""
        if self.job.status() is not None:
            return str(self.job.state()["ended"])
        return "lost its front end" if "Failed frontend proc" in self.job.log() else None

    def come_up(self) -> Json:
        """Wait for ``/health``, and say how the server was started."""
        deadline, failure = time.monotonic() + START_SECONDS, None
        while failure is None:
            health = client.exchange(self._port, "/health", None, 5, lambda: self._ended() is not None)
            if health["status"] == 200:
                break
            time.sleep(0.05)
            failure = self._ended() or (f"hung for {START_SECONDS} s" if time.monotonic() > deadline else None)
        claimed = claim() if self._on_cpu else {"capability": None}
        is_rust = self.job.runs(release.RUST_PROGRAM) and health["server"] != "uvicorn"
        how = {"flags": self._flags, "env": self._env, "port": self._port, "frontend": "rust" if is_rust else "python"}
        return {"failure": failure, **how, **claimed}

    def send(self, requests: list[Json], orders: dict[str, Json], seconds: float, log_start: int | None) -> Json:
        """Each request has a ``path``, a ``body`` and the seconds ``after`` which to send it."""
        start = self.job.log_size() if log_start is None else log_start

        def one(request: Json) -> Json:
            time.sleep(request["after"])
            # A worker that has a GPU may be waiting for it, so its idleness means nothing.
            stalled = [Stall(self.job, start)] if self._on_cpu else []
            return client.exchange(self._port, request["path"], request["body"], seconds, *stalled)

        for name, order in orders.items():
            self.job.exchange.place(order, name)
        with ThreadPoolExecutor(len(requests)) as pool:
            replies = list(pool.map(one, requests))
        notes = {name: self.job.exchange.collect(name) for name in orders}
        return {"replies": replies, "notes": notes, "log_start": start}
