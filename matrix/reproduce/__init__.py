"""Running each known failure as a pair: the set-up must fail with its signature, and pass once it is mended."""

import json
import re
import tempfile
from pathlib import Path
from typing import Any

from ..diagnose.refresh import OUTCOMES, read_outcomes
from ..errors import HarnessError
from ..outcomes import Outcome
from ..paths import cache_dir
from ..records import now
from ..store.writing import lock_file
from ..util.files import write_all
from ..util.locks import holding
from ..util.scrub import brief, scrub, trim
from .environment import Environment, Run
from .scenarios import Scenario

REPRODUCED = "reproduced"
HARNESS_ERROR = Outcome.HARNESS_ERROR


def _pair(scenario: Scenario, environment: Environment) -> tuple[str, dict[str, tuple[Run, dict[str, str]]]]:
    environment.set_up()
    failing = environment.run()
    halves = {"failing": (failing, environment.packages())}
    if failing.passed:
        return "did-not-fail", halves
    if scenario.signature not in failing.log:
        return "failed-otherwise", halves
    match = scenario.rule.search(failing.log)
    environment.mend(match.groupdict("") if match else {})
    mended = environment.run()
    halves["mended"] = (mended, environment.packages())
    return REPRODUCED if mended.passed else "not-mended", halves


def _publishable(log: str, folder: str) -> str:
    return trim(scrub(re.sub(rf"{re.escape(folder)}/home", "~", log)).replace(Path(folder).name, "scenario"))


def _keep(out: Path, name: str, outcome: dict[str, Any], logs: dict[str, str]) -> None:
    out.mkdir(parents=True, exist_ok=True)
    with holding(lock_file(out), f"another guidecheck to finish writing to {out}"):
        outcomes = read_outcomes(out)
        if outcome["outcome"] == HARNESS_ERROR and name in outcomes:
            return  # it says nothing about the failure, so the last verdict stands
        files = {out / f"{name}.{half}.log": logs.get(half) for half in ("failing", "mended")}
        text = json.dumps(dict(sorted({**outcomes, name: outcome}.items())), indent=1) + "\n"
        write_all({**files, out / OUTCOMES: text})


def reproduce(scenario: Scenario, out: Path) -> dict[str, Any]:
    """Run one pair in an environment that is removed afterwards, and store its outcome and logs in ``out``."""
    name = scenario.rule.id
    outcome: dict[str, Any] = {"founding": scenario.founding or None, "python": scenario.python, "date": now()}
    logs = {}
    root = cache_dir() / "reproduce"  # not the system's, which is often too small or on another disk than uv's cache
    root.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root) as folder:
        try:
            verdict, halves = _pair(scenario, Environment(scenario, Path(folder)))
        except HarnessError as error:
            verdict, halves, outcome["detail"] = HARNESS_ERROR, {}, brief(error.cause)
    for half, (run, packages) in halves.items():
        outcome[half] = {"ended": brief(run.summary), "packages": packages}
        if run.log.strip() and not run.passed:
            logs[half] = _publishable(run.log, folder)
            outcome[half]["log"] = f"{name}.{half}.log"
    outcome = {"outcome": verdict, "remedy": scenario.rule.remedy, **outcome}
    _keep(out, name, outcome, logs)
    return outcome
