"""Run one engine in a process of its own, with a cap on each case's time and on its memory. Linux only."""

from __future__ import annotations

import importlib
import multiprocessing
import os
import resource
import signal
import time
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from .corpus import Case
from .engines import ENGINES, Engine

Replay = tuple[list[int], bool]
_WARM_UP = Case("warm-up", "schema", '{"type": "array", "items": {"type": "string"}}', ())


@dataclass
class Result:
    """What one engine did with one case. Times are nanoseconds of CPU time."""

    outcome: str  # exact, leaks, too-strict, refused, timeout or crash
    first_mask: int = 0
    masks: list[int] = field(default_factory=list)
    memory: int = 0
    most_steps: int = 0
    most_bytes: int = 0


def load_tokenizer(name: str) -> Any:
    """Load a tokenizer by its Hugging Face name or its folder."""
    return importlib.import_module("transformers").AutoTokenizer.from_pretrained(name)


def memory_status(name: str) -> int:
    """Return one of the process's sizes in bytes, such as VmRSS."""
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields[name].split()[0]) * 1024


def measure(engine: Engine, case: Case, replays: list[Replay], stop: int) -> Result:
    """Compile a case and replay its texts. Only valid texts are timed, since engines leave the others early."""
    clock, mask = time.thread_time_ns, engine.mask
    began = time.process_time_ns()  # GLRMask compiles on a thread of its own
    try:
        start = engine.compile(case)
        start().fill()
    except Exception:
        return Result("refused")
    result = Result("exact", time.process_time_ns() - began)
    for tokens, valid in sorted(replays, key=lambda replay: not replay[1]):
        fill, advance, is_complete, load = start()
        passed = True
        for token in (*tokens, stop):
            began = clock()
            fill()
            spent = clock() - began
            if load and case.kind == "grammar":
                result.most_steps, result.most_bytes = map(max, (result.most_steps, result.most_bytes), load())
            passed = bool(int(mask[token >> 5]) >> (token & 31) & 1)
            if token == stop and is_complete:
                passed = is_complete()
            if not passed or token == stop:
                break
            began = clock()
            advance(token)
            spent += clock() - began
            if valid:
                result.masks.append(spent)
        if passed != valid:
            result.outcome = "leaks" if passed else "too-strict"
    return result


def _answer(pipe: Connection, engine: Engine, stop: int, seconds: float, megabytes: int) -> None:
    ceiling, hard = memory_status("VmSize") + megabytes * 10**6, resource.getrlimit(resource.RLIMIT_AS)[1]
    resource.setrlimit(resource.RLIMIT_AS, (ceiling if hard < 0 else min(ceiling, hard), hard))
    measure(engine, _WARM_UP, [], stop)
    baseline = memory_status("VmRSS")
    while job := pipe.recv():
        signal.setitimer(signal.ITIMER_REAL, seconds)  # its signal ends the process, even inside native code
        result = measure(engine, job[0], job[1], stop)
        signal.setitimer(signal.ITIMER_REAL, 0)
        result.memory = max(memory_status("VmHWM") - baseline, 0)
        pipe.send(result)


def _supervise(pipe: Connection, name: str, tokenizer_name: str, seconds: float, megabytes: int) -> None:
    """Set the engine up once, and fork it again whenever a case ends it."""
    tokenizer = load_tokenizer(tokenizer_name)
    engine = ENGINES[name](tokenizer)
    measure(engine, _WARM_UP, [], tokenizer.eos_token_id)
    pipe.send(True)
    while True:
        child = multiprocessing.get_context("fork").Process(
            target=_answer, args=(pipe, engine, tokenizer.eos_token_id, seconds, megabytes)
        )
        child.start()
        child.join()
        if child.exitcode == 0:
            return
        pipe.send(Result("timeout" if child.exitcode == -signal.SIGALRM else "crash"))


class Worker:
    """An engine that is ready for cases."""

    def __init__(self, name: str, tokenizer_name: str, seconds: float, megabytes: int) -> None:
        os.environ.update(TOKENIZERS_PARALLELISM="false", OMP_NUM_THREADS="1", RAYON_NUM_THREADS="1")
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_supervise, args=(theirs, name, tokenizer_name, seconds, megabytes))
        self._process.start()
        theirs.close()
        try:
            self._pipe.recv()
        except EOFError:
            raise RuntimeError(f"{name} could not be set up; its error is above") from None

    def run(self, case: Case, replays: list[Replay]) -> Result:
        """Measure one case."""
        self._pipe.send((case, replays))
        result: Result = self._pipe.recv()
        return result

    def close(self) -> None:
        """End the processes."""
        self._pipe.send(None)
        self._process.join()
