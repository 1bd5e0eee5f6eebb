"""The geometry of the charts. ``templates/parts.html`` draws them as SVG."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...outcomes import Outcome
from ...probe_table import Probe
from ...results.server import ServerResults, backend_order
from ...results.subjects import Subject
from ...util.grouping import grouped

WIDTH, HEIGHT = 1000, 330
LEFT, RIGHT, TOP, BOTTOM = 48, 956, 14, 262
_MAX_TICKS = 40


@dataclass(frozen=True)
class Point:
    """A point, and what it says when pointed at."""

    x: float
    y: float
    text: str


@dataclass(frozen=True)
class Series:
    """A backend's line, broken where a release has no figure. ``style`` picks its colour, dash and marker."""

    name: str
    style: int
    runs: list[list[Point]]


@dataclass(frozen=True)
class Chart:
    """Percentages over releases."""

    title: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    series: list[Series]


def common_cases(line: Sequence[Subject]) -> set[str]:
    """The cases that every server ran, leaving aside those that were cut short or ran under half as many as most."""
    records = [it for subject in line for server in subject.servers for it in server.probes.get(Probe.CONFORMANCE, ())]
    finished = [record for record in records if record.data.get("scope") != "partial"]
    runs = [set(record.cases) for record in finished or records]
    most = max(map(len, runs), default=0)
    return set.intersection(*(run for run in runs if 2 * len(run) >= most)) if most else set()


def _figures(subject: Subject, cases: set[str]) -> dict[str, tuple[ServerResults, list[Outcome]]]:
    """Each backend's verdicts, from the default engine where both have it. Left out if it judged under half."""
    engine = subject.default.engine if subject.default else None
    found = {}
    for backend, servers in grouped(subject.servers, lambda server: server.backend).items():
        for server in sorted(servers, key=lambda server: server.engine != engine):
            judged = [it for name, it in server.cases.items() if name in cases and it.is_verdict]
            if judged and 2 * len(judged) >= len(cases) and cases <= server.cases.keys():
                found[backend] = server, judged
                break
    return found


def _chart(title: str, line: Sequence[Subject], cases: set[str], counts: Callable[[Outcome], bool]) -> Chart:
    figures = {subject.vllm: found for subject in reversed(line) if (found := _figures(subject, cases))}
    shares = [sum(map(counts, judged)) / len(judged) for found in figures.values() for _, judged in found.values()]
    top = next(limit for limit in (20, 40, 60, 80, 100) if limit >= 100 * max(shares, default=0))
    xs = {name: round(LEFT + (RIGHT - LEFT) * (n + 0.5) / len(figures), 1) for n, name in enumerate(figures)}

    def y(percent: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * percent / top, 1)

    series = []
    for style, backend in enumerate(sorted({name for found in figures.values() for name in found}, key=backend_order)):
        runs: list[list[Point]] = [[]]
        for release, found in figures.items():
            if backend not in found:
                runs.append([])
                continue
            server, judged = found[backend]
            count = sum(map(counts, judged))
            text = f"{release} {server.name}: {count} of {len(judged)}"
            runs[-1].append(Point(xs[release], y(100 * count / len(judged)), text))
        series.append(Series(backend, style % 6, [run for run in runs if run]))
    x_ticks = [(x, name) for name, x in xs.items()][:: -(1 + len(xs) // _MAX_TICKS)]
    return Chart(title, x_ticks, [(y(top * n / 4), f"{top * n // 4}%") for n in range(5)], series)


def over_releases(line: Sequence[Subject]) -> list[Chart]:
    """How much of the corpus each backend got right, and how much it got wrong without saying so."""
    cases = common_cases(line)
    charts = [
        _chart("Cases enforced exactly (higher is better)", line, cases, lambda outcome: outcome == Outcome.PASS),
        _chart(
            "Cases that let invalid output through (lower is better)", line, cases, lambda outcome: outcome.is_silent
        ),
    ]
    return [chart for chart in charts if chart.series]
