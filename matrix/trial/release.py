"""Every subject on one installed release, starting as few servers as it can."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from functools import partial

from ..agent import Agent, Server, serve, versions
from ..constraints import Doubt, Kind, Request, Verdict, understood
from ..deployment import REFERENCE, Setup, Worker, reach
from ..deployment.profiles import known
from ..errors import UsageError, nearest
from ..outcomes import Outcome
from ..probe_table import Probe
from ..schemas import plan
from ..steering import lead_for
from ..util.terminal import say
from . import backends, cache, fixes, flags, tools, written
from .profiles import Serving
from .results import NO_CONSTRAINT, Row, version_of
from .search import Effort, Search, own_request
from .subject import Subject
from .summary import Summary

Texts = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Wanted:
    """The user's choices that hold for every release."""

    backends: tuple[str, ...] = ()
    """Empty for the release's default, or ``all``."""
    engine: str | None = None
    setup: Setup = field(default_factory=Setup)
    """What the user's server flags say."""
    effort: Effort = field(default_factory=Effort)
    suggest: bool = False
    """Start other backends, to find one that enforces what the chosen one does not."""
    again: bool = False
    serving: Serving = field(default_factory=Serving)
    worker: Worker = Worker.STANDIN
    rewrite: bool = False
    """After a fault, try other ways to write the schema."""


