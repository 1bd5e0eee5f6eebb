"""The agent's side of the zygote: starting jobs, watching them and ending them."""

from __future__ import annotations

import json
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from . import exchange, release

IMPORT_SECONDS = 600
_LOG_TAIL = 200_000


class HarnessFault(Exception):
    """The agent or the machine failed. Nothing may be concluded about vLLM."""


def describe_exit(status: int) -> str:
    """How a process ended."""
    return f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"


def _tail(path: Path, start: int = 0) -> str:
    if not path.exists():
        return ""
    with path.open("rb") as file:
        file.seek(max(start, path.stat().st_size - _LOG_TAIL))
        return file.read().decode(errors="replace")


class Job:
    """A module run as a program, with a process group, a home folder and a log of its own."""

    def __init__(self, folder: Path, group: int) -> None:
        self.folder, self.group = folder, group
        self.exchange = exchange.Exchange(folder / "exchange")
        self._stopped_for: str | None = None
        self._killed = False

    def status(self) -> int | None:
        """The exit status, negative for a signal, or None while it runs."""
        gone = self._killed or not Path(f"/proc/{self.group}").exists()
        text = _tail(self.folder / "status")
        return int(text) if text.endswith("\n") else -signal.SIGKILL if gone else None

    def wait(self, seconds: float) -> int | None:
        """The exit status, or None if it still runs after that long."""
        deadline = time.monotonic() + seconds
        while self.status() is None and time.monotonic() < deadline:
            time.sleep(0.02)
        return self.status()

    def log_size(self) -> int:
        """Where the log ends now."""
        path = self.folder / "log"
        return path.stat().st_size if path.exists() else 0

    def log(self, start: int = 0) -> str:
        """The log from a byte offset on."""
        return _tail(self.folder / "log", start)

    def state(self, log_start: int = 0) -> dict[str, object]:
        """What the host needs in order to tell how the job has fared, and whose fault that is."""
        status = self.status()
        return {
            "status": status,
            "ended": self._stopped_for or (None if status is None else describe_exit(status)),
            "stopped": self._stopped_for is not None,
            "log": self.log(log_start),
            "result": json.loads(_tail(self.exchange.folder / exchange.RESULT) or "null"),
            "stand_in_fault": self.exchange.fault(),
            "installed": release.has("__init__.py"),
        }

    def _texts(self, pattern: str) -> Iterator[str]:
        """Those of /proc's files for each of the group's processes."""
        for name in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError):
                if os.getpgid(int(name)) == self.group:
                    yield from (path.read_text() for path in Path("/proc", name).glob(pattern))

    def _stats(self, pattern: str = "stat") -> Iterator[list[str]]:
        """The fields of /proc's ``stat``, from the state on, for each of the group's processes or threads."""
        return (text.rpartition(")")[2].split() for text in self._texts(pattern))

    def runs(self, program: str) -> bool:
        """Whether one of the group's processes is that program."""
        return program in map(str.strip, self._texts("comm"))

    def largest_process(self) -> int:
        """The resident bytes of the group's largest process."""
        return max((int(fields[21]) for fields in self._stats()), default=0) * os.sysconf("SC_PAGE_SIZE")

    def cpu_seconds(self) -> float:
        """The processor time that the group's living processes have used."""
        return sum(int(fields[11]) + int(fields[12]) for fields in self._stats()) / os.sysconf("SC_CLK_TCK")

    def is_waiting_to_run(self) -> bool:
        """Whether any thread is running, or kept from it by a busy processor or disk."""
        return any(fields[0] in "RD" for fields in self._stats("task/*/stat"))

    def kill(self, reason: str | None = None) -> None:
        """End every process of the job."""
        self._stopped_for = self._stopped_for or reason
        if not self._killed:  # only once: its number may be another process's later
            self._killed = True
            for send in (os.killpg, os.kill):  # the second is for a job too young to have its group yet
                with suppress(OSError):
                    send(self.group, signal.SIGKILL)

    def close(self) -> None:
        """End the job and delete its files."""
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)


class Launcher:
    """A zygote. ``failure`` says how it ended if it could not start."""

    def __init__(self, scratch: Path, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        self._scratch = scratch
        self._log = Path(tempfile.mkdtemp(dir=scratch), "log")
        self._jobs: list[Job] = []
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-X", "faulthandler", "-m", "probes.zygote", *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment,
                cwd=scratch,
                text=True,
                start_new_session=True,
            )
        self._ready = False
        self.failure: str | None = None

    def _read(self, seconds: float) -> str:
        assert self._process.stdout is not None
        return str(self._process.stdout.readline()) if select.select([self._process.stdout], [], [], seconds)[0] else ""

    def ready(self) -> bool:
        """Wait for its imports, and say whether they succeeded."""
        if not self._ready and self.failure is None:
            self._ready = bool(self._read(IMPORT_SECONDS))
            if not self._ready:
                try:
                    self.failure = describe_exit(self._process.wait(10))
                except subprocess.TimeoutExpired:
                    self.failure = f"hung for {IMPORT_SECONDS} s"
                    self.close()
        return self._ready

    def log(self) -> str:
        """What it printed while importing."""
        return _tail(self._log)

    def start(
        self, module: str, arguments: Sequence[str], env: Mapping[str, str] | None = None, path: Sequence[str] = ()
    ) -> Job:
        """Run a module in a fresh process, with more variables and more folders on its path."""
        if not self.ready():
            raise HarnessFault(f"the launcher {self.failure}: {self.log()[-300:]}")
        folder = Path(tempfile.mkdtemp(dir=self._scratch, prefix=""))
        places = {"HOME": folder / "home", "TMPDIR": folder / "t", exchange.VARIABLE: folder / "exchange"}
        for place in places.values():
            place.mkdir()
        variables = {**{name: str(place) for name, place in places.items()}, **(env or {})}
        job = {"module": module, "arguments": arguments, "env": variables, "path": path, "folder": str(folder)}
        with suppress(BrokenPipeError):
            print(json.dumps(job), file=self._process.stdin, flush=True)
        group = self._read(120)
        if not group:
            raise HarnessFault(f"the launcher stopped answering: {self.log()[-300:]}")
        self._jobs.append(Job(folder, int(group)))
        return self._jobs[-1]

    def close(self) -> None:
        """End the zygote and its jobs."""
        for job in self._jobs:
            job.kill()
        with suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)
