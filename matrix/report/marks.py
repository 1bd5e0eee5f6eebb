"""What one table cell says about the records behind it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from ..records import EVIDENCE, FAILURES, NO_VERDICT, Record, worst

STATES = {
    "pass": ("✓", "every check passed, at the evidence level shown, with no GPU"),
    "hardware": ("★", "every check passed on the release's own worker and a real device"),
    "partly": ("◐", "some checks passed and some did not"),
    "refused": ("⊘", "refused with a clean 4xx"),
    "fails": ("✗", "failed in the way named"),
    "mended": ("△", "the plain install is broken, and works with known mends"),
    "incomplete": ("✓?", "nothing failed, but some checks gave no verdict"),
    "absent": ("–", "the release has no such feature, or is not built for that platform"),
    "unknown": ("?", "not run, or no verdict: this says nothing about vLLM"),
}
"""Each state's sign and meaning. No two share a sign, so that colour is never needed."""

EVIDENCE_MEANS = {
    "resolved": "uv resolved the requirements for that platform and Python. Nothing was installed.",
    "inspected": "The release's files were read or compiled for that GPU architecture. Nothing ran on a GPU.",
    "imported": "The release was installed, and the stack imported.",
    "served": "The release's own server answered, with a stand-in worker in place of the GPU. "
    "This covers vLLM's API, scheduler and grammar code, but not the GPU's mask kernel.",
    "hardware": "The release's own worker ran a real model on the named device.",
}
OUTCOME_MEANS = {
    "pass": "it did what it should",
    "ignored": "HTTP 200, with no constraint applied",
    "leaks": "an invalid string got through",
    "too-strict": "a valid string did not get through",
    "refused": "a clean 4xx",
    "error": "a 5xx, and the server lives",
    "crash": "the process died",
    "timeout": "no answer in time",
    "broken": "does not resolve, install, import or compile",
    "absent": "the release has no such feature",
    "inconclusive": "the case proved nothing",
    "not-run": "not run, which says nothing about vLLM",
    "harness-error": "our fault or the network's, never counted against vLLM",
}
SILENT = ("leaks", "ignored")
"""The outcomes in which invalid output reaches the client as a success."""
DIALECTS = {"lark": "Lark", "gbnf": "GBNF"}


@dataclass(frozen=True)
class Mark:
    """``outcome`` is the worst one and ``evidence`` the weakest, so a mark never claims more than each record does."""

    state: str
    word: str
    outcome: str
    evidence: str

    @property
    def sign(self) -> str:
        """The state's sign."""
        return STATES[self.state][0]

    @property
    def label(self) -> str:
        """The word on a page, where a plain pass names its evidence level so that no two levels look alike."""
        return self.evidence if self.word == "pass" else self.word

    def to_dict(self) -> dict[str, str]:
        """The mark as a page's scripts take it."""
        return {"state": self.state, "sign": self.sign, "word": self.label}


def of_outcomes(outcomes: Sequence[str], evidence: str, *, counted: bool = False) -> Mark:
    """The mark for some outcomes. With ``counted``, a pass says how many there were."""
    return _of_outcomes(tuple(outcomes), evidence, counted)


@lru_cache(maxsize=1024)
def _of_outcomes(outcomes: tuple[str, ...], evidence: str, counted: bool) -> Mark:
    outcome = worst(outcomes)
    passed = outcomes.count("pass")
    share = f"{passed}/{len(outcomes) - outcomes.count('absent')}"
    if outcome == "pass":
        state, word = "hardware" if evidence == "hardware" else "pass", share if counted else "pass"
    elif outcome == "absent":
        state, word = "absent", outcome
    elif outcome in NO_VERDICT:
        state, word = ("incomplete", f"{share} judged") if passed else ("unknown", outcome.replace("-", " "))
    elif passed:
        state, word = "partly", f"{share}, {outcome}"
    else:
        state, word = "refused" if outcome == "refused" else "fails", outcome
    return Mark(state, word, outcome, evidence)


def weakest(records: Iterable[Record]) -> str:
    """The lowest evidence level among some records."""
    return min((record.evidence for record in records), key=EVIDENCE.index)


def dialect(record: Record) -> str:
    """The grammar dialect of a ``cfg`` record: ``lark-imports/chat`` is Lark."""
    return DIALECTS.get((record.variant or "").split("/")[0].split("-")[0], "")


def of_records(records: Sequence[Record]) -> Mark:
    """The mark for one or more records, counting case by case where they hold cases."""
    outcomes = [outcome for record in records for outcome in outcomes_of(record)]
    mark = of_outcomes(outcomes, weakest(records), counted=any(record.cases for record in records))
    if mark.state == "partly" and mark.outcome in ("refused", "error") and all(map(dialect, records)):
        # One dialect working while the other is turned down is ordinary, and has a better name than "3/5".
        passing = {dialect(record) for record in records if record.outcome == "pass"}
        if not any(dialect(record) in passing for record in records if record.outcome != "pass"):
            return replace(mark, word=f"{passing.pop()} only")
    return mark


def outcomes_of(record: Record) -> list[str]:
    """Each case's outcome, or the record's own. A failure that no case shows still counts."""
    found = [case["outcome"] for case in record.cases.values()]
    hidden = record.outcome in FAILURES and not any(outcome in FAILURES for outcome in found)
    return [*found, record.outcome] if hidden or not found else found
