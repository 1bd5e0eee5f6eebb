"""One constraint on one running server: steer the plan, wander, and shrink what got through."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..agent.client import Lab, Verdict
from ..judges import verdict
from .bodies import with_room
from .inputs import Subject
from .plan import Example, Plan
from .results import Fault, Finding
from .shrink import shrink
from .spelling import COMPACT, SPACED, STYLES

WALKS, SPARE_TOKENS = 8, 64
"""The number of random outputs at effort 1, and how far each may run beyond the length of a valid string."""
MAX_SHRUNK = 3

_PAST_THINKING = "<think></think>"


@dataclass(frozen=True)
class Effort:
    """How hard to try. ``timeout`` is in seconds, for each request."""

    level: int = 1
    timeout: float = 60
    formats: bool = True
    """Whether a string that misses only its ``format`` counts as a leak."""


class _Stop(Exception):
    """The server gave an answer after which no string can be judged."""

    def __init__(self, said: Verdict) -> None:
        self.said = said


class Attempt:
    """Puts one subject to the server that ``lab`` is running. ``reasons`` says that it has a reasoning parser."""

    def __init__(self, lab: Lab, subject: Subject, effort: Effort, *, reasons: bool = False) -> None:
        self.lab, self.subject, self.effort, self.reasons = lab, subject, effort, reasons
        self.kind = subject.kind or ""
        self.finding = Finding("inconclusive", tried={"valid": 0, "invalid": 0, "wandered": 0})
        self.faults: list[Fault] = []
        self.styles = [COMPACT, SPACED]
        self.doubt = ""
        self.walk_tokens = SPARE_TOKENS

    def run(self, plan: Plan, extra: Sequence[str] = ()) -> Finding:
        """The finding. ``extra`` holds further invalid texts to steer."""
        finding = self.finding
        finding.notes += plan.notes
        self.walk_tokens += min((len(SPACED.spell(each.value)) for each in plan.valid), default=0) * 3 // 2
        try:
            if self.subject.request:
                self.outputs(self.subject.case(), [0])  # exactly as written, to see that it is served at all
            self.choose_style(plan.valid)
            self.try_valid(plan.valid)
            self.try_invalid([*(style.spell(each.value) for each in plan.invalid for style in self.styles), *extra])
            self.wander()
            self.faults = [*map(self.shrunk, self.distinct()[:MAX_SHRUNK]), *self.faults]
        except _Stop as stop:
            self.stopped(stop.said, plan)
        else:
            finding.faults = self.distinct()
            finding.outcome, finding.detail = self.conclusion(plan)
        return finding

    def stopped(self, said: Verdict, plan: Plan) -> None:
        finding = self.finding
        finding.outcome, finding.detail = said.outcome, said.detail
        finding.log = None if said.outcome == "refused" else said.log
        finding.faults = self.distinct()
        if said.outcome == "ignored":
            texts = sorted((COMPACT.spell(each.value) for each in plan.invalid), key=lambda text: (not text, len(text)))
            leaked = self.lab.judge(self.case(invalid=texts[:1]), timeout=self.effort.timeout).data
            finding.faults = [Fault("ignored", leaked["counterexample"])] if "counterexample" in leaked else []
        elif said.outcome == "timeout" and finding.faults:  # a leak that was seen stands, whatever was slow later
            finding.outcome, finding.detail = finding.faults[0].outcome, finding.faults[0].describe()
            finding.notes.append(f"stopped early: {said.detail}")

    def conclusion(self, plan: Plan) -> tuple[str, str]:
        tried = self.finding.tried
        if self.finding.faults:
            return self.finding.faults[0].outcome, self.finding.faults[0].describe()
        if self.doubt:
            return "inconclusive", self.doubt
        if not tried["valid"]:
            return "inconclusive", f"no valid string could be made: {'; '.join(plan.notes) or 'there may be none'}"
        if not tried["invalid"] and not tried["wandered"]:
            return "inconclusive", "no invalid string could be made, and no random output finished"
        return "pass", (
            f"no leak found in {tried['invalid']} near misses and {tried['wandered']} random outputs;"
            f" all {tried['valid']} valid strings came through"
        )

    def case(self, valid: Sequence[Sequence[str]] = (), invalid: Sequence[str] = (), room: int = 0) -> dict[str, Any]:
        case = self.subject.case(valid=list(valid), invalid=list(invalid))
        if request := self.subject.request:
            sizes = (len(text.encode(errors="replace")) + 18 for texts in (*valid, invalid) for text in texts)
            case["request"] = {**request, "body": with_room(request["body"], max(sizes, default=room))}
        elif self.reasons:
            case["prompt"] = _PAST_THINKING
        return case

    def steer(self, valid: Sequence[Sequence[str]] = (), invalid: Sequence[str] = ()) -> Verdict:
        """Steer some strings, and keep every leak, among them outputs that left their target."""
        said = self.lab.judge(self.case(valid, invalid), timeout=self.effort.timeout, each=True)
        self.finding.answered_by = ", ".join(said.data.get("answered_by", ())) or self.finding.answered_by
        if said.outcome not in ("pass", "leaks", "too-strict", "inconclusive"):
            raise _Stop(said)
        for text in said.data.get("leaked", ()):
            if fault := self.leak(text):
                self.faults.append(replace(fault, wandered=text not in invalid))
        return said

    def choose_style(self, valid: list[Example]) -> None:
        """Spell near misses as the server spells JSON, or it would stop them for their spacing and not their fault."""
        spaced = [each for each in valid if COMPACT.spell(each.value) != SPACED.spell(each.value)]
        for example in sorted(spaced, key=lambda each: SPACED.spell(each.value).count(", ") == 0)[:1]:
            for text in example.spellings:
                said = self.steer(valid=[[text]])
                if said.outcome != "inconclusive" and not said.data.get("rejected"):
                    self.styles = [next(style for style in STYLES if style.spell(example.value) == text)]
                    return

    def try_valid(self, valid: list[Example]) -> None:
        if not valid:
            return
        examples = {self.styles[0].spell(each.value): each for each in valid}
        said = self.steer(valid=[list(dict.fromkeys((text, *each.spellings))) for text, each in examples.items()])
        self.count("valid", len(examples), said)
        rejected = said.data.get("rejected", [])
        if len(rejected) < len(examples):
            self.faults += [
                Fault("too-strict", text, examples[text].keyword, examples[text].pointer) for text in rejected
            ]
        elif self.subject.field == "tool_choice":
            raise _Stop(
                Verdict("inconclusive", "the tool parser wants its own wrapping: try the parameters as a schema")
            )
        else:  # the keyword that each one probes is not to blame
            self.faults.append(Fault("too-strict", min(rejected, key=len)))

    def count(self, what: str, number: int, said: Verdict) -> None:
        if said.outcome == "inconclusive":
            self.doubt = said.detail
        else:
            self.finding.tried[what] = number

    def leak(self, text: str) -> Fault | None:
        """The fault that ``text`` would show by getting through."""
        if "\ufffd" in text:  # it stands for bytes that were not UTF-8, so this is not what the grammar saw
            return None
        judged = verdict(self.kind, self.subject.constraint, text)
        if not judged.preventable or (judged.format_only and not self.effort.formats):
            return None
        return Fault("leaks", text, judged.keyword, judged.pointer, judged.reason, judged.format_only)

    def passing(self, texts: list[str]) -> list[str]:
        leaked = self.steer(invalid=texts).data.get("leaked", ()) if texts else ()
        return [text for text in texts if text in leaked]

    def try_invalid(self, texts: list[str]) -> None:
        if invalid := [text for text in dict.fromkeys(texts) if self.leak(text)]:
            self.count("invalid", len(invalid), self.steer(invalid=invalid))

    def outputs(self, case: dict[str, Any], seeds: Sequence[int]) -> list[str]:
        replies = self.lab.wander(case, seeds, max_tokens=self.walk_tokens, timeout=self.effort.timeout)
        for reply in replies:
            if reply.failure:
                raise _Stop(reply.failure)
        return [reply.texts[0] for reply in replies if reply.finished]

    def wander(self) -> None:
        texts = self.outputs(self.case(room=self.walk_tokens), range(WALKS * self.effort.level))
        judged = [text for text in texts if verdict(self.kind, self.subject.constraint, text).valid is not None]
        self.finding.tried["wandered"] = sum("\ufffd" not in text for text in judged)
        if suspects := [text for text in dict.fromkeys(judged) if self.leak(text)]:
            known = len(self.faults)
            if not self.passing(suspects):
                self.doubt = f"the invalid output {min(suspects, key=len)!r} came once, but could not be steered again"
            self.faults[known:] = [replace(fault, wandered=True) for fault in self.faults[known:]]

    def distinct(self) -> list[Fault]:
        """The shortest fault at each place, worst first. A random output counts only if it shows another keyword."""
        planned = {fault.keyword for fault in self.faults if fault.outcome == "leaks" and not fault.wandered}
        found: dict[object, Fault] = {}
        for fault in sorted(self.faults, key=Fault.rank):
            if not (fault.wandered and fault.keyword in planned):
                found.setdefault((fault.keyword,) if fault.wandered else fault.place, fault)
        return list(found.values())

    def shrunk(self, fault: Fault) -> Fault:
        if fault.outcome != "leaks":
            return fault

        def same(text: str) -> bool:
            other = self.leak(text)
            return (
                other is not None and other.keyword == fault.keyword and (fault.wandered or other.place == fault.place)
            )

        known = len(self.faults)
        text = shrink(fault.text, self.styles[0] if self.kind.startswith("json") else None, same, self.passing)
        del self.faults[known:]
        return replace(self.leak(text) or fault, wandered=fault.wandered)
