"""`POST /generate`, as a translation to and from `/v1/completions`."""

from __future__ import annotations

import json
from typing import Any

from ...limits import ConstraintError

_CONSTRAINTS = {
    "schema": "guided_json",
    "regex": "guided_regex",
    "grammar": "guided_grammar",
    "choice": "guided_choice",
}
_SAMPLING = {
    *("prompt", "model", "stream", "n", "best_of", "max_tokens", "min_tokens", "seed", "temperature", "top_p", "top_k"),
    *("min_p", "presence_penalty", "frequency_penalty", "repetition_penalty", "length_penalty", "logit_bias", "stop"),
    *("stop_token_ids", "ignore_eos", "include_stop_str_in_output", "skip_special_tokens", "use_beam_search"),
    *("spaces_between_special_tokens", "early_stopping"),
}


def as_completion(body: dict[str, Any], model: str) -> dict[str, Any]:
    """Return the completion request. A misspelt field is refused, since it might have been the constraint."""
    for name in body:
        if name not in _SAMPLING and name not in _CONSTRAINTS:
            raise ConstraintError(f"unknown field {name!r}; the constraint goes in one of: {', '.join(_CONSTRAINTS)}")
    if not isinstance(body.get("prompt"), str):
        raise ConstraintError("`prompt` must be a string")
    return {"model": model, **{_CONSTRAINTS.get(name, name): value for name, value in body.items()}}


class Reply:
    """Gathers a completion, whole or streamed, into `/generate`'s answers."""

    def __init__(self, prompt: str, streamed: bool) -> None:
        self.streamed = streamed
        self._prompt = prompt
        self._unread = b""
        self._texts: dict[int, str] = {}
        self._reasons: dict[int, str | None] = {}

    def feed(self, chunk: bytes, last: bool) -> bytes:
        """Take the next bytes of the completion, and return the next bytes of the answer."""
        self._unread += chunk
        if not self.streamed:
            return self._answer(self._unread) if last else b""
        *lines, self._unread = self._unread.split(b"\n")
        return b"".join(self._answer(line[len(b"data: ") :]) + b"\0" for line in lines if line.startswith(b"data: {"))

    def _answer(self, event: bytes) -> bytes:
        completion = json.loads(event)
        if "choices" not in completion:  # an error in mid-stream
            return event
        for choice in completion["choices"]:
            self._texts[choice["index"]] = self._texts.get(choice["index"], "") + choice["text"]
            self._reasons[choice["index"]] = choice.get("finish_reason")
        indexes = range(max(self._texts, default=-1) + 1)
        outputs = [self._texts.get(index, "") for index in indexes]
        answer = {
            "text": [self._prompt + output for output in outputs],
            "output": outputs,
            "finish_reason": [self._reasons.get(index) for index in indexes],
        }
        return json.dumps(answer).encode()
