"""What an answer to a canary proves."""

from collections.abc import Callable
from dataclasses import dataclass

import regex

from ..constraints.canaries import Canary
from ..judges import verdict
from .answers import Answer


@dataclass(frozen=True)
class Ruling:
    """An outcome, and the text that it rests on."""

    outcome: str
    detail: str = ""
    output: str | None = None


def _satisfies(canary: Canary, text: str, answer: Answer) -> bool | None:
    """None when the text was cut short while it could still have come right."""
    valid = verdict(canary.kind, canary.constraint, text.strip()).valid
    if answer.finished or (valid and answer.finish is None):
        return valid
    squeezed = "".join(text.split())
    # An escape can spell any character, which the shapes do not follow.
    escaped = squeezed.startswith("{") and "\\" in squeezed
    return None if escaped or regex.fullmatch(canary.shape, squeezed, partial=True) else False


def why_empty(answer: Answer) -> str:
    """Why an answer has no text to judge."""
    if answer.still_thinking:
        return "the model was still reasoning at the token limit"
    return "the answer came back as reasoning, with no content" if answer.reasoned else "the answer was empty"


def _violation(canary: Canary, answer: Answer) -> Ruling:
    text = answer.reply
    if canary.keyword and text.lstrip().startswith("{"):
        return Ruling("leaks", f"HTTP 200 with JSON that breaks {canary.keyword}", text)
    if canary.marker and canary.marker[:4] in text:
        return Ruling("leaks", "the text follows the constraint only in part", text)
    return Ruling("ignored", "HTTP 200, but the constraint was not applied", text)


def rule(canary: Canary, answer: Answer, control: Callable[[], Answer]) -> Ruling:
    """Judge the answer to a canary. ``control`` is called only if the answer is valid, to show that this is no luck."""
    if answer.problem:
        return Ruling(answer.outcome, answer.problem)
    text = answer.reply
    if not text.strip():
        return Ruling("inconclusive", why_empty(answer))
    satisfied = _satisfies(canary, text, answer)
    if satisfied is None:
        return Ruling("inconclusive", "the text was cut short while it could still have come right", text)
    if not satisfied:
        return _violation(canary, answer)
    other = control()
    if other.problem:
        return Ruling("inconclusive", f"valid, but the control request failed: {other.problem}", text)
    unaided = _satisfies(canary, other.reply if other.reply.strip() else other.text, other)
    # A control that was cut short or empty may hide a valid text, unless that would take guessing a random word.
    if unaided or (not canary.marker and (unaided is None or not other.text.strip())):
        return Ruling("inconclusive", "valid, but the model might have written it unaided", text)
    if text != answer.text:
        return Ruling("pass", "after a block of thinking, which is left in the content", text)
    return Ruling("pass", "apart from white space around it" if text != text.strip() and canary.marker else "", text)
