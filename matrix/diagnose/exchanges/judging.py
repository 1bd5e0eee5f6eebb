"""Faults with no traceback: whether a reply kept to its request's constraint, and why not."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches

from ...constraints import Answer, Constraint, Doubt, Fault, Kind, Request, Verdict, answers_in, rule
from ...constraints.fields import NEW_FIELDS_SINCE, OLD_FIELDS_GONE, in_other_era, is_read_by
from ...outcomes import Outcome
from .. import backends, stack
from ..findings import Finding, with_commands
from ..installation import Installation
from ..logs.facts import Trust
from . import documents

MAX_REPLIES = 20
_FIELDS = ("guided_json", "guided_regex", "guided_choice", "guided_grammar", "structured_outputs", "response_format")


@dataclass
class Examined:
    """``judged`` is whether any reply was checked, and ``undecided`` whether one could not be."""

    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    judged: bool = False
    undecided: bool = False

    def leave_open(self, note: str) -> None:
        """Note why something could not be judged."""
        self.undecided = True
        self.notes.append(note)


def _misplaced(request: Request) -> Iterator[Finding]:
    """Fields that the server does not know, and drops without a word."""
    inner = request.body.get("extra_body")
    if isinstance(inner, dict) and inner.keys() & set(_FIELDS):
        cause = "`extra_body` is an argument of the OpenAI client, not a request field. Sent as one, it is ignored."
        yield Finding("constraint-in-extra-body", (), cause, "Move its contents to the top level.", ('"extra_body"',))
    for name in request.body.keys() - {*_FIELDS, "guided_decoding_backend", "guided_whitespace_pattern"}:
        for meant in get_close_matches(name[:40], _FIELDS, n=1, cutoff=0.85):
            cause = f"`{name}` is not a request field, and the server ignores fields that it does not know."
            yield Finding("constraint-field-misspelt", (), cause, f"Write `{meant}`.", (json.dumps(name),))


def _unknown_field(here: Installation, constraint: Constraint) -> Finding | None:
    """The finding for a field that this release does not read."""
    name = constraint.field or ""
    if here.vllm is None or here.vllm.is_prerelease or is_read_by(name, here.vllm):
        return None
    removed = name.startswith("guided_")
    when = f"was removed in vLLM {OLD_FIELDS_GONE}" if removed else f"arrived in vLLM {NEW_FIELDS_SINCE}"
    cause = f"`{constraint.field}` {when}, so vLLM {here.vllm} does not apply it."
    server = here.server
    if server is not None and Outcome.IGNORED in server.of("other-fields"):
        cause += " In the matrix, this release answered such a request with HTTP 200 and unconstrained text."
    fix = with_commands("Send the constraint as:", in_other_era(constraint))
    evidence = (json.dumps(name.partition(".")[0]), *here.facts.lines("vllm"))
    return Finding("removed-field-ignored" if removed else "new-field-ignored", ("vllm",), cause, fix, evidence)


def _leak(here: Installation, fault: Fault, evidence: tuple[str, ...]) -> Finding:
    keyword = str(fault.keyword)
    cause = f"The reply breaks `{keyword}`{fault.where}."
    server = here.server
    backend = here.facts.get("backend") or (server.backend if server else "")
    features = (keyword, f"{keyword} without type")
    fix = with_commands(
        "Validate replies yourself, and see which backend enforces this constraint:",
        "guidecheck try REQUEST_FILE --vllm " + here.placeholders()["vllm"],
    )
    if server and here.release and any(server.faults[name].is_silent for name in features if name in server.faults):
        cause += f" In the matrix, vLLM {here.release.name} with {server.backend} let `{keyword}` be broken too."
        fix = backends.enforcing(here, keyword, features) or fix
    else:
        cause += " Backends skip some keywords without saying so."
    packages = tuple(filter(None, (stack.backend_package(backend), "vllm")))
    return Finding("keyword-not-enforced", packages, cause, fix, evidence)


def _unconstrained(here: Installation, constraint: Constraint, evidence: tuple[str, ...]) -> Finding:
    cause = f"The reply does not follow `{constraint.field}`, which suggests that no constraint was applied."
    fix = with_commands("Test which fields the server enforces:", "guidecheck check --url URL")
    server = here.server
    probe = f"cfg/{constraint.kind}" if constraint.kind.is_grammar else constraint.kind
    if server and here.release and any(outcome.is_silent for outcome in server.of(probe)):
        cause += f" In the matrix, vLLM {here.release.name} with {server.engine} {server.backend} did the same."
        fix = with_commands(
            "Find a release and backend that enforce it:", "guidecheck recommend --need " + probe.split("/")[-1]
        )
    elif here.vllm is None and (constraint.field or "").startswith(("guided_", "structured_outputs")):
        cause += " vLLM ignores `guided_*` from 0.12.0, and `structured_outputs` before 0.11.0."
        fix = with_commands("Ask the server for `/version`, and if that is the case, send:", in_other_era(constraint))
    return Finding("constraint-not-applied", ("vllm",), cause, fix, evidence)


def _explained(here: Installation, constraint: Constraint, answer: Answer, verdict: Verdict) -> Finding | None:
    """Why the client did not get what it asked for, if the ruling shows that it did not."""
    text, doubt = verdict.counterexample or answer.output, verdict.data.get("doubt")
    evidence = (json.dumps(text[:300], ensure_ascii=False), f'"finish_reason": {json.dumps(answer.finish)}')
    for fault in verdict.faults:
        is_json = constraint.kind.is_json or constraint.kind == Kind.TOOLS
        broke_keyword = is_json and fault.keyword not in (None, "syntax")
        return _leak(here, fault, evidence) if broke_keyword else _unconstrained(here, constraint, evidence)
    if doubt in (Doubt.CUT_SHORT, Doubt.STILL_REASONING) and answer.finish == "length":
        if len(text) - len(text.rstrip()) >= 20:
            cause = "The model wrote white space until `max_tokens`. JSON allows any amount, so the constraint lets it."
            flags = """--structured-outputs-config '{"backend": "xgrammar", "disable_any_whitespace": true}'"""
            fix = with_commands(
                "Ask for JSON in the prompt, or forbid free white space (vLLM 0.11.0 and later):", flags
            )
            return Finding("whitespace-until-limit", (), cause, fix, evidence)
        cause = "The reply was cut off at `max_tokens`, and a constraint holds only for a reply that ends by itself."
        return Finding("reply-cut-short", (), cause, "Raise `max_tokens`. For completions the default is 16.", evidence)
    if doubt == Doubt.STOP_STRING:
        stop = (answer.stop or "")[:40]
        cause = f"The reply was cut off by the stop string {stop!r}, which applies whatever the constraint."
        return Finding("reply-cut-by-stop-string", (), cause, "Remove `stop` from the request.", evidence)
    if doubt == Doubt.ONLY_REASONING:
        cause = "All of the output came back as reasoning. The constraint starts only once the model ends its thinking."
        fix = "Check that `--reasoning-parser` suits the model, and leave it out if thinking is turned off."
        return Finding("answer-in-reasoning", ("vllm",), cause, fix, evidence)
    if doubt == Doubt.WRAPPED and answer.after_thinking != answer.text:
        cause = "The answer keeps to the constraint, but the model's thinking was left in front of it."
        fix = "Start the server with the `--reasoning-parser` for this model."
        return Finding("thinking-in-reply", (), cause, fix, evidence[:1])
    return None


def _examine_answer(here: Installation, request: Request, answer: Answer, examined: Examined) -> None:
    constraint, verdict = request.constraint(here.vllm), rule(request, answer, release=here.vllm)
    if constraint is None:
        return
    if finding := _explained(here, constraint, answer, verdict):
        examined.judged = True
        examined.findings.append(finding)
    elif verdict.passed or verdict.data.get("doubt") == Doubt.VALID_SO_FAR:
        examined.judged = True
        examined.notes.append(f"The reply keeps to `{constraint.field}`.")
    else:
        examined.leave_open(f"The reply could not be judged: {verdict.detail}.")


def examine(here: Installation, texts: list[str]) -> Examined:
    """Judge each reply against its request: the one in the same place, or the only one."""
    found, examined = documents.find(texts), Examined()
    if found.version:
        here.facts.add_package("vllm", found.version, found.version, Trust.LOG)
    requests, replies = found.requests[:MAX_REPLIES], found.replies[:MAX_REPLIES]
    unread = []
    for request in requests:
        examined.findings += _misplaced(request)
        ignored = [_unknown_field(here, constraint) for constraint in request.constraints if constraint.binds]
        if ignored and all(ignored):  # a client may send both eras' fields on purpose
            examined.findings += filter(None, ignored)
            unread.append(request)
    if len(requests) == 1 or len(requests) == len(replies):
        for request, reply in zip(requests * len(replies) if len(requests) == 1 else requests, replies, strict=True):
            for answer in () if request in unread else answers_in(reply)[:MAX_REPLIES]:
                _examine_answer(here, request, answer, examined)
    elif replies:
        examined.leave_open(f"No reply was judged: there are {len(requests)} requests for {len(replies)} replies.")
    if requests and replies and not (examined.judged or examined.undecided or examined.findings):
        examined.leave_open("No reply was judged: the request has no regex, schema, grammar or choice.")
    if len(found.replies) > MAX_REPLIES:
        examined.notes.append(f"Only the first {MAX_REPLIES} of {len(found.replies)} replies were judged.")
    examined.notes = list(dict.fromkeys(examined.notes))
    return examined
