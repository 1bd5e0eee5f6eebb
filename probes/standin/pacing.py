"""Cutting a stream in the same places on every run, with no waiting.

The Python front end joins a request's outputs whenever its reader lags, which beside a quick worker depends on load.
``never_join`` queues them, as if the reader always kept up; the Rust front end never joins any. ``Pacer`` then has the
engine hand over several tokens in one output, as it does after speculation.
"""

from __future__ import annotations

import importlib
from collections import deque
from dataclasses import dataclass
from typing import Any

from .. import release
from .picker import TokenPicker


def never_join(mailbox: Any) -> None:
    """Make vLLM's ``RequestOutputCollector`` give a stream's outputs one by one."""
    put, get, get_nowait = mailbox.put, mailbox.get, mailbox.get_nowait

    def waiting(self: Any) -> deque[Any]:
        return vars(self).setdefault("guidecheck_waiting", deque())  # type: ignore[no-any-return]

    def put_in_turn(self: Any, output: Any) -> None:
        if self.aggregate and self.output is not None:
            waiting(self).append(output)
        else:
            put(self, output)

    def taken(self: Any, output: Any) -> Any:
        if waiting(self):
            put(self, waiting(self).popleft())
        return output

    async def get_in_turn(self: Any) -> Any:
        return taken(self, await get(self))

    mailbox.put, mailbox.get = put_in_turn, get_in_turn
    mailbox.get_nowait = lambda self: taken(self, get_nowait(self))


@dataclass
class _Stream:
    due: int
    """How many tokens the next piece has."""
    size: int
    held: Any = None


class Pacer:
    """Wraps ``Scheduler.update_from_output``, which runs in the same process as a single worker."""

    def __init__(self, vllm_config: Any) -> None:
        self._interval: int = getattr(vllm_config.scheduler_config, "stream_interval", 1)
        self._streams: dict[str, _Stream] = {}
        self._works = release.has("v1/core/sched/scheduler.py")
        if self._works:
            scheduler = importlib.import_module("vllm.v1.core.sched.scheduler").Scheduler
            update = scheduler.update_from_output
            scheduler.update_from_output = lambda *given, **named: self._pace(update(*given, **named))

    def add(self, name: str, picker: TokenPicker, params: Any) -> None:
        """Take in a request. Pieces no larger than its stream interval are left for vLLM's own code to make."""
        interval = max(self._interval, getattr(params, "stream_interval", None) or 1)
        size, first = picker.order.get("piece", 1), picker.order.get("first_piece", 1)
        if self._works:
            picker.note("piece", max(size, interval))
            if size > interval or first > 1:
                self._streams[name] = _Stream(first, size if size > interval else 1)

    def forget(self, name: str) -> None:
        """Let go of a request that has ended or was aborted."""
        self._streams.pop(name, None)

    def _pace(self, result: Any) -> Any:
        for batch in (result.values() if isinstance(result, dict) else [result]) if self._streams else ():
            batch.outputs = [output for output in batch.outputs if self._is_due(output)]
        return result

    def _is_due(self, output: Any) -> bool:
        if (stream := self._streams.get(output.request_id)) is None:
            return True
        if stream.held is not None:
            output.new_token_ids = [*stream.held.new_token_ids, *output.new_token_ids]
            for field in output.__struct_fields__:  # some come only with a request's first output
                if getattr(output, field) is None:
                    setattr(output, field, getattr(stream.held, field))
        if output.finish_reason is None and len(output.new_token_ids) < stream.due:
            stream.held = output
            return False
        stream.held, stream.due = None, stream.size
        return True
