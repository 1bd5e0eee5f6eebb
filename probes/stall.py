"""Telling a request that will never be answered from one that is slow."""

from __future__ import annotations

import time

from .jobs import Job

IDLE_SECONDS = 1
_IDLE_CPU = 0.035
"""An idle server's timers use less processor time than this in that long."""


class Stall:
    """True once a server has logged a traceback and then sat idle: the thread that owed the answer is dead."""

    def __init__(self, job: Job, log_start: int) -> None:
        self._job, self._log_start = job, log_start
        self._since, self._used = time.monotonic(), float("inf")

    def __call__(self) -> bool:
        if "Traceback (most recent" not in self._job.log(self._log_start):
            return False
        used = self._job.cpu_seconds()
        if abs(used - self._used) > _IDLE_CPU or self._job.is_waiting_to_run():
            self._since, self._used = time.monotonic(), used
        return time.monotonic() - self._since >= IDLE_SECONDS
