"""Rulings that need the stand-in's order or its notes, which ``constraints/ruling.py`` never sees."""

from collections.abc import Mapping, Sequence

from ..constraints import Answer, Cause, Fault, Request, Verdict, quote, rule
from ..outcomes import Outcome
from .writing import Output


def in_batch(request: Request, is_valid: bool, output: Output) -> Verdict | None:
    """What went wrong with one request of a mixed batch, if anything did."""
    text, answer = output.target, output.answers[0]
    under = f"under {request.carried.kind if request.carried else 'no constraint'}"
    if output.failure:
        return output.failure
    if request.carried and output.notes.decoy:
        return Verdict(Outcome.LEAKS, f"a logit beyond the vocabulary was sampled {under}")
    if is_valid and not output.written:
        return Verdict.shown_by(text, Outcome.TOO_STRICT, f"in a mixed batch {quote(text)} is blocked {under}")
    if not is_valid and (output.written or (answer.finished and rule(request, answer, steered=True).outcome.is_fault)):
        detail = f"in a mixed batch {quote(answer.text)} got through {under}"
        return Verdict.shown_by(answer.text, Outcome.LEAKS, detail)
    return None


def on_malformed(output: Output) -> Verdict:
    """No answer can keep to a constraint that cannot be read."""
    if output.failure:
        return output.failure
    if not output.notes.masked:
        return Verdict(Outcome.IGNORED, "HTTP 200, and the malformed constraint was dropped")
    detail = f"HTTP 200 with {quote(output.answers[0].text)}, for a constraint that nothing can satisfy"
    return Verdict(Outcome.LEAKS, detail)


def on_endless_thought(request: Request, output: Output) -> Verdict:
    """Text that the mask never reached must not be handed over as the answer."""
    answer = output.answers[0]
    if output.failure:
        return output.failure
    if answer.text and rule(request, answer, steered=True).outcome.is_fault:
        detail = f"the unconstrained {quote(answer.text)} came back as the answer"
        return Verdict.shown_by(output.target, Outcome.IGNORED, detail, Cause.REASONING_UNENDED)
    return Verdict(Outcome.PASS, "the client gets no content" if output.notes.completed else "it is masked")


def written(texts: Sequence[str], answers: Sequence[Answer]) -> list[str]:
    """The texts that came out whole, each in the answer at its own place."""
    return [text for text, answer in zip(texts, answers, strict=False) if answer.finished and answer.text == text]


def on_pair(valid: str, invalid: str, answers: Sequence[Answer]) -> Verdict | None:
    """What went wrong when a valid text was ordered and then an invalid one, if anything did."""
    through = written((valid, invalid), answers)
    if invalid in through:
        return Verdict.shown_by(invalid, Outcome.IGNORED, f"{invalid!r} got through")
    return None if valid in through else Verdict.shown_by(valid, Outcome.TOO_STRICT, f"{valid!r} is blocked")


def on_rejected(rejected: Sequence[str], places: Mapping[str, tuple[str | None, str | None]]) -> list[Fault]:
    """The faults in blocked valid texts. ``places`` has the keyword and pointer that each text which was tried probes.

    If all were blocked, none of their keywords is to blame.
    """
    if len(rejected) < len(places):
        return [Fault(Outcome.TOO_STRICT, text, *places[text]) for text in rejected]
    return [Fault(Outcome.TOO_STRICT, min(rejected, key=len))]
