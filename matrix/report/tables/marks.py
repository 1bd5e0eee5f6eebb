"""What one table cell says about the records behind it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from ...outcomes import WORST_FIRST, Evidence, Outcome, weakest, worst
from ...records import Record

STATES = {
    "pass": ("✓", "every check passed, at the evidence level shown, with no GPU"),
    "hardware": ("★", "every check passed on the release's own worker and a real device"),
    "silent": ("‼", "silent fault: wrong output came back as a success (it leaks, was ignored or was garbled)"),
    "partly-silent": ("◐‼", "some checks passed, and some had a silent fault"),
    "fails": ("✗", "failed in the way named, and no wrong output came back as a success"),
    "refused": ("⊘", "refused with a clean 4xx"),
    "partly": ("◐", "some checks passed, and the rest failed or were refused, but none silently"),
    "mended": ("△", "the plain install did not work here: it needs the known mends, or the torch variant named"),
    "incomplete": ("✓?", "nothing failed, but some checks gave no verdict"),
    "breaks": ("✗✗", "a correct, everyday call or answer of that model does not reach the client whole"),
    "unenforced": ("!", "everyday calls arrive, but invalid output comes back if the model strays"),
    "rare": ("✓*", "its only faults take an unusual value, or cost what lies around a whole call"),
    "absent": ("–", "the release has no such feature, or is not built for that platform"),
    "unknown": ("?", "not run, or no verdict: this says nothing about vLLM"),
}
"""Each state's sign and meaning. No two share a sign, so that colour is never needed."""

EVIDENCE_MEANS = {
    Evidence.RESOLVED: "uv resolved the requirements for that platform and Python. Nothing was installed.",
    Evidence.INSPECTED: "The release's files were read or compiled for that GPU architecture. Nothing ran on a GPU.",
    Evidence.IMPORTED: "The release was installed, and the stack imported.",
    Evidence.SERVED: "The release's own server answered, with a stand-in worker in place of the GPU. "
    "This covers vLLM's API, scheduler and grammar code, but not the GPU's mask kernel.",
    Evidence.EMULATED: "The release's own worker, mask kernel and sampler ran too, on CPU tensors under Triton's "
    "interpreter. This covers a kernel's logic, but not its compiled code.",
    Evidence.HARDWARE: "The release's own worker ran on the named device, with a real model or with logits of ours.",
}
OUTCOME_MEANS = {
    Outcome.PASS: "it did what it should",
    Outcome.IGNORED: "HTTP 200, with no constraint applied",
    Outcome.LEAKS: "an invalid string got through",
    Outcome.GARBLED: "a valid tool call was written, and the client received another, or none",
    Outcome.TOO_STRICT: "a valid string did not get through",
    Outcome.REFUSED: "a clean 4xx",
    Outcome.ERROR: "a 5xx, and the server lives",
    Outcome.CRASH: "the process died",
    Outcome.TIMEOUT: "no answer in time",
    Outcome.BROKEN: "does not resolve, install, import or compile",
    Outcome.ABSENT: "the release has no such feature",
    Outcome.INCONCLUSIVE: "the case proved nothing",
    Outcome.NOT_RUN: "not run, which says nothing about vLLM",
    Outcome.HARNESS_ERROR: "our fault or the network's, never counted against vLLM",
}
DIALECTS = {"lark": "Lark", "gbnf": "GBNF"}
_COUNT = re.compile(r"([,;] \d+) ")
"""A count, which must not be wrapped away from its outcome."""


@dataclass(frozen=True)
class Mark:
    """``outcome`` is the worst one and ``evidence`` the weakest, so a mark never claims more than each record does."""

    state: str
    word: str
    outcome: Outcome
    evidence: Evidence

    @property
    def sign(self) -> str:
        """The state's sign."""
        return STATES[self.state][0]

    @property
    def is_silent(self) -> bool:
        """Whether any check had a silent fault, even if another's outcome is worse."""
        return self.state in ("silent", "partly-silent")

    @property
    def label(self) -> str:
        """The word on a page, where a plain pass names its evidence level so that no two levels look alike."""
        return self.evidence if self.word == "pass" else _COUNT.sub("\\1\u00a0", self.word)

    def to_dict(self) -> dict[str, str]:
        """The mark as a page's scripts take it."""
        return {"state": self.state, "sign": self.sign, "word": self.label}


