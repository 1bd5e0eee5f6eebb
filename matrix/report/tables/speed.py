"""The benchmark's figures, from ``bench.json``, as plots and tables."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...deployment import REFERENCE
from ...errors import UsageError
from ...store import BENCH_NAME

FORMAT = 1
WIDTH, LEFT, RIGHT, ROW = 440, 108, 380, 20
_MEASURES = (
    ("Mean time per mask", "mask_us", "mean", "µs"),
    ("p99 time per mask", "mask_us", "p99", "µs"),
    ("Median time to first mask", "first_mask_ms", "p50", "ms"),
)
HEADINGS = ("Engine", "Cases", "Outcomes", "Mask µs (mean, p50, p99)", "First mask ms (mean, p50, p99)", "Peak MB")


@dataclass(frozen=True)
class Dot:
    """One engine's figure."""

    name: str
    x: float
    y: int
    text: str


@dataclass(frozen=True)
class Plot:
    """guiderail beside each peer, on a logarithmic axis."""

    title: str
    dots: list[Dot]
    ticks: list[tuple[float, str]]
    height: int


@dataclass(frozen=True)
class Run:
    """One corpus and tokenizer."""

    title: str
    shared: str
    plots: list[Plot]
    rows: list[tuple[str, ...]]


@dataclass(frozen=True)
class Speed:
    """``setting`` says when and on what it was measured."""

    setting: str
    runs: list[Run]


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _plot(versus: Mapping[str, Any], title: str, measure: str, statistic: str, unit: str) -> Plot | None:
    pairs = [
        ((REFERENCE, pair[REFERENCE][measure][statistic]), (peer, pair["peer"][measure][statistic]))
        for peer, pair in versus.items()
        if pair[REFERENCE][measure] and pair["peer"][measure]
    ]
    if not pairs:
        return None
    powers = {value: math.log10(max(value, 0.01)) for pair in pairs for _, value in pair}
    low, high = math.floor(min(powers.values())), math.floor(max(powers.values())) + 1

    def x(power: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (power - low) / (high - low), 1)

    dots = [
        Dot(name, x(powers[value]), ROW * (5 * place + 2 * side + 1) // 2, _number(value))
        for place, pair in enumerate(pairs)
        for side, (name, value) in enumerate(pair)
    ]
    ticks = [(x(power), _number(10.0**power)) for power in range(low, high + 1)]
    return Plot(f"{title}, {unit}", dots, ticks, dots[-1].y + 2 * ROW)


def _row(name: str, engine: Mapping[str, Any]) -> tuple[str, ...]:
    def spread(figures: Mapping[str, float] | None) -> str:
        return " / ".join(_number(figures[name]) for name in ("mean", "p50", "p99")) if figures else ""

    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in engine["outcomes"].items())
    times = spread(engine["mask_us"]), spread(engine["first_mask_ms"])
    return name, str(engine["cases"]), outcomes, *times, str(engine["peak_mb"])


def _run(run: Mapping[str, Any]) -> Run:
    return Run(
        f"{run['corpus']}, {run['tokenizer']} ({run['vocabulary']:,} tokens)",
        ", ".join(f"{pair['cases']} with {peer}" for peer, pair in run["versus"].items()),
        [plot for measure in _MEASURES if (plot := _plot(run["versus"], *measure))],
        [_row(name, engine) for name, engine in run["engines"].items()],
    )


def read(bench: Mapping[str, Any]) -> Speed:
    """What the Speed page shows."""
    if bench.get("format") != FORMAT:
        raise UsageError(f"{BENCH_NAME}: format {bench.get('format')!r} is not one that this guidecheck reads")
    try:
        versions = "".join(f", {name} {version}" for name, version in bench["versions"].items())
        setting = f"Measured on {bench['date']}: {bench['machine']}, Python {bench['python']}{versions}."
        return Speed(setting, [_run(run) for run in bench["runs"]])
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise UsageError(f"{BENCH_NAME} is not as `nox -s bench` writes it: {error!r}") from None
