"""The tables of tool calls, reasoning and speculation."""

from collections.abc import Callable, Sequence

from ..constraints.uses import MAIN_CASES, REASONING, SPECULATION, TOOLS, USUAL_PARSERS, main_outcome
from ..outcomes import weakest
from ..records import Record
from . import marks
from .grid import Cell, Column, Grid, Row, exactly, grouped
from .subjects import Server, Subject

TITLES = {TOOLS: "Forced tools", REASONING: "Reasoning", SPECULATION: "Speculation"}
_PARSER = {TOOLS: "tool_parser", REASONING: "reasoning_parser"}


def _of(server: Server | None, probe: str) -> list[Record]:
    return server.probes.get(probe, []) if server else []


def _parser(record: Record) -> str:
    return str(getattr(record, _PARSER[record.probe]))


def summary(server: Server, probe: str) -> Cell | None:
    """The main cases, counted by parser among the usual ones, or by way of speculating."""
    own = [it for it in _of(server, probe) if it.outcome.ran]
    query: dict[str, tuple[str, ...]] = {"case": MAIN_CASES[probe]}
    if probe in _PARSER:
        own = [it for it in own if _parser(it) in USUAL_PARSERS[probe] and not it.variant]
        query |= {_PARSER[probe]: USUAL_PARSERS[probe], "variant": ("",)}
    outcomes = [main_outcome(probe, record.cases, record.outcome) for record in own]
    return Cell(marks.of_outcomes(outcomes, weakest(it.evidence for it in own)), query) if own else None


def _grid(
    title: str,
    corner: str,
    columns: Sequence[tuple[Column, Sequence[Record]]],
    row_of: Callable[[Record], Row],
    **more: str,
) -> Grid:
    """A table with each column's records sorted into rows."""
    found = [grouped(records, lambda record: row_of(record).name) for _, records in columns]
    heads = {head.name: head for _, records in columns for head in map(row_of, records)}
    rows = [
        Row((), tuple(Cell(marks.of_records(own[name])) if name in own else None for own in found), head.query, name)
        for name, head in sorted(heads.items())
    ]
    return Grid(title, corner, [column for column, _ in columns], rows, exactly(**more))


def _parser_row(record: Record) -> Row:
    name = " ".join(filter(None, (_parser(record), record.variant)))
    return Row((), (), exactly(**{_PARSER[record.probe]: _parser(record)}, variant=record.variant), name)


def _speculation_row(record: Record) -> Row:
    return Row((), (), exactly(backend=record.backend, variant=record.variant), f"{record.backend} {record.variant}")


def _backend_row(record: Record) -> Row:
    return Row(
        (),
        (),
        exactly(backend=record.backend, tool_parser=record.tool_parser),
        f"{record.tool_parser} on {record.backend}",
    )


def _column(subject: Subject, server: Server | None = None) -> Column:
    return Column(subject.vllm, {**subject.query, **exactly(vllm=subject.vllm), **(server.query if server else {})})


def over_releases(line: Sequence[Subject]) -> dict[str, Grid]:
    """Each probe's table by release, and one of the tool parsers that ran on other backends than the default."""
    label = line[0].platform.label if line else ""
    grids = {}
    for probe in _PARSER:
        tested = [it for it in line if any(record.outcome.ran for record in _of(it.default, probe))]
        columns = [(_column(it, it.default), _of(it.default, probe)) for it in tested]
        grids[probe] = _grid(label, "Parser", columns, _parser_row, probe=probe)
    for name, probe, corner, row_of in (
        (SPECULATION, SPECULATION, "Backend", _speculation_row),
        ("backends", TOOLS, "Parser", _backend_row),
    ):
        found = [
            (
                _column(it),
                [
                    record
                    for server in it.servers
                    if name == probe or not server.is_default
                    for record in _of(server, probe)
                ],
            )
            for it in line
        ]
        grids[name] = _grid(label, corner, [pair for pair in found if pair[1]], row_of, probe=probe)
    return {name: grid for name, grid in grids.items() if grid.rows}


def by_case(subject: Subject, probe: str) -> Grid | None:
    """One release's parsers by case, on its default backend."""
    server = subject.default
    own = sorted((it for it in _of(server, probe) if it.cases and not it.variant), key=_parser)
    if server is None or not own:
        return None
    cases = sorted({case for record in own for case in record.cases}, key=lambda it: (it not in MAIN_CASES[probe], it))
    rows = [
        Row(
            (),
            tuple(
                Cell(marks.of_outcomes([it.cases[case]["outcome"]], it.evidence)) if case in it.cases else None
                for case in cases
            ),
            _parser_row(it).query,
            _parser(it),
            it.data.get("grammar", ""),
        )
        for it in own
    ]
    query = {**_column(subject, server).query, **exactly(probe=probe)}
    return Grid(subject.platform.label, "Parser", [Column(case, exactly(case=case)) for case in cases], rows, query)