@dataclass
class Release:
    """One installed vLLM. ``extra`` gives further invalid texts by a subject's name."""

    agent: Agent
    version: str
    fingerprint: str
    setups: Sequence[Setup]
    wanted: Wanted
    extra: Texts = field(default_factory=dict)
    _server: Server | None = field(default=None, init=False)
    _running: ExitStack = field(default_factory=ExitStack, init=False)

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

    def run(self, subjects: Sequence[Subject], *, absent_is_result: bool = False) -> Summary:
        """A row for each chosen backend and each subject, in that order, with whatever fixes are wanted."""
        has_parser = self.wanted.setup.tool_parser
        subjects = [(it.as_call() if has_parser else it).on(version_of(self.version)) for it in subjects]
        names = self.wanted.backends or (self.offered()[0].backend,)
        if "all" in names:
            names = tuple(setup.backend for setup in self.offered())
        setups = {name: self.setup_for(name) for name in names}
        for name in names:
            if setups[name] is None and not absent_is_result:
                valid = [setup.backend for setup in (self.offered() if self.wanted.engine else self.setups)]
                raise UsageError(f"vLLM {self.version} has no backend {name!r}", nearest(name, valid))
        table: dict[str, list[Row]] = {}
        for name, setup in setups.items():
            missing = Verdict(Outcome.ABSENT, f"vLLM {self.version} has no backend {name}")
            table[name] = (
                self.on(setup, subjects) if setup else [self.row(s, Setup("", name), missing) for s in subjects]
            )
            if setup and self.wanted.rewrite:
                self.rewrite(setup, table[name])
        rows, own = [row for rows in table.values() for row in rows], table[names[0]]
        if self.wanted.suggest:
            self.widen(table, subjects)
        for place, row in enumerate(rows):
            for others in table.values():
                backends.weigh(row, others[place % len(subjects)])
            if row.is_mendable and not any(fix.kind in ("flag", "schema") for fix in row.fixes):
                row.fixes[:0] = fixes.published_upgrade(row)
        return Summary([rows], best=backends.best(own, table))

    def rewrite(self, setup: Setup, rows: Sequence[Row]) -> None:
        """Give each failed row a rewrite that its own server enforces, if there is one."""

        def attempt(subject: Subject, extra: Sequence[str]) -> Verdict:
            return self.on(setup, [subject], {subject.name: extra}, "a rewrite of ")[0].verdict

        for row in (row for row in rows if row.is_mendable and fixes.may_be_rewritten(row)):
            row.fixes += fixes.verified_rewrites(row, attempt)

    def widen(self, table: dict[str, list[Row]], subjects: Sequence[Subject]) -> None:
        """Add the whole set's rows on further backends, until one settles every fault."""
        offered, chosen = backends.likeliest_first(self.offered(), self.version), list(table.values())
        for setup in (*offered, Setup(offered[0].engine, REFERENCE)):
            unsettled = [own for own in chosen if not any(backends.settles(own, other) for other in table.values())]
            could_differ = any(backends.could_mend(setup.backend, row) for own in unsettled for row in own)
            if could_differ and setup.backend not in (*table, "auto"):
                say(f"looking for a backend that does better: {setup.backend}")
                table[setup.backend] = self.on(setup, subjects)

    def row(self, subject: Subject, setup: Setup, verdict: Verdict) -> Row:
        wanted, profile = self.wanted, self.wanted.serving.profile
        return Row(
            subject, verdict, self.version, setup.engine or None, setup.backend, wanted.worker.evidence,
            frontend=wanted.setup.frontend, profile=profile.name if profile else None,
        )  # fmt: skip

    def whole(self, setup: Setup) -> Setup:
        """The user's setup on one of the release's engines and backends."""
        return replace(self.wanted.setup, engine=setup.engine, backend=setup.backend, worker=self.wanted.worker)

    def entry(self, setup: Setup, subject: Subject, extra: Sequence[str]) -> cache.Entry:
        wanted = self.wanted
        server = [self.version, self.fingerprint, repr(wanted.serving), cache.stamp(self.whole(setup))]
        server.append(repr(known().profiles.get(wanted.setup.profile or "")))
        server.append(versions.reference_version() if setup.backend == REFERENCE else None)
        return cache.Entry(
            server,
            asdict(wanted.effort),
            subject.essence,
            # A reasoning parser reads the prompt, to see whether the reasoning has ended.
            repr(subject.request) if wanted.setup.reasoning_parser else None,
            list(extra),
        )

    def on(self, setup: Setup, subjects: Sequence[Subject], extra: Texts | None = None, label: str = "") -> list[Row]:
        """Each subject's row on one setup. The server starts only if one of them is not in the cache."""
        fresh: dict[object, Verdict] = {}  # requests of one essence are tried once
        rows = []
        for number, subject in enumerate(subjects, 1):
            texts = (extra or self.extra).get(subject.name, ())
            entry = self.entry(setup, subject, texts)
            if not subject.asks or entry.path in fresh:
                rows.append(self.row(subject, setup, fresh.get(entry.path, NO_CONSTRAINT)))
            elif subject.constraint and subject.constraint.kind == Kind.UNKNOWN:
                rows.append(
                    self.row(subject, setup, Doubt.NOT_UNDERSTOOD.verdict(subject.constraint.unreadable() or ""))
                )
            elif not self.wanted.again and (kept := entry.read()):
                rows.append(replace(self.row(subject, setup, kept), cached=True))
            elif not (server := self.server(setup)).started.passed:
                rows.append(replace(self.row(subject, setup, replace(server.started, data={})), started=False))
            else:
                say(f"{label or f'[{number}/{len(subjects)}] '}{subject.name}")
                fresh[entry.path] = self.search(server, subject, texts)
                entry.write(fresh[entry.path])
                rows.append(self.row(subject, setup, fresh[entry.path]))
        return rows

    def server(self, setup: Setup) -> Server:
        """The setup's server, which runs until another is wanted or the release is closed."""
        facts = self.agent.facts
        setup = reach.fitted(self.whole(setup), facts.engine_flags, facts.uses.get(Probe.SPECULATION, ()))
        if self._server is None or self._server.setup != setup:
            self.close()
            if setup.worker != Worker.STANDIN and setup.engine not in facts.uses.get(Probe.WORKER, ()):
                raise UsageError(
                    f"vLLM {self.version}'s own {setup.engine} worker cannot be steered", "Leave out --worker."
                )
            say(f"starting vLLM {self.version} ({setup.engine}, {setup.backend})")
            serving = self.wanted.serving
            started = serve(
                self.agent,
                setup,
                folder=serving.folder.path if serving.folder else None,
                add_markers=serving.adds_markers,
            )
            self._server = self._running.enter_context(started)
        return self._server

    def close(self) -> None:
        """End the server, if one runs."""
        self._server = None
        self._running.close()

    def search(self, server: Server, subject: Subject, extra: Sequence[str]) -> Verdict:
        serving, constraint = self.wanted.serving, subject.constraint
        own = subject.request and serving.fitted(subject.request)
        request = own or (constraint and serving.fitted(own_request(server, constraint)))
        assert request
        if subject.writes is not None:
            lead: str | Verdict | None = None
            verdict = written.search(server, request, subject.writes, self.wanted.effort)
        elif isinstance(lead := lead_for(server, request, self.wanted.effort.timeout), Verdict):
            verdict = lead
        else:
            verdict = self.steered(server, replace(subject, request=own), request, lead, extra)
        verdict = understood(request, verdict) if own else verdict
        notes = (
            *flags.notes_on(server, self.wanted.setup, subject, lead != "", serving),
            *serving.notes(self.wanted.setup),
        )
        surrogate = {"surrogate": True} if serving.folder and serving.folder.surrogate else {}
        return verdict.noting(**server.proof(), **surrogate, notes=[*verdict.data.get("notes", ()), *notes])

    def steered(self, server: Server, subject: Subject, request: Request, lead: str, extra: Sequence[str]) -> Verdict:
        """The verdict on strings and calls of our own, in the subject's request or else in ours."""
        effort, constraint = self.wanted.effort, subject.constraint
        assert constraint
        if constraint.kind == Kind.TOOLS:
            search_tools = tools.forced_and_free if subject.tool else tools.search
            return server.with_drafts(partial(search_tools, server, request, constraint, effort, lead))
        strings = plan.make(constraint.kind.value, constraint.value, effort.level, nullable=subject.nullable)
        search = Search(server, constraint, subject.request, request, effort, lead)
        verdict = server.with_drafts(partial(search.run, strings, extra))
        if request.tools and request.tools.value:
            calls = partial(tools.search, server, request, request.tools, effort, lead)
            return tools.beside_format(verdict, partial(server.with_drafts, calls))
        return verdict
