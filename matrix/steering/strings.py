"""Steering a case: every valid string must come out whole and stop, and no invalid one may."""

import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..agent.server import Server
from ..constraints import Case, Cause, Verdict, quote, rule
from ..deployment import REFERENCE
from ..outcomes import Outcome
from .writing import Delivery, Output, batches, write

_CANNOT_REASON = "the constraint is applied to the reasoning, so the model cannot reason"


class _Steering:
    """One case on one server."""

    def __init__(self, server: Server, case: Case, delivery: Delivery, seconds: float, each: bool) -> None:
        self.server, self.case, self.delivery, self.seconds, self.each = server, case, delivery, seconds, each
        self.unsure = [[text] for text in case.unsure]
        self.outputs: list[Output] = []
        self.written: set[str] = set()
        self.failure: Verdict | None = None
        self._free = replace(delivery, request=delivery.request.unconstrained())
        setup, request = server.setup, self._free.request
        alike = (server.engine, setup.words(), setup.backend == REFERENCE, request.route, request.body, delivery.lead)
        self._place = json.dumps(alike, default=str)
        self._started = time.monotonic()

    def writable(self, text: str) -> bool:
        """Whether an unconstrained request wrote the text. If it could not, the text can prove nothing."""
        return self.server.agent.writable.get(self._place + text, False)

    def control(self) -> Verdict | None:
        """Write every text with no constraint."""
        known, case = self.server.agent.writable, self.case
        texts = dict.fromkeys([*case.invalid, *(text for entry in case.valid for text in entry), *case.unsure])
        new = [self._free.order(text) for text in texts if self._place + text not in known]
        for output in write(self.server, self._free, new, self.seconds):
            if failure := output.failure:
                detail = f"the same request with no constraint failed too: {failure.detail}"
                return Verdict(Outcome.INCONCLUSIVE, detail, log=failure.log)
            known[self._place + output.target] = output.written
        self.server.warm_up()
        self._started = time.monotonic()
        return None

    def _is_slow(self) -> bool:
        return time.monotonic() - self._started > self.seconds / 3

    def _try(self, wanted: Sequence[tuple[str, bool]]) -> None:
        orders = [self.delivery.order(text, shortest=shortest) for text, shortest in wanted if self.writable(text)]
        for group in [orders] if batches(self.server, self.delivery.request) else [[order] for order in orders]:
            settled = self.leaked() or (self._is_slow() and self.rejected())
            if self.failure or (settled and not self.each):
                return
            for output in write(self.server, self.delivery, group, self.seconds):
                self.outputs.append(output)
                self.failure = output.failure
                if output.written:
                    self.written.add(output.target)

    def run(self) -> None:
        """Longest tokens first. Shortest too, for invalid strings and for valid ones that did not get through."""
        entries = [[text for text in entry if self.writable(text)] for entry in (*self.case.valid, *self.unsure)]
        first = [(entry[0], False) for entry in entries if entry] + [(text, False) for text in self.case.invalid]
        short = [(text, True) for text in self.case.invalid]
        if batches(self.server, self.delivery.request):
            self._try(first + short)
        else:
            self._try(first)
            self._try([] if self._is_slow() else short)
        for shortest in (False, True):
            for index in range(0 if shortest else 1, max(map(len, entries), default=0)):
                waiting = [entry for entry in entries if index < len(entry) and self.written.isdisjoint(entry)]
                if not (shortest and self._is_slow()):
                    self._try([(entry[index], shortest) for entry in waiting])

    def leaked(self) -> list[str]:
        """The invalid strings that got through."""
        return [text for text in self.case.invalid if text in self.written]

    def strays(self) -> Iterator[str]:
        """The invalid outputs that had to leave their target and then finished."""
        answers = {output.answers[0].output: output.answers[0] for output in self.outputs if not output.notes.completed}
        for _, answer in sorted(answers.items()):
            if answer.finished:
                ruled = rule(self.delivery.request, answer, steered=True, formats=False)
                yield from (fault.text for fault in ruled.faults if fault.outcome == Outcome.LEAKS)

    def rejected(self) -> list[str]:
        """The first spelling of each valid text that was tried in all its spellings and never got through."""
        # A text that was blocked is settled, even if the time ran out while its output was finishing.
        tried = {
            item.target
            for item in self.outputs
            if not item.failure or (item.failure.outcome == Outcome.TIMEOUT and item.notes.blocked_at is not None)
        }
        return [entry[0] for entry in self.case.valid if self.written.isdisjoint(entry) and tried.issuperset(entry)]

    def _why_rejected(self, text: str) -> str:
        notes = next(output.notes for output in self.outputs if output.target == text)
        whole = (self.delivery.lead + text).encode(errors="replace")
        if notes.completed:
            return f"the server changed the valid {quote(text)} on its way out"
        if notes.blocked_at == len(whole):
            return f"cannot stop after the valid {quote(text)}"
        if notes.blocked_at is not None and notes.blocked_at < len(self.delivery.lead.encode()):
            return _CANNOT_REASON
        if notes.blocked_at is not None:
            return (
                f"the valid {quote(text)} is blocked after {quote(whole[: notes.blocked_at].decode(errors='ignore'))}"
            )
        return f"the valid {quote(text)} " + ("meets a dead end" if notes.dead_end else "is cut short")

    def data(self) -> dict[str, Any]:
        """What was seen of the mask."""
        notes, carried = [output.notes for output in self.outputs], self.delivery.request.carried
        data = {
            "field": carried and carried.field,
            "answered_by": sorted({note.answered_by for note in notes if note.answered_by}),
            "mask_by": ", ".join(sorted({note.mask_by for note in notes if note.mask_by})),
            "back_offs": sum(output.notes.back_offs for output in self.outputs if output.written),
        }
        found = {"leaked": [*self.leaked(), *self.strays()], "rejected": self.rejected()} if self.each else {}
        found |= {"written": sorted(self.written)} if self.each else {}
        return {name: value for name, value in data.items() if value} | found

    def verdict(self) -> Verdict:
        """The worst thing that was shown, and a pass only if nothing was left in doubt."""
        leaked, rejected = self.leaked(), self.rejected()
        answered = [output.notes for output in self.outputs if not output.failure]
        if self.failure and (self.failure.outcome == Outcome.CRASH or not (leaked or rejected)):
            dead_end = any(output.notes.dead_end for output in self.outputs if output.failure)
            return replace(
                self.failure,
                detail=self.failure.detail + (" (after a step with every token masked)" if dead_end else ""),
            )
        may_be_held = self.server.setup.reasoning_parser  # while it waits, the bitmask allows everything
        if answered and not any(notes.masked or (notes.mask_by and not may_be_held) for notes in answered):
            ignored = Outcome.IGNORED, "HTTP 200, but no constraint reached the sampler"
            shows = Cause.REASONING_UNENDED if any(notes.mask_by for notes in answered) else None
            return Verdict.shown_by(leaked[0], *ignored, shows) if leaked else Verdict(*ignored, shows=shows)
        if leaked:
            return Verdict.shown_by(leaked[0], Outcome.LEAKS, f"the invalid {quote(leaked[0])} got through")
        for text in self.strays():
            detail = f"steered off its target, it finished with the invalid {text[:80]!r}"
            return Verdict.shown_by(text, Outcome.LEAKS, detail)
        if rejected:
            why = self._why_rejected(rejected[0])
            shows = Cause.REASONING_BLOCKED if why == _CANNOT_REASON else None
            return Verdict.shown_by(rejected[0], Outcome.TOO_STRICT, why, shows)
        unproved = [entry[0] for entry in self.case.valid if self.written.isdisjoint(entry)]
        unproved += [text for text in self.case.invalid if not self.writable(text)]
        if unproved:
            return Verdict(Outcome.INCONCLUSIVE, f"even with no constraint {quote(unproved[0])} cannot be written")
        if doubted := [text for text in self.case.unsure if text not in self.written]:
            return Verdict(Outcome.INCONCLUSIVE, f"{quote(doubted[0])} is blocked, and dialects differ on it")
        return Verdict(Outcome.PASS) if answered else Verdict(Outcome.INCONCLUSIVE, "the case has no strings")


def steer(
    server: Server, case: Case, seconds: float, delivery: Delivery | None = None, *, each: bool = False
) -> Verdict:
    """Steer a case's strings through a server, by default as completions, giving each request ``seconds``.

    With ``each``, every string is tried even after a leak, and ``data`` lists them under ``leaked`` and ``rejected``.
    """
    steering = _Steering(server, case, delivery or Delivery(server.request(case.constraint)), seconds, each)
    if failed := steering.control():
        return failed
    steering.run()
    return steering.verdict().noting(**steering.data())
