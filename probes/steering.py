"""Judging a case: every valid string must come out whole and stop, and no invalid one may."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping, Sequence
from typing import Any

from . import bodies
from .server import Server
from .verdict import Verdict, quote
from .writing import Attempt, Writer, steer


def _spellings(entry: str | Sequence[str]) -> list[str]:
    return [entry] if isinstance(entry, str) else list(entry)


class _Trial:
    """One case on one server."""

    def __init__(self, server: Server, case: Mapping[str, Any], endpoint: str, seconds: float, each: bool) -> None:
        self.server, self.case, self.each = server, case, each
        self.writer = Writer(server, case, endpoint, seconds)
        self.valid = [_spellings(entry) for entry in case.get("valid", ())]
        self.invalid: list[str] = list(case.get("invalid", ()))
        self.unsure = [_spellings(entry) for entry in case.get("unsure", ())]
        self.attempts: list[Attempt] = []
        self.written: set[str] = set()
        self.failure: Verdict | None = None
        self._place = json.dumps([endpoint, case.get("request"), case.get("extra"), case.get("lead")])
        self._started = time.monotonic()

    def _order(self, text: str, *, shortest: bool = False) -> dict[str, Any]:
        """``lead`` is what comes before the answer, such as a model's reasoning."""
        lead = self.case.get("lead", "")
        return {**steer(lead + text, shortest=shortest), "expect": text, "lead": len(lead.encode())}

    def writable(self, text: str) -> bool:
        """Whether an unconstrained request wrote the text. If it could not, the text can prove nothing."""
        return self.server.writable.get((self._place, text), False)

    def control(self) -> Verdict | None:
        """Write every text with no constraint."""
        texts = dict.fromkeys([*self.invalid, *(text for entry in (*self.valid, *self.unsure) for text in entry)])
        new = [self._order(text) for text in texts if (self._place, text) not in self.server.writable]
        for attempt in self.writer.write(new, constrained=False):
            if failure := attempt.reply.failure:
                detail = f"the same request with no constraint failed too: {failure.detail}"
                return Verdict("inconclusive", detail, log=failure.log)
            self.server.writable[self._place, attempt.order["expect"]] = attempt.written
        self.server.warm_up()
        self._started = time.monotonic()
        return None

    def _is_slow(self) -> bool:
        return time.monotonic() - self._started > self.writer.seconds / 3

    def _try(self, wanted: Sequence[tuple[str, bool]]) -> None:
        orders = [self._order(text, shortest=shortest) for text, shortest in wanted if self.writable(text)]
        for group in [orders] if self.writer.batches else [[order] for order in orders]:
            settled = self.leaked() or (self._is_slow() and self.rejected(self.valid))
            if self.failure or (settled and not self.each):
                return
            for attempt in self.writer.write(group):
                self.attempts.append(attempt)
                self.failure = attempt.reply.failure
                if attempt.written:
                    self.written.add(attempt.order["expect"])

    def run(self) -> None:
        """Longest tokens first. Shortest too, for invalid strings and for valid ones that did not get through."""
        entries = [[text for text in entry if self.writable(text)] for entry in (*self.valid, *self.unsure)]
        first = [(entry[0], False) for entry in entries if entry] + [(text, False) for text in self.invalid]
        short = [(text, True) for text in self.invalid]
        if self.writer.batches:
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
        return [text for text in self.invalid if text in self.written]

    def rejected(self, entries: Sequence[list[str]]) -> list[str]:
        """The first spelling of each entry that was tried in all its spellings and never got through."""
        # A text that was blocked is settled, even if the time ran out while its output was finishing.
        tried = {
            item.order["expect"]
            for item in self.attempts
            if item.reply.failure is None or (item.reply.timed_out and "blocked_at" in item.notes)
        }
        return [entry[0] for entry in entries if self.written.isdisjoint(entry) and tried.issuperset(entry)]

    def _why_rejected(self, text: str) -> str:
        notes = next(attempt.notes for attempt in self.attempts if attempt.order["expect"] == text)
        whole = (self.case.get("lead", "") + text).encode(errors="replace")
        if notes.get("completed"):
            return f"the server changed the valid {quote(text)} on its way out"
        if notes.get("blocked_at") == len(whole):
            return f"cannot stop after the valid {quote(text)}"
        if "blocked_at" in notes:
            start = whole[: notes["blocked_at"]].decode(errors="ignore")
            return f"the valid {quote(text)} is blocked after {quote(start)}"
        return f"the valid {quote(text)} " + ("meets a dead end" if notes.get("dead_end") else "is cut short")

    def _data(self) -> dict[str, Any]:
        notes = [attempt.notes for attempt in self.attempts]
        data = {
            "field": None if self.case.get("request") else bodies.constraint_fields(self.case)[0],
            "answered_by": sorted({note["answered_by"] for note in notes if note.get("answered_by")}),
            "mask_by": ", ".join(sorted({note["mask_by"] for note in notes if "mask_by" in note})),
            "back_offs": sum(item.notes.get("back_offs", 0) for item in self.attempts if item.written),
            # The host's judges look at these: output that left its target and then finished must still be valid.
            "strays": sorted(
                {item.text for item in self.attempts if item.finished and not item.notes.get("completed")}
            ),
        }
        found = {"leaked": self.leaked(), "rejected": self.rejected(self.valid)} if self.each else {}
        return {**{name: value for name, value in data.items() if value}, **found}

    def verdict(self) -> Verdict:
        """The worst thing that was shown, and a pass only if nothing was left in doubt."""
        data, leaked, rejected = self._data(), self.leaked(), self.rejected(self.valid)
        answered = [attempt.notes for attempt in self.attempts if attempt.reply.failure is None]
        if self.failure and (self.failure.outcome == "crash" or not (leaked or rejected)):
            dead_end = any(item.notes.get("dead_end") for item in self.attempts if item.reply.failure)
            detail = self.failure.detail + (" (after a step with every token masked)" if dead_end else "")
            return Verdict(self.failure.outcome, detail, data, self.failure.log)
        if answered and not any(notes.get("masked") or "mask_by" in notes for notes in answered):
            shown = {"counterexample": leaked[0]} if leaked else {}
            return Verdict("ignored", "HTTP 200, but no constraint reached the sampler", {**data, **shown})
        if leaked:
            return Verdict(
                "leaks", f"the invalid {quote(leaked[0])} got through", {**data, "counterexample": leaked[0]}
            )
        if rejected:
            return Verdict("too-strict", self._why_rejected(rejected[0]), {**data, "counterexample": rejected[0]})
        unproved = [entry[0] for entry in self.valid if self.written.isdisjoint(entry)]
        unproved += [text for text in self.invalid if not self.writable(text)]
        if unproved:
            return Verdict("inconclusive", f"even with no constraint {quote(unproved[0])} cannot be written", data)
        if doubted := [entry[0] for entry in self.unsure if self.written.isdisjoint(entry)]:
            return Verdict("inconclusive", f"{quote(doubted[0])} is blocked, and dialects differ on it", data)
        return Verdict("pass", "", data) if answered else Verdict("inconclusive", "the case has no strings", data)


