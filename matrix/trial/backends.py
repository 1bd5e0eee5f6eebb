"""Comparing backends: for each failed row, and for a whole set."""

from collections.abc import Mapping, Sequence

from ..constraints import Fault
from ..deployment import REFERENCE
from ..diagnose.installation import backend_flag
from ..outcomes import Outcome
from ..results.digest import shipped
from .results import BestBackend, Fix, Row, version_of

_SERVE_REFERENCE = "guiderail serve MODEL --enforce-all"


def _flag(backend: str, release: str | None) -> str:
    return _SERVE_REFERENCE if backend == REFERENCE else backend_flag(backend, version_of(release)).partition("  #")[0]


def _cost(backend: str, release: str | None) -> str:
    known = shipped().releases.get(release or "")
    return known.cost_of(backend) if known else ""


def _gravity(faults: Sequence[Fault]) -> int:
    """3 for a leak or no service at all, 2 for valid text stopped, 1 for a missed format."""
    return 3 if not faults else 1 if faults[0].format_only else 3 if faults[0].outcome == Outcome.LEAKS else 2


def weigh(row: Row, other: Row) -> None:
    """Note on a failed row how another backend did with the same subject. guiderail is offered only for a pass."""
    if other is row or not other.started or not row.is_mendable or other.backend is None:
        return
    row.also_tried[other.backend] = other.outcome
    is_reference, is_lesser = other.backend == REFERENCE, _gravity(other.verdict.faults) < _gravity(row.verdict.faults)
    if other.outcome == Outcome.PASS:
        row.enforced_by.append(other.backend)
        how = f"{'serve with' if is_reference else 'start vLLM with'} {_flag(other.backend, row.vllm)}"
        row.fixes.append(Fix("guiderail" if is_reference else "flag", how, True))
    elif other.outcome in (Outcome.LEAKS, Outcome.TOO_STRICT) and is_lesser and not is_reference:
        row.mended_by.append(other.backend)
    else:
        return
    row.caveats += filter(None, [_cost(other.backend, row.vllm)])


def _breaks(own: Sequence[Row], other: Sequence[Row]) -> list[Row]:
    pairs = zip(own, other, strict=True)
    return [
        new
        for old, new in pairs
        if old.judged and not old.outcome.is_fault and new.outcome not in (old.outcome, Outcome.PASS)
    ]


def settles(own: Sequence[Row], other: Sequence[Row]) -> bool:
    """Whether a backend mends every fault that a backend could, and breaks nothing."""
    left = (new for old, new in zip(own, other, strict=True) if old.is_mendable and not old.replacement)
    return all(new.outcome == Outcome.PASS for new in left) and not _breaks(own, other)


def best(own: Sequence[Row], others: Mapping[str, Sequence[Row]]) -> BestBackend | None:
    """The backend on which the most subjects pass, if that beats the user's own. A tie goes to the first tried."""

    def passes(rows: Sequence[Row]) -> int:
        return sum(row.outcome == Outcome.PASS for row in rows)

    name = max(others, key=lambda name: passes(others[name]), default=None)
    if name is None or passes(others[name]) <= passes(own):
        return None
    rows, broken = others[name], _breaks(own, others[name])
    return BestBackend(
        backend=name,
        flag=_flag(name, own[0].vllm),
        passes=passes(rows),
        passes_now=passes(own),
        total=sum(row.subject.constraint is not None for row in own),
        breaks={row.name: row.outcome for row in broken},
        leaves={
            new.name: new.outcome
            for old, new in zip(own, rows, strict=True)
            if old.is_mendable and new.outcome != Outcome.PASS
        },
        caveat=_cost(name, own[0].vllm),
    )
