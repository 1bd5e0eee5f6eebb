"""The two hooks that fix where a stream is cut, on pretend parts of vLLM."""

import asyncio
import sys
from types import SimpleNamespace as Thing

import msgspec
import pytest

from probes import release
from probes.standin.pacing import Pacer, never_join


class Output(msgspec.Struct):
    request_id: str
    new_token_ids: list[int]
    finish_reason: str | None = None
    prefill_stats: str | None = None


@pytest.mark.parametrize(
    ("order", "interval", "sizes", "noted"),
    [
        ({}, 1, [1] * 8, 1),
        ({"piece": 3}, 1, [1, 3, 3, 1], 3),
        ({"piece": 3, "first_piece": 3}, 1, [3, 3, 2], 3),
        ({"piece": 3}, 4, [1] * 8, 4),
    ],
)
def test_the_engine_hands_over_pieces_unless_the_stream_interval_will(monkeypatch, order, interval, sizes, noted):
    scheduler = type("Scheduler", (), {"update_from_output": lambda self, outputs: {0: Thing(outputs=outputs)}})
    monkeypatch.setitem(sys.modules, "vllm.v1.core.sched.scheduler", Thing(Scheduler=scheduler))
    monkeypatch.setattr(release, "has", lambda *_: True)
    notes, pacer = {}, Pacer(Thing(scheduler_config=Thing(stream_interval=interval)))
    pacer.add("ours", Thing(order=order, note=notes.__setitem__), Thing())
    sent = []
    for token in range(8):
        ours = Output("ours", [token], "stop" if token == 7 else None, None if token else "first")
        sent += scheduler().update_from_output([ours, Output("other", [token])])[0].outputs
    pieces = [output for output in sent if output.request_id == "ours"]
    assert ([len(it.new_token_ids) for it in pieces], notes["piece"], len(sent) - len(pieces)) == (sizes, noted, 8)
    assert [token for it in pieces for token in it.new_token_ids] == list(range(8))
    assert (pieces[0].prefill_stats, pieces[-1].finish_reason) == ("first", "stop")


def test_a_reader_that_lags_still_gets_each_piece_apart():
    class Collector:
        aggregate, output = True, None

        def put(self, output):
            self.output = (self.output or "") + output

        def get_nowait(self):
            output, self.output = self.output, None
            return output

        async def get(self):
            output, self.output = self.output, None
            return output

    never_join(Collector)
    collector = Collector()
    for piece in "abc":
        collector.put(piece)
    taken = [collector.get_nowait(), asyncio.run(collector.get()), collector.get_nowait(), collector.get_nowait()]
    assert taken == ["a", "b", "c", None]