def judge(
    server: Server, case: Mapping[str, Any], endpoint: str = "completions", seconds: float = 30, each: bool = False
) -> Verdict:
    """Steer a case's strings through the server."""
    trial = _Trial(server, case, endpoint, seconds, each)
    if failed := trial.control():
        return failed
    trial.run()
    return trial.verdict()


def malformed(server: Server, case: Mapping[str, Any], seconds: float) -> Verdict:
    """Send a constraint that cannot be read. It passes if it is refused cleanly and a good one still works."""
    attempt = Writer(server, case, "completions", seconds).write([steer("a")])[0]
    failure = attempt.reply.failure
    if failure is None:
        if attempt.notes.get("masked"):
            return Verdict("leaks", f"HTTP 200 with {quote(attempt.text)}, for a constraint that nothing can satisfy")
        return Verdict("ignored", "HTTP 200, and the malformed constraint was dropped")
    if failure.outcome != "refused":
        return failure
    after = judge(server, {"kind": "choice", "constraint": ["on", "off"], "valid": ["off"]}, seconds=seconds)
    if after.outcome in ("crash", "error", "timeout"):
        return Verdict(after.outcome, f"refused, but the next guided request failed: {after.detail}", log=after.log)
    return Verdict("pass", f"refused, and the server lives. {failure.detail}")
