"""Run one engine in a process of its own, with a cap on each case's time and on its memory. Linux only."""

from __future__ import annotations

import gc
import importlib
import multiprocessing
import os
import resource
import signal
import sys
import time
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from .corpus import Case
from .engines import ENGINES, Engine

TOKENIZERS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM3-3B"]
Replay = tuple[list[int], bool]
_SPENT = 75
"""The exit status of a process that has measured its one case."""
_WARM_UP = Case("warm-up", "schema", '{"type": "array", "items": {"type": "string"}}', ())
_MEMBERS = '{"properties": {"x": {"pattern": "^x+y$"}, "y": {"maximum": -7}, "z": {"enum": ["z"]}}}'
_OF_EACH_KIND = [
    Case("warm-up", kind, source, ())
    for kind, source in (
        ("schema", _MEMBERS),
        ("schema", '{"type": "integer", "maximum": 7}'),
        ("regex", "x+|y"),
        ("grammar", 'start: "x" Y*\nY: /y/'),
        ("grammar", 'root ::= "x" [y]*'),
        ("choice", '["x", "y"]'),
        ("tag", '{"structures": [{"begin": "@x", "schema": {"const": 0}, "end": "@"}], "triggers": ["@"]}'),
    )
]
"""After a fork, the first use of each page costs a fault that no server pays. These share no part with a request."""


@dataclass
class Result:
    """What one engine did with one case. Times are nanoseconds of CPU time."""

    outcome: str  # exact, leaks, too-strict, refused, timeout or crash
    first_mask: int = 0
    masks: list[int] = field(default_factory=list)
    whole: int = 0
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


def whole_cost(engine: Engine, case: Case, tokens: list[int]) -> Result:
    """Time compiling a case and every mask along the start of a valid text. The masks are checked afterwards."""
    began = time.process_time_ns()
    try:
        start = engine.compile(case)
        fill, advance, *_ = start()
    except Exception:
        return Result("refused")
    for token in tokens:
        fill()
        advance(token)
    fill()
    spent = time.process_time_ns() - began
    fill, advance, *_ = start()
    for token in tokens:
        fill()
        if not int(engine.mask[token >> 5]) >> (token & 31) & 1:
            return Result("too-strict")
        advance(token)
    return Result("exact", whole=spent)


class _Setting(NamedTuple):
    seconds: float
    megabytes: int
    new_request: bool


def _answer(pipe: Connection, engine: Engine, stop: int, setting: _Setting) -> None:
    ceiling, hard = memory_status("VmSize") + setting.megabytes * 10**6, resource.getrlimit(resource.RLIMIT_AS)[1]
    resource.setrlimit(resource.RLIMIT_AS, (ceiling if hard < 0 else min(ceiling, hard), hard))
    baseline = 0
    while job := pipe.recv():
        case, replays = job
        if not baseline:
            for warm_up in (_WARM_UP, *(_OF_EACH_KIND * 3 if setting.new_request else ())):
                measure(engine, warm_up, [], stop)
            baseline = memory_status("VmRSS")
        signal.setitimer(signal.ITIMER_REAL, setting.seconds)  # its signal ends the process, even inside native code
        result = (
            whole_cost(engine, case, replays[0][0]) if setting.new_request else measure(engine, case, replays, stop)
        )
        signal.setitimer(signal.ITIMER_REAL, 0)
        result.memory = max(memory_status("VmHWM") - baseline, 0)
        pipe.send(result)
        if setting.new_request:
            sys.exit(_SPENT)


def _supervise(pipe: Connection, name: str, tokenizer_name: str, setting: _Setting) -> None:
    """Set the engine up once, and fork it again whenever a case ends it."""
    tokenizer = load_tokenizer(tokenizer_name)
    began = time.process_time()
    engine = ENGINES[name](tokenizer)
    measure(engine, _WARM_UP, [], tokenizer.eos_token_id)
    pipe.send(time.process_time() - began)
    gc.freeze()  # as vLLM does once it has started
    while True:
        child = multiprocessing.get_context("fork").Process(
            target=_answer, args=(pipe, engine, tokenizer.eos_token_id, setting)
        )
        child.start()
        child.join()
        if child.exitcode == 0:
            return
        if child.exitcode != _SPENT:
            pipe.send(Result("timeout" if child.exitcode == -signal.SIGALRM else "crash"))


class Worker:
    """An engine that is ready for cases."""

    def __init__(
        self, name: str, tokenizer_name: str, seconds: float, megabytes: int, new_request: bool = False
    ) -> None:
        """With `new_request` it takes the `whole_cost` of each case, in a process that has seen no other."""
        os.environ.update(TOKENIZERS_PARALLELISM="false", OMP_NUM_THREADS="1", RAYON_NUM_THREADS="1")
        context = multiprocessing.get_context("spawn")
        self.name = name
        self._pipe, theirs = context.Pipe()
        setting = _Setting(seconds, megabytes, new_request)
        self._process = context.Process(target=_supervise, args=(theirs, name, tokenizer_name, setting))
        self._process.start()
        theirs.close()
        try:
            self.loading_seconds: float = self._pipe.recv()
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
