"""Tracebacks put back together, one process at a time, and followed to their root."""

import re
from collections import deque
from dataclasses import dataclass, field

from .lines import Frame, Raised

MAX_FAILURES = 400
MAX_FRAMES = 60
CUT_OFF = "CUT OFF"
"""The level of a traceback that ends before its exception."""
_HANDLED = "HANDLED"
_MAX_PROCESSES = 256
_MAX_CONTINUATION = 6
_MAX_CHAIN = 8
_MAX_GAP = 30
"""Lines after a frame within which the next frame or the exception must come."""

_WRAPPER = re.compile(
    r"EngineDead|EngineGenerateError|Engine (?:core|process|loop).{0,30}(?:failed|died|dead|not running)|EngineCore "
    r"(?:failed|encountered)|Background loop|Engine background task failed|WorkerProc (?:init|failed|hit)|died unexp"
    r"|Worker .{0,40}(?:died|failed)|ActorDiedError|RayActorError|ChildFailedError|CancelledError|KeyboardInterrupt"
    r"|Internal ?Server ?Error|Error code: 50[023]|APIConnectionError|RemoteProtocolError|ClientClosedError"
    r"|Exception in (?:ASGI|callback|thread|worker)|[Ss]ee (?:root cause|stack trace|the logs?)|Task finished unexp"
    r"|Task exception was never|Error in (?:chat )?completion|Error in preprocessing|Dumping (?:input|scheduler)"
)
_CONTROL_FLOW = re.compile(
    r"(?:KeyError|StopIteration|StopAsyncIteration|Empty|CancelledError|TimeoutError|WouldBlock)$"
)
_ANY_CLASS = re.compile(r"((?:[a-z_]\w*\.)*[A-Z][a-z]\w+)(?:: (.*))?")
_VARIABLE = re.compile(r"\b[\w-]*\d[\w-]*")


def shape(text: str) -> str:
    """``text`` without the numbers and ids that differ between repeats of one message."""
    return _VARIABLE.sub("", text[:240])


@dataclass(eq=False)
class Failure:
    """One exception or error line. ``cause`` is the one that led to it."""

    kind: str
    message: str
    lines: list[str]
    level: str = ""
    frames: tuple[Frame, ...] = ()
    source: str = ""
    """The line of code in the last frame."""
    cause: "Failure | None" = None
    depth: int = 0

    @property
    def text(self) -> str:
        """The error, with any lines that continue it."""
        return "\n".join(self.lines)

    @property
    def is_wrapper(self) -> bool:
        """Whether it says only that something else went wrong."""
        return _WRAPPER.search(f"{self.kind}: {self.message[:300]}") is not None

    def chain(self) -> list["Failure"]:
        """The exceptions that ended in this one, root first."""
        return [*(self.cause.chain() if self.cause else ()), self]


def _was_expected(failure: Failure) -> bool:
    """Whether a caught exception is a normal event: a cache miss, or ``auto`` finding that xgrammar will not do."""
    tried_xgrammar = any(frame.function == "validate_xgrammar_grammar" for frame in failure.frames)
    return tried_xgrammar or _CONTROL_FLOW.search(failure.kind) is not None


@dataclass
class _Process:
    """What one process has written of a traceback so far."""

    frames: deque[Frame] = field(default_factory=lambda: deque(maxlen=MAX_FRAMES))
    source: str = ""
    last: Failure | None = None
    cause: Failure | None = None
    continuing: int = 0
    gap: int = 0
    dump: str = ""
    """In a fatal signal's dump of every thread, ``current`` for the thread that died and else ``other``."""


