"""Running a benchmark's script with a vLLM release's own Python."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from guidecheck import axes
from guidecheck.agent import overlay
from guidecheck.deployment import Setup
from guidecheck.install.opening import Options, open_agent, release_target

_PRELUDE = """
import json, os, sys
os.environ["NUMBA_CACHE_DIR"] = os.environ["GUIDECHECK_KERNELS"]
sys.path.insert(0, {reference!r})
RESULT = measure({subject!r}, json.load(open({work!r})), MODEL, ENGINE_ARGUMENTS)
"""


def measured(release: str, script: str, given: Any, subjects: Iterable[str]) -> Iterator[tuple[str, Any]]:
    """Each subject, with what the script's ``measure`` returns for it in a process of its own."""
    source, known = Path(__file__).with_name(script).read_text(encoding="utf-8"), axes.load()
    with open_agent(release_target(known, release), Options(known, "venv", weights=False)) as opened:
        work = overlay.folder().parent / "benchmark.json"
        work.write_text(json.dumps(given), encoding="utf-8")
        for subject in subjects:
            call = _PRELUDE.format(reference=str(overlay.folder() / "reference"), subject=subject, work=str(work))
            done = opened.agent.offline(Setup("V1", "xgrammar"), source + call, 1800)
            if not done.passed:
                sys.exit(f"{subject}: {done.detail}\n{done.log}")
            yield subject, done.data
        work.unlink()
