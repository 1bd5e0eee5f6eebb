"""Faults with no traceback: whether a reply kept to its request's constraint, and why not."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

from . import documents, stack
from .facts import Trust
from .findings import Finding, with_commands
from .installation import Installation, backend_flag

if TYPE_CHECKING:
    from ..judges import Judgement
    from ..live.answers import Answer

MAX_REPLIES = 20
_FIELDS = ("guided_json", "guided_regex", "guided_choice", "guided_grammar", "structured_outputs", "response_format")
_KINDS = ("json", "json_object", "regex", "lark", "gbnf", "choice")


@dataclass
class Outcome:
    """``judged`` is whether any reply was checked, and ``undecided`` whether one could not be."""

    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    judged: bool = False
    undecided: bool = False


@dataclass(frozen=True)
class _Constraint:
    field: str
    kind: str
    value: Any

    @property
    def moved(self) -> str:
        """The same constraint in the other era's field."""
        name = "grammar" if self.kind in ("lark", "gbnf") else self.kind
        return (
            f'"structured_outputs": {{"{name}": ...}}' if self.field.startswith("guided_") else f'"guided_{name}": ...'
        )


def _misplaced(request: dict[str, Any]) -> Iterator[Finding]:
    """Fields that the server does not know, and drops without a word."""
    inner = request.get("extra_body")
    if isinstance(inner, dict) and inner.keys() & set(_FIELDS):
        cause = "`extra_body` is an argument of the OpenAI client, not a request field. Sent as one, it is ignored."
        yield Finding("constraint-in-extra-body", (), cause, "Move its contents to the top level.", ('"extra_body"',))
    for name in request.keys() - {*_FIELDS, "guided_decoding_backend", "guided_whitespace_pattern"}:
        for meant in get_close_matches(name[:40], _FIELDS, n=1, cutoff=0.85):
            cause = f"`{name}` is not a request field, and the server ignores fields that it does not know."
            yield Finding("constraint-field-misspelt", (), cause, f"Write `{meant}`.", (json.dumps(name),))


def _unknown_field(here: Installation, constraint: _Constraint) -> Finding | None:
    """The finding for a field that this release does not read."""
    if here.vllm is None or here.vllm.is_prerelease:
        return None
    release = here.vllm.release
    removed = constraint.field.startswith("guided_") and release >= (0, 12)
    early = constraint.field.startswith("structured_outputs") and release < (0, 11)
    if not removed and not early:
        return None
    when = "was removed in vLLM 0.12.0" if removed else "arrived in vLLM 0.11.0"
    cause = f"`{constraint.field}` {when}, so vLLM {here.vllm} does not apply it."
    server = here.server
    if server is not None and "ignored" in server.of("other-fields"):
        cause += " In the matrix, this release answered such a request with HTTP 200 and unconstrained text."
    fix = with_commands("Send the constraint as:", constraint.moved)
    evidence = (json.dumps(constraint.field.partition(".")[0]), *here.facts.lines("vllm"))
    return Finding("removed-field-ignored" if removed else "new-field-ignored", ("vllm",), cause, fix, evidence)


def _leak(here: Installation, constraint: _Constraint, judgement: "Judgement", evidence: tuple[str, ...]) -> Finding:
    keyword = str(judgement.keyword)
    cause = f"The reply breaks `{keyword}`" + (f" at {judgement.pointer}." if judgement.pointer else ".")
    server = here.server
    backend = here.facts.get("backend") or (server.backend if server else "")
    features = (keyword, f"{keyword} without type")
    fix = with_commands(
        "Validate replies yourself, and see which backend enforces this constraint:",
        "guidecheck try REQUEST_FILE --vllm " + here.placeholders()["vllm"],
    )
    if server and here.release and any(server.faults.get(name) in ("leaks", "ignored") for name in features):
        cause += f" In the matrix, vLLM {here.release.name} with {server.backend} let `{keyword}` be broken too."
        for other in here.release.working():
            if other.engine == server.engine and other.whole_corpus and not other.faults.keys() & set(features):
                prose = f"There the {other.backend} backend passed every case of `{keyword}`:"
                fix = with_commands(prose, backend_flag(other.backend, here.vllm))
                break
    else:
        cause += " Backends skip some keywords without saying so."
    packages = tuple(filter(None, (stack.backend_package(backend), "vllm")))
    return Finding("keyword-not-enforced", packages, cause, fix, evidence)


def _unconstrained(here: Installation, constraint: _Constraint, evidence: tuple[str, ...]) -> Finding:
    cause = f"The reply does not follow `{constraint.field}`, which suggests that no constraint was applied."
    fix = with_commands("Test which fields the server enforces:", "guidecheck check --url URL")
    server = here.server
    probe = f"cfg/{constraint.kind}" if constraint.kind in ("lark", "gbnf") else constraint.kind
    if server and here.release and {"ignored", "leaks"} & set(server.of(probe)):
        cause += f" In the matrix, vLLM {here.release.name} with {server.engine} {server.backend} did the same."
        fix = with_commands(
            "Find a release and backend that enforce it:", "guidecheck recommend --need " + probe.split("/")[-1]
        )
    elif here.vllm is None and constraint.field.startswith(("guided_", "structured_outputs")):
        cause += " vLLM ignores `guided_*` from 0.12.0, and `structured_outputs` before 0.11.0."
        fix = with_commands("Ask the server for `/version`, and if that is the case, send:", constraint.moved)
    return Finding("constraint-not-applied", ("vllm",), cause, fix, evidence)


