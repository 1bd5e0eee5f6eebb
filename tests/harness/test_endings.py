"""`min_tokens` and a second stop token, on servers that get them right and wrong."""

import json

import pytest

from guidecheck.agent import serve
from guidecheck.checks import serving
from guidecheck.deployment import Setup

from ..fake_cell import FakeCell, exact


class Ending(FakeCell):
    """``ending`` is the notes, and perhaps an HTTP status, for a request with either field."""

    def __init__(self, **ending):
        super().__init__({"auto": exact})
        self.ending = ending

    def reply(self, body, orders, notes, seconds):
        reply, (own,) = super().reply(body, orders, notes, seconds), list(notes.values())[:1]
        own["spare_stop"] = 7
        if not body.keys() & {"min_tokens", "stop_token_ids"}:
            return reply
        own.pop("blocked_at", None)
        own |= self.ending
        text = next(iter(orders.values()))["text"]
        choice = {"text": text, "finish_reason": "stop" if own.get("completed") else "length"}
        return {"status": self.ending.get("status", 200), "body": json.dumps({"choices": [choice]})}


@pytest.mark.parametrize(
    ("case", "ending", "outcome"),
    [
        ("min-tokens", {"min_tokens": True}, "pass"),
        ("min-tokens", {}, "inconclusive"),
        ("min-tokens", {"min_tokens": True, "dead_end": True, "status": 500}, "error"),
        ("stop-tokens", {"blocked_at": 3}, "pass"),
        ("stop-tokens", {"completed": True}, "leaks"),
    ],
)
def test_endings(case, ending, outcome):
    with serve(Ending(**ending).agent, Setup("V1", "auto")) as server:
        assert serving.FULL[case](server).outcome == outcome