def of_outcomes(outcomes: Sequence[Outcome], evidence: Evidence, *, counted: bool = False) -> Mark:
    """The mark for some outcomes. With ``counted``, a pass says how many there were."""
    return _of_outcomes(tuple(outcomes), evidence, counted)


def _count_of(outcome: Outcome, count: int) -> str:
    """Such as ``45 leak`` or ``2 refused``."""
    return f"{count} {'leak' if outcome == Outcome.LEAKS and count > 1 else outcome}"


def _gravest(outcomes: Sequence[Outcome]) -> str:
    """Each silent fault with its count, and then anything worse, so that neither hides the other."""
    named = dict.fromkeys([*(it for it in WORST_FIRST if it.is_silent and it in outcomes), worst(outcomes)])
    return ", ".join(_count_of(it, outcomes.count(it)) for it in named)


@lru_cache(maxsize=1024)
def _of_outcomes(outcomes: tuple[Outcome, ...], evidence: Evidence, counted: bool) -> Mark:
    outcome = worst(outcomes)
    passed = outcomes.count(Outcome.PASS)
    share = f"{passed}/{len(outcomes) - outcomes.count('absent')}"
    if any(it.is_silent for it in outcomes):
        state = "partly-silent" if passed else "silent"
        word = outcome if len(set(outcomes) - {Outcome.ABSENT}) == 1 else f"{share}, {_gravest(outcomes)}"
    elif outcome == Outcome.PASS:
        state, word = (
            "hardware" if evidence == Evidence.HARDWARE else "pass",
            share if counted else "pass",
        )
    elif outcome == Outcome.ABSENT:
        state, word = "absent", outcome
    elif not outcome.is_verdict:
        state, word = ("incomplete", f"{share} judged") if passed else ("unknown", outcome.replace("-", " "))
    elif passed:
        state, word = "partly", f"{share}, {outcome}"
    else:
        state, word = "refused" if outcome == Outcome.REFUSED else "fails", outcome
    return Mark(state, word, outcome, evidence)


def of_leaks(outcomes: Sequence[Outcome], evidence: Evidence) -> Mark:
    """How many of the judged cases had a silent fault. A server that fails them all has none, so that is said too."""
    mark = of_outcomes(outcomes, evidence, counted=True)
    judged = [it for it in outcomes if it.is_verdict and it != Outcome.ABSENT]
    if not judged:
        return mark
    word = f"{sum(it.is_silent for it in judged)} of {len(judged)}"
    if not mark.is_silent and (faults := [it for it in judged if it.is_fault]):
        word += f"; {len(faults)} {faults[0] if len(set(faults)) == 1 else 'not passed'}"
    return replace(mark, word=word)


def dialect(record: Record) -> str:
    """The grammar dialect of a ``cfg`` record: ``lark-imports/chat`` is Lark."""
    return DIALECTS.get((record.variant or "").split("/")[0].split("-")[0], "")


def of_records(records: Sequence[Record]) -> Mark:
    """The mark for one or more records, counting case by case where they hold cases."""
    outcomes = [outcome for record in records for outcome in outcomes_of(record)]
    mark = of_outcomes(
        outcomes, weakest(record.evidence for record in records), counted=any(record.cases for record in records)
    )
    if mark.state == "partly" and mark.outcome in (Outcome.REFUSED, Outcome.ERROR) and all(map(dialect, records)):
        # One dialect working while the other is turned down is ordinary, and has a better name than "3/5".
        passing = {dialect(record) for record in records if record.outcome == Outcome.PASS}
        if not any(dialect(record) in passing for record in records if record.outcome != Outcome.PASS):
            return replace(mark, word=f"{passing.pop()} only")
    return mark


def outcomes_of(record: Record) -> list[Outcome]:
    """Each case's outcome, or the record's own. A failure that no case shows still counts."""
    found = [case["outcome"] for case in record.cases.values()]
    hidden = record.outcome.is_fault and not any(outcome.is_fault for outcome in found)
    return [*found, record.outcome] if hidden or not found else found
