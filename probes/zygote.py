"""A process that imports vLLM once and then forks for each job, since the import is most of a server's start-up.

``python -m probes.zygote bare`` imports nothing; ``MODULE MODEL`` has that module's ``install`` import vLLM. It reads
one job a line. Each job runs in its own process group, under a parent that writes its exit status to a file.
"""

from __future__ import annotations

import gc
import importlib
import json
import os
import runpy
import signal
import sys
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn


def _enter(job: dict[str, Any]) -> None:
    log = os.open(Path(job["folder"], "log"), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for source, target in ((os.open(os.devnull, os.O_RDONLY), 0), (log, 1), (log, 2)):
        os.dup2(source, target)
    os.environ.update(job["env"])
    tempfile.tempdir = None
    if job["path"]:
        sys.path[:0] = job["path"]
        os.environ["PYTHONPATH"] = os.pathsep.join([*job["path"], os.environ.get("PYTHONPATH", "")])
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")  # when memory runs out, the job goes before the harness
    if "outlines.caching" in sys.modules:  # it opened its cache on import, before this job had a home of its own
        with suppress(Exception):
            sys.modules["outlines.caching"].clear_cache()


def _run(job: dict[str, Any]) -> int:
    _enter(job)
    sys.argv = [job["module"], *job["arguments"]]
    sys.modules.pop(job["module"], None)  # it runs anew, of which runpy would warn
    try:
        runpy.run_module(job["module"], run_name="__main__", alter_sys=True)
    except SystemExit as stop:
        if stop.code is not None and not isinstance(stop.code, int):
            print(stop.code, file=sys.stderr)
            return 1
        return stop.code or 0
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def _exit(status: int) -> NoReturn:
    with suppress(Exception):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)


def _supervise(job: dict[str, Any]) -> NoReturn:
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    child = os.fork()
    if not child:
        _exit(_run(job))
    for stop in (signal.SIGTERM, signal.SIGINT):  # some releases signal their whole group
        signal.signal(stop, signal.SIG_IGN)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    Path(job["folder"], "status").write_text(f"{status}\n")
    _exit(0)


def _exists(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except OSError:
        return False
    return True


def main() -> None:
    """Serve jobs until the agent goes away, and then end those that still run."""
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    if sys.argv[1] != "bare":
        gc.disable()
        importlib.import_module(sys.argv[1]).install(sys.argv[2] or None)
        gc.freeze()  # or each job's first collection would touch, and so copy, every page
        gc.set_threshold(500_000)  # some releases unpickle a whole token trie for each request
        gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    print("ready", file=replies)
    groups: list[int] = []
    for line in sys.stdin:
        sys.stdout.flush()
        group = os.fork()
        if not group:
            replies.close()
            _supervise(json.loads(line))
        groups = [*(old for old in groups if _exists(old)), group]
        print(group, file=replies)
    for group in groups:
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    _exit(0)


if __name__ == "__main__":
    main()
