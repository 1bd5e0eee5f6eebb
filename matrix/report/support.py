"""The support tables: which release and backend enforces which kind of constraint."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from ..constraints.fields import family_label
from ..outcomes import Evidence
from .grid import Cell, Column, Grid, Row, exactly, fold, grouped, span
from .subjects import NEEDS, Server, Subject, backend_order

MAIN_NEEDS = ("regex", "json", "cfg")


def evidence_label(level: str) -> str:
    """An evidence level, for a reader who has not seen the legend."""
    return "served (stand-in)" if level == Evidence.SERVED else level


def _need_columns(needs: Sequence[str]) -> list[Column]:
    return [Column(NEEDS[need], exactly(probe=need)) for need in needs]


def _other_fields(server: Server) -> Cell | None:
    cell = server.cell("other-fields")
    if cell is None:
        return None
    names = sorted({family_label(record.variant or "") for record in server.probes["other-fields"]})
    return replace(cell, mark=replace(cell.mark, word=f"{', '.join(names)} {cell.mark.word}"))


def headline(line: Sequence[Subject]) -> Grid:
    """What each release does when started with no flag."""
    columns = [Column("Install"), Column("Default"), *_need_columns(MAIN_NEEDS), Column("Request fields")]
    columns += [Column("Other era's fields", exactly(probe="other-fields")), Column("Evidence")]
    rows = []
    for subject in line:
        server = subject.default
        if server is None:
            rows.append(Row((subject.vllm,), (subject.install_cell, *[None] * (len(columns) - 1)), subject.query))
            continue
        cells = (subject.install_cell, server.name, *map(server.cell, MAIN_NEEDS), server.fields)
        rest = (_other_fields(server), evidence_label(server.evidence))
        rows.append(Row((subject.vllm,), (*cells, *rest), {**subject.query, **server.query}))
    return Grid(line[0].platform.label if line else "", "vLLM", columns, fold(rows))


def _fold_blocks(blocks: Sequence[list[Row]]) -> list[list[Row]]:
    """Join neighbouring releases whose rows are all equal."""
    found = []
    for rows, run in groupby(blocks, lambda block: [replace(row, releases=()) for row in block]):
        releases = tuple(block[0].releases[0] for block in run)
        found.append([replace(row, releases=releases) for row in rows])
    return found


def _engine_rows(subject: Subject, backends: Sequence[str]) -> list[Row]:
    rows = []
    for engine, servers in (grouped(subject.servers, lambda server: server.engine) or {"": []}).items():
        offered = {server.backend: server for server in servers}
        cells = (offered[name].cell(need) if name in offered else None for name in backends for need in MAIN_NEEDS)
        default = next((f"default: {server.backend}" for server in servers if server.is_default), "")
        query = {**subject.query, **exactly(engine=engine)}
        note = ", ".join(filter(None, (engine, default)))
        rows.append(Row((subject.vllm,), (subject.install_cell, *cells), query, note=note))
    return rows


def by_backend(found: Sequence[Subject]) -> list[Grid]:
    """Releases by backends, one table for each platform."""
    grids = []
    for platform, line in grouped(found, lambda subject: subject.platform).items():
        backends = sorted({server.backend for subject in line for server in subject.servers}, key=backend_order)
        columns = [Column("Install")] + [
            Column(NEEDS[need], exactly(backend=name, probe=need), name or "default")
            for name in backends
            for need in MAIN_NEEDS
        ]
        blocks = _fold_blocks([_engine_rows(subject, backends) for subject in line])
        grids.append(Grid(platform.label, "vLLM", columns, [row for block in blocks for row in block]))
    return grids


def by_server(found: Sequence[Subject]) -> list[Grid]:
    """One narrow table for each run of equal releases, with a row for each server."""
    pieces = []
    for subject in found:
        others = sorted({r.variant or "" for s in subject.servers for r in s.probes.get("other-fields", ())})
        columns = [*_need_columns(list(NEEDS)), *map(Column, others), Column("cases")]
        rows = [
            Row(
                (),
                (
                    *map(server.cell, NEEDS),
                    *(server.cell("other-fields", [name]) for name in others),
                    server.cell("conformance"),
                ),
                name=server.name + "*" * server.is_default,
            )
            for server in subject.servers
        ]
        facts = {
            "install": subject.install_cell.mark.word if subject.install_cell else subject.install,
            "evidence": ", ".join(sorted({evidence_label(server.evidence) for server in subject.servers})),
            "fields": ", ".join(sorted({server.fields for server in subject.servers} - {""})),
        }
        about = "; ".join(f"{name}: {value}" for name, value in facts.items() if value)
        pieces.append((subject.vllm, Grid(f"({subject.platform.label})", "backend", columns, rows, note=about)))
    return [
        replace(grid, title=f"vLLM {span([name for name, _ in run])} {grid.title}")
        for grid, run in groupby(pieces, lambda piece: piece[1])
    ]
