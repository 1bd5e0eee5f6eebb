"""Turn each case's results into the figures of bench.json."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from .worker import Result

Results = dict[int, Result]
REFERENCE = "guiderail"


def _spread(nanoseconds: list[int], unit: int) -> dict[str, float] | None:
    if not nanoseconds:
        return None
    figures = (np.mean(nanoseconds), *np.percentile(nanoseconds, [50, 99]))
    return {name: round(float(figure) / unit, 2) for name, figure in zip(("mean", "p50", "p99"), figures, strict=True)}


def _timings(results: Iterable[Result]) -> dict[str, Any]:
    listed = list(results)
    return {
        "mask_us": _spread([time for result in listed for time in result.masks], 10**3),
        "first_mask_ms": _spread([result.first_mask for result in listed], 10**6),
    }


def _exact(results: Results) -> set[int]:
    return {index for index, result in results.items() if result.outcome == "exact"}


def summarise(by_engine: dict[str, Results]) -> dict[str, Any]:
    """Return each engine's own figures, and each peer's beside guiderail's on the cases that both get exactly."""
    engines = {
        name: {
            "cases": len(results),
            "outcomes": dict(Counter(result.outcome for result in results.values()).most_common()),
            "peak_mb": round(max((result.memory for result in results.values()), default=0) / 10**6),
            **_timings(results[index] for index in _exact(results)),
        }
        for name, results in by_engine.items()
    }
    versus = {}
    for name, results in by_engine.items():
        if name != REFERENCE and REFERENCE in by_engine:
            both = _exact(results) & _exact(by_engine[REFERENCE])
            versus[name] = {
                "cases": len(both),
                REFERENCE: _timings(by_engine[REFERENCE][index] for index in both),
                "peer": _timings(results[index] for index in both),
            }
    return {"engines": engines, "versus": versus}


def by_case(ids: dict[int, str], by_engine: dict[str, Results]) -> dict[str, Any]:
    """Return for each grammar each engine's mean mask: in all, and over the first 200 and 2,000 tokens."""

    def figures(result: Result) -> dict[str, Any]:
        found: dict[str, Any] = {"outcome": result.outcome}
        if result.outcome == "exact" and result.masks:
            spans = {"mean_us": None, "first_200_us": 200, "first_2000_us": 2000}
            found |= {name: round(float(np.mean(result.masks[:end])) / 10**3, 1) for name, end in spans.items()}
            found |= {"max_us": max(result.masks) // 10**3, "first_mask_ms": result.first_mask // 10**6}
        if result.most_bytes:
            found |= {"most_steps": result.most_steps, "guide_mb": round(result.most_bytes / 10**6, 1)}
        return found

    return {
        name: {engine: figures(results[index]) for engine, results in by_engine.items() if index in results}
        for index, name in ids.items()
    }


def continued(earlier: Any, report: dict[str, Any]) -> dict[str, Any]:
    """Return an earlier report to go on with, if it comes from the same machine and versions as the new one."""
    if not isinstance(earlier, dict) or earlier.keys() != report.keys():
        raise ValueError("the file to add to is not one that this benchmark wrote")
    before, now = ({**each, **each["versions"]} for each in (earlier, report))
    for name in ("format", "machine", "python", *report["versions"]):
        if before.get(name, now[name]) != now[name]:
            raise ValueError(f"cannot add to figures whose {name} was {before[name]}: here it is {now[name]}")
    caps = {name: max(cap, earlier["caps"][name]) for name, cap in report["caps"].items()}
    return {**earlier, "date": report["date"], "versions": earlier["versions"] | report["versions"], "caps": caps}


def table(run: dict[str, Any]) -> str:
    """Return one run's figures as text."""

    def times(figures: dict[str, Any]) -> str:
        return "  ".join(f"{name} {figures[name]}" for name in ("mask_us", "first_mask_ms"))

    lines = [f"{run['corpus']}, {run['tokenizer']} ({run['vocabulary']:,} tokens)"]
    for name, figures in run["engines"].items():
        lines.append(f"  {name:14} {figures['outcomes']}  peak {figures['peak_mb']} MB  {times(figures)}")
    for name, pair in run["versus"].items():
        lines.append(f"  on the {pair['cases']} cases exact in both:")
        lines += [f"    {REFERENCE:14} {times(pair[REFERENCE])}", f"    {name:14} {times(pair['peer'])}"]
    for case, engines in run.get("by_case", {}).items():
        lines += [f"  {case:14} {name:14} {figures}" for name, figures in engines.items()]
    return "\n".join(lines)
