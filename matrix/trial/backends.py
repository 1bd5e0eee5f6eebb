"""Comparing backends: for each failed row, and for a whole set."""

from collections.abc import Mapping, Sequence

from ..constraints import Part
from ..deployment import REFERENCE, Setup
from ..outcomes import Grade, Outcome
from ..results import changes, ranking
from ..results.demand import Demand
from ..results.digest import shipped
from .results import BestBackend, Fix, Row, version_of


def _flag(backend: str, rows: Sequence[Row]) -> str:
    """What to type to serve those rows with a backend."""
    setup, release = Setup(backend=backend), version_of(rows[0].vllm)
    if backend == REFERENCE:
        return setup.command(release)
    return " ".join(setup.shell_flags(release))


def _cost(backend: str, row: Row) -> str:
    release = shipped().releases.get(row.vllm or "")
    return ranking.cost_of(release, release.server(backend, row.engine)) if release else ""


def likeliest_first(offered: Sequence[Setup], release: str) -> list[Setup]:
    """Backends in the order in which to look for a better one: that of the published results."""
    order = ranking.backends(version_of(release), shipped().releases, Demand(only=True))
    return sorted(offered, key=lambda setup: [*order, setup.backend].index(setup.backend))


def could_mend(backend: str, row: Row) -> bool:
    """Whether a backend is worth starting for a row. None mends a template, and only guiderail works round a parser."""
    beyond = (Part.TEMPLATE, Part.PARSER) if backend != REFERENCE else (Part.TEMPLATE,)
    in_reach = any(cause.part not in beyond for cause in row.verdict.causes if cause.grade != Grade.RARE)
    return row.is_mendable and in_reach and row.answered_by != backend and row.subject.writes is None


def weigh(row: Row, other: Row) -> None:
    """Note on a failed row how another backend did with the same subject. guiderail is offered only for a pass."""
    if other is row or not other.started or not row.is_mendable or other.backend is None:
        return
    row.also_tried[other.backend] = other.outcome
    is_reference, is_lesser = other.backend == REFERENCE, ranking.is_lesser(other.verdict.faults, row.verdict.faults)
    if other.standing == Outcome.PASS:
        row.enforced_by.append(other.backend)
        how = f"{'serve with' if is_reference else 'start vLLM with'} {_flag(other.backend, [row])}"
        row.fixes.append(Fix("guiderail" if is_reference else "flag", how, True))
    elif other.outcome in (Outcome.LEAKS, Outcome.TOO_STRICT) and is_lesser and not is_reference:
        row.mended_by.append(other.backend)
    else:
        return
    row.caveats += filter(None, [_cost(other.backend, other)])


def _breaks(own: Sequence[Row], other: Sequence[Row]) -> list[Row]:
    """The other backend's rows of sound subjects that get worse there, or get no verdict."""
    pairs = ((old, new) for old, new in zip(own, other, strict=True) if old.judged and not old.is_mendable)
    return [
        new for old, new in pairs if changes.kind_of(old.standing, new.standing) in (changes.ChangeKind.WORSE, None)
    ]


def settles(own: Sequence[Row], other: Sequence[Row]) -> bool:
    """Whether a backend mends every fault that a backend could, and breaks nothing."""
    left = (new for old, new in zip(own, other, strict=True) if old.is_mendable and not old.replacement)
    return all(new.standing == Outcome.PASS for new in left) and not _breaks(own, other)


def best(own: Sequence[Row], others: Mapping[str, Sequence[Row]]) -> BestBackend | None:
    """The best backend of those on which more subjects pass than on the user's own. A tie goes to the first tried."""

    def passes(rows: Sequence[Row]) -> int:
        return sum(row.standing == Outcome.PASS for row in rows)

    def outcomes(rows: Sequence[Row]) -> dict[int, Outcome]:
        return {place: row.standing for place, row in enumerate(rows)}

    more = {name: outcomes(rows) for name, rows in others.items() if passes(rows) > passes(own)}
    better = {name: tallies[0] for name, found in more.items() if (tallies := ranking.beating(found, outcomes(own)))}
    name = max(better, key=lambda name: better[name].merit, default=None)
    if name is None:
        return None
    rows, broken = others[name], _breaks(own, others[name])
    return BestBackend(
        backend=name,
        flag=_flag(name, rows),
        passes=passes(rows),
        passes_now=passes(own),
        total=sum(row.subject.constraint is not None for row in own),
        breaks={row.name: row.outcome for row in broken},
        leaves={
            new.name: new.outcome
            for old, new in zip(own, rows, strict=True)
            if old.is_mendable and new.standing != Outcome.PASS
        },
        caveat=_cost(name, rows[0]),
    )