def _why_not(
    here: Installation, constraint: _Constraint, answer: "Answer", text: str, judgement: "Judgement", stop: object
) -> Finding:
    evidence = (json.dumps(text[:300], ensure_ascii=False), f'"finish_reason": {json.dumps(answer.finish)}')
    opens_as_json = text.lstrip()[:1] in ("", *'{["-0123456789tfn')
    if answer.finish == "length" and (opens_as_json or not constraint.kind.startswith("json") or answer.still_thinking):
        if len(text) - len(text.rstrip()) >= 20:
            cause = "The model wrote white space until `max_tokens`. JSON allows any amount, so the constraint lets it."
            flags = """--structured-outputs-config '{"backend": "xgrammar", "disable_any_whitespace": true}'"""
            fix = with_commands(
                "Ask for JSON in the prompt, or forbid free white space (vLLM 0.11.0 and later):", flags
            )
            return Finding("whitespace-until-limit", (), cause, fix, evidence)
        cause = "The reply was cut off at `max_tokens`, and a constraint holds only for a reply that ends by itself."
        return Finding("reply-cut-short", (), cause, "Raise `max_tokens`. For completions the default is 16.", evidence)
    if isinstance(stop, str):
        cause = f"The reply was cut off by the stop string {stop[:40]!r}, which applies whatever the constraint."
        return Finding("reply-cut-by-stop-string", (), cause, "Remove `stop` from the request.", evidence)
    if not text and answer.reasoned:
        cause = "All of the output came back as reasoning. The constraint starts only once the model ends its thinking."
        fix = "Check that `--reasoning-parser` suits the model, and leave it out if thinking is turned off."
        return Finding("answer-in-reasoning", ("vllm",), cause, fix, evidence)
    if constraint.kind.startswith("json") and judgement.keyword != "syntax":
        return _leak(here, constraint, judgement, evidence)
    return _unconstrained(here, constraint, evidence)


def _judge_reply(here: Installation, request: dict[str, Any], reply: dict[str, Any], outcome: Outcome) -> None:
    from ..judges import verdict
    from ..live.answers import read_answer
    from ..live.fields import tools_in

    for choice in reply.get("choices", [None])[:MAX_REPLIES]:
        answer = read_answer(200, json.dumps({"choices": [choice]} if choice is not None else reply))
        pairs = [(constraint, answer.reply) for constraint in _constraints(request)[:1] if not answer.calls]
        if request.get("tool_choice") not in (None, "auto", "none"):
            tools = tools_in(request)
            pairs += [
                (_Constraint("tool_choice", "json", tools[name]), text) for name, text in answer.calls if name in tools
            ]
        for constraint, text in pairs:
            judgement = verdict(constraint.kind, constraint.value, text)
            if answer.problem or judgement.valid is None:
                outcome.notes.append(f"The reply could not be judged: {answer.problem or judgement.reason}.")
                outcome.undecided = True
                continue
            outcome.judged = True
            if not judgement.valid:
                stop = (choice or {}).get("stop_reason")
                outcome.findings.append(_why_not(here, constraint, answer, text, judgement, stop))
            elif (
                text != answer.text
                and not answer.calls
                and not verdict(constraint.kind, constraint.value, answer.text).valid
            ):
                cause = "The answer keeps to the constraint, but the model's thinking was left in front of it."
                fix = "Start the server with the `--reasoning-parser` for this model."
                outcome.findings.append(Finding("thinking-in-reply", (), cause, fix, (json.dumps(answer.text[:300]),)))
            else:
                outcome.notes.append(f"The reply keeps to `{constraint.field}`.")


def _constraints(request: dict[str, Any]) -> list[_Constraint]:
    from ..live.fields import constraints_in  # slow to import, and most inputs hold no request

    found = [_Constraint(*item) for item in constraints_in(request)]
    return [item for item in found if item.kind in _KINDS and item.field != "tool_choice"]


def examine(here: Installation, texts: list[str]) -> Outcome:
    """Judge each reply against its request: the one in the same place, or the only one."""
    found = documents.find(texts)
    outcome = Outcome()
    if found.version:
        here.facts.add_package("vllm", found.version, found.version, Trust.LOG)
    requests, replies = found.requests[:MAX_REPLIES], found.replies[:MAX_REPLIES]
    unread = []
    for request in requests:
        outcome.findings += _misplaced(request)
        ignored = [_unknown_field(here, constraint) for constraint in _constraints(request)]
        if ignored and all(ignored):  # a client may send both eras' fields on purpose
            outcome.findings += filter(None, ignored)
            unread.append(request)
    if len(requests) == 1 or len(requests) == len(replies):
        for request, reply in zip(requests * len(replies) if len(requests) == 1 else requests, replies, strict=True):
            if request not in unread:
                _judge_reply(here, request, reply, outcome)
    elif replies:
        outcome.undecided = True
        outcome.notes.append(f"No reply was judged: there are {len(requests)} requests for {len(replies)} replies.")
    if requests and replies and not (outcome.judged or outcome.undecided or outcome.findings):
        outcome.undecided = True
        outcome.notes.append("No reply was judged: the request has no regex, schema, grammar or choice.")
    outcome.notes = list(dict.fromkeys(outcome.notes))
    return outcome
