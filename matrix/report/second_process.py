"""Doing one half of a job on another core."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

Files = dict[str, str]
_inherited: list[Callable[[], Files]] = []
"""In the child only: its work, which came with the fork and so was never pickled."""


def _begin(work: Callable[[], Files]) -> None:
    _inherited.append(work)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work() -> Files:
    return _inherited[0]()


@contextmanager
def in_second_process(work: Callable[[], Files], *, worthwhile: bool) -> Iterator[Callable[[], Files]]:
    """Give a function that returns what ``work`` does. Where a fork is safe, that work starts at once in a child."""
    if not worthwhile or sys.platform != "linux" or threading.active_count() > 1:
        yield work
        return
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), _begin, (work,)) as pool:
        yield pool.submit(_work).result