class Tracebacks:
    """Collects distinct failures from lines that several processes may have interleaved."""

    def __init__(self) -> None:
        self._processes: dict[str, _Process] = {}
        self._found: dict[tuple[str, ...], Failure] = {}
        self._alike: dict[tuple[str, ...], int] = {}

    def _state(self, process: str) -> _Process:
        if process not in self._processes:
            if len(self._processes) >= _MAX_PROCESSES:
                del self._processes[next(iter(self._processes))]
            self._processes[process] = _Process()
        return self._processes[process]

    def forget_open(self) -> None:
        """Drop the tracebacks that are under way, since the next line does not follow from the last."""
        self._processes.clear()

    def frame(self, process: str, frame: Frame) -> None:
        """Take a frame."""
        state = self._state(process)
        if not state.dump:
            state.frames.append(frame)
        elif state.dump == "current" and state.last is not None and len(state.last.frames) < MAX_FRAMES:
            state.last.frames = (frame, *state.last.frames)  # a dump follows its error, innermost frame first
        state.source, state.continuing, state.gap = "", 0, 0

    def raised(self, process: str, raised: Raised, body: str, level: str) -> None:
        """Take an error, which ends the traceback before it."""
        state = self._state(process)
        failure = Failure(raised.kind, raised.message, [body], level)
        if raised.kind or not level:  # a logged error between two frames does not end them
            failure.frames, failure.source = tuple(state.frames), state.source
            if state.cause is not None and state.cause.depth < _MAX_CHAIN:
                failure.cause, failure.depth = state.cause, state.cause.depth + 1
            state.frames.clear()
            state.source, state.dump, state.cause, state.last = "", "", None, failure
            introduces = raised.message.endswith(":") or "panicked at" in body or body.endswith(":")
            state.continuing = _MAX_CONTINUATION if introduces else 0
            if "Segfault encountered" in body:  # apache-tvm-ffi's handler, which prints the native stack next
                state.dump = "current"
        self._keep(failure)

    def other(self, process: str, body: str, level: str) -> bool:
        """Take any other line. True if it was part of a traceback."""
        state = self._state(process)
        if "most recent call first" in body:
            state.dump, state.continuing = "other" if body.startswith("Thread") else "current", 0
        elif "Traceback (most recent" in body:
            state.frames.clear()
            state.dump, state.continuing = "", 0
        elif body.startswith("The above exception was"):
            state.cause, state.continuing = state.last, 0
        elif body.startswith("During handling of"):
            handled = state.last is None or _was_expected(state.last)
            if handled and state.last is not None:
                state.last.level = _HANDLED
            state.cause, state.continuing = None if handled else state.last, 0
        elif state.continuing and state.last is not None:
            ended = body.startswith("```") or (not body and len(state.last.lines) > 1)
            state.continuing = 0 if ended else state.continuing - 1
            if state.continuing and body:
                state.last.lines.append(body)
            return False
        else:
            return bool(state.frames) and self._within_traceback(process, body, level)
        return True

    def _within_traceback(self, process: str, body: str, level: str) -> bool:
        state = self._processes[process]
        state.gap += 1
        if (match := _ANY_CLASS.fullmatch(body)) and state.gap <= 4 and (match[2] or "." in match[1]):
            self.raised(process, Raised(match[1], match[2] or ""), body, level)  # a class whose name does not tell
        elif body.startswith("```") or state.gap > _MAX_GAP:
            self._cut_off(state)
        elif not state.source:
            state.source = body or " "
        else:
            return False
        return True

    def _cut_off(self, state: _Process) -> None:
        """Keep a traceback that has no exception. What followed its last frame may be the message or the code."""
        lines = [state.source.strip() or state.frames[-1].text]
        self._keep(Failure("", state.source.strip(), lines, CUT_OFF, tuple(state.frames), state.source))
        state.frames.clear()

    def _keep(self, failure: Failure) -> None:
        place = failure.frames[-1].path if failure.frames else ""
        key = (failure.kind, shape(failure.message), place, failure.cause.kind if failure.cause else "")
        if key in self._found:
            return
        # Errors that differ only in what they quote must not crowd out a different one.
        families = {(failure.kind, place, key[1][:16]): 8, (failure.kind, place): 40}
        if any(self._alike.get(family, 0) >= limit for family, limit in families.items()):
            return
        if len(self._alike) < 100 * MAX_FAILURES:
            self._alike.update({family: self._alike.get(family, 0) + 1 for family in families})
        if len(self._found) >= MAX_FAILURES:
            del self._found[list(self._found)[MAX_FAILURES // 2]]
        self._found[key] = failure

    def finish(self) -> list[Failure]:
        """The last failure of each chain, in order. A traceback that was cut off counts as one."""
        for state in self._processes.values():
            if state.frames:
                self._cut_off(state)
        kept = list(self._found.values())
        inner = {(item.kind, item.message) for failure in kept for item in failure.chain()[:-1]}
        traced = {failure.message for failure in kept if failure.frames}
        return [
            failure
            for failure in kept
            if failure.level != _HANDLED
            and (failure.cause or (failure.kind, failure.message) not in inner)
            and (failure.frames or failure.message not in traced)
        ]
