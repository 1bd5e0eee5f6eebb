"""Installing the next cells while the one before them is probed."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

from ..install.candidates import candidates
from ..install.opening import Options
from ..install.runners.base import Runner
from ..install.target import Candidate, Target


class Prefetch:
    """Installs ahead at low priority, in the order of the run. What fails here fails again there, and is judged."""

    def __init__(self, runner: Runner, options: Options, is_wanted: Callable[[Candidate], bool]) -> None:
        self._runner, self._options, self._is_wanted = runner, options, is_wanted
        self._thread: threading.Thread | None = None
        self._ended = threading.Event()

    def start(self, targets: Sequence[Target]) -> None:
        """Begin with these targets, unless that has been done."""
        if self._thread is None and targets:
            self._thread = threading.Thread(target=self._install, args=(targets,), daemon=True)
            self._thread.start()

    def stop(self, *, wait: bool) -> None:
        """Begin no further install."""
        self._ended.set()
        if wait and self._thread:
            self._thread.join()

    def _install(self, targets: Sequence[Target]) -> None:
        if sys.platform == "linux":  # where a thread has a priority of its own, which its installers inherit
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 10)
        for target in targets:
            with suppress(Exception):
                for candidate in candidates(target, self._options.axes, self._runner):
                    if self._ended.is_set():
                        return
                    if candidate.recipe and self._is_wanted(candidate):
                        self._runner.install(candidate.recipe)
