"""Running several servers at once, each under an agent of its own, so that no core waits for a start-up."""

import os
import queue
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import TypeVar

from ..agent import Agent

J = TypeVar("J")
R = TypeVar("R")
Opener = Callable[[], AbstractContextManager[Agent]]

MOST = 4
GIB_EACH = 4
JOBS_EACH = 3
"""A further agent imports vLLM again, which fewer jobs than this do not repay."""


def how_many(jobs: int) -> int:
    """One for each core, as far as the memory and the work go."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    gib = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") >> 30
    return max(1, min(cores, gib // GIB_EACH, jobs // JOBS_EACH, MOST))


class Lane:
    """An agent that is started when it is first needed, and again if it was lost."""

    def __init__(self, opener: Opener) -> None:
        self._opener, self._stack = opener, ExitStack()
        self._agent: Agent | None = None

    def agent(self) -> Agent:
        if self._agent is None or not self._agent.channel.idle:
            self.close()
            self._agent = self._stack.enter_context(self._opener())
        return self._agent

    def close(self) -> None:
        self._agent = None
        self._stack.close()


def spread(
    jobs: Sequence[J], work: Callable[[J, Lane], R], lanes: Sequence[Lane]
) -> Generator[tuple[J, R], None, None]:
    """Each job with its result, as they finish. Once this is closed, or a job has raised, no other is begun."""
    waiting: queue.SimpleQueue[J] = queue.SimpleQueue()
    done: queue.SimpleQueue[tuple[J, R] | BaseException] = queue.SimpleQueue()
    ended = threading.Event()
    for job in jobs:
        waiting.put(job)

    def go(lane: Lane) -> None:
        try:
            while not ended.is_set():
                try:
                    job = waiting.get_nowait()
                except queue.Empty:
                    return
                done.put((job, work(job, lane)))
        except BaseException as error:
            ended.set()
            done.put(error)

    for lane in lanes:  # daemons, since Ctrl-C must not wait for a job
        threading.Thread(target=go, args=(lane,), daemon=True).start()
    try:
        for _ in jobs:
            if isinstance(found := done.get(), BaseException):
                raise found
            yield found
    finally:
        ended.set()
