"""Reading one HTTP response of an OpenAI-compatible server, however it was fetched."""

import json
import re
from dataclasses import dataclass
from typing import Any

_ENDINGS = ("stop", "tool_calls", "eos", "eos_token", "stop_sequence", "completed")
_TOO_LONG = re.compile(r"context (?:length|window)|max_model_len|max_(?:completion_)?tokens.{0,40}too large", re.I)


@dataclass(frozen=True)
class Answer:
    """What a server said. ``problem`` is empty only when the model wrote something, or ran out of tokens trying."""

    status: int
    text: str = ""
    finish: str | None = None
    reasoned: bool = False
    """Whether reasoning came back in a field of its own."""
    calls: tuple[tuple[str, str], ...] = ()
    """Each tool call's name and arguments."""
    problem: str = ""
    outcome: str = "inconclusive"
    """What the problem amounts to for the constraint that was sent."""

    @property
    def finished(self) -> bool:
        """Whether the model ended the text by itself."""
        return self.finish in _ENDINGS

    @property
    def reply(self) -> str:
        """The text after any block of thinking that the server left in it."""
        _, closed, rest = self.text.rpartition("</think>")
        return rest if closed or not rest.lstrip().startswith("<think>") else ""

    @property
    def stalled(self) -> bool:
        """Whether the tokens ran out on white space, which a model repeats when the mask forbids what it wanted."""
        return self.finish == "length" and bool(self.text.strip()) and self.text[-8:].isspace()

    @property
    def still_thinking(self) -> bool:
        """Whether the tokens ran out before the answer was through, having gone on reasoning."""
        hidden = self.reasoned or self.reply != self.text or not self.text
        return self.finish == "length" and hidden


def loads(body: str) -> Any:
    """A response's JSON, or None."""
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return None


def dig(value: Any, *path: str | int) -> Any:
    """The value at ``path`` in JSON of unknown shape, or None."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def _first_text(*values: Any) -> str:
    return next((value for value in values if isinstance(value, str) and value), "")


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _joined(content: Any) -> str:
    return _first_text(content) or "".join(_first_text(dig(part, "text")) for part in _items(content))


def _failure(status: int, raw: Any, body: str) -> Answer:
    said = _first_text(dig(raw, "error", "message"), dig(raw, "message"), dig(raw, "error"), dig(raw, "detail"), body)
    if status in (400, 422) and not _TOO_LONG.search(said):
        outcome = "refused"
    else:
        # A proxy sends 502 to 504 for reasons of its own, so they blame no constraint.
        outcome = "error" if status >= 500 and status not in (502, 503, 504) else "inconclusive"
    return Answer(status, problem=f"HTTP {status}: {said.strip() or 'no message'}", outcome=outcome)


def _from_choice(choice: dict[str, Any]) -> Answer:
    message = choice.get("message")
    functions = [dig(call, "function") for call in _items(dig(message, "tool_calls"))]
    return Answer(
        200,
        text=_joined(dig(message, "content")) or _first_text(choice.get("text")),
        finish=_first_text(choice.get("finish_reason")) or None,
        reasoned=bool(dig(message, "reasoning") or dig(message, "reasoning_content")),
        calls=tuple(_call(function) for function in functions),
    )


def _from_output(raw: dict[str, Any]) -> Answer:
    def of_type(kind: str) -> list[Any]:
        return [item for item in raw["output"] if dig(item, "type") == kind]

    status = _first_text(raw.get("status"))
    return Answer(
        200,
        text="".join(_joined(item.get("content")) for item in of_type("message")),
        finish="length" if status == "incomplete" else status or None,
        reasoned=bool(of_type("reasoning")),
        calls=tuple(_call(item) for item in of_type("function_call")),
    )


def _call(function: Any) -> tuple[str, str]:
    arguments = dig(function, "arguments")
    return _first_text(dig(function, "name")), arguments if isinstance(arguments, str) else json.dumps(arguments)


def read_answer(status: int, body: str) -> Answer:
    """The first choice of a completion, a chat completion or a response."""
    raw = loads(body)
    code = dig(raw, "error", "code")
    if status == 200 and type(code) is int and code >= 400:
        status = code
    if status != 200:
        return _failure(status, raw, body)
    if isinstance(dig(raw, "choices", 0), dict):
        answer = _from_choice(raw["choices"][0])
    elif isinstance(dig(raw, "output"), list):
        answer = _from_output(raw)
    else:
        return Answer(200, problem=f"HTTP 200, but not a completion: {body.strip() or 'no body'}")
    if answer.finish == "error":
        return Answer(500, problem="the request ended with finish_reason 'error'", outcome="error")
    if not answer.finished and answer.finish not in (None, "length"):
        return Answer(200, problem=f"the server cut the answer short with finish_reason {answer.finish!r}")
    return answer
