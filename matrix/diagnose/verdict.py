"""The three sources of findings, put in one order."""

from collections.abc import Iterable, Iterator

from . import exchange, rules, stack, versions
from .digest import Digest
from .explain import Errors, Rank, explain
from .facts import Trust
from .findings import UNKNOWN, Diagnosis, Finding, with_commands
from .installation import Installation
from .matching import Hit, finding_for
from .scan import Scan

MAX_FINDINGS = 10
_FETCH_LOG = with_commands(
    "Fetch the server's own log from before its first error, with the lines of the EngineCore and Worker processes, "
    "and diagnose that. If it ends with no error, look for the out-of-memory killer in `dmesg`.",
    "docker logs CONTAINER 2>&1 | guidecheck diagnose",
    "kubectl logs POD --previous | guidecheck diagnose",
)


def _from_versions(here: Installation) -> list[Finding]:
    implied = [
        finding_for(here, Hit(rule, {}), here.facts.lines(*rule.implied_by))
        for rule in rules.load().values()
        if rule.is_implied(here.facts)
    ]
    return [*implied, *not_yet_blamed(versions.package_findings(here), implied)]


def not_yet_blamed(findings: Iterable[Finding], earlier: list[Finding]) -> list[Finding]:
    """The findings whose first package no earlier one has blamed."""
    blamed = {name for finding in earlier for name in finding.packages}
    return [finding for finding in findings if finding.packages[0] not in blamed]


def _open_question(errors: Errors) -> Iterator[Finding]:
    if errors.unexplained:
        cause = "No known cause. Nothing in this error points to guided decoding or to the GPU's architecture."
        fix = with_commands(
            "Check the environment, and write a report to file with the log:", "guidecheck doctor --markdown"
        )
        yield Finding(UNKNOWN, (), cause, fix, errors.unexplained[0])
    elif errors.symptoms:
        cause = "This says only that the server or its engine failed. The cause is earlier, in the server's log."
        yield Finding("cause-is-in-server-log", (), cause, _FETCH_LOG, tuple(errors.symptoms[:3]))


def _facts(here: Installation) -> dict[str, str]:
    facts = here.facts
    names = (
        "vllm",
        *(name for name in stack.WATCHED if name in stack.BACKENDS),
        "numba",
        "numpy",
        "torch",
        "triton",
        "transformers",
    )
    found = {
        name: fact.value + (" (as the text says)" if fact.trust == Trust.PROSE else "")
        for name in names
        if (fact := facts.packages.get(name)) and fact.value
    }
    settings = {name: facts.get(name) for name in ("python", "cpu_arch", "driver", "engine", "backend")}
    settings["gpu"] = facts.gpu() or (facts.get("gpu_family") or "").replace(" ", " or ")
    return found | {name: value for name, value in settings.items() if value}


def judge(scan: Scan, digest: Digest) -> Diagnosis:
    """Diagnose a scan.

    A fault that has nothing to do with the failure at hand is only noted, so that it is not taken for the cause.
    """
    here = Installation(scan.facts, digest)
    silent = exchange.examine(here, scan.heads)  # first, since a reply may give the version
    errors = explain(here, scan)
    causes = [finding for rank, finding in errors.explained if rank <= Rank.HINTED]
    causes += silent.findings
    lesser = [finding for rank, finding in errors.explained if rank > Rank.HINTED]
    aftermath = [finding for rank, finding in errors.explained if rank in (Rank.AFTERMATH, Rank.QUOTED)]
    question = [] if causes or (aftermath and not errors.unexplained) else list(_open_question(errors))
    latent = not_yet_blamed(_from_versions(here), causes)
    if not causes and (question or not scan.log_lines):  # a server that runs has kernels, whatever its wheel had
        latent += versions.gpu_findings(here)

    elsewhere = not (causes or aftermath)[0].packages if causes or aftermath else bool(errors.unexplained)
    aside: list[Finding] = []
    if elsewhere:
        near = errors.suspects - {"vllm"}
        aside = [item for item in latent if not near.intersection(item.packages) and "torch" not in item.packages[1:]]
        aside += [item for item in lesser if item.packages]
    ordered = (
        [*causes, *latent, *question, *lesser] if not aftermath or question else [*causes, *aftermath, *latent, *lesser]
    )
    distinct: dict[str, Finding] = {}
    for finding in ordered:
        if finding not in aside:
            distinct.setdefault(finding.id, finding)

    notes = [*filter(None, [scan.facts.contradiction()]), *silent.notes]
    notes += dict.fromkeys(f"Not tied to this failure: {finding.cause}" for finding in aside[:MAX_FINDINGS])
    if causes and errors.unexplained:
        notes.append(f"There is also an error with no known cause: {errors.unexplained[0][-1][:200]}")
    if not elsewhere:
        notes += versions.matrix_notes(here)
    facts = _facts(here)
    judged = bool(distinct or scan.log_lines or silent.judged or scan.facts.packages or facts)
    return Diagnosis(list(distinct.values())[:MAX_FINDINGS], facts, notes, digest.date, judged)
