"""JSON lines to and from the agent in a cell, over whatever carries its standard streams."""

import json
import queue
from collections import deque
from collections.abc import Callable
from typing import Any

import msgspec

from ..errors import HarnessError
from ..util.scrub import brief


class Channel:
    """One call at a time. A runner's reader thread hands over the agent's output with ``receive`` and ``end``."""

    def __init__(self, send: Callable[[bytes], object]) -> None:
        self._send = send
        self._lines: queue.Queue[bytes | None] = queue.Queue()
        self._partial = b""
        self._errors: deque[bytes] = deque(maxlen=20)
        self.idle = True
        """False during a call, and for good once one has been cut short: answers would no longer match calls."""

    def receive(self, data: bytes) -> None:
        """Take in some of the agent's standard output."""
        *lines, self._partial = (self._partial + data).split(b"\n")
        for line in lines:
            self._lines.put(line)

    def receive_error(self, data: bytes) -> None:
        """Take in some of the agent's standard error."""
        self._errors.append(data)

    def end(self) -> None:
        """Note that the agent has gone."""
        self._lines.put(None)

    def call(self, op: str, shape: Any, timeout: float, **arguments: object) -> Any:
        """Run one operation, whose result has that type.

        Raises ``HarnessError`` if the agent fails, dies or takes over ``timeout`` seconds.
        """
        if not self.idle:
            raise self._lost("is gone")
        self.idle = False
        try:
            self._send(json.dumps({"op": op, "arguments": arguments}, default=msgspec.structs.asdict).encode() + b"\n")
        except OSError:
            timeout = 5  # it has died, and its last words are on their way
        while True:
            try:
                line = self._lines.get(timeout=timeout)
            except queue.Empty:
                raise self._lost(f"did not finish {op!r} in {timeout:g} s") from None
            if line is None:
                raise self._lost("died")
            if line.startswith((b'{"result"', b'{"fault"')):
                break
            self.receive_error(line)  # an interpreter may print a banner of its own
        self.idle = True
        answer = json.loads(line)
        if "fault" in answer:
            raise HarnessError(brief(answer["fault"]))
        try:
            return msgspec.convert(answer["result"], shape)
        except msgspec.ValidationError as error:
            raise HarnessError(f"the agent's answer to {op!r} is not as agreed: {error}") from None

    def _lost(self, what: str) -> HarnessError:
        last = brief(b"".join(self._errors).decode(errors="replace")[-300:])
        return HarnessError(f"the agent in the cell {what}" + (f": {last}" if last else ""))
