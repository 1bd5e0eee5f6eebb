"""Every subject on one installed release, starting as few servers as it can."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

from ..agent import overlay
from ..agent.client import Lab, Setup
from ..errors import UsageError, nearest
from ..run.plan import REFERENCE
from . import cache, plan
from .bodies import replacement_for
from .inputs import Subject
from .results import Fault, Finding, Result
from .search import Attempt, Effort

NO_CONSTRAINT = "the request has no constraint that can be judged"
_MENDABLE = ("leaks", "too-strict", "refused", "error", "crash", "timeout")


@dataclass(frozen=True)
class Wanted:
    """The user's choices that hold for every release."""

    backends: tuple[str, ...] = ()
    """Empty for the release's default, or ``all``."""
    engine: str | None = None
    flags: tuple[str, ...] = ()
    effort: Effort = field(default_factory=Effort)
    suggest: bool = False
    """Start other backends, to find one that enforces what the chosen one does not."""
    again: bool = False


@dataclass
class Release:
    """One installed vLLM. ``extra`` gives further invalid texts by a subject's name."""

    lab: Lab
    version: str
    fingerprint: str
    setups: Sequence[Setup]
    wanted: Wanted
    say: Callable[[str], None]
    extra: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def offered(self) -> list[Setup]:
        """The setups of the chosen engine, or else of the default one."""
        engines = [setup.engine for setup in self.setups]
        if not engines:
            raise UsageError(f"vLLM {self.version} has no guided decoding")
        engine = (self.wanted.engine or engines[0]).upper()
        if engine not in map(str.upper, engines):
            raise UsageError(f"vLLM {self.version} has no engine {self.wanted.engine!r}", nearest(engine, engines))
        return [setup for setup in self.setups if setup.engine.upper() == engine]

    def setup_for(self, backend: str) -> Setup | None:
        """The setup with that backend, on whichever engine has it unless one was chosen."""
        if backend == REFERENCE:
            return Setup(self.offered()[0].engine, REFERENCE)
        setups = self.offered() if self.wanted.engine else self.setups
        return next((setup for setup in setups if setup.backend == backend), None)

    def run(self, subjects: Sequence[Subject], *, absent_is_result: bool = False) -> list[Result]:
        """A result for each chosen backend and each subject, in that order."""
        names = self.wanted.backends or (self.offered()[0].backend,)
        if "all" in names:
            names = tuple(setup.backend for setup in self.offered())
        setups = {name: self.setup_for(name) for name in names}
        for name in names:
            if setups[name] is None and not absent_is_result:
                valid = [setup.backend for setup in (self.offered() if self.wanted.engine else self.setups)]
                raise UsageError(f"vLLM {self.version} has no backend {name!r}", nearest(name, valid))
        rows = []
        for name, setup in setups.items():
            missing = Finding("absent", f"vLLM {self.version} has no backend {name}")
            rows.append(
                self.on(setup, subjects) if setup else [self.result(s, Setup("", name), missing) for s in subjects]
            )
        for column in zip(*rows, strict=True):
            for result in column:
                for other in column:
                    _weigh(result, other)
        if self.wanted.suggest:
            self.suggest([pair for row in rows for pair in zip(subjects, row, strict=True)], names)
        return [result for row in rows for result in row]

    def suggest(self, pairs: Sequence[tuple[Subject, Result]], tried: Sequence[str]) -> None:
        # guidance first: it refuses what it cannot enforce, so it is the likeliest to settle the matter.
        own = sorted(self.offered(), key=lambda setup: setup.backend != "guidance")
        for setup in (*own, Setup(own[0].engine, REFERENCE)):
            unsolved = [
                (subject, result)
                for subject, result in pairs
                if result.started
                and result.outcome in _MENDABLE
                and result.finding.answered_by != setup.backend
                and not (result.enforced_by or result.mended_by or result.replacement)
            ]
            if unsolved and setup.backend not in (*tried, "auto"):
                self.say(f"looking for a backend that does better: {setup.backend}")
                subjects = list({subject.name: subject for subject, _ in unsolved}.values())
                others = {other.name: other for other in self.on(setup, subjects)}
                for _, result in unsolved:
                    _weigh(result, others[result.name])

    def result(self, subject: Subject, setup: Setup, finding: Finding) -> Result:
        result = Result(
            subject.file, subject.name, subject.kind, finding, self.version, setup.engine or None, setup.backend
        )
        result.request_field = subject.field
        if finding.outcome in ("ignored", "refused"):
            result.replacement = replacement_for(subject.field, self.version)
        return result

    def entry(self, setup: Setup, subject: Subject) -> cache.Entry:
        wanted = self.wanted
        server = [
            self.version,
            self.fingerprint,
            setup.engine,
            setup.backend,
            *map(cache.stamp, wanted.flags),
        ]
        server.append(overlay.code_digest("reference") if setup.backend == REFERENCE else None)
        return cache.Entry(server, asdict(wanted.effort), subject.case(), list(self.extra.get(subject.name, ())))

    def on(self, setup: Setup, subjects: Sequence[Subject]) -> list[Result]:
        """Each subject's result on one setup. The server starts only if one of them is not in the cache."""
        results: dict[str, Result] = {}
        for subject in subjects:
            if subject.kind is None:
                results[subject.name] = self.result(subject, setup, Finding("not-run", NO_CONSTRAINT))
            elif not self.wanted.again and (kept := self.entry(setup, subject).read()):
                results[subject.name] = replace(self.result(subject, setup, kept), cached=True)
        if todo := [subject for subject in subjects if subject.name not in results]:
            results |= {result.name: result for result in self.serve(setup, todo)}
        return [results[subject.name] for subject in subjects]

    def serve(self, setup: Setup, subjects: Sequence[Subject]) -> list[Result]:
        self.say(f"starting vLLM {self.version} ({setup.engine}, {setup.backend})")
        with self.lab.serve(replace(setup, flags=(*setup.flags, *self.wanted.flags))) as started:
            if started.outcome != "pass":
                failed = Finding(started.outcome, started.detail, log=started.log)
                return [replace(self.result(subject, setup, failed), started=False) for subject in subjects]
            findings: dict[object, Finding] = {}  # a request that occurs twice is tried once
            results = []
            for number, subject in enumerate(subjects, 1):
                entry = self.entry(setup, subject)
                if entry.path not in findings:
                    self.say(f"[{number}/{len(subjects)}] {subject.name}")
                    findings[entry.path] = self.attempt(subject)
                    entry.write(findings[entry.path])
                results.append(self.result(subject, setup, findings[entry.path]))
            return results

    def attempt(self, subject: Subject) -> Finding:
        effort = self.wanted.effort
        reasons = any("reasoning-parser" in flag.replace("_", "-") for flag in self.wanted.flags)
        strings = plan.make(subject.kind or "", subject.constraint, effort.level)
        finding = Attempt(self.lab, subject, effort, reasons=reasons).run(strings, self.extra.get(subject.name, ()))
        if reasons and finding.outcome == "ignored" and not replacement_for(subject.field, self.version):
            return Finding("inconclusive", "the reasoning parser holds the constraint back until the thinking ends")
        return finding


def _weigh(result: Result, other: Result) -> None:
    """Note on a failed result how another backend did with the same subject."""
    if other is result or not other.started or result.outcome not in _MENDABLE or other.backend is None:
        return
    result.also_tried[other.backend] = other.outcome
    mine, theirs = result.finding.faults, other.finding.faults
    if other.outcome == "pass":
        result.enforced_by.append(other.backend)
    elif other.outcome in ("leaks", "too-strict") and _gravity(theirs) < _gravity(mine):
        result.mended_by.append(other.backend)


def _gravity(faults: Sequence[Fault]) -> int:
    """3 for a leak or no service at all, 2 for valid text stopped, 1 for a missed format."""
    return 3 if not faults else 1 if faults[0].format_only else 3 if faults[0].outcome == "leaks" else 2
