"""One release in full: every probe, and every feature of the conformance corpus, by backend."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...probe_table import PARSER_FIELD, Probe
from ...records import version_order
from ...results.platform import INSTALL_PROBES
from ...results.queries import exactly
from ...results.server import ServerResults, backend_order
from ...results.subjects import Subject, main_line
from ...util.grouping import grouped
from . import marks, words
from .cells import probe_cell
from .grid import Cell, Column, Grid, Row


def _probe_order(name: tuple[str, str]) -> tuple[int, tuple[str, str]]:
    return [*Probe, name[0]].index(name[0]), name


def _columns(servers: Sequence[ServerResults]) -> list[Column]:
    return [Column(server.title, server.query, server.engine) for server in servers]


def by_feature(subject: Subject, feature_of: Mapping[str, str]) -> Grid | None:
    """Features by backends, counting the cases that passed. None if no case was run."""
    servers = [server for server in subject.servers if server.cases]
    found: dict[str, list[Cell | None]] = {}
    for place, server in enumerate(servers):
        for feature, outcomes in server.by_feature(feature_of).items():
            mark = marks.of_outcomes(outcomes, server.evidence, counted=True)
            found.setdefault(feature, [None] * len(servers))[place] = Cell(mark)
    rows = [Row((), tuple(found[name]), exactly(feature=name), name=name) for name in sorted(found, key=str.casefold)]
    query = {**subject.query, **exactly(vllm=subject.vllm, probe=Probe.CONFORMANCE)}
    return (
        Grid(subject.platform.label, "Feature", _columns(servers), rows, query, aside=subject.platform.aside)
        if rows
        else None
    )


def by_probe(subject: Subject) -> Grid | None:
    """Every probe of every server."""
    found: dict[tuple[str, str], list[Cell | None]] = {}
    for place, server in enumerate(subject.servers):
        for record in (record for record in server.records if record.probe not in PARSER_FIELD):
            cells = found.setdefault((record.probe, record.variant or ""), [None] * len(subject.servers))
            cells[place] = Cell(marks.of_records([record]))
    rows = [
        Row((), tuple(found[name]), exactly(probe=name[0], variant=name[1]), name=words.check(*name))
        for name in sorted(found, key=_probe_order)
    ]
    query = {**subject.query, **exactly(vllm=subject.vllm)}
    return (
        Grid(subject.platform.label, "Check", _columns(subject.servers), rows, query, aside=subject.platform.aside)
        if rows
        else None
    )


def by_install(subject: Subject) -> Grid | None:
    """The steps of each install, and any server of an install that was given up."""
    steps = [r for r in subject.records if r.probe in INSTALL_PROBES or (r.install or "") != subject.install]
    installs = sorted({record.install or "" for record in steps}, reverse=True)
    found = grouped(steps, lambda record: (record.probe, record.variant or ""))
    rows = []
    for name in sorted(found, key=_probe_order):
        own = grouped(found[name], lambda record: record.install or "")
        cells = tuple(Cell(marks.of_records(own[install])) if install in own else None for install in installs)
        rows.append(Row((), cells, exactly(probe=name[0], variant=name[1]), name=words.check(*name)))
    columns = [Column(words.install(install) or "as given", exactly(install=install)) for install in installs]
    query = {**subject.platform.query, **exactly(vllm=subject.vllm)}
    return Grid(subject.platform.label, "Step", columns, rows, query, aside=subject.platform.aside) if rows else None


def by_tokenizer(subjects: Sequence[Subject]) -> Grid | None:
    """The cases on which a backend's verdict depends on the model, for the newest release that ran several."""
    line = {subject.vllm: subject for subject in main_line(subjects)}
    others = [
        it
        for it in subjects
        if it.platform.model and it.vllm in line and replace(it.platform, model="") == line[it.vllm].platform
    ]
    if not others:
        return None
    release = max((it.vllm for it in others), key=version_order)
    own = (line[release], *(it for it in others if it.vllm == release))
    backends = grouped(((it, server) for it in own for server in it.servers if server.cases), lambda it: it[1].name)
    compared = [pairs for pairs in backends.values() if len(pairs) > 1]
    differing = {
        case
        for pairs in compared
        for case in pairs[0][1].cases
        if len({it for _, server in pairs if (it := server.cases.get(case)) and it.is_verdict}) > 1
    }
    flat = [pair for pairs in compared for pair in pairs]

    def cell(server: ServerResults, case: str) -> Cell | None:
        return Cell(marks.of_outcomes([server.cases[case]], server.evidence)) if case in server.cases else None

    rows = [Row((), tuple(probe_cell(server, Probe.CONFORMANCE) for _, server in flat), name="all cases")]
    rows += [
        Row((), tuple(cell(it, case) for _, it in flat), exactly(case=case), words.case(Probe.CONFORMANCE, case))
        for case in sorted(differing)
    ]
    columns = [
        Column(it.platform.model.rpartition("/")[2] or "default", {**it.query, **server.query}, server.backend)
        for it, server in flat
    ]
    return (
        Grid(f"vLLM {release}", "Case", columns, rows, exactly(vllm=release, probe=Probe.CONFORMANCE)) if flat else None
    )


def by_release(line: Sequence[Subject]) -> Grid | None:
    """Releases by backends, counting the cases that passed."""
    tested = [(subject, server) for subject in line for server in subject.servers if Probe.CONFORMANCE in server.probes]
    backends = sorted({server.backend for _, server in tested}, key=backend_order)
    rows = []
    for (release, engine), own in grouped(tested, lambda pair: (pair[0].vllm, pair[1].engine)).items():
        cells = {server.backend: probe_cell(server, Probe.CONFORMANCE) for _, server in own}
        query = {**own[0][0].query, **exactly(engine=engine, probe=Probe.CONFORMANCE)}
        rows.append(Row((release,), tuple(map(cells.get, backends)), query, note=engine))
    columns = [Column(name, exactly(backend=name)) for name in backends]
    return Grid(line[0].platform.label, "vLLM", columns, rows) if rows else None
