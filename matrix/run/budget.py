"""Keeping slow cases out of the default run. A case that is cut proves nothing, so it is ``not-run``."""

import math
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
"""A server starts no further probe once it has spent this many budgets."""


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
        if kind in self._slow_grammars:
            verdict = self.left_out(f"a {kind} grammar takes")
        elif self._spent >= SERVER_BUDGETS * self.seconds:
            verdict = self.left_out("this server's probes take", SERVER_BUDGETS)
        else:
            before = server.seconds_spent
            try:
                with server.budget(self.seconds):
                    return probe()
            except OverBudget:
                verdict = self.left_out()
                self._slow_grammars |= {kind} if kind and kind.is_grammar else set()
            finally:
                self._spent += server.seconds_spent - before
        write_atomic(self._mark(recorder, case), "")
        return verdict
