"""Joining records that share a key. The order in which they come never matters, and no case's result is lost."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import Any

from packaging.version import InvalidVersion, Version

from ..outcomes import Outcome, worst
from .record import ORIGIN_FIELDS, Key, Record, instant_of

_Json = dict[str, Any]


@lru_cache(maxsize=1024)
def version_order(text: str) -> tuple[Version, str]:
    """A sort key for release names, with any that are not versions first."""
    try:
        return Version(text), text
    except InvalidVersion:
        return Version("0"), text


def summed(results: Mapping[str, _Json], scope: str, total: int) -> tuple[Outcome, str, _Json]:
    """The outcome, detail and data of a record that holds these cases, out of ``total``."""
    counts = Counter(results[case]["outcome"] for case in sorted(results))
    # A case that hit a fault of ours is counted in the detail and retried. It must not cost the others' results.
    ours = {Outcome.HARNESS_ERROR: Outcome.INCONCLUSIVE} if len(counts) > 1 else {}
    tally = ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())
    passed = sorted(case for case, result in results.items() if result["outcome"] == Outcome.PASS)
    others = {case: results[case] for case in sorted(results.keys() - set(passed))}
    data = {"scope": scope, "total": total, "passed": passed, "others": others}
    detail = f"{len(results) - counts[Outcome.NOT_RUN]} of {total} cases run: {tally}"
    return worst(ours.get(outcome, outcome) for outcome in counts), detail, data


def _rank(record: Record) -> tuple[bool, datetime, str]:
    return record.outcome.ran, record.instant, record.to_line()


def _age(origin: _Json) -> tuple[datetime, str]:
    return instant_of(origin["date"]), json.dumps(origin, sort_keys=True)


def _case_rank(found: tuple[_Json, _Json]) -> tuple[object, ...]:
    result, origin = found
    return result["outcome"].ran, *_age(origin), json.dumps(result, sort_keys=True)


def _scope(records: Sequence[Record], cases: int) -> tuple[str, int]:
    """A record that has every one of the cases says how much they are. Otherwise their number does."""
    total = max(cases, *(record.data.get("total", 0) for record in records))
    whole = [record for record in records if len(record.cases) == cases and "scope" in record.data]
    if not whole:
        return "full" if any(record.data.get("total") == total == cases for record in records) else "partial", total
    widest = max(whole, key=lambda record: (record.data["scope"] == "full", _rank(record)))
    return widest.data["scope"], widest.data.get("total", total)


def _runs(origins: Mapping[str, _Json]) -> list[_Json]:
    """The runs, oldest first, each with its cases. The largest lists none, and stands for all the rest."""
    runs: dict[tuple[datetime, str], _Json] = {}
    for case in sorted(origins):
        runs.setdefault(_age(origins[case]), {**origins[case], "cases": []})["cases"].append(case)
    ordered = [runs[age] for age in sorted(runs)]
    del max(ordered, key=lambda run: len(run["cases"]))["cases"]
    return ordered


def _case_by_case(records: Sequence[Record]) -> Record:
    offered = [{case: (record.cases[case], record.case_origins[case]) for case in record.cases} for record in records]
    names = {case for one in offered for case in one}
    best = {case: max((one[case] for one in offered if case in one), key=_case_rank) for case in names}
    if unbeaten := [record for record, one in zip(records, offered, strict=True) if one == best]:
        return max(unbeaten, key=_rank)
    runs = _runs({case: origin for case, (_, origin) in best.items()})
    outcome, detail, data = summed({case: result for case, (result, _) in best.items()}, *_scope(records, len(best)))
    data |= {"seconds": round(sum(run.get("seconds", 0) for run in runs), 1), "runs": runs}
    ranked = sorted(records, key=_rank)
    data = {name: value for record in ranked for name, value in record.data.items()} | data
    extra = {name: value for record in ranked for name, value in record.extra.items()}
    latest: _Json = {name: runs[-1].get(name) for name in ORIGIN_FIELDS}
    latest["log"] = next((run["log"] for run in reversed(runs) if run.get("log")), None)
    return replace(ranked[-1], outcome=outcome, detail=detail, data=data, extra=extra, **latest)


def joined(records: Sequence[Record]) -> Record:
    """The one record for a key. What ran beats what did not, and then the later wins: case by case, if it has cases."""
    records = [record for record in records if record.cases] or records
    if len(records) == 1:
        return records[0]
    return _case_by_case(records) if records[0].cases else max(records, key=_rank)


def merge(records: Iterable[Record]) -> list[Record]:
    """One record per key, sorted."""
    alike: dict[Key, list[Record]] = {}
    for record in records:
        alike.setdefault(record.key, []).append(record)
    return [joined(alike[key]) for key in sorted(alike, key=lambda key: (version_order(key[0]), key))]
