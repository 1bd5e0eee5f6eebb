"""Keeping slow cases out of the default run. A case that is cut proves nothing, so it is ``not-run``."""

import math
import time
from collections.abc import Callable
from pathlib import Path

from ..agent import OverBudget, Server
from ..constraints import Kind, Verdict
from ..outcomes import Outcome
from ..paths import cache_dir
from ..util.digests import digest
from ..util.files import write_atomic
from .recorder import Recorder

DEFAULT_SECONDS = 15
SERVER_BUDGETS = 2
"""All of a server's probes together get this many budgets, restarts included."""


class Budget:
    """The seconds that each probe or case of one server may spend on its requests.

    A cut is remembered in the cache, since an earlier verdict in the results rightly outlives it.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds or math.inf
        self._slow_grammars: set[Kind] = set()
        self._spent = 0.0

    def _mark(self, recorder: Recorder, case: str) -> Path:
        template = recorder.template
        return cache_dir() / "over-budget" / digest(template.key, template.fingerprint, case, str(self.seconds))

    def was_cut(self, recorder: Recorder, case: str = "") -> bool:
        """Whether the same install and probes have used up this budget before."""
        return not recorder.again and self._mark(recorder, case).exists()

    def left_out(self, why: str = "it takes", budgets: int = 1) -> Verdict:
        """The verdict on what was cut."""
        detail = f"{why} more than the budget of {self.seconds * budgets:g} s; --full runs it"
        return Verdict(Outcome.NOT_RUN, detail, {"budget": self.seconds})

    def run(
        self, probe: Callable[[], Verdict], server: Server, recorder: Recorder, kind: Kind | None, case: str = ""
    ) -> Verdict:
        """Run a probe, unless a grammar in the same notation has been cut: those that are slow, are slow for all."""
        left, began = SERVER_BUDGETS * self.seconds - self._spent, time.monotonic()
        verdict = self.left_out("this server's probes take", SERVER_BUDGETS)
        if kind in self._slow_grammars:
            verdict = self.left_out(f"a {kind} grammar takes")
        elif left > 0:
            try:
                with server.budget(min(self.seconds, left)):
                    return probe()
            except OverBudget:
                if left >= self.seconds:
                    verdict = self.left_out()
                    self._slow_grammars |= {kind} if kind and kind.is_grammar else set()
            finally:
                self._spent += time.monotonic() - began
        write_atomic(self._mark(recorder, case), "")
        return verdict
